"""Numbers keep what distinguishes them, and ordinary ones are only cast."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import make_friedman1

from estimators import assert_separated, small
from quickwood import (
    DecisionTreeRegressor,
    ExtraTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    oob_curve,
)
from quickwood.core import Forest

TREES = [DecisionTreeRegressor, ExtraTreeRegressor]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([20250311, 20250312, 20250313, 20250314], [0, 1, 0, 1]),
        (1_750_000_000 + np.arange(40), np.arange(40) >= 20),
        (1_750_000_000.0 + np.arange(40) / 1000, np.arange(40) % 2),
        (np.arange(6) * 1e-9, [0, 0, 0, 1, 1, 1]),
        (np.arange(6) * 1e-300, [0, 1, 0, 1, 0, 1]),
        (np.float32([2e38, 3e38]), [0, 1]),
        ([1e308, 1.6e308], [0, 1]),
        ([-1.7e308, 1, 2, 1.7e308], [0, 1, 0, 1]),
        (np.uint64([0, 2**64 - 2, 2**64 - 1]), [0, 1, 0]),
        (np.int64([-(2**63), 1 - 2**63, 2**63 - 2, 2**63 - 1]), [0, 1, 0, 1]),
        ([7, 7, np.nan, np.nan, np.nan, 7], [0, 0, 1, 1, 1, 0]),
        ([1e300, 1e300, np.nan], [0, 0, 1]),
    ],
)
@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_columns_that_float32_would_lose_are_split(x, y, container):
    X = container(np.array(x)[:, None])
    model = RandomForestClassifier(1, bootstrap=False, max_features=None, random_state=0).fit(X, y)
    assert_array_equal(model.predict_proba(X)[:, 1], y)


def clusters(centres):
    """Up to three runs of neighbouring integers, anywhere in a type's range."""
    runs = st.lists(
        st.tuples(centres, st.sets(st.integers(0, 300), min_size=1)), min_size=1, max_size=3
    )
    return runs.map(
        lambda runs: sorted({centre + step for centre, steps in runs for step in steps})
    )


@pytest.mark.parametrize("cls", TREES)
@given(
    x=clusters(st.integers(-(2**63), 2**63 - 301)).map(np.int64)
    | clusters(st.integers(0, 2**64 - 301)).map(np.uint64)
    | st.builds(
        lambda x, power: np.ldexp(x, power), clusters(st.just(2**40)), st.integers(-1070, 980)
    )
)
def test_a_full_tree_tells_all_values_apart_after_a_round_trip(cls, x):
    X, y = x[:, None], np.arange(len(x))
    forest = cls(random_state=0).fit(X, y)._forest
    assert_array_equal(Forest.from_bytes(forest.to_bytes()).predict(X), y)


@pytest.mark.parametrize("far", [[], [2**62]])
def test_new_values_go_to_the_nearer_neighbour(far):
    x = np.array([0, 10, 20, 30, *far]) + 2**60
    tree = DecisionTreeRegressor().fit(x[:, None], np.arange(len(x)))
    new = np.array([-99, 4, 6, 14, 16, 24, 26, 99]) + 2**60
    assert tree.predict(new[:, None]).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("cls", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-9, 0), (1e-60, 0), (1e200, 0), (1, 1e6), (1e-3, 1e9), (3600, 1.75e9)]
)
def test_units_and_offsets_leave_accuracy_alone(cls, scale, offset):
    X, y = make_friedman1(3000, 5, noise=0.5, random_state=0)

    def score(X):
        return cls(20, random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])

    assert score(X * scale + offset) == pytest.approx(score(X), abs=0.005)


def is_encoded(X):
    return Forest.fit(X, np.zeros(X.shape[0]), seeds=[0]).is_encoded


def test_chance_collisions_and_rounding_noise_are_ordinary():
    rng, n = np.random.default_rng(0), 1_000_000
    uniform = rng.random(n)
    assert len(np.unique(uniform.astype(np.float32))) < 0.99 * n
    cents = rng.integers(0, 500, (2, n)) / 100
    columns = [
        uniform,
        1e9 * uniform,
        rng.normal(100, 15, n),
        rng.lognormal(15, 2, n),
        cents.sum(0),
    ]
    assert not is_encoded(np.column_stack(columns))
    assert not is_encoded(rng.normal(size=(60, 20_000)))
    assert not is_encoded(np.array([[3], [50_000_001], [2**62 + 1]]))


