"""Exports a model as an ONNX graph that predicts what it does."""

from itertools import pairwise

import numpy as np

from quickwood._base.stateful import Stateful
from quickwood._blend.model import Blend
from quickwood._core import Forest, tree_ensemble
from quickwood._exchange.onnx_blend import additive_scores, probabilities
from quickwood._exchange.onnx_columns import GraphInputs
from quickwood._exchange.onnx_graph import Graph
from quickwood._types import Array, OnnxObject
from quickwood._warn import type_name

_MOST_SPLITS = 2**31 // 44
"""A protobuf message holds 2 GiB, and a split with its leaf takes up to 44 bytes."""
_MOST_DEPTH = 10_000
"""onnxruntime recurses as it loads a tree, and twice this depth overflows a stack of 8 MB."""


def to_onnx(model: Stateful) -> OnnxObject:
    """Return a fitted model as an ``onnx.ModelProto``.

    A model of plain numbers takes the float32 matrix ``X``. One with categories, times or large
    integers takes a vector for each column, by its name. A classifier returns ``label`` and
    ``probabilities``, an isolation forest ``label`` and ``score``, and the others ``prediction``;
    the numbers are float64. docs/serving.md has the details. What ONNX cannot express raises an
    error, and is never approximated.

    Examples
    --------
    >>> import quickwood
    >>> import onnxruntime
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = quickwood.RandomForestClassifier(10, random_state=0).fit(X, y)
    >>> session = onnxruntime.InferenceSession(quickwood.to_onnx(forest).SerializeToString())
    >>> labels, probabilities = session.run(None, {"X": X[::50].to_numpy("float32")})
    >>> labels.tolist()
    [0, 1, 2]
    """
    if not isinstance(model, Stateful):
        raise TypeError(
            f"to_onnx takes quickwood's estimators, not a {type_name(model)}. For a pipeline, use "
            "skl2onnx after register_skl2onnx()."
        )
    model = model._predictor()
    if not model._exports_to_onnx:
        raise TypeError(
            f"ONNX cannot express a {type(model).__name__}: its trees can only predict means and "
            "class shares."
        )
    classes = [_plain_labels(labels) for labels in model._classes() or []]
    graph = Graph()
    inputs, n_jobs = GraphInputs(graph, model), model._usable_n_jobs()
    if model._blend is None:
        means = _tree_means(graph, model._fitted(), inputs, n_jobs)
    else:
        means = _blended(graph, model._blend, inputs, n_jobs)
    if classes:
        _add_classes(graph, means, classes)
    elif scale := model._outlier_scale():
        _add_outlier_scores(graph, graph.add("Squeeze", means, _indices(1)), *scale)
    elif model.n_outputs_ == 1:
        graph.output("prediction", graph.add("Squeeze", means, _indices(1)), np.float64, [])
    else:
        graph.output("prediction", means, np.float64, [model.n_outputs_])
    return graph.model


def _indices(*values: int) -> Array:
    return np.array(values, np.int64)


def _plain_labels(labels: Array) -> Array:
    if labels.dtype.kind in "biuf" and labels.dtype.itemsize <= 8:
        return labels.astype(labels.dtype.newbyteorder("="))
    if all(isinstance(label, str) for label in labels):
        return labels.astype(object)
    raise ValueError(f"ONNX has labels of numbers or text, but not such as {labels[0]!r}.")


def _blended(graph: Graph, blend: Blend, inputs: GraphInputs, n_jobs: int | None) -> str:
    unlimited = additive_scores(graph, blend.additive, inputs.values())
    parts = [graph.add("Clip", unlimited, *map(np.float64, blend.limits))]
    for forest, weight in blend.forests:
        means = _tree_means(graph, forest, inputs, n_jobs, len(blend.forests))
        if forest.n_classes == [2]:
            means = graph.add("Gather", means, _indices(1), axis=1)
        parts.append(graph.add("Mul", means, np.float64(weight)))
    scores = graph.add("Sum", *parts)
    if blend.n_channels == 2:
        scores = graph.add("Concat", graph.add("Sub", np.float64(1), scores), scores, axis=1)
    return scores if blend.link is None else probabilities(graph, blend.link, scores)


