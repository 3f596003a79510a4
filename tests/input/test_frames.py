"""Frames of every library and column type give the model that clean numbers would."""

import datetime as dt
import enum
import io
import pickle

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from estimators import ALL, output, small
from frames import (
    BIG,
    FAMILIES,
    FORMS,
    GAPS,
    NOON,
    RNG,
    K,
    N,
    Y,
    column,
    everywhere,
    in_pandas,
    in_polars,
    instant,
    text,
)
from quickwood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("family", "form"), FORMS)
def test_every_form_of_a_column_gives_the_same_model_and_answers(family, form):
    first, other = FAMILIES[family][0], FAMILIES[family][form]
    model = small(RandomForestRegressor).fit(first, Y)
    expected = model.predict(first)
    assert len(set(expected)) == (3 if family == "booleans" else 13)
    assert_array_equal(model.predict(other), expected)
    assert_array_equal(small(RandomForestRegressor).fit(other, Y).predict(first), expected)
    # Few rows are read another way, and a lone null has no type to speak of.
    for rows in (slice(0, 1), slice(1, 2), slice(45, 55), slice(40, 80)):
        assert_array_equal(model.predict(other[rows]), expected[rows])


def mixed():
    return pd.DataFrame(
        {
            "size": RNG.normal(size=N),
            "town": column(text),
            "count": pd.array(column(int), "Int32"),
            "when": pd.to_datetime(column(instant)),
            "id": BIG + np.arange(N),
        }
    )


MIXED = mixed()


@pytest.mark.parametrize("cls", ALL)
def test_every_estimator_takes_a_mixed_frame_and_pickles(cls):
    model = small(cls).fit(MIXED, Y > 1)
    assert model.feature_names_in_.tolist() == list(MIXED)
    assert model.is_categorical_.tolist() == [False, True, False, False, False]
    assert model.feature_importances_.shape == (5,)
    saved = pickle.dumps(model)
    assert b"quickwood._" not in saved
    for frame in (pl.from_pandas(MIXED), pa.table(MIXED), nw.from_native(MIXED)):
        assert_array_equal(output(pickle.loads(saved), frame), output(model, MIXED))


def test_what_each_library_reads_from_one_csv_file_is_the_same():
    csv = MIXED.to_csv(index=False).encode()
    by_pandas = pd.read_csv(io.BytesIO(csv), parse_dates=["when"])
    by_polars = pl.read_csv(csv, try_parse_dates=True)
    expected = small(RandomForestRegressor).fit(MIXED, Y).predict(MIXED)
    assert_array_equal(small(RandomForestRegressor).fit(by_pandas, Y).predict(by_polars), expected)


def test_arrays_and_lists_of_objects_are_read_like_frames():
    expected = small(RandomForestRegressor).fit(MIXED, Y).predict(MIXED)
    rows = MIXED.to_numpy()
    assert_array_equal(small(RandomForestRegressor).fit(rows, Y).predict(rows.tolist()), expected)


def test_masked_values_are_missing():
    X = np.ma.masked_array(K, GAPS)[:, None]
    tree = DecisionTreeRegressor().fit(X, GAPS)
    assert_array_equal(tree.predict(X.astype(float).filled(np.nan)), GAPS)


def test_times_far_beyond_nanoseconds_lie_beyond_all_training_times():
    X = in_pandas(pd.Timestamp(NOON) + pd.to_timedelta(np.arange(6), "ns"), "M8[ns]")
    tree = DecisionTreeRegressor().fit(X, np.arange(6))
    assert_array_equal(tree.predict(X), np.arange(6))
    far = in_polars([dt.date(1, 1, 1), dt.date(9999, 12, 31)], pl.Date)
    assert_array_equal(tree.predict(far), [0, 5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="count"), "missing:\n- count"),
        (lambda X: X.assign(more=1), "unseen at fit time:\n- more"),
        (lambda X: X[["size", "count", "town", "when", "id"]], "count is in the place of town"),
        (lambda X: X.assign(size="large"), "'size'.* numbers at fit.* text such as 'large'"),
        (lambda X: X.assign(size=X["when"]), "'size'.* numbers at fit.* times"),
        (lambda X: X.assign(town=3), "'town'.* text at fit.* numbers"),
        (lambda X: X.assign(when=3), "'when'.* times at fit.* numbers"),
        (lambda X: X.assign(when="01/02/2024"), "'when'.* times at fit.* text"),
        (lambda X: X.assign(when=X["when"].dt.tz_localize("UTC")), "'when'.* zoned times"),
        (lambda X: X.astype({"id": float}), "'id'.* float64.* 64-bit integers"),
        (lambda X: X.assign(size=np.inf), "infinity.*'size'"),
        (lambda X: X.assign(count=1j), "'count'.*Complex"),
        (lambda X: X.rename(columns={"id": "size"}), "same name.*'size'"),
        (lambda X: X[:0], "0 sample"),
    ],
)
def test_a_changed_column_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        small(RandomForestRegressor).fit(MIXED, Y).predict(change(MIXED))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pl.DataFrame({"tags": [[k] for k in K]}), TypeError, "'tags'.* list"),
        (pa.table({"tags": [{"k": k} for k in K]}), TypeError, "'tags'.* dict"),
        (pl.DataFrame({"x": K}).lazy(), TypeError, "collect"),
        (MIXED.assign(size=pd.Series([10**400] * N, dtype=object)), ValueError, "'size'.* large"),
        (MIXED.assign(size=-np.inf), ValueError, "infinity.*'size'"),
        (MIXED.rename(columns={"id": 0}), TypeError, "string names"),
    ],
)
def test_what_cannot_be_fitted_is_named(X, error, message):
    with pytest.raises(error, match=message):
        small(RandomForestRegressor).fit(X, Y)


