"""Long columns are read by the core, on any number of threads, just as short ones are by Python."""

import datetime as dt
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from quickwood import RandomForestClassifier, RandomForestRegressor, _core, shap_values
from quickwood._input.columns import is_null
from quickwood._input.frames import read_series
from quickwood._input.long import read_on
from quickwood._input.values import as_labels

N = 100_000
RNG = np.random.default_rng(0)
# New levels turn up all the way down, so that each thread finds some that no earlier one has.
K = (RNG.random(N) ** 3 * np.linspace(30, 3000, N)).astype(int)
WORDS = [None, "", "é", "12 bytes ...", "13 bytes ...."] + [
    f"{k}" + "x" * (k % 25) for k in range(3000)
]
TEXTS = [WORDS[k] for k in K]
NUMBERS = [None if k == 1 else 2**62 + int(k) for k in K]


def in_chunks(kind):
    """Chunks of all sizes, which start anywhere in their buffers, with nulls and without."""
    whole, ends = pa.array(["skipped"] * 3 + TEXTS, kind)[3:], [0, 0, 1, 20_001, 20_004, N]
    return pa.chunked_array([whole[a:b] for a, b in pairwise(ends)])


def with_oddities():
    odd = [1, 1.0, True, float("nan"), pd.NA, np.str_("é"), dt.date(2020, 1, 1)]
    return pd.Series(TEXTS + odd * 2, dtype=object)


COLUMNS = {
    "shared objects": lambda: pd.Series(TEXTS, dtype=object),
    "own objects": lambda: pd.Series([t and t.encode().decode() for t in TEXTS], dtype=object),
    "strided objects": lambda: pd.Series(TEXTS, dtype=object)[::-2],
    "shared, then odd objects": with_oddities,
    "own, then odd objects": lambda: pd.concat([pd.Series(WORDS, dtype=object), with_oddities()]),
    "broken text": lambda: pd.Series([*WORDS, *TEXTS, "\ud800"], dtype=object),
    "python strings": lambda: pd.Series(TEXTS, dtype="string[python]"),
    "arrow strings": lambda: pd.Series(TEXTS, dtype="string[pyarrow]")[5:],
    "arrow array": lambda: pa.array(TEXTS),
    "arrow chunks": lambda: in_chunks(pa.string()),
    "arrow large chunks": lambda: in_chunks(pa.large_string()),
    "arrow nulls": lambda: pa.nulls(N, pa.string()),
    "arrow blanks": lambda: pa.array([""] * N),
    "arrow bytes": lambda: in_chunks(pa.binary()),
    "polars strings": lambda: pl.Series(TEXTS),
    "polars chunks": lambda: pl.concat([pl.Series(TEXTS)[7:], pl.Series(["a"])], rechunk=False),
    "polars categories": lambda: pl.Series(TEXTS, dtype=pl.Categorical),
    "masked integers": lambda: pl.Series(NUMBERS),
    "floats": lambda: pd.Series(np.array([np.nan, 0.0, -0.0, 0.1, np.inf], np.float32)[K % 5]),
}


def rows_and_counts(column, n_jobs):
    def read():
        labels = as_labels(read_series(column))
        values = [None if is_null(value) else value for value in labels.values]
        counts = {v: n for v, n in zip(values, labels.counts(), strict=True) if v is not None and n}
        return [[*values, None][code] for code in labels.codes[::97]], counts, labels.codes

    return read_on(n_jobs, read)


@pytest.mark.parametrize("form", COLUMNS)
def test_a_long_column_reads_as_a_short_one_does(form, monkeypatch):
    column = COLUMNS[form]()
    *alone, codes = rows_and_counts(column, 1)
    for n_jobs in (2, 7):
        *shared, shared_codes = rows_and_counts(column, n_jobs)
        assert shared == alone
        assert_array_equal(shared_codes, codes)
    monkeypatch.setattr("quickwood._input.long._LONG_ROWS", 10 * N)
    assert list(rows_and_counts(column, 1)[:2]) == alone


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_codes_are_looked_up_and_counted_as_by_numpy(dtype):
    codes = (K % 100 - 1).astype(dtype)
    for table in (RNG.integers(2**32, size=100, dtype=kind) for kind in (np.uint32, np.uint64)):
        assert_array_equal(_core.look_up(table, codes, 3), table[codes], strict=True)
        for wrong in (codes - 1, codes + 2):
            with pytest.raises(ValueError, match="codes must be"):
                _core.look_up(table, wrong, 3)
    assert_array_equal(_core.count_codes(codes, 99, 3), np.bincount(codes[codes >= 0]))


def test_a_long_frame_gives_the_same_forest_on_any_threads(monkeypatch):
    """On many threads, the sets of trees that see different hidden levels grow at the same time."""
    times = np.datetime64("2020", "us") + RNG.integers(10**9, size=N).astype("m8[s]")
    X = pd.DataFrame({"text": TEXTS, "x": K + RNG.normal(size=N), "time": times})[:40_000]
    y = np.array(["no", "yes"], object)[(K % 3 + RNG.random(N) > 1.7).astype(int)][:40_000]

    def forest(n_jobs):
        model = RandomForestClassifier(7, max_depth=8, n_jobs=n_jobs, random_state=0).fit(X, y)
        return model._forest.to_bytes(), model.predict_proba(X).tobytes(), list(model.classes_)

    alone = forest(1)
    assert forest(2) == forest(9) == alone
    monkeypatch.setattr("quickwood._input.long._LONG_ROWS", 10 * N)
    assert forest(1) == alone


def test_shap_values_are_the_same_whether_threads_share_rows_or_trees():
    X = RNG.normal(size=(20_000, 3))
    model = RandomForestRegressor(5, max_depth=3, random_state=0).fit(X, X[:, 0] * X[:, 1])
    alone, *shared = (shap_values(model.set_params(n_jobs=n), X) for n in (1, 2, 8))
    for found in shared:
        assert_array_equal(found.values, alone.values)
        assert_array_equal(found.base_values, alone.base_values)