def _tree_means(
    graph: Graph, forest: Forest, inputs: GraphInputs, n_jobs: int | None, share: int = 1
) -> str:
    """Return the mean of a row's leaves. The forest may take one in ``share`` of the file."""
    columns, most_splits = inputs.encoded(forest), _MOST_SPLITS // share
    if (depth := forest.depths.max()) > _MOST_DEPTH:
        raise ValueError(
            f"A tree of depth {depth} could crash onnxruntime. Set max_depth to {_MOST_DEPTH} or "
            "less."
        )
    arrays = tree_ensemble(forest, most_splits, n_jobs)
    if arrays is None:
        raise ValueError(
            f"This model needs more than {most_splits} splits in ONNX, whose files hold 2 GiB. "
            "Use fewer or smaller trees."
        )
    # onnxruntime 1.22 takes a root for a leaf if its branches, a leaf and a split, have one index.
    for side in "true", "false":
        arrays[f"nodes_{side}nodeids"] += 2 * arrays[f"nodes_{side}leafs"]
    for name in "leaf_targetids", "leaf_weights":
        arrays[name] = np.pad(arrays[name], (2, 0))
    arrays["nodes_modes"] = np.zeros(len(arrays["nodes_splits"]), np.uint8)
    for name in "nodes_modes", "nodes_splits", "leaf_weights":
        arrays[name] = graph.tensor(arrays[name])
    # The operator has one type for its input and its sums, and those need float64.
    sums = graph.add(
        "TreeEnsemble",
        graph.cast(columns, np.float64),
        n_targets=sum(forest.n_classes or [forest.n_outputs]),
        **arrays,
    )
    return graph.add("Div", sums, np.float64(forest.n_trees))


def _add_outlier_scores(graph: Graph, paths: str, usual: float, offset: float) -> None:
    ratios = graph.add("Div", paths, np.float64(-usual or 1))
    # As in the core, a row that no tree tells from the others scores exactly -1/2.
    gaps = graph.add("Abs", graph.add("Sub", paths, np.float64(usual)))
    powers = graph.add("Neg", graph.add("Pow", np.float64(2), ratios))
    scores = graph.add("Where", graph.add("Less", gaps, np.float64(1e-9)), np.float64(-0.5), powers)
    is_odd = graph.add("Less", scores, np.float64(offset))
    graph.output("label", graph.add("Where", is_odd, np.int64(-1), np.int64(1)), np.int64, [])
    graph.output("score", scores, np.float64, [])


def _add_classes(graph: Graph, means: str, classes: list[Array]) -> None:
    labels = np.concatenate(classes)
    if len(classes) == 1:
        codes = graph.add("ArgMax", means, axis=1, keepdims=0)
        graph.output("label", graph.add("Gather", labels, codes), labels.dtype, [])
        graph.output("probabilities", means, np.float64, [len(labels)])
        return
    ends = np.cumsum([0, *map(len, classes)]).tolist()
    spans = [range(*pair) for pair in pairwise(ends)]
    shares = [
        graph.add("Slice", means, _indices(span.start), _indices(span.stop), _indices(1))
        for span in spans
    ]
    winners = [
        graph.add("Add", graph.add("ArgMax", part, axis=1), _indices(span.start))
        for part, span in zip(shares, spans, strict=True)
    ]
    chosen = graph.add("Gather", labels, graph.add("Concat", *winners, axis=1))
    graph.output("label", chosen, labels.dtype, [len(classes)])
    for output, (part, span) in enumerate(zip(shares, spans, strict=True)):
        graph.output(f"probabilities_{output}", part, np.float64, [len(span)])
