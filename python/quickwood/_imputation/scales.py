"""Turns any column into floats that forests can predict, and predictions back into cells."""

import datetime as dt
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from quickwood._input.columns import Masked
from quickwood._input.fields import Field
from quickwood._input.levels import MISSING
from quickwood._types import Array, Cell, Floats

_FINE_INTEGERS = 2**24
"""Trees compare float32 values, which hold every whole number up to here."""


class Scale(NamedTuple):
    """How the cells of a column relate to its *working values*, in which a gap is NaN."""

    origin: int
    step: float
    """A number or a time is ``origin + step * value``. A level's value is its code."""
    example: Cell
    """A training cell, whose type the new ones take if their own column shows none."""
    is_whole: bool

    @classmethod
    def of(cls, block: Array | Masked, field: Field, example: Cell) -> "Scale":
        """Return the scale of a converted training column that has some value."""
        known = block.values[~block.missing] if isinstance(block, Masked) else block[block == block]
        is_whole = known.dtype.kind != "f" or isinstance(example, int)
        reach = max(abs(float(known.min())), abs(float(known.max())))
        if (
            field.kind.endswith("categories")
            or not _FINE_INTEGERS <= reach < 2**64
            or (known % 1).any()
        ):
            return cls(0, 1.0, example, is_whole)
        origin = int(np.sort(known)[len(known) // 2])
        spread = max(int(known.max()) - origin, origin - int(known.min()), 1)
        return cls(origin, 2.0 ** spread.bit_length(), example, is_whole)

    def values(self, block: Array | Masked, field: Field) -> Floats:
        """Return the working values of a converted column."""
        numbers = block.values if isinstance(block, Masked) else block
        if numbers.dtype.kind in "iu" and self.origin:
            # The low bits are set aside, so that each part is exact as a float.
            high, low = np.divmod(numbers.astype(f"{numbers.dtype.kind}8"), 2048)
            own_high, own_low = divmod(self.origin, 2048)
            values = 2048 * (high - float(own_high)) + (low - float(own_low))
        else:
            values = numbers.astype(np.float64) - self.origin
        if isinstance(block, Masked):
            values[block.missing] = np.nan
        if field.kind == "categories":
            values[values == MISSING] = np.nan
        scaled: Floats = values / self.step
        return scaled

    def cells(self, values: Floats, field: Field, example: Cell, needs_whole: bool) -> Array:
        """Return numbers or times of the same type as ``example``: floats, or Python objects."""
        offsets = values * self.step
        if not (self.is_whole or needs_whole or field.unit):
            numbers = offsets + self.origin
            return (
                numbers
                if isinstance(example, float)
                else _objects([_number_like(example, n) for n in numbers.tolist()])
            )
        # The origin is a training value, so whole days from it are dates again.
        grain = 1
        if field.unit:
            grain = max(1, int(np.timedelta64(1, field.resolution) / np.timedelta64(1, field.unit)))  # type: ignore[call-overload]
        counts = [self.origin + grain * round(offset / grain) for offset in offsets.tolist()]
        if field.unit:
            return _objects([_time_like(example, count, field) for count in counts])
        return (
            np.array(counts, float)
            if isinstance(example, float)
            else _objects([_number_like(example, n) for n in counts])
        )


def _objects(items: list[Cell]) -> Array:
    return np.fromiter(items, object, len(items))


def _number_like(example: Cell, number: float) -> Cell:
    if isinstance(example, str | bytes):
        return str(number) if isinstance(example, str) else str(number).encode()
    if isinstance(example, Decimal):
        return round(Decimal(number), max(0, -int(example.as_tuple().exponent)))
    return bool(number) if isinstance(example, bool) else number


def _time_like(example: Cell, count: int, field: Field) -> Cell:
    span = dt.timedelta(microseconds=count if field.unit == "us" else count // 1000)
    if field.kind == "durations" and not isinstance(example, str | dt.time):
        return span
    time = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if field.kind == "zoned times" else None) + span
    value: Cell = time.time() if field.kind == "durations" else time
    if isinstance(example, str):
        is_day = field.kind == "times" and field.resolution == "D"
        return (time.date() if is_day else value).isoformat()
    if zone := getattr(example, "tzinfo", None):
        return time.astimezone(zone)
    return time.date() if type(example) is dt.date else value
