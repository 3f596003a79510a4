"""Shows a model whose trees test encoded columns to tools that expect trees on X itself."""

from typing import Any

import numpy as np

from quickwood._core import Forest
from quickwood._input.columns import from_array
from quickwood._input.features import convert_frame
from quickwood._input.frames import Frame
from quickwood._input.names import column_names
from quickwood._sklearn_private import export_tree
from quickwood._types import Array, Floats

_COLUMNS_SHOWN = 3


def encoding_steps(model: Any) -> list[dict[str, Any]]:
    """Return ``core.Forest.encoding``, even if it only casts."""
    casts = ({"source": source, "kind": "cast"} for source in range(model.n_features_in_))
    return model._fitted().encoding or list(casts)


def step_width(step: dict[str, Any]) -> int:
    """Return how many encoded columns a step makes."""
    return int(step["values"].shape[1]) if step["kind"] == "levels" else 1


def encoded_sources(model: Any) -> Array:
    """Return the column of X that each encoded column is made from."""
    steps = encoding_steps(model)
    return np.repeat([step["source"] for step in steps], [step_width(step) for step in steps])


def precise_columns(forest: Forest | None) -> list[int]:
    """Return the columns of X that the trees, if there are any, see in their own precision."""
    steps = (forest is not None and forest.encoding) or []
    return sorted({step["source"] for step in steps if step["kind"] in ("shift", "stairs")})


def describe_encoded(model: Any) -> str:
    """Say in a few words which columns are encoded, and why."""
    changed = (step["source"] for step in encoding_steps(model) if step["kind"] != "cast")
    kinds = dict.fromkeys(changed, "numbers too fine or too large for float32")
    kinds |= {
        column: f"{field.kind} with marks" if field.has_companion else field.kind
        for column, field in model._schema.items()
        if not field.is_plain
    }
    names = column_names(model)
    parts = [f"{names[column]!r} holds {kinds[column]}" for column in sorted(kinds)]
    return ", ".join(parts[:_COLUMNS_SHOWN]) + ", and so on" * (len(parts) > _COLUMNS_SHOWN)


def recursive_dependence(model: Any, grid: Array, features: Array) -> Floats:
    """Return the mean prediction at each row of ``grid``, which holds the columns ``features``.

    Splits on other columns send a row both ways, in the shares of their training weight.
    """
    forest, grid = model._fitted(), np.asarray(grid)
    values = [np.full(len(grid), np.nan)] * model.n_features_in_
    for feature, column in zip(features, grid.T, strict=True):
        values[feature] = column
    frame = Frame(column_names(model), len(grid), values, lambda column, _: from_array(column))
    blocks = convert_frame(frame, model._schema, "ignore")
    columns = np.flatnonzero(np.isin(encoded_sources(model), features))
    points = np.ascontiguousarray(forest.encode(blocks)[:, columns])
    trees, total = forest.without_encoding(), np.zeros(len(grid))
    for index in range(trees.n_trees):
        export_tree(trees, index).compute_partial_dependence(points, columns, total)
    return total / trees.n_trees  # type: ignore[no-any-return]
