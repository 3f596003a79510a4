"""Inputs on which other tree libraries have gone wrong, each with its right result."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from quickwood import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor


def one_tree(cls, x, y):
    X = x if isinstance(x, pd.DataFrame) else np.asarray(x)[:, None]
    return cls(1, bootstrap=False, max_features=None, random_state=0).fit(X, y), X


def assert_separated(x, y, cls=RandomForestClassifier):
    model, X = one_tree(cls, x, y)
    assert_array_equal(model.predict_proba(X)[:, 1], y)


def test_large_integers():
    assert_separated([20250311, 20250312, 20250313, 20250314], [0, 1, 0, 1])
    assert_separated(1_750_000_000 + np.arange(40), np.arange(40) >= 20)


def test_tiny_features():
    assert_separated(np.arange(6) * 1e-9, [0, 0, 0, 1, 1, 1])


def test_tiny_targets():
    y = np.array([1, 1, 3, 3]) * 1e-9
    model, X = one_tree(RandomForestRegressor, np.arange(4), y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("offset", [1e6, 1e8, 1e9, 1e12])
def test_an_offset_does_not_drown_the_targets(offset):
    y = offset + np.array([0, 0, 0, 0, 0, 1, 1, 1.0])
    model, X = one_tree(RandomForestRegressor, np.arange(8), y)
    assert_array_equal(model.predict(X), y)
    assert model.estimators_[0].tree_.impurity[0] == pytest.approx(0.234375, rel=1e-12)


def test_midpoints_do_not_overflow():
    assert_separated(np.float32([2e38, 3e38]), [0, 1])
    assert_separated([1e308, 1.6e308], [0, 1])


def test_rows_of_no_weight_are_never_drawn():
    y = np.arange(10.0)
    model, X = RandomForestRegressor(20, random_state=0), y[:, None]
    assert_array_equal(model.fit(X, y, np.eye(10)[7]).predict(X), np.full(10, 7))
    with pytest.raises(ValueError, match="weight"):
        model.fit(X, y, np.zeros(10))


@pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesClassifier])
def test_one_value_and_missing_ones(cls):
    assert_separated([7, 7, np.nan, np.nan, np.nan, 7], [0, 0, 1, 1, 1, 0], cls)


@pytest.mark.parametrize(
    ("levels", "new"), [(["clay", "loam", "sand"], "silt"), ([10, 20, 30], 99)]
)
def test_levels_do_not_depend_on_the_batch(levels, new):
    def soils(values):
        return pd.DataFrame({"x": pd.Categorical(values)})

    model, _ = one_tree(RandomForestRegressor, soils(levels * 4), [1, 5, 9] * 4)
    assert model.predict(soils(levels[2:])).tolist() == [9]
    # An unseen level follows most of the rows, not its neighbour in value.
    model, _ = one_tree(RandomForestRegressor, soils(levels + levels[1:2] * 9), [1, 5, 9] + [5] * 9)
    assert model.predict(soils([new])).tolist() == [5]


def read_only(X):
    for array in (X.data, X.indices, X.indptr) if scipy.sparse.issparse(X) else (X,):
        array.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, lambda X: X.astype(">f8"), scipy.sparse.csc_array]
)
@pytest.mark.parametrize("missing", [False, True])
def test_read_only_and_strided_arrays(form, missing):
    X = np.random.default_rng(0).random((60, 6))[::-2, ::2]
    y = X[:, 0] > 0.5
    if missing:
        X, y = np.float32([1, 2, np.nan, 8, 9, np.nan])[:, None], [0, 0, 1, 1, 1, 1]

    def shares(X):
        return RandomForestClassifier(5, random_state=0).fit(X, y).predict_proba(X)

    assert_array_equal(shares(read_only(form(X))), shares(X.copy()))


@pytest.mark.parametrize("n_rows", [20_000, 80_000])
def test_many_repeats_of_few_values(n_rows):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 3, n_rows), rng.integers(0, 2, n_rows)
    model, _ = one_tree(RandomForestClassifier, x, y)
    assert model.estimators_[0].get_n_leaves() == 3
    shares = np.bincount(x, y) / np.bincount(x)
    assert_allclose(model.predict_proba([[0], [1], [2]])[:, 1], shares)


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


def test_threads_change_no_bit():
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 3)), rng.random(200)
    models = (RandomForestRegressor(30, n_jobs=n, random_state=0).fit(X, y) for n in (1, 2, 3, 8))
    assert len({model.predict(np.tile(X, (50, 1))).tobytes() for model in models}) == 1


def test_probabilities_sum_to_one_and_agree_with_the_labels():
    X, y = np.random.default_rng(0).random((500, 4)).astype(np.float32), np.arange(500) % 7
    model = RandomForestClassifier(20, min_samples_leaf=5, random_state=0).fit(X, y)
    # The reported drift showed only in large batches.
    for rows in (X[:1], X, np.tile(X, (400, 1))):
        shares = model.predict_proba(rows)
        assert_allclose(shares.sum(axis=1), 1, rtol=0, atol=1e-12)
        assert_array_equal(model.predict(rows), shares.argmax(axis=1))
