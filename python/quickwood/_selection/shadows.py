"""Appends to a table its *shadows*: all its columns again, with their rows shuffled together."""

import numpy as np
import scipy.sparse

from quickwood._core import ColumnRanks, Dataset
from quickwood._fit.data import TrainingTable
from quickwood._input.features import ConvertedFrame, CoreTable, take_rows
from quickwood._input.layout import TableLayout
from quickwood._types import Array


class Shadows:
    """Makes one such table after another. Each column is ranked in the first, and never again."""

    def __init__(self, table: TrainingTable, groups: Array | None, n_jobs: int | None) -> None:
        values, width, schema = table.values, table.layout.n_features, table.layout.schema
        self._values = scipy.sparse.csr_array(values) if scipy.sparse.issparse(values) else values
        self._layout = TableLayout(2 * width, {**schema, **{width + c: schema[c] for c in schema}})
        self._ranks = [ColumnRanks() for _ in range(width)]
        self._groups, self._n_jobs = groups, n_jobs

    def draw(self, rng: np.random.Generator) -> TrainingTable:
        """Return the table with newly shuffled shadows."""
        rows = shuffled_rows(rng, self._values.shape[0], self._groups)
        values = _side_by_side(self._values, take_rows(self._values, rows))
        ranks = self._ranks + ColumnRanks.taken_from(self._ranks, rows)
        return TrainingTable(values, self._layout, Dataset._sharing(values, ranks, self._n_jobs))


def shuffled_rows(rng: np.random.Generator, n_rows: int, groups: Array | None) -> Array:
    """Return the row from which each takes its shadows.

    A column that is the same throughout each group resembles y by chance far more than one of
    independent rows does. So a group takes all its shadows from one other group, in turn.
    """
    if groups is None:
        return rng.permutation(n_rows)
    sizes, order = np.bincount(groups), np.lexsort((rng.random(n_rows), groups))
    starts, own = sizes.cumsum() - sizes, groups[order]
    other, rows = rng.permutation(len(sizes))[own], np.empty(n_rows, np.intp)
    rows[order] = order[starts[other] + (np.arange(n_rows) - starts[own]) % sizes[other]]
    return rows


def _side_by_side(left: CoreTable, right: CoreTable) -> CoreTable:
    if isinstance(left, ConvertedFrame):
        width = left.shape[1]
        return ConvertedFrame.of([*left[:width], *right[:width]], [*left[width:], *right[width:]])
    if scipy.sparse.issparse(left):
        return scipy.sparse.hstack([left, right], format="csr")
    return np.hstack([left, right])
