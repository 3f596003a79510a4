"""Turns the X that users hold into one that the core can borrow, and checks it against the fit.

Plain arrays go straight through: scikit-learn's checks cost more than predicting a few rows.
The core casts values as it reads them, and finds infinities itself.
"""

import re
from collections import Counter
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.utils.validation import check_array

from quickwood._core import Bootstrap
from quickwood._input.arrays import as_given
from quickwood._input.columns import Column, Labels, from_array, masked
from quickwood._input.fields import NUMBERS, learn_field
from quickwood._input.frames import Frame, open_frame
from quickwood._input.schema import Schema, categorical_mask
from quickwood._types import Array, Sparse, Table
from quickwood._warn import warn

# Any other sparse matrix is converted to the first.
_BORROWED_DTYPES = [np.dtype(code) for code in "dfg?" + np.typecodes["AllInteger"]]
_NAMES_SHOWN = 5


class Blocks(tuple[Any, ...]):
    """A table for the core, as its columns."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        first = self[0]
        return len(first[0] if isinstance(first, tuple) else first), len(self)


class SparseCategoriesError(ValueError, NotImplementedError):
    """Also the type that scikit-learn raises for categories in a sparse matrix."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Categorical features not supported with sparse inputs, nor are times: pass an array "
            "or a data frame."
        )


def learn_features(estimator: Any, X: Table) -> Table:
    """Return X for the core, and set the attributes that describe its columns."""
    X, names = _open(estimator, X, ("csc", "csr"))
    n_columns = estimator.n_features_in_ = _width(X)
    # The core checks these too, but by then X has been read, and y and the weights copied.
    n_rows = X.n_rows if isinstance(X, Frame) else X.shape[0]
    for size, limit, axis in (n_rows, Bootstrap.LIMIT, "rows"), (n_columns, 2**30, "columns"):
        if size > limit:
            raise ValueError(f"X must have 1 to {limit} {axis}, not {size}.")
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    mask = categorical_mask(estimator.categorical_features, n_columns, names)
    if not isinstance(X, Frame):
        if mask is None or not mask.any():
            return X
        X = _split(X)
    schema, blocks = {}, []
    for index, (name, native) in enumerate(zip(X.names, X.columns, strict=True)):
        try:
            categorical = None if mask is None else bool(mask[index])
            field, column = learn_field(X.read(native, True), categorical, name)
            blocks.append(field.convert(column, name))
        except (TypeError, ValueError, OverflowError) as error:
            raise _in_column(name, error) from error
        if field is not NUMBERS:
            schema[index] = field
    if schema:
        estimator._schema = schema
    return Blocks(blocks)


def extend_features(estimator: Any, earlier: Any, X: Table) -> Table:
    """As ``learn_features`` for the columns of ``earlier``, whose levels keep their codes."""
    estimator.n_features_in_ = earlier.n_features_in_
    if hasattr(earlier, "feature_names_in_"):
        estimator.feature_names_in_ = earlier.feature_names_in_
    X = _open_fitted(earlier, X)
    if not isinstance(X, Frame):
        return X
    schema = dict(earlier._schema)
    for index, (name, native) in enumerate(zip(X.names, X.columns, strict=True)):
        if schema.get(index, NUMBERS).kind == "categories":
            try:
                found, _ = learn_field(X.read(native, True), True, name)
                # This refuses a column that has changed from text to numbers, or back.
                schema[index].convert(Labels(found.levels[:1] + found.levels[-1:]), name)
            except (TypeError, ValueError, OverflowError) as error:
                raise _in_column(name, error) from error
            schema[index] = schema[index].extended(found.levels)
    if schema:
        estimator._schema = schema
    return _convert(X, schema)


def match_features(estimator: Any, X: Table) -> Table:
    """Return X for the core, if its columns are those that ``estimator`` was fitted on."""
    if (
        _is_plain(X)
        and X.shape[1] == estimator.n_features_in_
        and not estimator._schema
        and not hasattr(estimator, "feature_names_in_")
    ):
        return X
    X = _open_fitted(estimator, X)
    return _convert(X, estimator._schema) if isinstance(X, Frame) else X


def name_columns(estimator: Any, error: Exception) -> None:
    """Add its name to a column that one of the core's errors gives by position."""
    if (names := getattr(estimator, "feature_names_in_", None)) is not None and error.args:
        pattern = r"(?<=column )\d+(?= of X|\)\.$)"
        named = re.sub(
            pattern, lambda at: f"{at[0]} ({names[int(at[0]) % len(names)]!r})", str(error)
        )
        error.args = (named,)


