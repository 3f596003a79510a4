"""Checks every node of a fitted tree against an exhaustive search of its rows.

A tree is anything with the arrays of scikit-learn's `tree_`. Auditing the given tree, rather
than growing another, leaves it free to choose among splits of equal gain.
"""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from reference import criteria

#: How far a split may fall short of the best, as a share of the node's impurity.
TOLERANCE = 1e-9
EPS = np.finfo(float).eps
COUNTS = ("n_node_samples", "weighted_n_node_samples")
SUMMARIES = (*COUNTS, "value", "impurity")
ARRAYS = (
    "children_left",
    "children_right",
    "feature",
    "threshold",
    "missing_go_to_left",
    *SUMMARIES,
)


@dataclass
class Rules:
    """A tree's parameters, with fractions of rows and features given as counts."""

    criterion: str
    splitter: str = "best"
    max_features: int | None = None
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    monotonic_cst: list | None = None

    @classmethod
    def among(cls, params):
        return cls(**{f.name: params[f.name] for f in fields(cls) if f.name in params})


class Node(NamedTuple):
    id: int
    rows: np.ndarray
    path: tuple = ()
    bounds: tuple = (-np.inf, np.inf)


def goes_left(tree, node, X):
    values = X[np.arange(len(X)), tree.feature[node]].astype(np.float32).astype(float)
    missing_left = tree.missing_go_to_left[node].astype(bool)
    return np.where(np.isnan(values), missing_left, values <= tree.threshold[node])


def apply(tree, X):
    """The leaf of each row."""
    nodes = np.zeros(len(X), int)
    while (inner := tree.children_left[nodes] >= 0).any():
        at = nodes[inner]
        left = goes_left(tree, at, X[inner])
        nodes[inner] = np.where(left, tree.children_left[at], tree.children_right[at])
    return nodes


def round_down(threshold):
    """The greatest float32 that is not above `threshold`."""
    nearest = np.float32(threshold)
    return nearest if float(nearest) <= threshold else np.nextafter(nearest, np.float32("-inf"))


