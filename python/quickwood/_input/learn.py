"""Decides what a column means, from its type and its training values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quickwood._input.codes import UnseenPolicy
from quickwood._input.columns import (
    Column,
    Labels,
    Masked,
    Zoned,
    coarsest_unit,
    finest_unit,
    is_empty,
)
from quickwood._input.fields import MANY_VALUES, NUMBERS, Field, describe, finest_resolution
from quickwood._input.formats import could_be_number_or_time, formatted, measures
from quickwood._input.levels import UNSEEN, Levels, extend, learn_levels, unite
from quickwood._input.text import parse_number, split_time
from quickwood._input.values import (
    ColumnKind,
    as_labels,
    as_levels,
    interpret,
    kind_of_column,
    kind_of_value,
)
from quickwood._types import Array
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
            return _with_levels(labels, "numbers")
    if isinstance(read, np.ndarray):
        _warn_of_rounded(labels, read, name)
    field = _field_of(read)
    return replace(field, takes_marks=True) if is_text else field, read


def extend_field(field: Field, column: Column) -> Field:
    """Return ``field`` with the column's new levels added. Those that it has keep their codes."""
    if field.resolution:
        block = field.convert(column, UnseenPolicy("", "ignore"))
        known = block.values[~block.missing] if isinstance(block, Masked) else block[block == block]
        own = coarsest_unit(known.astype(f"m8[{field.unit}]"))
        field = replace(field, resolution=finest_resolution([field.resolution, own]))
    if field.kind == "categories" and field.levels is not None:
        labels = as_labels(column).used()._replace(ordered=False)
        field.levels.check_form(labels)
        found = learn_levels(labels, is_identifier=field.levels.other != UNSEEN)
    elif field.has_companion or (field.takes_marks and isinstance(interpret(column), Labels)):
        labels = as_labels(column).used()._replace(ordered=False)
        found = _levels_beside(labels, list(map(kind_of_value, labels.values)), field.kind)
    else:
        return field
    return replace(field, levels=extend(field.levels or Levels(), found))


def _field_of(column: Column) -> Field:
    """Return the meaning of numbers or times."""
    if isinstance(column, Masked | Labels) or (kind := kind_of_column(column)) == "numbers":
        return NUMBERS
    times = column.times if isinstance(column, Zoned) else column
    return Field(kind, unit=finest_unit(times), resolution=coarsest_unit(times))


def _as_category(labels: Labels) -> tuple[Field, Column]:
    kind: ColumnKind = "ordered categories" if labels.ordered else "categories"
    return Field(kind, learn_levels(labels)), labels


def _learn_text(labels: Labels) -> tuple[Field, Column]:
    """Return a category, which is numbers or times as well if most of its values are."""
    distinct = set(labels.values)

    def are_most(n_values: int) -> bool:
        return n_values >= MANY_VALUES and 2 * n_values > len(distinct)

    suspects = [v for v in distinct if not isinstance(v, str) or could_be_number_or_time(v)]
    if not are_most(len(suspects)):
        return _as_category(labels)
    kinds = list(map(kind_of_value, suspects))
    counts = Counter(kind for kind in kinds if kind not in (None, "categories"))
    kind, n_read = max(sorted(counts.items()), key=lambda item: item[1], default=("numbers", 0))
    others = _words(suspects, kinds)
    if (ambiguous := formatted(others)) and are_most(len(ambiguous) + n_read):
        raise _unparsed(min(ambiguous))
    if len(ambiguous := measures(others)) >= MANY_VALUES and are_most(len(ambiguous) + n_read):
        raise _unparsed(min(ambiguous))
    if counts["times"] and counts["zoned times"] and are_most(counts.total()):
        raise ValueError("it mixes times with and without a time zone. Give them all one, or none.")
    # If "2013-14" is among them, then "2011-12" is a season too, and not December.
    are_seasons = kind == "times" and any(len(text) == 7 and split_time(text) for text in others)
    return (
        _with_levels(labels, kind) if are_most(n_read) and not are_seasons else _as_category(labels)
    )


def _words(values: Sequence[object], kinds: list[ColumnKind | None]) -> list[str]:
    """Return the texts that spell no number, time or gap."""
    pairs = zip(values, kinds, strict=True)
    return [value for value, kind in pairs if kind == "categories" and isinstance(value, str)]


def _with_levels(labels: Labels, kind: ColumnKind) -> tuple[Field, Column]:
    """Return numbers or times that are a category too."""
    kinds = list(map(kind_of_value, labels.values))
    field = Field(kind, _levels_beside(labels, kinds, kind), takes_marks=True)
    if kind == "numbers":
        return field, labels
    is_time = np.array([found == kind for found in kinds])
    times = _field_of(interpret(labels.keeping(is_time)))
    return replace(field, unit=times.unit, resolution=times.resolution), labels


def _levels_beside(labels: Labels, kinds: list[ColumnKind | None], kind: ColumnKind) -> Levels:
    """Return the levels of a column that is mostly of this ``kind``: its marks, and its numerals.

    A numeral may be a code, and so is a level too. All times share one level. ``kinds`` has the
    kind of each value.
    """
    if ambiguous := formatted(_words(labels.values, kinds)):
        raise _unparsed(min(ambiguous))
    marks = learn_levels(labels.keeping(np.array([found not in (kind, None) for found in kinds])))
    others = Levels([None])
    if kind == "numbers":
        unsigned = labels._replace(values=list(map(_without_sign_of_zero, labels.values)))
        others = learn_levels(unsigned.keeping(np.array([found == kind for found in kinds])))
    # Among measurements a new mark is always news. Among many codes it need not be.
    rare_share = (
        marks.rare_share if len(marks.values) >= MANY_VALUES or marks.other != UNSEEN else 0.0
    )
    return replace(unite([marks, others])[0], rare_share=rare_share)


def _without_sign_of_zero(value: object) -> object:
    """Rounding makes "-0.0" of a small number, which is no code of its own."""
    if isinstance(value, str) and value.startswith("-0") and parse_number(value) == 0:
        return value[1:]
    return value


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
    texts = {
        str(_without_sign_of_zero(value.strip()))
        for value in labels.values
        if isinstance(value, str)
    }
    spelled = [number for number in map(parse_number, texts) if number == number]
    return len(set(spelled)) < len(spelled)


def _warn_of_rounded(labels: Labels, numbers: Array, name: object) -> None:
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
