"""Reads and writes single cells in the containers that users hold tables in."""

import sys
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from scipy.sparse import issparse

from quickwood._input.arrays import as_given
from quickwood._input.frames import open_frame
from quickwood._types import Array, Cell, NativeColumn, Table
from quickwood._warn import type_name

Fills: TypeAlias = Mapping[int, tuple[Array, Array]]
"""By column, some rows and their new values: floats, or Python objects."""


def library_of(X: Table) -> str:
    """Return which of "pandas", "polars" and "pyarrow" X is a frame of, or else "numpy"."""
    if issparse(X) or ((frame := open_frame(X)) is not None and frame.is_sparse):
        raise TypeError(
            "Sparse data cannot be imputed, since its zeros are no gaps. Make it dense."
        )
    if frame is None:
        return "numpy"
    for name, classes in (
        ("pandas", ["DataFrame"]),
        ("polars", ["DataFrame"]),
        ("pyarrow", ["Table", "RecordBatch"]),
    ):
        if (module := sys.modules.get(name)) and any(
            isinstance(X, getattr(module, c)) for c in classes
        ):
            return name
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
    found = (source[row] for row in rows)
    in_micros = (
        v.astype(f"{v.dtype.char}8[us]") if isinstance(v, np.datetime64 | np.timedelta64) else v
        for v in found
    )
    return [value.item() if isinstance(value, np.generic) else value for value in in_micros]


def filled(X: Table, fills: Fills) -> Table:
    """Return a copy of X with new values. A frame shares the columns that have none."""
    if (library := library_of(X)) == "numpy":
        return _in_array(X, fills)
    if library == "pandas":
        result = X.copy()
        for at, (rows, values) in fills.items():
            result.isetitem(at, _in_pandas(X.iloc[:, at], rows, values))
        return result
    if library == "polars":
        return X.with_columns(_in_polars(X[:, at], *fill) for at, fill in fills.items())
    pa = sys.modules["pyarrow"]
    table = X if isinstance(X, pa.Table) else pa.Table.from_batches([X])
    for at, fill in fills.items():
        column = _in_arrow(table.column(at), *fill)
        table = table.set_column(at, table.field(at).with_type(column.type), column)
    return table if isinstance(X, pa.Table) else table.combine_chunks().to_batches()[0]


def _order(n_rows: int, rows: Array) -> Array:
    """Return where each row's value is, once the new values follow the old ones."""
    order = np.arange(n_rows)
    order[rows] = n_rows + np.arange(len(rows))
    return order


def _is_blank(n_rows: int, rows: Array, values: Array) -> bool:
    """A column of nothing but gaps may have got the type of NaN, whatever it is meant to hold."""
    return (
        len(rows) == n_rows and values.dtype.kind == "O" and not isinstance(values[0], int | float)
    )


def _in_array(X: Array, fills: Fills) -> Array:
    is_blank = X.dtype.kind == "f" and any(_is_blank(len(X), *fill) for fill in fills.values())
    # Text of a fixed width could not hold a longer value.
    result = X.astype(object if is_blank or X.dtype.kind in "US" else X.dtype)
    for at, (rows, values) in fills.items():
        result[rows, at] = values
    return result.astype(X.dtype.kind) if X.dtype.kind in "US" else result


def _in_pandas(series: NativeColumn, rows: Array, values: Array) -> NativeColumn:
    pd, index = sys.modules["pandas"], series.index
    if isinstance(series.dtype, pd.CategoricalDtype):
        new = [
            value for value in dict.fromkeys(values.tolist()) if value not in series.cat.categories
        ]
        series = series.cat.add_categories(new) if new else series
    if _is_blank(len(series), rows, values) and series.dtype.kind == "f":
        return pd.Series(values.tolist(), index)
    both = pd.concat(
        [series, pd.Series(values, dtype=values.dtype).astype(series.dtype)], ignore_index=True
    )
    return both.take(_order(len(series), rows)).set_axis(index)


def _in_polars(series: NativeColumn, rows: Array, values: Array) -> NativeColumn:
    pl = sys.modules["polars"]
    new = pl.Series(series.name, values.tolist() if values.dtype.kind == "O" else values)
    if series.dtype == pl.Null or (
        _is_blank(len(series), rows, values) and series.dtype.is_float()
    ):
        return new
    return pl.concat([series, new.cast(series.dtype)]).gather(_order(len(series), rows))


def _in_arrow(column: NativeColumn, rows: Array, values: Array) -> NativeColumn:
    pa, kind = sys.modules["pyarrow"], column.type
    if pa.types.is_null(kind) or (
        _is_blank(len(column), rows, values) and pa.types.is_floating(kind)
    ):
        return pa.array(values.tolist())
    new = (
        pa.array(values.tolist(), kind) if values.dtype.kind == "O" else pa.array(values).cast(kind)
    )
    return pa.chunked_array([*column.chunks, new]).take(_order(len(column), rows))
