"""The additive member: a ridge regression on the functions of ``basis``.

It is solved along the design's principal components, where a change of penalty costs next to
nothing. A row's *held-out* prediction is that of a fit without it: exactly so by the leave-one-out
formula, or with groups by leaving out its fold.
"""

from collections.abc import Iterator

import numpy as np

from quickwood._blend.model import Additive, Curve
from quickwood._input.features import take_rows
from quickwood._stacking.basis import Allowance, read_columns
from quickwood._stacking.problem import Problem
from quickwood._stacking.trend import with_trend
from quickwood._types import Array, Floats

_PENALTIES = np.logspace(-4, 1, 11)
"""As multiples of the mean of the components' sums of squares."""
_LEVEL_PENALTY = 0.2
"""A further penalty on a level's effect, for each of its rows. Without it, levels would take all
that a number could explain nearly as well, and nothing would be left to predict an unseen level."""
_MOST_CELLS = 1 << 22
"""The design has no more. Of a longer table, the fit takes a sample."""
_MOST_COMPONENTS = 1024
"""With over twice as many functions, there are no more rows. Components cost their cube."""


class AdditiveFit:
    """A ridge regression with its penalty chosen, which can be solved for any targets."""

    def __init__(self, problem: Problem, random: np.random.RandomState) -> None:
        self._problem, table = problem, problem.data.table
        allowance = Allowance.of(table.layout)
        n_functions = allowance.most_functions()
        size = _MOST_CELLS // max(n_functions, table.layout.n_features, 128)
        if n_functions > 2 * _MOST_COMPONENTS:
            size = min(2 * size, _MOST_COMPONENTS)
        self._rows = rows = problem.sample(max(size, 2), random)
        self._columns = read_columns(table.values, rows)
        self._bases = list(allowance.learn(self._columns))
        self._ends = np.cumsum([basis.values.shape[1] for basis in self._bases], dtype=int)

        weights = problem.weights[rows]
        self._roots = np.sqrt(weights)[:, None]
        design, self._means = self._design(weights)
        self._axes, squares = _principal_axes(design)
        # The first component is the constant, which has no penalty.
        self._components = np.empty((len(rows), 1 + len(squares)), order="F")
        self._components[:, :1] = self._roots
        np.matmul(self._axes.T, design[:, : len(rows)], out=self._components[:, 1:].T)
        self._squares = np.append(weights.sum(), squares)
        del design

        self._folds: list[tuple[int, Array, Floats]] = []
        if problem.has_groups:
            for fold in np.unique(problem.folds).tolist():
                inside = problem.folds[rows] == fold
                self._folds.append(
                    (fold, inside, self._components[inside].T @ self._components[inside])
                )
        unit = np.append(0, np.full(len(squares), squares.sum() / max(1, len(squares))))
        candidates = self._squares + _PENALTIES[:, None] * unit
        self._penalised = candidates[np.argmin(self._losses(candidates))]

    def held_out(self, targets: Floats) -> Floats:
        """Return each training row's prediction of ``targets`` by a fit that did not see it."""
        data, rows, weighted = self._problem.data, self._rows, self._weighted(targets)
        if not self._folds:
            found = self._additive(self._solve(weighted)).curves.predict(data.X, data.n_jobs)
            errors = (targets[rows] - found[rows]) / self._freedom(self._penalised[None])
            found[rows] = targets[rows] - errors
            return found
        found = np.empty_like(targets)
        for fold, _, solution in self._solve_by_fold(weighted, self._penalised):
            inside = np.flatnonzero(self._problem.folds == fold)
            part = take_rows(data.table.values, inside)
            found[inside] = self._additive(solution).curves.predict(part, data.n_jobs)
        return found

    def model(self, weight: float, residuals: Floats | None) -> Additive:
        """Return the fit, times ``weight``.

        Given its held-out ``residuals``, trends go on past the columns' ranges at full weight.
        """
        problem, rows = self._problem, self._rows
        whole = self._additive(self._solve(self._weighted(problem.targets)))
        curves = [curve.times(weight) for curve in whole.terms]
        if residuals is not None:
            evidence = residuals[rows, 0], problem.weights[rows], problem.units[rows]
            curves = [
                with_trend(scaled, curve, self._columns[curve.column], *evidence)
                for scaled, curve in zip(curves, whole.terms, strict=True)
            ]
        return Additive(weight * whole.constant, [curve for curve in curves if curve.effects.any()])

    def _design(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the centred and weighted design, functions by rows, and the functions' means.

        After the sample's rows comes one for each level. Its target is 0, so it acts as a penalty.
        """
        widths = np.diff(self._ends, prepend=0)
        levels = np.flatnonzero(np.repeat([basis.has_levels for basis in self._bases], widths))
        design = np.zeros((widths.sum(), len(weights) + len(levels)))
        sample = design[:, : len(weights)]
        for basis, span in zip(self._bases, self._spans(), strict=True):
            sample[span] = basis.evaluate(self._columns[basis.column]).T
        totals = sample @ weights
        sample -= (means := totals / weights.sum())[:, None]
        sample *= self._roots.T
        penalty_rows = len(weights) + np.arange(len(levels))
        design[levels, penalty_rows] = np.sqrt(_LEVEL_PENALTY * totals[levels])
        return design, means

    def _spans(self) -> Iterator[slice]:
        return map(slice, [0, *self._ends], self._ends)

    def _weighted(self, targets: Floats) -> Floats:
        return targets[self._rows] * self._roots

    def _solve(self, weighted: Floats) -> Floats:
        """Return the weights of the components, by channel."""
        solution: Floats = self._components.T @ weighted / self._penalised[:, None]
        return solution

    def _solve_by_fold(
        self, weighted: Floats, penalised: Floats
    ) -> Iterator[tuple[int, Array, Array]]:
        """Yield each fold, which rows of the sample it has, and the solution without them."""
        # A fold may hold all the weight of the sample, and leave nothing to fit the constant on.
        whole, products = np.diag(penalised * (1 + 1e-12)), self._components.T @ weighted
        for fold, inside, gram in self._folds:
            own = self._components[inside].T @ weighted[inside]
            yield fold, inside, np.linalg.solve(whole - gram, products - own)

    def _freedom(self, candidates: Floats) -> Floats:
        """Return 1 less each row's leverage, rows by penalties."""
        leverages: Floats = np.square(self._components) @ (1 / candidates.T)
        return np.maximum(1 - leverages, 1e-12)

    def _losses(self, candidates: Floats) -> list[float]:
        """Return the sample's held-out squared error under each penalty."""
        components, weighted = self._components, self._weighted(self._problem.targets)
        if self._folds:
            return [
                sum(
                    np.square(weighted[inside] - components[inside] @ solution).sum()
                    for _, inside, solution in self._solve_by_fold(weighted, penalised)
                )
                for penalised in candidates
            ]
        products = components.T @ weighted
        return [
            np.square(
                (weighted - components @ (products / penalised[:, None])) / freedom[:, None]
            ).sum()
            for penalised, freedom in zip(candidates, self._freedom(candidates).T, strict=True)
        ]

    def _additive(self, solution: Floats) -> Additive:
        weights, curves = self._axes @ solution[1:], []
        for basis, span in zip(self._bases, self._spans(), strict=True):
            effects, mean = basis.values @ weights[span], self._means[span] @ weights[span]
            curves.append(Curve(basis.column, basis.has_levels, basis.knots, effects, mean))
        return Additive(solution[0] - self._means @ weights, curves)


def _principal_axes(design: Floats) -> tuple[Floats, Floats]:
    """Return functions by components, and each one's sum of squares. The design is by function."""
    is_wide = design.shape[0] > design.shape[1]
    squares, vectors = np.linalg.eigh(design.T @ design if is_wide else design @ design.T)
    kept = squares > 1e-10 * squares.max(initial=0)
    squares, vectors = squares[kept], vectors[:, kept]
    return design @ (vectors / np.sqrt(squares)) if is_wide else vectors, squares