def test_pandas_columns_can_be_read_through_public_calls_alone(monkeypatch):
    X = MIXED.assign(zoned=MIXED["when"].dt.tz_localize("UTC"), kind=pd.Categorical(K))
    expected = small(RandomForestRegressor).fit(X, Y).predict(X)
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays", raising=False)
    assert_array_equal(small(RandomForestRegressor).fit(X, Y).predict(X), expected)


@pytest.mark.parametrize(
    ("y", "dtype"),
    [
        (pd.Series([3, 1, 2], dtype="Int16"), "int16"),
        (pd.Series([BIG + 1, BIG, BIG + 2], dtype="Int64"), "int64"),
        (pd.Series([True, False, True], dtype="boolean"), "bool"),
        (pd.Series([30, 10, 20], dtype="category"), "int64"),
        (pd.Series(["b", "a", "c"], dtype="category"), "O"),
        (pd.Series(pd.cut([3, 1, 2], 3)), "O"),
        (pd.Series([dt.date(2024, 1, day) for day in (3, 1, 2)]), "O"),
        (pd.Series([instant(k) for k in (3, 1, 2)], dtype="M8[s]"), "M8[s]"),
        (pd.Series(list(enum.Enum("Size", "small medium large"))), "O"),
        (pl.Series(["b", "a", "c"], dtype=pl.Categorical), "O"),
        (pl.Series([True, False, True]), "bool"),
        (pa.chunked_array([[b"b"], [b"a", b"c"]]), "O"),
    ],
)
def test_labels_come_back_in_their_own_type(y, dtype):
    predicted = DecisionTreeClassifier().fit(np.eye(3), y).predict(np.eye(3))
    assert predicted.dtype == dtype
    assert predicted.tolist() == (y.to_pylist() if hasattr(y, "to_pylist") else list(y))


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([1, None, 2], dtype="Int8"),
        pd.Series(["a", None, "b"], dtype="category"),
        pd.Series([NOON, None, NOON]),
        pl.Series(["a", None, "b"]),
        pa.array([True, None, False]),
    ],
)
def test_missing_labels_are_refused(y):
    with pytest.raises(ValueError, match="y contains Na"):
        DecisionTreeClassifier().fit(np.eye(3), y)


@pytest.mark.parametrize(
    "y",
    [["a", np.nan, "b"], np.ma.array([1, 2, 3], mask=[0, 1, 0]), pd.Index(["a", None, "b"])],
)
def test_missing_labels_are_refused_outside_series_too(y):
    with pytest.raises(ValueError, match=r"NaN|missing"):
        DecisionTreeClassifier().fit([[0], [1], [2]], y)


@pytest.mark.parametrize(
    "y",
    [
        pd.array([1, 2], "Int64"),
        pd.Index([1, 2], "Int64"),
        np.ma.array([1, 2]),
        ["nan", "b"],
        np.array(["a", "b"], "T" if hasattr(np.dtypes, "StringDType") else "U"),
    ],
)
def test_labels_outside_series_keep_their_type(y):
    found = DecisionTreeClassifier().fit([[0], [1]], y).predict([[0], [1]]).tolist()
    assert list(map(repr, found)) == list(map(repr, np.asarray(y, dtype=object)))


