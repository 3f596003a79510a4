"""The rounds of missForest (Stekhoven and Buehlmann, 2012), on a matrix of working values."""

from typing import NamedTuple

import numpy as np

from quickwood._core import Bootstrap, Categorical, ColumnRanks, Dataset, Forest, tree_seeds
from quickwood._imputation.fillers import (
    Filler,
    fill_gaps,
    luck_of,
    predict_rows,
    row_keys,
    without,
)
from quickwood._types import Array, Floats, Growth, Progress

NUMBERS, ORDERED, UNORDERED = range(3)
"""What a column of the matrix holds."""
_LEAST_FALL = 0.01
"""Rounds go on while each lowers the mean error by this share."""
_FEWEST_CLASSES, _MOST_CLASSES, _CLASS_CELLS = 32, 1024, 1 << 26
"""A gap gets one of a column's commonest levels: as many as have room for a share in each row."""
_CHECKED_ROWS = 2000


class Settings(NamedTuple):
    """How each column's forest is grown and used."""

    n_trees: int
    growth: Growth
    n_donors: int
    seed: int
    weights: Floats | None
    groups: Array | None
    n_jobs: int | None


class Rounds:
    """The fit of a filler for each column. A column is ranked again only once it has changed."""

    def __init__(self, table: Floats, kinds: Array, settings: Settings) -> None:
        self._table, self._gaps = table.copy(order="F"), np.isnan(table)
        self._kinds, self._settings = kinds, settings
        self._keys = row_keys(table, settings.seed) if settings.n_donors else None
        self._ranks = [ColumnRanks() for _ in kinds]
        order = self._gaps.sum(axis=0).argsort(kind="stable").tolist()
        self.fillers = {column: self._untrained(column) for column in order}
        """From the column with the fewest gaps to that with the most."""
        for column, filler in self.fillers.items():
            self._table[self._gaps[:, column], column] = filler.start

    def run(self, max_iter: int, skip_complete: bool, progress: Progress | None) -> int:
        """Fit the fillers, and return the number of rounds. Progress counts rounds."""
        if len(self.fillers) == 1:
            return 0
        has_gaps, last, n_rounds = self._gaps.sum(axis=0) > 0, np.inf, 0
        while n_rounds < max_iter:
            errors = [self._fit(column) for column in self.fillers if has_gaps[column]]
            n_rounds += 1
            if progress is not None:
                progress(n_rounds)
            # A lone column with gaps would be predicted from the same values again.
            if len(errors) < 2 or (error := np.nansum(errors)) >= last * (1 - _LEAST_FALL):
                break
            last = error
        for column in [] if skip_complete else np.flatnonzero(~has_gaps).tolist():
            self._fit(column)
        return n_rounds

    def honest_error(self, column: int) -> float:
        """Return the error that a new gap in this column can expect; NaN if it has no forest.

        The error of a round flatters, since a row's other gaps were filled with the help of the
        value that is being predicted. So some known values are hidden, and their rows filled anew.
        """
        filler, weights, n_jobs = self.fillers[column], self._counted(column), self._settings.n_jobs
        if (trees := filler.trees) is None:
            return np.nan
        found = trees.predict_oob(without(self._table, column), n_jobs=n_jobs)
        weights *= _is_predicted(found)
        guesses, values = filler.fill(found, None, 0), self._table[:, column]
        if len(rows := np.flatnonzero(self._gaps.any(axis=1) * weights)):
            checked = np.random.default_rng(self._settings.seed).permutation(rows)[:_CHECKED_ROWS]
            hidden = np.where(self._gaps[checked], np.nan, self._table[checked])
            hidden[:, column] = np.nan
            self._fill_out_of_bag(hidden, checked, column)
            guesses[checked] = hidden[:, column]
            own = weights[checked] * (weights[rows].sum() / weights[checked].sum())
            weights[rows], weights[checked] = 0, own
        return _error(filler, guesses, values, weights)

    def _fill_out_of_bag(self, hidden: Floats, rows: Array, column: int) -> None:
        """Fill these ``rows`` of the table, and ``column`` by the trees that never saw them."""
        n_jobs, kept = self._settings.n_jobs, self._table[rows]

        def predict(filler: Filler, table: Floats, some: Array) -> Floats:
            if filler.column != column or filler.trees is None:
                return predict_rows(n_jobs, filler, table, some)
            self._table[rows] = table
            return filler.trees.predict_oob(without(self._table, column), n_jobs=n_jobs)[rows[some]]

        fill_gaps(hidden, list(self.fillers.values()), None, 0, predict)
        self._table[rows] = kept

    def _counted(self, column: int) -> Floats:
        """Return each row's weight, or 0 where it has no value in the column."""
        weights = self._settings.weights
        return ~self._gaps[:, column] * (1.0 if weights is None else weights)

    def _untrained(self, column: int) -> Filler:
        weights = self._counted(column)
        values, weights = self._table[weights > 0, column], weights[weights > 0]
        if self._kinds[column] == NUMBERS:
            order = values.argsort()
            ends = weights[order].cumsum()
            return Filler(column, float(values[order[ends.searchsorted(ends[-1] / 2)]]))
        totals = np.bincount(values.astype(np.intp), weights)
        room = np.clip(_CLASS_CELLS // len(self._table), _FEWEST_CLASSES, _MOST_CLASSES)
        commonest = np.argsort(-totals, kind="stable")[: min(room, np.count_nonzero(totals))]
        return Filler(column, float(commonest[0]), classes=np.sort(commonest))

    def _fit(self, column: int) -> float:
        """Fit a column's filler to the table as it stands, and use it. Return its OOB error."""
        n_donors, n_jobs = self._settings.n_donors, self._settings.n_jobs
        ranks = self._ranks[:column] + self._ranks[column + 1 :]
        others = Dataset._sharing(without(self._table, column), ranks, n_jobs)
        trees = self._grow(column, others)
        filler, values = self.fillers[column]._replace(trees=trees), self._table[:, column]
        found = trees.predict_oob(others, n_jobs=n_jobs)
        weights = self._counted(column) * _is_predicted(found)
        if n_donors and filler.classes is None and len(scored := np.flatnonzero(weights)):
            order = scored[found[scored].argsort(kind="stable")]
            filler = filler._replace(donors=np.array([found[order], values[order]]))
        self.fillers[column] = filler
        error = _error(filler, filler.fill(found, None, 0), values, weights)
        if len(rows := np.flatnonzero(self._gaps[:, column])):
            # No tree drew a row with a gap, so all have predicted it, unless they drew its group.
            if self._settings.groups is not None:
                found[rows] = predict_rows(n_jobs, filler, self._table, rows)
            luck = None if self._keys is None else luck_of(self._keys[rows], column)
            values[rows], self._ranks[column] = (
                filler.fill(found[rows], luck, n_donors),
                ColumnRanks(),
            )
        return error

    def _grow(self, column: int, others: Dataset) -> Forest:
        settings, classes = self._settings, self.fillers[column].classes
        y: Array = self._table[:, column]
        weights = self._counted(column)
        if classes is not None:
            values, y = y, classes.searchsorted(y).clip(max=len(classes) - 1)
            weights *= classes[y] == values
        seeds, categorical = tree_seeds((settings.seed + column) % 2**32, settings.n_trees), None
        if unordered := np.flatnonzero(np.delete(self._kinds, column) == UNORDERED).tolist():
            categorical = Categorical(
                unordered, weights=weights, seed=int(seeds[0]), hide_levels=False
            )
        return Forest.fit(
            others,
            y,
            criterion="squared_error" if classes is None else "gini",
            n_classes=None if classes is None else [len(classes)],
            bootstrap=self._bootstrap(weights),
            seeds=seeds,
            categorical=categorical,
            n_jobs=settings.n_jobs,
            **settings.growth,
        )

    def _bootstrap(self, weights: Floats) -> Bootstrap:
        n_rows, groups = len(weights), self._settings.groups
        draws = int(np.count_nonzero(weights if groups is None else np.bincount(groups, weights)))
        if groups is None and self._settings.weights is None:
            # Drawing from a list of rows is quicker than drawing by weight.
            return Bootstrap(n_rows, [draws, 0], strata=weights == 0)
        return Bootstrap(n_rows, draws, weights, groups=groups)


def _is_predicted(predictions: Floats) -> Array:
    return ~np.isnan(predictions.reshape(len(predictions), -1)[:, 0])


def _error(filler: Filler, guesses: Floats, values: Floats, weights: Floats) -> float:
    """Return the share of wrong levels, or the typical error as a share of the deviation."""
    if not len(rows := np.flatnonzero(weights)):
        return np.nan
    guesses, values, shares = guesses[rows], values[rows], weights[rows] / weights.sum()
    if filler.classes is not None:
        return float((shares * (guesses != values)).sum())
    if not (scale := np.ptp(values)):
        return 0.0
    wrong, apart = (values - guesses) / scale, (values - (shares * values).sum()) / scale
    return float(np.sqrt((shares * wrong**2).sum() / (shares * apart**2).sum()))
