"""Scores out-of-bag (OOB) predictions. A row that every tree drew has none, and is left out."""

import math
from typing import Any, NamedTuple

import numpy as np

from quickwood._core import Bootstrap, Forest
from quickwood._input.targets import Targets, split_outputs
from quickwood._oob.bags import Bags
from quickwood._oob.scoring import Scorer, is_scorer, takes_weights
from quickwood._types import Array, Floats, OobScore, Seeds, Table
from quickwood._warn import warn


class TrainingRows(NamedTuple):
    """A forest's trees with the rows that they were grown from, as the core takes them."""

    trees: Forest
    X: Table
    targets: Targets
    sample_weight: Floats | None
    """How much each row counts in a score. Class weights are no part of it."""
    bags: Bags
    bootstrap: Bootstrap
    seeds: Seeds


def check_oob_targets(targets: Targets) -> None:
    """Refuse the one kind of target that has no default score."""
    classes = targets.classes or []
    if len(classes) > 1 and any(len(labels) > 2 for labels in classes):
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates. Got "
            "multiclass-multioutput: with several outputs, each may have two classes at most."
        )


def oob_attributes(
    predictions: Floats, targets: Targets, sample_weight: Floats | None, oob_score: OobScore
) -> dict[str, Any]:
    """Return ``oob_score_`` and the predictions by their attribute names."""
    counted = counted_rows(targets, sample_weight)
    missing = np.isnan(predictions.reshape(len(predictions), -1)[:, 0])
    name, shown = "oob_prediction_", predictions
    if targets.classes is not None:
        name = "oob_decision_function_"
        shown = _stack_outputs(predictions, targets.classes, missing)
    if missing.any() and not _report_missing(missing, counted, targets):
        score = math.nan
    elif callable(oob_score) and not is_scorer(oob_score):
        scored = counted & ~missing
        keywords = {}
        if sample_weight is not None and takes_weights(oob_score):
            keywords["sample_weight"] = sample_weight[scored]
        truth = targets.values[scored].astype(np.float64, copy=False)
        predicted = shown if targets.classes is None else shown.argmax(axis=1)
        score = oob_score(truth, predicted[scored], **keywords)
    else:
        scoring = oob_score if callable(oob_score) or isinstance(oob_score, str) else None
        score = Scorer(scoring, targets.classes)(targets.values, predictions, sample_weight)
    return {name: shown, "oob_score_": score}


def _stack_outputs(shares: Floats, classes: list[Array], missing: Array) -> Floats:
    if len(classes) == 1:
        return shares
    stacked = np.zeros((len(shares), 2, len(classes)))
    for output, part in enumerate(split_outputs(shares, classes)):
        stacked[:, : part.shape[1], output] = part
    stacked[missing] = np.nan
    return stacked


def counted_rows(targets: Targets, sample_weight: Floats | None) -> Array:
    """Return which rows count in a score."""
    return np.ones(len(targets.values), bool) if sample_weight is None else sample_weight > 0


def lost_classes(missing: Array, counted: Array, targets: Targets, keep: float = 0.5) -> list[Any]:
    """Return the classes in which less than the share ``keep`` of the rows have a prediction."""
    lost = []
    for labels, codes in zip(targets.classes or [], targets.values.T, strict=False):
        rows = np.bincount(codes[counted], minlength=len(labels))
        kept = np.bincount(codes[counted & ~missing], minlength=len(labels))
        lost += labels[kept < keep * rows].tolist()
    return lost


def _report_missing(missing: Array, counted: Array, targets: Targets) -> bool:
    """Warn of the rows without a prediction, and tell whether the others make a fair score."""
    lost = lost_classes(missing, counted, targets)
    any_left = bool((counted & ~missing).any())
    if lost:
        outcome = (
            f"They include most rows of the classes {lost}, so oob_score_ is NaN. Use more "
            'trees, or sampling="balanced" in place of heavy weights on a rare class.'
        )
    else:
        outcome = "oob_score_ leaves them out." if any_left else "oob_score_ is NaN."
    warn(
        f"Some inputs do not have OOB scores: every tree drew {missing.sum()} of the "
        f"{len(missing)} rows, whose OOB predictions are NaN. {outcome}"
    )
    return any_left and not lost


def check_absences(absences: Array, targets: Targets, sample_weight: Floats | None) -> None:
    """Refuse bags that leave no row out, or hardly any of some class."""
    counted = counted_rows(targets, sample_weight)
    missing = absences == 0
    if (share := 1 - missing[counted].mean()) == 0:
        raise ValueError("No row is ever out of bag: every tree drew them all. Use more trees.")
    if share < 1 and (lost := lost_classes(missing, counted, targets, keep=share / 2)):
        raise ValueError(
            f"Most rows of the classes {lost} are never out of bag, so out-of-bag figures would "
            'mislead. Use more trees, or sampling="balanced" in place of heavy weights on a rare '
            "class. A class with one row is always drawn unless sampling is uniform."
        )
