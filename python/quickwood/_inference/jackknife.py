"""How far a forest's predictions would move if it were fitted on other rows of the same source."""

import math

import numpy as np

from quickwood import _core
from quickwood._base.estimator import predictor_of
from quickwood._base.forest import BaseForest, scores_oob
from quickwood._base.stateful import Stateful
from quickwood._inference.variance import without_noise
from quickwood._input.features import CoreTable
from quickwood._oob.bags import Bags, seeds_of
from quickwood._types import Array, Floats, Table
from quickwood._warn import type_name, warn

_FEWEST_TREES, _AMPLE_TREES = 3, 12
"""In multiples of the square root of the number of rows, with which the trees' noise grows."""
_ALWAYS_NEEDED = 50
_MOST_TREES = 20_000
"""A matrix of trees by trees then takes 3 GB."""
_HELD_COUNTS = 1 << 26
_BLOCK_UNITS = 2048


def standard_error(forest: Stateful, X: Table) -> Floats:
    """Return the standard deviation that each prediction would have over new training sets.

    This is the infinitesimal jackknife (Wager, Hastie and Efron, 2014). It measures variance, and
    knows nothing of bias, nor of the noise in a new row's y: for that, see ``predict_interval``.

    Parameters
    ----------
    forest : estimator
        A forest fitted with ``bootstrap=True``, or a search. It needs three times as many trees as
        the square root of its training rows or ``groups``, and does best with twelve times.
    X : table
        The rows to predict.

    Returns
    -------
    ndarray
        In the shape of ``predict``, or for a classifier rows by classes, about ``predict_proba``.
        Of a quantile forest it is about the mean.
    """
    model = predictor_of(forest)
    if not scores_oob(model):
        raise TypeError(
            "standard_error needs a forest of bootstrap samples that learns a y, not "
            f"{type_name(model)}. A CausalForest has predict_interval."
        )
    _, triangle, diagonal, freedom = _overlaps(model)

    def measure(trees: _core.Forest, rows: CoreTable, n_jobs: int | None) -> Floats:
        unit, excess, squares = np.moveaxis(_core.jackknife(trees, rows, triangle, n_jobs), 2, 0)
        variance = without_noise(excess + diagonal * squares, diagonal * squares, freedom)
        errors: Floats = unit * np.sqrt(variance)
        return errors[:, 0] if errors.shape[1] == 1 and not model._has_classes else errors

    return model._run(measure, X, copies_result=True)


def _overlaps(model: BaseForest) -> tuple[_core.Forest, Array, float, float]:
    """Return the jackknife's matrix for the model's trees, which it keeps.

    The variance is a quadratic form in the trees' deviations from their mean. Its matrix says how
    much each two bags overlap. The mean of the diagonal is what a finite number of trees adds, so
    that comes apart from the lower triangle of the rest. Last are its degrees of freedom.
    """
    trees, bags = model._fitted(), model._known_bags()
    if (bootstrap := trees.bootstrap) is None:
        raise ValueError("standard_error needs a forest that was fitted with bootstrap=True.")
    units, n_trees = _units(bags), trees.n_trees
    _check_trees(n_trees, n_units := int(units.max()) + 1)
    if model._overlaps is not None and model._overlaps[0] is trees:
        return model._overlaps

    # Sums of products of counts are exact, so they do not depend on how BLAS shares the work.
    matrix, step = np.zeros((n_trees, n_trees)), max(_BLOCK_UNITS, _HELD_COUNTS // n_trees)
    for first in range(0, n_units, step):
        places = np.where(units >= first, units - first, step)
        counts = bootstrap._tally(seeds_of(trees), places, min(step, n_units - first), model.n_jobs)
        for start in range(0, counts.shape[1], _BLOCK_UNITS):
            block = counts[:, start : start + _BLOCK_UNITS].astype(np.float64)
            matrix += block @ block.T
    means = matrix.mean(axis=0)
    matrix -= means
    matrix -= means[:, None] - means.mean()
    matrix /= (n_trees - 1) ** 2
    diagonal = float(matrix.trace()) / (n_trees - 1)
    # Deviations add up to 0, so adding a constant to every entry changes no form.
    matrix += diagonal / n_trees
    matrix[np.diag_indices(n_trees)] -= diagonal
    size = sum(float(np.square(row).sum()) for row in matrix)
    freedom = (diagonal * (n_trees - 1)) ** 2 / size if size else 1.0
    matrix[np.diag_indices(n_trees)] /= 2
    rows = [(2 * row[: at + 1]).astype(np.float32) for at, row in enumerate(matrix)]
    model._overlaps = trees, np.concatenate(rows), diagonal, freedom
    return model._overlaps


def _units(bags: Bags) -> Array:
    """Number the independent parts of the table, and return that of each row; -1 if it has none."""
    units = np.full(bags.n_rows, -1)
    rows = np.arange(bags.n_rows) if bags.weights is None else np.flatnonzero(bags.weights)
    if bags.groups is not None:
        # A group is drawn whole, so one of its rows counts for it.
        rows = rows[np.unique(bags.groups[rows], return_index=True)[1]]
    elif bags.copies is not None:
        units[rows] = np.unique(bags.copies[rows], return_inverse=True)[1]
        return units
    units[rows] = np.arange(len(rows))
    return units


def _check_trees(n_trees: int, n_units: int) -> None:
    fewest, ample = (
        max(_ALWAYS_NEEDED, math.ceil(k * math.sqrt(n_units)))
        for k in (_FEWEST_TREES, _AMPLE_TREES)
    )
    if n_trees > _MOST_TREES:
        raise ValueError(f"standard_error takes up to {_MOST_TREES:,} trees, not {n_trees:,}.")
    if n_trees < fewest:
        raise ValueError(
            f"{n_trees:,} trees are too few for standard errors: their own noise would drown the "
            f"data's. With {n_units:,} training rows or groups it takes at least {fewest:,} trees, "
            f"and better {ample:,}."
        )
    if n_trees < ample:
        warn(
            f"With only {n_trees:,} trees for {n_units:,} training rows or groups, standard errors "
            f"come out too large. Grow {ample:,} trees or more."
        )
