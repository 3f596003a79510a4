"""Data as users hold it, and data that must be refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from estimators import ALL, output, small, table
from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

X = np.random.default_rng(0).integers(0, 100, (60, 5)).astype(np.float32)
Y = X[:, 0] + X[:, 3]


def assert_same_as_clean_copy(held, clean=X):
    expected = small(RandomForestRegressor).fit(clean, Y)
    assert_array_equal(small(RandomForestRegressor).fit(held, Y).apply(held), expected.apply(clean))


@pytest.mark.parametrize("dtype", [*"bBhHiIlLqQefdgO", ">f4", ">f8", ">i2", ">u8", "U8"])
def test_any_real_dtype(dtype):
    assert_same_as_clean_copy(X.astype(dtype))


def test_booleans():
    assert_same_as_clean_copy(X > 50, (X > 50).astype(np.float32))


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(np.repeat(array, 2, axis=0), 3, axis=-1)[::2, ::3],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "misaligned and read-only": misaligned,
    "field": field_of_records,
    "lists": np.ndarray.tolist,
    "frame": pd.DataFrame,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(layout):
    assert_same_as_clean_copy(LAYOUTS[layout](X))
    targets = np.c_[Y, -Y].astype(float)
    models = [small(RandomForestRegressor).fit(X, y) for y in (targets, LAYOUTS[layout](targets))]
    assert_array_equal(*(model.predict(X) for model in models))


def test_broadcast_columns():
    held = np.broadcast_to(X[:, :1], (60, 3))
    assert_same_as_clean_copy(held, held.copy())


def test_memory_maps(tmp_path):
    np.save(tmp_path / "X.npy", X)
    assert_same_as_clean_copy(np.load(tmp_path / "X.npy", mmap_mode="r"))


@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize("container", ["csr_array", "csc_matrix", "coo_array"])
def test_sparse_and_dense_give_one_model(cls, container):
    dense = (X - 70) * (X > 50)
    sparse = getattr(scipy.sparse, container)(dense)
    expected = output(small(cls).fit(dense, Y > 100), dense)
    assert_array_equal(output(small(cls).fit(sparse, Y > 100), sparse), expected)


def test_repeated_sparse_entries_add_up_and_the_matrix_is_left_alone():
    indices = np.tile([4, 3, 2, 1, 0], 120)
    halves = scipy.sparse.csr_array(
        (np.tile(X[:, ::-1] / 2, 2).ravel(), indices, 10 * np.arange(61))
    )
    assert_same_as_clean_copy(halves)
    assert halves.nnz == 600


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, float, str, object])
def test_labels_come_back_as_given_even_the_rarest(dtype):
    codes = np.arange(5000) % 3
    codes[[1, 4999]] = 7, 9
    labels = codes.astype(str).astype(object) if dtype is object else codes.astype(dtype)
    model = DecisionTreeClassifier().fit(codes[:, None], labels)
    assert_array_equal(model.classes_, np.unique(labels), strict=True)
    assert_array_equal(model.predict(codes[:, None]), labels, strict=True)


def with_value(array, value):
    array = array.astype(float if isinstance(value, float) else object)
    array.flat[7] = value
    return array


@pytest.mark.parametrize("cls", [RandomForestRegressor, DecisionTreeRegressor])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:, 0], Y), "Expected 2D array"),
        ((X[None], Y), "dim 3"),
        (([{"age": 1}], [1]), "not dicts"),
        ((X[:0], Y[:0]), "0 sample"),
        ((X[:, :0], Y), "0 feature"),
        ((with_value(X, np.inf), Y), "infinity"),
        ((X + 1j, Y), "Complex"),
        ((X, Y[1:]), "inconsistent numbers of samples"),
        ((X, None), "requires y"),
        ((X, with_value(Y, np.nan)), "y contains NaN"),
        ((X, with_value(Y, None)), "y contains NaN"),
        ((X, with_value(Y, -np.inf)), "y contains infinity"),
        ((X, scipy.sparse.csr_array(X)), "sparse"),
        ((X, Y, Y[1:]), "sample_weight.shape"),
        ((X, Y, -Y), "Negative"),
        ((X, Y, 0 * Y), "non-zero"),
        ((X, Y, with_value(Y, np.nan)), "sample_weight contains NaN"),
    ],
)
def test_bad_data_is_refused_and_the_model_stays_as_it_was(cls, arguments, message):
    rows, y = table()
    model = small(cls).fit(rows, y)
    before = model.predict(rows)
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert_array_equal(model.predict(rows), before)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y / 7, "continuous"),
        (with_value(Y.astype(str), None), "missing labels"),
        (with_value(Y.astype(str), pd.NA), "missing labels"),
    ],
)
def test_bad_labels_leave_a_new_model_unfitted(labels, message):
    model = RandomForestClassifier()
    with pytest.raises(ValueError, match=message):
        model.fit(X, labels)
    assert vars(model) == vars(RandomForestClassifier())


@pytest.mark.parametrize(
    ("rows", "message"),
    [(X[:, :4], "4 features"), (X[0], "2D"), (X[:0], "0 sample"), (with_value(X, np.inf), "inf")],
)
def test_bad_rows_are_refused_at_prediction(rows, message):
    with pytest.raises(ValueError, match=message):
        small(RandomForestRegressor).fit(X, Y).predict(rows)


def test_a_refit_on_an_array_forgets_the_column_names():
    model = small(RandomForestRegressor).fit(pd.DataFrame(X, columns=list("abcde")), Y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


def test_tiny_features_are_split():
    x, y = np.arange(6)[:, None] * 1e-9, [0, 0, 0, 1, 1, 1]
    assert_array_equal(DecisionTreeClassifier().fit(x, y).predict(x), y)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e8), (1, 1e12)])
def test_targets_of_any_scale_and_offset_are_split(scale, offset):
    x, y = np.arange(8)[:, None], offset + scale * (np.arange(8) >= 5)
    tree = DecisionTreeRegressor().fit(x, y)
    assert_array_equal(tree.predict(x), y)
    assert_allclose(tree.tree_.impurity[0], 0.234375 * scale**2)


def test_long_float32_rows_predict_as_a_converted_copy():
    X = np.random.default_rng(0).choice(np.float32([-2, -1e-45, -0.0, 0, 1e-45, 3]), (300, 400))
    model = RandomForestRegressor(3, max_features=1, random_state=0).fit(X, X[:, 0] + X[:, -1])
    X[-1, ::2] = np.nan
    assert_array_equal(model.apply(X), model.apply(np.asfortranarray(X, np.float64)))
    X[20, 7] = -np.inf
    with pytest.raises(ValueError, match=r"infinity.*row 20, column 7"):
        model.predict(X)


def read_only(X):
    for array in (X.data, X.indices, X.indptr) if scipy.sparse.issparse(X) else (X,):
        array.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, lambda X: X.astype(">f8"), scipy.sparse.csc_array]
)
@pytest.mark.parametrize("missing", [False, True])
def test_read_only_and_strided_arrays(form, missing):
    X = np.random.default_rng(0).random((60, 6))[::-2, ::2]
    y = X[:, 0] > 0.5
    if missing:
        X, y = np.float32([1, 2, np.nan, 8, 9, np.nan])[:, None], [0, 0, 1, 1, 1, 1]

    def shares(X):
        return RandomForestClassifier(5, random_state=0).fit(X, y).predict_proba(X)

    assert_array_equal(shares(read_only(form(X))), shares(X.copy()))
