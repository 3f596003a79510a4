"""What follows from the predictions and leaves of single trees: error terms and quantiles."""

import numpy as np


def error_terms(residuals, absent, w):
    """One tree's squared error, and the mean product of two trees' residuals.

    `residuals` is by tree, row and channel, and `absent` by tree and row.
    """
    singles, pairs, weights = [], [], []
    for row in np.flatnonzero(absent.sum(0) > 1):
        own = residuals[absent[:, row], row]
        products, same = own @ own.T, np.eye(len(own), dtype=bool)
        singles.append(products[same].mean())
        pairs.append(products[~same].mean())
        weights.append(w[row])
    return np.average(singles, weights=weights), np.average(pairs, weights=weights)


def meinshausen_weights(new_leaves, training_leaves, row_weights):
    """New rows by training rows. Leaves are rows by trees, and `row_weights` trees by rows."""
    shared = (new_leaves.T[:, :, None] == training_leaves.T[:, None, :]) * row_weights[:, None, :]
    return (shared / shared.sum(2, keepdims=True)).mean(0)


def quantiles(weights, y, levels):
    """Rows by levels: the least target with weight at which the distribution reaches the level."""
    order = np.argsort(y)
    reached = weights[:, order].cumsum(1)[..., None] >= np.asarray(levels) - 1e-11
    return y[order][(reached & (weights[:, order] > 0)[..., None]).argmax(1)]
