"""What a column meant at fit, and how any later column becomes numbers of that meaning.

A *level* is one value of a category. A *mark* is text, such as "?" or "<0.1", among numbers.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from quickwood._input.codes import UnseenPolicy, category_codes, ordered_places, row_codes
from quickwood._input.columns import (
    TIME_UNITS,
    Column,
    Labels,
    Masked,
    Zoned,
    is_empty,
    n_rows_of,
    ticks,
)
from quickwood._input.formats import formatted
from quickwood._input.levels import UNSEEN, Levels
from quickwood._input.values import (
    ColumnKind,
    Level,
    as_labels,
    interpret,
    kind_of_column,
    kind_of_value,
)
from quickwood._types import Array

MANY_VALUES = 10
"""From this many distinct numbers or dates on, a category would lose too much of their order."""


@dataclass(frozen=True)
class Field:
    """The meaning of one column."""

    kind: ColumnKind
    levels: Levels | None = None
    """Set for categories, and for numbers or times that the trees also see as levels."""
    unit: str = ""
    """For times and durations, "us" or "ns". The core sees counts of it, times from 1970."""
    takes_marks: bool = False
    """Whether these numbers or times came as text, so that a mark may turn up among them."""
    resolution: str = field(default="", compare=False)
    """The one of ``TIME_UNITS`` in which all training times were whole. Cuts are printed in it."""

    @cached_property
    def is_plain(self) -> bool:
        """Whether the trees see the column's own numbers, and nothing else of it."""
        return self.kind == "numbers" and self.levels is None

    @cached_property
    def has_companion(self) -> bool:
        """Whether the core takes the codes of the levels as a further column."""
        return self.levels is not None and not self.kind.endswith("categories")

    @property
    def order(self) -> list[Level | None] | None:
        """The levels, if their order is a part of the meaning."""
        return self.levels.values if self.levels and self.kind == "ordered categories" else None

    def convert(self, column: Column, policy: UnseenPolicy) -> Array | Masked:
        """Return the column as the core takes it."""
        if self.levels is not None and not self.has_companion:
            convert = category_codes if self.kind == "categories" else ordered_places
            return convert(self.levels, as_labels(column), policy)
        read = interpret(column)
        if self.takes_marks and isinstance(column, Labels) and kind_of_column(read) != self.kind:
            read = interpret(self._without_marks(column.used(), policy))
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
        return row_codes(self.levels, labels, codes)

    def _without_marks(self, labels: Labels, policy: UnseenPolicy) -> Labels:
        """Return the column with a gap for each value that is not of its kind."""
        kinds = list(map(kind_of_value, labels.values))
        is_mark = np.array([kind not in (self.kind, None) for kind in kinds], bool)
        marks = np.flatnonzero(is_mark).tolist()
        levels, is_new = self.levels or Levels(), is_mark.copy()
        _, codes = levels.match(Labels([labels.values[at] for at in marks]))
        is_new[marks] = np.equal(codes, UNSEEN)
        new = {labels.values[at]: kinds[at] for at in np.flatnonzero(is_new).tolist()}
        # A number or time that is only written in another way must not pass for a gap.
        words = [value for value, kind in new.items() if kind == "categories"]
        misfits = [value for value, kind in new.items() if kind != "categories"]
        misfits += formatted(word for word in words if isinstance(word, str))
        if levels.rare_share == 0 and len(words) >= MANY_VALUES and 2 * len(words) > len(kinds):
            misfits += words
        if misfits:
            raise self._changed(Labels(misfits))
        policy.report(levels, labels, is_new, f"They are not {self.kind}, and count as missing.")
        return labels.keeping(~is_mark)

    def _changed(self, column: Column) -> ValueError:
        return ValueError(
            f"it held {self.kind} at fit, but now holds {describe(column, self.kind)}."
        )


NUMBERS = Field("numbers")


def finest_resolution(resolutions: Iterable[str]) -> str:
    """Return the resolution of the times of several tables; "" if any is not known."""
    return max(resolutions, key=(*TIME_UNITS, "").index)


def describe(column: Column, expected: ColumnKind) -> str:
    """Say what a column holds that is not of the ``expected`` kind."""
    if not isinstance(column, Labels):
        return kind_of_column(column)
    example = next(v for v in column.values if kind_of_value(v) not in (expected, None))
    return f"{'text' if isinstance(example, str) else 'labels'} such as {example!r}"