def test_one_merged_pair_of_integers_among_many_is_enough():
    assert is_encoded(np.r_[np.arange(20_000), 2**24, 2**24 + 1][:, None])


def two_bursts(n_rows):
    rng = np.random.default_rng(0)
    return (1_750_000_000 * 10**9 + rng.integers(0, 2, n_rows) * 10**16 + rng.permutation(n_rows))[
        :, None
    ]


def test_the_model_keeps_only_the_cuts_that_it_uses():
    X = two_bursts(20_000)
    y = X[:, 0] % 10**6 > 7000
    forest = Forest.fit(X, y, seeds=[0], bootstrap=False)
    assert_array_equal(forest.predict(X), y)
    assert len(forest.encoding[0]["cuts"]) <= 4


def test_a_lossy_type_is_refused_and_a_lossless_one_is_the_same():
    X, y = 1_750_000_000 + np.arange(40)[:, None], np.arange(40)
    tree = DecisionTreeRegressor().fit(X, y)
    for dtype in (np.int32, np.uint64, np.float64):
        assert_array_equal(tree.predict(X.astype(dtype)), y)
    with pytest.raises(ValueError, match="column 0 of X is float32"):
        tree.predict(X.astype(np.float32))
    with pytest.raises(ValueError, match="infinity"):
        tree.predict([[np.inf]])
    with pytest.raises(ValueError, match="column 0 of X is float64"):
        tree.fit(two_bursts(40), y).predict(two_bursts(40).astype(float))


@pytest.mark.parametrize("cls", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_sparse_and_dense_give_one_model(cls, container, dtype):
    rng = np.random.default_rng(0)
    X = (rng.integers(1, 50, (400, 60)) + 10**12 * (np.arange(60) % 2)).astype(dtype)
    X[:, 2:] *= rng.random((400, 58)) < 0.03
    y = X[:, 1] % 7 + X[:, 3] % 5
    new = np.r_[X[300:], np.zeros((1, 60), dtype)]
    expected = small(cls).fit(X[:300], y[:300]).predict(new)
    model = small(cls).fit(container(X[:300]), y[:300])
    assert model._forest.is_encoded
    assert_array_equal(model.predict(container(new)), expected)
    assert_array_equal(model.predict(new), expected)


def test_sparse_zeros_stay_implicit():
    rows = 100_000
    stamps = 1_750_000_000 + np.arange(rows)
    X = scipy.sparse.csr_array((stamps, np.arange(rows) % 2, np.arange(rows + 1)), (rows, 200_000))
    y = stamps > 1_750_050_001
    assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(X), y)


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("start", [1_750_000_000, 2**62])
def test_the_training_table_is_recognised_by_what_the_trees_see(container, start):
    rng = np.random.default_rng(0)
    X, y = np.column_stack([start + np.arange(40), rng.integers(0, 9, 40)]), rng.random(40)
    X[0] = 0
    model = RandomForestRegressor(20, oob_score=True, warm_start=True).fit(container(X), y)
    for same in (X.astype(np.uint64), scipy.sparse.csc_array(X), X.astype(object)):
        oob_curve(model, same, y)
    edited = X.copy()
    edited[[1, 2], 0] = X[[2, 1], 0]
    assert_array_equal(edited.astype(np.float32), X.astype(np.float32))
    with pytest.raises(ValueError, match="fingerprint"):
        oob_curve(model, container(edited), y)
    with pytest.raises(ValueError, match="warm_start needs the X"):
        model.set_params(n_estimators=25).fit(container(edited), y)
    oob_curve(model.fit(container(X), y), X, y)


def test_ordinary_columns_of_the_training_table_may_come_as_float32():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"stamp": 1_750_000_000 + np.arange(40), "x": rng.random(40)})
    model = RandomForestRegressor(20).fit(X, X["x"])
    oob_curve(model, X.astype({"stamp": float, "x": np.float32}), X["x"])


def test_large_integers():
    assert_separated([20250311, 20250312, 20250313, 20250314], [0, 1, 0, 1])
    assert_separated(1_750_000_000 + np.arange(40), np.arange(40) >= 20)


def test_tiny_features():
    assert_separated(np.arange(6) * 1e-9, [0, 0, 0, 1, 1, 1])


def test_midpoints_do_not_overflow():
    assert_separated(np.float32([2e38, 3e38]), [0, 1])
    assert_separated([1e308, 1.6e308], [0, 1])
