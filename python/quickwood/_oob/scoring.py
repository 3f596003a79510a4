"""Turns any of scikit-learn's ways to name a score into a function of ready predictions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, make_scorer, r2_score

from quickwood._input.targets import decode_labels, split_outputs
from quickwood._types import Array, Floats, Scoring

# scikit-learn's conventions for the names of metrics and of their arguments.
_LOSS_ENDINGS = ("_error", "_loss", "_deviance")
_PROBABILITY_ARGUMENTS = {"y_score", "y_prob", "y_proba", "pred_decision"}


class Scorer:
    """Scores predictions as ``core.Forest.predict`` returns them.

    ``scoring`` is None for accuracy or R2, the name of a scikit-learn scorer, a scorer
    ``(estimator, X, y)``, or a metric ``(y_true, y_pred)``. ``classes`` are those of ``Targets``.
    """

    def __init__(
        self, scoring: Scoring, classes: list[Array] | None, *, negate_losses: bool = False
    ) -> None:
        self.classes, self._negate_losses = classes, negate_losses
        self.name = "R²" if classes is None else "accuracy"
        self.greater_is_better = True
        """False only for a bare metric that is named as a loss."""
        self.scorer: Callable[..., float] | None = None
        """As scikit-learn calls it, on an estimator. None for the default score."""
        self._takes_weights = True
        if isinstance(scoring, str):
            self.name, self.scorer = scoring, get_scorer(scoring)
        elif callable(scoring):
            self.name = getattr(getattr(scoring, "func", scoring), "__name__", "score")
            self._takes_weights = takes_weights(scoring)
            self.scorer = scoring if is_scorer(scoring) else self._from_metric(scoring)
        elif scoring is not None:
            raise ValueError(
                "scoring must be None, the name of one scikit-learn scorer, a scorer or a metric. "
                f"Got {scoring!r} instead."
            )

    def _from_metric(self, metric: Callable[..., float]) -> Any:
        self.greater_is_better = not self.name.endswith(_LOSS_ENDINGS)
        arguments = inspect.signature(metric).parameters
        soft = self.name == "log_loss" or not _PROBABILITY_ARGUMENTS.isdisjoint(arguments)
        negate = self._negate_losses and not self.greater_is_better
        if negate:
            self.name, self.greater_is_better = f"neg_{self.name}", True
        if soft and self.classes is not None:
            return make_scorer(
                metric, response_method="predict_proba", greater_is_better=not negate
            )
        # `make_scorer` would want a default `pos_label` among the classes, even where it is unused.
        return partial(_score_predictions, metric, -1 if negate else 1)

    def __call__(self, truth: Array, predictions: Floats, weights: Floats | None = None) -> float:
        """Score predictions against ``Targets.values``, leaving out NaN and rows of weight 0."""
        scored = ~np.isnan(predictions.reshape(len(truth), -1)[:, 0])
        if weights is not None:
            scored &= weights > 0
        if not scored.any():
            return np.nan
        if not scored.all():
            truth, predictions = truth[scored], predictions[scored]
            weights = None if weights is None else weights[scored]
        if self.classes is None:
            y = truth[:, 0] if truth.shape[1] == 1 else truth
            predictions = predictions.reshape(y.shape)
            if self.scorer is None:
                return float(r2_score(y, predictions, sample_weight=weights))
            model: BaseEstimator = _Numbers(predictions)
        elif self.scorer is None:
            right = (likeliest(predictions, self.classes) == truth).all(axis=1)
            return float(np.average(right, weights=weights))
        else:
            y, model = decode_labels(truth, self.classes), _Shares(predictions, self.classes)
        keywords = {"sample_weight": weights} if weights is not None and self._takes_weights else {}
        return float(self.scorer(model, np.arange(len(y)), y, **keywords))


def _score_predictions(
    metric: Callable[..., float], sign: int, estimator: Any, X: Any, y: Any, **keywords: Any
) -> float:
    return sign * metric(y, estimator.predict(X), **keywords)


def is_scorer(function: Callable[..., float]) -> bool:
    """Tell a scorer ``(estimator, X, y)`` from a metric ``(y_true, y_pred)``."""
    arguments = inspect.signature(function).parameters
    required = [
        argument
        for argument in arguments.values()
        if argument.kind <= argument.POSITIONAL_OR_KEYWORD and argument.default is argument.empty
    ]
    return len(required) > 2 or next(iter(arguments), None) == "estimator"


def takes_weights(function: Callable[..., float]) -> bool:
    """Tell whether a metric or scorer has the parameter ``sample_weight``."""
    return "sample_weight" in inspect.signature(function).parameters


def likeliest(shares: Floats, classes: list[Array]) -> Array:
    """Return the code of each row's most probable class, rows by outputs."""
    parts = [shares] if len(classes) == 1 else split_outputs(shares, classes)
    return np.column_stack([part.argmax(axis=1) for part in parts])


class _Numbers(RegressorMixin, BaseEstimator):
    """Shows a scorer ready predictions as a regressor's. Its X is row numbers."""

    def __init__(self, predictions: Floats) -> None:
        self.predictions = predictions

    def predict(self, X: Array) -> Floats:
        return self.predictions.take(X, axis=0)


class _Shares(ClassifierMixin, BaseEstimator):
    """Shows a scorer ready predictions as a classifier's. Its X is row numbers."""

    def __init__(self, shares: Floats, classes: list[Array]) -> None:
        self.shares, self.classes = shares, classes
        self.classes_ = classes[0] if len(classes) == 1 else classes

    def predict(self, X: Array) -> Array:
        return decode_labels(likeliest(self.shares.take(X, axis=0), self.classes), self.classes)

    def predict_proba(self, X: Array) -> Any:
        return split_outputs(self.shares.take(X, axis=0), self.classes)
