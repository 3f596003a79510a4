"""A *schema* says what each column means that is not plain numbers. Forests can unite theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from numbers import Real
from typing import TypeAlias, get_args

from quickwood._core import Forest
from quickwood._input.columns import TIME_UNITS
from quickwood._input.fields import NUMBERS, Field, finest_resolution
from quickwood._input.levels import UNSEEN, Levels, unite
from quickwood._input.values import ColumnKind, Level
from quickwood._types import State

Schema: TypeAlias = Mapping[int, Field]
"""By position, in rising order. It is empty for a table of numbers."""

_LEVEL_TRAITS = [trait.name for trait in fields(Levels) if trait.name != "values"]


def schema_to_plain(schema: Schema) -> list[State]:
    """Return lists, dicts, strings and numbers. A level may also be bytes."""
    return [{"column": column} | _plain(field) for column, field in schema.items()]


def _plain(field: Field) -> State:
    entry = {"kind": field.kind, "unit": field.unit, "takes_marks": field.takes_marks}
    if field.resolution:
        entry["resolution"] = field.resolution
    if (levels := field.levels) is None:
        return entry | {"levels": None}
    return entry | {"levels": levels.values} | {n: getattr(levels, n) for n in _LEVEL_TRAITS}


def schema_from_plain(entries: list[State], state_format: int) -> Schema:
    """Undo ``schema_to_plain``."""
    read = _from_format_1 if state_format == 1 else _from_plain
    return {entry["column"]: read(entry) for entry in entries}


def _from_plain(entry: State) -> Field:
    levels = entry["levels"]
    if levels is not None:
        levels = Levels(list(levels), **{name: entry[name] for name in _LEVEL_TRAITS})
    return Field(
        entry["kind"],
        levels,
        entry["unit"],
        entry["takes_marks"],
        entry.get("resolution", ""),
    )


def _from_format_1(entry: State) -> Field:
    if not entry["kind"].endswith("categories"):
        return Field(entry["kind"], unit=entry["unit"])
    values = list(entry["levels"])
    are_numbers = bool(values) and all(isinstance(level, int | float) for level in values)
    levels = Levels(values, are_numbers=are_numbers, exact_only=True)
    return Field(entry["kind"], levels, entry["unit"])


def is_valid_schema(schema: Schema, n_features: int) -> bool:
    """Tell whether a fit on so many columns could have made this schema."""
    return all(
        type(column) is int and 0 <= column < n_features and _is_valid_field(field)
        for column, field in schema.items()
    )


def _is_valid_field(field: Field) -> bool:
    units = ("",) if field.kind.endswith(("categories", "numbers")) else ("us", "ns")
    if field.kind not in get_args(ColumnKind) or field.unit not in units:
        return False
    if field.resolution not in ("", *TIME_UNITS) or (field.resolution, field.unit) == ("ns", "us"):
        return False
    if (levels := field.levels) is None:
        return not field.kind.endswith("categories")
    allowed = int | float if levels.are_numbers else Level
    return (
        all(isinstance(level, allowed) for level in levels.known())
        and len(set(levels.values)) == len(levels.values)
        and isinstance(levels.rare_share, Real | None)
        and isinstance(levels.most_missing, Real)
        and (levels.gap is None or levels.gap in levels.values)
        and (field.kind != "ordered categories" or None not in levels.values)
    )


def changes_columns(schema: Schema) -> bool:
    """Tell whether the core gets anything but the numbers that X holds."""
    return not all(field.is_plain for field in schema.values())


def scores_levels(schema: Schema) -> bool:
    """Tell whether the core learns a score for the levels of any column."""
    return any(field.kind == "categories" or field.has_companion for field in schema.values())


def category_columns(schema: Schema) -> list[int]:
    """Return the positions of the categories that have no order."""
    return [column for column, field in schema.items() if field.kind == "categories"]


def companion_columns(schema: Schema) -> list[int]:
    """Return the positions of the numbers and times that have levels as well."""
    return [column for column, field in schema.items() if field.has_companion]


def join_schemas(schemas: Sequence[Schema], forests: list[Forest]) -> tuple[Schema, list[Forest]]:
    """Return one schema that extends the first of joinable ones, and their forests moved to it."""
    joined, forests = {}, list(forests)
    for column in sorted({column for schema in schemas for column in schema}):
        first, *_ = parts = [schema.get(column, NUMBERS) for schema in schemas]
        joined[column] = replace(
            first,
            takes_marks=any(part.takes_marks for part in parts),
            resolution=finest_resolution(part.resolution for part in parts),
        )
        with_levels = {at: part.levels for at, part in enumerate(parts) if part.levels is not None}
        if with_levels and first.kind != "ordered categories":
            levels, codes = unite(list(with_levels.values()))
            joined[column] = replace(joined[column], levels=levels)
            for (at, own), new_codes in zip(with_levels.items(), codes, strict=True):
                forests[at] = forests[at].recoded(column, new_codes, _pool(own, levels))
    return joined, forests


def on_extended_schema(forest: Forest, own: Schema, extended: Schema) -> Forest:
    """Return ``forest``, which has the schema ``own``, for one that has further levels."""
    for column, field in own.items():
        before, after = field.levels, extended[column].levels
        if before and after and before.values != after.values and (pool := _pool(before, after)):
            forest = forest.recoded(column, range(len(before.values)), pool)
    return forest


def _pool(own: Levels, united: Levels) -> tuple[int, int] | None:
    """An identifier's trees must go on taking the levels of other forests for any other value."""
    return None if own.other == UNSEEN else (united.other, len(united.values))


def check_joinable(first: Schema, second: Schema) -> None:
    """Raise unless each column means the same in both, apart from which levels it has."""
    for column in sorted(first.keys() | second.keys()):
        ours, theirs = first.get(column, NUMBERS), second.get(column, NUMBERS)
        if ours.kind != theirs.kind:
            raise ValueError(
                f"column {column} holds {ours.kind} in one and {theirs.kind} in another"
            )
        if (ours.unit, ours.order) != (theirs.unit, theirs.order):
            raise ValueError(f"the {ours.kind} of column {column} differ in their order or unit")
