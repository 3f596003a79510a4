"""The pictures of SHAP values."""

from collections.abc import Callable

import numpy as np

from quickwood._explain import plots
from quickwood._explain.cells import Cells, ColumnCells
from quickwood._explain.plots import BLUE, GREY, INK, PALETTE, PLAIN, PURPLE, RED
from quickwood._explain.rulers import Ruler, label_text, level_lines
from quickwood._explain.spelling import number_format, shorten
from quickwood._optional import axes, import_extra
from quickwood._types import Array, Axes, Floats

_MOST_DOTS = 2000
_MOST_DOTS_OF_A_LEVEL = 300


def swarm(
    ax: Axes, names: list[str], values: Floats, cells: Cells, label: str, max_display: int
) -> Axes:
    """Draw a dot for each row and feature, coloured by the rank of the row's value."""
    shown = plots.largest(np.abs(values).mean(axis=0), max_display)
    ax = plots.lines(ax, [names[index] for index in shown], label, len(names))
    rows = plots.some_rows(len(values), _MOST_DOTS)
    span, paint = np.ptp(values[np.ix_(rows, shown)]), _colour_bar(ax, "Feature value")
    ax.axvline(0, color=INK, linewidth=0.8, zorder=1)
    for line, index in enumerate(shown):
        effects, colours = values[rows, index], paint(cells.column(index).ordered()[rows])
        ax.scatter(effects, line + plots.stack(effects, span), s=9, color=colours, linewidths=0)
    return ax


def waterfall(
    ax: Axes,
    label_of: Callable[[int], str],
    values: Floats,
    base: float,
    subject: str,
    max_display: int,
) -> Axes:
    """Draw the steps from the base value, at the bottom, to the prediction, at the top."""
    shown = plots.largest(np.abs(values), max_display)
    shown = shown if len(shown) == len(values) else shown[:-1]
    labels, steps = list(map(label_of, shown)), values[shown]
    if others := len(values) - len(shown):
        labels.append(f"{others:,} other features")
        steps = np.append(steps, np.delete(values, shown).sum())
    ax = plots.lines(ax, labels, subject[0].upper() + subject[1:])
    ends = base + np.cumsum(steps[::-1])[::-1]
    starts, lines = ends - steps, np.arange(len(steps))
    colours = [RED if step > 0 else BLUE if step < 0 else INK for step in steps]
    ax.use_sticky_edges = False
    ax.barh(lines, steps, left=starts, height=0.66, color=colours)
    ax.vlines(starts[:-1], lines[:-1] + 0.33, lines[1:] - 0.33, color=GREY, linewidth=0.8)
    number = number_format(np.abs(steps).max())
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


def against_feature(
    ax: Axes,
    cells: ColumnCells,
    effects: Floats,
    partner: ColumnCells | None,
    label: str,
    max_display: int,
) -> Axes:
    """Draw each row's effect against its value of a feature, coloured by that of ``partner``."""
    if cells.is_category:
        ax, line_of = level_lines(ax, cells, effects, cells, label, max_display)
        ax.axvline(0, color=INK, linewidth=0.8, zorder=1)
        # Each line is sampled alone, so that a rare level keeps its rows.
        order = plots.some_rows(len(effects), len(effects))
        parts = [order[line_of[order] == line] for line in range(line_of.max() + 1)]
        parts = [part[:_MOST_DOTS_OF_A_LEVEL] for part in parts]
        rows = np.concatenate(parts)
        span = np.ptp(effects[rows])
        heights = line_of[rows] + np.concatenate([plots.stack(effects[p], span) for p in parts])
        colours = _colours(ax, partner, rows)
        ax.scatter(effects[rows], heights, s=9, color=colours, linewidths=0)
        if partner is None:
            means = np.bincount(line_of, effects) / np.bincount(line_of)
            ax.plot(means, range(len(means)), "|", color=INK, markersize=13, markeredgewidth=1.5)
        return ax
    ax, rows = axes(ax, (7.0, 4.2)), plots.some_rows(len(effects), _MOST_DOTS)
    ruler = Ruler(cells.take(rows), cells, max_display)
    ax.axhline(0, color=INK, linewidth=0.8, zorder=1)
    colours = _colours(ax, partner, rows)
    ax.scatter(ruler.scatter(cells.take(rows)), effects[rows], s=9, color=colours, linewidths=0)
    plots.dress_values(ax, label)
    ruler.show_distribution(ax, cells)
    ruler.dress(ax.xaxis)
    return ax


def _colours(ax: Axes, cells: ColumnCells | None, rows: Array) -> object:
    """Return a colour for each of ``rows`` that tells its value, and add the key to ``ax``."""
    if cells is None:
        return BLUE, 0.6
    name = shorten(cells.name, 24)
    if not cells.is_category:
        return _colour_bar(ax, name)(cells.numbers[rows])
    counts = cells.label_counts()
    commonest = set(sorted(counts, key=lambda label: -counts[label])[: len(PALETTE) - 1])
    shown = [label for label in counts if label in commonest]
    names = [label_text(label, 24) for label in shown] + ["other"] * (len(shown) < len(counts))
    palette = [*PALETTE[: len(shown)], GREY]
    plots.legend(ax, names, name, palette)
    places = cells.take(rows).placed({label: at for at, label in enumerate(shown)})
    return np.take(palette, np.nan_to_num(places, nan=len(shown)).astype(np.intp))


def _colour_bar(ax: Axes, title: str) -> Callable[[Floats], Floats]:
    """Add a key to ``ax``, and return what colours numbers by their rank. NaN is grey."""
    matplotlib = import_extra("matplotlib", "plot")
    colours = matplotlib.colors.LinearSegmentedColormap.from_list("level", [BLUE, PURPLE, RED])
    colours = colours.with_extremes(bad=GREY)
    key = matplotlib.cm.ScalarMappable(cmap=colours)
    bar = ax.figure.colorbar(key, ax=ax, aspect=35, pad=0.02, shrink=0.8)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label(title, labelpad=-18, **PLAIN)
    bar.ax.tick_params(length=0)
    bar.outline.set_visible(False)
    return lambda numbers: colours(_ranks(numbers))


def _ranks(numbers: Floats) -> Floats:
    """Return each number's place among the distinct ones, from 0 to 1. NaN stays."""
    known = ~np.isnan(numbers)
    levels, places = np.unique(numbers[known], return_inverse=True)
    ranks = np.full(len(numbers), np.nan)
    ranks[known] = places / (len(levels) - 1) if len(levels) > 1 else 0.5
    return ranks
