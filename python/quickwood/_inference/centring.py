"""Predicts each training row's outcome or treatment from X, without the row's own value.

A forest smooths, so it predicts too little where values are high and too much where they are low.
Where X drives both the treatment and the outcome, the product of those two errors biases every
effect, and no interval shows it. One step of boosting removes most of that bias.
"""

from collections.abc import Callable

import numpy as np

from quickwood._types import Floats, Seeds

_STANDARD_ERRORS = 2
"""How far beyond chance the second forest must predict the first one's residuals, to be used."""
_LONGEST_STEP = 2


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


def rough_effect(
    outcome: Floats, doses: Floats, propensity: Floats, weights: Floats | None
) -> float:
    """Return the slope of y on the part of the treatment that X leaves to chance."""
    by_chance = _centred(doses - propensity, weights)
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
