"""Predicts a long table in parts, so that no copy of all of it, or of all results, is made."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import issparse

from quickwood._types import Array, Table

FEW_ROWS = 1 << 10
"""No table this short is worth dividing."""
MOST_ROWS = 1 << 19
MOST_CELLS = 1 << 23
"""The most cells in a part that is converted, or in its result."""


def is_borrowed(X: Table) -> bool:
    """Tell whether the core reads this table where it lies."""
    if not isinstance(X, np.ndarray) or np.ma.isMaskedArray(X):
        return False
    return X.dtype.isnative and (X.dtype.kind in "iub" or X.dtype.char in "fd")


def part_rows(X: Table, result_width: int) -> int | None:
    """Return how many rows of X to convert at a time, or None if it cannot be cut cheaply."""
    if issparse(X):
        width = X.nnz // X.shape[0] if X.format == "csr" else None
    else:
        is_frame = hasattr(X, "iloc") or hasattr(X, "slice")
        width = X.shape[1] if is_frame or isinstance(X, np.ndarray) else None
    if width is None:
        return None
    return min(MOST_ROWS, max(FEW_ROWS, MOST_CELLS // max(width, result_width)))


def in_parts(predict: Callable[[Table, int], Array], X: Table, step: int) -> Array:
    """Join the results of ``predict(part, first_row)`` for parts of X of ``step`` rows each."""
    n_rows, rows = X.shape[0], X.iloc if hasattr(X, "iloc") else X
    for first in range(0, n_rows, step):
        part = predict(rows[first : first + step], first)
        if first == 0:
            result = np.empty((n_rows, *part.shape[1:]), part.dtype)
        result[first : first + step] = part
    return result
