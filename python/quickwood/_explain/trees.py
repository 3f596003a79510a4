"""Shows a single tree in the user's terms, as text or as a picture."""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from quickwood._base.estimator import predictor_of
from quickwood._base.stateful import Stateful
from quickwood._explain.conditions import Translator, quote
from quickwood._explain.plots import BLUE, GREY, PALETTE, PLAIN, RED
from quickwood._explain.spelling import counted, number_format, spell, spell_share, wrap
from quickwood._optional import axes, import_extra
from quickwood._types import Array, Axes

_MOST_OUTPUTS = 4
_MOST_BOXES = 511
_BOX_CHARACTERS = 30
_ARROW = "\N{RIGHTWARDS ARROW} "
_FONT_POINTS = 9
_COLUMN_INCHES, _LINE_INCHES = 2.55, 0.155


class ShownNode(NamedTuple):
    """A node, in words."""

    node: int
    depth: int
    condition: str
    """What sends a row here from the parent."""
    outcome: str
    """What the node predicts, and from how many rows."""


class _TreeInWords:
    """One tree's nodes, with the names that the user knows."""

    def __init__(self, tree: Stateful, max_levels: int | None, digits: int | None) -> None:
        model = predictor_of(tree)
        if (n_trees := model._fitted().n_trees) > 1:
            cure = "It does not show them one by one: use partial_dependence."
            if hasattr(type(model), "estimators_"):
                member = "estimators_[0]" if model is tree else "best_estimator_.estimators_[0]"
                cure = f"Pass one of them, such as {member}, or fit a single tree."
            raise TypeError(
                f"This shows one tree, and the {type(tree).__name__} has {n_trees}. {cure}"
            )
        if max_levels is not None:
            check_scalar(max_levels, "max_levels", Integral, min_val=1)
        layout, self.classes = model._user_terms()
        self.nodes = model._fitted().nodes(0)
        self._translator = Translator(model._fitted(), layout, max_levels, digits)
        values = self.nodes["value"][:, :_MOST_OUTPUTS, 0]
        self._formats = [number_format(_usual_gap(output)) for output in values.T]

    def walk(self, max_depth: int | None) -> Iterator[ShownNode]:
        """Yield the nodes down to ``max_depth``, each before its left and then its right side."""
        if max_depth is not None:
            check_scalar(max_depth, "max_depth", Integral, min_val=0)
        nodes = self.nodes
        # With each node go the cases that can reach it, for the features tested above.
        pending: list[tuple[int, int, str, dict[int, Array]]] = [(0, 0, "all rows", {})]
        while pending:
            node, depth, condition, arriving = pending.pop()
            children = nodes["left_child"][node], nodes["right_child"][node]
            is_cut = children[0] >= 0 and depth == max_depth
            outcome = self._outcome(node) + " ..." * bool(is_cut)
            yield ShownNode(node, depth, condition, outcome)
            if children[0] >= 0 and not is_cut:
                column, threshold = int(nodes["feature"][node]), float(nodes["threshold"][node])
                feature, missing_left = (
                    self._translator.feature(column),
                    nodes["missing_go_to_left"][node],
                )
                sides = self._translator.sides(
                    column, threshold, bool(missing_left), arriving.get(feature)
                )
                for child, side in reversed(list(zip(children, sides, strict=True))):
                    pending.append((child, depth + 1, side.text, arriving | {feature: side.cases}))

    def _outcome(self, node: int) -> str:
        values = self.nodes["value"][node]
        if self.classes is None:
            parts = list(map(format, values[:, 0], self._formats))
        else:
            parts = [
                f"{quote(spell(labels[shares.argmax()]))} {spell_share(shares.max())}"
                for labels, shares in zip(self.classes, values[:_MOST_OUTPUTS], strict=False)
            ]
        parts += ["..."] * (len(values) > _MOST_OUTPUTS)
        return f"{'; '.join(parts)} ({counted(self.nodes['n_node_samples'][node], 'row')})"


def _usual_gap(values: Array) -> float:
    """Return how far nodes usually differ. A few huge values must not round the others to 0."""
    gaps = np.abs(values - np.median(values))
    return float(np.median(gaps[gaps > 0]) if gaps.any() else abs(values[0]))


def export_text(tree: Stateful, max_depth: int | None = None, *, max_levels: int | None = 8) -> str:
    """Return a tree as indented text: each node's condition, prediction and training rows.

    Conditions name the columns of X and their values, such as ``city in {Austin, Waco}`` or
    ``sold <= 2005-05-16``, and say where missing values and unseen levels go.

    Parameters
    ----------
    tree : estimator
        A fitted tree, or one of a forest's ``estimators_``.
    max_depth : int, optional
        The last depth to show. A node that has more below it ends in "...".
    max_levels : int or None
        The most levels that a condition lists. None lists all.

    Examples
    --------
    >>> import quickwood
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [40, 55, 90, 120]})
    >>> tree = quickwood.DecisionTreeClassifier().fit(X, ["flat", "flat", "house", "house"])
    >>> print(quickwood.export_text(tree))
    all rows -> flat 50% (4 rows)
    |-- area <= 72.5 -> flat 100% (2 rows)
    |-- area > 72.5 or missing -> house 100% (2 rows)
    """
    shown = _TreeInWords(tree, max_levels, None).walk(max_depth)
    return "\n".join(
        f"{'|   ' * (depth - 1)}{'|-- ' * (depth > 0)}{condition} -> {outcome}"
        for _, depth, condition, outcome in shown
    )


