"""Decides what a column means, from its type and its training values."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from quickwood._input.columns import Column, Labels, Masked, Zoned, finest_unit, is_empty
from quickwood._input.fields import MANY_VALUES, NUMBERS, Field, describe
from quickwood._input.levels import Levels, extend, learn_levels
from quickwood._input.text import could_be_number_or_time, formatted, measures, parse_number
from quickwood._input.values import (
    Kind,
    as_labels,
    as_levels,
    interpret,
    kind_of_column,
    kind_of_value,
)
from quickwood._warn import warn


def learn_field(column: Column, categorical: bool | None, name: object) -> tuple[Field, Column]:
    """Return a column's meaning, and the column in the form that is quickest to convert.

    ``categorical`` is None if the column's type and values are to decide.
    """
    is_declared = isinstance(column, Labels) and column.declared
    if categorical or (is_declared and categorical is None):
        return _as_category(as_labels(column))
    read = interpret(column)
    if not isinstance(column, Labels):
        return _field_of(read), read
    labels = column.used()
    is_text = any(issubclass(kind, str) for kind in set(map(type, labels.values)))
    if isinstance(read, Labels):
        if categorical is None:
            return _learn_text(read)
        if read.ordered:
            return _as_category(column)
        raise ValueError(
            f"could not convert string to float: it holds {describe(read, 'numbers')}, but is not "
            "among categorical_features."
        )
    if categorical is None:
        # A fold of a cross-validation can miss all the text of a column that is mostly empty.
        if is_empty(read):
            return _as_category(labels)
        if is_text and _merges_numerals(labels, read):
            return _learn_text(labels)
    if isinstance(read, np.ndarray):
        _warn_of_rounded(labels, read, name)
    field = _field_of(read)
    return replace(field, takes_marks=True) if is_text else field, read


def extend_field(field: Field, column: Column) -> Field:
    """Return ``field`` with the column's new levels added. Those that it has keep their codes."""
    if field.levels is None or field.kind == "ordered categories":
        return field
    labels = as_labels(column).used()._replace(ordered=False)
    if field.has_companion:
        found = _levels_beside(labels, list(map(kind_of_value, labels.values)), field.kind)
    else:
        found = learn_levels(labels)
        field.levels.check_form(labels)
    return replace(field, levels=extend(field.levels, found))


def _field_of(column: Column) -> Field:
    """Return the meaning of numbers or times."""
    if isinstance(column, Masked | Labels) or (kind := kind_of_column(column)) == "numbers":
        return NUMBERS
    return Field(kind, unit=finest_unit(column.times if isinstance(column, Zoned) else column))


def _as_category(labels: Labels) -> tuple[Field, Column]:
    kind: Kind = "ordered categories" if labels.ordered else "categories"
    return Field(kind, learn_levels(labels)), labels


def _learn_text(labels: Labels) -> tuple[Field, Column]:
    """Return a category, which is numbers or times as well if most of its values are."""
    distinct = set(labels.values)

    def are_most(n_values: int) -> bool:
        return n_values >= MANY_VALUES and 2 * n_values > len(distinct)

    suspects = [v for v in distinct if not isinstance(v, str) or could_be_number_or_time(v)]
    if not are_most(len(suspects)):
        return _as_category(labels)
    kind_of = dict(zip(suspects, map(kind_of_value, suspects), strict=True))
    counts = Counter(kind for kind in kind_of.values() if kind not in (None, "categories"))
    kind, n_read = max(sorted(counts.items()), key=lambda item: item[1], default=("numbers", 0))
    others = [v for v, found in kind_of.items() if found == "categories" and isinstance(v, str)]
    ambiguous = formatted(others)
    if ambiguous and are_most(len(ambiguous) + n_read):
        raise _unparsed(min(ambiguous))
    if len(ambiguous := measures(others)) >= MANY_VALUES and are_most(len(ambiguous) + n_read):
        raise _unparsed(min(ambiguous))
    if counts["times"] and counts["zoned times"] and are_most(counts.total()):
        raise ValueError("it mixes times with and without a time zone. Give them all one, or none.")
    if not are_most(n_read):
        return _as_category(labels)
    kinds = [kind_of.get(value) or kind_of_value(value) for value in labels.values]
    kept = [v if found == kind else None for v, found in zip(labels.values, kinds, strict=True)]
    read = interpret(labels._replace(values=kept))
    levels = _levels_beside(labels, kinds, kind)
    return replace(_field_of(read), levels=levels, takes_marks=True), labels


def _levels_beside(labels: Labels, kinds: list[Kind | None], kind: Kind) -> Levels:
    """Return the levels of a column that is mostly of this ``kind``, in which "NA" is a gap.

    A numeral may be a code, and so is a level too. All times share one level.
    """
    dropped = (None,) if kind == "numbers" else (None, kind)
    values = [
        None if k in dropped else value for value, k in zip(labels.values, kinds, strict=True)
    ]
    is_number = np.array([found in (kind, None) for found in kinds], bool)
    levels = learn_levels(labels._replace(values=values), is_number)
    if kind == "numbers" or None in levels.values:
        return levels
    return replace(levels, values=[*levels.values, None])


def _unparsed(example: str) -> ValueError:
    return ValueError(
        f"it holds dates or numbers as text such as {example!r}, which can be read in more than "
        "one way, and as a category would lose their order. Parse them, as with "
        "pandas.to_datetime or to_numeric, or give the column a categorical type if that is meant."
    )


def _merges_numerals(labels: Labels, read: Column) -> bool:
    """Tell whether two texts, like "042" and "42", are one number."""
    if kind_of_column(read) != "numbers":
        return False
    numbers = read.values[~read.missing] if isinstance(read, Masked) else np.asarray(read)
    if len(np.unique(numbers)) >= len(labels.values):
        return False
    texts = {value.strip() for value in labels.values if isinstance(value, str)}
    spelled: list[Any] = [number for number in map(parse_number, texts) if number == number]
    return len(set(spelled)) < len(spelled)


def _warn_of_rounded(labels: Labels, numbers: Any, name: object) -> None:
    """Warn if integers that no 64-bit type holds have become equal."""
    if numbers.dtype.kind != "f" or not (np.abs(numbers) >= 2**63).any():
        return
    levels = as_levels(labels.values)
    spelled = (parse_number(level) if isinstance(level, str) else level for level in levels)
    integers = {number for number in spelled if isinstance(number, int)}
    if len(set(map(float, integers))) < len(integers):
        warn(
            f"Column {name!r} of X has integers beyond 64 bits, and some become equal as float64. "
            "Subtract their offset, or declare the column categorical."
        )
