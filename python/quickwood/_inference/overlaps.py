"""The matrix of the infinitesimal jackknife, which says how much each two trees' bags overlap.

The jackknife adds up, over the training rows, the squared covariance between a row's count in a
tree's bag and that tree's prediction. That sum equals a quadratic form in the trees' deviations
from their mean, whose matrix does not depend on the row that is predicted.
"""

from typing import NamedTuple

import numpy as np

from quickwood._core import Bootstrap
from quickwood._oob.bags import Bags
from quickwood._types import Array, Floats, Seeds

_HELD_COUNTS = 1 << 26
_BLOCK_UNITS = 2048


class Overlaps(NamedTuple):
    """The form, less the part that only a finite number of trees brings."""

    triangle: Array
    """The factor of each product of two deviations, as ``_core.jackknife`` takes them."""
    noise: float
    """The part that was taken off, in units of the variance between trees."""
    freedom: float
    """The degrees of freedom of that part."""


def units_of(bags: Bags) -> Array:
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


def overlaps_of(bootstrap: Bootstrap, seeds: Seeds, units: Array, n_jobs: int | None) -> Overlaps:
    """Return the form for the trees of these seeds."""
    n_trees, matrix = len(seeds), _products_of_counts(bootstrap, seeds, units, n_jobs)
    means = matrix.mean(axis=0)
    matrix -= means
    matrix -= means[:, None] - means.mean()
    matrix /= (n_trees - 1) ** 2
    noise = float(matrix.trace())
    # Deviations add up to 0, so adding a constant to every entry changes no form.
    matrix += noise / (n_trees - 1) / n_trees
    matrix[np.diag_indices(n_trees)] -= noise / (n_trees - 1)
    size = sum(float(np.square(row).sum()) for row in matrix)
    matrix[np.diag_indices(n_trees)] /= 2
    rows = [(2 * row[: at + 1]).astype(np.float32) for at, row in enumerate(matrix)]
    return Overlaps(np.concatenate(rows), noise, noise**2 / size if size else 1.0)


def form_of_folds(n_trees: int, n_folds: int) -> Array:
    """Return the triangle of the jackknife that leaves out each fold of the levels' scores.

    Tree ``t`` tests the scores that were learned without fold ``t mod n_folds``, so the mean of
    those trees is the prediction without that fold. The trees' own noise is taken off.
    """
    folds = np.arange(n_trees) % n_folds
    factors = (1 - 1 / n_folds) / np.bincount(folds) ** 2
    noise = (n_folds - 1) ** 2 / n_trees / (n_trees - 1)
    rows = []
    for at, fold in enumerate(folds):
        row = np.zeros(at + 1, np.float32)
        row[fold::n_folds] = 2 * factors[fold]
        row[at] = factors[fold] - noise
        rows.append(row)
    return np.concatenate(rows)


def _products_of_counts(
    bootstrap: Bootstrap, seeds: Seeds, units: Array, n_jobs: int | None
) -> Floats:
    """These sums of whole numbers are exact, so they do not depend on how BLAS shares the work."""
    n_trees, n_units = len(seeds), int(units.max()) + 1
    matrix, step = np.zeros((n_trees, n_trees)), max(_BLOCK_UNITS, _HELD_COUNTS // n_trees)
    for first in range(0, n_units, step):
        places = np.where(units >= first, units - first, step)
        counts = bootstrap._tally(seeds, places, min(step, n_units - first), n_jobs)
        for start in range(0, counts.shape[1], _BLOCK_UNITS):
            block = counts[:, start : start + _BLOCK_UNITS].astype(np.float64)
            matrix += block @ block.T
    return matrix
