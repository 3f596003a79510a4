"""What a forest reports, against NumPy's reading of its trees."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quickwood
from problems import CRITERIA, Problem, limits, problems
from quickwood.core import find_copies
from reference import forest
from reference.criteria import CLASSIFICATION
from reference.tree import apply, assert_same_tree

kinds = st.sampled_from(["RandomForest", "ExtraTrees"])
voting = st.sampled_from(["soft", "hard"])


def assert_close(actual, expected, terms=None):
    """A mean of `terms` of both signs carries their rounding, however near 0 it lies."""
    size = np.nanmax(abs(expected if terms is None else terms), initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-13 * size)


def per_output(model, value):
    return value if model.n_outputs_ > 1 else [value]


def grow(data, criterion, **params):
    problem = data.draw(problems(criterion, rows=(2, 400), width=(1, 20)))
    params |= data.draw(st.just({}) | limits()) | {"n_estimators": data.draw(st.integers(1, 40))}
    model = problem.fit(quickwood, data.draw(kinds), **params)
    # From one row to several blocks, since their number decides how trees are walked.
    X = problem.unseen[-data.draw(st.sampled_from([1, 3, 17, 100, 1200])) :]
    return model, [member.tree_ for member in model], X


@pytest.mark.parametrize("criterion", [c for c in CRITERIA if c not in CLASSIFICATION])
@given(data=st.data())
def test_regressors_average_their_leaves(criterion, data):
    model, trees, X = grow(data, criterion)
    sizes = np.mean([abs(tree.value[apply(tree, X)]) for tree in trees], axis=0)
    assert_close(model.predict(X).reshape(len(X), -1), forest.average(trees, X)[..., 0], sizes)


@pytest.mark.parametrize("voting", ["soft", "hard"])
@given(data=st.data())
def test_classifiers_average_shares_or_votes(voting, data):
    model, trees, X = grow(data, "gini", voting=voting)
    expected = forest.average(trees, X, hard=voting == "hard")
    shares, labels = per_output(model, model.predict_proba(X)), model.predict(X).reshape(len(X), -1)
    for output, classes in enumerate(per_output(model, model.classes_)):
        assert_close(shares[output], expected[:, output, : len(classes)])
        np.testing.assert_array_equal(labels[:, output], classes[shares[output].argmax(1)])


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@given(data=st.data())
def test_apply_names_the_exported_leaves(criterion, data):
    model, trees, X = grow(data, criterion)
    np.testing.assert_array_equal(model.apply(X).T, [apply(tree, X) for tree in trees])


def test_values_beside_a_threshold_go_their_own_way():
    problem = Problem("squared_error", 300, 3, ("adjacent floats", "subnormal", "huge"))
    model = problem.fit(quickwood, "DecisionTree")
    cuts = model.tree_.threshold[model.tree_.feature >= 0].astype(np.float32)
    near = np.r_[np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf)]
    X = np.random.default_rng(0).choice(near, (5000, 3))
    np.testing.assert_array_equal(model.apply(X), apply(model.tree_, X))


@pytest.mark.parametrize("criterion", CRITERIA)
@given(data=st.data(), kind=kinds)
def test_importances(criterion, data, kind):
    # A first column that varies, so that no tree's total gain is mere rounding.
    columns = ("uniform", "few values", "some NaN", "constant")
    problem = data.draw(problems(criterion, rows=(20, 200), plain=True, columns=columns))
    model = problem.fit(quickwood, kind, n_estimators=5)
    expected = forest.importances([member.tree_ for member in model], problem.width)
    np.testing.assert_allclose(model.feature_importances_, expected, rtol=0, atol=1e-9)


def fit_out_of_bag(data, problem, hard=False, **params):
    params |= {"n_estimators": data.draw(st.sampled_from([3, 8, 30])), "bootstrap": True}
    model = problem.fit(quickwood, data.draw(kinds), oob_score=True, **params)
    left_out = [forest.row_weights(m.random_state, problem.y, problem.w, True) == 0 for m in model]
    if (copies := find_copies(problem.X, problem.y)) is not None:
        left_out = [~np.isin(copies, copies[~absent]) for absent in left_out]
    expected = forest.average([member.tree_ for member in model], problem.X, hard, left_out)
    w = np.ones(problem.rows) if problem.w is None else problem.w
    scored = w * np.any(left_out, axis=0)
    may_lack_score = (copies is not None or problem.w is not None) and scored.sum() < 0.75 * w.sum()
    return model, expected, scored, may_lack_score and np.isnan(model.oob_score_)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@given(data=st.data())
def test_regressor_out_of_bag(data):
    problem = data.draw(problems("squared_error", rows=(30, 700), plain=True))
    model, expected, w, lacks_weight = fit_out_of_bag(data, problem)
    assert_close(model.oob_prediction_.reshape(problem.rows, -1), expected[..., 0])
    if lacks_weight:
        return
    scored = w > 0
    score = forest.r2(problem.y[scored], expected[scored], w[scored])
    assert model.oob_score_ == pytest.approx(score, abs=1e-9)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@given(data=st.data(), voting=voting)
def test_classifier_out_of_bag(data, voting):
    classes = st.integers(2, 4)
    problem = data.draw(problems("gini", rows=(100, 700), plain=True, outputs=1, classes=classes))
    model, expected, w, lacks_weight = fit_out_of_bag(
        data, problem, voting == "hard", voting=voting
    )
    assert_close(model.oob_decision_function_, expected[:, 0])
    counted = np.full(problem.rows, True) if problem.w is None else problem.w > 0
    of_class = (counted & (problem.y == label) for label in model.classes_)
    if any(2 * np.sum(w[rows] == 0) > rows.sum() for rows in of_class):
        assert np.isnan(model.oob_score_), "most of a class was never out of bag"
        return
    if lacks_weight:
        return
    right = model.classes_[model.oob_decision_function_.argmax(1)] == problem.y
    assert model.oob_score_ == pytest.approx(np.average(right, weights=w))


@given(problem=problems("gini", rows=(2, 300)), kind=kinds)
def test_the_first_trees_of_a_forest_are_the_smaller_forest(problem, kind):
    few, many = (problem.fit(quickwood, kind, n_estimators=count) for count in (2, 7))
    for actual, expected in zip(few, many.estimators_[:2], strict=True):
        assert_same_tree(actual.tree_, expected.tree_)
