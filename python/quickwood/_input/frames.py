"""Reads the columns of data frames, borrowing their buffers where it can.

narwhals recognises the frames, and turns unfamiliar ones into Arrow tables. pandas, polars and
PyArrow are read directly, since wrapping each column would cost more than predicting a row.
"""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from quickwood._input.columns import (
    EXACT_INTEGERS,
    Column,
    Labels,
    Masked,
    Zoned,
    from_array,
    from_items,
    is_empty,
    is_null,
    masked,
)
from quickwood._input.long import (
    distinct_numbers,
    distinct_objects,
    distinct_texts,
    is_long,
    look_up,
)
from quickwood._types import Array, NativeColumn, Table

_FEW_ROWS = 32
"""Up to here, listing each row's label is quicker than finding the distinct ones."""


class Frame(NamedTuple):
    """A table taken apart."""

    names: Sequence[object]
    shape: tuple[int, int]
    columns: Sequence[NativeColumn]
    read: Callable[[NativeColumn, bool], Column]
    """Takes one of ``columns``, and whether a category's order is needed."""
    is_sparse: bool = False


def open_frame(X: Table) -> Frame | None:
    """Return the parts of X, or None if it is not a data frame."""
    if (pd := sys.modules.get("pandas")) and isinstance(X, pd.DataFrame):
        # The public way makes a Series of each column, which takes fifteen times as long.
        private = getattr(X, "_iter_column_arrays", None)
        arrays = list(private() if private else (_pandas_array(column) for _, column in X.items()))
        is_sparse = bool(arrays) and all(map(_is_sparse, arrays))
        return Frame(X.columns.tolist(), (len(X), len(arrays)), arrays, _read_pandas, is_sparse)
    if (pl := sys.modules.get("polars")) and isinstance(X, pl.DataFrame):
        return Frame(X.columns, X.shape, X.get_columns(), _read_polars)
    if (pa := sys.modules.get("pyarrow")) and isinstance(X, pa.Table | pa.RecordBatch):
        return Frame(X.schema.names, (X.num_rows, X.num_columns), X.columns, _read_arrow)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return open_frame(frame.to_native() if frame is X else frame.to_arrow())
    if isinstance(frame, nw.LazyFrame) and not hasattr(X, "__array__"):
        raise TypeError(f"X is a lazy {type(X).__name__}: collect it first.")
    return None


def read_series(y: NativeColumn) -> Column | None:
    """Return the column of a pandas, polars or PyArrow series, or None if y is not one."""
    if (pd := sys.modules.get("pandas")) and isinstance(y, pd.Series | pd.Index):
        return _read_pandas(_pandas_array(y), True)
    if pd and isinstance(y, pd.api.extensions.ExtensionArray):
        return read_series(pd.Series(y))
    if (pl := sys.modules.get("polars")) and isinstance(y, pl.Series):
        return _read_polars(y, True)
    if (pa := sys.modules.get("pyarrow")) and isinstance(y, pa.Array | pa.ChunkedArray):
        return _read_arrow(y, True)
    return None


def _pandas_array(series: NativeColumn) -> NativeColumn:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _is_sparse(array: NativeColumn) -> bool:
    """Tell whether a pandas column holds numbers, and leaves out its zeros."""
    dtype = array.dtype
    gap = getattr(dtype, "fill_value", None)
    return gap is not None and dtype.kind in "fiub" and not is_null(gap) and gap == 0


def _read_pandas(array: NativeColumn, whole: bool) -> Column:
    if type(array) is np.ndarray and array.dtype.kind in "fiub":
        return array
    pd, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, categories = array.codes, dtype.categories
        if not whole and len(codes) <= _FEW_ROWS:
            levels = categories.array
            return Labels([levels[code] if code >= 0 else None for code in codes.tolist()])
        if not whole and len(codes) < len(categories):
            used, rows = np.unique(codes, return_inverse=True)
            return Labels(categories[used[used >= 0]].tolist(), rows - int(used[0] < 0))
        return Labels(categories.tolist(), codes, True, bool(dtype.ordered))
    if isinstance(dtype, pd.ArrowDtype):
        return _read_arrow(array.__arrow_array__(), whole)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Zoned(array.to_numpy(dtype.base))
    if isinstance(dtype, pd.PeriodDtype):
        return from_array(np.asarray(array.to_timestamp()))
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        column = from_array(np.asarray(array))
        is_blank_text = whole and dtype.kind == "O" and is_empty(column)
        return Labels([], np.full(len(array), -1)) if is_blank_text else column
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
        zero = dtype.numpy_dtype.type(0)
        return masked(array.to_numpy(dtype.numpy_dtype, na_value=zero), array.isna())
    if len(array) <= _FEW_ROWS:
        return Labels(array.tolist())
    if isinstance(dtype, pd.StringDtype) and is_long(array):
        if dtype.storage != "python":
            return _read_arrow(array.__arrow_array__(), whole)
        if found := distinct_objects(np.asarray(array)):
            codes, values = array[found[0]].factorize()
            return Labels(values.tolist(), look_up(codes, found[1]))
    codes, values = array.factorize()
    return Labels(values.tolist(), codes)


