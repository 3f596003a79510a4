"""A seed gives the same bits at any thread count and SIMD level."""

import hashlib

import numpy as np
import pytest
from scipy.sparse import csr_array

import quickwood
import quickwood.core
from estimators import FORESTS, output, small, table
from problems import COLUMNS, CRITERIA, Problem
from reference.tree import ARRAYS


def cases():
    mixed, complete = tuple(COLUMNS), ("normal", "many ties", "few values", "two values")
    for criterion in CRITERIA:
        rows = 500 if criterion == "absolute_error" else 3000
        plain = Problem(criterion, rows, 12, complete)
        hard = Problem(criterion, rows, 36, mixed, "outliers", classes=9, weights="real")
        yield plain, "RandomForest", {"n_estimators": 5, "max_features": 4}
        yield plain, "RandomForest", {"n_estimators": 3, "monotonic_cst": [1, -1, 0] * 4}
        yield plain, "ExtraTrees", {"n_estimators": 3}
        yield hard, "RandomForest", {"n_estimators": 3, "max_features": 20, "bootstrap": False}
        yield hard, "RandomForest", {"n_estimators": 3, "max_leaf_nodes": 50}
        yield Problem(criterion, rows, 5, complete, outputs=3), "RandomForest", {"n_estimators": 3}
    for criterion in ("gini", "squared_error"):
        # One large tree, so that threads share its nodes.
        large = Problem(criterion, 80_000, 6, complete, weights="real")
        yield large, "RandomForest", {"n_estimators": 1, "bootstrap": False}
        yield Problem(criterion, 3000, 6), "RandomForest", {"n_estimators": 40, "oob_score": True}


def digests(n_jobs):
    result = {}
    for problem, kind, params in cases():
        model = problem.fit(quickwood, kind, n_jobs=n_jobs, **params)
        predict = getattr(model, "predict_proba", model.predict)
        batch, row = (predict(X) for X in (problem.unseen, problem.unseen[:1]))
        arrays = [getattr(member.tree_, name) for member in model for name in ARRAYS]
        arrays += [*batch, *row] if isinstance(batch, list) else [batch, row]
        arrays += [model.feature_importances_, getattr(model, "oob_score_", 0)]
        arrays += [
            getattr(model, name, 0) for name in ("oob_prediction_", "oob_decision_function_")
        ]
        content = b"".join(np.asarray(array).tobytes() for array in arrays)
        result[f"{kind} {params} {problem}"] = hashlib.sha256(content).hexdigest()
    return result


@pytest.fixture(scope="module")
def expected():
    return digests(n_jobs=1)


@pytest.mark.parametrize("n_jobs", [2, 7])
def test_thread_count(expected, n_jobs):
    assert digests(n_jobs) == expected


@pytest.mark.parametrize("level", ["avx2", "sse4.2", "portable"])
def test_simd_level(expected, level, monkeypatch):
    monkeypatch.setenv("QUICKWOOD_SIMD", level)
    try:
        assert quickwood.core.simd_level() == level
    except ValueError as unsupported:
        pytest.skip(str(unsupported))
    assert digests(n_jobs=2) == expected


def test_threads_change_no_bit():
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 3)), rng.random(200)
    models = (
        quickwood.RandomForestRegressor(30, n_jobs=n, random_state=0).fit(X, y)
        for n in (1, 2, 3, 8)
    )
    assert len({model.predict(np.tile(X, (50, 1))).tobytes() for model in models}) == 1


@pytest.mark.parametrize("cls", FORESTS)
def test_results_do_not_depend_on_the_thread_count(cls):
    X, y = table(4000)
    models = [small(cls, n_jobs=n_jobs).fit(X, y.round()) for n_jobs in (1, 2, 5)]
    assert len({output(model, X).tobytes() for model in models}) == 1
    assert len({model.feature_importances_.tobytes() for model in models}) == 1


def test_targets_of_minus_zero_give_the_same_model_from_sparse_and_dense_input():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12)) * (rng.random((400, 12)) < 0.1)
    y = np.round(X[:, 0] + rng.normal(scale=0.4, size=400))
    assert np.signbit(y[y == 0]).any()
    dense, sparse = (quickwood.core.Forest.fit(A, y, seeds=range(9)) for A in (X, csr_array(X)))
    assert dense.to_bytes() == sparse.to_bytes()
