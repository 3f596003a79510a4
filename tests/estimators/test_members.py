"""`estimators_`, `tree_`, and conversion to and from scikit-learn's classes."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import quickwood
from estimators import (
    ALL,
    FORESTS,
    PREDICTORS,
    TREES,
    fitted,
    kinds_of_table,
    one_tree,
    output,
    problem,
    small,
    twin,
)
from quickwood import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor


def mean_of(trees, X):
    return np.mean([output(tree, X) for tree in trees], axis=0)


@pytest.mark.parametrize("cls", FORESTS)
def test_members_are_our_trees_and_add_up_to_the_forest(cls):
    forest, X, _ = fitted(cls, min_samples_leaf=3)
    assert {type(tree) for tree in forest} == {type(forest.estimator_)} <= set(TREES)
    assert_allclose(mean_of(forest, X), output(forest, X), atol=1e-12)
    assert_array_equal(np.transpose([tree.tree_.apply(X) for tree in forest]), forest.apply(X))


def test_hard_voting_counts_votes_and_exports_them():
    soft, X, _ = fitted(RandomForestClassifier, max_depth=2)
    hard = fitted(RandomForestClassifier, max_depth=2, voting="hard")[0]
    votes = np.mean([np.eye(3)[tree.predict(X).astype(int)] for tree in soft], axis=0)
    assert not np.allclose(votes, soft.predict_proba(X))
    assert_array_equal(hard.predict_proba(X), votes)
    assert_array_equal(hard.predict(X), votes.argmax(axis=1))
    assert_array_equal(mean_of(hard, X), votes)
    assert_array_equal(hard.to_sklearn().predict_proba(X), votes)
    bag = X[hard.estimators_samples_[0]]
    assert_allclose(hard[0].tree_.value[0, 0], hard[0].predict_proba(bag).mean(axis=0))


@pytest.mark.parametrize("cls", ALL)
def test_looking_an_estimator_over_builds_no_trees(cls):
    model = fitted(cls)[0]
    before = set(vars(model))
    assert "n_features_in_" in dir(model)
    assert model and repr(model) and model._repr_html_() and pickle.dumps(model)
    assert cls in TREES or len(model) == 8
    assert set(vars(model)) == before


@pytest.mark.parametrize("name", ["estimators_", "estimators_samples_", "feature_importances_"])
def test_results_raise_before_a_fit(name):
    with pytest.raises(NotFittedError):
        getattr(RandomForestRegressor(), name)


def test_assigning_members_changes_the_forest_and_keeps_their_bags():
    forest, X, _ = fitted(RandomForestRegressor)
    part = copy.deepcopy(forest)
    part.estimators_ = forest.estimators_[5:1:-1]
    assert_allclose(part.predict(X), mean_of(forest[2:6], X))
    assert_array_equal(part.estimators_samples_, forest.estimators_samples_[5:1:-1])


def test_editing_the_list_changes_the_forest():
    forest, X, y = fitted(RandomForestRegressor)
    del forest.estimators_[2:]
    forest.estimators_.extend(small(sklearn.ensemble.ExtraTreesRegressor).fit(X, y))
    expected = mean_of(forest.estimators_, X)
    assert_allclose(pickle.loads(pickle.dumps(forest)).predict(X), expected)
    assert len(forest) == 10
    assert not hasattr(forest, "estimators_samples_")


def test_members_that_do_not_fit_are_refused():
    forest, X, y = fitted(RandomForestRegressor)
    with pytest.raises(ValueError, match="features"):
        forest.estimators_ = [DecisionTreeRegressor().fit(X[:, :2], y)]
    with pytest.raises(ValueError, match="at least one"):
        forest.estimators_ = []
    assert len(forest) == 8


def test_an_edited_tree_takes_effect_once_assigned():
    tree, X, _ = fitted(DecisionTreeRegressor)
    before = tree.predict(X)
    nodes = tree.tree_
    nodes.value[:] *= 2
    tree.tree_ = nodes
    assert_array_equal(tree.predict(X), 2 * before)


def test_an_edit_in_place_takes_effect():
    tree, X, _ = fitted(DecisionTreeRegressor)
    before = tree.predict(X)
    tree.tree_.value[:] *= 2
    assert_array_equal(pickle.loads(pickle.dumps(tree)).predict(X), 2 * before)
    held = tree.tree_.value
    assert_array_equal(tree.predict(X), 2 * before)
    held[:] = 0
    assert not tree.predict(X).any()


def test_changes_to_a_member_reach_the_forest():
    forest, X, y = fitted(RandomForestRegressor)
    first, second, third, *_ = forest
    held = first.tree_.threshold
    forest.predict(X)
    for change in (
        lambda: held.__setitem__(0, 9),
        lambda: second.tree_.value.fill(0),
        lambda: third.fit(X, -y),
    ):
        before = forest.predict(X)
        change()
        assert not np.allclose(forest.predict(X), before)
        assert_allclose(forest.predict(X), forest.to_sklearn().predict(X))
        assert_allclose(forest.predict(X), mean_of(forest, X))


def test_nodes_that_nobody_holds_are_not_compared_again():
    forest, X, _ = fitted(RandomForestRegressor)
    held = [tree.tree_.value for tree in forest][:2]
    forest.predict(X)
    assert sum(tree._may_be_edited for tree in forest) == len(held)


def test_an_edit_that_breaks_the_tree_raises_until_it_is_undone():
    tree, X, _ = fitted(DecisionTreeRegressor)
    before, column = tree.predict(X), tree.tree_.feature[0]
    tree.tree_.feature[0] = 99
    for _ in range(2):
        with pytest.raises(ValueError, match="tree_ has been edited"):
            tree.predict(X)
    tree.tree_.feature[0] = column
    assert_array_equal(tree.predict(X), before)


@pytest.mark.parametrize("cls", FORESTS)
def test_members_of_an_encoded_forest_read_the_raw_frame(cls):
    tables, y = kinds_of_table()
    X = tables["frame"]
    forest = small(cls).fit(X, y > 1)
    assert_allclose(mean_of(forest.estimators_, X), output(forest, X), atol=1e-12)
    with pytest.raises(ValueError, match=r"'b' holds categories.*to_sklearn"):
        _ = forest[0].tree_
    with pytest.raises(ValueError, match="same order"):
        forest[0].predict(X[X.columns[::-1]])
    del forest.estimators_[3:]
    assert_allclose(output(pickle.loads(pickle.dumps(forest)), X), mean_of(forest, X), atol=1e-12)
    for stranger in (
        small(cls).fit(X[:30], y[:30] > 1),
        small(twin(cls)).fit(tables["array"], y > 1),
    ):
        with pytest.raises(ValueError, match="read categories and times as this forest"):
            forest.estimators_ = stranger.estimators_


def assert_same_model(ours, theirs, X):
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-12)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    # The `decision_path` of scikit-learn 1.6 sends NaN right, whatever its `apply` does.
    paths = [model.decision_path(np.nan_to_num(X)) for model in (ours, theirs)]
    if isinstance(paths[0], tuple):
        assert_array_equal(paths[0][1], paths[1][1])
        paths = [path[0] for path in paths]
    assert_array_equal(paths[0].toarray(), paths[1].toarray())


def new_rows():
    X, _ = problem(Ridge(), seed=1)
    X[::7, 0] = np.nan
    return X


@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 9}])
def test_to_sklearn_is_the_same_model_without_us(cls, parameters):
    model = fitted(cls, **parameters)[0]
    plain = model.to_sklearn()
    assert type(plain) is twin(cls)
    assert not any(
        "quickwood" in str(name) for _, name, _ in pickletools.genops(pickle.dumps(plain))
    )
    assert_same_model(model, plain, new_rows())


@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 9}])
def test_from_sklearn_is_the_same_model(cls, parameters):
    theirs = fitted(twin(cls), **parameters)[0]
    ours = quickwood.from_sklearn(theirs)
    assert type(ours) is cls
    assert ours.get_params() == small(cls, **parameters).get_params()
    assert_same_model(ours, theirs, new_rows())


def test_paths_with_missing_values_end_in_the_leaves_reached():
    forest, X = fitted(RandomForestRegressor)[0], new_rows()
    paths, starts = forest.decision_path(X)
    assert np.take_along_axis(paths.toarray(), forest.apply(X) + starts[:-1], axis=1).all()


@pytest.mark.parametrize("cls", PREDICTORS)
def test_conversion_keeps_several_outputs(cls):
    X, y = problem(cls())
    model = small(cls).fit(X, np.c_[y, y > 0])
    plain = model.to_sklearn()
    assert_allclose(plain.predict(X), model.predict(X), atol=1e-12)
    assert_array_equal(quickwood.from_sklearn(plain).predict(X), model.predict(X))


def test_an_exported_forest_replays_its_bags():
    forest = fitted(RandomForestRegressor, max_samples=50)[0]
    assert_array_equal(forest.to_sklearn().estimators_samples_, forest.estimators_samples_)


def test_from_sklearn_refuses_what_is_no_fitted_forest():
    with pytest.raises(TypeError, match="Ridge"):
        quickwood.from_sklearn(Ridge())
    with pytest.raises(NotFittedError):
        quickwood.from_sklearn(sklearn.ensemble.RandomForestRegressor())


def test_a_tree_of_depth_3000():
    y = np.arange(3000) % 2
    model, X = one_tree(RandomForestClassifier, np.arange(3000), y)
    assert model[0].get_depth() == model[0].tree_.max_depth == 2999
    assert model.decision_path(X)[0].sum(axis=1).max() == 3000
    exported = model.to_sklearn()
    for same in (
        model,
        pickle.loads(pickle.dumps(model)),
        exported,
        quickwood.from_sklearn(exported),
    ):
        assert_array_equal(same.predict(X), y)
