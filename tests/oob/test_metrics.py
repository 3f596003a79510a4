"""A user's own metric gets what it is meant for, and is optimised in the right direction."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone

from estimators import small, table
from quickwood import (
    GridSearchOOB,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    oob_curve,
)

X, NUMBERS = table(300)
BINARY, CLASSES = (NUMBERS > 1.5).astype(int), np.digitize(NUMBERS, [0, 2])
DEPTHS = {"max_depth": [1, None]}


def rmse(y, predicted):
    return np.sqrt(np.mean((y - predicted) ** 2))


def explained_error(y, predicted):
    return metrics.r2_score(y, predicted)


def hidden(metric, **keywords):
    return lambda *arguments: metric(*arguments, **keywords)


@pytest.mark.parametrize(
    ("metric", "sign"),
    [
        (rmse, -1),
        (explained_error, 1),
        (hidden(metrics.mean_poisson_deviance), -1),
        (partial(metrics.mean_pinball_loss, alpha=0.6), -1),
        (lambda y, predicted: -rmse(y, predicted), 1),
        (lambda y, predicted: np.corrcoef(y, predicted)[0, 1], 1),
        (lambda y, predicted: np.mean(abs(y - predicted) < 0.5), 1),
    ],
)
def test_a_search_finds_the_direction_of_a_metric(metric, sign):
    y = NUMBERS - NUMBERS.min()
    search = GridSearchOOB(small(RandomForestRegressor, n_estimators=40), DEPTHS, metric).fit(X, y)
    assert search.best_params_ == {"max_depth": None}
    assert search.score(X, y) == pytest.approx(sign * metric(y, search.predict(X)))


def test_a_metric_or_scorer_without_a_right_direction_is_reported():
    search = GridSearchOOB(small(RandomForestRegressor, n_estimators=30), DEPTHS)
    with pytest.raises(ValueError, match="greater_is_better"):
        search.set_params(scoring=lambda y, predicted: np.mean(y - predicted)).fit(X, NUMBERS)
    with pytest.raises(ZeroDivisionError):
        search.set_params(scoring=lambda y, predicted: 1 / 0).fit(X, NUMBERS)
    with pytest.warns(UserWarning, match="upside down"):
        search.set_params(scoring=metrics.make_scorer(rmse)).fit(X, NUMBERS)
    search.set_params(scoring=lambda y, predicted: abs(np.mean(y - predicted))).fit(X, NUMBERS)
    assert search.best_score_ < 0


def test_a_metric_that_cannot_take_the_weights_is_reported():
    forest = small(RandomForestRegressor, n_estimators=40, oob_score=rmse)
    with pytest.warns(UserWarning, match="rmse has no parameter sample_weight"):
        forest.fit(X, NUMBERS, 2 + BINARY)


def cost(y, predicted):
    return np.mean(10 * y * (1 - predicted) + (1 - y) * predicted)


def brier(y, y_proba):
    return np.mean((y - y_proba) ** 2)


@pytest.mark.parametrize(
    ("y", "metric", "soft", "sign"),
    [
        (BINARY, metrics.roc_auc_score, True, 1),
        (BINARY, metrics.average_precision_score, True, 1),
        (BINARY, metrics.d2_log_loss_score, True, 1),
        (BINARY, metrics.brier_score_loss, True, -1),
        (BINARY, partial(metrics.log_loss, labels=[0, 1]), True, -1),
        (BINARY, hidden(metrics.roc_auc_score), True, 1),
        (BINARY, hidden(metrics.average_precision_score), True, 1),
        (BINARY, hidden(metrics.log_loss), True, -1),
        (BINARY, hidden(metrics.d2_log_loss_score), True, 1),
        (BINARY, lambda y, p: metrics.f1_score(y, p > 0.2), True, 1),
        (BINARY, brier, True, -1),
        (CLASSES, hidden(metrics.roc_auc_score, multi_class="ovr"), True, 1),
        (CLASSES, hidden(metrics.log_loss), True, -1),
        (BINARY, metrics.mean_squared_error, False, -1),
        (BINARY, hidden(metrics.matthews_corrcoef), False, 1),
        (BINARY, cost, False, -1),
        (BINARY, lambda y, p: np.mean(y != p), False, -1),
        (BINARY, lambda y, p: 2 * (y * p).sum() / (y.sum() + p.sum()), False, 1),
        (BINARY, lambda y, p: p[y == 1].astype(bool).mean(), False, 1),
        (CLASSES, rmse, False, -1),
        (CLASSES, hidden(metrics.f1_score, average="macro"), False, 1),
    ],
)
def test_a_metric_gets_labels_or_probabilities_alike_everywhere(y, metric, soft, sign):
    forest = small(RandomForestClassifier, n_estimators=30, oob_score=metric).fit(X, y)
    shares = forest.oob_decision_function_
    given = shares[:, 1] if shares.shape[1] == 2 else shares
    expected = metric(y, given if soft else shares.argmax(axis=1))
    assert forest.oob_score_ == pytest.approx(expected)
    for scoring in None, metric:
        search = GridSearchOOB(forest, {}, scoring).fit(X, y)
        assert search.best_score_ == pytest.approx(sign * expected)
    given = search.predict_proba(X)[:, 1] if shares.shape[1] == 2 else search.predict_proba(X)
    assert search.score(X, y) == pytest.approx(
        sign * metric(y, given if soft else search.predict(X))
    )


def test_a_metric_that_suits_both_is_reported():
    forest = small(RandomForestClassifier, n_estimators=30, oob_score=hidden(brier))
    with pytest.warns(UserWarning, match="y_proba or y_label"):
        forest.fit(X, BINARY)
    assert forest.oob_score_ == brier(BINARY, forest.oob_decision_function_[:, 1])
    forest.set_params(oob_score=lambda y, y_label: brier(y, y_label)).fit(X, BINARY)
    assert forest.oob_score_ == brier(BINARY, forest.oob_decision_function_.argmax(axis=1))


@pytest.mark.parametrize("own", ["roc_auc", metrics.f1_score, metrics.average_precision_score])
def test_curves_and_searches_default_to_the_forests_score(own):
    words = np.array(["no", "yes"])[BINARY]
    forest = small(RandomForestClassifier, n_estimators=30, oob_score=own).fit(X, words)
    assert oob_curve(forest, X, words).raw_score[-1] == forest.oob_score_
    search = pickle.loads(pickle.dumps(GridSearchOOB(forest, {}).fit(X, words)))
    assert search.best_score_ == forest.oob_score_
    assert search.score(X, words) == 1
    assert oob_curve(forest, X, words, "accuracy").scoring == "accuracy"


def test_a_search_of_format_1_keeps_its_score():
    search = GridSearchOOB(small(RandomForestRegressor, n_estimators=30), {}, rmse).fit(X, NUMBERS)
    del search._metric
    assert search.score(X, NUMBERS) == rmse(NUMBERS, search.predict(X))
    search.scoring = metrics.root_mean_squared_error
    assert search.score(X, NUMBERS) == pytest.approx(-rmse(NUMBERS, search.predict(X)))


PINBALL = partial(metrics.mean_pinball_loss, alpha=0.9)


def test_a_quantile_forest_is_scored_on_what_it_predicts():
    forest = small(RandomForestQuantileRegressor, n_estimators=110, min_samples_leaf=5)
    forest.set_params(default_quantiles=0.9, oob_score=PINBALL).fit(X, NUMBERS)
    assert 0.85 < (forest.oob_prediction_ >= NUMBERS).mean() < 0.99
    assert forest.oob_score_ == PINBALL(NUMBERS, forest.oob_prediction_)
    curve = oob_curve(forest, X, NUMBERS)
    assert curve.n_trees[-4:].tolist() == [99, 100, 105, 110]
    assert curve.raw_score[-1] == forest.oob_score_
    assert (
        curve.raw_score[39] == clone(forest).set_params(n_estimators=40).fit(X, NUMBERS).oob_score_
    )
    assert curve.score[-1] == pytest.approx(forest.oob_score_, rel=0.1)


def test_a_search_over_quantiles_equals_separate_fits():
    forest = small(RandomForestQuantileRegressor, oob_score=PINBALL, min_samples_leaf=3)
    grid = {"default_quantiles": ["mean", 0.1, 0.9], "n_estimators": [30, 40], "max_depth": [2, 6]}
    search = GridSearchOOB(forest, grid).fit(X, NUMBERS)
    results = search.cv_results_
    for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
        assert score == -clone(forest).set_params(**setting).fit(X, NUMBERS).oob_score_
    assert (search.best_params_["default_quantiles"], search.n_fits_) == (0.9, 3)


def test_several_quantiles_need_a_metric_that_takes_them():
    def interval_score(y, ends):
        return sum(
            metrics.mean_pinball_loss(y, ends[:, at], alpha=q) for at, q in enumerate(levels)
        )

    levels = [0.1, 0.9]
    forest = small(RandomForestQuantileRegressor, n_estimators=30, default_quantiles=levels)
    with pytest.raises(ValueError, match="default_quantiles gives several"):
        GridSearchOOB(forest, DEPTHS).fit(X, NUMBERS)
    search = GridSearchOOB(forest.set_params(oob_score=interval_score), DEPTHS).fit(X, NUMBERS)
    assert search.best_params_ == {"max_depth": None}
    assert oob_curve(search, X, NUMBERS).raw_score[-1] == -search.best_score_
