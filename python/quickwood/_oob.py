"""Scores out-of-bag (OOB) predictions. A row that every tree drew has none, and is left out."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from quickwood._targets import Targets, split_outputs
from quickwood._types import Array, Floats, OobScore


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
    counted = np.ones(len(predictions), bool) if sample_weight is None else sample_weight > 0
    missing = np.isnan(predictions.reshape(len(predictions), -1)[:, 0])
    metric: Callable[..., float]
    predicted: Array
    if targets.classes is None:
        name, predicted, metric = "oob_prediction_", predictions, r2_score
    else:
        predictions = _stack_outputs(predictions, targets.classes, missing)
        name, predicted, metric = "oob_decision_function_", predictions.argmax(axis=1), _accuracy
    if missing.any() and not _report_missing(missing, counted, targets):
        return {name: predictions, "oob_score_": math.nan}

    metric = oob_score if callable(oob_score) else metric
    scored = counted & ~missing
    keywords = {}
    if sample_weight is not None and "sample_weight" in inspect.signature(metric).parameters:
        keywords["sample_weight"] = sample_weight[scored]
    truth = targets.values[scored].astype(np.float64, copy=False)
    return {name: predictions, "oob_score_": metric(truth, predicted[scored], **keywords)}


def _stack_outputs(shares: Floats, classes: list[Array], missing: Array) -> Floats:
    if len(classes) == 1:
        return shares
    stacked = np.zeros((len(shares), 2, len(classes)))
    for output, part in enumerate(split_outputs(shares, classes)):
        stacked[:, : part.shape[1], output] = part
    stacked[missing] = np.nan
    return stacked


def _accuracy(truth: Array, predicted: Array, sample_weight: Floats | None = None) -> float:
    right = (truth == predicted.reshape(truth.shape)).all(axis=1)
    return float(np.average(right, weights=sample_weight))


def _report_missing(missing: Array, counted: Array, targets: Targets) -> bool:
    """Warn of the rows without a prediction, and tell whether the others make a fair score."""
    lost_classes = []
    for labels, codes in zip(targets.classes or [], targets.values.T, strict=False):
        rows = np.bincount(codes[counted], minlength=len(labels))
        lost = np.bincount(codes[missing], minlength=len(labels))
        lost_classes += labels[2 * lost > rows].tolist()
    any_left = bool((counted & ~missing).any())
    if lost_classes:
        outcome = (
            f"They include most rows of the classes {lost_classes}, so oob_score_ is NaN. Use more "
            'trees, or sampling="balanced" in place of heavy weights on a rare class.'
        )
    else:
        outcome = "oob_score_ leaves them out." if any_left else "oob_score_ is NaN."
    warnings.warn(
        f"Some inputs do not have OOB scores: every tree drew {missing.sum()} of the "
        f"{len(missing)} rows, whose OOB predictions are NaN. {outcome}",
        stacklevel=2,
    )
    return any_left and not lost_classes
