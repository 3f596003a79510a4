"""Notices new rows with more unseen levels or gaps than the out-of-bag rows had.

An out-of-bag row usually has a level that its trees know, and a value where they had one. A row of
a new site or of a failed join does not, so it is harder to predict than the rows that the intervals
were calibrated on.
"""

from collections import Counter

import numpy as np
from scipy.sparse import issparse

from quickwood._input.columns import Masked
from quickwood._input.features import ConvertedFrame, CoreTable
from quickwood._input.layout import TableLayout
from quickwood._input.levels import MISSING, UNSEEN
from quickwood._input.schema import Schema, category_columns
from quickwood._types import Array, Floats
from quickwood._warn import warn

_EXCESS = 0.1
"""Unknown values may pass the expected share of the rows by this much."""
_TELLING_ROWS = 20
"""Where some are expected, fewer than this may be chance."""


def expected_new_shares(X: CoreTable, schema: Schema, groups: Array | None) -> dict[int, float]:
    """Return, for each category, the share of the rows whose level no other row or group has.

    That is the Good-Turing estimate of how often a row like these has an unseen level.
    """
    shares = {}
    for column in category_columns(schema):
        slots = X[column] - UNSEEN
        units = np.arange(len(slots)) if groups is None else groups
        last_unit = np.zeros(slots.max() + 1, units.dtype)
        last_unit[slots] = units
        is_shared = np.bincount(slots, units != last_unit[slots]) > 0
        shares[column] = 1 - float(is_shared[slots].mean())
    return shares


class NewLevelWatch:
    """Counts the rows with an unseen level, over the parts of one table."""

    def __init__(self, expected: dict[int, float]) -> None:
        self._expected, self._n_rows = expected, 0
        self._unseen: Counter[int] = Counter()

    def add(self, X: CoreTable) -> None:
        """Count some more rows, as the core takes them."""
        self._n_rows += X.shape[0]
        for column in self._expected:
            self._unseen[column] += int(np.count_nonzero(X[column] == UNSEEN))

    def report(self, layout: TableLayout) -> None:
        """Warn, naming the first column that has too many."""
        for column, share in self._expected.items():
            n_unseen = self._unseen[column]
            if _are_too_many(n_unseen, self._n_rows, share):
                return warn(
                    f"Column {layout.names()[column]!r} of X has unseen levels in "
                    f"{n_unseen} of {self._n_rows} rows, but the intervals were calibrated on "
                    "known ones, and may cover far less than they say. To calibrate them for new "
                    "levels, pass that column to fit as groups."
                )


def gap_shares(X: CoreTable, schema: Schema) -> Floats | None:
    """Return the share of the rows that have no value in each column. None if X is sparse."""
    return None if issparse(X) else _count_gaps(X, schema) / X.shape[0]


class GapWatch:
    """Counts each column's gaps, over the parts of one table."""

    def __init__(self, expected: Floats, schema: Schema) -> None:
        self._expected, self._schema, self._n_rows = expected, schema, 0
        self._gaps = np.zeros(len(expected), np.int64)

    def add(self, X: CoreTable) -> None:
        """Count some more rows, as the core takes them."""
        self._n_rows += X.shape[0]
        if not issparse(X):
            self._gaps += _count_gaps(X, self._schema)

    def report(self, layout: TableLayout) -> None:
        """Warn, naming the first column that has too many."""
        for column in np.flatnonzero(self._gaps).tolist():
            n_gaps, share = int(self._gaps[column]), float(self._expected[column])
            if _are_too_many(n_gaps, self._n_rows, share):
                return warn(
                    f"Column {layout.names()[column]!r} of X is missing in {n_gaps} of "
                    f"{self._n_rows} rows, against {share:.0%} at fit. Intervals do not widen for "
                    "gaps that the forest has not learned from, and may cover far less than they "
                    "say. Fit it on rows that have such gaps, or without the column."
                )


def _count_gaps(X: CoreTable, schema: Schema) -> Array:
    if not isinstance(X, ConvertedFrame):
        counts: Array = np.isnan(X).sum(axis=0)
        return counts
    categories = set(category_columns(schema))

    def gaps(column: int) -> Array:
        if isinstance(block := X[column], Masked):
            return block.missing
        found: Array = block == MISSING if column in categories else block != block
        return found

    return np.array([np.count_nonzero(gaps(column)) for column in range(X.shape[1])])


def _are_too_many(count: int, n_rows: int, expected_share: float) -> bool:
    is_telling = not expected_share or count >= _TELLING_ROWS
    return is_telling and count > (expected_share + _EXCESS) * n_rows
