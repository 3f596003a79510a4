"""Carries a column's trend on past its training range, where trees can only stay level.

A column's *partial residuals* are what the additive member leaves of y without that column's curve.
Their slope over the whole range goes on, unless the rows near the end show a gentler one.
"""

import numpy as np
from scipy.special import ndtr, stdtrit

from quickwood._blend.model import Curve
from quickwood._types import Array, Floats

_CLEAR = 4
"""A slope is a trend if it is this many standard errors from zero."""
_BENT = 3
"""An end has its own slope if that is gentler than the trend by this many standard errors."""
_END_SHARE = 0.25
"""The share of a column's distinct values that makes an end."""


def with_trend(
    scaled: Curve, fitted: Curve, x: Floats, residuals: Floats, weights: Floats, units: Array
) -> Curve:
    """Return ``scaled`` with a further knot, one range away, at each end where a trend goes on.

    ``fitted`` is the curve that left ``residuals``, and ``scaled`` is its part in the blend.
    """
    if fitted.has_levels:
        return scaled
    low, high = fitted.knots[[0, -1]]
    inside = (low <= x) & (x <= high)
    places, weights, units = (x[inside] - low) / (high - low), weights[inside], units[inside]
    partial = residuals[inside] + np.interp(x[inside], fitted.knots, fitted.effects[:-1, 0])
    trend, error = _slope(places, partial, weights, units)
    if abs(trend) <= _CLEAR * error:
        return scaled
    # Two values make a step as well as they make a line. And a column that has one value in each
    # of a few groups is only so many points, whose error is itself uncertain.
    distinct, codes = np.unique(places, return_inverse=True)
    n_points = len(np.unique(units.astype(np.int64) * len(distinct) + codes))
    if len(distinct) < 3 or abs(trend) <= stdtrit(n_points - 2, ndtr(_CLEAR)) * error:
        return scaled

    def rise(end: Array) -> float:
        slope, error = _slope(places[end], partial[end], weights[end], units[end])
        is_bent = (trend - slope) * np.sign(trend) > _BENT * error
        return trend * max(slope / trend, 0) if is_bent else trend

    knots, effects, reach = scaled.knots, scaled.effects, max(1, int(_END_SHARE * len(distinct)))
    # The trees have learned what lies beyond a wild value, so nothing is added on that side.
    if not (x > high).any() and (change := rise(places >= distinct[-1 - reach])):
        knots = np.append(knots, high + (high - low))
        effects = np.insert(effects, -1, effects[-2] + change, axis=0)
    if not (x < low).any() and (change := rise(places <= distinct[reach])):
        knots = np.insert(knots, 0, low - (high - low))
        effects = np.insert(effects, 0, effects[0] - change, axis=0)
    return scaled._replace(knots=knots, effects=effects)


def _slope(x: Floats, y: Floats, weights: Floats, units: Array) -> tuple[float, float]:
    """Return the least-squares slope, and a standard error that allows for groups."""
    x, y = x - weights @ x / weights.sum(), y - weights @ y / weights.sum()
    influence = weights * x / (weights @ np.square(x))
    slope = influence @ y
    return slope, float(np.linalg.norm(np.bincount(units, influence * (y - slope * x))))
