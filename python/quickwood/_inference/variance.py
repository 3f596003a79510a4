"""Takes the noise of a finite number of trees out of an estimate of a variance."""

import numpy as np
from scipy.special import erfcx

from quickwood._types import Floats


def positive_mean(centre: Floats, deviation: Floats) -> Floats:
    """Return the mean of a normal distribution, given that the value is positive."""
    ratio = centre / np.where(deviation > 0, deviation, 1)
    # The normal density over its distribution function, in a form that cannot underflow.
    mean: Floats = deviation * (ratio + np.sqrt(2 / np.pi) / erfcx(-ratio / np.sqrt(2)))
    return np.maximum(mean, 0)


def without_noise(raw: Floats, noise: Floats, freedom: float) -> Floats:
    """Return the variance that is left of ``raw``, which averages ``freedom`` squares.

    ``raw - noise`` is right on average, but may be negative. This is its posterior mean if all
    positive variances are equally likely beforehand, so each value is corrected alone.
    """
    return positive_mean(raw - noise, np.maximum(raw, noise) * np.sqrt(2 / freedom))
