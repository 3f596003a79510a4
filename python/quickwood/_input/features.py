"""Turns the X that users hold into one that the core can borrow, and checks it against the fit.

Plain arrays go straight through: scikit-learn's checks cost more than predicting a few rows.
The core casts values as it reads them, and finds infinities itself.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.utils.validation import check_array

from quickwood._core import Bootstrap
from quickwood._input.arrays import as_given
from quickwood._input.codes import Unknowns
from quickwood._input.columns import Column, Masked, from_array, masked
from quickwood._input.fields import NUMBERS
from quickwood._input.frames import Frame, open_frame
from quickwood._input.learn import extend_field, learn_field
from quickwood._input.names import NAME_ATTRIBUTES, check_names, given_names, learn_names
from quickwood._input.schema import Schema, categorical_mask, changes_columns
from quickwood._types import Array, Floats, Sparse, Table

COLUMN_ATTRIBUTES = NAME_ATTRIBUTES | {"n_features_in_", "_schema"}
"""What a fit learns of the columns of X."""

_READING_ERRORS = (TypeError, ValueError, OverflowError)
# Any other sparse matrix is converted to the first.
_BORROWED_DTYPES = [np.dtype(code) for code in "dfg?" + np.typecodes["AllInteger"]]


class Blocks(tuple[Any, ...]):
    """A table for the core: its columns, and then their companions."""

    n_companions = 0

    @classmethod
    def of(cls, columns: list[Any], companions: list[Array]) -> "Blocks":
        """Return the two lists as one table."""
        blocks = cls(columns + companions)
        if companions:
            blocks.n_companions = len(companions)
        return blocks

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of X."""
        first = self[0]
        return len(first[0] if isinstance(first, tuple) else first), len(self) - self.n_companions

    def as_floats(self, columns: slice = slice(None)) -> Floats:
        """Return columns of X as one new float64 matrix, with NaN for what is missing."""
        floats = [
            np.where(block.missing, np.nan, block.values) if isinstance(block, Masked) else block
            for block in self[: self.shape[1]][columns]
        ]
        return np.array(floats, np.float64).T


class SparseCategoriesError(ValueError, NotImplementedError):
    """Also the type that scikit-learn raises for categories in a sparse matrix."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Categorical features not supported with sparse inputs, nor are times: pass an array "
            "or a data frame."
        )


def open_training_table(estimator: Any, X: Table) -> tuple[Table, Array | None]:
    """Record the number and labels of the columns, and return X with its categorical mask.

    X comes back as a ``Frame``, unless the core can take it as it is.
    """
    X, labels = _open(estimator, X, ("csc", "csr"))
    n_columns = estimator.n_features_in_ = _width(X)
    # The core checks these too, but by then X has been read, and y and the weights copied.
    n_rows = X.n_rows if isinstance(X, Frame) else X.shape[0]
    for size, limit, axis in (n_rows, Bootstrap.LIMIT, "rows"), (n_columns, 2**30, "columns"):
        if size > limit:
            raise ValueError(f"X must have 1 to {limit} {axis}, not {size}.")
    learn_names(estimator, labels)
    mask = categorical_mask(estimator)
    return X if isinstance(X, Frame) or mask is None or not mask.any() else _split(X), mask


def learn_features(estimator: Any, X: Table) -> Table:
    """Return X for the core, and set the attributes that describe its columns."""
    X, mask = open_training_table(estimator, X)
    if not isinstance(X, Frame):
        return X
    schema, blocks, companions = {}, [], []
    for index, (name, native) in enumerate(zip(X.names, X.columns, strict=True)):
        with naming_column(name):
            categorical = None if mask is None else bool(mask[index])
            field, column = learn_field(X.read(native, True), categorical, name)
            blocks.append(field.convert(column, Unknowns(name, "ignore")))
            if field.has_companion:
                companions.append(field.companion(column))
        if field is not NUMBERS:
            schema[index] = field
    if schema:
        estimator._schema = schema
    return Blocks.of(blocks, companions)


def copy_columns(source: Any, target: Any) -> None:
    """Give ``target`` all that ``source`` has learned of the columns of X."""
    vars(target).update(
        {name: vars(source)[name] for name in COLUMN_ATTRIBUTES & vars(source).keys()}
    )


def extend_features(estimator: Any, earlier: Any, X: Table) -> Table:
    """As ``learn_features`` for the columns of ``earlier``, whose levels keep their codes."""
    copy_columns(earlier, estimator)
    X = _open_fitted(earlier, X)
    if not isinstance(X, Frame):
        return X
    schema = dict(earlier._schema)
    for index, field in schema.items():
        with naming_column(X.names[index]):
            schema[index] = extend_field(field, X.read(X.columns[index], True))
    if schema:
        estimator._schema = schema
    return convert_frame(X, schema, estimator.handle_unknown)


def match_features(estimator: Any, X: Table) -> Table:
    """Return X for the core, if its columns are those that ``estimator`` was fitted on."""
    if (
        _is_plain(X)
        and X.shape[1] == estimator.n_features_in_
        and not estimator._schema
        and not hasattr(estimator, "feature_names_in_")
    ):
        return X
    table = _open_fitted(estimator, X)
    if not isinstance(table, Frame):
        return table
    try:
        return convert_frame(table, estimator._schema, estimator.handle_unknown)
    except ValueError:
        # MAPIE finds out whether a model is fitted by predicting one bare row of zeros.
        if _is_plain(X) and len(X) == 1 and not X.any() and given_names(estimator):
            return convert_frame(_split(np.full(X.shape, np.nan)), estimator._schema, "ignore")
        raise


def name_columns(estimator: Any, error: Exception) -> None:
    """Add its name to a column that one of the core's errors gives by position."""
    if (names := given_names(estimator)) is not None and error.args:
        pattern = r"(?<=column )\d+(?= of X|\)\.$)"
        named = re.sub(
            pattern, lambda at: f"{at[0]} ({names[int(at[0]) % len(names)]!r})", str(error)
        )
        error.args = (named,)


