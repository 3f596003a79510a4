"""The quantile regressors and their intervals."""

import pickle
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from estimators import fitted, kinds_of_table, small, table, tree_counts
from quickwood import (
    ExtraTreesQuantileRegressor,
    GridSearchOOB,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    _core,
    merge,
    shap_values,
)
from quickwood._fit.data import training_rows
from quickwood.core import Forest
from reference import distribution

BOTH = [RandomForestQuantileRegressor, ExtraTreesQuantileRegressor]
LEVELS = [0.9, 0, 0.05, 0.25, 0.5, 1 / 3, 0.5, 1]
TABLES, NUMBERS = kinds_of_table()
WEIGHTS = np.arange(200) % 5 / 3


def covered(ends, y):
    return ((ends[..., 0] <= y) & (y <= ends[..., 1])).mean(axis=0)


def reference_weights(forest, X, X_new, sample_weight=None, groups=None):
    drawn = tree_counts(forest, X.shape[0]).astype(float)
    if sample_weight is not None and (groups is not None or not forest.bootstrap):
        drawn *= sample_weight
    return distribution.meinshausen_weights(forest.apply(X_new), forest.apply(X), drawn)


@pytest.mark.parametrize("cls", BOTH)
@pytest.mark.parametrize("y", [NUMBERS, np.round(NUMBERS)], ids=["distinct", "tied"])
@pytest.mark.parametrize(
    ("parameters", "fit"),
    [
        ({}, {}),
        ({"n_estimators": 40, "min_samples_leaf": 4}, {}),
        ({"max_depth": 2, "criterion": "absolute_error"}, {"sample_weight": WEIGHTS}),
        ({"ccp_alpha": 0.05, "bootstrap": False}, {"sample_weight": WEIGHTS}),
        ({"max_leaf_nodes": 30}, {"sample_weight": WEIGHTS, "groups": np.arange(200) // 4}),
    ],
)
def test_quantiles_equal_the_reference(cls, y, parameters, fit):
    X, (X_new, _) = TABLES["nan"], table(50, seed=1)
    forest = pickle.loads(pickle.dumps(small(cls, **parameters).fit(X, y, **fit)))
    expected = distribution.quantiles(reference_weights(forest, X, X_new, **fit), y, LEVELS)
    assert_array_equal(forest.predict(X_new, LEVELS), expected)
    assert_array_equal(forest.predict(X_new), expected[:, 4], strict=True)


def test_each_output_has_its_own_distribution():
    X, y = TABLES["sparse"], np.c_[NUMBERS, NUMBERS > 0]
    forest = small(RandomForestQuantileRegressor, min_samples_leaf=3).fit(X, y)
    weights = reference_weights(forest, X, X)
    expected = np.stack([distribution.quantiles(weights, column, LEVELS) for column in y.T], 1)
    assert_array_equal(forest.predict(X, LEVELS), expected, strict=True)
    assert forest.predict(X).shape == (200, 2)
    assert forest.predict_interval(X).shape == (200, 2, 2)

    mean, below, above, n_trees = _core.predict_spread(forest._fitted(), X).T
    assert_allclose(mean.T, weights @ y, atol=1e-12)
    offsets = y.T[:, None, :] - mean[..., None]
    assert_allclose(below, (weights * offsets.clip(None, 0) ** 2).sum(2), atol=1e-12)
    assert_allclose(above, (weights * offsets.clip(0) ** 2).sum(2), atol=1e-12)
    assert (n_trees == 8).all()


@pytest.mark.parametrize("levels", [[0.5], [0], [1], [0.03], LEVELS])
@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize(
    "parameters",
    [{"max_depth": 1, "max_features": 1}, {"max_depth": 4}, {"max_depth": 1, "bootstrap": False}],
)
def test_quantiles_of_large_leaves_equal_the_reference(parameters, decimals, levels):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 2, (1500, 2)), rng.random(1500)]
    y = np.round(5 * X[:, 0] + 9 * X[:, 2] + 4 * rng.standard_t(2, 1500), decimals)
    weights = np.exp(3 * rng.normal(size=1500)) if "bootstrap" in parameters else None
    forest = small(ExtraTreesQuantileRegressor, **parameters).fit(X, y, weights)
    forest = pickle.loads(pickle.dumps(forest))
    shares = reference_weights(forest, X, X[:60], weights)
    found = forest.predict(X[:60], levels).reshape(60, -1)
    assert_array_equal(found, distribution.quantiles(shares, y, levels))


@pytest.mark.parametrize("kind", TABLES)
def test_the_trees_are_the_plain_regressors_and_hold_their_own_rows(kind):
    X, groups = TABLES[kind], np.arange(200) // 2
    ours, plain = (
        small(cls, n_estimators=30, min_samples_leaf=4).fit(X, NUMBERS, groups=groups)
        for cls in (RandomForestQuantileRegressor, RandomForestRegressor)
    )
    assert_array_equal(ours.predict(X, "mean"), plain.predict(X))
    # Had a row been routed to another leaf than it was grown in, the two means would differ.
    grid = (np.arange(4000) + 0.5) / 4000
    assert_allclose(ours.predict(X, grid).mean(axis=1), plain.predict(X), atol=0.005)


