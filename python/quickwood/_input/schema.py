"""The columns of a fitted model that are not plain numbers, and which columns those should be."""

from collections.abc import Mapping
from typing import Any, TypeAlias, get_args

import numpy as np

from quickwood._core import Forest
from quickwood._input.columns import Level
from quickwood._input.fields import NUMBERS, Field, Kind
from quickwood._types import Array

Schema: TypeAlias = Mapping[int, Field]
"""By position. It is empty for a table of numbers."""


def schema_to_plain(schema: Schema) -> list[dict[str, Any]]:
    """Return lists, dicts, strings and numbers. A level may also be bytes."""
    return [{"column": column} | _plain(field) for column, field in schema.items()]


def _plain(field: Field) -> dict[str, Any]:
    return {"kind": field.kind, "levels": field.levels, "unit": field.unit}


def schema_from_plain(entries: list[dict[str, Any]]) -> Schema:
    """Undo ``schema_to_plain``."""
    return {e["column"]: Field(e["kind"], list(e["levels"]), e["unit"]) for e in entries}


def is_valid_schema(schema: Schema, n_columns: int) -> bool:
    """Tell whether a fit on so many columns could have made this schema."""
    return all(
        type(column) is int
        and 0 <= column < n_columns
        and field.kind in get_args(Kind)
        and field.unit
        in (("",) if field.kind.endswith(("categories", "numbers")) else ("us", "ns"))
        and all(isinstance(level, Level) for level in field.levels)
        and len(set(field.levels)) == len(field.levels)
        for column, field in schema.items()
    )


def category_columns(schema: Schema) -> list[int]:
    """Return the positions of the categories that have no order."""
    return [column for column, field in schema.items() if field.kind == "categories"]


def join_schemas(first: Schema, second: Schema, trees: Forest) -> tuple[Schema, Forest]:
    """Return a schema that extends ``first``, and ``trees``, which have ``second``, moved to it."""
    joined = dict(first)
    for column in sorted(first.keys() | second.keys()):
        ours, theirs = first.get(column, NUMBERS), second.get(column, NUMBERS)
        if ours.kind == theirs.kind == "categories":
            joined[column] = ours.extended(theirs.levels)
            trees = trees.recoded(column, joined[column].codes_of(theirs.levels))
        elif ours.kind != theirs.kind:
            raise ValueError(
                f"column {column} holds {ours.kind} in one and {theirs.kind} in another"
            )
        elif ours != theirs:
            raise ValueError(f"the {ours.kind} of column {column} differ in their order or unit")
    return joined, trees


def categorical_mask(given: Any, n_columns: int, names: list[str] | None) -> Array | None:
    """Return which columns ``categorical_features`` selects, or None if their types decide."""
    if isinstance(given, str):
        return None
    chosen = np.asarray([] if given is None else given)
    if chosen.dtype.kind == "O":
        chosen = np.asarray(chosen.tolist())
    if chosen.size == 0:
        return np.zeros(n_columns, bool)
    if chosen.ndim != 1 or chosen.dtype.kind not in "biuUT":
        raise ValueError(
            f"categorical_features must be an array-like of bool, int or str, but got {given!r}."
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != n_columns:
            raise ValueError(
                f"categorical_features as a boolean mask must have shape ({n_columns},), "
                f"not {chosen.shape}."
            )
        return chosen
    if chosen.dtype.kind in "UT":
        if names is None:
            raise ValueError("categorical_features holds names, but the columns of X have none.")
        if unknown := sorted(set(chosen.tolist()) - set(names)):
            raise ValueError(f"categorical_features names columns that X lacks: {unknown}.")
        return np.isin(names, chosen.tolist())
    if chosen.min() < 0 or chosen.max() >= n_columns:
        raise ValueError(
            "categorical_features as positions must be in [0, n_features - 1], with "
            f"n_features = {n_columns}, but got {chosen.tolist()}."
        )
    return np.isin(np.arange(n_columns), chosen)
