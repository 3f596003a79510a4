"""A forest's training rows, their out-of-bag (OOB) score, and whether that score is fair.

A row that every tree drew has no OOB prediction, and is left out. The score is *unfair* if those
rows are too many, or of one sort, for the others to stand for the whole table.
"""

import math
from typing import NamedTuple

import numpy as np

from quickwood._core import Dataset, Forest
from quickwood._input.targets import Targets, split_outputs
from quickwood._oob.bags import Bags, seeds_of
from quickwood._oob.scoring import Scorer, lacks_prediction
from quickwood._types import Array, Floats
from quickwood._warn import warn

_WEIGHT_TO_ROWS = 0.75
"""Scored rows are too light if their share of the weight is under this times that of the rows."""
_MANY_ROWS = 10
"""That test applies only if this many rows are left out. Fewer may be outliers."""
_LEAST_VARIANCE = 0.8
"""The scored rows' targets must have this share of the variance of all targets."""
_STANDARD_ERRORS = 3
"""That test applies only if the unscored rows stand out by this many standard errors."""
_MANY_COPIES = 7
"""A row that is present so often is out of bag for one tree in a thousand."""
_MOST_COPIED = 0.2
"""The share of the weight that may go unscored in such rows."""


class TrainingRows(NamedTuple):
    """A forest's trees with the rows that they were grown from, as the core takes them."""

    trees: Forest
    X: Dataset
    targets: Targets
    sample_weight: Floats | None
    """How much each row counts in a score. Class weights are no part of it."""
    bags: Bags
    n_jobs: int | None

    def first(self, n_trees: int) -> "TrainingRows":
        """Return the same rows with only the first ``n_trees`` trees."""
        return self._replace(trees=self.trees.select(range(n_trees)))

    def weights(self) -> Floats:
        """Return ``sample_weight``, or a 1 for each row. Rows of weight 0 count in no score."""
        return np.ones(self.bags.n_rows) if self.sample_weight is None else self.sample_weight

    def absences(self) -> Array:
        """Return how many trees left each row out."""
        bootstrap = self.trees.bootstrap
        assert bootstrap is not None
        return bootstrap.absences(seeds_of(self.trees), self.n_jobs)


def oob_attributes(predictions: Floats, rows: TrainingRows, scorer: Scorer) -> dict[str, object]:
    """Return ``oob_score_`` and the predictions by their attribute names."""
    targets, missing = rows.targets, lacks_prediction(predictions)
    name, shown = "oob_prediction_", predictions
    if targets.classes is not None:
        name = "oob_decision_function_"
        shown = _stack_outputs(predictions, targets.classes, missing)
    if flaw := unfairness(rows, missing):
        outcome = f"oob_score_ is NaN. {flaw}"
    else:
        outcome = "oob_score_ leaves them out."
    if missing.any():
        copies = "" if rows.bags.copies is None else ", or copies of them"
        warn(
            f"Some inputs do not have OOB scores: every tree drew {missing.sum()} of the "
            f"{len(missing)} rows{copies}, whose OOB predictions are NaN. {outcome}"
        )
    score = math.nan if flaw else scorer(targets.values, predictions, rows.sample_weight)
    return {name: shown, "oob_score_": score}


def _stack_outputs(shares: Floats, classes: list[Array], missing: Array) -> Floats:
    if len(classes) == 1:
        return shares
    stacked = np.zeros((len(shares), 2, len(classes)))
    for output, part in enumerate(split_outputs(shares, classes)):
        stacked[:, : part.shape[1], output] = part
    stacked[missing] = np.nan
    return stacked


def lost_classes(rows: TrainingRows, missing: Array, keep: float = 1e-12) -> list[object]:
    """Return the classes in which no row, or less than the share ``keep``, has a prediction."""
    lost, targets, counted = [], rows.targets, rows.weights() > 0
    for labels, codes in zip(targets.classes or [], targets.values.T, strict=False):
        sizes = np.bincount(codes[counted], minlength=len(labels))
        kept = np.bincount(codes[counted & ~missing], minlength=len(labels))
        lost += labels[kept < keep * sizes].tolist()
    return lost


def unfairness(rows: TrainingRows, missing: Array, keep: float = 0.5) -> str | None:
    """Say why the rows that are not ``missing`` cannot stand for all; None if they can.

    They must hold the share ``keep`` of each class, or most of the variance of numbers, and half
    of the weight that they would if no rows were favoured.
    """
    bags, counted = rows.bags, rows.weights() > 0
    if not (missing & counted).any():
        return None
    if bags.copies is not None and (bags.copies != np.arange(len(missing)))[missing].any():
        cure = (
            "X and y hold copies of rows, and a row is out of bag only if its copies are. Pass "
            'groups that keep copies together, or use sampling="balanced" in place of oversampling.'
            " If equal rows are separate observations, pass groups=np.arange(len(y))."
        )
    elif rows.targets.classes is None:
        cure = (
            "Use more trees, a lower max_samples, weights that differ less, or "
            "groups=np.arange(len(y)), which draws all rows alike and weighs them in the trees."
        )
    else:
        cure = (
            'Use more trees, a lower max_samples, or sampling="balanced" in place of heavy weights '
            "on a rare class. A class with one row is always drawn unless sampling is uniform."
        )
    if missing[counted].all():
        return f"No row is ever out of bag. {cure}"
    if lost := lost_classes(rows, missing, keep):
        return f"Most rows of the classes {lost} are never out of bag. {cure}"
    if not bags.favours_some_rows():
        return None
    share = float(np.average(~missing, weights=rows.sample_weight))
    least = bags.usual_share(rows.trees.n_trees) / 2
    if (missing & counted).sum() >= _MANY_ROWS:
        least = max(least, _WEIGHT_TO_ROWS * (1 - missing[counted].mean()))
    if share < least or _copied_share(rows, missing) > _MOST_COPIED:
        return f"The rows that are ever out of bag hold only {share:.0%} of the weight. {cure}"
    if rows.targets.classes is None and (kept := _kept_variance(rows, missing)) < _LEAST_VARIANCE:
        return f"The rows that are ever out of bag have only {kept:.0%} of y's variance. {cure}"
    return None


def _copied_share(rows: TrainingRows, missing: Array) -> float:
    """Return the share of the weight that is ``missing`` in rows with many copies."""
    if (copies := rows.bags.copies) is None:
        return 0
    many = np.bincount(copies)[copies] >= _MANY_COPIES
    return float(np.average(missing & many, weights=rows.sample_weight))


def _kept_variance(rows: TrainingRows, missing: Array) -> float:
    """Return the least share of an output's variance that the other rows have, beyond chance."""
    counted = (weights := rows.weights()) > 0
    weights, missing, least = weights[counted] / weights.max(), missing[counted], 1.0
    for y in rows.targets.values[counted].T:
        # Scaled, because fourth powers could overflow.
        scaled = (y - y[0]) / (np.ptp(y) or 1)
        squares = (scaled - np.average(scaled[~missing], weights=weights[~missing])) ** 2
        kept = np.average(squares[~missing], weights=weights[~missing])
        excess = (weights * (squares - kept))[missing]
        if excess.sum() > _STANDARD_ERRORS * np.linalg.norm(excess):
            least = min(least, float(kept / np.cov(scaled, aweights=weights, ddof=0)))
    return least


def lopsidedness(rows: TrainingRows) -> str | None:
    """Say how weights or copies keep too much of the table from ever being out of bag, if so."""
    if not rows.bags.favours_some_rows():
        return None
    return unfairness(rows, rows.absences() == 0)
