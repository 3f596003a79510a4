"""One column of a table, in a form that no longer depends on the library that held it.

Numbers are a NumPy array, or ``Masked``. Times and durations are a NumPy array of such, or
``Zoned``. Anything else is ``Labels``, whose meaning is decided by its distinct values.
"""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from quickwood._types import Array

Level: TypeAlias = str | bytes | int | float

EXACT_INTEGERS = 2**53
_FINE_UNITS = ("ns", "ps", "fs", "as")
_NO_NUMBER = frozenset({"NA", "N/A", "n/a", "#N/A", "NULL", "null"})
"""How files spell a gap among numbers. Some readers of CSV leave these as text."""
_NUMBERS: Any = (Real, Decimal, np.bool_)


class Masked(NamedTuple):
    """Integers of which some are missing."""

    values: Array
    missing: Array


class Zoned(NamedTuple):
    """Instants, in UTC."""

    times: Array


class Labels(NamedTuple):
    """Python values, of which row ``i`` has ``values[codes[i]]``, or none if its code is -1."""

    values: list[Any]
    codes: Array | None = None
    """None if there is a value for each row."""
    declared: bool = False
    """Whether the column's type is categorical."""
    ordered: bool = False
    """Whether ``values`` are in an order that has a meaning."""

    def spread(self, converted: Array, missing: Any) -> Array:
        """Return each row's entry of ``converted``, which has one for each value."""
        if self.codes is None:
            return converted
        rows: Array = np.append(converted, np.array(missing, converted.dtype))[self.codes]
        return rows

    def used(self) -> "Labels":
        """Return the same rows, without the values that none of them has."""
        if self.codes is None:
            return self
        counts = np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.values) + 1)[1:]
        if counts.all():
            return self
        values = [self.values[code] for code in np.flatnonzero(counts).tolist()]
        return self._replace(values=values, codes=self.spread(np.cumsum(counts > 0) - 1, -1))


Column: TypeAlias = Array | Masked | Zoned | Labels


def masked(values: Array, missing: Array) -> Array | Masked:
    """Return numbers of which those in ``missing``, if any, are unknown."""
    if not missing.any():
        return values
    return (
        np.where(missing, np.nan, values) if values.dtype.kind == "f" else Masked(values, missing)
    )


def from_array(array: Array) -> Column:
    """Return a one-dimensional NumPy array as a column."""
    if array.dtype.kind in "fiubMm":
        return array
    if array.dtype.kind not in "OUST":
        raise ValueError(f"Complex data not supported, nor records: it has the type {array.dtype}.")
    return from_items(array.tolist())


def from_items(items: list[Any]) -> Column:
    """Return a Python value for each row as a column."""
    kinds = set(map(type, items))
    if kinds <= {float, type(None)}:
        return np.array(items, dtype=np.float64)
    try:
        code_of = dict.fromkeys(items, 0)
    except TypeError as error:
        names = ", ".join(sorted(kind.__name__ for kind in kinds if kind.__hash__ is None))
        raise TypeError(
            f"each argument must be a string, a time or a number, not {names}"
        ) from error
    code_of.update(zip(list(code_of), range(len(code_of)), strict=True))
    return Labels(list(code_of), np.fromiter(map(code_of.__getitem__, items), np.intp, len(items)))


def is_null(value: Any) -> bool:
    """Tell whether this is None, or any library's NaN, NaT or NA."""
    return value is None or ((same := value == value) is not True and same is not np.True_)


