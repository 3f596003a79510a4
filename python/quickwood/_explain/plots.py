"""The pictures of importances and SHAP values. Each has a line per feature, the largest on top."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from quickwood._optional import axes, import_extra
from quickwood._types import Array, Axes, Floats

BLUE, RED, PURPLE, GREY, INK = "#2f74b5", "#d6453d", "#a48cc0", "#a9a9a9", "#333333"
# Names are the user's text: a dollar sign in one must not start a formula.
PLAIN = {"parse_math": False, "usetex": False}
LONGEST_LABEL = 44
MOST_DOTS = 2000


def bars(
    ax: Axes, names: list[str], means: Floats, errors: Floats | None, label: str, max_display: int
) -> Axes:
    """Draw a bar for each of the largest ``means``."""
    shown = _largest(means, max_display)
    ax = _lines(ax, [names[index] for index in shown], label, len(names))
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


def swarm(
    ax: Axes,
    names: list[str],
    values: Floats,
    numbers: Floats,
    subject: str,
    max_display: int,
) -> Axes:
    """Draw a dot for each row and feature, coloured by the rank of its entry in ``numbers``."""
    shown = _largest(np.abs(values).mean(axis=0), max_display)
    label = f"Effect on the {subject} (SHAP value)"
    ax = _lines(ax, [names[index] for index in shown], label, len(names))
    matplotlib = import_extra("matplotlib", "plot")
    colours = matplotlib.colors.LinearSegmentedColormap.from_list("level", [BLUE, PURPLE, RED])
    colours = colours.with_extremes(bad=GREY)
    # In random order, so that no colour is painted over the others throughout.
    rows = np.random.default_rng(0).permutation(len(values))[:MOST_DOTS]
    span = np.ptp(values[np.ix_(rows, shown)]) or 1.0
    ax.axvline(0, color=INK, linewidth=0.8, zorder=1)
    for line, index in enumerate(shown):
        effects = values[rows, index]
        heights = line + 0.4 * _stack(effects / span)
        ax.scatter(effects, heights, s=9, color=colours(_ranks(numbers[rows, index])), linewidths=0)
    key = matplotlib.cm.ScalarMappable(cmap=colours)
    bar = ax.figure.colorbar(key, ax=ax, aspect=35, pad=0.02, shrink=0.8)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Feature value", labelpad=-18)
    bar.ax.tick_params(length=0)
    bar.outline.set_visible(False)
    return ax


def waterfall(
    ax: Axes,
    names: list[str],
    values: Floats,
    cells: Array,
    base: float,
    subject: str,
    max_display: int,
) -> Axes:
    """Draw the steps from the base value, at the bottom, to the prediction, at the top."""
    shown = _largest(np.abs(values), max_display)
    shown = shown if len(shown) == len(values) else shown[:-1]
    labels = [f"{_shorten(names[index], 28)} = {_cell(cells[index])}" for index in shown]
    steps = values[shown]
    if others := len(values) - len(shown):
        labels.append(f"{others:,} other features")
        steps = np.append(steps, np.delete(values, shown).sum())
    ax = _lines(ax, labels, subject[0].upper() + subject[1:])
    ends = base + np.cumsum(steps[::-1])[::-1]
    starts, lines = ends - steps, np.arange(len(steps))
    colours = [RED if step > 0 else BLUE if step < 0 else INK for step in steps]
    ax.use_sticky_edges = False
    ax.barh(lines, steps, left=starts, height=0.66, color=colours)
    ax.vlines(starts[:-1], lines[:-1] + 0.33, lines[1:] - 0.33, color=GREY, linewidth=0.8)
    number = _number_format(np.abs(steps).max())
    for line, step, start, colour in zip(lines, steps, starts, colours, strict=True):
        text = format(step, f"+{number}").replace("-", "\N{MINUS SIGN}")
        place = (max(start, start + step), line)
        offset = {"xytext": (4, 0), "textcoords": "offset points"}
        ax.annotate(text, place, va="center", color=colour, size="small", **offset)
    top, bottom = -0.7, len(steps) - 0.3
    ax.vlines([ends[0], base], [top, lines[-1] + 0.33], [-0.33, bottom], color=INK, linewidth=0.8)
    ax.text(ends[0], top, f"this row: {ends[0]:{number}}", ha="center", va="bottom", weight="bold")
    ax.text(base, bottom + 0.05, f"average: {base:{number}}", ha="center", va="top")
    ax.margins(x=0.18)
    ax.set_ylim(bottom + 0.8, top - 0.7)
    return ax


def _largest(sizes: Floats, count: int) -> Array:
    check_scalar(count, "max_display", Integral, min_val=1)
    return np.argsort(-sizes, kind="stable")[:count]


def _lines(ax: Axes, labels: list[str], xlabel: str, available: int = 0) -> Axes:
    """Return axes with a line for each label, from the top down."""
    ax = axes(ax, (7.0, 1.4 + 0.32 * len(labels)))
    ax.set_yticks(range(len(labels)), [_shorten(text, LONGEST_LABEL) for text in labels], **PLAIN)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(xlabel, **PLAIN)
    if available > len(labels):
        note = f"The top {len(labels)} of {available:,} features"
        ax.set_title(note, loc="left", size="medium", color=INK)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#e8e8e8")
    ax.set_axisbelow(True)
    return ax


def _shorten(text: str, most: int) -> str:
    """Keep both ends, since long names often differ only in one."""
    text = " ".join(text.splitlines())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _cell(cell: object) -> str:
    if not isinstance(cell, float | np.floating):
        return str(cell)
    if np.isnan(cell):
        return "missing"
    return f"{cell:.0f}" if 1e3 <= abs(float(cell)) < 1e12 else f"{cell:.4g}"


def _number_format(largest: float) -> str:
    """Return a format that gives ``largest`` three digits, and smaller numbers the same places."""
    if not 1e-5 < largest < 1e12:
        return ".3g"
    return f",.{max(0, 2 - int(np.floor(np.log10(largest))))}f"


def _stack(positions: Floats) -> Floats:
    """Return heights within [-1, 1] that spread the dots which would overlap."""
    _, bins, counts = np.unique(np.round(positions * 100), return_inverse=True, return_counts=True)
    depths = np.empty(len(bins))
    depths[np.argsort(bins, kind="stable")] = np.arange(len(bins))
    depths -= (np.cumsum(counts) - (counts + 1) / 2)[bins]
    return depths / max(counts.max() / 2, 5)


def _ranks(numbers: Floats) -> Floats:
    """Return each number's place among the distinct ones, from 0 to 1. NaN stays."""
    known = ~np.isnan(numbers)
    levels, places = np.unique(numbers[known], return_inverse=True)
    ranks = np.full(len(numbers), np.nan)
    ranks[known] = places / (len(levels) - 1) if len(levels) > 1 else 0.5
    return ranks