@pytest.mark.parametrize("kind", TABLES)
def test_results_do_not_depend_on_batches_threads_pickling_or_warm_starts(kind):
    X = TABLES[kind]
    whole = small(ExtraTreesQuantileRegressor, n_estimators=60, min_samples_leaf=2, n_jobs=2)
    warm = clone(whole).set_params(n_estimators=7, warm_start=True, n_jobs=1).fit(X, NUMBERS)
    warm = pickle.loads(pickle.dumps(warm.set_params(n_estimators=60).fit(X, NUMBERS)))
    whole.fit(X, NUMBERS)
    for method, argument in [("predict", LEVELS), ("predict_interval", 0.8)]:
        parts = [getattr(warm, method)(rows, argument) for rows in (X[:1], X[1:70], X[70:])]
        assert_array_equal(np.concatenate(parts), getattr(whole, method)(X, argument))


@pytest.mark.parametrize("quantiles", [0.9, [0.2], LEVELS, "mean"])
def test_predict_uses_the_default_quantiles(quantiles):
    forest, X, _ = fitted(RandomForestQuantileRegressor, min_samples_leaf=3)
    other, _, _ = fitted(type(forest), min_samples_leaf=3, default_quantiles=quantiles)
    assert_array_equal(other.predict(X), forest.predict(X, quantiles), strict=True)
    assert_array_equal(other.predict(X, 0.5), forest.predict(X), strict=True)


def test_several_default_quantiles_have_no_score():
    forest, X, y = fitted(RandomForestQuantileRegressor, default_quantiles=[0.1, 0.9])
    with pytest.raises(ValueError, match="score judges one prediction"):
        forest.score(X, y)
    with pytest.raises(ValueError, match="oob_score judges one prediction"):
        forest.set_params(oob_score=True).fit(X, y)


@pytest.mark.parametrize("parameters", [{}, {"min_samples_leaf": 5}, {"max_depth": 1}])
def test_out_of_bag_quantiles_equal_the_reference(parameters):
    X = TABLES["nan"]
    forest = small(RandomForestQuantileRegressor, default_quantiles=LEVELS, **parameters)
    found = forest._predict_oob(training_rows(forest.fit(X, NUMBERS), X, NUMBERS))
    leaves, drawn = forest.apply(X), tree_counts(forest, 200).astype(float)
    assert 0 < (drawn > 0).all(axis=0).sum() < 20
    for row, trees in enumerate(drawn.T == 0):
        expected = np.full((1, len(LEVELS)), np.nan)
        if trees.any():
            own = leaves[:, trees]
            weights = distribution.meinshausen_weights(own[[row]], own, drawn[trees])
            expected = distribution.quantiles(weights, NUMBERS, LEVELS)
        assert_array_equal(found[row], expected[0])


