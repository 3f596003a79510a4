"""Survival statistics as textbooks define them, with a table of rows by times."""

import numpy as np


def at_risk_and_events(events, times, weights, grid):
    """Rows by `grid`: the weight that each row has at risk, and that of its event."""
    at_risk = weights[:, None] * (times[:, None] >= grid)
    return at_risk, weights[:, None] * (events[:, None] & (times[:, None] == grid))


def log_rank(events, times, weights, lefts):
    """U^2 / V for each row of `lefts`, which marks the rows that a cut sends left; -1 if V is 0."""
    at_risk, happened = at_risk_and_events(events, times, weights, np.unique(times[events]))
    total, deaths, left, right = at_risk.sum(0), happened.sum(0), lefts @ at_risk, ~lefts @ at_risk
    excess = (lefts @ happened - deaths * left / total).sum(axis=1)
    survivors, many = (at_risk - happened).sum(0), total > 1 + 1e-6
    terms = left * right / total**2 * deaths * survivors / np.where(many, total - 1, np.inf)
    variance = terms.sum(axis=1)
    return np.where(variance > 0, excess**2 / np.where(variance > 0, variance, 1), -1)


def cuts(column):
    """Each way to part the rows by a threshold, with NaN on either side or alone."""
    missing, numbers = np.isnan(column), np.unique(column[~np.isnan(column)])
    below = column <= numbers[:, None]
    return np.vstack([below, below[:-1] | missing]) if missing.any() else below[:-1]


def curves(events, times, weights, grid):
    """The Kaplan-Meier and the Nelson-Aalen curve at `grid`, which has all of `times`."""
    at_risk, happened = (part.sum(0) for part in at_risk_and_events(events, times, weights, grid))
    hazards = happened / np.where(at_risk > 0, at_risk, 1)
    return np.cumprod(1 - hazards), np.cumsum(hazards)


def concordance(events, times, risks, weights):
    outlasts = (times > times[:, None]) | ((times == times[:, None]) & ~events)
    pairs = np.outer(weights * events, weights) * outlasts
    gaps = risks[:, None] - risks
    return (pairs * np.where(np.abs(gaps) <= 1e-8, 0.5, gaps > 0)).sum() / pairs.sum()
