"""Turns the X that users hold into one that the core can borrow, and checks it against the fit.

Plain arrays go straight through: scikit-learn's checks cost more than predicting a few rows.
The core casts values as it reads them, and finds infinities itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.utils.validation import check_array

from quickwood._core import Bootstrap
from quickwood._input.arrays import as_given
from quickwood._input.codes import UnseenPolicy
from quickwood._input.columns import Column, Masked, from_array, masked
from quickwood._input.fields import NUMBERS
from quickwood._input.frames import Frame, open_frame
from quickwood._input.layout import TableLayout
from quickwood._input.learn import extend_field, learn_field
from quickwood._input.schema import Schema, changes_columns
from quickwood._types import Array, ArrayLike, Floats, NativeColumn, Sparse, Table

_READING_ERRORS = (TypeError, ValueError, OverflowError)
# Any other sparse matrix is converted to the first.
_BORROWED_DTYPES = [np.dtype(code) for code in "dfg?" + np.typecodes["AllInteger"]]


class ConvertedFrame(tuple[NativeColumn, ...]):
    """A frame as the core takes it: an array for each column, and then the companions.

    A *companion* holds the level codes of a column that is both numbers and a category.
    """

    n_companions = 0

    @classmethod
    def of(cls, columns: list[Array | Masked], companions: list[Array]) -> "ConvertedFrame":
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


CoreTable: TypeAlias = Array | ConvertedFrame | Sparse
"""X in a form that the core takes."""


def take_rows(table: CoreTable, rows: Array | slice) -> CoreTable:
    """Return some rows of a table that has been converted."""
    if not isinstance(table, ConvertedFrame):
        return table[rows]
    blocks: list[NativeColumn] = [
        masked(block.values[rows], block.missing[rows])
        if isinstance(block, Masked)
        else block[rows]
        for block in table
    ]
    return ConvertedFrame.of(blocks[: table.shape[1]], blocks[table.shape[1] :])


class SparseCategoriesError(ValueError, NotImplementedError):
    """Also the type that scikit-learn raises for categories in a sparse matrix."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Categorical features not supported with sparse inputs, nor are times: pass an array "
            "or a data frame."
        )


def open_training_table(
    X: Table, categorical_features: ArrayLike | None, owner: str
) -> tuple[Frame | Array | Sparse, TableLayout, Array | None]:
    """Return X, its layout without a schema, and which of its columns are declared categorical.

    X comes back as a ``Frame``, unless the core can take it as it is. Here and below, ``owner`` is
    the name of the estimator's class, for messages.
    """
    X, labels = _open(X, ("csc", "csr"), owner)
    n_rows, n_columns = X.shape
    # The core checks these too, but by then X has been read, and y and the weights copied.
    for size, limit, axis in (n_rows, Bootstrap.LIMIT, "rows"), (n_columns, 2**30, "columns"):
        if size > limit:
            raise ValueError(f"X must have 1 to {limit} {axis}, not {size}.")
    layout = TableLayout.of_numbers(n_columns, labels)
    mask = layout.categorical_mask(categorical_features)
    if not isinstance(X, Frame) and mask is not None and mask.any():
        X = _split(X)
    return X, layout, mask


def learn_features(
    X: Table, categorical_features: ArrayLike | None, owner: str
) -> tuple[CoreTable, TableLayout]:
    """Decide what each column of a training table means. Return X for the core, and its layout."""
    X, layout, mask = open_training_table(X, categorical_features, owner)
    if not isinstance(X, Frame):
        return X, layout
    schema, blocks, companions = {}, [], []
    for index, (name, native) in enumerate(zip(X.names, X.columns, strict=True)):
        with naming_column(name):
            categorical = None if mask is None else bool(mask[index])
            field, column = learn_field(X.read(native, True), categorical, name)
            blocks.append(field.convert(column, UnseenPolicy(name, "ignore")))
            if field.has_companion:
                companions.append(field.companion(column))
        if field is not NUMBERS:
            schema[index] = field
    return ConvertedFrame.of(blocks, companions), layout._replace(schema=schema)


def extend_features(
    X: Table, layout: TableLayout, handle_unknown: str, owner: str
) -> tuple[CoreTable, TableLayout]:
    """As ``learn_features`` for columns that are known. New levels get codes after the old ones."""
    X = _open_fitted(X, layout, owner)
    if not isinstance(X, Frame):
        return X, layout
    schema = dict(layout.schema)
    for index, field in schema.items():
        with naming_column(X.names[index]):
            schema[index] = extend_field(field, X.read(X.columns[index], True))
    return convert_frame(X, schema, handle_unknown), layout._replace(schema=schema)


