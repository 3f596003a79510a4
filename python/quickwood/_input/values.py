"""Reads the Python values of a column as levels, numbers or times."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Literal, TypeAlias

import numpy as np

from quickwood._input.columns import (
    EXACT_INTEGERS,
    Column,
    Labels,
    Masked,
    Zoned,
    finest_unit,
    is_null,
    masked,
)
from quickwood._input.long import distinct_numbers, is_long, look_up
from quickwood._input.text import GAPS, parse_number, parse_time, split_time
from quickwood._types import Array, Cell

Level: TypeAlias = str | bytes | int | float
ColumnKind: TypeAlias = Literal[
    "numbers", "categories", "ordered categories", "times", "zoned times", "durations"
]

_NUMBERS = (Real, Decimal, np.bool_)
_TIMES: dict[str, ColumnKind] = {"M": "times", "m": "durations"}
_MICROSECONDS_END = len("1970-01-01T00:00:00.000000")


def as_level(value: Cell) -> Level | None:
    """Return the plain value by which a level is matched and saved; None if it is missing."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if is_null(value):
        return None
    if isinstance(value, str | bytes):
        return value[:]
    if isinstance(value, bool):
        return value
    if isinstance(value, _NUMBERS):
        number: Cell = value  # The stubs of `Real` have no `__int__`.
        whole = isinstance(value, Integral) or (float(value).is_integer() and value == int(number))
        return int(number) if whole else float(value)
    if isinstance(value, dt.date | dt.timedelta):
        suffix = "Z" if getattr(value, "tzinfo", None) else ""
        return f"{_as_time(value, 'us')}{suffix}"
    return str(value)


def as_levels(values: Sequence[Cell]) -> Sequence[Level | None]:
    """Return ``as_level`` of each value. Text and integers, however many, are not visited."""
    are_plain = set(map(type, values)) <= {str, int, type(None)}
    return values if are_plain else list(map(as_level, values))


def as_labels(column: Column) -> Labels:
    """Return any column as its distinct values, and which of them each row has."""
    if isinstance(column, Labels):
        return column
    array = column if isinstance(column, np.ndarray) else column[0]
    if is_long(array) and array.dtype.char in f"fd?{np.typecodes['AllInteger']}":
        firsts, codes = distinct_numbers(column if isinstance(column, Masked) else array)
        values, ranks = np.unique(array[firsts], return_inverse=True)
        return Labels(values.tolist(), look_up(np.append(ranks, -1), codes))
    values, codes = np.unique(array, return_inverse=True)
    if isinstance(column, Masked):
        return Labels(values.tolist(), np.where(column.missing, -1, codes))
    if array.dtype.kind not in "Mm":
        return Labels(values.tolist(), codes)
    suffix = "Z" if isinstance(column, Zoned) else ""
    return Labels([text and f"{text!s}{suffix}" for text in as_levels(list(values))], codes)


def interpret(column: Column) -> Column:
    """Return labels as numbers or times, if all their values are or spell one such kind."""
    if not isinstance(column, Labels):
        return column
    labels = column.used()
    for attempt in (_as_numbers, _as_times):
        if (read := attempt(labels)) is not None:
            return read
    return labels


def kind_of_column(column: Column) -> ColumnKind:
    """Return what a column holds, once it has been through ``interpret``."""
    if isinstance(column, Labels):
        return "categories"
    if isinstance(column, Zoned):
        return "zoned times"
    return "numbers" if isinstance(column, Masked) else _TIMES.get(column.dtype.kind, "numbers")


def kind_of_value(value: object) -> ColumnKind | None:
    """Return the kind of a column that held only this value; None if it is or spells a gap."""
    if (number := _as_number(value)) is not None:
        return "numbers" if number == number else None
    if isinstance(value, str):
        return parsed[0].kind if (parsed := parse_time(value)) else "categories"
    if isinstance(value, dt.timedelta | dt.time | np.timedelta64):
        return "durations"
    if isinstance(value, dt.date | np.datetime64):
        return "zoned times" if getattr(value, "tzinfo", None) else "times"
    return "categories"


def _as_numbers(labels: Labels) -> Array | Masked | None:
    if (floats := _parse_at_once(labels.values)) is not None:
        return labels.spread(floats, np.nan)
    numbers = []
    for value in labels.values:
        if (number := _as_number(value)) is None:
            return None
        numbers.append(number)
    floats = np.array(numbers, dtype=np.float64)
    missing = np.isnan(floats)
    if (np.abs(floats) >= EXACT_INTEGERS).any():
        integers = [0 if gap else number for number, gap in zip(numbers, missing, strict=True)]
        if all(n % 1 == 0 and (isinstance(n, int) or abs(n) < EXACT_INTEGERS) for n in integers):
            for dtype in (np.int64, np.uint64):
                if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
                    values = labels.spread(np.array(list(map(int, integers)), dtype), 0)
                    return masked(values, labels.spread(missing, True))
    return labels.spread(floats, np.nan)


def _parse_at_once(values: Sequence[Cell]) -> Array | None:
    """Return the floats of values that need no closer look, as nearly all numbers do not."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {int, float, Decimal} and (
        kinds != {str} or "_" in "".join(filter(None, values))
    ):
        return None
    try:
        floats = np.array(values, dtype=object).astype(np.float64)
    except ValueError:
        return None
    return None if (np.abs(floats) >= EXACT_INTEGERS).any() else floats


def _as_number(value: object) -> int | float | None:
    """Return the number that a value is or spells: NaN if it is missing, None if neither."""
    if isinstance(value, str | bytes):
        return parse_number(value)
    if is_null(value):
        return np.nan
    numeric = isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64)
    return as_level(value) if numeric else None  # type: ignore[return-value]


def _as_times(labels: Labels) -> Array | Zoned | None:
    kinds, unit = set(), "us"
    times: list[object] = [None] * len(labels.values)
    offsets = np.zeros(len(times), "m8[m]")
    for place, value in enumerate(labels.values):
        if not isinstance(value, str):
            if (kind := kind_of_value(value)) in ("numbers", "categories"):
                return None
            if kind is not None:
                kinds.add(kind)
                times[place], unit = value, "ns" if _has_nanoseconds(value) else unit
        elif time := split_time(value):
            kinds.add(time.kind)
            times[place] = time.local
            unit = "ns" if time.local[_MICROSECONDS_END:].strip("0") else unit
            if time.offset:
                offsets[place] = time.offset
        elif value.strip() not in GAPS:
            return None
    if len(kinds) != 1:
        return None
    [kind], epoch = kinds, np.datetime64(0, unit)  # type: ignore[call-overload]
    for place, value in enumerate(times):
        if value is not None and not isinstance(value, str):
            exact = _as_time(value, unit)
            times[place] = epoch + exact if kind == "durations" else exact
    try:
        instants = np.array(times, dtype=epoch.dtype) - offsets
    except ValueError:  # Text such as "2024-13-45".
        return None
    column = labels.spread(instants - epoch if kind == "durations" else instants, "NaT")
    return Zoned(column) if kind == "zoned times" else column


def _has_nanoseconds(value: object) -> bool:
    if isinstance(value, np.generic):
        return finest_unit(np.array([value])) == "ns"
    return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))


def _as_time(value: Cell, unit: str) -> Cell:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, tzinfo=None) - dt.datetime.min
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    elif getattr(value, "tzinfo", None):
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    is_span = isinstance(value, dt.timedelta | np.timedelta64)
    return np.array(value, dtype=f"{'m' if is_span else 'M'}8[{unit}]")[()]
