"""The training rows as every member of a blend sees them."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from quickwood._fit.data import TrainingData
from quickwood._input.weights import with_unit_mean
from quickwood._oob.bags import Bags, plan_draws
from quickwood._stacking.tallies import tally_groups
from quickwood._types import Array, Floats

FOLDS = 10


class Problem(NamedTuple):
    """The targets as numbers, and the *units*: the rows that are drawn and left out together."""

    data: TrainingData
    targets: Floats
    """Rows by channels, less ``mean`` and divided by ``scale``. A class is a 1 in its channel, but
    of two classes only the second has one."""
    mean: Floats
    scale: float
    weights: Floats
    """They average 1 over the rows that have any."""
    units: Array
    """Each row's group, its X in a tally, its set of copies, or else itself, as a code from 0."""
    folds: Array
    """For cross-validation. The rows of a unit share theirs."""
    bags: Bags

    @classmethod
    def of(cls, data: TrainingData, random: np.random.RandomState) -> Self:
        """Prepare checked data, or refuse it if no row could ever be left out."""
        given = data.sample_weight
        weights = np.ones(len(data.targets.values)) if given is None else with_unit_mean(given)
        units, bags = _plan_bags(data, weights)
        counted = np.flatnonzero(np.bincount(units, weights))
        if len(counted) < 2:
            raise ValueError(
                "An automatic forest is judged on rows that it leaves out, so it needs two rows or "
                "groups that have weight and are no copies of each other. X has 1 sample of that "
                "sort."
            )
        fold_of = np.zeros(units.max() + 1, np.uint8)
        fold_of[random.permutation(counted)] = np.arange(len(counted)) % FOLDS
        return cls(data, *_standardise(data, weights), weights, units, fold_of[units], bags)

    @property
    def has_groups(self) -> bool:
        """Whether any unit has several rows."""
        return int(self.units.max()) + 1 < len(self.units)

    def loss(self, residuals: Floats) -> float:
        """Return the squared error in the units of y, over the rows that have a residual."""
        squares = np.einsum("ij,ij->i", residuals, residuals)
        known = ~np.isnan(squares)
        return (
            float(np.average(squares[known], weights=self.weights[known])) * self.scale * self.scale
        )

    def sample(self, size: int, random: np.random.RandomState, among: Array | bool = True) -> Array:
        """Return up to ``size`` rows that have weight, in rising order."""
        rows = np.flatnonzero((self.weights > 0) & among)
        return rows if len(rows) <= size else np.sort(random.choice(rows, size, replace=False))


def _plan_bags(data: TrainingData, weights: Floats) -> tuple[Array, Bags]:
    """Return each row's unit, and bags in which all units are equally likely.

    Weights act within the trees. Were rows drawn by weight, the heaviest would never be out of bag.
    """
    y, n_rows = data.targets.values, len(weights)
    bags = Bags(n_rows, weights=None if (weights == 1).all() else weights, groups=data.groups)
    # A group for each row says that equal rows are separate observations.
    if data.groups is None or int(data.groups.max()) + 1 < n_rows:
        bags = replace(bags, seek_copies=True).with_copies(data.X, y, data.n_jobs)
    if bags.groups is None:
        sets = tally_groups(data.table.values, y, weights)
        if sets is None and bags.copies is not None:
            sets = np.unique(bags.copies, return_inverse=True)[1].astype(np.uint32)
        bags = replace(bags, groups=sets, copies=None)
    units = np.arange(n_rows, dtype=np.uint32) if bags.groups is None else bags.groups
    groups = None if bags.weights is None and int(units.max()) + 1 == n_rows else units
    draws, _ = plan_draws("uniform", None, y, bags.weights, groups)
    return units, replace(bags, draws=draws, groups=groups)


def _standardise(data: TrainingData, weights: Floats) -> tuple[Floats, Floats, float]:
    """Return ``targets``, ``mean`` and ``scale``."""
    y, classes, scale = data.targets.values, data.targets.classes, 1.0
    if classes is not None:
        labels = np.arange(len(classes[0]))
        y = (y == (labels[1:] if len(labels) == 2 else labels)).astype(np.float64)
    else:
        # Squares of y could overflow or vanish. A row without weight may hold anything.
        y = np.where(weights[:, None] > 0, y, y[weights.argmax()])
        scale = math.ldexp(0.5, math.frexp(np.abs(y).max())[1])
        y /= scale
    mean = np.average(y, axis=0, weights=weights)
    y -= mean
    return y, mean * scale, scale
