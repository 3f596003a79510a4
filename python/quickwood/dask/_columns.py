"""Decides what the columns of a sharded table mean, once for all of its partitions.

What text means depends on all of its values, and one partition may hold only the numerals of a
column, or only its gaps. So each partition reports a tally of its values, and the tallies are
judged together, by the rule of a local fit.
"""

import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from quickwood._input.columns import Column, Labels, is_null
from quickwood._input.features import COLUMN_ATTRIBUTES, naming_column, open_training_table
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.frames import Frame
from quickwood._input.learn import learn_field
from quickwood._input.levels import Levels
from quickwood._input.names import column_names
from quickwood._input.schema import categorical_mask
from quickwood._input.values import as_labels
from quickwood._types import Table

_MOST_VALUES = 5000
"""A tally keeps this many. They are chosen by a hash, so every partition chooses the same ones."""
_MOST_ROWS = 1000
"""A level is no more frequent to the rule for having more rows than this."""


class _Tally(NamedTuple):
    rows: Counter[Any]
    declared: bool


class ColumnSurvey(NamedTuple):
    """What one partition shows of the columns."""

    attributes: dict[str, Any]
    """The number of columns, and their labels."""
    findings: dict[int, Field | _Tally]
    """For each column that is not plain numbers: its meaning, if its type alone decides that."""


def survey_columns(probe: Any, X: Table) -> ColumnSurvey:
    """Look at one partition, on behalf of an estimator that may be changed."""
    X, mask = open_training_table(probe, X)
    findings: dict[int, Field | _Tally] = {}
    for index, native in enumerate(X.columns if isinstance(X, Frame) else ()):
        with naming_column(X.names[index]):
            categorical = None if mask is None else bool(mask[index])
            found = _look_at(X.read(native, True), categorical, X.names[index])
        if found is not NUMBERS:
            findings[index] = found
    names = COLUMN_ATTRIBUTES & vars(probe).keys()
    return ColumnSurvey({name: getattr(probe, name) for name in names}, findings)


def _look_at(column: Column, categorical: bool | None, name: object) -> Field | _Tally:
    is_ordered = isinstance(column, Labels) and column.ordered
    if is_ordered or not (categorical or isinstance(column, Labels)):
        return learn_field(column, categorical, name)[0]
    labels, rows = as_labels(column).used(), Counter[Any]()
    for value, n_rows in zip(labels.values, labels.counts().tolist(), strict=True):
        if not is_null(value):
            rows[value] += n_rows
    return _Tally(_sample(rows), labels.declared)


def _sample(rows: Counter[Any]) -> Counter[Any]:
    def lot(value: object) -> int:
        return zlib.crc32(repr(value).encode(errors="replace"))

    return Counter({value: rows[value] for value in heapq.nsmallest(_MOST_VALUES, rows, lot)})


def adopt_columns(template: Any, surveys: list[ColumnSurvey]) -> None:
    """Give ``template`` the columns of the whole table. Each shard adds the levels that it has."""
    vars(template).update(surveys[0].attributes)
    mask, names, schema = categorical_mask(template), column_names(template), {}
    for index in sorted({index for survey in surveys for index in survey.findings}):
        found = [survey.findings[index] for survey in surveys if index in survey.findings]
        fields = [field for field in found if isinstance(field, Field)]
        with naming_column(names[index]):
            if tallies := [tally for tally in found if isinstance(tally, _Tally)]:
                categorical = None if mask is None else bool(mask[index])
                if not fields or any(tally.rows for tally in tallies):
                    fields.append(_judge(tallies, categorical, names[index]))
            if (field := _common(fields)) is not NUMBERS:
                schema[index] = field
    if schema:
        template._schema = schema


def _judge(tallies: list[_Tally], categorical: bool | None, name: str) -> Field:
    rows = Counter[Any]()
    for tally in tallies:
        rows.update(tally.rows)
    rows = _sample(rows)
    codes = np.arange(len(rows)).repeat(np.array(list(rows.values()), int).clip(max=_MOST_ROWS))
    labels = Labels(list(rows), codes, any(tally.declared for tally in tallies))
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
