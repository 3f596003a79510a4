"""Arrays and frames as lists of lazy blocks of rows, and their sizes."""

from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

import numpy as np
import scipy.sparse
from dask import delayed, is_dask_collection
from dask.delayed import Delayed
from dask.sizeof import sizeof
from sklearn.utils import _safe_indexing

from quickwood._input.arrays import as_given, unwrap
from quickwood._input.frames import open_frame
from quickwood._types import Array, Table

FitArguments = dict[str, Table]
"""The arguments of ``fit``, for some of the rows or all of them."""

_PART_BYTES = 1 << 26


class TableSize(NamedTuple):
    """The size of a table, or of a block of one."""

    rows: int
    nbytes: int


def measure(table: Table) -> TableSize:
    """Return the size of a table in memory."""
    rows = (np.shape(open_frame(table) or table) or (0,))[0]
    return TableSize(rows, getattr(table, "nbytes", None) or sizeof(table))


def known_size(table: Table) -> TableSize | None:
    """Return the size of a table, unless Dask would have to compute it."""
    if not is_dask_collection(table):
        return measure(table)
    if is_dask_array(table) and np.isfinite(table.shape).all() and type(table._meta) is np.ndarray:
        return TableSize(table.shape[0], table.nbytes)
    return None


def has_rows(argument: object) -> bool:
    """Tell a table or a column from None, and from one weight for all the rows."""
    return argument is not None and not np.isscalar(argument)


def is_dask_array(collection: object) -> bool:
    """Tell a Dask array from a frame or a series, without importing pandas."""
    return hasattr(type(collection), "chunks")


def whole_rows(array: Table) -> Table:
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


def take(block: Table, rows: Array | slice) -> Table:
    """Return some rows of a block, by position."""
    return _safe_indexing(block, rows)


def stack(blocks: list[Table]) -> Table:
    """Return the rows of all the blocks as one table. Frames unite their categories."""
    if len(blocks) == 1:
        return blocks[0]
    if scipy.sparse.issparse(blocks[0]):
        return scipy.sparse.vstack(blocks)
    if isinstance(blocks[0], np.ndarray):
        library: ModuleType = np.ma if any(map(np.ma.isMaskedArray, blocks)) else np
        return library.concatenate(blocks)
    return _stack_pandas([block for block in blocks if len(block)] or blocks[:1])


def _stack_pandas(blocks: list[Table]) -> Table:
    """Dask's own ``concat`` edits the warning filters, which is not safe among threads."""
    import pandas as pd  # Arrays do not need it.

    first = blocks[0]
    if isinstance(first, pd.Index):
        return first.append(blocks[1:])
    if first.ndim == 1:
        return _stack_pandas([block.to_frame() for block in blocks]).iloc[:, 0]
    joined = pd.concat(blocks)
    for position in range(first.shape[1]):
        columns = [block.iloc[:, position] for block in blocks]
        if all(isinstance(column.dtype, pd.CategoricalDtype) for column in columns):
            joined.isetitem(position, pd.api.types.union_categoricals(columns))
    return joined
