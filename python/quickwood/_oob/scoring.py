"""Turns any of scikit-learn's ways to name a score into a function of ready predictions."""

import inspect
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, r2_score

from quickwood._input.targets import decode_labels, split_outputs
from quickwood._oob import metrics
from quickwood._oob.metrics import Metric, likeliest, takes_weights, without_lone_output
from quickwood._types import Array, Floats, OobScore, Scoring, State
from quickwood._warn import warn

FINDINGS = ("as_column", "probabilities", "sign")
"""The fields of a ``Metric`` that come from trying it."""


class Scorer:
    """Scores predictions as ``core.Forest.predict`` returns them.

    ``scoring`` is the name of a scikit-learn scorer, a scorer ``(estimator, X, y)``, or a metric
    ``(y_true, y_pred)``. None stands for a forest's ``oob_score``, and if that names no score, for
    accuracy or R2. ``classes`` are those of ``Targets``.
    """

    def __init__(
        self,
        scoring: Scoring,
        classes: list[Array] | None,
        oob_score: OobScore = False,
        *,
        negate_losses: bool = False,
    ) -> None:
        self.classes, self._negate_losses = classes, negate_losses
        if own := scoring is None and (callable(oob_score) or isinstance(oob_score, str)):
            scoring = oob_score
        self._name = "R²" if classes is None else "accuracy"
        self.scorer: Callable[..., float] | None = None
        """As scikit-learn calls it, on an estimator. None for the default score."""
        self._sample: tuple[Array, Floats] | None = None
        """The first targets and predictions, on which a user's function is tried."""
        if isinstance(scoring, str):
            self._name, self.scorer = scoring, get_scorer(scoring)
        elif callable(scoring):
            self._name = metrics.name_of(scoring)
            self.scorer = scoring if is_scorer(scoring) else Metric(scoring, classes, own)
        elif scoring is not None:
            raise ValueError(
                "scoring must be None, the name of one scikit-learn scorer, a scorer or a metric. "
                f"Got {scoring!r} instead."
            )
        self.is_callable = callable(scoring)
        self._takes_weights = not callable(scoring) or takes_weights(scoring)

    @property
    def name(self) -> str:
        """What to call the score."""
        negated = isinstance(self.scorer, Metric) and self.scorer.sign < 0
        return "neg_" * negated + self._name

    def _direction(self) -> int:
        """Return -1 if perfect predictions score below worse ones. It must have scored once."""
        return metrics.direction(self._score, self.classes, *self._sample) if self._sample else 0

    def findings(self) -> State:
        """Return what has been found out about a bare metric, as plain values."""
        if not isinstance(self.scorer, Metric):
            return {}
        return {name: getattr(self.scorer, name) for name in FINDINGS}

    def recall(self, findings: State) -> None:
        """Take the ``findings`` of another scorer of the same metric."""
        if isinstance(self.scorer, Metric):
            self.scorer = replace(self.scorer, **findings)

    def _try_out(self, truth: Array, predictions: Floats, rows: Array) -> None:
        """Find out how to call the user's function. ``rows`` are those with a prediction."""
        self._sample, real = (truth, predictions), (truth[rows], predictions[rows])
        if not isinstance(metric := self.scorer, Metric):
            if self._negate_losses and self._direction() < 0:
                warn(
                    "A scorer is higher for better predictions, but this one is lowest for perfect "
                    "ones, so results are upside down. Negate it, or pass greater_is_better=False "
                    "to make_scorer."
                )
            return
        if metric.as_codes and metrics.can_take_a_column(metric, *real):
            metric = replace(metric, as_column=True)
        if self.classes is not None and metrics.wants_probabilities(metric, truth):
            metric = replace(metric, probabilities=True, as_column=False)
        self.scorer = metric
        if not self._negate_losses:
            return
        if not (sign := self._direction()):
            metric.score(*real)  # If the metric fails, its own error says more.
            raise ValueError(
                f"The metric {self.name} scores perfect predictions neither above nor below all "
                "worse ones. Say which way is better with sklearn.metrics.make_scorer(metric, "
                "greater_is_better=...)."
            )
        self.scorer = replace(metric, sign=sign)

    def __call__(self, truth: Array, predictions: Floats, weights: Floats | None = None) -> float:
        """Score predictions against ``Targets.values``, leaving out NaN and rows of weight 0."""
        scored = ~lacks_prediction(predictions)
        if weights is not None:
            scored &= weights > 0
        if not scored.any():
            return np.nan
        if self.classes is None and predictions.size == truth.size:
            predictions = predictions.reshape(without_lone_output(truth).shape)
        if self.is_callable and self._sample is None:
            self._try_out(truth, predictions, scored)
            if weights is not None and not self._takes_weights and np.ptp(weights[scored]):
                warn(f"{self._name} has no parameter sample_weight, so it counts all rows alike.")
        if not scored.all():
            truth, predictions = truth[scored], predictions[scored]
            weights = None if weights is None else weights[scored]
        return self._score(truth, predictions, weights)

    def _score(self, truth: Array, predictions: Floats, weights: Floats | None = None) -> float:
        if isinstance(self.scorer, Metric):
            return float(self.scorer.score(truth, predictions, weights))
        if self.classes is None:
            y = without_lone_output(truth)
            if self.scorer is None:
                return float(r2_score(y, predictions, sample_weight=weights))
            model: BaseEstimator = _ReadyRegressor(predictions)
        elif self.scorer is None:
            right = (likeliest(predictions, self.classes) == truth).all(axis=1)
            return float(np.average(right, weights=weights))
        else:
            y = decode_labels(truth, self.classes)
            model = _ReadyClassifier(predictions, self.classes)
        keywords = {"sample_weight": weights} if weights is not None and self._takes_weights else {}
        return float(self.scorer(model, np.arange(len(y)), y, **keywords))


