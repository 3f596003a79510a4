"""Seeds, bags and weights."""

import numpy as np
import pytest
import sklearn
import sklearn.ensemble
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from estimators import FORESTS, fitted, output, problem, small, table
from quickwood import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from quickwood.core import Bootstrap, tree_seeds

SEEDS = st.integers(0, 2**32 - 1)
DRAWS_BY_WEIGHT = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 9)


@given(SEEDS, st.sampled_from([1, 2, 3, 64, 65, 1000, 2**31 - 1]), st.integers(1, 2000))
def test_uniform_draws_are_numpys(seed, n_rows, draws):
    expected = np.random.RandomState(seed).randint(0, n_rows, draws)
    assert_array_equal(Bootstrap(n_rows, draws).rows(seed), expected)


@given(SEEDS, st.integers(1, 700), st.integers(1, 2000))
def test_weighted_draws_are_numpys(seed, n_rows, draws):
    rng = np.random.default_rng(seed)
    weights = rng.exponential(size=n_rows) ** 3 * (rng.random(n_rows) < 0.7)
    weights[rng.integers(n_rows)] = 1
    expected = np.random.RandomState(seed).choice(n_rows, draws, p=weights / weights.sum())
    assert_array_equal(Bootstrap(n_rows, draws, weights).rows(seed), expected)


@given(SEEDS, st.integers(0, 700))
def test_tree_seeds_are_numpys(seed, count):
    expected = np.random.RandomState(seed).randint(2**31 - 1, size=count)
    assert_array_equal(tree_seeds(seed, count), expected)


@pytest.mark.parametrize(
    ("parameters", "weighted"),
    [
        ({}, False),
        ({"bootstrap": False}, True),
        ({"max_samples": 50}, False),
        ({"max_samples": 0.5}, False),
        ({"max_samples": 1.5}, True),
        ({"class_weight": "balanced"}, True),
        ({"class_weight": "balanced_subsample"}, True),
        ({"class_weight": {0: 3, 2: 0.5}}, False),
    ],
)
@pytest.mark.parametrize("state", [int, np.random.RandomState])
def test_seeds_and_bags_are_scikit_learns(parameters, weighted, state):
    if (weighted or "class_weight" in parameters) and not DRAWS_BY_WEIGHT:
        pytest.skip("scikit-learn draws by weight since 1.9")
    X, y = problem(RandomForestClassifier())
    weights = np.arange(len(y)) % 4 if weighted else None
    ours, theirs = (
        small(cls, random_state=state(5), **parameters).fit(X, y, sample_weight=weights)
        for cls in (RandomForestClassifier, sklearn.ensemble.RandomForestClassifier)
    )
    assert [tree.random_state for tree in ours] == [tree.random_state for tree in theirs]
    assert_array_equal(ours.estimators_samples_, theirs.estimators_samples_, strict=True)
    for mine, other in zip(ours, theirs, strict=True):
        assert_allclose(mine.tree_.value[0], other.tree_.value[0])
        assert mine.tree_.n_node_samples[0] == other.tree_.n_node_samples[0]


def test_no_random_state_means_numpys_global_one():
    X, y = table()
    np.random.seed(4)  # noqa: NPY002
    first, second = (small(RandomForestRegressor, random_state=None).fit(X, y) for _ in range(2))
    seeded = small(RandomForestRegressor, random_state=4).fit(X, y)
    assert_array_equal(first.predict(X), seeded.predict(X))
    assert (first.predict(X) != second.predict(X)).any()


@pytest.mark.parametrize("cls", FORESTS)
def test_a_member_refitted_on_its_bag_is_the_same_tree(cls):
    forest, X, y = fitted(cls, bootstrap=True, max_features=2)
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        again = clone(member).fit(X, y, sample_weight=np.bincount(rows, minlength=len(y)))
        assert_array_equal(again.tree_.threshold, member.tree_.threshold)
        assert_array_equal(output(again, X), output(member, X))


def test_weights_that_sum_to_one_still_draw_a_share_of_the_rows():
    X, y = table(300)
    weights = np.r_[np.full(200, 1 / 200), np.zeros(100)]
    forest = small(RandomForestRegressor, max_samples=0.5).fit(X, y, sample_weight=weights)
    assert {len(rows) for rows in forest.estimators_samples_} == {100}


def test_editing_the_weights_after_a_fit_does_not_change_the_bags():
    X, y = table()
    weights = np.arange(1.0, len(y) + 1)
    forest = small(RandomForestRegressor).fit(X, y, sample_weight=weights)
    before = forest.estimators_samples_
    weights[:60] = 0
    assert_array_equal(forest.estimators_samples_, before)


def test_a_single_weighted_row_decides_everything():
    x = np.arange(10.0)
    forest = small(RandomForestRegressor).fit(x[:, None], x, sample_weight=np.eye(10)[7])
    assert_array_equal(forest.predict(x[:, None]), np.full(10, 7.0))


@pytest.mark.parametrize("cls", [RandomForestClassifier, DecisionTreeClassifier])
@pytest.mark.parametrize("class_weight", ["balanced", "by label"])
def test_class_weights_work_on_numerals_as_labels(cls, class_weight):
    X, y = table()
    models = [
        small(cls, class_weight={kind(1): 5} if class_weight == "by label" else class_weight).fit(
            X, (y > 2).astype(int).astype(kind)
        )
        for kind in (int, str)
    ]
    assert_array_equal(*(model.predict_proba(X) for model in models))


def test_balancing_ignores_a_class_without_weight():
    model = small(RandomForestClassifier, class_weight="balanced", bootstrap=False)
    X, y = problem(model)
    model.fit(X, y, sample_weight=y != 1)
    assert_allclose(model[0].tree_.value[0, 0], [0.5, 0, 0.5])
    assert_allclose(model[0].tree_.weighted_n_node_samples[0], np.sum(y != 1))


def test_rows_of_no_weight_are_never_drawn():
    y = np.arange(10.0)
    model, X = RandomForestRegressor(20, random_state=0), y[:, None]
    assert_array_equal(model.fit(X, y, np.eye(10)[7]).predict(X), np.full(10, 7))
    with pytest.raises(ValueError, match="weight"):
        model.fit(X, y, np.zeros(10))
