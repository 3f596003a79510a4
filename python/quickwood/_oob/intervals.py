"""Prediction intervals that are calibrated on out-of-bag (OOB) rows.

An interval reaches from a row's mean prediction some multiple of its spread downwards, and the
same multiple of its spread upwards. The multiple is the one that would have covered the wanted
share of the training rows, each predicted by the trees that left it out.
"""

from typing import NamedTuple, Self

import numpy as np

from quickwood._types import Floats

_LEAST_SPREAD = 0.1
"""This share of the usual error is added to every spread: trees can agree and still be wrong."""
_CHANCE_OUTSIDE = 0.1
"""Intervals end at the training targets' range if that adds at most this share to the misses."""


class Calibration(NamedTuple):
    """What the OOB rows showed. The last axis of each field is the outputs."""

    error_floor: Floats
    """The mean squared error of endless trees."""
    tree_variance: Floats
    """The mean variance between the predictions of single trees."""
    target_range: Floats
    """The least and the greatest training target."""
    multiples: Floats
    """Rising: the multiple of its spread that each row needed."""
    coverages: Floats
    """The share of new rows that each of ``multiples`` is expected to cover."""

    @classmethod
    def learn(cls, spread: Floats, y: Floats, weights: Floats | None) -> Self | None:
        """Calibrate on the OOB result of ``predict_spread``. None if no row was out of bag."""
        weights = np.ones(len(y)) if weights is None else weights
        targets = y[weights > 0]
        if not (rows := (weights > 0) & (spread[:, 0, -1] > 0)).any():
            return None
        spread, y, weights = spread[rows], y[rows], weights[rows] / weights[rows].max()
        mean, _, _, between, n_trees = np.moveaxis(spread, -1, 0)
        variance = np.zeros(y.shape[1])
        if (several := n_trees[:, 0] > 1).any():
            unbiased = between[several] * n_trees[several] / (n_trees[several] - 1)
            variance = np.average(unbiased, 0, weights[several])
        floor = np.average((y - mean) ** 2 - variance / n_trees, 0, weights).clip(0)

        below, above = _spreads(spread, floor, variance)
        reach = np.where(y < mean, below, above)
        multiples = np.divide(np.abs(y - mean), reach, out=np.zeros(y.shape), where=reach > 0)
        order = multiples.argsort(axis=0, kind="stable")
        # A new row is one more among these, and may be the worst.
        coverages = weights[order].cumsum(axis=0) / (weights.sum() + weights.mean())
        extremes = np.array([targets.min(axis=0), targets.max(axis=0)])
        return cls(floor, variance, extremes, np.take_along_axis(multiples, order, 0), coverages)

    def intervals(self, spread: Floats, coverage: float) -> Floats:
        """Return the two ends for the result of ``predict_spread``: rows by outputs by 2."""
        n_rows, n_outputs = self.multiples.shape
        places = [column.searchsorted(coverage - 1e-12) for column in self.coverages.T]
        if max(places) == n_rows:
            raise ValueError(
                f"coverage={coverage} cannot be calibrated on {n_rows} out-of-bag rows, which "
                f"support at most {self.coverages[-1, 0]:.6g}."
            )
        multiple = self.multiples[places, range(n_outputs)]
        below, above = _spreads(spread, self.error_floor, self.tree_variance)
        ends = np.stack([spread[..., 0] - multiple * below, spread[..., 0] + multiple * above], -1)
        if 2 / (n_rows + 1) <= _CHANCE_OUTSIDE * (1 - coverage):
            ends = ends.clip(*self.target_range[..., None])
        return ends


def _spreads(spread: Floats, floor: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return each row's spread below and above its mean, on a scale free of the number of trees.

    OOB rows have fewer trees than new rows. Their mean is noisier, by ``variance`` over the trees,
    and their spread about that mean is too small by as much, half of it on each side.
    """
    _, below, above, _, n_trees = np.moveaxis(spread, -1, 0)
    noise = variance / n_trees
    error, single = floor + noise, floor + variance
    growth = np.sqrt(np.divide(error, single, out=np.ones(error.shape), where=single > 0))
    least = _LEAST_SPREAD * np.sqrt(error)
    down, up = (growth * (np.sqrt(side + noise / 2) + least) for side in (below, above))
    return down, up
