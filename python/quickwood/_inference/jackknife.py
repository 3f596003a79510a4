"""How far a forest's predictions would move if it were fitted on other rows of the same source.

A prediction's variance is a *share* of the variance between its trees, usually a few hundredths.
The jackknife measures that share without bias, but with hundreds of trees its noise is larger than
the share itself. So each row's measurement is weighed against the forest's usual share, which is
the mean over many made-up rows, and so depends on no other row of the batch.

The scores of rare levels are learned outside the bags, so the bags cannot show how far they would
move. The folds of those scores do, and that share is added.
"""

import math
from typing import NamedTuple

import numpy as np

from quickwood import _core
from quickwood._base.estimator import predictor_of
from quickwood._base.forest import BaseForest, scores_oob
from quickwood._base.stateful import Stateful
from quickwood._encoding import encoding_steps, step_width
from quickwood._inference.overlaps import Overlaps, form_of_folds, overlaps_of, units_of
from quickwood._inference.variance import positive_mean
from quickwood._input.features import CoreTable
from quickwood._oob.bags import seeds_of
from quickwood._types import Array, Floats, Table
from quickwood._warn import type_name

_FEWEST_TREES = 200
_MOST_TREES = 20_000
"""A matrix of trees by trees then takes 3 GB."""
_FEWEST_INVENTED, _MOST_INVENTED, _INVENTED_CELLS = 1024, 16_384, 1 << 26
_LEAST_USUAL_SHARE = 0.03
"""Where columns are tied to each other, made-up rows break the ties and show too low a share. Real
rows have had about this much or more, if each tree draws as many rows as the table has."""


class Jackknife(NamedTuple):
    """What the standard errors of one forest have in common."""

    overlaps: Overlaps
    usual_share: float
    """A row's share is expected to lie near this, give or take as much again."""
    folds: Array | None
    """The form that measures the share of the levels' scores, if they have folds."""

    def errors(self, trees: _core.Forest, rows: CoreTable, n_jobs: int | None) -> Floats:
        """Return the standard errors, rows by channels."""
        triangle, noise, freedom = self.overlaps
        found = _core.jackknife(trees, rows, triangle, n_jobs)
        measured, deviation = _shares_and_deviations(found, trees.n_trees)
        error = (self.usual_share + noise) * math.sqrt(2 / freedom)
        trust = self.usual_share**2 / (self.usual_share**2 + error**2)
        centre = self.usual_share + trust * (measured - self.usual_share)
        share = positive_mean(centre, np.array(error * math.sqrt(trust)))
        if self.folds is not None:
            found = _core.jackknife(trees, rows, self.folds, n_jobs)
            share += _shares_and_deviations(found, trees.n_trees)[0].clip(min=0)
        # A refit would also draw other trees.
        errors: Floats = deviation * np.sqrt(share + 1 / trees.n_trees)
        return errors


def standard_error(forest: Stateful, X: Table) -> Floats:
    """Return the standard deviation that each prediction would have over new training sets.

    This is the infinitesimal jackknife (Wager, Hastie and Efron, 2014). It measures variance, and
    knows nothing of bias, nor of the noise in a new row's y: for that, see ``predict_interval``.

    Parameters
    ----------
    forest : estimator
        A forest fitted with ``bootstrap=True``, or a search. It needs 200 trees, and as many as the
        square root of its training rows or ``groups``.
    X : table
        The rows to predict.

    Returns
    -------
    ndarray
        In the shape of ``predict``, or for a classifier rows by classes, about ``predict_proba``.
        Of a quantile forest it is about the mean.

    Examples
    --------
    >>> from quickwood import RandomForestRegressor, standard_error
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = RandomForestRegressor(500, min_samples_leaf=5, random_state=0).fit(X[3:], y[3:])
    >>> standard_error(forest, X[:3]).shape
    (3,)
    """
    model = predictor_of(forest)
    if not scores_oob(model):
        raise TypeError(
            "standard_error needs a forest of bootstrap samples that learns a y, not "
            f"{type_name(model)}. A CausalForest has predict_interval."
        )
    errors = model._run(_jackknife_of(model).errors, X, copies_result=True)
    return errors[:, 0] if errors.shape[1] == 1 and not model._has_classes else errors


def _jackknife_of(model: BaseForest) -> Jackknife:
    """Work out the jackknife of the model's trees, which the model then keeps."""
    trees, bags = model._fitted(), model._known_bags()
    owner, kept = model._jackknife
    if owner is trees and isinstance(kept, Jackknife):
        return kept
    if (bootstrap := trees.bootstrap) is None:
        raise ValueError("standard_error needs a forest that was fitted with bootstrap=True.")
    units, n_trees = units_of(bags), trees.n_trees
    _check_trees(n_trees, n_units := int(units.max()) + 1)
    overlaps = overlaps_of(bootstrap, seeds_of(trees), units, model.n_jobs)

    wanted = min(max(n_units // 4, _FEWEST_INVENTED), _MOST_INVENTED)
    n_invented = min(wanted, math.ceil(_INVENTED_CELLS / trees.n_features))
    found = _core.jackknife_of_invented_rows(trees, n_invented, overlaps.triangle, model.n_jobs)
    shares, deviations = _shares_and_deviations(found, n_trees)
    measured = float(shares[deviations > 0].mean()) if deviations.any() else 0.0
    drawn = min(1.0, float(np.sum(bags.draws or 0)) / n_units)
    n_folds = max(map(step_width, encoding_steps(trees)))
    folds = form_of_folds(n_trees, n_folds) if n_folds > 1 else None
    jackknife = Jackknife(overlaps, max(measured, _LEAST_USUAL_SHARE * drawn), folds)
    model._jackknife = trees, jackknife
    return jackknife


def _shares_and_deviations(found: Floats, n_trees: int) -> tuple[Floats, Floats]:
    """From what the core found, return each measured share, and the deviation between trees."""
    unit, form, squares = np.moveaxis(found, 2, 0)
    variance = squares / (n_trees - 1)
    return form / np.where(variance > 0, variance, 1), unit * np.sqrt(variance)


def _check_trees(n_trees: int, n_units: int) -> None:
    if n_trees > _MOST_TREES:
        raise ValueError(f"standard_error takes up to {_MOST_TREES:,} trees, not {n_trees:,}.")
    if n_trees < (fewest := max(_FEWEST_TREES, math.ceil(math.sqrt(n_units)))):
        raise ValueError(
            f"{n_trees:,} trees are too few for standard errors: their own noise would drown the "
            f"data's. With {n_units:,} training rows or groups it takes at least {fewest:,} trees. "
            "Refit with a higher n_estimators."
        )