@dataclass
class Audit:
    """`draw_order(path)` lists all features in the order that a node draws them."""

    tree: object
    X: np.ndarray
    y: np.ndarray
    w: np.ndarray
    rules: Rules
    draw_order: object
    #: Absolute error allowed in impurities, for scikit-learn's trees alone. Its rounding splits
    #: some pure nodes and drops some splits that gain nothing.
    noise: float = 0.0
    #: For each node that could be split: a gain that its split is sure to reach.
    due: dict = field(default_factory=dict)
    #: For each split: its gain, with the tolerance added.
    reached: dict = field(default_factory=dict)

    def run(self):
        self.X = self.X.astype(np.float32)
        self.y = criteria.encode(self.rules.criterion, self.y)
        self.total = self.w.sum()
        self.signs = np.array(self.rules.monotonic_cst or [0] * self.X.shape[1])
        stack, visited = [Node(0, np.flatnonzero(self.w))], []
        while stack:
            node = stack.pop()
            visited.append(node.id)
            try:
                stack += reversed(self.check(node))
            except AssertionError as error:
                error.add_note(f"at node {node.id}, of {len(node.rows)} rows, path {node.path}")
                raise
        assert sorted(visited) == list(range(self.tree.node_count)), "unreachable nodes"
        if self.rules.max_leaf_nodes is None:
            assert visited == sorted(visited), "ids are not in preorder"
        else:
            self.check_best_first()
        if len(self.reached) + 1 != self.rules.max_leaf_nodes:
            assert self.due.keys() <= self.reached.keys(), (
                f"leaves that should have been split: {self.due.keys() - self.reached.keys()}"
            )

    def check(self, node):
        """Returns the node's children."""
        rules, y, w = self.rules, self.y[node.rows], self.w[node.rows]
        pure = (y == y[0]).all()
        cost = 0.0 if pure else criteria.cost(rules.criterion, y, w)
        self.check_summary(node, cost)
        leaf = self.tree.children_left[node.id] < 0
        at_limit = len(node.path) == rules.max_depth or len(w) < rules.min_samples_split
        if at_limit or (pure and (leaf or not self.noise)):
            assert leaf, "split a node that is pure or at a limit"
            return []

        features = self.drawn(node)
        due = self.gain_due(node, features, cost) if features else -np.inf
        least = rules.min_impurity_decrease * self.total
        slack = TOLERANCE * cost + self.noise * w.sum()
        if due > (least + slack if least or self.noise else -np.inf):
            # A gain is a difference of costs, so its last bits are their rounding.
            self.due[node.id] = due - 4 * EPS * cost
        if leaf:
            return []

        assert self.tree.feature[node.id] in features, "split on a feature that was not drawn"
        children = self.check_cut(node)
        costs = (criteria.cost(rules.criterion, self.y[c.rows], self.w[c.rows]) for c in children)
        gain = cost - sum(costs)
        assert gain + slack >= due, f"short of the best gain by {due - gain} of {cost}"
        assert gain + slack + EPS * self.total >= least, "gain below min_impurity_decrease"
        self.reached[node.id] = gain + slack
        return children

    def check_summary(self, node, cost):
        tree, y, w = self.tree, self.y[node.rows], self.w[node.rows]
        assert tree.n_node_samples[node.id] == len(w), "wrong row count"
        assert abs(tree.weighted_n_node_samples[node.id] / w.sum() - 1) < 1e-12, "wrong weight"

        value = criteria.value(self.rules.criterion, y, w)
        inherited = 0.0
        if self.signs.any():
            if not node.bounds[0] < value[0, -1] < node.bounds[1]:
                # A bound carries the rounding of the targets of the ancestor that set it.
                inherited = abs(self.y).max()
            value[0, -1] = np.clip(value[0, -1], *node.bounds)
            value[0, :-1] = 1 - value[0, -1]
        size = max(abs(y).max(), abs(value).max())
        error = abs(tree.value[node.id] - value).max()
        rounding = 64 * EPS * max(size, inherited)
        assert error <= 1e-12 * np.ptp(y, axis=0).max() + rounding, "wrong value"

        # An impurity is only defined up to what rounding the targets would do to it.
        impurity = cost / w.sum()
        rounding = size * (np.sqrt(impurity) if self.rules.criterion == "squared_error" else 1)
        error = abs(tree.impurity[node.id] - impurity)
        assert error <= TOLERANCE * impurity + 64 * EPS * rounding + self.noise, (
            f"impurity is {tree.impurity[node.id]}, not {impurity}"
        )

    def drawn(self, node):
        """The features to search: constant ones use up draws, but one that varies is found."""
        order = np.array(self.draw_order(node.path))
        assert sorted(order) == list(range(self.X.shape[1])), "not an order of all features"
        keys = np.nan_to_num(self.X[np.ix_(node.rows, order)], nan=np.inf)
        varies = keys.min(0) < keys.max(0)
        count = max(self.rules.max_features or len(order), varies.argmax() + 1)
        return list(order[:count][varies[:count]])

    def gain_due(self, node, features, cost):
        """The best legal cut of all; for random cuts, the best of each feature's worst."""
        criterion, y, w = self.rules.criterion, self.y[node.rows], self.w[node.rows]
        values = self.X[np.ix_(node.rows, features)]
        sides = (np.inf, -np.inf) if np.isnan(values).any() else (np.inf,)
        keys = np.hstack([np.nan_to_num(values, nan=side) for side in sides])
        order = keys.argsort(0)
        keys = np.take_along_axis(keys, order, 0)
        is_cut = (keys[:-1] < keys[1:]) & np.isfinite(keys[:-1])

        def both_sides(prefixes):
            return prefixes(order)[:-1], prefixes(order[::-1])[-2::-1]

        gains = cost - sum(both_sides(lambda o: criteria.prefix_costs(criterion, y, w, o)))
        legal = self.legal(node, both_sides, np.tile(self.signs[features], len(sides)), 1)
        gains = np.where(legal, gains, -np.inf)
        if self.rules.splitter == "best":
            return gains[is_cut].max()
        return np.where(is_cut, gains, np.inf).reshape(-1, len(features)).min(0).max()

    def legal(self, node, both_sides, signs, strictness):
        """Which cuts keep to the limits. Rounding counts against them, or for them at -1."""
        rules, y, w = self.rules, self.y[node.rows], self.w[node.rows]

        def lesser_sum(terms):
            return np.minimum(*both_sides(lambda order: terms[order].cumsum(0)))

        margin = 0 if (self.w % 1 == 0).all() else strictness * 1e-12
        legal = lesser_sum(np.ones(len(w))) >= rules.min_samples_leaf
        legal &= lesser_sum(w) >= rules.min_weight_fraction_leaf * self.total * (1 + margin)
        if rules.criterion == "poisson":
            legal &= (lesser_sum(y[..., 0]) > 0).all(-1)
        if signs.any():
            target = y[:, 0, -1]
            left, right = both_sides(
                lambda o: criteria.prefix_values(rules.criterion, target, w, o)
            )
            low, high = np.where(signs > 0, left, right), np.where(signs > 0, right, left)
            room = np.minimum.reduce([low - node.bounds[0], high - low, node.bounds[1] - high])
            legal &= (signs == 0) | (room >= strictness * 1e-12 * abs(target).max())
        return legal

    def check_cut(self, node):
        """Checks the threshold, the side of NaN and the limits, and returns the children."""
        tree, rows = self.tree, node.rows
        feature, threshold = tree.feature[node.id], tree.threshold[node.id]
        values = self.X[rows, feature].astype(float)
        left, missing = goes_left(tree, node.id, self.X[rows]), np.isnan(values)
        below, above = values[left & ~missing], values[~left & ~missing]
        assert len(below) and not left.all(), "a side is empty"
        if self.rules.splitter == "best":
            middle = (below.max() + above.min(initial=np.inf)) / 2
            assert round_down(threshold) == round_down(middle), f"{threshold} is not {middle}"
        if not missing.any():
            assert tree.missing_go_to_left[node.id] == (len(below) > len(above)), (
                "unseen NaN should go to the child with more rows"
            )

        def both_sides(prefixes):
            return (prefixes(np.argsort(~s)[:, None])[[s.sum() - 1]] for s in (left, ~left))

        sign = self.signs[[feature]]
        assert self.legal(node, both_sides, sign, -1).all(), "the cut breaks a limit"

        bounds = [node.bounds] * 2
        if sign.any():
            sides = (rows[left], rows[~left])
            ends = [criteria.value(self.rules.criterion, self.y[r], self.w[r]) for r in sides]
            middle = np.mean(ends, axis=0)[0, -1]
            bounds = [(node.bounds[0], middle), (middle, node.bounds[1])][:: sign[0]]
        return [
            Node(tree.children_left[node.id], rows[left], (*node.path, False), bounds[0]),
            Node(tree.children_right[node.id], rows[~left], (*node.path, True), bounds[1]),
        ]

    def check_best_first(self):
        """Ids tell the order of the splits; each must have beaten every leaf of its time."""
        assert len(self.reached) < self.rules.max_leaf_nodes, "too many leaves"
        waiting = {0}
        for node in sorted(self.reached, key=lambda node: self.tree.children_left[node]):
            left, right = self.tree.children_left[node], self.tree.children_right[node]
            assert (left, right) == (max(waiting) + 1, max(waiting) + 2), "ids out of order"
            best = max(self.due.get(other, -np.inf) for other in waiting)
            assert self.reached[node] >= best - 1e-12 * abs(best), f"{node} was split out of turn"
            waiting = waiting - {node} | {left, right}


