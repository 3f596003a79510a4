"""The forests of a blend: how each grows, and what is found out about it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quickwood._core import Forest, smooth_oob
from quickwood._fit.plan import FitPlan
from quickwood._input.targets import Targets
from quickwood._stacking.problem import Problem
from quickwood._types import Floats, Growth, Seeds

_MOST_ROOTS = 9
"""Among p columns, a node draws its share of at most this many times the root of p, if y holds
classes. A plain forest of classes draws the root, and a blend's time should follow that."""
_FULL_CHANNELS = 8
"""A leaf of residuals holds a number for each class. With more classes, trees draw fewer rows."""
_PROBE_TREES = 12
_PROBE_CELLS = 1 << 17
_MOST_PROBES = 32
_SPLIT_FACTOR = 1.5
"""Probes follow a target through the leaves' means. It also moves the splits, which adds about
half as much again."""


class Member(NamedTuple):
    """How a forest grows."""

    name: str
    splitter: str
    feature_share: float
    min_samples_leaf: int
    prior: float
    share_for_numbers: float | None = None
    """Replaces ``feature_share`` if y holds numbers."""

    def plan(self, problem: Problem, residuals: Floats | None, seeds: Seeds) -> FitPlan:
        """Return the plan of a forest that learns ``residuals``, or else the targets."""
        data, bags = problem.data, problem.bags
        n_features, has_classes = data.table.layout.n_features, data.targets.classes is not None
        if has_classes:
            drawn = self.feature_share * min(n_features, _MOST_ROOTS * math.sqrt(n_features))
        else:
            drawn = (self.share_for_numbers or self.feature_share) * n_features
        growth = Growth(
            splitter=self.splitter,
            max_features=max(round(drawn), math.isqrt(n_features)),
            min_samples_leaf=self.min_samples_leaf,
        )
        if residuals is None and has_classes:
            return FitPlan(
                data, "classification", "gini", "soft", growth, bags.weights, bags, seeds
            )
        targets = Targets(problem.targets if residuals is None else residuals, None)
        share = min(1, _FULL_CHANNELS / targets.values.shape[1])
        bags = replace(bags, draws=math.ceil(share * np.sum(bags.draws or 0)))
        data = data._replace(targets=targets)
        return FitPlan(
            data, "regression", "squared_error", "soft", growth, bags.weights, bags, seeds
        )


def held_out(problem: Problem, trees: Forest) -> Floats:
    """Return a forest's out-of-bag predictions, in the channels and units of the targets."""
    n_rows, width = problem.targets.shape
    found = trees.predict_oob(problem.data.X, n_jobs=problem.data.n_jobs).reshape(n_rows, -1)
    return found[:, -width:] - problem.mean if trees.n_classes else found


class Probes:
    """Measures leaks with random targets, by Hutchinson's estimate of a trace (1989).

    A probe is the rows' errors, with a random sign for each unit. A member's *echo* is its held-out
    prediction of the probes. The signs of different units are unrelated, so an echo agrees with its
    probe only as far as a unit's own targets have found their way into it.
    """

    def __init__(self, problem: Problem, errors: Floats, random: np.random.RandomState) -> None:
        self._problem, (n_rows, width) = problem, errors.shape
        count = min(_MOST_PROBES, math.ceil(_PROBE_CELLS / n_rows))
        signs = random.choice([-1.0, 1.0], (int(problem.units.max()) + 1 + width, count))
        self.values: Floats = signs[problem.units] * (np.nan_to_num(errors) @ signs[-width:])

    def echo(self, trees: Forest, values: Floats) -> Floats:
        """Return what some of ``trees`` predict out of bag, if their leaves hold ``values``."""
        data, few = self._problem.data, trees.select(range(min(_PROBE_TREES, trees.n_trees)))
        return smooth_oob(few, data.X, values, data.n_jobs)

    def leak(self, echo: Floats) -> float:
        """Return the share of a row's own error that is in this echo of another member's echo."""
        weighted = self.values * self._problem.weights[:, None]
        share = np.vdot(weighted, echo) / (np.vdot(weighted, self.values) or 1)
        return float(np.clip(_SPLIT_FACTOR * share, 0, 0.5))
