"""Notices new rows with more unseen levels than the out-of-bag rows had, which intervals miss.

An out-of-bag row usually has a level that its trees know. A row of a new batch or site does not,
so it is harder to predict than the rows that the intervals were calibrated on.
"""

from collections import Counter

import numpy as np

from quickwood._input.features import CoreTable
from quickwood._input.layout import TableLayout
from quickwood._input.levels import UNSEEN
from quickwood._input.schema import Schema, category_columns
from quickwood._types import Array
from quickwood._warn import warn

_EXCESS = 0.1
"""Unseen levels may pass the expected share of the rows by this much."""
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
            if n_unseen > (share + _EXCESS) * self._n_rows and (
                not share or n_unseen >= _TELLING_ROWS
            ):
                return warn(
                    f"Column {layout.names()[column]!r} of X has unseen levels in "
                    f"{n_unseen} of {self._n_rows} rows, but the intervals were calibrated on "
                    "known ones, and may cover far less than they say. To calibrate them for new "
                    "levels, pass that column to fit as groups."
                )