def describe(tree, stop=lambda node, depth: False):
    """The nodes in preorder, with those where `stop` holds turned into leaves."""
    stack, nodes, splits = [(0, 0)], [], []
    while stack:
        node, depth = stack.pop()
        nodes.append(node)
        if tree.children_left[node] < 0 or stop(node, depth):
            splits.append(None)
        else:
            cut = round_down(tree.threshold[node])
            splits.append((tree.feature[node], cut, tree.missing_go_to_left[node]))
            stack += [(tree.children_right[node], depth + 1), (tree.children_left[node], depth + 1)]
    return nodes, splits


def assert_same_tree(actual, expected, stop=lambda node, depth: False, compared=SUMMARIES):
    """`actual` is `expected`, cut short at the nodes where `stop` holds."""
    (nodes, splits), (expected_nodes, expected_splits) = describe(actual), describe(expected, stop)
    assert splits == expected_splits
    for name in compared:
        wanted = getattr(expected, name)[expected_nodes]
        np.testing.assert_allclose(
            getattr(actual, name)[nodes], wanted, 1e-9, 1e-12 * abs(wanted).max(), err_msg=name
        )


def worth_pruning(tree, alpha):
    """The nodes that cost no more as a leaf than as their best subtree, at `alpha` a leaf."""
    as_leaf = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0] + alpha
    best = as_leaf.copy()
    for node in np.flatnonzero(tree.children_left >= 0)[::-1]:
        subtree = best[tree.children_left[node]] + best[tree.children_right[node]]
        best[node] = min(best[node], subtree)
    return as_leaf <= best
