"""What the pictures of explanations share: colours, axes with a line for each name, and bars."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from quickwood._explain.spelling import shorten, wrap
from quickwood._optional import axes, import_extra
from quickwood._types import Array, Axes, Floats

BLUE, RED, PURPLE, GREY, INK = "#2f74b5", "#d6453d", "#a48cc0", "#a9a9a9", "#333333"
PALETTE = (BLUE, RED, "#3a9a5b", "#e39b23", "#7f5aa8", "#35b3c4", "#8c5a44", "#d879b4")
# Names are the user's text: a dollar sign in one must not start a formula.
PLAIN = {"parse_math": False, "usetex": False}
_LONGEST_LABEL = 44
_GRID_COLOUR = "#e8e8e8"


def bars(
    ax: Axes,
    names: Sequence[str],
    means: Floats,
    errors: Floats | None,
    label: str,
    max_display: int,
) -> Axes:
    """Draw a bar for each of the largest ``means``."""
    shown = largest(means, max_display)
    ax = lines(ax, [names[index] for index in shown], label, len(names))
    ax.barh(
        range(len(shown)),
        means[shown],
        height=0.66,
        color=BLUE,
        xerr=None if errors is None else errors[shown],
        error_kw={"ecolor": INK, "elinewidth": 1, "capsize": 2.5},
    )
    ax.axvline(0, color=INK, linewidth=0.8)
    return ax


def largest(sizes: Floats, count: int) -> Array:
    """Return the positions of the ``count`` largest, in falling order."""
    check_scalar(count, "max_display", Integral, min_val=1)
    return np.argsort(-sizes, kind="stable")[:count]


def some_rows(n_rows: int, most: int) -> Array:
    """Return a sample in random order, so that no colour is painted over the others throughout."""
    return np.random.default_rng(0).permutation(n_rows)[:most]


def lines(ax: Axes, labels: list[str], xlabel: str, available: int = 0) -> Axes:
    """Return axes with a line for each label, from the top down."""
    labels = [shorten(text, _LONGEST_LABEL) for text in labels]
    ax = axes(ax, (6.2 + 0.08 * max(map(len, labels)), max(2.9, 1.6 + 0.32 * len(labels))))
    ax.set_yticks(range(len(labels)), labels, **PLAIN)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(wrap(xlabel, 64), **PLAIN)
    if available > len(labels):
        ax.set_title(
            f"The top {len(labels)} of {available:,}", loc="left", size="medium", color=INK
        )
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=6)
    ax.grid(axis="x", color=_GRID_COLOUR)
    ax.set_axisbelow(True)
    return ax


def dress_values(ax: Axes, label: str) -> None:
    """Label the vertical axis of a plot whose horizontal axis is a feature."""
    ax.set_ylabel(wrap(label, 40), **PLAIN)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.grid(axis="y", color=_GRID_COLOUR)
    ax.set_axisbelow(True)


def legend(
    ax: Axes,
    names: list[str],
    title: str | None = None,
    colours: Sequence[str] = PALETTE,
) -> None:
    """Add a key to ``colours`` at the right of the axes."""
    line = import_extra("matplotlib.lines", "plot").Line2D
    dots = [
        line([], [], color=colour, marker="o", linestyle="") for colour in colours[: len(names)]
    ]
    # Axes with a line for each level have a margin of counts to step over.
    gap = 6.5 if ax.child_axes else 0.5
    where = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "borderaxespad": gap}
    # The names are set afterwards, since Matplotlib drops any that starts with an underscore.
    key = ax.legend(dots, ["-"] * len(names), title=title, frameon=False, alignment="left", **where)
    key.get_title().set(**PLAIN)
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set(text=shorten(name, 22), **PLAIN)


def stack(positions: Floats, span: float) -> Floats:
    """Return offsets from a line that spread the dots which would overlap on an axis so long."""
    rounded = np.round(positions / (span or 1.0) * 100)
    _, bins, counts = np.unique(rounded, return_inverse=True, return_counts=True)
    depths = np.empty(len(bins))
    depths[np.argsort(bins, kind="stable")] = np.arange(len(bins))
    depths -= (np.cumsum(counts) - (counts + 1) / 2)[bins]
    return 0.4 * depths / max(counts.max(initial=0) / 2, 5)
