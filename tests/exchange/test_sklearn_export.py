"""A model that encodes its columns exports as its encoder and scikit-learn's own model."""

import datetime as dt
import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from frames import FAMILIES, FORMS, Y
from quickwood import RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("error")

START = np.datetime64("2024-03-30T12:00:00", "ns")
TICK = np.timedelta64(1, "ns")

Size = enum.Enum("Size", {"SMALL": "s", "LARGE": "l"}, type=str)


def far(k, gap):
    """Two runs so far apart that no change of origin keeps the values of both distinct."""
    return k + k % 2 * gap


def words(k):
    return pd.Series(k % 17 + k // 290).map("level {}".format)


def with_gaps(values):
    return pd.Series(values).mask(np.arange(len(values)) % 7 == 1)


COLUMNS = {
    "text": lambda k: with_gaps(words(k)),
    "nullable text": lambda k: with_gaps(words(k).astype("string")),
    "objects": lambda k: pd.Series([None, np.nan, pd.NA, "", "b", 1, 2.5], dtype=object)[k % 7],
    "text like null": lambda k: pd.Series([None, "None", "nan", "1", 1, "é"], dtype=object)[k % 6],
    "new text like null": lambda k: with_gaps(np.where(k < 280, words(k), "None")),
    "equal objects": lambda k: pd.Series([True, 1, 1.0, 2.0, "b", None], dtype=object)[k % 6],
    "enums": lambda k: pd.Series([*Size, None], dtype=object)[k % 3],
    "huge levels": lambda k: with_gaps(pd.Categorical(k // 9 * 1e20)),
    "rare levels": lambda k: with_gaps(pd.Series(k // 4).map("z{}".format).astype("category")),
    "numbered levels": lambda k: with_gaps(pd.Categorical(k // 9 * 1.5)),
    "nullable levels": lambda k: with_gaps(pd.array(k // 9, "Int64")).astype("category"),
    "true or false": lambda k: with_gaps(pd.Categorical(k % 3 == 0)),
    "ids as levels": lambda k: with_gaps(pd.Categorical(2**62 + k // 9)),
    "ordered": lambda k: with_gaps(pd.Categorical(k // 30, range(12, -1, -1), ordered=True)),
    "bins": lambda k: with_gaps(pd.cut(k, range(0, 400, 40))),
    "marked numerals": lambda k: with_gaps(np.where(k % 9, (k / 8).astype(str), "?")),
    "dates as levels": lambda k: with_gaps(pd.Categorical(START + k // 9 * 10**15 * TICK)),
    "dates": lambda k: with_gaps(START.astype("M8[D]") + k.astype("m8[D]")),
    "date objects": lambda k: [dt.date(2024, 1, 1) + dt.timedelta(int(n)) for n in k],
    "seconds": lambda k: with_gaps(START + k * 10**9 * TICK),
    "bursts": lambda k: with_gaps(START + far(k, 10**13) * 1000 * TICK),
    "nanoseconds": lambda k: with_gaps(START + k * TICK),
    "nanosecond bursts": lambda k: with_gaps(START + far(k, 10**16) * TICK),
    "zoned": lambda k: with_gaps(START + k * 10**9 * TICK).dt.tz_localize("Asia/Tokyo"),
    "durations": lambda k: with_gaps(far(k, 10**16) * TICK),
    "offset": lambda k: with_gaps(1e9 + k / 1000),
    "huge": lambda k: with_gaps(k * 1e300),
    "float bursts": lambda k: with_gaps(1e9 + far(k, 10**9) / 1000),
    "nullable timestamps": lambda k: with_gaps(pd.array(1_750_000_000 + k, "Int64")),
    "ids": lambda k: np.uint64(2**63) + k.astype(np.uint64),
    "id bursts": lambda k: far(k, 2**63 - 999) - 2**62,
}


def table(names, seed, n_values=280):
    rng = np.random.default_rng(seed)
    k = rng.integers(0, n_values, 400)
    columns = {name: pd.Series(COLUMNS[name](k)).reset_index(drop=True) for name in names}
    return pd.DataFrame({"x": rng.random(400), **columns}), np.sin(k / 9) + k % 17 / 9


def fitted(names, seed=0):
    return RandomForestRegressor(6, random_state=seed, handle_unknown="ignore").fit(
        *table(names, seed)
    )


def assert_same(model, X):
    pipeline = model.to_sklearn()
    assert b"quickwood" not in pickle.dumps(pipeline["model"])
    saved = pickle.dumps(pipeline)
    assert b"quickwood._" not in saved
    encoded = pipeline["encode"].transform(X)
    assert len(set(pipeline["encode"].get_feature_names_out())) == encoded.shape[1]
    assert_array_equal(pipeline["model"].apply(encoded), model.apply(X))
    assert_allclose(pickle.loads(saved).predict(X), model.predict(X), atol=1e-12)


@pytest.mark.parametrize("name", COLUMNS)
def test_every_kind_of_column_is_encoded_alike(name):
    model = fitted([name])
    assert model._is_encoded()
    assert_same(model, table([name], seed=1, n_values=320)[0])


@pytest.mark.parametrize(("family", "form"), FORMS)
def test_every_form_of_a_column(family, form):
    # Plain numbers would give a bare forest.
    declared = [0] if family in ("integers", "decimals", "booleans") else "from_dtype"
    model = RandomForestRegressor(3, categorical_features=declared, random_state=0)
    assert_same(model.fit(FAMILIES[family][0], Y), FAMILIES[family][form])


def test_the_pipeline_loads_in_skops():
    X, y = table(["text", "ids"], seed=0)
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    stored = skops.io.dumps(model.to_sklearn())
    pipeline = skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
    np.testing.assert_allclose(pipeline.predict(X), model.predict(X))


def test_the_pipeline_checks_what_the_forest_checks():
    X, y = table(["text", "ids"], seed=0)
    pipeline = RandomForestRegressor(2, handle_unknown="error").fit(X, y).to_sklearn()
    for changed, cause in [
        (X.assign(text="new"), "'text'.*'new'"),
        (X.astype({"ids": float}), "'ids'.* float64"),
        (X[X.columns[::-1]], "same order"),
    ]:
        with pytest.raises(ValueError, match=cause):
            pipeline.predict(changed)
    with pytest.raises(TypeError, match="only predicts"):
        pipeline.fit(X, y)


def test_other_containers_and_settings():
    names = ["text", "rare levels", "seconds", "zoned", "offset", "ids"]
    model, X = fitted(names), table(names, seed=1)[0]
    assert_same(model, pl.from_pandas(X))
    assert_same(model, pa.table(X))
    with sklearn.config_context(transform_output="pandas"):
        assert_same(model, X)

    X, y = table(["offset", "float bursts"], seed=0)
    X = X.fillna(0).to_numpy()
    for container in (np.array, scipy.sparse.csr_array):
        assert_same(RandomForestRegressor(3).fit(container(X), y), container(X))


def test_merged_forests_keep_the_views_of_each():
    names = ["rare levels", "float bursts"]
    assert_same(quickwood.merge([fitted(names, seed) for seed in range(2)]), table(names, 2)[0])


@pytest.mark.parametrize("cls", [RandomForestRegressor, quickwood.ExtraTreesRegressor])
@pytest.mark.parametrize(
    "options", [{}, {"criterion": "absolute_error"}, {"monotonic_cst": [1, 0]}]
)
def test_every_forest_takes_missing_values(cls, options):
    X, y = table(["offset"], seed=0)
    assert_same(cls(3, **options).fit(X, y), X)


def test_a_notebook_can_show_the_pipeline():
    pipeline = fitted(["text", "numbered levels", "seconds", "offset", "ids"]).to_sklearn()
    assert "Encoder" in sklearn.utils.estimator_html_repr(pipeline)
