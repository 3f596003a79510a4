"""How much memory a fit takes on a worker, and how much the workers have left."""

import math
from numbers import Integral
from typing import NamedTuple

from dask.utils import format_bytes
from distributed import Client

from quickwood._base.forest import BaseForest
from quickwood._types import DaskObject
from quickwood.dask._parts import TableSize
from quickwood.dask._workers import worker_threads

_TREE_BYTES_PER_ROW = 100
_TREES_IN_FLIGHT = 8
# By default, Dask ends a worker at 95% of its limit, and the estimates are not exact.
_USABLE_SHARE = 0.9
# Trees take a little over twice their saved size, and sending them makes two saved copies.
_PEAK_PER_SAVED_BYTE = 4.2
_SAVED_BYTES_PER_LEAF = 11


class WorkerMemory(NamedTuple):
    """What one worker can give to a fit."""

    threads: int
    limit: float
    free: float

    def needed(self, size: TableSize, saved_trees: float) -> int:
        """Estimate the bytes of a table, its ranks, the growing trees and the finished ones.

        ``saved_trees`` is the size that the finished trees have in a model file.
        """
        growing = size.rows * _TREE_BYTES_PER_ROW * min(self.threads, _TREES_IN_FLIGHT)
        return 2 * size.nbytes + growing + int(_PEAK_PER_SAVED_BYTE * saved_trees)


def measure_memory(client: Client) -> list[WorkerMemory]:
    """Return the memory of each worker that has a limit."""
    worker_threads(client)
    memories = client.run(_own_memory, on_error="ignore").values()
    return [WorkerMemory(*memory) for memory in memories if memory is not None]


def _own_memory(dask_worker: DaskObject) -> tuple[int, float, float] | None:
    if not (limit := dask_worker.memory_manager.memory_limit):
        return None
    # Dask can move the results of tasks to disk, unless spilling is turned off.
    spillable = getattr(getattr(dask_worker.data, "fast", None), "total_weight", 0)
    held = max(0, dask_worker.monitor.get_process_memory() - spillable)
    return dask_worker.state.nthreads, limit, max(0, _USABLE_SHARE * limit - held)


def check_room(
    memories: list[WorkerMemory], work: str, cure: str, size: TableSize, saved_trees: float = 0
) -> None:
    """Raise ``MemoryError`` unless every worker has room for the table and the trees."""
    for memory in memories:
        if (needed := memory.needed(size, saved_trees)) > memory.free:
            free, limit = format_bytes(int(memory.free)), format_bytes(int(memory.limit))
            raise MemoryError(
                f"{work} takes about {format_bytes(needed)} on a worker, and one has only "
                f"{free} to spare of its {limit}. {cure}"
            )


def guess_saved_tree(forest: BaseForest, n_rows: int) -> float:
    """Return the saved size of a tree on noisy rows, for use before any tree has been grown."""

    def rows(setting: float) -> float:
        return float(setting if isinstance(setting, Integral) else setting * n_rows)

    distinct = float(n_rows)
    if forest.bootstrap and n_rows:
        distinct *= -math.expm1(-rows(forest.max_samples or 1.0) / n_rows)
    leaves = min(
        # A node stops splitting once its rows are all of one class.
        distinct / max(rows(forest.min_samples_leaf), 2 if forest._has_classes else 1),
        forest.max_leaf_nodes or math.inf,
        2.0 ** min(forest.max_depth or 32, 32),
    )
    return leaves * _SAVED_BYTES_PER_LEAF
