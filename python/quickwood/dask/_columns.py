"""Decides what the columns of a sharded table mean, once for all of its partitions.

What text means depends on all of its values, and one partition may hold only the numerals of a
column, or only its gaps. So each partition reports how often it has each value, and these counts
are judged together, by the rule of a local fit.
"""

import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quickwood._base.forest import BaseForest
from quickwood._input.columns import Column, Labels, is_null
from quickwood._input.features import naming_column, open_training_table
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.frames import Frame
from quickwood._input.layout import TableLayout
from quickwood._input.learn import learn_field
from quickwood._input.levels import Levels
from quickwood._input.values import as_labels
from quickwood._types import Table

_MOST_VALUES = 5000
"""Only this many values are counted. A hash picks them, so all partitions pick the same ones."""
_MOST_ROWS = 1000
"""Counts are capped here. Any level with this many rows is frequent, so more change nothing."""


class _ValueCounts(NamedTuple):
    rows: Counter[object]
    declared: bool


class ColumnSurvey(NamedTuple):
    """What one partition shows of the columns."""

    layout: TableLayout
    """The number of columns and their labels, without a schema."""
    findings: dict[int, Field | _ValueCounts]
    """For each column that is not plain numbers: its meaning, if its type alone decides that."""


def survey_columns(forest: BaseForest, X: Table) -> ColumnSurvey:
    """Look at one partition."""
    X, layout, mask = open_training_table(X, forest.categorical_features, type(forest).__name__)
    findings: dict[int, Field | _ValueCounts] = {}
    for index, native in enumerate(X.columns if isinstance(X, Frame) else ()):
        with naming_column(X.names[index]):
            categorical = None if mask is None else bool(mask[index])
            found = _look_at(X.read(native, True), categorical, X.names[index])
        if found is not NUMBERS:
            findings[index] = found
    return ColumnSurvey(layout, findings)


def _look_at(column: Column, categorical: bool | None, name: object) -> Field | _ValueCounts:
    is_ordered = isinstance(column, Labels) and column.ordered
    if is_ordered or not (categorical or isinstance(column, Labels)):
        return learn_field(column, categorical, name)[0]
    labels, rows = as_labels(column).used(), Counter[object]()
    for value, n_rows in zip(labels.values, labels.counts().tolist(), strict=True):
        if not is_null(value):
            rows[value] += n_rows
    return _ValueCounts(_sample(rows), labels.declared)


def _sample(rows: Counter[object]) -> Counter[object]:
    def lot(value: object) -> int:
        return zlib.crc32(repr(value).encode(errors="replace"))

    return Counter({value: rows[value] for value in heapq.nsmallest(_MOST_VALUES, rows, lot)})


def common_layout(forest: BaseForest, surveys: list[ColumnSurvey]) -> TableLayout:
    """Return the layout of the whole table, without levels: each shard adds those that it has."""
    layout, schema = surveys[0].layout, {}
    mask, names = layout.categorical_mask(forest.categorical_features), layout.names()
    for index in sorted({index for survey in surveys for index in survey.findings}):
        found = [survey.findings[index] for survey in surveys if index in survey.findings]
        fields = [field for field in found if isinstance(field, Field)]
        with naming_column(names[index]):
            if counts := [part for part in found if isinstance(part, _ValueCounts)]:
                categorical = None if mask is None else bool(mask[index])
                if not fields or any(part.rows for part in counts):
                    fields.append(_judge(counts, categorical, names[index]))
            if (field := _common(fields)) is not NUMBERS:
                schema[index] = field
    return layout._replace(schema=schema)


def _judge(counts: list[_ValueCounts], categorical: bool | None, name: str) -> Field:
    rows = Counter[object]()
    for part in counts:
        rows.update(part.rows)
    rows = _sample(rows)
    codes = np.arange(len(rows)).repeat(np.array(list(rows.values()), int).clip(max=_MOST_ROWS))
    labels = Labels(list(rows), codes, any(part.declared for part in counts))
    field, _ = learn_field(labels, categorical, name)
    if field.levels is None:
        return field
    is_identifier = field.kind == "categories" and None in field.levels.values
    return replace(field, levels=Levels([None], rare_share=None) if is_identifier else Levels())


def _common(fields: Iterable[Field]) -> Field:
    """Return the field with the finest unit, if that is all that they differ in."""
    first, *others = sorted(fields, key=lambda field: field.unit != "ns")
    for other in others:
        if (other.kind, other.order) != (first.kind, first.order):
            raise ValueError(
                f"it holds {first.kind} in one partition and other {other.kind} in another. Give "
                "it one type, with known categories if they are ordered."
            )
    return first
