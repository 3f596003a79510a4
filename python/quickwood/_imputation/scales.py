"""Turns any column into floats that forests can predict, and predictions back into cells."""

import datetime as dt
import sys
from decimal import Decimal
from typing import NamedTuple, Self

import numpy as np

from quickwood._input.columns import Masked
from quickwood._input.fields import Field
from quickwood._input.levels import MISSING
from quickwood._input.text import split_time
from quickwood._types import Array, Cell, Floats

_FINE_INTEGERS = 2**24
"""Trees compare float32 values, which hold every whole number up to here."""
_LOW_BITS = 2048
"""A 64-bit integer's quotient and remainder by this are both exact as floats."""
_MOST_DECIMALS = 16
_DATE_LENGTH = len("1970-01-01")


def has_value(block: Array | Masked, field: Field) -> Array:
    """Tell which cells of a converted column are no gaps."""
    if isinstance(block, Masked):
        return ~block.missing
    known: Array = block != MISSING if field.kind == "categories" else block == block
    return known


class Scale(NamedTuple):
    """How the cells of a column relate to its *working values*, in which a gap is NaN."""

    origin: int
    step: float
    """A number or a time is ``origin + step * value``. A level's value is its code."""
    example: Cell
    """A training cell, whose form the new ones take unless their column has another type."""
    decimals: int | None
    """The places that numbers are rounded to. None for floats with fractions."""

    @classmethod
    def of(cls, block: Array | Masked, field: Field, example: Cell) -> Self:
        """Return the scale of a converted training column that has some value."""
        known = (block.values if isinstance(block, Masked) else block)[has_value(block, field)]
        are_whole = known.dtype.kind != "f" or bool((known == np.floor(known)).all())
        # Floats count too, since NumPy and pandas store integers with gaps as floats.
        decimals = 0 if are_whole else None
        if not are_whole and isinstance(example, str | bytes | Decimal):
            fitting = (n for n in range(1, _MOST_DECIMALS) if (known.round(n) == known).all())
            decimals = next(fitting, None)
        reach = max(abs(float(known.min())), abs(float(known.max())))
        if field.kind.endswith("categories") or not (are_whole and _FINE_INTEGERS <= reach < 2**64):
            return cls(0, 1.0, example, decimals)
        origin = int(np.sort(known)[len(known) // 2])
        spread = max(int(known.max()) - origin, origin - int(known.min()), 1)
        return cls(origin, 2.0 ** spread.bit_length(), example, decimals)

    def values(self, block: Array | Masked, field: Field) -> Floats:
        """Return the working values of a converted column."""
        numbers = block.values if isinstance(block, Masked) else block
        if numbers.dtype.kind in "iu" and self.origin:
            high, low = np.divmod(numbers.astype(f"{numbers.dtype.kind}8"), _LOW_BITS)
            own_high, own_low = divmod(self.origin, _LOW_BITS)
            offsets = _LOW_BITS * (high - float(own_high)) + (low - float(own_low))
        else:
            offsets = numbers.astype(np.float64) - float(self.origin)
        return np.where(has_value(block, field), offsets / self.step, np.nan)

    def cells(self, values: Floats, field: Field, beside: Cell, needs_whole: bool) -> Array:
        """Return numbers or times that can stand ``beside`` a cell: floats, or Python objects."""
        example = self.example if beside is None or type(beside) is type(self.example) else beside
        offsets = values * self.step
        if field.unit:
            # The origin is a training value, so whole days from it are dates again.
            grain = _ticks_in(field.resolution, field.unit)
            counts = [self.origin + grain * round(offset / grain) for offset in offsets.tolist()]
            return _objects([_time_like(example, count, field) for count in counts])
        decimals = 0 if needs_whole else self.decimals
        if isinstance(example, float) and not needs_whole:
            numbers: Floats = (offsets.round() if decimals == 0 else offsets) + float(self.origin)
            return numbers
        if decimals == 0:
            exact = [self.origin + round(offset) for offset in offsets.tolist()]
        else:
            exact = (offsets + float(self.origin)).tolist()
        return _objects([_number_like(example, number, decimals) for number in exact])


def _objects(items: list[Cell]) -> Array:
    return np.fromiter(items, object, len(items))


def _ticks_in(resolution: str, unit: str) -> int:
    return max(1, int(np.array(1, f"m8[{resolution}]").astype(f"m8[{unit}]").view(np.int64)))


def _number_like(example: Cell, number: float, decimals: int | None) -> Cell:
    if isinstance(example, str | bytes):
        text = str(number if decimals is None else round(number, decimals))
        if example.isdigit() and example[:1] in ("0", b"0"):
            text = text.zfill(len(example))
        return text if isinstance(example, str) else text.encode()
    if isinstance(example, Decimal):
        own = max(0, -int(example.as_tuple().exponent))
        return round(Decimal(number), own if decimals is None else decimals)
    return bool(number) if isinstance(example, bool) else number


def _time_like(example: Cell, count: int, field: Field) -> Cell:
    span = dt.timedelta(microseconds=count if field.unit == "us" else count // 1000)
    pd = sys.modules.get("pandas")
    # Python's own times end at microseconds.
    if field.unit == "ns" and pd and isinstance(example, pd.Timestamp | pd.Timedelta):
        if isinstance(example, pd.Timedelta):
            return pd.Timedelta(count)
        return pd.Timestamp(count, tz="UTC").tz_convert(example.tz)
    if field.kind == "durations" and not isinstance(example, str | dt.time):
        return span
    time = dt.datetime(1970, 1, 1) + span
    if isinstance(example, str):
        return _spelled_like(example.strip(), time)
    if field.kind == "durations":
        return time.time()
    if field.kind == "zoned times":
        return time.replace(tzinfo=dt.UTC).astimezone(getattr(example, "tzinfo", None) or dt.UTC)
    return time.date() if type(example) is dt.date else time


def _spelled_like(example: str, time: dt.datetime) -> str:
    """Write a time in the example's format and zone, since parsers expect one for a column."""
    form = split_time(example)
    assert form is not None
    local = time + dt.timedelta(minutes=form.offset)
    separator = form.local[_DATE_LENGTH : _DATE_LENGTH + 1] or "T"
    text = f"{local.isoformat(separator, 'microseconds')}000"[: len(form.local)]
    return text[_DATE_LENGTH + 1 :] if form.kind == "durations" else text + example[len(text) :]
