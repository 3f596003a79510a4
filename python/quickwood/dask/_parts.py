"""Arrays and frames as lists of lazy blocks of rows, and the memory that a fit on them takes."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from dask import delayed, is_dask_collection
from dask.delayed import Delayed
from dask.sizeof import sizeof
from distributed import Client
from sklearn.utils import _safe_indexing

from quickwood._input.arrays import as_given, unwrap
from quickwood._input.frames import open_frame
from quickwood._types import Table

Block = dict[str, Any]
"""The arguments of ``fit``, for some of the rows or all of them."""

_PART_BYTES = 1 << 26
_TREE_BYTES_PER_ROW = 100
_TREES_IN_FLIGHT = 8


class Extent(NamedTuple):
    """The size of a table, or of a block of one."""

    rows: int
    nbytes: int

    def fit_bytes(self, threads: int) -> int:
        """Estimate a worker's need: the table, its ranks, and the trees that are growing."""
        return 2 * self.nbytes + self.rows * _TREE_BYTES_PER_ROW * min(threads, _TREES_IN_FLIGHT)


def total(extents: list[Extent]) -> Extent:
    """Return the extent of all the blocks together."""
    return Extent(sum(part.rows for part in extents), sum(part.nbytes for part in extents))


def measure(table: Table) -> Extent:
    """Return the extent of a table in memory."""
    frame = open_frame(table)
    rows = frame.n_rows if frame else (np.shape(table) or (0,))[0]
    return Extent(rows, getattr(table, "nbytes", None) or sizeof(table))


def known_extent(table: Table) -> Extent | None:
    """Return the extent of a table, unless Dask would have to compute it."""
    if not is_dask_collection(table):
        return measure(table)
    if is_array(table) and np.isfinite(table.shape).all() and type(table._meta) is np.ndarray:
        return Extent(table.shape[0], table.nbytes)
    return None


def has_rows(argument: object) -> bool:
    """Tell a table or a column from None, and from one weight for all the rows."""
    return argument is not None and not np.isscalar(argument)


def is_array(collection: Any) -> bool:
    """Tell a Dask array from a frame or a series, without importing pandas."""
    return hasattr(type(collection), "chunks")


def whole_rows(array: Any) -> Any:
    """Return a Dask array whose blocks each have all its columns."""
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def row_blocks(table: Table) -> list[Delayed]:
    """Cut up a table that is in memory."""
    if not hasattr(table, "iloc"):
        if open_frame(table):
            raise TypeError("With shard=True, a frame must be Dask's or pandas'.")
        if scipy.sparse.issparse(table):
            table = table.tocsr()
        elif not isinstance(table, np.ndarray):
            table = as_given(np.asarray(unwrap(table)), table)
    rows, nbytes = measure(table)
    bounds = np.linspace(0, rows, 2 + nbytes // _PART_BYTES, dtype=int).tolist()
    return [delayed(take(table, slice(*span)), traverse=False) for span in pairwise(bounds)]


def take(block: Any, rows: Any) -> Any:
    """Return some rows of a block, by position."""
    return _safe_indexing(block, rows)


def stack(blocks: list[Any]) -> Any:
    """Return the rows of all the blocks as one table. Frames unite their categories."""
    if len(blocks) == 1:
        return blocks[0]
    if scipy.sparse.issparse(blocks[0]):
        return scipy.sparse.vstack(blocks)
    if isinstance(blocks[0], np.ndarray):
        library: Any = np.ma if any(map(np.ma.isMaskedArray, blocks)) else np
        return library.concatenate(blocks)
    from dask.dataframe.dispatch import concat  # It needs pandas, which arrays do not.

    return concat(blocks)


def tightest_worker(client: Client, extent: Extent) -> tuple[int, float]:
    """Return the bytes that a fit needs, and the limit, on the worker that is shortest of them."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    pairs = [(extent.fit_bytes(w["nthreads"]), w["memory_limit"] or np.inf) for w in workers]
    return max(pairs, key=lambda pair: pair[0] / pair[1], default=(0, np.inf))
