"""Turns a blend's scores of classes into probabilities that can be taken at their word."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from quickwood._state import require
from quickwood._types import Array, Floats

# The fit works on the power, the logarithm of the floor, and the slope.
_START = np.array([1.0, -5.0, 0.0])
_BOUNDS = [(0.0, 20.0), (-14.0, 0.0), (1e-3, 50.0)]
_PRIOR = np.array([1.0, 0.1, 0.1])
"""How firmly each is held at its start, where the link changes little. It matters on few rows."""


class Link(NamedTuple):
    """A class's odds are ``(clip(score, 0, 1) + floor) ** power * exp(slope * score)``.

    The power sharpens or flattens the scores, and the floor keeps any class from being ruled out.
    The slope keeps the order of scores outside [0, 1]. No class ever overtakes another.
    """

    power: float
    floor: float
    slope: float

    def apply(self, scores: Floats) -> Floats:
        """Return the probabilities. The last axis of both arrays is the classes."""
        odds = np.exp(self._log_odds(scores))
        odds /= odds.sum(axis=-1, keepdims=True)
        return odds

    def _log_odds(self, scores: Floats) -> Floats:
        """Return those against the likeliest class."""
        logits = np.log(np.minimum(np.maximum(scores, 0), 1) + self.floor)
        logits *= self.power
        logits += self.slope * scores
        logits -= logits.max(axis=-1, keepdims=True)
        return logits

    @classmethod
    def fit(cls, scores: Floats, codes: Array, weights: Floats) -> "Link":
        """Return the link with the least log loss on held-out scores."""
        # With the rows adjoining in memory, sums over a few classes are quick.
        scores, truth = np.asfortranarray(scores), (np.arange(len(codes)), codes)
        clipped, total = scores.clip(0, 1), weights.sum()

        def link(point: Floats) -> Link:
            return cls(float(point[0]), float(np.exp(point[1])), float(point[2]))

        def loss(point: Floats) -> tuple[float, Floats]:
            trial = link(point)
            logits, lifted = trial._log_odds(scores), clipped + trial.floor
            errors = np.exp(logits)
            sums = errors.sum(axis=1)
            errors *= (weights / sums)[:, None]
            errors[truth] -= weights
            changes = np.log(lifted), trial.power * trial.floor / lifted, scores
            gradient = np.array([np.einsum("ij,ij", errors, change) for change in changes])
            pull = _PRIOR * (point - _START)
            value = weights @ (np.log(sums) - logits[truth]) + pull @ (point - _START) / 2
            return value / total, (gradient + pull) / total

        options = {"ftol": 1e-7, "maxiter": 50}
        return link(minimize(loss, _START, jac=True, bounds=_BOUNDS, options=options).x)

    @classmethod
    def from_plain(cls, values: list[float]) -> Self:
        """Return the link that was saved as a list, or raise ``ValueError``."""
        link = cls(*map(float, values))
        require(all(0 <= value <= 100 for value in link) and link.floor > 0, "calibration")
        return link