def plot_tree(
    tree: Stateful, max_depth: int | None = 3, ax: Axes = None, *, max_levels: int | None = 4
) -> Axes:
    """Draw a tree from left to right, with the words of ``export_text``, and return the axes.

    A box is coloured by its prediction, and a branch is as thick as its share of the rows.
    Fractions in conditions are rounded to five digits.

    Parameters
    ----------
    tree : estimator
        A fitted tree, or one of a forest's ``estimators_``.
    max_depth : int or None
        The last depth to draw. More than 511 boxes are refused.
    ax : matplotlib axes, optional
        The text shrinks to fit them. By default the figure is as large as the tree needs.
    max_levels : int or None
        The most levels that a condition lists.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = quickwood.DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    >>> quickwood.plot_tree(tree).figure.savefig("tree.png")
    """
    words, shown = _TreeInWords(tree, max_levels, 5), []
    for node in words.walk(max_depth):
        shown.append(node)
        if len(shown) > _MOST_BOXES:
            raise ValueError(
                f"The tree has over {_MOST_BOXES} nodes down to max_depth={max_depth}, which no "
                "picture can show. Lower max_depth, or use export_text."
            )
    texts = [
        f"{wrap(n.condition, _BOX_CHARACTERS)}\n{wrap(_ARROW + n.outcome, _BOX_CHARACTERS)}"
        for n in shown
    ]
    heights, n_lines = _heights(shown, texts)
    n_columns = 1 + max(node.depth for node in shown)
    size = n_columns * _COLUMN_INCHES, n_lines * _LINE_INCHES
    is_ours, ax = ax is None, axes(ax, (size[0] + 0.1, size[1] + 0.1))
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_lines, 0))
    ax.set_axis_off()
    scale = 1.0 if is_ours else min(1.3, *(ax.bbox.size / ax.figure.dpi / size))
    rows, parents = words.nodes["n_node_samples"], {}
    for node, text, height, colour in zip(shown, texts, heights, _fills(words, shown), strict=True):
        parents[node.depth] = height
        if node.depth:
            xs = node.depth - np.array([1, 0.5, 0.5, 0])
            ys = [parents[node.depth - 1]] * 2 + [height] * 2
            ax.plot(
                xs, ys, color=GREY, linewidth=scale * (0.8 + 4 * rows[node.node] / max(rows[0], 1))
            )
        box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": GREY}
        font = {"size": _FONT_POINTS * scale, "ha": "center", "va": "center"}
        ax.text(node.depth, height, text, bbox=box, in_layout=False, **font, **PLAIN)
    return ax


def _heights(shown: list[ShownNode], texts: list[str]) -> tuple[list[float], float]:
    """Return the middle of each box, counted in lines of text from the top, and the total.

    Each subtree gets a band of its own, which is high enough for its root's box too.
    """
    needs = [text.count("\n") + 2.3 for text in texts]
    below: dict[int, float] = {}
    inner = [0.0] * len(shown)
    for at in reversed(range(len(shown))):
        inner[at] = below.pop(shown[at].depth + 1, 0.0)
        needs[at] = max(needs[at], inner[at])
        below[shown[at].depth] = below.get(shown[at].depth, 0.0) + needs[at]
    tops, heights = {0: 0.0}, []
    for node, need, children in zip(shown, needs, inner, strict=True):
        top = tops[node.depth]
        heights.append(top + need / 2)
        tops[node.depth], tops[node.depth + 1] = top + need, top + (need - children) / 2
    return heights, needs[0]


def _fills(words: _TreeInWords, shown: list[ShownNode]) -> Array:
    """Return colours for the first output: by class, or by how far a number is from the root's."""
    values = words.nodes["value"][[node.node for node in shown], 0]
    if words.classes is None:
        gaps = values[:, 0] - values[0, 0]
        hues, strengths = np.where(gaps > 0, RED, BLUE), np.abs(gaps) / (np.abs(gaps).max() or 1)
    else:
        chance = 1 / max(len(words.classes[0]), 2)
        hues = np.take(PALETTE, values.argmax(axis=1), mode="wrap")
        strengths = (values.max(axis=1) - chance) / (1 - chance)
    colours = import_extra("matplotlib.colors", "plot").to_rgba_array(hues.tolist())[:, :3]
    return np.asarray(1 - 0.55 * strengths.clip(0, 1)[:, None] * (1 - colours))
