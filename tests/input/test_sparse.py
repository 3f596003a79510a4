"""Sparse X gives the model and the predictions of its dense copy, and is never made dense."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

from estimators import FORESTS, output, small
from quickwood import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor, _core
from reference.tree import ARRAYS


def mostly_zeros(density=0.04, missing=False, shape=(600, 60)):
    """Signed values with many ties, empty rows, an empty and a full column; and a target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape).round(1)
    y = np.abs(X[:, :20].sum(axis=1))
    if missing:
        X[rng.random(shape) < 0.2] = np.nan
    X[:, 2:][rng.random(shape)[:, 2:] > density] = 0
    X[:, 0] = X[::50] = 0
    return X, y


def assert_same_trees(found, expected):
    for a, b in zip(found, expected, strict=True):
        for name in ARRAYS:
            assert_array_equal(getattr(a.tree_, name), getattr(b.tree_, name), err_msg=name)


def assert_same_as_dense(sparse, dense, y):
    found, expected = (small(RandomForestRegressor).fit(X, y) for X in (sparse, dense))
    assert_same_trees(found, expected)
    assert_array_equal(found.predict(sparse), expected.predict(dense))


@pytest.mark.parametrize("cls", FORESTS)
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("density", [0.04, 0.5])
@pytest.mark.parametrize("max_features", [1, "sqrt", None])
def test_every_output_is_the_dense_one(cls, missing, density, max_features):
    X, y = mostly_zeros(density, missing)
    options = {"n_estimators": 30, "bootstrap": True, "oob_score": True, "n_jobs": 2}
    found, expected = (small(cls, max_features=max_features, **options) for _ in range(2))
    y = y.astype(int) % 3 if is_classifier(found) else y
    found.fit(scipy.sparse.csc_array(X), y)
    expected.fit(X, y)
    assert_same_trees(found, expected)
    assert found.oob_score_ == expected.oob_score_
    for rows in (-X, X[:41], X[7:8], X[:1]):
        sparse = scipy.sparse.csr_array(rows)
        assert_array_equal(output(found, sparse), output(expected, rows))
        assert_array_equal(found.apply(sparse), expected.apply(rows))
        assert (found.decision_path(sparse)[0] != expected.decision_path(rows)[0]).nnz == 0


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "absolute_error"},
        {"criterion": "poisson"},
        {"max_depth": 6, "min_samples_split": 9, "min_samples_leaf": 3},
        {"min_weight_fraction_leaf": 0.01, "bootstrap": False},
        {"min_impurity_decrease": 0.01, "ccp_alpha": 0.02},
        {"max_leaf_nodes": 20},
        {"monotonic_cst": [1, -1, 0] * 20},
    ],
)
def test_criteria_limits_and_weights(options):
    X, y = mostly_zeros()
    weights = np.random.default_rng(1).uniform(-0.2, 2, len(y)).clip(0)
    tables = scipy.sparse.csr_array(X), X
    assert_same_trees(*(small(RandomForestRegressor, **options).fit(x, y, weights) for x in tables))


@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", "?bBhIqQfdg")
def test_any_types_read_only_with_stored_zeros(container, index, dtype):
    X, y = mostly_zeros(shape=(100, 30))
    sparse = container(np.abs(10 * X).astype(dtype))
    sparse.data[::3] = 0
    dense = sparse.toarray()
    sparse.indices, sparse.indptr = sparse.indices.astype(index), sparse.indptr.astype(index)
    for array in (sparse.data, sparse.indices, sparse.indptr):
        array.flags.writeable = False
    assert_same_as_dense(sparse, dense, y)


@pytest.mark.parametrize(
    ("indices", "indptr"),
    [([1, 1, 2], [0, 2, 2, 3]), ([2, 1, 0], [0, 0, 1, 3]), ([2, 2, 0], [0, 1, 2, 3])],
)
def test_repeats_and_falls_within_and_between_rows(indices, indptr):
    sparse = scipy.sparse.csr_array(([1.0, -1.0, 2.0], indices, indptr), (3, 3))
    assert_same_as_dense(sparse, sparse.toarray(), np.arange(3))


def test_no_stored_values():
    assert_same_as_dense(scipy.sparse.csr_array((5, 3)), np.zeros((5, 3)), np.arange(5))


def test_indices_shuffled_after_scipy_found_them_sorted():
    X, y = mostly_zeros()
    sparse = scipy.sparse.csr_array(X)
    assert sparse.has_canonical_format
    sparse.indices[:] = X.shape[1] - 1 - sparse.indices
    assert_same_as_dense(sparse, X[:, ::-1], y)


@pytest.mark.parametrize("missing", [False, True])
def test_the_fingerprint_is_the_dense_one(missing):
    X, y = mostly_zeros(missing=missing)
    assert _core.fingerprint(scipy.sparse.csc_array(X), y) == _core.fingerprint(X, y)


@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("indices", [0, 1, 3]),
        ("indices", [0, -1, 2]),
        ("indices", [0, 1, 2**32 + 2]),
        ("indptr", [0, 1, 2]),
        ("indptr", [1, 1, 2, 3]),
        ("indptr", [0, 2, 1, 3]),
        ("indptr", [0, -5, 2, 3]),
        ("indptr", [0, 1, 2, 2**30]),
        ("data", [1.0]),
    ],
)
@pytest.mark.parametrize("dtype", "dg")
def test_a_broken_structure_is_refused(container, dtype, name, values):
    model = DecisionTreeRegressor().fit(np.eye(3), [0, 1, 2])
    broken = container(np.eye(3, dtype=dtype))
    setattr(broken, name, np.array(values))
    with pytest.raises(ValueError, match=f"sparse X .*{name}"):
        model.predict(broken)
    with pytest.raises(ValueError, match=f"sparse X .*{name}"):
        model.fit(broken, [0, 1, 2])


@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize("value", [-np.inf, 1e300])
def test_infinity_is_refused_with_its_place(container, value):
    X = container([[0, 1, 0], [0, 0, 0], [0, value, 1]])
    with pytest.raises(ValueError, match=r"infinity.*row 2, column 1"):
        DecisionTreeRegressor().fit(np.eye(3), [0, 1, 2]).predict(X)
    if np.isinf(value):
        with pytest.raises(ValueError, match=r"infinity.*row 2, column 1"):
            DecisionTreeRegressor().fit(X, [0, 1, 2])


def test_a_table_far_too_large_to_be_dense():
    rows, columns = 100_000, 1_000_000
    y = np.arange(rows) % 2
    indices = np.c_[y, np.random.default_rng(0).integers(2, columns, rows)].ravel()
    X = scipy.sparse.csr_array(
        (np.ones(2 * rows), indices, 2 * np.arange(rows + 1)), (rows, columns)
    )
    model = small(RandomForestClassifier, n_estimators=2, max_features=None).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_values_that_underflow_are_zeros_as_in_the_dense_copy():
    X, y = mostly_zeros(density=0.1)
    X[:6, 1], y[:6] = [1e-60, 0] * 3, [100, -100] * 3
    assert_same_as_dense(scipy.sparse.csr_array(X), X, y)