def _is_plain(X: Table) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _width(X: Table) -> int:
    return len(X.names) if isinstance(X, Frame) else int(X.shape[1])


def _open(estimator: Any, X: Table, formats: tuple[str, str]) -> tuple[Table, list[Any] | None]:
    """Return X as a ``Frame`` unless it is one matrix of numbers, and its labels if it has any."""
    if _is_plain(X):
        return X, None
    frame = open_frame(X)
    labels = None if frame is None else frame.names
    if frame is not None and not frame.is_sparse:
        if not frame.n_rows or not frame.names:
            check_array(np.empty((frame.n_rows, len(frame.names))), estimator=estimator)
        return frame, labels
    checks = {"estimator": estimator, "input_name": "X", "ensure_all_finite": False}
    if frame is not None or issparse(X):
        return check_array(X, accept_sparse=formats, dtype=_BORROWED_DTYPES, **checks), labels
    array = as_given(check_array(X, dtype=None, **checks), X)
    if np.ma.is_masked(X):
        return _split(array, np.ma.getmaskarray(X)), None
    return (array if _is_plain(array) else _split(array)), None


def _open_fitted(estimator: Any, X: Table) -> Table:
    X, labels = _open(estimator, X, ("csr", "csc"))
    check_names(estimator, labels)
    if (width := _width(X)) != estimator.n_features_in_:
        raise ValueError(
            f"X has {width} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return X if isinstance(X, Frame) or not changes_columns(estimator._schema) else _split(X)


def _split(array: Table, missing: Array | None = None) -> Frame:
    if issparse(array):
        raise SparseCategoriesError

    def read(index: int, _: bool) -> Column:
        values = array[:, index]
        if missing is None:
            return from_array(values)
        if values.dtype.kind in "fiub":
            return masked(values, missing[:, index])
        gap = np.array("NaT", values.dtype) if values.dtype.kind in "Mm" else np.array(None)
        return from_array(np.where(missing[:, index], gap, values))

    positions = range(array.shape[1])
    return Frame(list(positions), len(array), positions, read)


def convert_frame(frame: Frame, schema: Schema, handle_unknown: str) -> Blocks:
    """Return the columns of ``frame``, with the meanings of ``schema``, for the core."""
    blocks: list[Any] = []
    companions = []
    # One `try` for all columns, since a context manager on each would slow a single row.
    try:
        for index, native in enumerate(frame.columns):
            field = schema.get(index, NUMBERS)
            if field is NUMBERS and type(native) is np.ndarray and native.dtype.kind in "fiub":
                blocks.append(native)
                continue
            column = frame.read(native, field.kind == "ordered categories")
            blocks.append(field.convert(column, Unknowns(frame.names[index], handle_unknown)))
            if field.has_companion:
                companions.append(field.companion(column))
    except _READING_ERRORS as error:
        raise _in_column(frame.names[index], error) from error
    return Blocks.of(blocks, companions)


@contextmanager
def naming_column(name: object) -> Iterator[None]:
    """Say which column an error in reading it is about."""
    try:
        yield
    except _READING_ERRORS as error:
        raise _in_column(name, error) from error


def _in_column(name: object, error: Exception) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"Column {name!r} of X: {error}")


def indicator_matrix(indices: Array, indptr: Array, n_columns: int, dtype: type[Any]) -> Sparse:
    """Return a CSR matrix of ones."""
    return sparse_rows(np.ones(len(indices), dtype), indices, indptr, n_columns)


def sparse_rows(data: Array, indices: Array, indptr: Array, n_columns: int) -> Sparse:
    """Return a CSR matrix, in the container that scikit-learn is set to return."""
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return container((data, indices, indptr), shape=(len(indptr) - 1, n_columns))
