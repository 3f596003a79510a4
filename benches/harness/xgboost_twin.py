"""A fitted scikit-learn forest as an XGBoost model, so that both explain the same trees."""

import json
from typing import Any

import numpy as np


def booster(forest: Any, threads: int) -> Any:
    """XGBoost's leaves hold one number, so each class gets its own copy of every tree.

    Of two classes only the second is kept, which spares XGBoost half the work.
    """
    import xgboost

    channels = range(getattr(forest, "n_classes_", 1))
    channels = channels[1:] if len(channels) == 2 else channels
    trees = [
        tree_json(member.tree_, channel, len(forest)) for member in forest for channel in channels
    ]
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, len(channels))),
        "tree_info": list(range(len(channels))) * len(forest),
        "trees": [tree | {"id": index} for index, tree in enumerate(trees)],
    }
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": "0",
            "num_class": "0",
            "num_feature": str(forest.n_features_in_),
            "num_target": str(len(channels)),
        },
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    text = json.dumps({"learner": learner, "version": [3, 0, 0]})
    result = xgboost.Booster(model_file=bytearray(text.encode()))
    result.set_param("nthread", threads)
    return result


def tree_json(tree: Any, channel: int, n_trees: int) -> dict[str, Any]:
    # XGBoost wants siblings side by side, and tests `<` where scikit-learn tests `<=`.
    splits = np.flatnonzero(tree.children_left >= 0)
    order = np.r_[0, np.c_[tree.children_left[splits], tree.children_right[splits]].ravel()]
    place, leaf = np.argsort(order), tree.children_left[order] < 0
    left = np.where(leaf, -1, place[tree.children_left[order]])
    nearest = tree.threshold.astype(np.float32)
    above = np.where(nearest > tree.threshold, nearest, np.nextafter(nearest, np.float32(np.inf)))
    values = tree.value[order, 0, channel] / n_trees
    return {
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(tree.n_features),
            "num_nodes": str(len(order)),
            "size_leaf_vector": "1",
        },
        "left_children": left.tolist(),
        "right_children": np.where(leaf, -1, left + 1).tolist(),
        "parents": [2**31 - 1, *place[splits].repeat(2).tolist()],
        "split_indices": np.where(leaf, 0, tree.feature[order]).tolist(),
        "split_conditions": np.where(leaf, values, above[order]).tolist(),
        "default_left": tree.missing_go_to_left[order].tolist(),
        "sum_hessian": tree.weighted_n_node_samples[order].tolist(),
        "split_type": [0] * len(order),
        **{name: [0.0] * len(order) for name in ("base_weights", "loss_changes")},
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
    }