def _is_plain(X: Table) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _width(X: Table) -> int:
    return len(X.names) if isinstance(X, Frame) else int(X.shape[1])


def _open(estimator: Any, X: Table, formats: tuple[str, str]) -> tuple[Table, list[str] | None]:
    """Return X as a ``Frame`` unless it is one matrix of numbers, and its names if it has any."""
    if _is_plain(X):
        return X, None
    frame = open_frame(X)
    names = None if frame is None else _names(frame.names)
    if frame is not None and not frame.is_sparse:
        if not frame.n_rows or not frame.names:
            check_array(np.empty((frame.n_rows, len(frame.names))), estimator=estimator)
        return frame, names
    checks = {"estimator": estimator, "input_name": "X", "ensure_all_finite": False}
    if frame is not None or issparse(X):
        return check_array(X, accept_sparse=formats, dtype=_BORROWED_DTYPES, **checks), names
    array = as_given(check_array(X, dtype=None, **checks), X)
    if np.ma.is_masked(X):
        return _split(array, np.ma.getmaskarray(X)), None
    return (array if _is_plain(array) else _split(array)), None


def _open_fitted(estimator: Any, X: Table) -> Table:
    X, names = _open(estimator, X, ("csr", "csc"))
    fitted = getattr(estimator, "feature_names_in_", None)
    if names != (None if fitted is None else fitted.tolist()):
        _compare_names(type(estimator).__name__, fitted, names)
    if (width := _width(X)) != estimator.n_features_in_:
        raise ValueError(
            f"X has {width} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return _split(X) if estimator._schema and not isinstance(X, Frame) else X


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


def _convert(frame: Frame, schema: Schema) -> Blocks:
    blocks: list[Any] = []
    for index, native in enumerate(frame.columns):
        field = schema.get(index, NUMBERS)
        if field is NUMBERS and type(native) is np.ndarray and native.dtype.kind in "fiub":
            blocks.append(native)
            continue
        try:
            blocks.append(field.convert(frame.read(native, False), frame.names[index]))
        except (TypeError, ValueError, OverflowError) as error:
            raise _in_column(frame.names[index], error) from error
    return Blocks(blocks)


def _in_column(name: object, error: Exception) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"Column {name!r} of X: {error}")


def _names(labels: list[Any]) -> list[str] | None:
    """Return a frame's column labels if they are names, which is to say text."""
    kinds = set(map(type, labels))
    texts = {issubclass(kind, str) for kind in kinds}
    if len(texts) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but the "
            f"columns of X are labelled by {sorted(kind.__name__ for kind in kinds)}. Convert "
            "them, as with X.columns = X.columns.astype(str)."
        )
    if texts != {True}:
        return None
    if len(set(labels)) < len(labels):
        repeated = [name for name, count in Counter(labels).items() if count > 1]
        raise ValueError(f"X has several columns with the same name: {repeated}.")
    return labels


def _compare_names(owner: str, fitted: Array | None, names: list[str] | None) -> None:
    """Warn or raise as scikit-learn does, whose wording users' warning filters rely on."""
    if fitted is None:
        message = f"X has feature names, but {owner} was fitted without feature names"
        return warn(message)
    if names is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        return warn(message)
    lines = ["The feature names should match those that were passed during fit."]
    for title, listed in (
        ("Feature names unseen at fit time:", sorted(set(names) - set(fitted))),
        ("Feature names seen at fit time, yet now missing:", sorted(set(fitted) - set(names))),
    ):
        if listed:
            shown = listed[:_NAMES_SHOWN] + ["..."] * (len(listed) > _NAMES_SHOWN)
            lines += [title, *(f"- {name}" for name in shown)]
    if len(lines) == 1:
        found, wanted = next(pair for pair in zip(names, fitted, strict=True) if pair[0] != pair[1])
        lines.append("Feature names must be in the same order as they were in fit.")
        lines.append(f"- {found} is in the place of {wanted}")
    raise ValueError("\n".join(lines) + "\n")


def indicator_matrix(indices: Array, indptr: Array, n_columns: int, dtype: type[Any]) -> Sparse:
    """Return a CSR matrix of ones."""
    return sparse_rows(np.ones(len(indices), dtype), indices, indptr, n_columns)


def sparse_rows(data: Array, indices: Array, indptr: Array, n_columns: int) -> Sparse:
    """Return a CSR matrix, in the container that scikit-learn is set to return."""
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return container((data, indices, indptr), shape=(len(indptr) - 1, n_columns))
