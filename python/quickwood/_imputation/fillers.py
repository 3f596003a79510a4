"""Fills the gaps in a matrix of working values, with forests that have been fitted."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from quickwood._core import Forest
from quickwood._imputation.luck import luck_of
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, Floats, State

_FORESTS = ("trees", "first_trees")


class Filler(NamedTuple):
    """Predicts one column from all the others."""

    column: int
    start: float
    """The median or the commonest level, which a gap holds until it is predicted."""
    trees: Forest | None = None
    first_trees: Forest | None = None
    """Those of the first round, if there was another."""
    classes: Array | None = None
    """Of a category, the code that each class of the trees stands for."""
    donors: Floats | None = None
    """Of numbers, if gaps take observed values: rising out-of-bag predictions, and those values."""

    def likeliest(self, predictions: Floats) -> Floats:
        """Return the number or the level's code for each prediction, or NaN if there is none."""
        if self.classes is None:
            return predictions
        return np.where(np.isnan(predictions[:, 0]), np.nan, self.classes[predictions.argmax(1)])

    def with_donors(self, predictions: Floats, values: Floats) -> Self:
        """Return this filler with the known rows that have these out-of-bag ``predictions``."""
        order = predictions.argsort(kind="stable")
        return self._replace(donors=np.array([predictions[order], values[order]]))

    def fill(self, predictions: Floats, luck: Floats | None, n_donors: int) -> Floats:
        """Return the values for gaps, which are drawn if each has some ``luck`` in [0, 1)."""
        if luck is not None and self.classes is not None:
            ends = predictions.cumsum(axis=1)
            drawn = (ends <= luck[:, None] * ends[:, -1:]).sum(axis=1)
            return np.asarray(self.classes[drawn], np.float64)
        if luck is None or self.donors is None:
            return self.likeliest(predictions)
        known, values = self.donors
        count = min(n_donors, len(known))
        # The nearest donors are a run, which moves on by one at each of these midpoints.
        midpoints = known[: len(known) - count] / 2 + known[count:] / 2
        firsts = midpoints.searchsorted(predictions)
        # All donors that tie with its ends get the same chance.
        low = known.searchsorted(known[firsts])
        high = known.searchsorted(known[firsts + count - 1], "right")
        given: Floats = values[low + (luck * (high - low)).astype(np.intp)]
        return given

    def to_plain(self, n_jobs: int | None) -> State:
        """Return numbers and arrays."""
        state = self._asdict()
        for name in _FORESTS:
            if state[name] is not None:
                state[name] = np.frombuffer(state[name].to_bytes(n_jobs), np.uint8)
        return state

    @classmethod
    def from_plain(cls, state: State, width: int, n_jobs: int | None) -> Self:
        """Undo ``to_plain`` for a matrix of this ``width``, or raise ``ValueError``."""
        forests: State = {
            name: Forest.from_bytes(state[name].tobytes(), n_jobs)
            for name in _FORESTS
            if state[name] is not None
        }
        filler = cls(**state | forests)
        column, start, _, _, classes, donors = filler
        require(is_count(column) and column < width and isinstance(start, float), "column")
        require(classes is None or is_array(classes, "i", None), "list of levels")
        are_donors = donors is None or (is_array(donors, "f", 2, None) and donors.size)
        require(are_donors, "list of donors")
        shape = max(width - 1, 1), 1, None if classes is None else [len(classes)]
        for trees in forests.values():
            require((trees.n_features, trees.n_outputs, trees.n_classes) == shape, "forest")
        return filler


Predictor: TypeAlias = Callable[[Filler, Floats, Array], Floats]
"""Predicts a filler's column in some rows of a table."""


def fill_gaps(
    table: Floats, fillers: Sequence[Filler], keys: Array | None, n_donors: int, predict: Predictor
) -> None:
    """Fill every NaN of ``table`` in place. With the rows' ``keys``, the values are drawn.

    The last forests would take a median for a real value. Those of the first round have seen
    medians in gaps, so they go first. Two more passes follow, since gaps help with each other.
    """
    gaps = np.isnan(table)
    for filler in fillers:
        table[gaps[:, filler.column], filler.column] = filler.start
    among_several = gaps & (gaps.sum(axis=1, keepdims=True) > 1)
    firsts = [filler._replace(trees=filler.first_trees or filler.trees) for filler in fillers]
    passes = (firsts, among_several, None), (fillers, among_several, keys), (fillers, gaps, keys)
    for in_turn, wanted, drawing in passes:
        for filler in in_turn:
            rows = np.flatnonzero(wanted[:, filler.column])
            if len(rows) and filler.trees is not None:
                found, luck = predict(filler, table, rows), luck_of(drawing, rows, filler.column)
                values = filler.fill(found, luck, n_donors)
                # Out of bag, a few trees may have no prediction for a row.
                table[rows, filler.column] = np.where(np.isnan(values), filler.start, values)


def predict_rows(n_jobs: int | None, filler: Filler, table: Floats, rows: Array) -> Floats:
    """A ``Predictor`` that asks all of the filler's trees."""
    assert filler.trees is not None
    return filler.trees.predict(without(table[rows], filler.column), n_jobs)


def without(table: Floats, column: int) -> tuple[Floats, ...]:
    """Return all the other columns, as the core takes them, or a constant one if there is none."""
    parts = table[:, :column], table[:, column + 1 :]
    return tuple(part for part in parts if part.shape[1]) or (np.zeros_like(table),)