def match_features(X: Table, layout: TableLayout, handle_unknown: str, owner: str) -> CoreTable:
    """Return new rows for the core, if their columns are those of ``layout``."""
    table = _open_fitted(X, layout, owner)
    if not isinstance(table, Frame):
        return table
    try:
        return convert_frame(table, layout.schema, handle_unknown)
    except ValueError:
        # MAPIE finds out whether a model is fitted by predicting one bare row of zeros.
        if is_plain_matrix(X) and len(X) == 1 and not X.any() and layout.given_names():
            return convert_frame(_split(np.full(X.shape, np.nan)), layout.schema, "ignore")
        raise


def check_columns(X: Table, layout: TableLayout, owner: str) -> Table:
    """Return X, as an array if it is lists, if its columns are those of ``layout``."""
    table = _open_fitted(X, layout._replace(schema={}), owner)
    if not isinstance(table, Frame):
        return table if open_frame(X) is None else X
    return X if hasattr(X, "shape") else as_given(np.asarray(X), X)


def open_columns(X: Table) -> Frame:
    """Return a table that has been checked before, of any form, to be read column by column."""
    table, _ = _open(X, ("csr", "csc"), "")
    if not issparse(table):
        return table if isinstance(table, Frame) else _split(table)
    positions = range(table.shape[1])
    return Frame(positions, table.shape, positions, lambda at, _: table[:, [at]].toarray().ravel())


def is_plain_matrix(X: Table) -> bool:
    """Tell whether X is a NumPy matrix of numbers, which needs no conversion."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _open(X: Table, formats: tuple[str, str], owner: str) -> tuple[Table, Sequence[object] | None]:
    """Return X as a ``Frame`` unless it is one matrix of numbers, and its labels if it has any."""
    if is_plain_matrix(X):
        return X, None
    frame = open_frame(X)
    labels = None if frame is None else frame.names
    if frame is not None and not frame.is_sparse:
        if 0 in frame.shape:
            check_array(np.empty(frame.shape), estimator=owner)
        return frame, labels
    if isinstance(X[0] if isinstance(X, list) and X else X, dict) and not issparse(X):
        raise ValueError(
            "X must be a table, and not dicts. Make one, as with pandas.DataFrame([record])."
        )
    checks = {"estimator": owner, "input_name": "X", "ensure_all_finite": False}
    if frame is not None or issparse(X):
        return check_array(X, accept_sparse=formats, dtype=_BORROWED_DTYPES, **checks), labels
    array = as_given(check_array(X, dtype=None, **checks), X)
    if np.ma.is_masked(X):
        return _split(array, np.ma.getmaskarray(X)), None
    return (array if is_plain_matrix(array) else _split(array)), None


def _open_fitted(X: Table, layout: TableLayout, owner: str) -> Frame | Array | Sparse:
    X, labels = _open(X, ("csr", "csc"), owner)
    layout.check_labels(labels, owner)
    if (width := X.shape[1]) != layout.n_features:
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {layout.n_features} features as "
            "input."
        )
    return X if isinstance(X, Frame) or not changes_columns(layout.schema) else _split(X)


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
    return Frame(list(positions), array.shape, positions, read)


def convert_frame(frame: Frame, schema: Schema, handle_unknown: str) -> ConvertedFrame:
    """Return the columns of ``frame``, with the meanings of ``schema``, for the core."""
    blocks: list[Array | Masked] = []
    companions = []
    # One `try` for all columns, since a context manager on each would slow a single row.
    try:
        for index, native in enumerate(frame.columns):
            field = schema.get(index, NUMBERS)
            if field is NUMBERS and type(native) is np.ndarray and native.dtype.kind in "fiub":
                blocks.append(native)
                continue
            column = frame.read(native, field.kind == "ordered categories")
            blocks.append(field.convert(column, UnseenPolicy(frame.names[index], handle_unknown)))
            if field.has_companion:
                companions.append(field.companion(column))
    except _READING_ERRORS as error:
        raise _in_column(frame.names[index], error) from error
    return ConvertedFrame.of(blocks, companions)


@contextmanager
def naming_column(name: object, table: str = "X") -> Iterator[None]:
    """Say which column an error in reading it is about."""
    try:
        yield
    except _READING_ERRORS as error:
        raise _in_column(name, error, table) from error


def _in_column(name: object, error: Exception, table: str = "X") -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"Column {name!r} of {table}: {error}")


def indicator_matrix(indices: Array, indptr: Array, n_columns: int, dtype: DTypeLike) -> Sparse:
    """Return a CSR matrix of ones."""
    return sparse_rows(np.ones(len(indices), dtype), indices, indptr, n_columns)


def sparse_rows(data: Array, indices: Array, indptr: Array, n_columns: int) -> Sparse:
    """Return a CSR matrix, in the container that scikit-learn is set to return."""
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return container((data, indices, indptr), shape=(len(indptr) - 1, n_columns))
