"""One column of a table, in a form that no longer depends on the library that held it.

Numbers are a NumPy array, or ``Masked``. Times and durations are a NumPy array of such, or
``Zoned``. Anything else is ``Labels``, whose meaning is decided by its distinct values.
"""

import datetime as dt
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeGuard

import numpy as np

from quickwood._input.long import count_codes, distinct_objects, look_up
from quickwood._types import Array

EXACT_INTEGERS = 2**53
TIME_UNITS = ("D", "m", "s", "ms", "us", "ns")
_FINE_UNITS = ("ns", "ps", "fs", "as")


class Masked(NamedTuple):
    """Integers of which some are missing."""

    values: Array
    missing: Array


class Zoned(NamedTuple):
    """Instants, in UTC."""

    times: Array


class Labels(NamedTuple):
    """Python values, of which row ``i`` has ``values[codes[i]]``, or none if its code is -1."""

    values: Sequence[object]
    codes: Array | None = None
    """None if there is a value for each row."""
    declared: bool = False
    """Whether the column's type is categorical."""
    ordered: bool = False
    """Whether ``values`` are in an order that has a meaning."""

    def spread(self, converted: Array, missing: object) -> Array:
        """Return each row's entry of ``converted``, which has one for each value."""
        if self.codes is None:
            return converted
        return look_up(np.append(converted, np.array(missing, converted.dtype)), self.codes)

    def counts(self) -> Array:
        """Return how many rows have each value."""
        if self.codes is None:
            return np.ones(len(self.values), np.intp)
        return count_codes(self.codes, len(self.values))

    def keeping(self, kept: Array) -> "Labels":
        """Return the same rows, with a gap in place of each value that is not ``kept``."""
        pairs = zip(self.values, kept.tolist(), strict=True)
        return self._replace(values=[value if is_kept else None for value, is_kept in pairs])

    def used(self) -> "Labels":
        """Return the same rows, without the values that none of them has."""
        if self.codes is None or (counts := self.counts()).all():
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
    if (found := distinct_objects(array)) is None:
        return from_items(array.tolist())
    firsts, codes = found
    labels = from_items(array[firsts].tolist())
    assert isinstance(labels, Labels)  # There is text among them.
    if labels.codes is not None and len(labels.values) < len(firsts):
        codes = look_up(labels.codes, codes)
    return Labels(labels.values, codes)


def from_items(items: list[object]) -> Column:
    """Return a Python value for each row as a column."""
    kinds = set(map(type, items))
    if kinds <= {float, type(None)}:
        return np.array(items, dtype=np.float64)
    # The two instants of an hour that a clock change repeats compare equal.
    if dt.datetime in kinds and any(getattr(item, "fold", 0) for item in items):
        return Labels([item.astimezone(dt.UTC) if _is_zoned(item) else item for item in items])
    try:
        code_of = dict.fromkeys(items, 0)
    except TypeError as error:
        names = ", ".join(sorted(kind.__name__ for kind in kinds if kind.__hash__ is None))
        raise TypeError(
            f"each argument must be a string, a time or a number, not {names}"
        ) from error
    code_of.update(zip(list(code_of), range(len(code_of)), strict=True))
    return Labels(list(code_of), np.fromiter(map(code_of.__getitem__, items), np.intp, len(items)))


def _is_zoned(value: object) -> TypeGuard[dt.datetime]:
    return isinstance(value, dt.datetime) and value.tzinfo is not None


def n_rows_of(column: Column) -> int:
    """Return the length of a column."""
    if isinstance(column, Labels):
        return len(column.values if column.codes is None else column.codes)
    return len(column if isinstance(column, np.ndarray) else column[0])


def is_null(value: object) -> bool:
    """Tell whether this is None, or any library's NaN, NaT or NA."""
    same: object = value == value  # pandas' NA gives NA, which is neither true nor false.
    return value is None or (same is not True and same is not np.True_)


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


def coarsest_unit(times: Array, units: Sequence[str] = TIME_UNITS) -> str:
    """Return the first of ``units`` in which all these times are whole, or else the last."""

    def are_whole(part: Array, unit: str) -> bool:
        return bool(((part.astype(f"{part.dtype.char}8[{unit}]") == part) | np.isnat(part)).all())

    # A few values nearly always rule a unit out.
    fitting = (u for u in units[:-1] if are_whole(times[:100], u) and are_whole(times, u))
    return next(fitting, units[-1])


def is_empty(column: Column) -> bool:
    """Tell whether every value is missing, so that the column's type says nothing."""
    if isinstance(column, Labels):
        return all(map(is_null, column.used().values))
    if isinstance(column, Masked):
        return bool(column.missing.all())
    return bool(np.isnan(column.times if isinstance(column, Zoned) else column).all())
