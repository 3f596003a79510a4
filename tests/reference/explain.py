"""Explanations by their definitions, on scikit-learn's `tree_` arrays."""

from itertools import permutations, product
from math import comb

import numpy as np


def goes_left(tree, node, X):
    values = X[:, tree.feature[node]].astype(np.float32).astype(np.float64)
    return np.where(np.isnan(values), tree.missing_go_to_left[node], values <= tree.threshold[node])


def reach(tree, X, known=None):
    """Nodes by rows: the chance of arriving, if splits on unknown columns follow the cover."""
    chances = np.zeros((tree.node_count, len(X)))
    chances[0] = 1
    cover = tree.weighted_n_node_samples
    for node in np.flatnonzero(tree.children_left >= 0):
        left, right = tree.children_left[node], tree.children_right[node]
        seen = known is None or known[tree.feature[node]]
        share = goes_left(tree, node, X) if seen else cover[left] / cover[node]
        chances[left], chances[right] = chances[node] * share, chances[node] * (1 - share)
    return chances


def worths(tree, X, sources=None):
    """The expected prediction, rows by channels, for each subset of known features."""
    sources = np.arange(X.shape[1]) if sources is None else np.asarray(sources)
    leaves = tree.children_left < 0
    channels = np.arange(tree.max_n_classes) < tree.n_classes[:, None]
    values = tree.value[leaves][:, channels]
    subsets = product([False, True], repeat=sources.max() + 1)
    return {known: reach(tree, X, np.array(known)[sources])[leaves].T @ values for known in subsets}


def shapley(tree, X, sources=None):
    """Rows by features by channels, from all subsets. `sources` is each column's feature."""
    result = 0
    for subset, worth in worths(tree, X, sources).items():
        n, size = len(subset), sum(subset)
        weights = [(2 * inside - 1) / (n * comb(n - 1, size - inside)) for inside in subset]
        result = result + np.einsum("i,rc->ric", weights, worth)
    return result


def interactions(tree, X, sources=None):
    """Rows by features by features by channels: half the Shapley interaction index of each pair,
    and on the diagonal what that leaves of the Shapley value."""
    values = shapley(tree, X, sources)
    n = values.shape[1]
    result = np.zeros((len(X), n, n, values.shape[2]))
    for subset, worth in worths(tree, X, sources).items():
        for i, j in permutations(range(n), 2):
            others, sign = sum(subset) - subset[i] - subset[j], 1 if subset[i] == subset[j] else -1
            result[:, i, j] += sign * worth / (2 * (n - 1) * comb(n - 2, others))
    result[:, range(n), range(n)] = values - result.sum(axis=2)
    return result


def loss(tree, X, y):
    """Each row's squared error, or Brier score, averaged over outputs."""
    leaves = tree.children_left < 0
    value = tree.value[leaves][reach(tree, X)[leaves].argmax(axis=0)]
    if tree.max_n_classes == 1:
        return ((value[..., 0] - y) ** 2).mean(axis=1)
    errors = ((value - np.eye(tree.max_n_classes)[y]) ** 2).sum(axis=2)
    return (errors / np.where(tree.n_classes == 2, 2, 1)).mean(axis=1)


def donor_rises(tree, X, y, columns):
    """Rows by donors: the rise in a row's loss when it takes `columns` from the donor."""
    n = len(X)
    mixed = X.repeat(n, axis=0)
    mixed[:, columns] = np.tile(X[:, columns], (n, 1))
    return loss(tree, mixed, y.repeat(n, axis=0)).reshape(n, n) - loss(tree, X, y)[:, None]


def confirmed_gains(tree, X, y, weights):
    """Each column's gains, with one of the two gaps between the sides measured on these rows."""
    targets = y[..., None] if tree.max_n_classes == 1 else np.eye(tree.max_n_classes)[y]
    arrived, gains = reach(tree, X) * weights, np.zeros(X.shape[1])
    for node in np.flatnonzero(tree.children_left >= 0):
        left, right = tree.children_left[node], tree.children_right[node]
        if (a := arrived[left].sum()) and (b := arrived[right].sum()):
            gap = np.tensordot(arrived[left] / a - arrived[right] / b, targets, 1)
            agreement = (gap * (tree.value[left] - tree.value[right])).sum()
            gains[tree.feature[node]] += a * b / (a + b) * agreement
    return gains / weights.sum() / y.shape[1]
