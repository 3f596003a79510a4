"""What a column meant at fit, and how any later column becomes numbers of that meaning."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from quickwood._input.columns import Column, Labels, Masked, Zoned, is_empty, n_rows_of, ticks
from quickwood._input.levels import MISSING, UNSEEN, Levels
from quickwood._input.text import formatted, measures
from quickwood._input.values import (
    Kind,
    as_labels,
    interpret,
    kind_of_column,
    kind_of_value,
)
from quickwood._types import Array
from quickwood._warn import warn

MANY_VALUES = 10
"""From this many distinct numbers or dates on, a category would lose too much of their order."""
_VALUES_SHOWN = 3


class Unknowns(NamedTuple):
    """How to tell the user of the values in one column that were not seen at fit."""

    name: object
    handling: str
    """``handle_unknown``."""

    def report(self, values: list[Any], outcome: str, *, is_surprise: bool) -> None:
        """Raise, warn or stay silent."""
        if not values or self.handling == "ignore":
            return
        distinct = list(dict.fromkeys(map(repr, values[:1000])))
        shown = ", ".join(distinct[:_VALUES_SHOWN] + ["..."] * (len(distinct) > _VALUES_SHOWN))
        if self.handling == "error":
            raise ValueError(
                f'it holds values that were not seen at fit, and handle_unknown="error": {shown}.'
            )
        if is_surprise:
            warn(
                f"Column {self.name!r} of X holds values that were not seen at fit: {shown}. "
                f'{outcome} Set handle_unknown="ignore" if that is meant.'
            )


@dataclass(frozen=True)
class Field:
    """The meaning of one column."""

    kind: Kind
    levels: Levels | None = None
    """Of categories, and of numbers or times that the trees also see as levels."""
    unit: str = ""
    """Of times and durations: the core sees counts of "us" or "ns", times from 1970."""
    takes_marks: bool = False
    """Of numbers or times that came as text, among which a mark such as "?" may turn up."""

    @cached_property
    def is_plain(self) -> bool:
        """Whether the trees see the column's own numbers, and nothing else of it."""
        return self.kind == "numbers" and self.levels is None

    @cached_property
    def has_companion(self) -> bool:
        """Whether the core takes the codes of the levels as a further column."""
        return self.levels is not None and not self.kind.endswith("categories")

    def convert(self, column: Column, unknowns: Unknowns) -> Array | Masked:
        """Return the column as the core takes it."""
        if self.levels is not None and not self.has_companion:
            convert = _codes if self.kind == "categories" else _places
            return convert(self.levels, as_labels(column), unknowns)
        read = interpret(column)
        if self.takes_marks and isinstance(column, Labels) and kind_of_column(read) != self.kind:
            read = interpret(self._without_marks(column.used(), unknowns))
        if kind_of_column(read) != self.kind:
            if is_empty(read):
                return np.full(n_rows_of(column), np.nan)
            raise self._changed(read)
        if isinstance(read, Zoned):
            return ticks(read.times, self.unit)
        assert not isinstance(read, Labels)
        return read if isinstance(read, Masked) or not self.unit else ticks(read, self.unit)

    def companion(self, column: Column) -> Array:
        """Return the codes that go with the result of ``convert``."""
        assert self.levels is not None
        labels, codes = self.levels.match(as_labels(column))
        if bool in map(type, labels.values) and self.levels.spell_truths():
            raise ValueError("it held True or False as marks among numbers. Read it as text.")
        return _spread(self.levels, labels, codes)

    def _without_marks(self, labels: Labels, unknowns: Unknowns) -> Labels:
        """Return the column with a gap for each value that is not of its kind."""
        kinds = list(map(kind_of_value, labels.values))
        is_mark = [kind not in (self.kind, None) for kind in kinds]
        marks = Labels([value for value, mark in zip(labels.values, is_mark, strict=True) if mark])
        levels = self.levels or Levels()
        new = _unseen(*levels.match(marks))
        # A number that is only written in another way must not pass for a gap.
        texts = [v for v in new if isinstance(v, str) and kind_of_value(v) == "categories"]
        misfits = formatted(texts)
        if levels.is_complete:
            misfits += [v for v in new if kind_of_value(v) != "categories"] + measures(texts)
        if misfits:
            raise self._changed(Labels(misfits))
        if len(set(texts)) >= MANY_VALUES and self.kind not in kinds:
            raise self._changed(marks)
        if levels.other == UNSEEN or levels.is_complete:
            outcome = f"They are not {self.kind}, and count as missing."
            unknowns.report(new, outcome, is_surprise=levels.is_complete)
        kept = [None if mark else value for value, mark in zip(labels.values, is_mark, strict=True)]
        return labels._replace(values=kept)

    def _changed(self, column: Column) -> ValueError:
        return ValueError(
            f"it held {self.kind} at fit, but now holds {describe(column, self.kind)}."
        )


NUMBERS = Field("numbers")


def describe(column: Column, expected: Kind) -> str:
    """Say what a column holds that is not of the ``expected`` kind."""
    if not isinstance(column, Labels):
        return kind_of_column(column)
    example = next(v for v in column.values if kind_of_value(v) not in (expected, None))
    return f"{'text' if isinstance(example, str) else 'labels'} such as {example!r}"


def _codes(levels: Levels, labels: Labels, unknowns: Unknowns) -> Array:
    """Return each row's code."""
    labels, codes = levels.match(labels)
    if UNSEEN in codes and levels.other == UNSEEN:
        levels.check_form(labels)
        outcome = "Those rows are predicted from the other columns."
        unknowns.report(_unseen(labels, codes), outcome, is_surprise=levels.is_complete)
    rows = _spread(levels, labels, codes)
    if levels.gap is not None:
        _fill_gaps(rows, rows == MISSING, levels, unknowns)
    return rows


def _places(levels: Levels, labels: Labels, unknowns: Unknowns) -> Array:
    """Return each row's place among ordered levels."""
    labels, codes = levels.match(labels)
    places = levels.places(labels, codes)
    if UNSEEN in codes:
        levels.check_form(labels)
        # A level that its column declares, and that finds its place, is no mistake.
        is_placed = ~np.isnan(places) & labels.ordered
        lost = _unseen(labels, np.where(is_placed, 0, codes).tolist())
        outcome = (
            "They are placed by their value." if levels.direction else "They count as missing."
        )
        unknowns.report(lost, outcome, is_surprise=levels.is_complete)
    rows = labels.spread(places, np.nan)
    if levels.gap is not None:
        _fill_gaps(rows, _spread(levels, labels, codes) == MISSING, levels, unknowns)
    return rows


def _fill_gaps(rows: Array, missing: Array, levels: Levels, unknowns: Unknowns) -> None:
    """Give the ``missing`` rows the code of ``levels.gap``."""
    if missing.any():
        outcome = f"They are taken for the level {levels.gap!r}, which pandas reads as missing."
        unknowns.report([None], outcome, is_surprise=True)
        rows[missing] = levels.values.index(levels.gap)


def _unseen(labels: Labels, codes: list[int]) -> list[Any]:
    """Return the values that some row has, and that are no level."""
    has_rows = (labels.counts() > 0).tolist()
    found = zip(labels.values, codes, has_rows, strict=True)
    return [value for value, code, used in found if code == UNSEEN and used]


def _spread(levels: Levels, labels: Labels, codes: list[int]) -> Array:
    """Return the code of each row, given that of each value."""
    found = np.array(codes, dtype=np.int32)
    if levels.other != UNSEEN:
        found[found == UNSEEN] = levels.other
    return labels.spread(found, MISSING)
