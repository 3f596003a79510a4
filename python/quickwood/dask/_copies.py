"""Gives every worker a copy of the table, and divides the trees among them.

An ordinary fit runs, here or on a worker, with an executor that sends ranges of trees to the
workers. A tree depends on the plan and the table alone, so the forest is that of a local fit.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral

from dask import is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, Future, worker_client
from sklearn.utils import check_random_state

from quickwood._base.forest import BaseForest
from quickwood._core import Forest
from quickwood._fit.data import TrainingTable
from quickwood._fit.executor import Grow
from quickwood._fit.plan import FitPlan
from quickwood._fit.run import fit_forest
from quickwood.dask import _workers as workers
from quickwood.dask._memory import WorkerMemory, check_room, measure_rooms
from quickwood.dask._parts import FitArguments, TableSize, measure, total
from quickwood.dask._read import Partitions

_FEWEST_BATCHES = 16
"""So that workers which join during a fit still find trees to grow."""


def fit_on_copies(
    client: Client, estimator: BaseForest, data: FitArguments, topic: str | None
) -> BaseForest:
    """Return a fitted copy of ``estimator``."""
    forest, rooms = estimator._copy(), measure_rooms(client)
    partitions = Partitions(client, data, False, partial(_check_table, rooms))
    local = {name: value for name, value in data.items() if not is_dask_collection(value)}
    if "X" in local:
        executor = ClusterExecutor(client, topic, rooms, measure(local["X"]))
        fit_forest(forest, **partitions.gathered(local), executor=executor)
        return forest
    # The rows stay on the cluster, since this process may have far less memory than a worker. The
    # worker must draw from this process's generator, even if that is NumPy's global one.
    is_seeded = isinstance(forest.random_state, Integral)
    generator = check_random_state(forest.random_state)
    if not is_seeded:
        forest.random_state = generator
    arguments = forest, partitions.whole(local), topic, rooms, total(partitions.extents["X"])
    driver = client.submit(_fit_on_worker, *arguments, pure=False)
    del partitions, arguments
    try:
        fitted: BaseForest = workers.repeat_warnings([driver.result()])[0]
    finally:
        client.cancel([driver])
    if not is_seeded:
        generator.set_state(check_random_state(fitted.random_state).get_state())
    return fitted


def _check_table(rooms: list[WorkerMemory], extent: TableSize) -> None:
    cure = "Pass shard=True to give each a part of X."
    check_room(rooms, extent, 0, "Growing trees on all of X", cure)


@workers.keeping_warnings
def _fit_on_worker(
    estimator: BaseForest,
    data: FitArguments,
    topic: str | None,
    rooms: list[WorkerMemory],
    extent: TableSize,
) -> BaseForest:
    forest = estimator._copy()
    forest.n_jobs = workers.own_threads()
    with worker_client() as client:
        executor = ClusterExecutor(client, topic, rooms, extent, on_worker=True)
        fit_forest(forest, **data, executor=executor)
    return forest


@dataclass
class _Shipment:
    """All that a worker needs to grow any of a fit's trees."""

    plan: FitPlan
    table: TrainingTable

    def __sizeof__(self) -> int:
        return int(sizeof([self.table.values, self.plan.targets.values, vars(self.plan.bags)]))


@dataclass
class _WorkerCopy:
    """A shipment under a key of one worker's own, without which Dask would drop it as redundant."""

    shipment: _Shipment

    def grow(self, trees: range, topic: str | None) -> Forest:
        n_jobs, progress = workers.own_threads(), workers.reporter(topic, trees.start)
        return self.shipment.plan.grow(self.shipment.table.dataset(n_jobs), trees, n_jobs, progress)


@dataclass
class ClusterExecutor:
    """Grows the trees of one fit in batches. Each worker gets the table once, and ranks it once."""

    client: Client
    topic: str | None
    rooms: list[WorkerMemory]
    extent: TableSize
    on_worker: bool = False
    """Whether the forest is gathered on a worker, and not by the user's process."""
    _sent: Future | None = None
    _copies: dict[str, Future] = field(default_factory=dict)

    def start(self, plan: FitPlan, table: TrainingTable) -> AbstractContextManager[Grow]:
        return nullcontext(partial(self._grow, _Shipment(plan, table)))

    def _grow(self, shipment: _Shipment, trees: range) -> Forest:
        def submit(batch: range, worker: str) -> Future:
            if self.on_worker:
                workers.stop_if_cancelled()
            copy = self._copy(shipment, worker)
            return workers.submit_to(self.client, worker, _WorkerCopy.grow, copy, batch, self.topic)

        threads = list(workers.worker_threads(self.client).values())
        batches = [trees[batch] for batch in _batches(len(trees), threads)]
        workers.start_progress(self.client, self.topic, len(trees))
        # How large trees get depends on the noise in y, so only real ones can tell.
        first, rest = batches[: len(threads)], batches[len(threads) :]
        grown = workers.run_each(self.client, first, submit)
        if self.rooms:
            held = trees.stop if self.on_worker else max(map(len, batches))
            self._check_model(grown[first[0]], held)
        grown |= workers.run_each(self.client, rest, submit)
        # Trees travel as bytes, which hold neither their sampler nor their seeds.
        plan, joined = shipment.plan, Forest.concatenate([grown[batch] for batch in batches])
        return joined.with_bags(plan.bags.bootstrap(), plan.seeds[trees.start : trees.stop])

    def _check_model(self, sample: Forest, n_trees: int) -> None:
        """Raise unless a worker can hold ``n_trees`` like those of ``sample``."""
        one = sample.select([0])
        # A difference leaves out what all the trees share, such as the scores of categories.
        each = len(Forest.concatenate([one, one]).to_bytes()) - len(one.to_bytes())
        work = f"Growing trees on all of X, and holding {n_trees} of them,"
        cure = "Make the trees smaller with min_samples_leaf or max_samples, or pass shard=True."
        check_room(self.rooms, self.extent, n_trees * each, work, cure)

    def _copy(self, shipment: _Shipment, worker: str) -> Future:
        """Return a worker's copy, and make it first if the worker has none."""
        if worker not in self._copies or _is_lost(self._copies[worker]):
            if self._sent is None or _is_lost(self._sent):
                [self._sent] = self.client.scatter([shipment], hash=False)
            self._copies[worker] = workers.submit_to(self.client, worker, _WorkerCopy, self._sent)
        return self._copies[worker]


def _is_lost(future: Future) -> bool:
    return future.status in ("cancelled", "lost")


def _batches(n_trees: int, threads: list[int]) -> list[slice]:
    """Divide the trees into batches that shrink, so that the workers finish together.

    Each worker's first batch is small too, because it serves to measure the trees.
    """
    batches: list[slice] = []
    start, most_rounds = 0, n_trees // (_FEWEST_BATCHES * max(threads))
    while start < n_trees:
        rounds = min(most_rounds, (n_trees - start) // (2 * sum(threads)))
        rounds = max(1, rounds) if len(batches) >= len(threads) else 1
        size = min(rounds * max(threads), -(-n_trees // len(threads)))
        batches.append(slice(start, start := min(start + size, n_trees)))
    return batches
