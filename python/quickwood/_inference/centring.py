"""Predicts each training row's outcome or treatment from X, without the row's own value.

A forest smooths, so it predicts too little where values are high and too much where they are low.
Where X drives both the treatment and the outcome, the product of those two errors biases every
effect, and no interval shows it. One step of boosting removes most of that bias, except
in the rare levels of a category, which have a step of their own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quickwood._types import Array, Floats, Seeds

_STANDARD_ERRORS = 2
"""How far beyond chance the second forest must predict the first one's residuals, to be used."""
_LONGEST_STEP = 2
_ROUNDING = 1e-9
"""A smaller share of a level's weight is lost in the rounding of its sum."""


class Observed(NamedTuple):
    """What is known of each training row before its outcome is centred."""

    outcome: Floats
    doses: Floats
    propensity: Floats
    units: Array | None
    weights: Floats | None


def boosted(
    predict: Callable[[Floats, Seeds], Floats], values: Floats, weights: Floats | None, seeds: Seeds
) -> Floats:
    """Return a forest's predictions of ``values``, corrected by a forest of its residuals.

    ``predict`` grows a forest from some seeds, and returns its out-of-bag predictions.
    """
    first_seeds, second_seeds = np.array_split(seeds, 2)
    expected = predict(values, first_seeds)
    residuals = values - expected
    correction = predict(residuals, second_seeds)
    return expected + _step_length(correction, residuals, weights) * correction


def baseline_of(
    rows: Observed, predict: Callable[[Floats], Floats], categories: list[Array]
) -> Floats:
    """Return each row's expected outcome. ``categories`` hold the rows' level codes.

    Without its share of the treatment, y is less noisy. Adding that share back through the
    propensity also makes the propensity's errors cancel, however large the effect is.
    """
    outcome, doses, propensity, units, weights = rows
    by_chance = doses - propensity
    effect = _slope(outcome, doses, by_chance, weights)
    spread = _centred(outcome - effect * doses, weights)
    telling = [
        levels
        for levels in categories
        if _step_length(means_of_others(spread, levels, units, weights), spread, weights)
    ]

    def baseline(effect: float) -> Floats:
        expected = predict(untreated := outcome - effect * doses)
        # These means are not shrunk: noise only widens an interval, where bias would move it.
        for levels in telling:
            expected = expected + means_of_others(untreated - expected, levels, units, weights)
        return expected + effect * propensity

    if telling:
        # The levels confounded the first effect, and a part of its error would stay in their means.
        effect = _slope(outcome - baseline(effect), by_chance, by_chance, weights)
    return baseline(effect)


def means_of_others(
    values: Floats, levels: Array, units: Array | None, weights: Floats | None
) -> Floats:
    """Return the mean in each row's level, without the row or its group; 0 if nothing is left."""
    n_rows, levels = len(values), np.unique(levels, return_inverse=True)[1]
    weights = np.ones(n_rows) if weights is None else weights / weights.max()
    own = np.arange(n_rows)
    if units is not None:
        own = np.unique(levels * n_rows + units, return_inverse=True)[1]
    sums, totals = (
        np.bincount(levels, amounts)[levels] - np.bincount(own, amounts)[own]
        for amounts in (weights * values, weights)
    )
    has_others = totals > _ROUNDING * np.bincount(levels, weights)[levels]
    means: Floats = np.divide(sums, totals, out=np.zeros(n_rows), where=has_others)
    return means


def _slope(outcome: Floats, doses: Floats, by_chance: Floats, weights: Floats | None) -> float:
    """Return the slope of y on the part of the treatment that X leaves to chance."""
    by_chance = _centred(by_chance, weights)
    rise, run = (
        float(np.average(by_chance * _centred(column, weights), weights=weights))
        for column in (outcome, doses)
    )
    return rise / run if run > 0 else 0.0


def _centred(values: Floats, weights: Floats | None) -> Floats:
    return values - float(np.average(values, weights=weights))


def _step_length(correction: Floats, residuals: Floats, weights: Floats | None) -> float:
    """Return the slope of the residuals on the correction, or 0 if it could be chance."""
    if not (unit := np.abs(residuals).max()):
        return 0.0
    x, y = (_centred(column, weights) / unit for column in (correction, residuals))
    weighted_x = x if weights is None else x * (weights / weights.max())
    products = weighted_x * y
    if products.sum() <= _STANDARD_ERRORS * np.sqrt(np.square(products).sum()):
        return 0.0
    return min(float(products.sum() / (weighted_x * x).sum()), _LONGEST_STEP)
