"""The rounds of missForest (Stekhoven and Buehlmann, 2012), on a matrix of working values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quickwood._core import (
    Bootstrap,
    Categorical,
    ColumnRanks,
    Dataset,
    Forest,
    find_copies,
    tree_seeds,
)
from quickwood._imputation.fillers import Filler, fill_gaps, predict_rows, without
from quickwood._imputation.luck import luck_of
from quickwood._input.values import ColumnKind
from quickwood._types import Array, Floats, Growth, Progress

_LEAST_FALL = 0.01
"""Rounds go on while each lowers the mean error by this share."""
_PILOT_SHARE, _FEWEST_PILOT_TREES = 0.2, 3
"""The last round's forests have the last word, so the *pilot* rounds before it grow fewer trees."""
_FEWEST_CLASSES, _MOST_CLASSES, _CLASS_CELLS = 32, 1024, 1 << 26
"""A gap gets one of a column's commonest levels: as many as have room for a share in each row."""
_FEWEST_CHECKED, _MOST_CHECKED, _ALL_CHECKED = 300, 2000, 30_000
"""The rows that are filled anew to find a column's error, and those for all columns together."""
_CELLS_AT_ONCE = 1 << 21


class Settings(NamedTuple):
    """How each column's forest is grown and used."""

    n_trees: int
    growth: Growth
    n_draws: Callable[[int], int]
    """Takes the number of rows or groups that a tree can draw."""
    n_donors: int
    seed: int
    n_jobs: int | None


class Rows(NamedTuple):
    """What is known of the rows, besides their values."""

    weights: Floats | None
    groups: Array | None
    keys: Array | None
    """What draws each row's donors, if there are any."""


