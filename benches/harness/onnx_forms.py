"""The ways to put one forest into ONNX, of which onnxruntime is timed on the faster."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier


def forms(model: Any) -> list[Any]:
    import quickwood

    graphs = [quickwood.to_onnx(model)]
    if model.n_outputs_ == 1:
        graphs.append(in_float32(model))
    return graphs


def in_float32(model: Any) -> Any:
    """One node of the older, float32 operator, as converters for scikit-learn write it."""
    from onnx import TensorProto, helper

    members = getattr(model, "estimators_", [model])
    parts = [tree_attributes(index, member.tree_) for index, member in enumerate(members)]
    attributes = {name: np.concatenate([p[name] for p in parts]).tolist() for name in parts[0]}
    nodes = [
        helper.make_node(
            "TreeEnsembleRegressor",
            ["X"],
            ["means"],
            domain="ai.onnx.ml",
            aggregate_function="AVERAGE",
            n_targets=int(getattr(model, "n_classes_", 1)),
            **attributes,
        )
    ]
    result = helper.make_tensor_value_info("means", TensorProto.FLOAT, None)
    if is_classifier(model):
        # The workloads' labels are their own codes.
        nodes.append(helper.make_node("ArgMax", ["means"], ["label"], axis=1, keepdims=0))
        result = helper.make_tensor_value_info("label", TensorProto.INT64, None)
    X = helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, model.n_features_in_])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "forest", [X], [result])
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def tree_attributes(index: int, tree: Any) -> dict[str, np.ndarray]:
    is_leaf = tree.children_left < 0
    leaves, channels = np.nonzero((tree.value[:, 0] != 0) & is_leaf[:, None])
    return {
        "nodes_treeids": np.full(tree.node_count, index),
        "nodes_nodeids": np.arange(tree.node_count),
        "nodes_modes": np.where(is_leaf, b"LEAF", b"BRANCH_LEQ"),
        "nodes_featureids": tree.feature.clip(0),
        "nodes_values": tree.threshold,
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "target_treeids": np.full(len(leaves), index),
        "target_nodeids": leaves,
        "target_ids": channels,
        "target_weights": tree.value[leaves, 0, channels],
    }
