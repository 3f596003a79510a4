"""Reads and writes single cells in the containers that users hold tables in."""

import datetime as dt
import sys
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy.sparse import issparse

from quickwood._input.arrays import as_given
from quickwood._input.columns import Labels, Masked, Zoned
from quickwood._input.features import naming_column, open_columns
from quickwood._input.frames import open_frame
from quickwood._input.values import kind_of_value
from quickwood._types import Array, Cell, NativeColumn, Table
from quickwood._warn import type_name

Fills: TypeAlias = Mapping[int, tuple[Array, Array]]
"""By column, some rows and their new values: floats, or Python objects."""

_FRAMES = [
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
]


def library_of(X: Table) -> str:
    """Return which of "pandas", "polars" and "pyarrow" X is a frame of, or else "numpy"."""
    if issparse(X) or ((frame := open_frame(X)) is not None and frame.is_sparse):
        raise TypeError(
            "Sparse data cannot be imputed, since its zeros are no gaps. Make it dense."
        )
    if frame is None:
        return "numpy"
    for library, name in _FRAMES:
        if library in sys.modules and isinstance(X, getattr(sys.modules[library], name)):
            return library
    raise TypeError(
        f"Only arrays and pandas, polars or PyArrow tables are filled, not a {type_name(X)}."
    )


def as_container(X: Table) -> Table:
    """Return a frame or an array as it is, and nested lists as an array."""
    if library_of(X) != "numpy" or isinstance(X, np.ndarray):
        return X
    return as_given(np.asarray(X), X)


def cells(X: Table, column: int, rows: list[int]) -> list[Cell]:
    """Return some values of a column, as Python objects."""
    if (library := library_of(X)) == "pyarrow":
        return [X.column(column)[row].as_py() for row in rows]
    source = X.iloc[:, column].array if library == "pandas" else X[:, column]
    return [_plain(source[row]) for row in rows]


def _plain(value: Cell) -> Cell:
    if isinstance(value, np.datetime64 | np.timedelta64):
        # In nanoseconds it would become an integer.
        value = value.astype(f"{value.dtype.char}8[us]")
    return value.item() if isinstance(value, np.generic) else value


def empty_cells(X: Table, column: int) -> Array:
    """Tell which cells of a column hold nothing, or text that spells a gap."""
    frame = open_columns(X)
    found = frame.read(frame.columns[column], True)
    if isinstance(found, Labels):
        return found.spread(np.array([kind_of_value(v) is None for v in found.values], bool), True)
    if isinstance(found, Masked):
        return found.missing
    empty: Array = np.isnan(found.times if isinstance(found, Zoned) else found)
    return empty


def filled(X: Table, fills: Fills, names: Sequence[str]) -> Table:
    """Return a copy of X with new values. ``names`` are those of its columns, for messages."""
    if (library := library_of(X)) == "numpy":
        return _in_array(X, fills)
    result = X.copy() if library == "pandas" else X
    put = {"pandas": _put_in_pandas, "polars": _put_in_polars, "pyarrow": _put_in_arrow}[library]
    for at, (rows, values) in fills.items():
        with naming_column(names[at]):
            result = put(result, at, rows, values)
    return result


def _order(n_rows: int, rows: Array) -> Array:
    """Return where each row's value is, once the new values follow the old ones."""
    order = np.arange(n_rows)
    order[rows] = n_rows + np.arange(len(rows))
    return order


def _outgrows_floats(n_rows: int, rows: Array, values: Array) -> bool:
    """A column of nothing but gaps may have got the type of NaN, whatever it is meant to hold."""
    return len(rows) == n_rows and not isinstance(values[0], int | float)


def _in_array(X: Array, fills: Fills) -> Array:
    outgrows = X.dtype.kind == "f" and any(_outgrows_floats(len(X), *f) for f in fills.values())
    # Text of a fixed width could not hold a longer value.
    result = X.astype(object if outgrows or X.dtype.kind in "US" else X.dtype)
    for at, (rows, values) in fills.items():
        result[rows, at] = values
    return result.astype(X.dtype.kind) if X.dtype.kind in "US" else result


