"""Gives every worker a copy of the table, and divides the trees among them.

An ordinary fit runs, here or on a worker, with an executor that sends ranges of trees to the
workers. A tree depends on the plan and the table alone, so the forest is that of a local fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral

from dask import is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, Future, worker_client
from sklearn.utils import check_random_state

from quickwood._base.forest import BaseForest
from quickwood._core import Forest
from quickwood._fit.plan import Executor, FitPlan
from quickwood._fit.run import fit_forest
from quickwood.dask import _workers as workers
from quickwood.dask._memory import WorkerMemory, check_room, measure_memory
from quickwood.dask._parts import FitArguments, TableSize, measure
from quickwood.dask._read import Partitions

_FEWEST_BATCHES = 16
"""So that workers which join during a fit still find trees to grow."""


def fit_on_copies(
    client: Client, estimator: BaseForest, data: FitArguments, topic: str | None
) -> BaseForest:
    """Return a fitted copy of ``estimator``."""
    forest, memories = estimator._copy(), measure_memory(client)
    work, cure = "Growing trees on all of X", "Pass shard=True to give each a part of X."
    partitions = Partitions(client, data, False, partial(check_room, memories, work, cure))
    local = {name: value for name, value in data.items() if not is_dask_collection(value)}
    size = measure(local["X"]) if "X" in local else partitions.size
    executor = partial(ClusterExecutor, topic=topic, memories=memories, size=size)
    if "X" in local:
        fit_forest(forest, **partitions.gathered(local), executor=executor(client))
        return forest
    # The rows stay on the cluster, since this process may have far less memory than a worker. The
    # worker must draw from this process's generator, even if that is NumPy's global one.
    is_seeded = isinstance(forest.random_state, Integral)
    generator = check_random_state(forest.random_state)
    if not is_seeded:
        forest.random_state = generator
    driver = client.submit(_fit_on_worker, forest, partitions.whole(local), executor, pure=False)
    del partitions
    try:
        fitted: BaseForest = workers.repeat_warnings([driver.result()])[0]
    finally:
        client.cancel([driver])
    if not is_seeded:
        generator.set_state(check_random_state(fitted.random_state).get_state())
    return fitted


@workers.keeping_warnings
def _fit_on_worker(
    estimator: BaseForest, data: FitArguments, executor: Callable[..., Executor]
) -> BaseForest:
    forest = estimator._copy()
    forest.n_jobs = workers.own_threads()
    with worker_client() as client:
        fit_forest(forest, **data, executor=executor(client, on_worker=True))
    return forest


@dataclass
class _Shipment:
    """A plan whose size Dask can tell."""

    plan: FitPlan

    def __sizeof__(self) -> int:
        data = self.plan.data
        return int(sizeof([data.table.values, data.targets.values, vars(self.plan.bags)]))


@dataclass
class _WorkerCopy:
    """A shipment under a key of one worker's own, without which Dask would drop it as redundant."""

    shipment: _Shipment

    def grow(self, trees: range, topic: str | None) -> Forest:
        return workers.grow_on_worker(topic, trees.start, self.shipment.plan, trees)


@dataclass
class ClusterExecutor:
    """Grows the trees of one fit in batches. Each worker gets the table once, and ranks it once."""

    client: Client
    topic: str | None
    memories: list[WorkerMemory]
    size: TableSize
    on_worker: bool = False
    """Whether the forest is gathered on a worker, and not by the user's process."""
    _sent: Future | None = None
    _copies: dict[str, Future] = field(default_factory=dict)

    def __call__(self, plan: FitPlan, trees: range) -> Forest:
        def submit(batch: range, worker: str) -> Future:
            if self.on_worker:
                workers.stop_if_cancelled()
            copy = self._copy(plan, worker)
            return workers.submit_to(self.client, worker, _WorkerCopy.grow, copy, batch, self.topic)

        threads = list(workers.worker_threads(self.client).values())
        batches = _batches(trees, threads)
        workers.start_progress(self.client, self.topic, len(trees))
        # How large trees get depends on the noise in y, so only real ones can tell.
        first, rest = batches[: len(threads)], batches[len(threads) :]
        grown = workers.run_each(self.client, first, submit)
        if self.memories:
            held = trees.stop if self.on_worker else max(map(len, batches))
            self._check_model(grown[first[0]], held)
        grown |= workers.run_each(self.client, rest, submit)
        # Trees travel as bytes, which hold neither their sampler nor their seeds.
        joined = Forest.concatenate([grown[batch] for batch in batches])
        return joined.with_bags(plan.bags.bootstrap(), plan.seeds[trees.start : trees.stop])

    def _check_model(self, sample: Forest, n_trees: int) -> None:
        """Raise unless a worker can hold ``n_trees`` like those of ``sample``."""
        one = sample.select([0])
        # A difference leaves out what all the trees share, such as the scores of categories.
        each = len(Forest.concatenate([one, one]).to_bytes()) - len(one.to_bytes())
        work = f"Growing trees on all of X, and holding {n_trees} of them,"
        cure = "Make the trees smaller with min_samples_leaf or max_samples, or pass shard=True."
        check_room(self.memories, work, cure, self.size, n_trees * each)

    def _copy(self, plan: FitPlan, worker: str) -> Future:
        """Return a worker's copy, and make it first if the worker has none."""
        if worker not in self._copies or _is_lost(self._copies[worker]):
            if self._sent is None or _is_lost(self._sent):
                [self._sent] = self.client.scatter([_Shipment(plan)], hash=False)
            self._copies[worker] = workers.submit_to(self.client, worker, _WorkerCopy, self._sent)
        return self._copies[worker]


def _is_lost(future: Future) -> bool:
    return future.status in ("cancelled", "lost")


def _batches(trees: range, threads: list[int]) -> list[range]:
    """Divide the trees into batches that shrink, so that the workers finish together.

    Each worker's first batch is small too, because it serves to measure the trees.
    """
    batches: list[range] = []
    most_rounds = len(trees) // (_FEWEST_BATCHES * max(threads))
    largest = -(-len(trees) // len(threads))
    while trees:
        rounds = min(most_rounds, len(trees) // (2 * sum(threads)))
        rounds = max(1, rounds) if len(batches) >= len(threads) else 1
        batches.append(trees[: min(rounds * max(threads), largest)])
        trees = trees[len(batches[-1]) :]
    return batches
