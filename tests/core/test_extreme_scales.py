"""Weights and targets near the ends of the range of float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from estimators import one_tree
from problems import CRITERIA
from reference.criteria import CLASSIFICATION
from reference.tree import assert_same_tree

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((300, 3))
TARGETS = np.exp(X[:, 0] + RANDOM.standard_normal(300)) * (1 + 9 * (X[:, 1] > 0))
LABELS = np.digitize(TARGETS, [1, 5])
#: Whole numbers that add up to 512, so that even the least float scales them exactly.
WEIGHTS = 1.0 + RANDOM.multinomial(212, np.full(300, 1 / 300))


def grow(criterion, weights=None, y=None, **params):
    classifies = criterion in CLASSIFICATION
    kind = quickwood.DecisionTreeClassifier if classifies else quickwood.DecisionTreeRegressor
    if y is None:
        y = LABELS if classifies else TARGETS
    return kind(criterion=criterion, random_state=0, **params).fit(X, y, weights)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("exponent", [-1074, -1000, 1014])
@pytest.mark.parametrize(
    "limit",
    [
        {},
        {"max_leaf_nodes": 12},
        {"min_weight_fraction_leaf": 1 / 16},
        {"min_impurity_decrease": 0.01},
    ],
    ids=str,
)
def test_the_unit_of_weight_changes_no_split(criterion, exponent, limit):
    usual, extreme = (grow(criterion, np.ldexp(WEIGHTS, e), **limit).tree_ for e in (-20, exponent))
    assert usual.node_count > 9
    assert_same_tree(extreme, usual, compared=("n_node_samples", "value", "impurity"))


def test_one_weight_may_be_nearly_the_largest_number():
    weights = np.array([1.2, 0.25, 0.3]) * 1e308
    stump = quickwood.DecisionTreeClassifier(max_depth=1, min_weight_fraction_leaf=0.3)
    assert stump.fit([[0], [1], [2]], [0, 0, 1], weights).tree_.threshold[0] == 0.5


@pytest.mark.parametrize(("target_exponent", "weight_exponent"), [(-600, -20), (480, 200)])
def test_best_first_growth_ranks_gains_that_no_float_holds(target_exponent, weight_exponent):
    usual = grow("squared_error", WEIGHTS / 2**20, max_leaf_nodes=12).tree_
    weights, y = np.ldexp(WEIGHTS, weight_exponent), np.ldexp(TARGETS, target_exponent)
    extreme = grow("squared_error", weights, y, max_leaf_nodes=12).tree_
    assert_array_equal(extreme.children_left, usual.children_left)
    assert_array_equal(extreme.threshold, usual.threshold)


@pytest.mark.parametrize("criterion", ["entropy", "poisson"])
@pytest.mark.parametrize("light", [1e-307, 1e-320])
def test_a_very_light_row_leaves_impurities_finite(criterion, light):
    y = np.arange(len(X)) == 0
    kind = "Classifier" if criterion == "entropy" else "Regressor"
    for rows_to_split in (2, 999):
        model = getattr(quickwood, "DecisionTree" + kind)(
            criterion=criterion, min_samples_split=rows_to_split
        )
        model.fit(y[:, None], y + (criterion == "poisson") * light, np.where(y, light, 1))
        assert 0 <= model.tree_.impurity[0] < 1e-300
        assert np.isfinite(model.feature_importances_).all()


def test_a_huge_constant_output_does_not_hide_a_tiny_one():
    y = np.column_stack([np.full(len(X), 1e150), TARGETS * 1e-200])
    assert_allclose(grow("poisson", y=y).predict(X), y, rtol=1e-12)


@pytest.mark.parametrize("nudge", [1e-8, 3e-8, 1e-7])
def test_large_whole_weights_do_not_blur_the_targets(nudge):
    """The two cuts nearly tie, and the middle target decides between them."""
    x = np.arange(3).repeat(10_000)
    for middle, threshold in (1 + nudge, 0.5), (1 - nudge, 1.5):
        y, weights = np.array([0, middle, 2])[x], np.full(len(x), 60_000)
        stump = quickwood.DecisionTreeRegressor(max_depth=1).fit(x[:, None], y, weights)
        assert stump.tree_.threshold[0] == threshold


def many_outputs(rare_rows):
    """A row's weight falls to about a third for each output in which it is of the common class."""
    y = np.zeros((40, 1400), int)
    for label in 1, 2:
        y[(np.arange(1400) + label) % rare_rows, np.arange(1400)] = label
    return np.arange(40.0)[:, None], y


def test_balanced_weights_that_leave_the_range_of_floats_are_refused():
    model = quickwood.RandomForestClassifier(
        1, class_weight="balanced_subsample", max_samples=1000, random_state=0
    )
    for rare_rows in (2, 40):
        with pytest.raises(ValueError, match="weights of a tree's rows add up to"):
            model.fit(*many_outputs(rare_rows))


def test_rows_whose_balanced_weights_vanish_are_left_out():
    model = quickwood.RandomForestClassifier(
        1, class_weight="balanced_subsample", max_samples=1000, random_state=0
    )
    X, y = many_outputs(6)
    tree = model.fit(X, y).estimators_[0].tree_
    assert tree.n_node_samples[0] == 6
    assert np.isfinite(tree.value).all()


def test_tiny_targets():
    y = np.array([1, 1, 3, 3]) * 1e-9
    model, X = one_tree(quickwood.RandomForestRegressor, np.arange(4), y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("offset", [1e6, 1e8, 1e9, 1e12])
def test_an_offset_does_not_drown_the_targets(offset):
    y = offset + np.array([0, 0, 0, 0, 0, 1, 1, 1.0])
    model, X = one_tree(quickwood.RandomForestRegressor, np.arange(8), y)
    assert_array_equal(model.predict(X), y)
    assert model.estimators_[0].tree_.impurity[0] == pytest.approx(0.234375, rel=1e-12)