def as_level(value: Any) -> Level | None:
    """Return the plain value by which a level is matched and saved; None if it is missing."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if is_null(value):
        return None
    if isinstance(value, str | bytes):
        return value[:]
    if isinstance(value, _NUMBERS):
        whole = isinstance(value, Integral) or (float(value).is_integer() and value == int(value))
        return int(value) if whole else float(value)
    if isinstance(value, dt.date | dt.timedelta):
        suffix = "Z" if getattr(value, "tzinfo", None) else ""
        return f"{_as_time(value, 'us')}{suffix}"
    return str(value)


def as_levels(values: list[Any]) -> list[Level | None]:
    """Return ``as_level`` of each value. Text and integers, however many, are not visited."""
    return (
        values if set(map(type, values)) <= {str, int, type(None)} else list(map(as_level, values))
    )


def as_numbers(labels: Labels) -> Array | Masked | None:
    """Return the column as numbers, if all its values are numbers, numerals, blank or missing."""
    if (floats := _parse_at_once(labels.values)) is not None:
        return labels.spread(floats, np.nan)
    numbers = []
    for value in labels.values:
        if (number := as_number(value)) is None:
            return None
        numbers.append(number)
    floats = np.array(numbers, dtype=np.float64)
    missing = np.isnan(floats)
    if (np.abs(floats) >= EXACT_INTEGERS).any():
        integers = [0 if gap else number for number, gap in zip(numbers, missing, strict=True)]
        if all(isinstance(n, int) for n in integers):
            for dtype in (np.int64, np.uint64):
                if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
                    values = labels.spread(np.array(integers, dtype), 0)
                    return masked(values, labels.spread(missing, True))
    return labels.spread(floats, np.nan)


def _parse_at_once(values: list[Any]) -> Array | None:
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


def as_number(value: Any) -> int | float | None:
    """Return the number that a value is or spells: NaN if it is missing, None if neither."""
    if not isinstance(value, str | bytes):
        if is_null(value):
            return np.nan
        numeric = isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64)
        return as_level(value) if numeric else None  # type: ignore[return-value]
    # Python reads "2020_01" as a number, which people do not mean.
    if ("_" if isinstance(value, str) else b"_") in value:  # type: ignore[operator]
        return None
    try:
        number = np.nan if not value.strip() or value.strip() in _NO_NUMBER else float(value)
    except ValueError:
        return None
    is_id = EXACT_INTEGERS <= abs(number) < 2**65 and value.strip()[1:].isdigit()
    return int(value) if is_id else number


def as_times(labels: Labels) -> Array | Zoned | None:
    """Return the column as times or durations, if all its values are of one such kind."""
    if str in map(type, labels.values):
        return None
    values = [None if is_null(value) else value for value in labels.values]
    present = [value for value in values if value is not None]
    zoned = {getattr(value, "tzinfo", None) is not None for value in present}
    for kinds, char in (
        ((dt.date, np.datetime64), "M"),
        ((dt.timedelta, dt.time, np.timedelta64), "m"),
    ):
        if len(zoned) == 1 and all(isinstance(value, kinds) for value in present):
            unit = "ns" if any(map(_has_nanoseconds, present)) else "us"
            times = [None if value is None else _as_time(value, unit) for value in values]
            column = labels.spread(np.array(times, dtype=f"{char}8[{unit}]"), "NaT")
            return Zoned(column) if char == "M" and zoned == {True} else column
    return None


def _has_nanoseconds(value: Any) -> bool:
    if isinstance(value, np.generic):
        return finest_unit(np.array([value])) == "ns"
    return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))


def _as_time(value: Any, unit: str) -> Any:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, tzinfo=None) - dt.datetime.min
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    elif getattr(value, "tzinfo", None):
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    is_span = isinstance(value, dt.timedelta | np.timedelta64)
    return np.array(value, dtype=f"{'m' if is_span else 'M'}8[{unit}]")[()]


def ticks(times: Array, unit: str) -> Array | Masked:
    """Return times or durations as counts of ``unit``: "us", or "ns" as far as those reach."""
    char = times.dtype.char
    if unit == "ns" and np.datetime_data(times.dtype)[0] not in _FINE_UNITS:
        limit = np.iinfo(np.int64).max // 1000
        counts = 1000 * times.astype(f"{char}8[us]").view(np.int64).clip(-limit, limit)
    else:
        counts = times.astype(f"{char}8[{unit}]", copy=False).view(np.int64)
    return masked(counts, np.isnat(times))


def finest_unit(times: Array) -> str:
    """Return the unit that these times need, which does not depend on the one they came in."""
    if np.datetime_data(times.dtype)[0] not in _FINE_UNITS:
        return "us"
    counts = times[~np.isnat(times)].astype(f"{times.dtype.char}8[ns]").view(np.int64)
    return "ns" if (counts % 1000).any() else "us"


def is_empty(column: Column) -> bool:
    """Tell whether every value is missing, so that the column's type says nothing."""
    if isinstance(column, Labels):
        return all(map(is_null, column.used().values))
    if isinstance(column, Masked):
        return bool(column.missing.all())
    return bool(np.isnan(column.times if isinstance(column, Zoned) else column).all())
