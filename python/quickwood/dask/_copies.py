"""Gives every worker a copy of the table, and divides the trees among them.

The estimator's own ``fit`` runs, here or on a worker, and only its growing of trees is replaced.
A tree depends on its seed and the table alone, so the forest is the one that it would grow itself.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dask import is_dask_collection
from dask.sizeof import sizeof
from dask.utils import format_bytes
from distributed import Client, Future, worker_client

from quickwood._core import Forest, RankCache
from quickwood._estimators.ensemble import BaseForest
from quickwood._input.targets import Targets
from quickwood._oob.bags import Bags
from quickwood._types import Seeds, Table
from quickwood.dask._parts import Extent, tightest_worker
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


def fit_on_copies(
    client: Client, estimator: BaseForest, data: dict[str, Any], topic: str | None
) -> BaseForest:
    """Return a fitted copy of ``estimator``. ``data`` holds the arguments of its ``fit``."""
    partitions = Partitions(client, data, False, partial(_check_size, client))
    local = {name: value for name, value in data.items() if not is_dask_collection(value)}
    if "X" in local:
        return _drive(_Cluster(client, topic), estimator, partitions.gathered(local))
    # The rows stay on the cluster, since this process may have far less memory than a worker.
    driver = client.submit(_drive_on_worker, estimator, partitions.whole(local), topic, pure=False)
    del partitions
    try:
        [fitted] = repeat_warnings([driver.result()])
    finally:
        client.cancel([driver])
    assert isinstance(fitted, BaseForest)
    return fitted


def _check_size(client: Client, extent: Extent) -> None:
    needed, limit = tightest_worker(client, extent)
    if needed > limit:
        raise MemoryError(
            f"Growing trees on all of X takes about {format_bytes(needed)} on every worker, and "
            f"one has only {format_bytes(int(limit))}. Pass shard=True to give each a part of X."
        )


def _drive(cluster: "_Cluster", estimator: BaseForest, data: dict[str, Any]) -> BaseForest:
    model = altered(estimator, verbose=0, _grow_elsewhere=cluster.grow)
    model.fit(**data)
    del model._grow_elsewhere
    return model


@keeping_warnings
def _drive_on_worker(estimator: BaseForest, data: dict[str, Any], topic: str | None) -> BaseForest:
    with worker_client() as client:
        cluster = _Cluster(client, topic, on_worker=True)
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


class _Cluster:
    """The workers' copies of one fit's table."""

    def __init__(self, client: Client, topic: str | None, *, on_worker: bool = False) -> None:
        self.client, self.topic, self.on_worker = client, topic, on_worker
        self.sent: Future | None = None
        self.copies: dict[str, Future] = {}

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

        batches = _batches(len(seeds), list(worker_threads(self.client).values()))
        start_progress(self.client, self.topic, len(seeds))
        grown = run_each(self.client, batches, submit)
        return Forest.concatenate([grown[trees] for trees in batches])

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
    """Divide the trees into batches that shrink, so that the workers finish together."""
    batches, start = [], 0
    while start < n_trees:
        rounds = max(1, (n_trees - start) // (2 * sum(threads)))
        size = min(rounds * max(threads), -(-n_trees // len(threads)))
        batches.append(range(start, start := min(start + size, n_trees)))
    return batches
