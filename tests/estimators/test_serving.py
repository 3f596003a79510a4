"""Prediction as a service uses it: few rows, many threads, and tables too large to copy."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from estimators import small, table
from quickwood import (
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    load,
    save,
)

X, Y = table(3000)
X = X.astype(np.float16).astype(np.float32)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [0, 2])]
FRAME = pd.DataFrame({"x": X[:, 0], "town": np.where(X[:, 1] > 0, "a", "b")}, index=-Y)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("quickwood._input.batches.MOST_ROWS", 1100)


def test_many_threads_share_a_freshly_loaded_model(tmp_path):
    model = small(RandomForestClassifier).fit(FRAME, LABELS)
    save(model, tmp_path / "model")
    shared = load(tmp_path / "model")

    def answers(model, rows):
        paths = model.decision_path(rows)[0].indices
        return model.predict(rows), model.predict_proba(rows), model.apply(rows), paths

    batches = [FRAME.iloc[at : at + size] for at in range(12) for size in (1, 20, 2000)]
    with ThreadPoolExecutor(12) as pool:
        found = list(pool.map(answers, [shared] * len(batches), batches))
    np.testing.assert_equal(found, [answers(model, rows) for rows in batches])


@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 900}])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_the_path_of_one_row_is_its_path_in_a_batch(limits, container):
    rows = np.where(np.abs(X) < 0.2, np.nan, X.clip(0))
    model = small(RandomForestRegressor, **limits).fit(rows, Y)
    rows[:20, 0] = model[0].tree_.threshold[:20].clip(-9, 9)
    together = model.decision_path(container(rows))[0]
    alone = [model.decision_path(container(rows[at : at + 1]))[0] for at in range(60)]
    assert (scipy.sparse.vstack(alone) != together[:60]).nnz == 0


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda rows: rows.astype(np.float16),
        lambda rows: rows.astype(">f8"),
        lambda rows: rows.astype(object),
        np.ma.masked_array,
        scipy.sparse.csr_array,
        scipy.sparse.csc_array,
    ],
)
def test_an_array_in_parts_gives_the_same(convert, small_parts):
    model = small(RandomForestClassifier).fit(X[:300], LABELS[:300])
    for method in model.predict, model.predict_proba, model.apply:
        assert_array_equal(
            method(convert(X)), np.concatenate([method(part) for part in np.split(X, 3)])
        )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_frame_in_parts_gives_the_same(convert, request):
    rows = FRAME if convert is pd.DataFrame else convert(FRAME.reset_index(drop=True))
    model = small(RandomForestRegressor).fit(FRAME.iloc[:300], Y[:300])
    expected = model.predict(FRAME)
    request.getfixturevalue("small_parts")
    assert_array_equal(model.predict(rows), expected)


def test_intervals_in_parts_are_the_same(request):
    model = small(RandomForestQuantileRegressor).fit(X[:300], Y[:300])
    expected = model.predict_interval(X)
    request.getfixturevalue("small_parts")
    assert_array_equal(model.predict_interval(X), expected)


def test_an_error_in_a_later_part_names_the_row_of_the_whole(small_parts):
    model = small(RandomForestClassifier).fit(X[:300], LABELS[:300])
    rows = X.copy()
    rows[2500, 1] = np.inf
    with pytest.raises(ValueError, match="row 2500, column 1"):
        model.predict(rows)


@pytest.mark.parametrize("dtype", ["f4", "f2", ">i2"])
def test_a_memory_map_is_never_copied_whole(dtype, tmp_path, small_parts):
    model = small(RandomForestClassifier).fit(X[:300], LABELS[:300])
    raster = np.lib.format.open_memmap(tmp_path / "raster.npy", "w+", dtype, (100_000, 4))
    tracemalloc.start()
    labels = model.predict(raster)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - labels.nbytes < raster.nbytes / 4


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_probabilities_sum_to_one_and_agree_with_the_labels(voting):
    rows = np.random.default_rng(0).random((200_000, 4), np.float32)
    model = small(RandomForestClassifier, n_estimators=20, min_samples_leaf=5, voting=voting)
    shares = model.fit(rows[:500], np.arange(500) % 7).predict_proba(rows)
    assert_allclose(shares.sum(axis=1), 1, rtol=0, atol=1e-12)
    assert_array_equal(model.predict(rows), shares.argmax(axis=1))
    assert_array_equal(model.predict_proba(rows[-1:]), shares[-1:])


def test_probabilities_do_not_drift_in_large_batches():
    X, y = np.random.default_rng(0).random((500, 4)).astype(np.float32), np.arange(500) % 7
    model = RandomForestClassifier(20, min_samples_leaf=5, random_state=0).fit(X, y)
    for rows in (X[:1], X, np.tile(X, (400, 1))):
        shares = model.predict_proba(rows)
        assert_allclose(shares.sum(axis=1), 1, rtol=0, atol=1e-12)
        assert_array_equal(model.predict(rows), shares.argmax(axis=1))


def test_many_threads_can_predict_with_one_model():
    X, y = table(4000)
    model = small(RandomForestRegressor).fit(X, y)
    batches = [X[:size] for size in (1, 10, 4000)] * 8
    with ThreadPoolExecutor(6) as pool:
        for batch, result in zip(batches, pool.map(model.predict, batches), strict=True):
            assert_array_equal(result, model.predict(X)[: len(batch)])