def fanning(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 3 * X[:, 1] + (0.1 + X[:, 0]) * rng.normal(size=n_rows)


@pytest.mark.parametrize("cls", BOTH)
@pytest.mark.parametrize(("n_trees", "leaf"), [(10, 1), (60, 1), (20, 20)])
def test_intervals_cover_what_they_say_and_widen_with_noise(cls, n_trees, leaf):
    forest = small(cls, n_estimators=n_trees, min_samples_leaf=leaf).fit(*fanning(4000, 0))
    X, y = fanning(6000, 1)
    inner, outer = forest.predict_interval(X, 0.8), forest.predict_interval(X)
    assert covered(inner, y) == pytest.approx(0.8, abs=0.03)
    assert covered(outer, y) == pytest.approx(0.9, abs=0.02)
    assert (np.diff(np.c_[outer[:, 0], inner, outer[:, 1]]) >= 0).all()
    widths = np.diff(outer)[:, 0]
    assert widths[X[:, 0] > 0.8].mean() > 1.4 * widths[X[:, 0] < 0.2].mean()


def test_intervals_hold_for_new_groups_only_if_groups_are_given():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.random((2400, 3)), 5, axis=0)
    y = X[:, 0] + np.repeat(rng.normal(size=2400), 5) + rng.normal(0, 0.1, len(X))
    forest = small(RandomForestQuantileRegressor, n_estimators=40)
    for groups, low, high in [(None, 0, 0.8), (np.arange(4000) // 5, 0.87, 0.93)]:
        ends = forest.fit(X[:4000], y[:4000], groups=groups).predict_interval(X[4000:])
        assert low < covered(ends, y[4000:]) < high


def test_rows_without_weight_do_not_widen_intervals():
    X, y = fanning(2000, 0)
    junk = np.arange(2000) % 4 == 0
    forest = small(RandomForestQuantileRegressor, n_estimators=40).fit(X, y + 100 * junk, ~junk)
    X, y = fanning(4000, 1)
    assert covered(forest.predict_interval(X), y) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("name", ["california", "protein", "flights"])
def test_intervals_cover_real_data_and_are_narrower_than_quantiles_that_do(datasets, name):
    X, y = datasets(name)
    X, X_new, y, y_new = train_test_split(X, y, train_size=12_000, test_size=8000, random_state=0)
    forest = small(RandomForestQuantileRegressor, n_estimators=60).fit(X, y)
    ends, y_new = forest.predict_interval(X_new), y_new.to_numpy()
    assert 0.88 < covered(ends, y_new) < 0.92
    tails = np.arange(0.005, 0.15, 0.01)
    rivals = (
        forest.predict(X_new, np.r_[tails, 1 - tails]).reshape(-1, 2, len(tails)).swapaxes(1, 2)
    )
    as_good = covered(rivals, y_new[:, None]) >= covered(ends, y_new)
    assert np.diff(ends).mean() < np.diff(rivals)[:, as_good].mean(axis=0).min()


@pytest.mark.filterwarnings("error")
def test_constant_targets_have_intervals_of_no_width():
    X, _ = table()
    forest = small(RandomForestQuantileRegressor).fit(X, np.full(120, 0.1))
    assert_array_equal(forest.predict_interval(X), 0.1)


def test_a_search_passes_quantiles_and_intervals_on():
    X, y = table()
    search = GridSearchOOB(small(RandomForestQuantileRegressor), {"max_depth": [2, 5]}).fit(X, y)
    best = small(RandomForestQuantileRegressor, **search.best_params_).fit(X, y)
    assert_array_equal(search.predict(X, quantiles=LEVELS), best.predict(X, LEVELS))
    assert_array_equal(search.predict_interval(X, 0.5), best.predict_interval(X, 0.5))


def test_merged_forests_have_quantiles_but_no_intervals():
    X, y = table()
    parts = [
        small(RandomForestQuantileRegressor, min_samples_leaf=3).fit(X[rows], y[rows])
        for rows in (slice(60), slice(60, None))
    ]
    weights = np.c_[reference_weights(parts[0], X[:60], X), reference_weights(parts[1], X[60:], X)]
    assert_array_equal(
        merge(parts).predict(X, LEVELS), distribution.quantiles(weights / 2, y, LEVELS)
    )
    with pytest.raises(ValueError, match="not known"):
        merge(parts).predict_interval(X)


def test_shap_values_explain_the_mean():
    forest, X, _ = fitted(RandomForestQuantileRegressor, min_samples_leaf=3)
    explained = shap_values(forest, X)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, forest.predict(X, "mean"))


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_intervals_follow_the_units_of_the_target(scale, offset):
    X, y = table()
    plain, moved = (
        small(RandomForestQuantileRegressor, max_depth=2).fit(X, target).predict_interval(X)
        for target in (y, y * scale + offset)
    )
    assert_allclose((moved - offset) / scale, plain, atol=1e-5)


def test_what_cannot_be_answered_is_refused():
    forest, X, y = fitted(RandomForestQuantileRegressor)
    for quantiles in (1.5, [0.5, np.nan], [], "median", [[0.5]], True):
        with pytest.raises(ValueError, match="quantiles must be"):
            forest.predict(X, quantiles)
        with pytest.raises(ValueError, match="'default_quantiles' parameter"):
            clone(forest).set_params(default_quantiles=quantiles).fit(X, y)
    for coverage in (0, 1, 90, "0.9", np.nan, 0.999):
        with pytest.raises(ValueError, match="coverage"):
            forest.predict_interval(X, coverage)
    with pytest.raises(ValueError, match="bootstrap=False"):
        clone(forest).set_params(bootstrap=False).fit(X, y).predict_interval(X)
    with pytest.raises(ValueError, match="warm-started on other data"):
        forest.set_params(warm_start=True, n_estimators=9).fit(X, -y).predict_interval(X)
    with pytest.raises(ValueError, match="monotonic_cst"):
        fitted(RandomForestQuantileRegressor, monotonic_cst=[1, 0, 0, 0])
    with pytest.raises(TypeError, match="cannot be exported"):
        forest.to_sklearn()
    with pytest.raises(ValueError, match="leaves' targets"):
        Forest.fit(X, y).predict_quantiles(X, [0.5])


def test_fully_grown_trees_need_no_room_for_their_targets():
    ours, plain = (fitted(cls)[0] for cls in (RandomForestQuantileRegressor, RandomForestRegressor))
    assert len(ours._fitted().to_bytes()) < len(plain._fitted().to_bytes()) + 50


def test_damaged_targets_in_a_file_are_refused_or_harmless():
    forest, X, _ = fitted(RandomForestQuantileRegressor, n_estimators=2, min_samples_leaf=20)
    data, refused = forest._fitted().to_bytes()[:-4], 0
    for place in range(data.index(b"leaf_targets") + 20, len(data)):
        damaged = data[:place] + bytes([data[place] ^ 0x7F]) + data[place + 1 :]
        try:
            loaded = Forest.from_bytes(damaged + struct.pack("<I", zlib.crc32(damaged)))
        except ValueError:
            refused += 1
        else:
            assert np.isfinite(loaded.predict_quantiles(X[:5], LEVELS)).all()
    assert refused > 100


@parametrize_with_checks([small(cls) for cls in BOTH])
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__.startswith("check_sample_weight_equivalence"):
        pytest.skip("a weighted draw is not a repeated row, though the medians may agree")
    check(estimator)
