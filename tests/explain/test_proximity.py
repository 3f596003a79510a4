"""Proximities against a comparison of all pairs' leaves."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from estimators import ALL, fitted, table
from quickwood import (
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    proximity,
)


def all_pairs(model, X, Y):
    left, right = (model.apply(rows).reshape(len(rows), -1) for rows in (X, Y))
    return (left[:, None] == right).mean(axis=2)


@pytest.mark.parametrize("cls", ALL)
def test_it_is_the_share_of_common_leaves(cls):
    model, X, _ = fitted(cls, min_samples_leaf=3)
    Y = table(70, seed=1)[0]
    Y[::3, 0] = np.nan
    assert_array_equal(proximity(model, X).toarray(), all_pairs(model, X, X))
    result = proximity(model, scipy.sparse.csr_array(X), Y)
    assert_array_equal(result.toarray(), all_pairs(model, X, Y))
    assert result.has_canonical_format and result.data.all()


@pytest.mark.parametrize("top_k", [1, 7, 10**30])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_top_k_keeps_the_closest_and_then_the_first(top_k, n_jobs):
    model, _, _ = fitted(RandomForestRegressor, n_jobs=n_jobs)
    X, Y = table(300, seed=1)[0], table(100, seed=2)[0]
    expected = all_pairs(model, X, Y)
    np.put_along_axis(expected, np.argsort(-expected, kind="stable")[:, min(top_k, 100) :], 0, 1)
    result = proximity(model, X, Y, top_k)
    assert_array_equal(result.toarray(), expected)
    assert result.nnz == np.count_nonzero(expected)


@pytest.mark.parametrize("n_trees", [3, 8, 37])
@pytest.mark.parametrize("gap", [0.0, 1.0, 2.0, 20.0])
@pytest.mark.parametrize("max_depth", [4, None])
def test_large_leaves_and_rows_that_share_all_of_theirs(n_trees, gap, max_depth):
    """From overlapping classes, through nearly separable ones, to two leaves a tree."""
    X, y = table(1500, 8)[0], np.arange(1500) % 2
    X += gap * y[:, None]
    model = RandomForestClassifier(n_trees, max_depth=max_depth, random_state=0).fit(X, y)
    for rows, others in (X[:600], None), (np.tile(X[-70:], (2, 1)), X), (X[:9], X[:1]):
        shares = all_pairs(model, rows, rows if others is None else others)
        ranks = np.argsort(-shares, kind="stable").argsort()
        for top_k in 1, 5, 200, 1400, None:
            expected = np.where(ranks < (top_k or len(X)), shares, 0)
            result = proximity(model, rows, others, top_k)
            assert_array_equal(result.toarray(), expected)
            assert result.has_canonical_format and result.data.all()


def test_half_a_million_rows_of_separable_classes():
    """Visiting every pair that meets would take hours."""
    y = np.arange(500_000) % 2
    X = table(len(y))[0] + 20 * y[:, None].astype(np.float32)
    model = RandomForestClassifier(20, random_state=0).fit(X[:100], y[:100])
    assert_array_equal(proximity(model, X, top_k=2).indices.reshape(-1, 2), np.c_[y, y + 2])


def test_a_result_too_large_for_memory_is_refused():
    stump, _, _ = fitted(DecisionTreeRegressor, max_depth=1)
    X = np.zeros((2_000_000, 4), np.float32)
    with pytest.raises(MemoryError, match="top_k"):
        proximity(stump, X)
    assert proximity(stump, X[:3], X, top_k=2).indices.tolist() == [0, 1] * 3


@pytest.mark.parametrize("top_k", [0, -1, 2.5])
def test_top_k_must_be_a_count(top_k):
    model, X, _ = fitted(RandomForestRegressor)
    with pytest.raises((ValueError, TypeError), match="top_k"):
        proximity(model, X, top_k=top_k)
