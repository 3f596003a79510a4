"""Reads a forest's *encoding*: the steps that turn X into the float32 columns that trees test."""

import numpy as np

from quickwood._core import Forest
from quickwood._types import Array, EncodingStep


def encoding_steps(forest: Forest) -> list[EncodingStep]:
    """Return ``forest.encoding``, or a cast for each column if it has none."""
    return forest.encoding or [
        EncodingStep(kind="cast", source=column, input=column, needs_integers=False)
        for column in range(forest.n_features)
    ]


def step_width(step: EncodingStep) -> int:
    """Return how many encoded columns a step makes."""
    return int(step["values"].shape[1]) if step["kind"] == "levels" else 1


def encoded_sources(forest: Forest) -> Array:
    """Return the column of X that each encoded column is made from."""
    steps = encoding_steps(forest)
    return np.repeat([step["source"] for step in steps], [step_width(step) for step in steps])


def precise_columns(forest: Forest | None) -> list[int]:
    """Return the columns of X that the trees, if there are any, see more finely than float32."""
    steps = (forest is not None and forest.encoding) or []
    return sorted({step["source"] for step in steps if step["kind"] in ("shift", "stairs")})
