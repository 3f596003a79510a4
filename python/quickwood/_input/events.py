"""Checks the y of a survival model: for each row, whether it ended in the event, and when."""

import re
from collections.abc import Sequence

import numpy as np

from quickwood._input.columns import Column, Masked, from_array
from quickwood._input.frames import open_frame
from quickwood._input.targets import Targets
from quickwood._input.values import interpret, kind_of_column
from quickwood._types import Array, ArrayLike, Floats, Table
from quickwood._warn import warn

DAYS = "days"
_FORM = (
    "y must be a structured array or a frame of two columns: whether the event happened, and then "
    "the time of the event or of censoring."
)
_MEANS_NO_EVENT = re.compile(r"(is|right)?[ ._]?(censored|alive|survived)", re.IGNORECASE)
"""Not "cens" or "censor": under those names, well-known tables mark their events."""


def read_events(y: Table, n_rows: int, owner: str) -> Targets:
    """Return two numbers for each row: 1 for an event or else 0, and the time."""
    if y is None:
        raise ValueError(
            f"This {owner} estimator requires y to be passed, but the target y is None."
        )
    names, columns = _two_columns(y)
    first, second = map(interpret, columns)
    if _is_boolean(second) or (_could_be_events(second) and not _could_be_events(first)):
        raise ValueError(f"The columns of y seem to be in the wrong order. {_FORM}")
    if kind_of_column(first) != "numbers":
        raise ValueError(f"The first column of y holds {kind_of_column(first)}. {_FORM}")
    events, (times, unit) = _as_floats(first), read_times(second, "The times in y")
    if len(events) != n_rows:
        sizes = [n_rows, len(events)]
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {sizes}")
    if len(odd := np.setdiff1d(events, [0, 1])):
        cause = "missing values" if np.isnan(odd[-1]) else f"the value {odd[0]:g}"
        raise ValueError(
            f"The first column of y has {cause}. It must be True or 1 for an event, and False or 0 "
            "for a censored row. Compare it with the code of the event, as in status == 2."
        )
    if not events.any():
        raise ValueError("y has no event: all rows are censored.")
    if names and _MEANS_NO_EVENT.fullmatch(str(names[0])):
        warn(
            f"The first column of y is named {names[0]!r}, but True or 1 there is read as an "
            "event. If it marks the censored rows, invert it. Rename it to silence this warning."
        )
    return Targets(np.column_stack([events, times]), None, unit=unit)


def read_times(column: Column, subject: str) -> tuple[Floats, str]:
    """Return times of 0 or more, and their unit: days for durations, and "" for numbers."""
    if (kind := kind_of_column(column)) not in ("numbers", "durations"):
        cure = " Subtract the start of each row's follow-up." if kind.endswith("times") else ""
        raise ValueError(f"{subject} must be numbers or durations, not {kind}.{cure}")
    if kind == "durations":
        column = np.asarray(column) / np.timedelta64(1, "D")
    times = _as_floats(column)
    if not np.isfinite(times).all():
        raise ValueError(f"{subject} have missing or infinite values.")
    if (times < 0).any():
        raise ValueError(f"{subject} must not be negative, but one is {times.min():g}.")
    return times + 0.0, DAYS if kind == "durations" else ""


def as_records(values: Floats) -> Array:
    """Return ``Targets.values`` as the structured array that scikit-survival's metrics take."""
    records = np.empty(len(values), [("event", bool), ("time", np.float64)])
    records["event"], records["time"] = values.T
    return records


def _two_columns(y: ArrayLike) -> tuple[Sequence[object], list[Column]]:
    """Return the names of the columns, if they have any, and the columns."""
    if (frame := open_frame(y)) is not None:
        names, columns = frame.names, [frame.read(native, False) for native in frame.columns]
    else:
        array = np.array(y, object) if isinstance(y, list | tuple) else np.asanyarray(y)
        names = fields = array.dtype.names or ()
        if fields and array.ndim == 1:
            columns = [array[name] for name in fields]
        else:
            columns = list(array.T) if array.ndim == 2 else [array]
        if any(map(np.ma.is_masked, columns)):
            raise ValueError("y has masked values. Drop or fill those rows.")
        if len(columns) == 2:
            columns = [from_array(np.ravel(np.asarray(column))) for column in columns]
    if len(columns) != 2:
        raise ValueError(f"{_FORM} It has {len(columns)}.")
    return names, columns


def _as_floats(column: Column) -> Floats:
    if isinstance(column, Masked):
        column = np.where(column.missing, np.nan, column.values)
    return np.array(column, np.float64)


def _is_boolean(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "b"


def _could_be_events(column: Column) -> bool:
    return kind_of_column(column) == "numbers" and bool(np.isin(_as_floats(column), [0, 1]).all())
