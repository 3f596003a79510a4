"""A model's inputs, and the steps that encode them, as ONNX nodes with the same arithmetic."""

import math

import numpy as np

from quickwood._base.estimator import Estimator
from quickwood._core import Forest
from quickwood._encoding import encoding_steps
from quickwood._exchange.onnx_graph import Graph
from quickwood._exchange.onnx_levels import (
    MISSING_INTEGER,
    level_codes,
    level_places,
    level_type,
    numerals_and_codes,
)
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.schema import changes_columns
from quickwood._types import ArrayLike, EncodingStep

_LAST_CASTABLE = np.nextafter(2.0**63, 0)
_NAN = np.float32("nan")


class GraphInputs:
    """Declares a model's inputs, which several forests may then encode in their own ways."""

    def __init__(self, graph: Graph, model: Estimator) -> None:
        self._graph, width = graph, model.n_features_in_
        self._matrix: str | None = None
        """The only input, if the trees test it as it is."""
        if not model._is_encoded():
            self._matrix = graph.input("X", np.float32, [width])
            return
        steps = encoding_steps(model._fitted())
        # Only labels that are text serve as the names of inputs.
        self._names = names = model._layout()._replace(labels=None).names()
        integers = {step["source"] for step in steps if step["needs_integers"]}
        fields = [model._schema.get(column, NUMBERS) for column in range(width)]
        dtypes = [_input_type(fields[at], at in integers, names[at]) for at in range(width)]
        if not changes_columns(model._schema) and not integers:
            X = graph.input("X", np.float64, [width])
            inputs = [graph.add("Gather", X, np.int64(at), axis=1) for at in range(width)]
        else:
            if "" in names:
                raise ValueError("ONNX cannot have an input without a name, as a column of X is.")
            inputs = [
                graph.input(name, dtype, [], _describe(field))
                for name, dtype, field in zip(names, dtypes, fields, strict=True)
            ]
        self._columns = [
            _InputColumn(graph, *each) for each in zip(inputs, dtypes, fields, strict=True)
        ]

    def encoded(self, forest: Forest) -> str:
        """Return the float32 matrix that the trees of ``forest`` test."""
        if self._matrix is not None:
            return self._matrix
        columns = (
            self._columns[step["source"]].encode(step, self._names[step["source"]])
            for step in encoding_steps(forest)
        )
        return self._graph.add("Concat", *columns, axis=1)

    def values(self) -> str:
        """Return the float64 matrix of numbers and codes, with NaN for a missing number."""
        if self._matrix is not None:
            return self._graph.cast(self._matrix, np.float64)
        return self._graph.add("Concat", *(column.floats() for column in self._columns), axis=1)


def _input_type(field: Field, needs_integers: bool, name: str) -> type[np.generic]:
    if field.levels is None:
        return np.int64 if needs_integers or field.unit else np.float64
    if not field.has_companion:
        return level_type(field.levels, name)
    if needs_integers or field.unit:
        raise ValueError(
            f"ONNX cannot read column {name!r}, which is text of times or 64-bit integers with "
            "other values among them. Parse it, with those as missing values, and fit again."
        )
    return np.object_


def _describe(field: Field) -> str:
    epoch = " since 1970" if field.kind.endswith("times") else ""
    return f"{field.kind}, in {field.unit}{epoch}" if field.unit else field.kind


class _InputColumn:
    """One column as the core would get it: ``values`` in int64 or float64, levels as ``codes``."""

    def __init__(self, graph: Graph, values: str, dtype: type[np.generic], field: Field) -> None:
        self.graph, self.values, self.is_integer = graph, values, dtype is np.int64
        if (levels := field.levels) is not None:
            self.is_integer = False
            if field.kind == "categories":
                self.codes = level_codes(graph, values, dtype, levels)
                self.values = graph.cast(self.codes, np.float64)
            elif field.kind == "ordered categories":
                self.values = level_places(graph, values, dtype, levels)
            else:
                self.values, self.codes = numerals_and_codes(graph, values, levels)
        if self.is_integer:
            self.missing = graph.add("Equal", self.values, MISSING_INTEGER)
        else:
            self.missing = graph.add("IsNaN", self.values)

    def floats(self) -> str:
        """Return the values as a column of float64."""
        add, floats = self.graph.add, self.graph.cast(self.values, np.float64)
        column = add("Where", self.missing, np.float64("nan"), floats)
        return add("Unsqueeze", column, np.array([1], np.int64))

    def encode(self, step: EncodingStep, name: str) -> str:
        """Return the step's output, with a row for each value."""
        add = self.graph.add
        if step["kind"] == "levels":
            return self._levels(step)
        if step["kind"] == "cast":
            column = self.graph.cast(self.values, np.float32)
        else:
            ends = step["cuts"] if step["kind"] == "stairs" else [step["origin"]]
            if self.is_integer and np.abs(ends).max(initial=0) > 2**63:
                raise ValueError(f"ONNX cannot compute with column {name!r}: it exceeds int64.")
            column = self._stairs(step) if step["kind"] == "stairs" else self._shift(step)
        return add("Unsqueeze", add("Where", self.missing, _NAN, column), np.array([1], np.int64))

    def _levels(self, step: EncodingStep) -> str:
        # After a merge or a warm start, a table may lack the latest levels.
        add, table = self.graph.add, step["values"]
        table = np.vstack([table, np.full_like(table[:1], step["unseen"])])
        rows = add("Add", self.codes, np.int64(1))
        # Row -1, that of an unseen level, is the last too.
        last = np.int64(len(table) - 1)
        return add("Gather", table, add("Where", add("Less", rows, last), rows, last), axis=0)

    def _shift(self, step: EncodingStep) -> str:
        add, cast, scale = self.graph.add, self.graph.cast, np.float64(step["scale"])
        nearest = self.values
        rest: ArrayLike = np.float64(0)
        if self.is_integer:
            nearest = cast(self.values, np.float64)
            castable = add("Min", nearest, _LAST_CASTABLE)
            beyond = cast(add("Sub", self.values, cast(castable, np.int64)), np.float64)
            rest = add("Sub", beyond, add("Sub", nearest, castable))
        whole = add("Sub", add("Mul", nearest, scale), step["origin"] * np.asarray(scale))
        part = add("Mul", add("Sub", rest, np.float64(step["origin_rest"])), scale)
        limit = np.float64(step["limit"])
        return cast(add("Clip", add("Add", whole, part), -limit, limit), np.float32)

    def _stairs(self, step: EncodingStep) -> str:
        """Count the cuts below each value by a binary search, unrolled."""
        add, cuts, rests = self.graph.add, step["cuts"], step["cut_rests"]
        # Each cut is rounded down to the input's type, which changes no comparison.
        if self.is_integer:
            most, pairs = 2**63 - 1, zip(cuts.tolist(), rests.tolist(), strict=True)
            floors = (math.floor(cut) + rest for cut, rest in pairs)
            cuts = np.array([min(max(cut, -most - 1), most) for cut in floors] + [most], np.int64)
        else:
            cuts = np.append(np.where(rests < 0, np.nextafter(cuts, -np.inf), cuts), np.inf)
        rounds = max(1, (len(cuts) - 1).bit_length())
        table = add("Identity", np.pad(cuts, (0, 2**rounds - len(cuts)), "edge"))
        count: ArrayLike = np.int64(0)
        for power in reversed(range(rounds)):
            cut = add("Gather", table, add("Add", count, np.int64(2**power - 1)))
            further = add("Add", count, np.int64(2**power))
            count = add("Where", add("Less", cut, self.values), further, count)
        return add("Gather", step["heights"], count)