def _read_polars(series: NativeColumn, whole: bool) -> Column:
    pl, dtype = sys.modules["polars"], series.dtype
    kind = type(dtype)
    if kind is pl.String or kind is pl.Categorical or kind is pl.Enum:
        declared = kind is not pl.String
        if len(series) <= _FEW_ROWS and not (whole and kind is pl.Enum):
            return Labels(series.to_list(), None, declared)
        if kind is pl.Categorical:
            return _read_polars_categorical(series)
        if kind is pl.String:
            if found := distinct_texts(series):
                return Labels(*found)
            series = series.cast(pl.Enum(series.unique().drop_nulls()))
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return Labels(series.dtype.categories.to_list(), codes, declared, kind is pl.Enum)
    if dtype.is_numeric() or kind is pl.Boolean:
        if dtype.is_decimal() or kind.__name__.endswith("Int128"):
            if getattr(dtype, "scale", 0):
                return _decimals(series.cast(pl.String).cast(pl.Float64).to_numpy(), series.to_list)
            integers = series.cast(pl.Int64, strict=False)
            if integers.null_count() > series.null_count():
                return from_items(series.to_list())
            series = integers
        return _polars_numbers(series)
    if dtype.is_temporal():
        times = (series.cast(pl.Duration("ns")) if kind is pl.Time else series).to_numpy()
        return Zoned(times) if getattr(dtype, "time_zone", None) else from_array(times)
    return from_items(series.to_list())


def _polars_numbers(series: NativeColumn) -> Array | Masked:
    if not series.null_count():
        return series.to_numpy()  # type: ignore[no-any-return]
    return masked(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())


def _read_polars_categorical(series: NativeColumn) -> Labels:
    """Renumber codes that polars may share between all the categorical columns of a process."""
    firsts, codes = distinct_numbers(_polars_numbers(series.to_physical()))
    return Labels(series.gather(firsts).to_list(), codes, declared=True)


def _decimals(floats: Array, exact: Callable[[], list[object]]) -> Column:
    """Return decimals as ``floats``, or by way of their ``exact`` values if those are too large.

    The floats are parsed from text, since a direct cast can miss the nearest one.
    """
    return from_items(exact()) if (np.abs(floats) >= EXACT_INTEGERS).any() else floats


def _read_arrow(array: NativeColumn, whole: bool) -> Column:
    pa, kind = sys.modules["pyarrow"], array.type
    types = pa.types
    if types.is_decimal(kind):
        try:
            array = array.cast(pa.int64())
        except pa.ArrowInvalid:
            return _decimals(
                np.asarray(array.cast(pa.string()).cast(pa.float64())), array.to_pylist
            )
        kind = array.type
    if types.is_integer(kind) or types.is_boolean(kind):
        if array.null_count:
            zero = pa.scalar(False).cast(kind)
            return masked(np.asarray(array.fill_null(zero)), np.asarray(array.is_null()))
        return array.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]
    if types.is_time(kind):
        array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if types.is_floating(kind) or types.is_temporal(kind):
        values = array.to_numpy(zero_copy_only=False)
        return Zoned(values) if getattr(kind, "tz", None) else from_array(values)
    declared = types.is_dictionary(kind)
    if types.is_null(kind) or types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return from_items(array.to_pylist())
    if len(array) <= _FEW_ROWS and not (whole and declared):
        return Labels(array.to_pylist())
    if not declared:
        if found := distinct_texts(
            array if hasattr(array, "chunks") else pa.chunked_array([array])
        ):
            return Labels(*found)
        array = array.dictionary_encode()
    if isinstance(array, pa.ChunkedArray):
        # The levels of all the chunks may be too many for the index type of one.
        wide = pa.dictionary(pa.int32(), array.type.value_type, array.type.ordered)
        array = array.cast(wide).unify_dictionaries().combine_chunks()
    codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return Labels(array.dictionary.to_pylist(), codes, declared, declared and kind.ordered)
