"""`oob_score`, above all where some rows are never out of bag."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score, get_scorer, r2_score

from estimators import fitted, problem, small, table
from quickwood import (
    GridSearchOOB,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    oob_curve,
    oob_importance,
)


def test_rows_that_every_tree_drew_are_nan_and_not_scored():
    X, y = np.arange(30.0)[:, None], 100 + np.arange(30.0)
    with pytest.warns(UserWarning, match="every tree drew 5 of the 30 rows"):
        forest = small(RandomForestRegressor, n_estimators=3, oob_score=True).fit(X, y)
    always = np.all([np.isin(np.arange(30), rows) for rows in forest.estimators_samples_], axis=0)
    assert_array_equal(np.isnan(forest.oob_prediction_), always)
    assert forest.oob_score_ == r2_score(y[~always], forest.oob_prediction_[~always])
    assert (always.sum(), round(forest.oob_score_, 3)) == (5, 0.987)


def test_a_score_that_lost_most_of_a_class_is_nan():
    X, _ = table(1000)
    y = np.where(np.arange(1000) < 20, "rare", "common")
    forest = small(RandomForestClassifier, n_estimators=40, class_weight="balanced", oob_score=True)
    with pytest.warns(UserWarning, match=r"\['rare'\].*sampling=\"balanced\""):
        forest.fit(X, y)
    assert np.isnan(forest.oob_score_)
    assert np.isnan(forest.oob_decision_function_[:20]).all()


def test_one_row_has_no_score():
    with pytest.warns(UserWarning, match="oob_score_ is NaN"):
        forest = small(RandomForestRegressor, oob_score=True).fit([[0]], [1])
    assert np.isnan(forest.oob_score_)


@pytest.mark.parametrize("oob_score", [True, r2_score, lambda y, guess: r2_score(y, guess)])
def test_rows_without_weight_do_not_count(oob_score):
    X, y = table(400)
    y[:40] = 1000
    forest = small(RandomForestRegressor, n_estimators=40, oob_score=oob_score)
    forest.fit(X, y, sample_weight=np.arange(400) >= 40)
    assert forest.oob_score_ == pytest.approx(r2_score(y[40:], forest.oob_prediction_[40:]))


def test_the_score_is_weighted_by_rows_but_not_by_classes():
    forest = small(RandomForestClassifier, n_estimators=80, oob_score=True, class_weight={0: 1.5})
    X, y = problem(forest)
    weights = 1 + np.arange(len(y)) % 2
    guesses = forest.fit(X, y, sample_weight=weights).oob_decision_function_.argmax(axis=1)
    assert forest.oob_score_ == pytest.approx(accuracy_score(y, guesses, sample_weight=weights))


def test_a_metric_gets_class_codes():
    X, y = table()
    seen = []
    forest = small(
        RandomForestClassifier, n_estimators=40, oob_score=lambda *a: seen.extend(a) or 7
    )
    assert forest.fit(X, np.where(y > 1, "yes", "no")).oob_score_ == 7
    assert_array_equal(seen[0], (y > 1).astype(float)[:, None], strict=True)
    assert_array_equal(seen[1], forest.oob_decision_function_.argmax(axis=1))


def test_multilabel_predictions_are_rows_by_classes_by_outputs():
    X, y = table()
    labels = np.c_[y > 1, X[:, 0] > 0, np.zeros(len(y))].astype(int)
    forest = small(RandomForestClassifier, n_estimators=40, oob_score=True).fit(X, labels)
    assert forest.oob_decision_function_.shape == (len(y), 2, 3)
    assert_allclose(forest.oob_decision_function_.sum(axis=1), 1)
    guesses = forest.oob_decision_function_.argmax(axis=1)
    assert forest.oob_score_ == accuracy_score(labels, guesses)


@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
def test_a_refit_clears_the_old_results(cls):
    forest, X, y = fitted(cls, n_estimators=40, oob_score=True)
    forest.set_params(oob_score=False).fit(X, y)
    assert [name for name in dir(forest) if name.startswith("oob_")] == ["oob_score"]


@pytest.mark.parametrize("scoring", ["r2", get_scorer("r2"), r2_score])
def test_an_exported_forest_can_be_fitted_again(scoring):
    model, X, y = fitted(RandomForestRegressor, n_estimators=30, oob_score=scoring)
    assert clone(model.to_sklearn()).fit(X, y).oob_score_ == pytest.approx(model.oob_score_, 0.05)


@pytest.mark.parametrize("heavy", [30, 1000])
@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
def test_no_figure_comes_from_rows_that_lack_the_weight(cls, heavy):
    X, y = table(1000)
    y, weights = (y > 1).astype(int), np.where(np.arange(1000) % 50, 1, heavy)
    forest = small(cls, n_estimators=30, oob_score=True)
    with pytest.warns(UserWarning, match=r"NaN\. .* only \d+% of the weight"):
        assert np.isnan(forest.fit(X, y, weights).oob_score_)
    for figure in oob_curve, oob_importance:
        with pytest.raises(ValueError, match="of the weight"):
            figure(forest, X, y)
    with pytest.raises(ValueError, match="of the weight"):
        GridSearchOOB(forest, {}).fit(X, y, weights)
    assert forest.fit(X, y, weights, groups=np.arange(1000)).oob_score_ > 0


def test_nor_does_an_interval():
    X, y = table(1000)
    forest = small(RandomForestQuantileRegressor).fit(X, y, np.where(np.arange(1000) % 50, 1, 1000))
    with pytest.raises(ValueError, match="much of the weight"):
        forest.predict_interval(X)


@pytest.mark.parametrize("n_trees", [1, 100])
def test_survey_weights_and_small_forests_keep_their_score(n_trees):
    X, y = table(2000)
    weights = np.random.default_rng(0).lognormal(0, 1 if n_trees > 1 else 0.2, 2000)
    forest = small(RandomForestRegressor, n_estimators=n_trees, oob_score=True)
    with pytest.warns(UserWarning, match="leaves them out"):
        assert forest.fit(X, y, weights).oob_score_ > 0
