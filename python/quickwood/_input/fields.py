"""What a column meant at fit, and how any later column becomes numbers of that meaning."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, repeat
from typing import Any, Literal, TypeAlias

import numpy as np

from quickwood._input.columns import (
    Column,
    Labels,
    Level,
    Masked,
    Zoned,
    as_levels,
    as_number,
    as_numbers,
    as_times,
    finest_unit,
    is_empty,
    is_null,
    ticks,
)
from quickwood._types import Array
from quickwood._warn import warn

Kind: TypeAlias = Literal[
    "numbers", "categories", "ordered categories", "times", "zoned times", "durations"
]

_MISSING, _UNSEEN = -1, -2
_NO_LEVEL = (None, "")
"""Readers of CSV disagree on which of these an empty cell is."""
_TIMES: dict[str, Kind] = {"M": "times", "m": "durations"}
_LARGE_BATCH = 100
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ]|$)|\d\d?[-/.]\d\d?[-/.]\d{4}([T ]|$)")
_NUMERAL = re.compile(r"\s*[-+(]?[$€£]?\s*[\d.,' ]*\d[.,]?\s*[%$€£)]?\s*")


@dataclass(frozen=True)
class Field:
    """The meaning of one column. Its members are plain values, so that they can be saved."""

    kind: Kind
    levels: list[Level] = field(default_factory=list)
    """Of categories: the core knows each by its position here."""
    unit: str = ""
    """Of times and durations: the core sees counts of "us" or "ns", times from 1970."""

    def convert(self, column: Column, name: object) -> Array | Masked:
        """Return the column as the core takes it. ``name`` is for warnings."""
        if self.kind.endswith("categories"):
            return self._codes(_as_labels(column), name)
        read = _interpret(column)
        kind = _kind(read)
        if kind != self.kind:
            if is_empty(column):
                return np.full(_length(column), np.nan)
            raise ValueError(f"it held {self.kind} at fit, but now holds {_describe(read)}.")
        if isinstance(read, Zoned):
            return ticks(read.times, self.unit)
        assert not isinstance(read, Labels)
        return read if isinstance(read, Masked) or not self.unit else ticks(read, self.unit)

    @cached_property
    def _code_of(self) -> dict[Any, int]:
        return dict.fromkeys(_NO_LEVEL, _MISSING) | dict(zip(self.levels, count()))

    @cached_property
    def _forms(self) -> set[str]:
        return _forms(self.levels)

    def _codes(self, labels: Labels, name: object) -> Array:
        find = self._code_of.get
        found = list(map(find, labels.values, repeat(_UNSEEN)))
        if _UNSEEN in found:
            # Only now is it worth asking how else a value may be spelled.
            labels = labels.used()
            levels = as_levels(labels.values)
            found = list(map(find, levels, repeat(_UNSEEN)))
            forms = _forms([level for level in levels if level not in _NO_LEVEL])
            if forms and self._forms and forms.isdisjoint(self._forms):
                before, now = min(self._forms), min(forms)
                raise ValueError(f"its levels were {before} at fit, but it now holds {now}.")
        codes = labels.spread(np.array(found, dtype=np.int32), _MISSING)
        if len(codes) >= _LARGE_BATCH and _UNSEEN in found:
            _warn_of_unseen(codes, labels.values[found.index(_UNSEEN)], name)
        return codes if self.kind == "categories" else np.where(codes < 0, np.nan, codes)

    def extended(self, levels: list[Level]) -> "Field":
        """Return these categories with any of ``levels`` that are new added at the end."""
        new = [level for level in levels if level not in self._code_of]
        return replace(self, levels=self.levels + new) if new else self

    def codes_of(self, levels: list[Level]) -> list[int]:
        """Return the code of each of ``levels``."""
        return [self._code_of[level] for level in levels]


NUMBERS = Field("numbers")


def learn_field(column: Column, categorical: bool | None, name: object) -> tuple[Field, Column]:
    """Return a column's meaning, and the column in the form that is quickest to convert.

    ``categorical`` is None if the column's type is to decide.
    """
    # A fold of a cross-validation can miss all the text of a column that is mostly empty.
    declared = isinstance(column, Labels) and (column.declared or is_empty(column))
    if not categorical and not (declared and categorical is None):
        read = _interpret(column)
        if isinstance(read, Masked) or (kind := _kind(read)) == "numbers":
            if isinstance(column, Labels) and isinstance(read, np.ndarray):
                _warn_of_rounded(column, read, name)
            return NUMBERS, read
        if not isinstance(read, Labels):
            return Field(
                kind, unit=finest_unit(read.times if isinstance(read, Zoned) else read)
            ), read
        if categorical is None:
            _warn_of_unparsed(read.values, name)
        elif not read.ordered:
            raise ValueError(
                f"could not convert string to float: it holds {_describe(read)}, but is not among "
                "categorical_features."
            )
    labels = _as_labels(column)
    if not labels.ordered:
        labels = labels.used()
    distinct: dict[Any, None] = dict.fromkeys(as_levels(labels.values))
    for gap in _NO_LEVEL:
        distinct.pop(gap, None)
    if labels.ordered:
        return Field("ordered categories", list(distinct)), labels
    comparable = len(set(map(type, distinct))) == 1
    return Field("categories", sorted(distinct, key=None if comparable else _by_type)), labels


def _by_type(level: Level) -> tuple[bool, bool, Level]:
    return isinstance(level, bytes), isinstance(level, str), level


def _forms(levels: list[Any]) -> set[str]:
    """Return which of text, bytes and numbers there are. None of these equals another."""
    return {
        "text" if issubclass(kind, str) else "bytes" if issubclass(kind, bytes) else "numbers"
        for kind in set(map(type, levels))
    }


def _interpret(column: Column) -> Column:
    """Return labels as numbers or times, if that is what they are."""
    if not isinstance(column, Labels):
        return column
    labels = column.used()
    for attempt in (as_numbers, as_times):
        if (read := attempt(labels)) is not None:
            return read
    return labels


def _as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    array = column if isinstance(column, np.ndarray) else column[0]
    values, codes = np.unique(array, return_inverse=True)
    if isinstance(column, Masked):
        return Labels(values.tolist(), np.where(column.missing, _MISSING, codes))
    if array.dtype.kind not in "Mm":
        return Labels(values.tolist(), codes)
    suffix = "Z" if isinstance(column, Zoned) else ""
    return Labels([text and f"{text!s}{suffix}" for text in as_levels(list(values))], codes)


def _kind(column: Column) -> Kind:
    if isinstance(column, Labels):
        return "categories"
    if isinstance(column, Zoned):
        return "zoned times"
    return "numbers" if isinstance(column, Masked) else _TIMES.get(column.dtype.kind, "numbers")


def _length(column: Column) -> int:
    if isinstance(column, Labels):
        return len(column.values if column.codes is None else column.codes)
    return len(column if isinstance(column, np.ndarray) else column[0])


def _describe(column: Column) -> str:
    if not isinstance(column, Labels):
        return _kind(column)
    example = next(value for value in column.values if as_number(value) is None)
    return f"{'text' if isinstance(example, str) else 'labels'} such as {example!r}"


def _warn_of_unseen(codes: Array, example: Any, name: object) -> None:
    if 2 * (unseen := np.count_nonzero(codes == _UNSEEN)) > len(codes):
        warn(
            f"Column {name!r} of X has levels that were not seen at fit, such as {example!r}, in "
            f"{unseen} of {len(codes)} rows. They are treated as average levels."
        )


def _warn_of_rounded(column: Labels, numbers: Array, name: object) -> None:
    """Warn if integers that no 64-bit type holds have become equal."""
    if numbers.dtype.kind != "f" or not (np.abs(numbers) >= 2**63).any():
        return
    texts = (str(value).strip() for value in column.used().values)
    integers = {text.lstrip("0") or "0" for text in texts if text.removeprefix("-").isdecimal()}
    if len(set(map(float, integers))) < len(integers):
        warn(
            f"Column {name!r} of X has integers beyond 64 bits, and some become equal as float64. "
            "Subtract their offset, or declare the column categorical."
        )


def _warn_of_unparsed(values: list[Any], name: object) -> None:
    """Warn of text that looks like numbers or dates, whose order a category would lose."""
    sample = [str(value) for value in values[:: 1 + len(values) // 200] if not is_null(value)]
    for kind, matches in (("dates", _DATE.match), ("numbers", _NUMERAL.fullmatch)):
        if len(sample) >= 10 and sum(map(bool, map(matches, sample))) >= 0.9 * len(sample):
            example = next(value for value in values if as_number(value) is None)
            warn(
                f"Column {name!r} of X looks like {kind}, but holds text such as {example!r}, so "
                f"it is treated as categories without an order. Parse it as {kind}, or give it a "
                "categorical type if that is meant."
            )
            return
