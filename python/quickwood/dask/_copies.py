"""Gives every worker a copy of the table, and divides the trees among them.

The estimator's own ``fit`` runs, here or on a worker, and only its growing of trees is replaced.
A tree depends on its seed and the table alone, so the forest is the one that it would grow itself.
"""

from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

from dask import is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, Future, worker_client
from sklearn.utils import check_random_state

from quickwood._core import Forest, RankCache
from quickwood._estimators.ensemble import BaseForest
from quickwood._input.targets import Targets
from quickwood._oob.bags import Bags
from quickwood._types import Seeds, Table
from quickwood.dask._memory import Room, check_room, measure_rooms
from quickwood.dask._parts import Extent, measure, total
from quickwood.dask._read import Partitions
from quickwood.dask._workers import (
    altered,
    keeping_warnings,
    own_threads,
    repeat_warnings,
    reporter,
    run_each,
    start_progress,
    stop_if_cancelled,
    submit_to,
    worker_threads,
)

_FEWEST_BATCHES = 16
"""So that workers which join during a fit still find trees to grow."""


def fit_on_copies(
    client: Client, estimator: BaseForest, data: dict[str, Any], topic: str | None
) -> BaseForest:
    """Return a fitted copy of ``estimator``. ``data`` holds the arguments of its ``fit``."""
    rooms = measure_rooms(client)
    partitions = Partitions(client, data, False, partial(_check_table, rooms))
    local = {name: value for name, value in data.items() if not is_dask_collection(value)}
    if "X" in local:
        cluster = _Cluster(client, topic, rooms, measure(local["X"]))
        return _drive(cluster, estimator, partitions.gathered(local))
    if not isinstance(estimator.random_state, Integral):
        # The worker must draw from this process's generator, even if that is NumPy's global one.
        estimator = altered(estimator, random_state=check_random_state(estimator.random_state))
    # The rows stay on the cluster, since this process may have far less memory than a worker.
    arguments = estimator, partitions.whole(local), topic, rooms, total(partitions.extents["X"])
    driver = client.submit(_drive_on_worker, *arguments, pure=False)
    del partitions, arguments
    try:
        [fitted] = repeat_warnings([driver.result()])
    finally:
        client.cancel([driver])
    assert isinstance(fitted, BaseForest)
    if not isinstance(estimator.random_state, Integral):
        estimator.random_state.set_state(fitted.random_state.get_state())
    return fitted


def _check_table(rooms: list[Room], extent: Extent) -> None:
    cure = "Pass shard=True to give each a part of X."
    check_room(rooms, extent, 0, "Growing trees on all of X", cure)


def _drive(cluster: "_Cluster", estimator: BaseForest, data: dict[str, Any]) -> BaseForest:
    model = altered(estimator, verbose=0, _grow_elsewhere=cluster.grow)
    model.fit(**data)
    del model._grow_elsewhere
    return model


@keeping_warnings
def _drive_on_worker(
    estimator: BaseForest, data: dict[str, Any], topic: str | None, rooms: list[Room], size: Extent
) -> BaseForest:
    with worker_client() as client:
        cluster = _Cluster(client, topic, rooms, size, on_worker=True)
        return _drive(cluster, altered(estimator, n_jobs=own_threads()), data)


@dataclass
class _Table:
    """All that a worker needs to grow any of a fit's trees."""

    model: BaseForest
    X: Table
    targets: Targets
    bags: Bags
    options: dict[str, Any]

    def __sizeof__(self) -> int:
        return int(sizeof([self.X, self.targets.values, vars(self.bags)]))


@dataclass
class _Copy:
    """One worker's table with its ranks, which are never sent anywhere."""

    table: _Table
    ranks: RankCache = field(default_factory=RankCache)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Copy, (self.table,)

    def grow(self, seeds: Seeds, first_tree: int, topic: str | None) -> Forest:
        table, progress = self.table, reporter(topic, first_tree)
        options: dict[str, Any] = table.options | {"ranks": self.ranks, "progress": progress}
        return altered(table.model, n_jobs=own_threads())._grow_trees(
            table.X, table.targets, table.bags, seeds, first_tree=first_tree, **options
        )


@dataclass
class _Cluster:
    """The workers' copies of one fit's table."""

    client: Client
    topic: str | None
    rooms: list[Room]
    extent: Extent
    on_worker: bool = False
    """Whether the forest is gathered on a worker, and not by the user's process."""
    sent: Future | None = None
    copies: dict[str, Future] = field(default_factory=dict)

    def grow(
        self,
        model: BaseForest,
        X: Table,
        targets: Targets,
        bags: Bags,
        seeds: Seeds,
        *,
        first_tree: int,
        **options: Any,
    ) -> Forest:
        """Stand in for ``model._grow_trees``."""
        bare = altered(model, _forest=None, _grow_elsewhere=None)
        table = _Table(bare, X, targets, bags, options | {"ranks": None})

        def submit(trees: range, worker: str) -> Future:
            if self.on_worker:
                stop_if_cancelled()
            arguments = seeds[trees.start : trees.stop], first_tree + trees.start, self.topic
            return submit_to(self.client, worker, _Copy.grow, self._copy(table, worker), *arguments)

        threads = list(worker_threads(self.client).values())
        batches = _batches(len(seeds), threads)
        start_progress(self.client, self.topic, len(seeds))
        # How large trees get depends on the noise in y, so only real ones can tell.
        first, rest = batches[: len(threads)], batches[len(threads) :]
        grown = run_each(self.client, first, submit)
        if self.rooms:
            held = first_tree + len(seeds) if self.on_worker else max(map(len, batches))
            self._check_model(grown[first[0]], held)
        grown |= run_each(self.client, rest, submit)
        return Forest.concatenate([grown[trees] for trees in batches])

    def _check_model(self, sample: Forest, n_trees: int) -> None:
        """Raise unless a worker can hold ``n_trees`` like those of ``sample``."""
        one = sample.select([0])
        # A difference leaves out what all the trees share, such as the scores of categories.
        each = len(Forest.concatenate([one, one]).to_bytes()) - len(one.to_bytes())
        work = f"Growing trees on all of X, and holding {n_trees} of them,"
        cure = "Make the trees smaller with min_samples_leaf or max_samples, or pass shard=True."
        check_room(self.rooms, self.extent, n_trees * each, work, cure)

    def _copy(self, table: _Table, worker: str) -> Future:
        """Return a worker's copy. It has a key of its own, or Dask would drop it as redundant."""
        if worker not in self.copies or _is_lost(self.copies[worker]):
            if self.sent is None or _is_lost(self.sent):
                [self.sent] = self.client.scatter([table], hash=False)
            self.copies[worker] = submit_to(self.client, worker, _Copy, self.sent)
        return self.copies[worker]


def _is_lost(future: Future) -> bool:
    return future.status in ("cancelled", "lost")


def _batches(n_trees: int, threads: list[int]) -> list[range]:
    """Divide the trees into batches that shrink, so that the workers finish together.

    Each worker's first batch is small too, because it serves to measure the trees.
    """
    batches: list[range] = []
    start, most_rounds = 0, n_trees // (_FEWEST_BATCHES * max(threads))
    while start < n_trees:
        rounds = min(most_rounds, (n_trees - start) // (2 * sum(threads)))
        rounds = max(1, rounds) if len(batches) >= len(threads) else 1
        size = min(rounds * max(threads), -(-n_trees // len(threads)))
        batches.append(range(start, start := min(start + size, n_trees)))
    return batches
