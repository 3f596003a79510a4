"""Everything that depends on scikit-learn's private API.

Its tree module is imported where it is used, so a change there can break only export and import.
"""

import numpy as np
import sklearn
from sklearn.utils._param_validation import InvalidParameterError as InvalidParameterError

from quickwood._core import Forest
from quickwood._types import Array, Floats, SklearnObject

_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])
_NODE_FIELDS = (
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
)
_LEAF = -1


def export_tree(forest: Forest, index: int) -> SklearnObject:
    """Return one tree of ``forest`` as a ``sklearn.tree._tree.Tree``."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    arrays = forest.nodes(index)
    nodes = np.zeros(len(arrays["left_child"]), NODE_DTYPE)
    for field in _NODE_FIELDS:
        nodes[field] = arrays[field]
    n_classes = np.array(forest.n_classes or [1] * forest.n_outputs, dtype=np.intp)
    arguments = [forest.n_features, n_classes, forest.n_outputs]
    if "split_kind" in NODE_DTYPE.names:  # Since 1.10, which has categorical splits.
        nodes["split_kind"] = np.where(nodes["left_child"] == _LEAF, _LEAF, 0)
        arguments.append(np.full(forest.n_features, -1, dtype=np.intp))
    tree = Tree(*arguments)
    depth = forest.depths[index]
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": arrays["value"]}
    )
    return tree


def tree_nodes(tree: SklearnObject) -> dict[str, Array]:
    """Return the arrays of a ``sklearn.tree._tree.Tree``, as ``Forest.from_nodes`` takes them."""
    state = tree.__getstate__()
    nodes = state["nodes"]
    if "split_kind" in nodes.dtype.names and (nodes["split_kind"] > 0).any():
        raise ValueError("A tree with scikit-learn's categorical splits cannot be imported.")
    return {field: nodes[field] for field in _NODE_FIELDS} | {"value": state["values"]}


def mark_numeric(model: SklearnObject) -> None:
    """Record in a scikit-learn tree or forest that it has no categorical features."""
    if _VERSION >= (1, 10):
        model.is_categorical_ = model._categorical_counts = None
        model._categorical_encoder = model._preprocessor = None


def accept_missing(members: list[SklearnObject]) -> None:
    """Let the trees of a scikit-learn forest predict on NaN. The forest keeps its parameters."""
    if _VERSION < (1, 9):  # It refuses NaN at prediction too, where it could not fit on it.
        for tree in members:
            tree.monotonic_cst = None
            if tree.criterion == "absolute_error":
                tree.criterion = "squared_error"


def record_bags(
    model: SklearnObject, n_rows: int, draws: int | None, weights: Floats | None
) -> None:
    """Let a scikit-learn forest replay its bags, if it would draw the same ones."""
    if weights is None or _VERSION >= (1, 9):
        model._n_samples, model._n_samples_bootstrap, model._sample_weight = n_rows, draws, weights


def record_isolation(model: SklearnObject, seeds: Array) -> None:
    """Give a scikit-learn isolation forest, which has its trees, what it works out from them."""
    from sklearn.ensemble._iforest import _average_path_length

    trees = [member.tree_ for member in model.estimators_]
    model._average_path_length_per_tree = [_average_path_length(t.n_node_samples) for t in trees]
    model._decision_path_lengths = [tree.compute_node_depths() for tree in trees]
    model._max_samples, model._max_features = model.max_samples_, model.n_features_in_
    model._seeds = seeds


def isolation_columns(model: SklearnObject) -> list[Array]:
    """Return the columns of X that each tree of a scikit-learn isolation forest is given."""
    if model._max_features == model.n_features_in_:
        return [np.arange(model.n_features_in_)] * len(model.estimators_)
    return list(model.estimators_features_)


def record_output_width(model: SklearnObject, width: int) -> None:
    """Tell a scikit-learn transformer how many columns it makes."""
    model._n_features_out = width


def check_input_features(transformer: SklearnObject, input_features: object) -> None:
    """Raise unless ``input_features`` is None or names the features seen in ``fit``."""
    from sklearn.utils.validation import _check_feature_names_in

    _check_feature_names_in(transformer, input_features, generate_names=False)
