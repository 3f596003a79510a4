"""Makes NumPy arrays of what users hold, where ``np.asarray`` would lose gaps or digits."""

from datetime import UTC

import numpy as np

from quickwood._input.columns import EXACT_INTEGERS, Column, Labels, Masked, Zoned, is_null
from quickwood._input.frames import open_frame, read_series
from quickwood._types import Array, Table


def unwrap(values: Table) -> Table:
    """Return a series, frame or masked array in its values' own type, and all else as it is.

    This is for arguments that may have no gaps: a column that has one comes back with NaN there,
    and may have lost its other values.
    """
    if isinstance(values, np.ma.MaskedArray):
        return _gaps(np.ma.getmaskarray(values)) if np.ma.is_masked(values) else values.data
    if isinstance(values, np.ndarray):
        return values.astype(object) if values.dtype.kind == "T" else values
    if (column := read_series(values)) is not None:
        return _own_type(column)
    if (frame := open_frame(values)) is not None and frame.names:
        return np.column_stack([_own_type(frame.read(native, True)) for native in frame.columns])
    return values


def _gaps(missing: Array) -> Array:
    return np.where(missing, np.nan, 0)


def _own_type(column: Column) -> Array:
    if isinstance(column, Zoned):
        utc = [time and time.replace(tzinfo=UTC) for time in column.times.astype("M8[us]").tolist()]
        return np.array(utc, dtype=object)
    if isinstance(column, Masked):
        return _gaps(column.missing)
    if not isinstance(column, Labels):
        return column
    labels = column.used()
    missing = labels.spread(np.fromiter(map(is_null, labels.values), bool), True)
    if missing.any():
        return _gaps(missing)
    numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in labels.values)
    values = np.array(labels.values) if numeric else np.fromiter(labels.values, object)
    values = _whole(values, labels.values)
    return values if labels.codes is None else values[labels.codes]


def as_given(array: Array, given: object) -> Array:
    """Undo it if NumPy, making ``array`` of lists, made text of other values or rounded any."""
    if not isinstance(given, list | tuple):
        return array
    if array.dtype.kind in "US":
        objects = np.array(given, dtype=object)
        kind = str if array.dtype.kind == "U" else bytes
        return array if all(issubclass(t, kind) for t in set(map(type, objects.flat))) else objects
    return _whole(array, given)


def _whole(array: Array, given: object) -> Array:
    """NumPy makes floats of integers beside a float, or on both sides of 2^63."""
    if array.dtype != np.float64 or not (np.abs(array) >= EXACT_INTEGERS).any():
        return array
    objects = np.array(given, dtype=object)
    if all(isinstance(value, int | np.integer) and value >= 0 for value in objects.flat):
        return objects.astype(np.uint64)
    return array if (objects == array).all() else objects
