"""Finds out what a bare metric ``(y_true, y_pred)`` wants, by trying it on made-up predictions.

Unlike a scorer, a metric says neither whether it takes labels or probabilities, nor whether higher
is better. Its name is no guide: ``rmse``, ``cost`` and a lambda are all losses.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quickwood._input.targets import decode_labels, split_outputs
from quickwood._types import Array, Floats, SklearnObject, Table
from quickwood._warn import warn

Function = Callable[..., float]
Score = Callable[[Array, Floats], float]
"""Scores predictions, as the core returns them, against ``Targets.values``."""

_ROWS_TO_TRY_A_COLUMN = 1000
"""A metric that broadcasts a column against a row takes memory for the square of this."""


@dataclass(frozen=True)
class Metric:
    """A metric with the way to call it. It serves as a scikit-learn scorer."""

    function: Function
    classes: list[Array] | None
    as_codes: bool = False
    """Whether classes are given as codes from 0, as scikit-learn's ``oob_score`` gives them."""
    as_column: bool = False
    """Whether a single output is given as a column, likewise."""
    probabilities: bool = False
    sign: int = 1

    def __call__(
        self, estimator: SklearnObject, X: Table, y: Table, sample_weight: Floats | None = None
    ) -> float:
        """Score the predictions of an estimator that has these classes."""
        predicted = estimator.predict_proba(X) if self.probabilities else estimator.predict(X)
        if self.probabilities and isinstance(predicted, list):
            predicted = np.hstack(predicted)
        if self.as_codes and self.classes is not None:
            y = _codes(y, self.classes)
            predicted = predicted if self.probabilities else _codes(predicted, self.classes)
        return self._call(y, predicted, sample_weight)

    def score(self, truth: Array, predictions: Floats, weights: Floats | None = None) -> float:
        """Score predictions, as the core returns them, against ``Targets.values``."""
        if self.classes is None:
            return self._call(without_lone_output(truth), predictions, weights)
        if not self.probabilities:
            predictions = self._labels(likeliest(predictions, self.classes))
        return self._call(self._labels(truth), predictions, weights)

    def _labels(self, codes: Array) -> Array:
        if self.as_codes:
            return without_lone_output(codes.astype(np.intp))
        return decode_labels(codes, self.classes or [])

    def _call(self, y: Table, predicted: Array, weights: Floats | None) -> float:
        if self.probabilities:
            predicted = self._positive_shares(predicted)
        if self.as_column:
            y = np.asarray(y, np.float64).reshape(len(y), -1)
        weighted = weights is not None and takes_weights(self.function)
        keywords = {"sample_weight": weights} if weighted else {}
        return self.sign * self.function(y, predicted, **keywords)

    def _positive_shares(self, shares: Floats) -> Floats:
        """Of two classes, keep only the positive one's probability, as scikit-learn does."""
        classes = self.classes or []
        if len(classes) > 1:
            return np.column_stack([part[:, -1] for part in split_outputs(shares, classes)])
        labels = [0, 1] if self.as_codes else classes[0].tolist()
        if len(classes[0]) != 2:
            return shares
        positive = _parameters(self.function).get("pos_label")
        return shares[:, 0 if positive and positive.default == labels[0] else 1]


def without_lone_output(values: Array) -> Array:
    """Return rows by outputs as one dimension if there is one output."""
    return values[:, 0] if values.shape[1] == 1 else values


def likeliest(shares: Floats, classes: list[Array]) -> Array:
    """Return the code of each row's most probable class, rows by outputs."""
    parts = [shares] if len(classes) == 1 else split_outputs(shares, classes)
    return np.column_stack([part.argmax(axis=1) for part in parts])


def _codes(labels: Table, classes: list[Array]) -> Array:
    outputs = zip(np.asarray(labels).reshape(len(labels), -1).T, classes, strict=True)
    codes = []
    for given, known in outputs:
        code_of = {label: code for code, label in enumerate(known.tolist())}
        codes.append([code_of.get(label, len(known)) for label in given.tolist()])
    return without_lone_output(np.transpose(codes))


def _parameters(function: Function) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def takes_weights(function: Function) -> bool:
    """Tell whether a metric or scorer has the parameter ``sample_weight``."""
    return "sample_weight" in _parameters(function)


def name_of(function: Function) -> str:
    """Return a name to show for a metric or scorer."""
    return str(getattr(getattr(function, "func", function), "__name__", "score"))


