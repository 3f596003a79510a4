"""SHAP values against their definition, against `shap`, and at depths where `shap` fails."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import shap
import sklearn.ensemble
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import quickwood
from estimators import FORESTS, PREDICTORS, fitted, output, small, table
from quickwood import (
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    shap_values,
)
from quickwood._encoding import encoded_sources
from reference.explain import shapley


def total(result):
    return result.base_values + result.values.sum(axis=1)


@settings(max_examples=3 * settings.default.max_examples)
@given(
    seed=st.integers(0, 2**31),
    cls=st.sampled_from(FORESTS),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 5)),
    classes=st.lists(st.integers(1, 6), min_size=1, max_size=3),
    missing=st.sampled_from([0, 0.3]),
    leaf=st.sampled_from([1, 3]),
    variant=st.booleans(),
)
def test_values_are_those_of_all_subsets(seed, cls, shape, classes, missing, leaf, variant):
    rng = np.random.default_rng(seed)
    X, new = rng.integers(-4, 5, (2, *shape)).astype(float)
    X[rng.random(shape) < missing] = new[rng.random(shape) < missing] = np.nan
    y = rng.integers(0, classes, (len(X), len(classes)))
    options = (
        {"voting": "hard"} if hasattr(cls, "predict_proba") else {"criterion": "absolute_error"}
    )
    model = small(cls, n_estimators=2, min_samples_leaf=leaf, **options if variant else {})
    model.fit(X, y if len(classes) > 1 else y[:, 0], rng.exponential(size=len(X)))

    result = shap_values(model, new)
    expected = np.mean([shapley(member.tree_, new) for member in model.to_sklearn()], axis=0)
    assert_allclose(np.atleast_3d(result.values), expected, atol=1e-12)
    first = shap_values(model, new[:1])
    assert_array_equal(first.values, result.values[:1])
    assert_array_equal(first.base_values, result.base_values[:1])
    predicted = output(model, new)
    predicted = np.hstack(predicted) if isinstance(predicted, list) else predicted
    assert_allclose(total(result), predicted, atol=1e-12)


@pytest.mark.parametrize("cls", PREDICTORS)
def test_ordinary_models_agree_with_shap(cls):
    model, X, _ = fitted(cls)
    ours, theirs = shap_values(model, X), shap.TreeExplainer(model.to_sklearn())(X)
    assert_allclose(ours.values, theirs.values, atol=1e-12)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-12)


@pytest.mark.parametrize("n_features", [3, 7, 11, 16, 60])
def test_imported_forests_agree_with_shap_on_long_paths(n_features):
    rng = np.random.default_rng(0)
    X, y = rng.exponential(size=(1500, n_features)), rng.integers(0, 12, 1500)
    theirs = sklearn.ensemble.ExtraTreesClassifier(2, max_depth=24, random_state=0).fit(X, y)
    ours = shap_values(quickwood.from_sklearn(theirs), X[:10])
    assert_allclose(ours.values, shap.TreeExplainer(theirs).shap_values(X[:10]), atol=1e-11)


@pytest.mark.parametrize("depth", [120, 1000])
def test_depth_costs_no_precision(depth):
    X, y = np.vstack([np.eye(depth), np.zeros((depth, depth))]), np.repeat([1.0, 0.0], depth)
    tree = DecisionTreeRegressor(random_state=0).fit(X, y)
    assert tree.get_depth() == depth
    rows = [0, depth - 1, -1]
    result = shap_values(tree, X[rows])
    assert_allclose(total(result), y[rows], rtol=0, atol=1e-12)

    # A row of zeros gets 1 less the product, over unknown features, of the covers on its path.
    # Integrating that by the exact number of points also checks that fewer were enough.
    kept = 1 - 1 / np.arange(2 * depth, depth, -1)
    points, weights = np.polynomial.legendre.leggauss(depth // 2 + 1)
    factors = kept + np.outer((points + 1) / 2, 1 - kept)
    expected = (kept - 1) * (weights / 2 @ (factors.prod(axis=1, keepdims=True) / factors))
    assert_allclose(np.sort(result.values[2]), np.sort(expected), rtol=1e-11)


def test_a_tree_deeper_than_any_stack():
    depth = 60_000
    split = np.arange(2 * depth + 1) % 2 == 0
    split[-1] = False
    nodes = np.arange(len(split))
    cover = np.where(split, depth + 1 - nodes // 2, 1)
    arrays = {
        "left_child": np.where(split, nodes + 1, -1),
        "right_child": np.where(split, nodes + 2, -1),
        "feature": nodes // 2 % 3,
        "threshold": nodes.astype(float),
        "impurity": np.zeros(len(nodes)),
        "n_node_samples": cover,
        "weighted_n_node_samples": cover.astype(float),
        "missing_go_to_left": np.zeros(len(nodes), np.uint8),
        "value": np.sin(nodes).reshape(-1, 1, 1),
    }
    tree = quickwood._core.Forest.from_nodes(arrays, n_features=3)
    X = np.random.default_rng(0).uniform(depth, 3 * depth, (20, 3))
    values, base, _ = quickwood._core.shap_values(tree, X)
    assert_allclose(base + values.sum(axis=(1, 2)), tree.predict(X), atol=1e-9)


@pytest.mark.parametrize("cls", [RandomForestRegressor, RandomForestClassifier])
def test_a_category_or_a_time_is_one_feature(cls):
    rng, (X, y) = np.random.default_rng(0), table(80)
    frame = pd.DataFrame(
        {
            "town": rng.choice(["a", "b", "c", "d", "e", None], 80),
            "size": np.where(X[:, 3] > 1, np.nan, X[:, 0]),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(80), "s"),
        }
    )
    model = small(cls, n_estimators=6).fit(frame, (y + 2 * (frame["town"] == "b")).round() % 3)
    frame.loc[0, "town"] = "unseen"
    result, (encoder, plain) = shap_values(model, frame), model.to_sklearn()
    sources = encoded_sources(model._fitted())
    assert len(sources) > 3
    expected = np.mean([shapley(m.tree_, encoder.transform(frame), sources) for m in plain], axis=0)
    assert_allclose(np.atleast_3d(result.values), expected, atol=1e-12)
    assert_allclose(total(result), output(model, frame), atol=1e-12)
    assert_array_equal(shap_values(model, frame[:2]).values, result.values[:2])


@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_sparse_rows_are_explained_as_dense_ones(container):
    X, y = table(150, 30)
    X[X < 0.8], X[::7, 0] = 0, np.nan
    forest = small(RandomForestRegressor).fit(container(X), y)
    result = shap_values(forest, container(X))
    assert_array_equal(result.values, shap_values(forest, X).values)
    assert_allclose(total(result), forest.predict(X), atol=1e-12)


@pytest.mark.parametrize(
    ("cls", "classes"),
    [(RandomForestRegressor, 99), (RandomForestClassifier, 2), (RandomForestClassifier, 4)],
)
def test_a_row_has_the_same_bits_in_any_company_on_any_threads_and_level(cls, classes, monkeypatch):
    X, y = table(2100, 30)
    X[::3, 0] = np.nan
    forest = small(cls, n_estimators=3, n_jobs=1).fit(X, (5 * y).round() % classes)
    expected = shap_values(forest, X).values
    for n_jobs, level in ((2, ""), (7, ""), (2, "portable"), (1, "avx2")):
        monkeypatch.setenv("QUICKWOOD_SIMD", level)
        try:
            quickwood._core.simd_level()
        except ValueError:
            continue
        forest.set_params(n_jobs=n_jobs)
        for rows in (slice(70, 71), slice(3), slice(5, 30), slice(1000, 1137), slice(None)):
            assert shap_values(forest, X[rows]).values.tobytes() == expected[rows].tobytes()


def test_a_quantile_forest_says_that_it_explains_the_mean():
    model, X, _ = fitted(quickwood.RandomForestQuantileRegressor, min_samples_leaf=5)
    result = shap_values(model, X)
    assert result.explains == "mean prediction"
    assert_allclose(total(result), model.predict(X, quantiles="mean"), atol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("cls", "classes"),
    [(RandomForestRegressor, 99), (RandomForestClassifier, 2), (RandomForestClassifier, 4)],
)
def test_trees_kept_ready_for_single_rows_follow_the_model(cls, classes, container):
    X, y = table()
    X[::3, 0] = np.nan
    model = small(cls, min_samples_leaf=3)
    for change in ({}, {"random_state": 1}, {"warm_start": True, "n_estimators": 11}):
        expected = shap_values(model.set_params(**change).fit(X, y.round() % classes), X)
        for row in range(5):
            alone = shap_values(model, container(X[[row]]))
            assert_array_equal(alone.values, expected.values[[row]])
            assert_array_equal(alone.base_values, expected.base_values[[row]])


def test_many_trees_add_up_in_order():
    model, X, _ = fitted(RandomForestRegressor, n_estimators=300, n_jobs=1)
    alone = shap_values(model, X)
    assert_allclose(total(alone), model.predict(X), atol=1e-12)
    assert_array_equal(shap_values(model.set_params(n_jobs=3), X).values, alone.values)


def test_a_result_too_large_for_memory_is_refused():
    X = scipy.sparse.eye(30, 1_000_000, format="csr")
    tree = DecisionTreeRegressor(max_depth=2).fit(X, np.arange(30))
    with pytest.raises(MemoryError, match=r"SHAP values need at least 8000\.00 GB"):
        shap_values(tree, scipy.sparse.csr_array((1_000_000, 1_000_000)))


def test_bad_arguments_name_their_cause():
    model, X, y = fitted(RandomForestRegressor)
    with pytest.raises(ValueError, match="3 features"):
        shap_values(model, X[:, :3])
    with pytest.raises(ValueError, match="infinity"):
        shap_values(model, X + np.inf)
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match=r"column 2 \('c'\)"):
        shap_values(small(RandomForestRegressor).fit(frame, y), frame.assign(c=np.inf))
    with pytest.raises(NotFittedError):
        shap_values(RandomForestRegressor(), X)
    with pytest.raises(TypeError, match="from_sklearn"):
        shap_values(model.to_sklearn(), X)
    with pytest.raises(TypeError, match="embedding"):
        shap_values(small(quickwood.RandomTreesEmbedding).fit(X, y), X)


def test_the_progress_bar_counts_rows(capsys):
    model, X, _ = fitted(RandomForestRegressor)
    shap_values(model, X, verbose=1)
    assert "120/120" in capsys.readouterr().err
