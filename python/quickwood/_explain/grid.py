"""The values that partial dependence gives a feature, and the tables that hold them."""

import datetime as dt
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csc_array, hstack, issparse
from sklearn.utils import check_scalar

from quickwood._explain.cells import ColumnCells
from quickwood._input.codes import UnseenPolicy
from quickwood._input.columns import Column, Masked, from_array
from quickwood._input.features import ConvertedFrame, CoreTable, naming_column, take_rows
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.frames import read_series
from quickwood._input.layout import TableLayout
from quickwood._input.schema import companion_columns
from quickwood._input.values import kind_of_value
from quickwood._types import Array, ArrayLike, NativeColumn

GridChoice: TypeAlias = int | ArrayLike | None
Blocks: TypeAlias = Mapping[int, Array | Masked]
"""Columns as the core takes them, by their position in its table."""


class FeatureGrid(NamedTuple):
    """The values of one feature."""

    values: Array
    """As a user would write them into the column."""
    blocks: Blocks
    cells: ColumnCells
    row_cells: ColumnCells
    """What the rows of X hold."""

    @classmethod
    def of(
        cls,
        layout: TableLayout,
        index: int,
        column: Column,
        choice: GridChoice,
        usual_points: int,
        handle_unknown: str,
    ) -> Self:
        """Return the grid that ``choice`` asks for, of the feature whose cells are ``column``."""
        name, field = layout.names()[index], layout.schema.get(index, NUMBERS)
        row_cells = ColumnCells.read(name, field, column)
        if choice is None or (isinstance(choice, Integral) and not isinstance(choice, bool)):
            most = None if choice is None else check_scalar(choice, "grid", Integral, min_val=1)
            choice = _usual_values(field, column, row_cells, most, usual_points)
            handle_unknown = "ignore"
        values = _as_array(choice)
        with naming_column(name, "grid"):
            given = read_series(choice)
            given = from_array(values) if given is None else given
            policy = UnseenPolicy(name, handle_unknown, "grid", is_sample=False)
            blocks = feature_blocks(layout, index, given, policy)
        return cls(values, blocks, ColumnCells.read(name, field, given), row_cells)


def _as_array(grid: object) -> Array:
    if hasattr(grid, "__array__"):
        values = np.array(np.asarray(grid))
    elif isinstance(grid, Iterable) and not isinstance(grid, str | bytes | Mapping):
        items = list(grid)
        values = np.fromiter(items, object)
        # NumPy would turn a mix of text and numbers into text, and round large integers.
        if len({type(item) for item in items}) == 1 and isinstance(items[0], Real | np.generic):
            values = np.array(items)
    else:
        values = np.array(grid)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"grid must be a number of points or a list of values, not {grid!r}.")
    return values


def _usual_values(
    field: Field, column: Column, cells: ColumnCells, most: int | None, usual_points: int
) -> Array:
    """Return numbers that span the data, then levels, then a missing value if the data has any."""
    counts = cells.label_counts()
    levels = field.levels.known() if field.levels else []
    if not cells.is_category:
        levels = [level for level in levels if kind_of_value(level) != field.kind]
    if most is not None:
        commonest = set(sorted(levels, key=lambda level: -counts.get(level, 0))[:most])
        levels = [level for level in levels if level in commonest]
    numbers = np.empty(0, object)
    if not cells.is_category:
        numbers = _usual_numbers(field, column, cells, most or usual_points)
    if not len(numbers) and not levels:
        cause = "is an identifier, or had no levels" if cells.is_category else "is all missing"
        raise ValueError(f"Column {cells.name!r} {cause}, so it has no usual values. Pass a grid.")
    gap = [None] * (None in counts)
    if not levels and (not gap or numbers.dtype.kind in "fMm"):
        return np.append(numbers, np.array(gap, numbers.dtype))
    if not levels and numbers.dtype.kind != "O" and (np.abs(numbers * 1.0) < 2**53).all():
        return np.append(numbers, np.nan)
    items = list(numbers) if numbers.dtype.kind in "Mm" else numbers.tolist()
    return np.fromiter([*items, *levels, *gap], object)


