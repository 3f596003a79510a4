"""Rows as plots need them: numbers to place and colour, and values to print."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from quickwood._explain.spelling import MISSING_WORD, spell
from quickwood._input.codes import UnseenPolicy
from quickwood._input.columns import Column, Masked, is_null
from quickwood._input.features import ConvertedFrame, CoreTable, open_columns
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.frames import Frame
from quickwood._input.layout import TableLayout
from quickwood._input.levels import UNSEEN
from quickwood._input.values import ColumnKind, as_labels
from quickwood._types import Array, Floats, Table

SECONDS_A_DAY = 86_400
_TICKS_A_SECOND = {"us": 1e6, "ns": 1e9}


class ColumnCells(NamedTuple):
    """One column, as a model reads it. A cell has a place on the number line, or else a label."""

    name: str
    kind: ColumnKind
    numbers: Floats
    """Days since 1970 for a time, as in Matplotlib; seconds for a duration; a level's code."""
    labels: Sequence[object]
    """None for a missing value, then the model's levels, then values that are new to it."""
    label_of: Array
    """Each cell's position in ``labels``, or -1 if it is a number or a time."""

    @classmethod
    def read(cls, name: str, field: Field, column: Column) -> Self:
        """Return the cells of a column that has been checked before."""
        block = field.convert(column, UnseenPolicy(name, "ignore"))
        if isinstance(block, Masked):
            block = np.where(block.missing, np.nan, block.values)
        numbers = block.astype(np.float64)
        if field.unit:
            seconds = 1 if field.kind == "durations" else SECONDS_A_DAY
            numbers /= _TICKS_A_SECOND[field.unit] * seconds
        labels: list[object] = [None]
        label_of = np.zeros(len(numbers), np.intp)
        if (levels := field.levels) is not None:
            given, codes = levels.match(as_labels(column))
            places, new = np.add(codes, 1, dtype=np.intp), np.flatnonzero(np.equal(codes, UNSEEN))
            places[new] = 1 + len(levels.values) + np.arange(len(new))
            labels += [*levels.values, *(given.values[at] for at in new.tolist())]
            label_of = given.spread(places, 0)
        if field.kind.endswith("categories"):
            # A gap may have been taken for a level such as "NA".
            restored = (label_of == 0) & (numbers >= 0)
            label_of[restored] = numbers[restored] + 1
        else:
            label_of[~np.isnan(numbers)] = -1
        return cls(name, field.kind, numbers, labels, label_of)

    @property
    def is_category(self) -> bool:
        """Whether no cell lies on the number line."""
        return self.kind.endswith("categories")

    def take(self, rows: Array) -> Self:
        """Return some of the cells."""
        return self._replace(numbers=self.numbers[rows], label_of=self.label_of[rows])

    def on_line(self) -> Floats:
        """Return the numbers of the cells that have no label."""
        return self.numbers[self.label_of < 0]

    def label_counts(self) -> dict[object, int]:
        """Return how many cells have each label that any has, in the order of ``labels``."""
        counts = np.bincount(self.label_of + 1, minlength=1)[1:]
        return {self.labels[at]: int(counts[at]) for at in np.flatnonzero(counts).tolist()}

    def placed(self, places: dict[object, float]) -> Floats:
        """Return each cell's number, or else the place of its label. NaN if that has none."""
        table = np.array([places.get(label, np.nan) for label in self.labels], np.float64)
        return np.where(self.label_of < 0, self.numbers, table[self.label_of])

    def ordered(self) -> Floats:
        """Return numbers that are in the cells' order, or NaN if they have none."""
        return np.full_like(self.numbers, np.nan) if self.kind == "categories" else self.numbers


class Cells:
    """A copy of X, so that plots show it as it was, whatever the caller does to it later."""

    def __init__(self, X: Table, rows: CoreTable, layout: TableLayout) -> None:
        """``rows`` is X as the core takes it from a model that has ``layout``."""
        # polars calls it `clone`, and Arrow tables cannot be changed.
        self.X = X.copy() if hasattr(X, "copy") else X.clone() if hasattr(X, "clone") else X
        self._layout = layout._replace(schema=dict(layout.schema))
        self._is_converted = isinstance(rows, ConvertedFrame)

    @cached_property
    def _frame(self) -> Frame:
        return open_columns(self.X)

    @cached_property
    def _names(self) -> list[str]:
        return self._layout.names()

    def column(self, index: int) -> ColumnCells:
        """Return one column."""
        column = self._frame.read(self._frame.columns[index], True)
        return ColumnCells.read(self._names[index], self._layout.schema.get(index, NUMBERS), column)

    def text(self, row: int, index: int) -> str:
        """Return one cell in words."""
        cells = self.column(index)
        number, label = cells.numbers[row], cells.label_of[row]
        if label >= 0:
            level = cells.labels[label]
            return MISSING_WORD if level is None else str(level)
        if cells.kind == "numbers":
            given = self._frame.read(self._frame.columns[index], True)
            # Only the column itself knows of truth values, and of integers that floats would round.
            return spell(given[row] if isinstance(given, np.ndarray) else number)
        if cells.kind == "durations":
            return spell(np.timedelta64(round(number * 1e6), "us"))
        time = np.datetime64(round(number * SECONDS_A_DAY * 1e3), "ms")
        return spell(time) + " UTC" * (cells.kind == "zoned times")

    def numbers(self) -> Floats:
        """Return a number for each cell. Unseen levels get codes after the others."""
        if not self._is_converted:
            return np.array(self._as_given(), np.float64)
        columns = map(self.column, range(self._layout.n_features))
        return np.column_stack(
            [
                np.where(cells.label_of > 0, cells.label_of - 1, np.nan)
                if cells.kind == "categories"
                else cells.numbers
                for cells in columns
            ]
        )

    def shown(self) -> Array | None:
        """Return the cells as they were given, but with text in categorical columns alone.

        shap gives an axis a label for each value if the one cell that it samples there is text.
        None if all columns are plain numbers.
        """
        if not self._layout.schema:
            return None
        table = self._as_given()
        for index, given in enumerate(table.T if self._is_converted else ()):
            if (cells := self.column(index)).is_category:
                given[:] = [(not is_null(cell) and str(cell)) or MISSING_WORD for cell in given]
                continue
            is_text = np.array([isinstance(cell, str) for cell in given])
            parsed = cells.numbers[is_text]
            if cells.kind.endswith("times"):
                parsed = np.round(parsed * SECONDS_A_DAY).astype("M8[s]")
            given[is_text] = parsed
        return table

    def _as_given(self) -> Array:
        X = self.X
        if np.ma.is_masked(X):
            X = np.where(X.mask, np.nan, X.data.astype(object))
        if not self._layout.schema:
            return np.asarray(X.toarray() if issparse(X) else X)
        if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
            # As one array, integer levels and times would be cast to their neighbours' floats.
            return np.column_stack([np.fromiter(c.to_list(), object) for c in frame.iter_columns()])
        return np.array(X, dtype=object)
