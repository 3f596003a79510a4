"""The explained rows as plots need them: numbers to place and colour, and values to print."""

from functools import cached_property

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from quickwood._input.columns import is_null
from quickwood._input.features import ConvertedFrame, CoreTable, convert_again
from quickwood._input.schema import Schema
from quickwood._types import Array, Floats, Table

_MISSING = "missing"
_TICKS_A_SECOND = {"us": 1e6, "ns": 1e9}
_SECONDS_A_DAY = 86_400


class Cells:
    """A copy of X, so that plots show it as it was, whatever the caller does to it later."""

    def __init__(self, X: Table, rows: CoreTable, schema: Schema) -> None:
        """``rows`` is X as the core takes it from a model that has ``schema``."""
        # polars calls it `clone`, and Arrow tables cannot be changed.
        self.X = X.copy() if hasattr(X, "copy") else X.clone() if hasattr(X, "clone") else X
        self.kinds = {column: field.kind for column, field in schema.items()}
        self._schema = dict(schema) if isinstance(rows, ConvertedFrame) else None

    @cached_property
    def _read(self) -> Floats | None:
        """The cells as the model read them, if it converted X. Only plots need these."""
        if self._schema is None:
            return None
        read = convert_again(self.X, self._schema).as_floats()
        for column, field in self._schema.items():
            if field.unit:
                # Days since 1970 are what matplotlib takes for dates.
                seconds = 1 if field.kind == "durations" else _SECONDS_A_DAY
                read[:, column] /= _TICKS_A_SECOND[field.unit] * seconds
        return read

    def numbers(self) -> Floats:
        """Return a number for each cell. Unseen levels get codes after the others."""
        numbers = self._as_read()
        unordered = self._unordered()
        shown = self.shown() if unordered else numbers
        for column in unordered:
            codes, labels = numbers[:, column], shown[:, column]
            unseen, first_free = (codes < 0) & (labels != _MISSING), codes.max(initial=-1) + 1
            codes[codes < 0] = np.nan
            codes[unseen] = first_free + np.unique(labels[unseen], return_inverse=True)[1]
        return numbers

    def ordered(self) -> Floats:
        """Return ``numbers``, but NaN for the categories whose levels have no order."""
        numbers = self._as_read()
        numbers[:, self._unordered()] = np.nan
        return numbers

    def shown(self) -> Array:
        """Return the cells as they were given, but with text in categorical columns alone.

        shap gives an axis a label for each value if the one cell that it samples there is text.
        """
        cells = self._as_given()
        if self._read is None or not self.kinds:
            return cells
        for column, (given, read) in enumerate(zip(cells.T, self._read.T, strict=True)):
            kind = self.kinds.get(column, "numbers")
            if kind.endswith("categories"):
                given[:] = [_MISSING if is_null(cell) else str(cell) or _MISSING for cell in given]
            else:
                is_text = np.array([isinstance(cell, str) for cell in given])
                parsed = read[is_text]
                if kind.endswith("times"):
                    parsed = np.round(parsed * _SECONDS_A_DAY).astype("M8[s]")
                given[is_text] = parsed
        return cells

    def _unordered(self) -> list[int]:
        return [column for column, kind in self.kinds.items() if kind == "categories"]

    def _as_read(self) -> Floats:
        return np.array(self._as_given() if self._read is None else self._read, np.float64)

    def _as_given(self) -> Array:
        X = self.X
        if np.ma.is_masked(X):
            X = np.where(X.mask, np.nan, X.data.astype(object))
        if not self.kinds:
            return np.asarray(X.toarray() if issparse(X) else X)
        if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
            # As one array, integer levels and times would be cast to their neighbours' floats.
            return np.column_stack([np.fromiter(c.to_list(), object) for c in frame.iter_columns()])
        return np.array(X, dtype=object)