def findings_by_name(scoring: Scoring, classes: list[Array] | None) -> State:
    """Return how a search of state format 1 used its metric: by its name and its parameters."""
    if not callable(scoring):
        return {}
    name, parameters = metrics.name_of(scoring), inspect.signature(scoring).parameters.keys()
    soft = name == "log_loss" or parameters & {"y_score", "y_prob", "y_proba", "pred_decision"}
    loss = name.endswith(("_error", "_loss", "_deviance"))
    return {"probabilities": bool(soft and classes), "sign": -1 if loss else 1}


def lacks_prediction(predictions: Floats) -> Array:
    """Return which rows have NaN in place of a prediction."""
    return np.isnan(predictions.reshape(len(predictions), -1)[:, 0])


def is_scorer(function: Callable[..., float]) -> bool:
    """Tell a scorer ``(estimator, X, y)`` from a metric ``(y_true, y_pred)``."""
    arguments = inspect.signature(function).parameters
    required = [
        argument
        for argument in arguments.values()
        if argument.kind <= argument.POSITIONAL_OR_KEYWORD and argument.default is argument.empty
    ]
    return len(required) > 2 or next(iter(arguments), None) == "estimator"


class _ReadyRegressor(RegressorMixin, BaseEstimator):
    """Shows a scorer ready predictions as a regressor's. Its X is row numbers."""

    def __init__(self, predictions: Floats) -> None:
        self.predictions = predictions

    def predict(self, X: Array) -> Floats:
        return self.predictions.take(X, axis=0)


class _ReadyClassifier(ClassifierMixin, BaseEstimator):
    """Shows a scorer ready predictions as a classifier's. Its X is row numbers."""

    def __init__(self, shares: Floats, classes: list[Array]) -> None:
        self.shares, self.classes = shares, classes
        self.classes_ = classes[0] if len(classes) == 1 else classes

    def predict(self, X: Array) -> Array:
        return decode_labels(likeliest(self.shares.take(X, axis=0), self.classes), self.classes)

    def predict_proba(self, X: Array) -> Array | list[Array]:
        return split_outputs(self.shares.take(X, axis=0), self.classes)