@pytest.mark.parametrize("levels", [BIG + np.arange(200), pd.interval_range(0, 200)])
def test_a_batch_with_gaps_and_fewer_rows_than_levels_finds_its_levels(levels):
    X = pd.DataFrame({"x": pd.Categorical.from_codes(np.arange(-1, 200), levels)})
    model = DecisionTreeRegressor().fit(pd.concat([X] * 20), np.tile(np.arange(201), 20))
    for rows in (slice(60), slice(1, 60)):
        assert_array_equal(model.predict(X[rows]), np.arange(201)[rows])


@pytest.mark.parametrize(
    "X", everywhere([None] * 70 + ["rare"], [object, "string"], [pl.String], [pa.string()])
)
def test_text_may_first_appear_at_prediction(X):
    assert DecisionTreeRegressor().fit(X[:70], np.ones(70)).predict(X)[-1] == 1


def test_bytes_are_not_taken_for_unseen_text():
    model = DecisionTreeRegressor().fit(in_pandas(["a", "b"], object), [0, 1])
    with pytest.raises(ValueError, match=r"'x'.*were text at fit, but it now holds bytes"):
        model.predict(in_pandas([b"a"], object))


def test_large_integers_beside_floats_in_a_list_stay_exact():
    rows = [[BIG + k, 0.5] for k in range(4)]
    assert DecisionTreeRegressor().fit(rows, range(4)).predict(rows).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "X",
    [
        *everywhere(column(lambda k: 10**22 + k), [object], [pl.Int128], [pa.decimal128(25, 0)]),
        in_polars(column(lambda k: str(10**22 + k)), pl.String),
    ],
)
def test_integers_that_no_type_keeps_apart_draw_a_warning(X):
    with pytest.warns(UserWarning, match="'x' of X has integers beyond 64 bits"):
        DecisionTreeRegressor().fit(X, Y)


def test_nan_beside_bytes_in_a_list_is_missing():
    model = DecisionTreeRegressor().fit([[b"nan"], [np.nan], [b"a"]], range(3))
    assert model.predict(in_pandas([b"nan", None], object).to_numpy()).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]", "M8[D]"])
def test_masked_times_are_times(dtype):
    X = np.ma.masked_array(np.array(K).astype(dtype), GAPS)[:, None]
    plain = X.filled(np.array("NaT", dtype))
    tree = DecisionTreeRegressor().fit(plain, Y)
    assert_array_equal(tree.predict(X), tree.predict(plain))


def test_a_sparse_column_may_leave_out_its_gaps():
    X = in_pandas(pd.arrays.SparseArray([1.0, np.nan, 0.0], fill_value=pd.NA), None)
    assert DecisionTreeRegressor().fit(X, range(3)).predict(X).tolist() == [0, 1, 2]


def test_chunks_may_have_more_levels_than_their_index_type():
    levels = [text(k) for k in range(200)]
    chunks = [pa.table(in_pandas(levels[at : at + 100], "category")) for at in (0, 100)]
    tree = DecisionTreeRegressor().fit(pa.concat_tables(chunks * 20), [*range(200)] * 20)
    assert_array_equal(tree.predict(in_pandas(levels, object)), range(200))


HASHES = [1, 2 * BIG + 1, 2 * BIG + 2]


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        (HASHES, HASHES),
        (pd.Series(HASHES, dtype=object), HASHES),
        (pd.Series(HASHES, dtype="UInt64").astype("category"), HASHES),
        (in_pandas(HASHES, "UInt64"), HASHES),
        (in_pandas([True, False, True], "boolean"), [True, False, True]),
        (
            pd.DataFrame({"a": [BIG, 1, BIG + 1], "b": 3}, dtype="Int64"),
            [[BIG, 3], [1, 3], [BIG + 1, 3]],
        ),
    ],
)
def test_labels_in_frames_and_lists_keep_their_type_and_digits(y, labels):
    predicted = DecisionTreeClassifier().fit(np.eye(3), y).predict(np.eye(3))
    assert repr(predicted.tolist()) == repr(labels)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups"])
@pytest.mark.parametrize(
    "values",
    [
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pa.chunked_array([[1, None, 3]]).dictionary_encode(),
        pa.table({"y": pa.array([1, None, 3]).dictionary_encode()}),
        pl.DataFrame({"y": [1, None, 3]}),
    ],
    ids=["masked", "dictionary", "table", "polars"],
)
def test_a_gap_in_any_argument_is_refused(argument, values):
    with pytest.raises(ValueError, match=f"{argument} (contains NaN|holds missing)|must be 1D"):
        RandomForestRegressor(2).fit(np.eye(3), **{"y": [1, 2, 3], argument: values})
