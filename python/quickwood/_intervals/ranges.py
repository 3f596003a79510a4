"""Notices new rows that lie beyond the training range of a column, where no interval is right.

Rows that are like the training rows pass its edge now and then, but seldom by much. So each edge
has a margin as wide as the span of the outermost few training values, and only what lies beyond the
margin is *far*.
"""

from collections import Counter

import numpy as np
from scipy.sparse import issparse

from quickwood._input.features import CoreTable
from quickwood._input.layout import TableLayout
from quickwood._input.schema import Schema
from quickwood._types import Array, Floats
from quickwood._warn import warn

_MARGIN_ROWS = 10
"""On even spacing, as many new rows as there were old ones pass this margin once in 2^10 times."""
_ROUNDING = 2.0**-22
"""A number may differ by this share of itself from a cast of it to float32."""
_FAR_SHARE = 0.1
"""The share of rows that must be far in a column of numbers, whose tails may be long."""
_CHANCE = 1e-6
"""Times that are past the edge, but not far, are reported if so many are this unlikely."""
_CELLS_AT_ONCE = 1 << 22
_COLUMNS_SHOWN = 5
_TIMES = ("times", "zoned times")


def learn_ranges(X: CoreTable, schema: Schema, counted: Array | None) -> Floats | None:
    """Return, for each column: the lower margin's end, both edges, and the upper margin's end.

    They are NaN for unordered categories and empty columns.
    Only ``counted`` rows count, if it is given.
    """
    if issparse(X):
        return None
    n_rows, n_columns = X.shape
    ranges, step = np.empty((4, n_columns)), max(1, _CELLS_AT_ONCE // n_rows)
    for first in range(0, n_columns, step):
        values = _numbers(X, slice(first, first + step))
        values = np.sort(values if counted is None else values[counted], axis=0)
        last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
        inner = np.minimum(_MARGIN_ROWS, last)
        places = np.array([inner, 0 * last, last, last - inner])
        above_low, low, high, below_high = np.take_along_axis(values, places, 0).astype(float)
        ranges[:, first : first + step] = 2 * low - above_low, low, high, 2 * high - below_high
    slack = _ROUNDING * np.abs(ranges)
    for column, field in schema.items():
        if field.kind != "numbers":
            slack[:, column] = np.nan if field.kind == "categories" else 0
    ranges[:2] -= slack[:2]
    ranges[2:] += slack[2:]
    return ranges


class RangeWatch:
    """Counts the rows beyond the ranges, over the parts of one table."""

    def __init__(self, ranges: Floats, schema: Schema, n_training_rows: int) -> None:
        self._ranges, self._n_training_rows, self._n_rows = ranges, n_training_rows, 0
        self._times = {column for column, field in schema.items() if field.kind in _TIMES}
        self._past: Counter[int] = Counter()
        self._far: Counter[int] = Counter()
        self._distinct: Counter[int] = Counter()

    def add(self, X: CoreTable) -> None:
        """Count some more rows, as the core takes them."""
        self._n_rows += X.shape[0]
        if issparse(X):
            return
        far_low, low, high, far_high = self._ranges
        values = _numbers(X, slice(None))
        if not (past := (values < low) | (values > high)).any():
            return
        for column in np.flatnonzero(past.any(axis=0)).tolist():
            found = values[past[:, column], column].astype(float)
            self._past[column] += len(found)
            self._far[column] += int(((found < far_low[column]) | (found > far_high[column])).sum())
            if column in self._times:
                self._distinct[column] += len(np.unique(found))

    def report(self, layout: TableLayout) -> None:
        """Warn, naming the columns, if the rows cannot be like the training rows."""
        if not (columns := [column for column in sorted(self._past) if self._is_beyond(column)]):
            return
        names = layout.names()
        shown = [
            f"column {names[column]!r} ({self._past[column]} of {self._n_rows} rows)"
            for column in columns[:_COLUMNS_SHOWN]
        ] + ["others"] * (len(columns) > _COLUMNS_SHOWN)
        warn(
            f"X lies beyond the training range in {' and '.join(shown)}. A forest repeats there "
            "what it predicts at the edge, so under a trend these intervals cover far less than "
            "they say. Remove the trend from y, or leave the column out if it has none."
        )

    def _is_beyond(self, column: int) -> bool:
        if column not in self._times:
            return self._far[column] > _FAR_SHARE * self._n_rows
        # If all rows are alike, this is the most chance that the latest of them all is a new one.
        # Rows of one moment may have come together, so they count once.
        chance = self._n_rows / (self._n_rows + self._n_training_rows)
        return self._far[column] > 0 or chance ** self._distinct[column] < _CHANCE


def _numbers(X: CoreTable, columns: slice) -> Array:
    """Return some columns of a dense table as one matrix, with NaN for what is missing."""
    return X[:, columns] if isinstance(X, np.ndarray) else X.as_floats(columns)