def _usual_numbers(field: Field, column: Column, cells: ColumnCells, most: int) -> Array:
    """Return up to ``most`` of the column's own numbers or times, at evenly spaced quantiles."""
    block, rows = (
        field.convert(column, UnseenPolicy("", "ignore")),
        np.flatnonzero(cells.label_of < 0),
    )
    exact = (block.values if isinstance(block, Masked) else block)[rows]
    values, firsts, counts = np.unique(exact, return_index=True, return_counts=True)
    if len(values) > most:
        # A value that many rows share, such as zero, must not use up the points.
        ends = np.cumsum(np.minimum(counts, _cap(counts, most)))
        chosen = np.unique(ends.searchsorted((np.arange(most) + 0.5) / most * ends[-1]))
        values, firsts = values[chosen], firsts[chosen]
    if field.unit:
        values = values.astype(np.int64).view(
            f"{'m' if field.kind == 'durations' else 'M'}8[{field.unit}]"
        )
    if field.kind == "zoned times":
        instants = values.astype("M8[us]").tolist()
        return np.fromiter((instant.replace(tzinfo=dt.UTC) for instant in instants), object)
    if field.kind == "numbers" and field.levels is not None:
        # A numeral is a level too, and "042" is not "42".
        codes = field.companion(column)[rows[firsts]].tolist()
        spelled = (field.levels.values[code] if code >= 0 else None for code in codes)
        pairs = zip(spelled, values.tolist(), strict=True)
        return np.fromiter((value if level is None else level for level, value in pairs), object)
    return values


def _cap(counts: Array, shares: int) -> float:
    """Return the greatest cap on ``counts`` under which none is over one in ``shares`` of all."""
    largest = np.sort(counts)[::-1][:shares]
    rest = counts.sum() - np.cumsum(largest) + largest
    return float((rest / (shares - np.arange(shares))).min())


def feature_blocks(layout: TableLayout, index: int, column: Column, policy: UnseenPolicy) -> Blocks:
    """Return what the core takes for these values of one feature."""
    field = layout.schema.get(index, NUMBERS)
    blocks = {index: field.convert(column, policy)}
    if field.has_companion:
        blocks[companion_position(layout, index)] = field.companion(column)
    return blocks


def companion_position(layout: TableLayout, index: int) -> int:
    """Return where the core's table has the codes of a feature that is a number too."""
    return layout.n_features + companion_columns(layout.schema).index(index)


def take(blocks: Blocks, rows: Array) -> Blocks:
    """Return some rows of each block."""
    return dict(zip(blocks, take_rows(ConvertedFrame(blocks.values()), rows), strict=True))


def among_gaps(layout: TableLayout, blocks: Blocks, n_rows: int) -> tuple[NativeColumn, ...]:
    """Return a table for the core that has ``blocks``, and is missing elsewhere at no cost."""
    parts: list[NativeColumn] = []
    end, start = layout.n_features + len(companion_columns(layout.schema)), 0
    for at in [*sorted(blocks), end]:
        if at > start:
            parts.append(np.broadcast_to(np.nan, (n_rows, at - start)))
        if at < end:
            parts.append(blocks[at])
        start = at + 1
    return tuple(parts)


def overwritten(rows: CoreTable, blocks: Blocks) -> CoreTable:
    """Return ``rows`` with ``blocks`` in place of their own columns."""
    if issparse(rows):
        table = csc_array(rows)
        for at, block in blocks.items():
            column = csc_array(ConvertedFrame([block]).as_floats())
            table = hstack([table[:, :at], column, table[:, at + 1 :]], "csc")
        return table
    columns = list(rows if isinstance(rows, ConvertedFrame) else rows.T)
    for at, block in blocks.items():
        columns[at] = block
    return ConvertedFrame.of(columns[: rows.shape[1]], columns[rows.shape[1] :])
