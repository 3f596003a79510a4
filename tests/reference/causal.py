"""Honest trees, effects and their variances, as the papers define them, one node at a time."""

import numpy as np
from scipy.stats import norm


def splits(column):
    """Each (threshold, whether NaN goes left) that parts the rows, in the order that breaks ties.

    The second is None if there is no NaN to decide it.
    """
    numbers = np.unique(column[~np.isnan(column)])
    middles = (numbers[:-1] + numbers[1:]) / 2
    if not np.isnan(column).any():
        return [(middle, None) for middle in middles]
    apart = [(np.inf, False)] if len(numbers) else []
    return [(at, False) for at in middles] + apart + [(at, True) for at in middles]


def goes_left(column, threshold, missing_left):
    return np.where(np.isnan(column), bool(missing_left), column <= threshold)


def effect_rule(y, z, w, min_rows):
    """Each row's label in a causal node, and the test that one side of a cut must pass."""
    y, z = y - np.average(y, weights=w), z - np.average(z, weights=w)
    if not np.ptp(z):
        return np.zeros(len(y)), lambda side: False

    def variation(side):
        return (w[side] * (z[side] - np.average(z[side], weights=w[side])) ** 2).sum()

    def is_legal(side):
        has_both = min((z[side] < 0).sum(), (z[side] >= 0).sum()) >= min_rows
        return has_both and variation(side) >= 0.05 * (w * z * z).sum()

    return z * (y - z * (w * z * y).sum() / (w * z * z).sum()), is_legal


def best_split(X, labels, w, is_legal, columns):
    """The legal (column, threshold, missing_left) with the least squared error, or None."""
    best, highest = None, -1.0
    for column in columns:
        for threshold, missing_left in splits(X[:, column]):
            left = goes_left(X[:, column], threshold, missing_left)
            if not (is_legal(left) and is_legal(~left)):
                continue
            means = [np.average(labels[side], weights=w[side]) for side in (left, ~left)]
            gain = w[left].sum() * w[~left].sum() * (means[0] - means[1]) ** 2
            if gain > highest * (1 + 1e-9):
                is_larger = left.sum() > (~left).sum()
                best = column, threshold, is_larger if missing_left is None else missing_left
                highest = gain
    return best


def honest_tree(X, w, terms, rule, columns, cutting, filling, new):
    """For each row of `new`, the mean of `w * terms` over the `filling` rows in its leaf.

    `rule(rows)` gives a node's labels and its test of a side, and `columns(path)` its features.
    """
    means, pending = np.empty((len(new), terms.shape[1])), []
    pending.append(([], cutting, filling, np.arange(len(new))))
    while pending:
        path, cutting, filling, asked = pending.pop()
        labels, is_legal = rule(cutting)
        if not (split := best_split(X[cutting], labels, w[cutting], is_legal, columns(path))):
            means[asked] = (w[filling, None] * terms[filling]).mean(axis=0)
            continue
        column, *cut = split
        cuts, fills = (goes_left(X[rows, column], *cut) for rows in (cutting, filling))
        # A side without rows to fill its leaves is pruned, so every row takes the other.
        is_pruned = fills.all() or not fills.any()
        asks = np.full(len(asked), fills[0]) if is_pruned else goes_left(new[asked, column], *cut)
        for left in {*fills}:
            parts = cutting[cuts == left], filling[fills == left], asked[asks == left]
            pending.append(([*path, not left], *parts))
    return means


def mean_if_positive(centre, deviation):
    return centre + deviation * norm.pdf(centre / deviation) / norm.cdf(centre / deviation)


def effect_and_variance(moments):
    """From one row's (w, w y, w z, w y z, w z^2) in each tree. Neighbouring trees are a pair."""
    w, y, z, yz, zz = moments.T
    normal = np.array([[zz.mean(), z.mean()], [z.mean(), w.mean()]])
    effect, intercept = np.linalg.solve(normal, [yz.mean(), y.mean()])
    misses = [yz - effect * zz - intercept * z, y - effect * z - intercept * w]
    pulls = np.linalg.solve(normal, misses)[0]
    between, total = pulls.reshape(-1, 2).mean(axis=1).var(), pulls.var()
    noise = total - between
    return effect, mean_if_positive(between - noise, max(between, noise) * np.sqrt(4 / len(pulls)))


def refitted_errors(design, target, weights, units):
    """Least squares, and its standard errors from fitting again without each unit."""

    def fit(kept):
        roots = np.sqrt(weights[kept])
        return np.linalg.lstsq(design[kept] * roots[:, None], target[kept] * roots, rcond=None)[0]

    whole, labels = fit(slice(None)), np.unique(units)
    moves = np.array([fit(units != label) - whole for label in labels])
    return whole, np.sqrt((moves**2).sum(axis=0) * (len(labels) - 1) / len(labels))


def jackknife_variance(counts, predictions):
    """The infinitesimal jackknife and its noise, from trees by units and trees by rows."""
    counts, predictions = counts - counts.mean(axis=0), predictions - predictions.mean(axis=0)
    n = len(counts) - 1
    raw = ((counts.T @ predictions / n) ** 2).sum(axis=0)
    return raw, (counts**2).sum() / n * (predictions**2).sum(axis=0) / n**2
