"""The parts of an automatic forest that are not trees, as ONNX nodes."""

import numpy as np

from quickwood._blend.calibration import Link
from quickwood._blend.model import Additive
from quickwood._exchange.onnx_graph import Graph

_ZERO, _ONE = np.float64(0), np.float64(1)


def additive_scores(graph: Graph, additive: Additive, values: str) -> str:
    """Return the additive model's scores, rows by channels, for a float64 matrix of ``values``.

    A curve of numbers is its first effect plus a ramp for each pair of knots. So the graph is a few
    products of matrices, however many columns there are.
    """
    add, width = graph.add, len(additive.constant)
    numbers = [term for term in additive.terms if not term.has_levels]
    levels = [term for term in additive.terms if term.has_levels]
    # Multiplying a column by zero gives the constant its rows, even if there are no curves.
    rows = graph.cast(
        add("IsNaN", add("Gather", values, np.zeros(1, np.int64), axis=1)), np.float64
    )
    start = sum((term.effects[0] for term in numbers), additive.constant)
    parts = [add("Add", add("MatMul", rows, np.zeros((1, width))), start)]
    if numbers:
        columns = np.array([term.column for term in numbers], np.int64)
        gaps = graph.cast(add("IsNaN", add("Gather", values, columns, axis=1)), np.float64)
        changes = np.array([term.effects[-1] - term.effects[0] for term in numbers])
        parts.append(add("MatMul", gaps, changes))

        x = add("Gather", values, columns.repeat([len(t.knots) - 1 for t in numbers]), axis=1)
        lows = np.concatenate([term.knots[:-1] for term in numbers])
        spans = np.concatenate([np.diff(term.knots) for term in numbers])
        ramps = add("Where", add("IsNaN", x), _ZERO, add("Div", add("Sub", x, lows), spans))
        rises = np.concatenate([np.diff(term.effects[:-1], axis=0) for term in numbers])
        parts.append(add("MatMul", add("Clip", ramps, _ZERO, _ONE), rises))
    if levels:
        columns = np.array([term.column for term in levels], np.int64)
        codes = add("Gather", values, columns.repeat([len(t.knots) for t in levels]), axis=1)
        matches = add("Equal", codes, np.concatenate([term.knots for term in levels]))
        effects = np.concatenate([term.effects[:-1] for term in levels])
        parts.append(add("MatMul", graph.cast(matches, np.float64), effects))
    return add("Sum", *parts)


def probabilities(graph: Graph, link: Link, scores: str) -> str:
    """Return what ``link.apply`` does."""
    add = graph.add
    logs = add("Log", add("Add", add("Clip", scores, _ZERO, _ONE), np.float64(link.floor)))
    terms = add("Mul", logs, np.float64(link.power)), add("Mul", scores, np.float64(link.slope))
    return add("Softmax", add("Add", *terms), axis=1)
