"""Node values and impurities.

Targets have shape (rows, outputs, width): one-hot classes, or a width of one for numbers.
A cost is a weight times an impurity. The formulas avoid differences of large sums, so that
they hold far below the 1e-9 that they are used to check.
"""

import numpy as np
from scipy.special import xlog1py

CLASSIFICATION = ("gini", "entropy")
REGRESSION = ("squared_error", "poisson", "absolute_error")


def encode(criterion, y):
    columns = np.reshape(y, (len(y), -1))
    if criterion in REGRESSION:
        return columns[..., None].astype(float)
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns.T])
    return np.eye(codes.max() + 1)[codes]


def value(criterion, y, w):
    """Class shares, means or medians, of shape (outputs, width)."""
    w = w[:, None, None]
    if criterion != "absolute_error":
        return y[0] + (w * (y - y[0])).sum(0) / w.sum()
    order = y.argsort(0)
    return median(np.take_along_axis(y, order, 0), np.take_along_axis(w, order, 0))


def median(ascending, w):
    """Along the first axis. Where exactly half the weight lies on each side, the midpoint."""
    below = w.cumsum(0)
    half = below[-1] / 2
    low = np.where(below >= half, ascending, np.inf).min(0)
    high = np.where(below > half, ascending, np.inf).min(0)
    return (low + high) / 2


def cost(criterion, y, w):
    """The cost of one node, straight from the definition."""
    centre, w = value(criterion, y, w), w[:, None, None]
    if criterion in CLASSIFICATION:
        terms = class_cost(criterion, (w * y).sum(0), (w * (1 - y)).sum(0))
    elif criterion == "squared_error":
        terms = w * centred(y, w) ** 2
    elif criterion == "poisson":
        terms = w * deviance(y, centre)
    else:
        terms = w * abs(y - centre)
    return terms.sum() / y.shape[1]


def prefix_costs(criterion, y, w, order):
    """The cost of the first 1, 2, ... rows in each column of `order`."""
    weights = w[order][..., None, None]

    def running(terms):
        return (weights * terms[order]).cumsum(0)

    total = weights.cumsum(0)
    if criterion in CLASSIFICATION:
        terms = class_cost(criterion, running(y), running(1 - y))
    elif criterion == "squared_error":
        residuals = centred(y, w[:, None, None])
        terms = running(residuals**2) - running(residuals) ** 2 / total
    elif criterion == "poisson":
        mean = value(criterion, y, w)
        terms = running(deviance(y, mean)) - total * deviance(running(y) / total, mean)
    else:
        # Some target is a median, and no other centre has a lower cost.
        terms = running(abs(y - y.T)).min(-1, keepdims=True)
    return terms.sum(-1).mean(-1)


def prefix_values(criterion, y, w, order):
    """The value of the first 1, 2, ... rows in each column of `order`, for a 1-D `y`."""
    if criterion != "absolute_error":
        return (w * y)[order].cumsum(0) / w[order].cumsum(0)
    ascending = y.argsort()
    included = order.argsort(0)[ascending, None, :] <= np.arange(len(y))[:, None]
    return median(y[ascending, None, None], w[ascending, None, None] * included)


def class_cost(criterion, own, others):
    if criterion == "gini":
        return own * others / (own + others)
    return xlog1py(own, others / np.where(own > 0, own, 1)) / np.log(2)


def centred(y, w):
    shifted = y - y[0]
    return shifted - (w * shifted).sum(0) / w.sum()


def deviance(y, mean):
    """y ln(y / mean) - y + mean. The last two terms cancel over a node, and keep terms small."""
    excess = y - mean
    return xlog1py(y, np.maximum(excess / np.where(mean > 0, mean, 1), -1 + 1e-16)) - excess
