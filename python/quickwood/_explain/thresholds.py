"""Writes a threshold on an encoded number or time as a comparison with the user's own values.

Trees compare float32, so a whole range of values is the same to them. Of the range on either side
of a threshold, the simplest value is written. That makes ``x < 0.35`` out of ``x <= 0.34999996``.
Times, and large numbers that keep their precision, are written as the last value that goes left.
"""

import math
from decimal import Context, Decimal
from fractions import Fraction
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from quickwood._explain.spelling import spell_duration, spell_times
from quickwood._input.columns import TIME_UNITS
from quickwood._input.fields import Field
from quickwood._types import EncodingStep

_EXACTLY = Context(prec=60)


class Span(NamedTuple):
    """Values that a tree cannot tell apart, and how to compare with one of them."""

    low: Fraction
    high: Fraction
    includes_high: bool = True
    signs: tuple[str, str] = ("<=", ">")

    def last_multiple(self, size: int) -> int:
        """Return the greatest multiple of ``size`` that is not beyond the span."""
        count = self.high / size
        return size * (math.floor(count) if self.includes_high else math.ceil(count) - 1)

    @property
    def centre(self) -> Fraction:
        """The middle of the span."""
        return (self.low + self.high) / 2


def comparisons(
    step: EncodingStep, field: Field, threshold: float, digits: int | None
) -> list[str]:
    """Return what a value must satisfy to go left, and to go right; "" if none does.

    ``digits`` rounds a fraction, which is otherwise exact.
    """
    if math.isinf(threshold):
        every = f"is a {'time' if field.unit else 'number'}" if field.levels else "is not missing"
        return [every, ""] if threshold > 0 else ["", every]
    spans = _stair(step, threshold) if step["kind"] == "stairs" else _neighbours(step, threshold)
    span = spans[0]
    if field.unit:
        text = _last_time(field, span)
    elif step["kind"] != "cast" and span.high - span.low >= 1 and abs(span.high) < 2**64:
        text = str(span.last_multiple(1))
    else:
        span, text = min(((span, _shortest(span)) for span in spans), key=lambda pair: len(pair[1]))
        text = text if digits is None else _rounded(text, digits)
    return [f"{sign} {text}" for sign in span.signs]


def _stair(step: EncodingStep, threshold: float) -> list[Span]:
    """Return the cut of a column that keeps its own precision."""
    stair = np.searchsorted(step["heights"], np.float32(threshold), "right") - 1
    stair = np.clip(stair, 0, len(step["cuts"]) - 1)
    nearest = float(step["cuts"][stair])
    cut = Fraction(nearest) + int(step["cut_rests"][stair])
    if abs(nearest) >= 2**53:
        return [Span(cut - Fraction(math.ulp(nearest)), cut)]
    slack = Fraction(math.ulp(nearest)) / 2
    return [Span(cut - slack, cut + slack, False)]


def _neighbours(step: EncodingStep, threshold: float) -> list[Span]:
    """Return the greatest values that go left, and the least that go right."""
    own, up = np.float32(threshold), np.float32(np.inf)
    with np.errstate(over="ignore"):
        after = np.nextafter(own, up)
        floats = np.nan_to_num([np.nextafter(own, -up), own, after, np.nextafter(after, up)])
    origin = Fraction(step.get("origin", 0.0)) + step.get("origin_rest", 0)
    values = [Fraction(value) / Fraction(step.get("scale", 1.0)) for value in floats.tolist()]
    low, middle, high = (origin + (a + b) / 2 for a, b in pairwise(values))
    # A value halfway between two floats is rounded to the even one.
    is_even = int(own.view(np.uint32)) % 2 == 0
    return [Span(low, middle, is_even), Span(middle, high, not is_even, ("<", ">="))]


def _shortest(span: Span) -> str:
    """Return the number with the fewest digits in the span."""
    low, high, centre = span.low, span.high, span.centre
    if low < 0 < high:
        return "0"
    size = math.floor(math.log10(abs(centre.numerator)) - math.log10(centre.denominator))
    places = next(places for places in count(-size - 1) if low < round(centre, places) < high)
    number = Decimal(round(centre * Fraction(10) ** places)).scaleb(-places, _EXACTLY)
    return f"{number:f}" if -7 < size < 21 else f"{number:e}"


def _rounded(text: str, digits: int) -> str:
    """Shorten a fraction. One decimal always stays, so that whole numbers keep their side."""
    number = Decimal(text)
    places = max(1, digits - 1 - number.adjusted())
    if "e" in text or len(text.partition(".")[2]) <= places:
        return text
    return f"{number:.{places}f}"


def _last_time(field: Field, span: Span) -> str:
    """Return the last time or duration that goes left, as finely as the training data had them."""
    resolution = field.resolution or field.unit
    size = np.ones(1, f"m8[{resolution}]").astype(f"m8[{field.unit}]").astype(int).item()
    ticks = np.array([min(max(span.last_multiple(size), 1 - 2**63), 2**63 - 1)])
    if field.kind == "durations":
        return spell_duration(ticks.astype(f"m8[{field.unit}]")[0])
    units = TIME_UNITS if resolution == "D" else TIME_UNITS[1:]
    [text] = spell_times(ticks.astype(f"M8[{field.unit}]"), units)
    return text + " UTC" * (field.kind == "zoned times")