def _put_in_pandas(frame: Table, at: int, rows: Array, values: Array) -> Table:
    pd, series = sys.modules["pandas"], frame.iloc[:, at]
    # So may it have got that of NaT, which has no zone.
    is_untyped = series.dtype.kind == "f" or (
        isinstance(series.dtype, np.dtype)
        and series.dtype.kind == "M"
        and (not isinstance(values[0], dt.date) or getattr(values[0], "tzinfo", None))
    )
    if is_untyped and _outgrows_floats(len(series), rows, values):
        frame.isetitem(at, pd.Series(values.tolist(), frame.index))
        return frame
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = _with_categories(series, values)
    new = pd.Series(values, dtype=values.dtype).astype(series.dtype)
    both = pd.concat([series, new], ignore_index=True).astype(series.dtype)
    frame.isetitem(at, both.take(_order(len(series), rows)).set_axis(frame.index))
    return frame


def _with_categories(series: NativeColumn, values: Array) -> NativeColumn:
    """A categorical column that was made from a few rows may lack the levels of its gaps."""
    new = [value for value in dict.fromkeys(values.tolist()) if value not in series.cat.categories]
    if new and series.cat.ordered:
        raise _unplaced(new[0])
    return series.cat.add_categories(new) if new else series


def _unplaced(level: Cell) -> ValueError:
    return ValueError(f"a gap gets {level!r}, which has no place among its ordered categories.")


def _put_in_polars(frame: Table, at: int, rows: Array, values: Array) -> Table:
    pl, series = sys.modules["polars"], frame[:, at]
    new = pl.Series(series.name, values.tolist(), strict=False)
    outgrows = series.dtype.is_float() and _outgrows_floats(len(series), rows, values)
    if series.dtype == pl.Null or outgrows:
        return frame.with_columns(new)
    # Older releases warn when categoricals with different codes are joined.
    joint = pl.String if series.dtype == pl.Categorical else series.dtype
    both = pl.concat([series.cast(joint), new.cast(joint)])
    return frame.with_columns(both.gather(_order(len(series), rows)).cast(series.dtype))


def _put_in_arrow(table: Table, at: int, rows: Array, values: Array) -> Table:
    pa, column = sys.modules["pyarrow"], table.column(at)
    chunks, kind = getattr(column, "chunks", [column]), column.type
    outgrows = pa.types.is_floating(kind) and _outgrows_floats(len(column), rows, values)
    if pa.types.is_null(kind) or outgrows:
        column = pa.array(values.tolist())
    else:
        both = pa.chunked_array([*chunks, _arrow_chunk(values, chunks)])
        order = _order(len(column), rows)
        try:
            column = both.take(order).combine_chunks()
        except pa.ArrowNotImplementedError:  # As for views of strings.
            column = pa.array(np.fromiter(both.to_pylist(), object)[order].tolist(), kind)
    return table.set_column(at, table.field(at).with_type(column.type), column)


def _arrow_chunk(values: Array, chunks: list[NativeColumn]) -> NativeColumn:
    """Return the values as an array of the type of these ``chunks``."""
    pa, kind = sys.modules["pyarrow"], chunks[0].type
    if values.dtype.kind == "f":
        return pa.array(values).cast(kind)
    if not pa.types.is_dictionary(kind):
        return pa.array(values.tolist(), kind)
    coded = pa.array(values.tolist(), kind.value_type).dictionary_encode()
    if kind.ordered:
        levels = {level for chunk in chunks for level in chunk.dictionary.to_pylist()}
        if new := [level for level in coded.dictionary.to_pylist() if level not in levels]:
            raise _unplaced(new[0])
    codes = coded.indices.cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(codes, coded.dictionary, ordered=kind.ordered)
