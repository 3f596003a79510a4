"""The functions of single columns that the additive member is a weighted sum of.

A number has one straight line over its range, and a *ramp* from each knot to the next. A penalty on
the ramps' weights therefore draws its curve towards a line. A category has an indicator for each
common level. Every function is a ``core.Curves`` curve, known by its values at the column's knots.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from quickwood._core import Curves
from quickwood._input.features import ConvertedFrame, CoreTable, take_rows
from quickwood._input.layout import TableLayout
from quickwood._input.schema import category_columns
from quickwood._types import Array, Floats, Table

_RAMPS, _RAMPS_IN_ALL = 8, 256
_LEVELS, _LEVELS_IN_ALL = 100, 1024
"""The most functions for one column, and about the most for all: a fit costs their square."""
_MOST_COLUMNS = 1 << 15
"""A wider table gets no functions. So few rows could be afforded that they would learn little."""
_WILD_GAP = 2
"""A value is *wild* beyond a gap of this many times the span of the usual values before it."""


class ColumnBasis(NamedTuple):
    """The functions of one column."""

    column: int
    has_levels: bool
    knots: Floats
    values: Floats
    """Knots by functions, with a last row for a missing value."""

    def evaluate(self, x: Floats) -> Floats:
        """Return rows by functions."""
        curve = 0, self.has_levels, self.knots, self.values
        return Curves(np.zeros(self.values.shape[1]), [curve]).predict(x[:, None], 1)


class Allowance(NamedTuple):
    """How many functions the columns of a table may have."""

    columns: range
    categories: dict[int, int]
    """The number of levels of each."""
    ramps: int
    levels: int

    @classmethod
    def of(cls, layout: TableLayout) -> "Allowance":
        """Share out the functions among the columns."""
        fields = {column: layout.schema[column] for column in category_columns(layout.schema)}
        categories = {at: len(field.levels.values) for at, field in fields.items() if field.levels}
        return cls(
            range(layout.n_features if layout.n_features <= _MOST_COLUMNS else 0),
            categories,
            ramps=int(
                np.clip(_RAMPS_IN_ALL // max(1, layout.n_features - len(categories)), 1, _RAMPS)
            ),
            levels=int(np.clip(_LEVELS_IN_ALL // max(1, len(categories)), 4, _LEVELS)),
        )

    def most_functions(self) -> int:
        """Return the number of functions if every column takes its share and has no gaps."""
        per_number = 1 if self.ramps == 1 else 1 + self.ramps
        of_levels = sum(min(self.levels, count) for count in self.categories.values())
        return per_number * max(0, len(self.columns) - len(self.categories)) + of_levels

    def learn(self, columns: Floats) -> Iterator[ColumnBasis]:
        """Yield the functions of each of ``columns`` that varies."""
        for column, x in zip(self.columns, columns, strict=False):
            is_category = column in self.categories
            found = _indicators(x, self.levels) if is_category else _ramps(x, self.ramps)
            if found is not None:
                yield ColumnBasis(column, is_category, *found)


def read_columns(table: CoreTable, rows: Array) -> Floats:
    """Return some rows of a table as float64, columns by rows, with NaN for what is missing."""
    part: Table = take_rows(table, rows)
    if isinstance(part, ConvertedFrame):
        return part.as_floats().T
    return np.array((part.toarray() if issparse(part) else part).T, np.float64, order="C")


def _indicators(codes: Floats, most: int) -> tuple[Floats, Floats] | None:
    levels, counts = np.unique(codes, return_counts=True)
    if len(levels) < 2:
        return None
    levels = np.sort(levels[np.argsort(-counts, kind="stable")[:most]])
    return levels, np.eye(len(levels) + 1, len(levels))


def _ramps(x: Floats, most: int) -> tuple[Floats, Floats] | None:
    known = x[~np.isnan(x)]
    if (knots := _place_knots(known, most)) is None:
        return None
    span, n_ramps = knots[-1] - knots[0], len(knots) - 1
    places = (np.clip(known, knots[0], knots[-1]) - knots[0]) / span
    line = (knots - knots[0]) / span
    # The line gets the spread of an indicator of half the rows, so that one penalty suits both.
    functions = [np.append(line, places.mean()) / (2 * places.std())]
    if n_ramps > 1:
        means = ((places[:, None] - line[:-1]) / np.diff(line)).clip(0, 1).mean(axis=0)
        functions += list(np.vstack([np.tri(len(knots), n_ramps, -1), means]).T)
    if len(known) < len(x):
        functions.append(np.append(np.zeros(len(knots)), 1))
    return knots, np.column_stack(functions)


def _place_knots(known: Floats, n_ramps: int) -> Floats | None:
    """Return knots from the least to the greatest value that is not wild, if those differ."""
    values, counts = np.unique(known, return_counts=True)
    # Ranges of numbers near the end of float64 would overflow.
    if len(values) < 2 or max(-values[0], values[-1]) > 1e300:
        return None
    usual = slice(len(values) - _count_tame(-values[::-1]), _count_tame(values))
    values, counts = values[usual], counts[usual]
    low, high = values[0], values[-1]
    if high - low <= 1e-12 * max(-low, high):
        return None  # The values differ by rounding alone.
    if n_ramps == 1:
        return values[[0, -1]]
    # Plain quantiles would put all the knots of a column that is mostly zeros at zero.
    mass = np.sqrt(counts).cumsum()
    inner = values[mass.searchsorted(mass[-1] * np.arange(1, n_ramps) / n_ramps)]
    least = 1e-6 * (high - low)
    inner = inner[(np.diff(inner, prepend=low) > least) & (high - inner > least)]
    return np.concatenate([[low], inner, [high]])


def _count_tame(values: Floats) -> int:
    """Return how many of some rising, distinct values come before the first wild one at the top."""
    low, high = len(values) // 4, max(2, 3 * len(values) // 4 - 1)
    is_wild = values[high + 1 :] - values[high:-1] > _WILD_GAP * (values[high:-1] - values[low])
    return high + 1 + int(is_wild.argmax()) if is_wild.any() else len(values)
