"""Weighs the members by their held-out predictions: Breiman's stacked regression (1996).

A member that learns from residuals has a *leak*. Its held-out prediction of a row rests on the
residuals of the row's neighbours, and those were lowered by the row's own target. So it leans away
from that target, by ``leak`` times the row's true error, and looks worse than it is on new rows.
With weights w, the true errors are the held-out ones divided by ``1 + leaks @ w``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from quickwood._stacking.problem import FOLDS, Problem
from quickwood._types import Array, Floats

_PRIOR_ROWS = 20
"""Weights are drawn towards their priors as if by this many rows, which steadies small tables."""
_LEAST_WEIGHT = 0.05
"""A member with less is dropped."""
_CHUNK_CELLS = 1 << 16


class Evidence(NamedTuple):
    """What is known of a member."""

    held_out: Array
    """Its prediction of ``Problem.targets`` without each row; NaN if there is none."""
    leak: float
    prior: float
    """The weight that it would get if there were no rows to judge by."""


class Stack:
    """The members' weights, and the errors that they leave."""

    def __init__(self, problem: Problem, members: Sequence[Evidence]) -> None:
        self._problem, self._members = problem, members
        self._leaks = np.array([member.leak for member in members])
        self._priors = np.array([member.prior for member in members])
        self.scored: Array = ~np.any([np.isnan(m.held_out[:, 0]) for m in members], axis=0)
        """The rows that every member has predicted."""
        self._folds = [np.flatnonzero(self.scored & (problem.folds == f)) for f in range(FOLDS)]
        self._grams = np.array([self._gram(rows) for rows in self._folds])
        self._sizes = np.array([problem.weights[rows].sum() for rows in self._folds])
        self.weights = self._solve(self._grams.sum(axis=0), self._sizes.sum())

    def residuals(self) -> Floats:
        """Return what the weighted held-out predictions leave of the targets; 0 if unknown."""
        residuals = self._residuals(self.weights, slice(None))
        residuals[~self.scored] = 0
        return residuals

    def honest_errors(self) -> Floats:
        """Return each row's error as if it were new, under weights chosen without its fold."""
        errors = np.full(self._problem.targets.shape, np.nan)
        for fold, rows in enumerate(self._folds):
            others = np.arange(FOLDS) != fold
            weights = self._solve(self._grams[others].sum(axis=0), self._sizes[others].sum())
            errors[rows] = self._residuals(weights, rows) / (1 + self._leaks @ weights)
        return errors

    def _residuals(self, weights: Floats, rows: Array | slice) -> Floats:
        residuals = self._problem.targets[rows].copy()
        for member, weight in zip(self._members, weights, strict=True):
            residuals -= weight * member.held_out[rows]
        return residuals

    def _gram(self, rows: Array) -> Floats:
        """Return the weighted products, over ``rows``, of the members and then the targets."""
        arrays = [member.held_out for member in self._members] + [self._problem.targets]
        gram, step = np.zeros((len(arrays),) * 2), max(1, _CHUNK_CELLS // arrays[0].shape[1])
        for first in range(0, len(rows), step):
            part = rows[first : first + step]
            roots = np.sqrt(self._problem.weights[part])[:, None]
            flat = np.array([(array[part] * roots).ravel() for array in arrays])
            gram += flat @ flat.T
        return gram

    def _solve(self, gram: Floats, size: float) -> Floats:
        if gram[-1, -1] == 0:
            return np.zeros(len(self._members))
        # A first solution gives the true errors, as a combination of the members and the targets.
        # Each member then gets back the share of them that has leaked out of it.
        first = _least_squares(gram, self._priors, 0)
        errors = np.append(-first, 1) / (1 + self._leaks @ first)
        mend = np.eye(len(gram)) + np.outer(np.append(self._leaks, 0), errors)
        firmness = _PRIOR_ROWS * max(errors @ gram @ errors, 0) / size
        return _least_squares(mend @ gram @ mend.T, self._priors, firmness)


def _least_squares(gram: Floats, priors: Floats, firmness: float) -> Floats:
    """Return the best weights that are each 0, or else at least ``_LEAST_WEIGHT``."""
    weights, kept = np.zeros(len(priors)), np.arange(len(priors))
    # Members may be equal, or predict the targets exactly.
    gram, firmness = gram / gram.trace(), firmness / gram.trace() + 1e-12
    while len(kept):
        root = np.linalg.cholesky(gram[np.ix_(kept, kept)] + firmness * np.eye(len(kept)))
        products = gram[kept, -1] + firmness * priors[kept]
        found = nnls(root.T, np.linalg.solve(root, products), maxiter=1000)[0]
        if found.min() >= _LEAST_WEIGHT:
            weights[kept] = found
            break
        kept = np.delete(kept, found.argmin())
    return weights
