"""Ready predictions must score as scikit-learn scores the estimator that made them."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from estimators import small, table
from quickwood import RandomForestClassifier, RandomForestRegressor
from quickwood._input.targets import encode_labels, encode_numbers
from quickwood._oob.scoring import Scorer

X, NUMBERS = table(200)
WEIGHTS = np.arange(200.0) % 3
TARGETS = {
    "numbers": NUMBERS,
    "outputs": np.c_[NUMBERS, X[:, 0]],
    "binary": (NUMBERS > 1).astype(int),
    "words": np.array(["low", "mid", "high"])[np.digitize(NUMBERS, [0, 2])],
    "two words": np.where(NUMBERS > 1, "high", "low"),
    "labels": np.c_[NUMBERS > 1, X[:, 0] > 0].astype(int),
}
# Without `pos_label`, older scikit-learn refuses this scorer on text labels, whatever the model.
MACRO_F1 = metrics.make_scorer(metrics.f1_score, average="macro", pos_label=None)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("target", "scoring", "name", "sign"),
    [
        ("numbers", None, "r2", 1),
        ("numbers", "neg_root_mean_squared_error", "neg_root_mean_squared_error", 1),
        ("numbers", metrics.root_mean_squared_error, "neg_root_mean_squared_error", -1),
        ("outputs", metrics.r2_score, "r2", 1),
        ("binary", "f1", "f1", 1),
        ("binary", metrics.roc_auc_score, "roc_auc", 1),
        ("binary", metrics.brier_score_loss, "neg_brier_score", -1),
        ("words", None, "accuracy", 1),
        ("words", metrics.log_loss, "neg_log_loss", -1),
        ("words", "roc_auc_ovr", "roc_auc_ovr", 1),
        ("words", partial(metrics.f1_score, average="macro"), "f1_macro", 1),
        ("two words", partial(metrics.f1_score, average="macro"), "f1_macro", 1),
        ("words", MACRO_F1, "f1_macro", 1),
        ("words", lambda m, X, y, sample_weight=None: m.score(X, y, sample_weight), "accuracy", 1),
        ("labels", None, "accuracy", 1),
        ("labels", "roc_auc", "roc_auc", 1),
    ],
)
def test_every_spelling_of_a_score(target, scoring, name, sign, weights):
    y, regression = TARGETS[target], target in ("numbers", "outputs")
    forest = small(RandomForestRegressor if regression else RandomForestClassifier)
    forest.fit(X[::2], y[::2])
    targets = encode_numbers(y) if regression else encode_labels(y)
    scorer = Scorer(scoring, targets.classes)
    expected = sign * metrics.get_scorer(name)(forest, X, y, sample_weight=weights)
    assert scorer(targets.values, forest._fitted().predict(X), weights) == pytest.approx(expected)
    assert (scorer._direction() >= 0) == (sign > 0)


@pytest.mark.parametrize("scoring", ["rmse", ["r2", "max_error"]])
def test_what_is_no_score_is_refused(scoring):
    with pytest.raises(ValueError, match="scoring"):
        Scorer(scoring, None)
