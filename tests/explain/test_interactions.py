"""SHAP interaction values against their definition, against `shap`, and on very deep trees."""

import numpy as np
import pytest
import scipy.sparse
import shap
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from estimators import FORESTS, PREDICTORS, fitted, kinds_of_table, small
from quickwood import DecisionTreeRegressor, RandomForestRegressor, shap_values
from quickwood._encoding import encoded_sources
from reference.explain import interactions


def pairs(model, X):
    return shap_values(model, X, interactions=True).interaction_values


@given(
    seed=st.integers(0, 2**31),
    cls=st.sampled_from(FORESTS),
    shape=st.tuples(st.integers(1, 80), st.integers(1, 5)),
    classes=st.lists(st.integers(1, 4), min_size=1, max_size=2),
    missing=st.sampled_from([0, 0.3]),
)
def test_values_are_those_of_all_subsets(seed, cls, shape, classes, missing):
    rng = np.random.default_rng(seed)
    X, new = rng.integers(-4, 5, (2, *shape)).astype(float)
    X[rng.random(shape) < missing] = new[rng.random(shape) < missing] = np.nan
    y = rng.integers(0, classes, (len(X), len(classes)))
    model = small(cls, n_estimators=2)
    model.fit(X, y if len(classes) > 1 else y[:, 0], rng.exponential(size=len(X)))

    result = shap_values(model, new, interactions=True)
    expected = np.mean([interactions(member.tree_, new) for member in model.to_sklearn()], axis=0)
    assert_allclose(result.interaction_values.reshape(expected.shape), expected, atol=1e-12)
    assert_array_equal(result.values, shap_values(model, new).values)
    assert_array_equal(pairs(model, new[-1:]), result.interaction_values[-1:])


@pytest.mark.parametrize("cls", PREDICTORS)
def test_ordinary_models_agree_with_shap(cls):
    model, X, _ = fitted(cls)
    expected = shap.TreeExplainer(model.to_sklearn()).shap_interaction_values(X)
    assert_allclose(pairs(model, X), expected, atol=1e-12)


def test_paths_that_need_several_passes_agree_with_shap():
    rng = np.random.default_rng(0)
    X, y = rng.random((400, 40)) < 0.05, rng.normal(size=400)
    tree = DecisionTreeRegressor(max_depth=20, random_state=0).fit(X, y)
    assert tree.get_depth() == 20
    expected = shap.TreeExplainer(tree.to_sklearn()).shap_interaction_values(X[:9] * 1.0)
    assert_allclose(pairs(tree, X[:9]), expected, atol=1e-11)


def test_a_category_is_one_feature():
    tables, y = kinds_of_table()
    model = small(RandomForestRegressor, n_estimators=3).fit(X := tables["frame"], y)
    exported = model.to_sklearn()
    encoded, sources = exported["encode"].transform(X[:20]), encoded_sources(model._fitted())
    trees = [interactions(tree.tree_, np.asarray(encoded), sources) for tree in exported["model"]]
    assert_allclose(pairs(model, X[:20]), np.mean(trees, axis=0)[..., 0], atol=1e-12)


def test_depth_costs_no_precision():
    depth = 150
    X, y = np.vstack([np.eye(depth), np.zeros((depth, depth))]), np.repeat([1.0, 0.0], depth)
    tree = DecisionTreeRegressor(random_state=0).fit(X, y)
    assert tree.get_depth() == depth
    # A row of zeros is expected to get 1 less a product with a factor for each feature on its path.
    kept = 1 - 1 / np.arange(2 * depth, depth, -1)
    points, weights = np.polynomial.legendre.leggauss(depth)
    factors = (1 + points[:, None]) / 2 * (1 - kept) + kept
    slopes = (1 - kept) / factors
    expected = -np.einsum("q,qi,qj->ij", weights / 4 * factors.prod(axis=1), slopes, slopes)
    path = tree.tree_.feature[tree.tree_.feature >= 0]
    found, apart = pairs(tree, X[-1:])[0][np.ix_(path, path)], ~np.eye(depth, dtype=bool)
    assert_allclose(found[apart], expected[apart], rtol=1e-11)
    assert found.sum() == pytest.approx(-0.5, abs=1e-12)


def test_threads_layout_and_instruction_set_change_no_bit(monkeypatch):
    model, X, _ = fitted(FORESTS[0], n_jobs=1)
    X = np.tile(X * (X > -0.5), (10, 1))
    expected = pairs(model, X)
    assert_array_equal(pairs(model.set_params(n_jobs=3), scipy.sparse.csr_array(X)), expected)
    monkeypatch.setenv("QUICKWOOD_SIMD", "portable")
    assert_array_equal(pairs(model, X), expected)


def test_a_result_that_cannot_fit_is_refused():
    X = scipy.sparse.eye(200, 300_000, format="csr")
    model = small(RandomForestRegressor, max_depth=2).fit(X, np.arange(200))
    with pytest.raises(MemoryError, match="SHAP values need"):
        pairs(model, X)
