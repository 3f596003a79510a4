"""A forest's bags, and what follows from its trees: predictions, OOB figures and importances."""

import numpy as np

from reference.tree import apply


def balancing(y, w):
    """The factor per row that gives each class of each output the same weight."""
    factors = np.ones(len(y))
    for column in np.reshape(y, (len(y), -1)).T:
        codes = np.unique(column, return_inverse=True)[1]
        totals = np.bincount(codes, w)
        share = totals.sum() / np.count_nonzero(totals)
        factors *= np.divide(share, totals, np.zeros(len(totals)), where=totals > 0)[codes]
    return factors


def row_weights(seed, y, w, bootstrap=False, max_samples=None, class_weight=None, **_):
    """The weight of each row in the tree with this seed. `max_samples` is a count."""
    n = len(y)
    per_draw = bootstrap and class_weight == "balanced_subsample"
    if class_weight and not per_draw:
        w = np.ones(n) if w is None else w
        w = w * balancing(y, w)
    if not bootstrap:
        return np.ones(n) if w is None else w
    random, draws = np.random.RandomState(seed), max_samples or n
    rows = random.randint(0, n, draws) if w is None else random.choice(n, draws, p=w / w.sum())
    counts = np.bincount(rows, minlength=n).astype(float)
    return counts * balancing(y, counts) if per_draw else counts


def average(trees, X, hard=False, counted=None):
    """Shape (rows, outputs, width). NaN for a row that no tree is `counted` for."""
    votes = np.array([tree.value[apply(tree, X)] for tree in trees])
    if hard:
        votes = np.eye(votes.shape[-1])[votes.argmax(-1)]
    counted = np.ones(votes.shape[:2]) if counted is None else np.array(counted)
    counted = counted[..., None, None]
    with np.errstate(invalid="ignore"):
        return (votes * counted).sum(0) / counted.sum(0)


def r2(y, predicted, w):
    y, predicted = (np.reshape(array, (len(y), -1)) for array in (y, predicted))
    spread = w @ (y - np.average(y, 0, w)) ** 2
    return np.mean(1 - w @ (y - predicted) ** 2 / spread)


def importances(trees, n_features):
    total = np.zeros(n_features)
    for tree in trees:
        cost = tree.impurity * tree.weighted_n_node_samples
        splits = tree.children_left >= 0
        gains = cost - cost[tree.children_left] - cost[tree.children_right]
        if gains[splits].sum() > 0:
            total += (
                np.bincount(tree.feature[splits], gains[splits], n_features) / gains[splits].sum()
            )
    return total / total.sum() if total.any() else total
