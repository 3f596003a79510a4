"""Adding trees to a fitted forest."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from estimators import FORESTS, fitted, output
from quickwood import (
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    RandomTreesEmbedding,
)


@pytest.mark.parametrize("cls", [*FORESTS, RandomTreesEmbedding])
def test_growing_in_steps_equals_one_fit(cls):
    whole, X, y = fitted(cls)
    stepped = pickle.loads(pickle.dumps(fitted(cls, n_estimators=3, warm_start=True)[0]))
    stepped.set_params(n_estimators=8).fit(X, y)
    assert_array_equal(output(stepped, X), output(whole, X))
    assert_array_equal(stepped.estimators_samples_, whole.estimators_samples_)


def test_the_score_covers_old_and_new_trees_in_any_layout():
    whole, X, y = fitted(RandomForestRegressor, n_estimators=40, oob_score=True)
    stepped = fitted(RandomForestRegressor, warm_start=True)[0]
    stepped.set_params(n_estimators=40, oob_score=True).fit(np.asfortranarray(X, float), list(y))
    assert_array_equal(stepped.oob_prediction_, whole.oob_prediction_)


def test_members_keep_the_parameters_that_they_grew_with():
    forest, X, y = fitted(RandomForestRegressor, n_estimators=2, max_depth=1, warm_start=True)
    forest.set_params(n_estimators=3, max_depth=2).fit(X, y)
    assert [(tree.max_depth, tree.get_depth()) for tree in forest] == [(1, 1), (1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X, y + 1), "needs the classes"),
        (lambda X, y: (X, np.minimum(y, 1)), "needs the classes"),
        (lambda X, y: (X, np.c_[y, y]), "outputs"),
        (lambda X, y: (X[:, :3], y), "3 features"),
        (lambda X, y: (X[::-1], y), "oob_score with warm_start"),
        (lambda X, y: (X, y[::-1]), "oob_score with warm_start"),
        (lambda X, y: (X, y, 1 + y), "oob_score with warm_start"),
    ],
)
def test_other_data_is_refused_and_the_trees_stay(change, message):
    forest, X, y = fitted(RandomForestClassifier, warm_start=True)
    before = forest.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        forest.set_params(n_estimators=40, oob_score=True).fit(*change(X, y))
    assert_array_equal(forest.predict_proba(X), before)


def test_trees_may_grow_on_new_rows_but_then_the_bags_are_unknown():
    forest, X, y = fitted(RandomForestRegressor, warm_start=True)
    assert len(forest.set_params(n_estimators=12).fit(X[:50], y[:50])) == 12
    with pytest.raises(ValueError, match="warm-started on other data"):
        _ = forest.estimators_samples_


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(50)])
def test_intervals_are_never_calibrated_on_other_rows_than_the_trees_drew_from(rows):
    forest, X, y = fitted(RandomForestQuantileRegressor, n_estimators=30, warm_start=True)
    before = forest.predict_interval(X)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X[rows], y[rows])
    assert_array_equal(forest.predict_interval(X), before)
    forest.set_params(n_estimators=31).fit(X[::-1], y[::-1])
    with pytest.raises(ValueError, match="warm-started on other data"):
        forest.predict_interval(X)