def like(predictions: Floats, values: Floats) -> Floats:
    """Return ``values``, rows by channels, in the shape of ``predictions``.

    Predictions of several quantiles have a further axis, along which the values are repeated.
    """
    repeated = np.repeat(values, predictions.size // values.size, axis=1)
    return repeated.reshape(predictions.shape)


def _attempt(score: Score, truth: Array, predictions: Floats) -> float:
    """Return the score, or NaN if the metric refuses these predictions in whatever way."""
    try:
        with np.errstate(all="ignore"):
            return float(score(truth, predictions))
    except Exception:
        return math.nan


def _equal(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-9)


def can_take_a_column(metric: Metric, truth: Array, predictions: Floats) -> bool:
    """Tell whether y may be a column. In ``(y - predicted) ** 2`` it would pair all rows."""
    some = truth[:_ROWS_TO_TRY_A_COLUMN], predictions[:_ROWS_TO_TRY_A_COLUMN]
    column = _attempt(replace(metric, as_column=True).score, *some)
    flat = _attempt(metric.score, *some)
    return not math.isnan(column) and (math.isnan(flat) or _equal(column, flat))


def _confidences(truth: Array) -> Floats:
    """Return a probability for each true class, such that those of every class are calibrated.

    Their density rises evenly from 0 to 1, so a quarter of the rows lean the wrong way. A class of
    up to three rows has none that does.
    """
    confidences = np.empty(truth.shape)
    for codes, column in zip(truth.T, confidences.T, strict=True):
        order, sizes = codes.argsort(kind="stable"), np.bincount(codes)
        places = np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes[order]]
        column[order] = np.sqrt((places + 0.8) / sizes[codes[order]])
    return confidences


def _shares(truth: Array, classes: list[Array], confidences: Floats) -> Floats:
    """Return probabilities that give the true classes so much, and the next class the rest."""
    parts, rows = [], np.arange(len(truth))
    for codes, labels, confidence in zip(truth.T, classes, confidences.T, strict=True):
        parts.append(np.zeros((len(truth), len(labels))))
        parts[-1][rows, (codes + 1) % len(labels)] = 1 - confidence
        parts[-1][rows, codes] += confidence
    return np.hstack(parts)


def _declared_input(function: Function) -> bool | None:
    """Tell whether a metric says that it takes probabilities; None if it does not say."""
    second = [*_parameters(function), "", ""][1]
    if any(word in second for word in ("prob", "score", "decision")):
        return True
    while hasattr(function, "func"):
        function = function.func
    if str(getattr(function, "__module__", "")).startswith("sklearn.metrics."):
        # In scikit-learn 1.6, the two log losses call their probabilities y_pred.
        return "log_loss" in name_of(function)
    return False if "label" in second else None


def wants_probabilities(metric: Metric, truth: Array) -> bool:
    """Tell whether a metric of classes is meant for probabilities rather than labels.

    Such a metric scores calibrated probabilities better than the labels that they round to. One
    for labels refuses probabilities, makes nothing of them, or scores them worse.
    """
    if (declared := _declared_input(metric.function)) is not None:
        return declared
    classes, confidences = metric.classes or [], _confidences(truth)
    soft = replace(metric, probabilities=True, as_column=False)

    def score(metric: Metric, confidences: Floats) -> float:
        return _attempt(metric.score, truth, _shares(truth, classes, confidences))

    right, wrong = score(soft, confidences), score(soft, 1 - confidences)
    if not math.isfinite(right - wrong) or _equal(right, wrong):
        return False
    if not math.isfinite(labels := score(metric, confidences)):
        return True
    if _equal(right, labels):
        return False
    if _equal(right, score(soft, confidences * (1 - 1e-7))):
        return True  # It ranks the probabilities, or compares them with a threshold of its own.
    if (right > labels) != (right > wrong):
        return False
    # A log loss depends on just how sure a mistake is. A squared error suits labels as well.
    if math.isclose(labels, score(soft, confidences.round().clip(1e-4, 1 - 1e-4)), rel_tol=0.01):
        warn(
            f"The metric {name_of(metric.function)} can score both labels and probabilities, and "
            "is given probabilities, which it scores better. To say which it takes, name its "
            "second parameter y_proba or y_label, or wrap it in sklearn.metrics.make_scorer."
        )
    return True


def direction(score: Score, classes: list[Array] | None, truth: Array, predictions: Floats) -> int:
    """Return 1 if perfect predictions score above worse ones, -1 if below, and otherwise 0.

    ``predictions`` give only the shape.
    """
    if classes is None:
        # Constant targets leave no room to be wrong within their range.
        truth = truth + np.arange(len(truth))[:, None] * (np.ptp(truth, axis=0) == 0)
        opposite = np.take_along_axis(np.sort(truth, 0)[::-1], truth.argsort(0).argsort(0), 0)
        errors = opposite, truth.min(axis=0), truth.max(axis=0)

        def inside(values: Floats) -> Floats:
            """Deviances refuse a prediction of 0, which may be the least target."""
            return like(predictions, values + 1e-6 * (truth.mean(axis=0) - values))

        best = [like(predictions, truth), inside(truth)]
        worse = [inside((truth + 3 * wrong) / 4) for wrong in errors]
    else:
        sure, confidences = np.ones(truth.shape), _confidences(truth)
        best = [_shares(truth, classes, trial) for trial in (sure, sure - 1e-6)]
        worse = [_shares(truth, classes, trial) for trial in (confidences, 1 - confidences)]
    scores = (_attempt(score, truth, trial) for trial in best)
    perfect = next((found for found in scores if not math.isnan(found)), math.nan)
    gaps = [perfect - _attempt(score, truth, trial) for trial in worse]
    # A bias, say, is blind to some errors, and then differs by rounding alone.
    slack = 1e-3 * max((abs(gap) for gap in gaps if math.isfinite(gap)), default=0)
    signs = {1 if gap > 0 else -1 for gap in gaps if abs(gap) > slack}
    return signs.pop() if len(signs) == 1 else 0