class Rounds:
    """The fit of a filler for each column. A column is ranked again only once it has changed."""

    def __init__(
        self, table: Floats, kinds: list[ColumnKind], rows: Rows, settings: Settings
    ) -> None:
        self._table, self._gaps = table.copy(order="F"), np.isnan(table)
        self._kinds, self._rows, self._settings = kinds, rows, settings
        self._ranks = [ColumnRanks() for _ in kinds]
        self._guesses = np.full_like(table, np.nan)
        """Each cell's latest out-of-bag prediction."""
        order = self._gaps.sum(axis=0).argsort(kind="stable").tolist()
        self.fillers = {column: self._untrained(column) for column in order}
        """From the column with the fewest gaps to that with the most."""
        for column, filler in self.fillers.items():
            self._table[self._gaps[:, column], column] = filler.start
        self._copies = {} if rows.groups is not None else self._find_copies(table)
        """By column, the rows that its forest must not take for independent."""

    def _find_copies(self, table: Floats) -> dict[int, Array]:
        n_jobs = self._settings.n_jobs
        if find_copies(table, np.zeros(len(table)), n_jobs) is None:
            return {}
        # Related columns make equal rows too. Only a target can tell those from copies.
        found = {c: find_copies(without(table, c), self._table[:, c], n_jobs) for c in self.fillers}
        return {column: copies for column, copies in found.items() if copies is not None}

    def run(
        self, max_iter: int, skip_complete: bool, step: Callable[[int], Progress | None]
    ) -> int:
        """Fit the fillers, and return the number of rounds. Each is a ``step`` of some columns."""
        has_gaps, n_trees = self._gaps.sum(axis=0) > 0, self._settings.n_trees
        gapped = [column for column in self.fillers if has_gaps[column]]
        complete = [] if skip_complete else np.flatnonzero(~has_gaps).tolist()
        pilot_trees = min(n_trees, max(_FEWEST_PILOT_TREES, int(_PILOT_SHARE * n_trees)))
        n_pilots, last_error = 0, np.inf
        # A lone column with gaps would be predicted from the same values again.
        while len(gapped) > 1 and n_pilots < max_iter - 1:
            error = self._round(gapped, pilot_trees, step(len(gapped)))
            n_pilots += 1
            if error >= last_error * (1 - _LEAST_FALL):
                break
            last_error = error
        self._round(gapped + complete, n_trees, step(len(gapped + complete)))
        return n_pilots + 1

    def _round(self, columns: list[int], n_trees: int, progress: Progress | None) -> float:
        """Fit and fill these columns in turn. Return the sum of their out-of-bag errors."""
        errors = []
        for done, column in enumerate(columns, 1):
            self._fit(column, n_trees)
            errors.append(self._error(column, self._guesses[:, column], self._scored(column)))
            if progress is not None:
                progress(done)
        return float(np.nansum(errors))

    # One column.

    def _known(self, column: int) -> Floats:
        """Return each row's weight, or 0 where it has no value in the column."""
        weights = self._rows.weights
        return ~self._gaps[:, column] * (1.0 if weights is None else weights)

    def _scored(self, column: int) -> Floats:
        """As ``_known``, and 0 too where no tree left the row out."""
        return self._known(column) * ~np.isnan(self._guesses[:, column])

    def _untrained(self, column: int) -> Filler:
        weights = self._known(column)
        values, weights = self._table[weights > 0, column], weights[weights > 0]
        if not self._kinds[column].endswith("categories"):
            order = values.argsort()
            ends = weights[order].cumsum()
            median = values[order[ends.searchsorted(ends[-1] / 2)]]
            return Filler(column, float(median))
        totals = np.bincount(values.astype(np.intp), weights)
        room = np.clip(_CLASS_CELLS // len(self._table), _FEWEST_CLASSES, _MOST_CLASSES)
        commonest = np.argsort(-totals, kind="stable")[: min(room, np.count_nonzero(totals))]
        return Filler(column, float(commonest[0]), classes=np.sort(commonest))

    def _fit(self, column: int, n_trees: int) -> None:
        """Fit a column's filler to the table as it stands, and fill its gaps."""
        n_donors, n_jobs = self._settings.n_donors, self._settings.n_jobs
        ranks = self._ranks[:column] + self._ranks[column + 1 :] or [ColumnRanks()]
        others = Dataset._sharing(without(self._table, column), ranks, n_jobs)
        trees = self._grow(column, others, n_trees)
        earlier, values = self.fillers[column], self._table[:, column]
        filler = earlier._replace(trees=trees, first_trees=earlier.first_trees or earlier.trees)
        found = trees.predict_oob(others, n_jobs=n_jobs)
        self._guesses[:, column] = filler.likeliest(found)
        is_gap, has_donors = self._gaps[:, column], n_donors and filler.classes is None
        # No tree drew a row with a gap, so all have predicted it, unless they drew its like.
        needs_all = is_gap & (self._rows.groups is not None or column in self._copies)
        if has_donors:
            # Without the rows that no tree left out, the commonest would be no donors.
            needs_all |= np.isnan(found)
        if len(rows := np.flatnonzero(needs_all)):
            found[rows] = predict_rows(n_jobs, filler, self._table, rows)
        if has_donors:
            known = np.flatnonzero(self._known(column))
            filler = filler.with_donors(found[known], values[known])
        self.fillers[column] = filler
        if len(rows := np.flatnonzero(is_gap)):
            luck = luck_of(self._rows.keys, rows, column)
            values[rows] = filler.fill(found[rows], luck, n_donors)
            self._ranks[column] = ColumnRanks()

    def _grow(self, column: int, others: Dataset, n_trees: int) -> Forest:
        settings, classes = self._settings, self.fillers[column].classes
        y: Array = self._table[:, column]
        weights = self._known(column)
        if classes is not None:
            codes, y = y, classes.searchsorted(y).clip(max=len(classes) - 1)
            weights *= classes[y] == codes
        seeds, categorical = tree_seeds((settings.seed + column) % 2**32, n_trees), None
        other_kinds = self._kinds[:column] + self._kinds[column + 1 :]
        if unordered := [at for at, kind in enumerate(other_kinds) if kind == "categories"]:
            seed = int(seeds[0])
            categorical = Categorical(unordered, weights=weights, seed=seed, hide_levels=False)
        return Forest.fit(
            others,
            y,
            criterion="squared_error" if classes is None else "gini",
            n_classes=None if classes is None else [len(classes)],
            bootstrap=self._bootstrap(weights, self._copies.get(column)),
            seeds=seeds,
            categorical=categorical,
            n_jobs=settings.n_jobs,
            **settings.growth,
        )

    def _bootstrap(self, weights: Floats, copies: Array | None) -> Bootstrap:
        n_rows, groups = len(weights), self._rows.groups
        n_units = np.count_nonzero(weights if groups is None else np.bincount(groups, weights))
        draws = self._settings.n_draws(int(n_units))
        if groups is None and self._rows.weights is None:
            # Drawing from a list of rows is quicker than drawing by weight.
            return Bootstrap(n_rows, [draws, 0], strata=weights == 0, copies=copies)
        return Bootstrap(n_rows, draws, weights, groups=groups, copies=copies)

    # Errors.

    def honest_errors(self) -> Floats:
        """Return the error that a new gap in each column can expect; NaN if it has no forest.

        The error of a round flatters, since a row's other gaps were filled with the help of the
        value that is being predicted. So some known values are hidden, and their rows filled anew.
        """
        n_rows, width = self._table.shape
        errors, is_gapped = np.full(width, np.nan), self._gaps.any(axis=1)
        shuffled = np.random.default_rng(self._settings.seed).permutation(np.flatnonzero(is_gapped))
        fitted = [column for column, filler in self.fillers.items() if filler.trees is not None]
        n_checked = min(max(_ALL_CHECKED // width, _FEWEST_CHECKED), _MOST_CHECKED, n_rows)
        at_once = max(1, _CELLS_AT_ONCE // (width * n_checked))
        for first in range(0, len(fitted), at_once):
            checked = {
                column: shuffled[self._scored(column)[shuffled] > 0][:n_checked]
                for column in fitted[first : first + at_once]
            }
            for column, refilled in self._refill(checked).items():
                rows, weights = checked[column], self._scored(column)
                guesses = self._guesses[:, column].copy()
                if len(rows):
                    # The checked rows stand for all that have gaps.
                    scaled = weights[rows] * (weights[is_gapped].sum() / weights[rows].sum())
                    weights[is_gapped] = 0
                    weights[rows], guesses[rows] = scaled, refilled
                errors[column] = self._error(column, guesses, weights)
        return errors

    def _refill(self, checked: dict[int, Array]) -> dict[int, Floats]:
        """Hide each of these columns in a copy of its rows, and return what it is filled with."""
        rows, n_jobs = np.concatenate(list(checked.values())), self._settings.n_jobs
        hidden = np.repeat(list(checked), list(map(len, checked.values())))
        stack = np.where(self._gaps[rows], np.nan, self._table[rows])
        stack[np.arange(len(rows)), hidden] = np.nan

        def predict(filler: Filler, table: Floats, some: Array) -> Floats:
            found = predict_rows(n_jobs, filler, table, some)
            # Only the forest of the hidden column has trees that drew such a row.
            if len(own := some[is_own := hidden[some] == filler.column]):
                found[is_own] = self._predict_unseen(filler, rows[own], table[own])
            return found

        fill_gaps(stack, list(self.fillers.values()), None, 0, predict)
        return {column: stack[hidden == column, column] for column in checked}

    def _predict_unseen(self, filler: Filler, rows: Array, values: Floats) -> Floats:
        """Predict training ``rows`` from other ``values``, by the trees that left them out."""
        assert filler.trees is not None
        kept, self._table[rows] = self._table[rows], values
        others = without(self._table, filler.column)
        found: Floats = filler.trees.predict_oob(others, n_jobs=self._settings.n_jobs)[rows]
        self._table[rows] = kept
        return found

    def _error(self, column: int, guesses: Floats, weights: Floats) -> float:
        """Return the share of wrong levels, or the typical error as a share of the deviation."""
        if not len(rows := np.flatnonzero(weights)):
            return np.nan
        guesses, values = guesses[rows], self._table[rows, column]
        shares = weights[rows] / weights.sum()
        if self.fillers[column].classes is not None:
            return float((shares * (guesses != values)).sum())
        if not (scale := np.ptp(values)):
            return 0.0
        wrong, apart = (values - guesses) / scale, (values - (shares * values).sum()) / scale
        return float(np.sqrt((shares * wrong**2).sum() / (shares * apart**2).sum()))
