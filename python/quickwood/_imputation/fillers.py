"""Fills the gaps in a matrix of working values, with forests that have been fitted."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from quickwood._core import Forest
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, Floats, State

_PASSES = 2
"""How often the gaps of a new row are filled in turn, since each may help with the others."""


class Filler(NamedTuple):
    """Predicts one column from all the others."""

    column: int
    start: float
    """The median or the commonest level, which a gap holds until it is predicted."""
    trees: Forest | None = None
    classes: Array | None = None
    """Of a category, the code that each class of the trees stands for."""
    donors: Floats | None = None
    """Of numbers, if gaps take observed values: rising out-of-bag predictions, and those values."""

    def fill(self, predictions: Floats, luck: Floats | None, n_donors: int) -> Floats:
        """Return the values for gaps, which are drawn if each has some ``luck`` in [0, 1)."""
        if self.classes is not None:
            chosen = predictions.argmax(axis=1)
            if luck is not None:
                ends = predictions.cumsum(axis=1)
                chosen = (ends <= luck[:, None] * ends[:, -1:]).sum(axis=1)
            return np.asarray(self.classes[chosen], np.float64)
        if luck is None or self.donors is None:
            return predictions
        (known, values), count = self.donors, min(n_donors, self.donors.shape[1])
        firsts = (known[: len(known) - count] / 2 + known[count:] / 2).searchsorted(predictions)
        # All donors that tie with the nearest ones get the same chance.
        low, high = (
            known.searchsorted(known[firsts]),
            known.searchsorted(known[firsts + count - 1], "right"),
        )
        drawn: Floats = values[low + (luck * (high - low)).astype(np.intp)]
        return drawn

    def to_plain(self, n_jobs: int | None) -> State:
        """Return numbers and arrays."""
        trees = None if self.trees is None else np.frombuffer(self.trees.to_bytes(n_jobs), np.uint8)
        return self._asdict() | {"trees": trees}

    @classmethod
    def from_plain(cls, state: State, width: int, n_jobs: int | None) -> Self:
        """Undo ``to_plain`` for a matrix of this ``width``, or raise ``ValueError``."""
        if (data := state["trees"]) is not None:
            state = state | {"trees": Forest.from_bytes(data.tobytes(), n_jobs)}
        filler = cls(**state)
        column, start, trees, classes, donors = filler
        require(is_count(column) and column < width and isinstance(start, float), "column")
        require(classes is None or is_array(classes, "i", None), "list of levels")
        require(
            donors is None or (is_array(donors, "f", 2, None) and donors.size), "list of donors"
        )
        shape = width - 1, 1, None if classes is None else [len(classes)]
        require(
            trees is None or (trees.n_features, trees.n_outputs, trees.n_classes) == shape, "forest"
        )
        return filler


Predictor: TypeAlias = Callable[[Filler, Floats, Array], Floats]
"""Predicts a filler's column in some rows of a table."""


def fill_gaps(
    table: Floats, fillers: Sequence[Filler], keys: Array | None, n_donors: int, predict: Predictor
) -> None:
    """Fill every NaN of ``table`` in place. With the rows' ``keys``, the values are drawn."""
    gaps = np.isnan(table)
    for filler in fillers:
        table[gaps[:, filler.column], filler.column] = filler.start
    has_several = gaps.sum(axis=1) > 1
    for left in reversed(range(_PASSES)):
        for filler in fillers:
            rows = np.flatnonzero(gaps[:, filler.column] & (has_several | (left == 0)))
            if len(rows) and filler.trees is not None:
                luck = None if keys is None else luck_of(keys[rows], filler.column)
                table[rows, filler.column] = filler.fill(
                    predict(filler, table, rows), luck, n_donors
                )


def predict_rows(n_jobs: int | None, filler: Filler, table: Floats, rows: Array) -> Floats:
    """A ``Predictor`` that asks all of the filler's trees."""
    assert filler.trees is not None
    return filler.trees.predict(without(table[rows], filler.column), n_jobs)


def without(table: Floats, column: int) -> tuple[Floats, ...]:
    """Return all the other columns, as the core takes them."""
    return tuple(part for part in (table[:, :column], table[:, column + 1 :]) if part.shape[1])


def _mix(words: Array) -> Array:
    """The finaliser of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words


def row_keys(table: Floats, seed: int) -> Array:
    """Return a hash of each row's values, so that its draws do not depend on its place."""
    keys = np.full(len(table), seed, np.uint64)
    for values in table.T:
        keys = _mix(
            keys + np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64) + np.uint64(1)
        )
    return keys


def luck_of(keys: Array, column: int) -> Floats:
    """Return a uniform number for each of these rows in this column."""
    luck: Floats = (_mix(keys + np.uint64(column + 1)) >> np.uint64(11)) / 2**53
    return luck
