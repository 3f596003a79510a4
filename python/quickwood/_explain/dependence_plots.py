"""The pictures of partial dependence."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from quickwood._explain import plots
from quickwood._explain.grid import FeatureGrid
from quickwood._explain.plots import BLUE, INK, PALETTE, PLAIN
from quickwood._explain.rulers import Ruler, label_text, level_lines
from quickwood._explain.spelling import counted, shorten, wrap
from quickwood._optional import axes
from quickwood._types import Axes, Floats

Series: TypeAlias = Sequence[tuple[str, Floats]]
"""Curves over one grid, each with its name."""

_MOST_CURVES = 100
_MOST_ROW_DOTS = 1000


def single(
    ax: Axes, grid: FeatureGrid, series: Series, curves: Floats | None, label: str, max_display: int
) -> Axes:
    """Draw ``series`` over one feature. ``curves`` are those of the single rows."""
    by_range = sorted(range(len(series)), key=lambda at: -np.ptp(series[at][1]))
    shown = [series[at] for at in sorted(by_range[: len(PALETTE)])]
    if len(shown) < len(series):
        label += f"\n(the {len(shown)} of {len(series):,} that vary most)"
    if grid.cells.is_category:
        ax = _dots(ax, grid, shown, curves, label, max_display)
    else:
        ax = _curves(ax, grid, shown, curves, label, max_display)
    if len(series) > 1:
        plots.legend(ax, [name for name, _ in shown])
    return ax


def _curves(
    ax: Axes, grid: FeatureGrid, series: Series, curves: Floats | None, label: str, max_display: int
) -> Axes:
    ax, ruler = axes(ax), Ruler(grid.cells, grid.row_cells, max_display)
    places, apart = ruler.place(grid.cells), grid.cells.label_of >= 0
    along = np.flatnonzero(~apart)[np.argsort(places[~apart], kind="stable")]
    if curves is not None:
        few = curves[plots.some_rows(len(curves), _MOST_CURVES)].T
        faint = {"color": BLUE, "alpha": 0.18, "linewidth": 0.7}
        ax.plot(places[along], few[along], **faint)
        ax.plot(places[apart], few[apart], linestyle="", marker="_", markersize=12, **faint)
        note = f"The average, and {few.shape[1]} of {counted(len(curves), 'row')}"
        ax.set_title(note, loc="left", size="medium", color=INK)
    for (_, means), colour in zip(series, PALETTE if curves is None else [INK], strict=False):
        size = 5 if len(along) <= 15 else 0
        ax.plot(places[along], means[along], "o-", color=colour, linewidth=2, markersize=size)
        ax.plot(places[apart], means[apart], "o", color=colour, markersize=6)
    plots.dress_values(ax, label)
    ruler.show_distribution(ax, grid.row_cells)
    ruler.dress(ax.xaxis)
    return ax


def _dots(
    ax: Axes, grid: FeatureGrid, series: Series, curves: Floats | None, label: str, max_display: int
) -> Axes:
    if curves is not None:
        label += "\n(lines span the middle half of the rows' own values)"
    ax, line_of = level_lines(ax, grid.cells, series[0][1], grid.row_cells, label, max_display)
    is_shared = np.bincount(line_of)[line_of] > 1
    if curves is not None:
        ends = np.quantile(curves[:, ~is_shared], [0.25, 0.75], axis=0)
        ax.hlines(line_of[~is_shared], *ends, color=BLUE, alpha=0.35, linewidth=3)
    for (_, means), colour in zip(series, PALETTE, strict=False):
        heights = line_of.astype(np.float64)
        heights[is_shared] += plots.stack(means[is_shared], np.ptp(means))
        ax.scatter(means, heights, s=np.where(is_shared, 7, 40), color=colour, linewidths=0)
    return ax


def pair(ax: Axes, grids: list[FeatureGrid], means: Floats, label: str, max_display: int) -> Axes:
    """Draw a curve for each value of a feature that has few, or else a map of both features."""
    for (along, across), values in (grids, means.T), (grids[::-1], means):
        is_few = across.cells.is_category and len(across.values) <= len(PALETTE)
        if is_few and not along.cells.is_category:
            names = [label_text(across.cells.labels[at], 24) for at in across.cells.label_of]
            ax = _curves(ax, along, list(zip(names, values, strict=True)), None, label, max_display)
            plots.legend(ax, names, shorten(across.cells.name, 24))
            return ax
    # Names of levels are easier to read down the side.
    if grids[0].cells.is_category and not grids[1].cells.is_category:
        grids, means = grids[::-1], means.T
    return _map(ax, grids, means, label, max_display)


def _map(ax: Axes, grids: list[FeatureGrid], means: Floats, label: str, max_display: int) -> Axes:
    ax = axes(ax, (7.6, 5.4))
    rulers = [Ruler(grid.cells, grid.row_cells, max_display) for grid in grids]
    (xs, columns), (ys, lines) = map(_tiles, rulers, grids)
    padded = np.pad(means, (0, 1), constant_values=np.nan)
    mesh = ax.pcolormesh(xs, ys, padded[np.ix_(columns, lines)].T, cmap="viridis")
    bar = ax.figure.colorbar(mesh, ax=ax, aspect=30, pad=0.02)
    bar.set_label(wrap(label, 50), **PLAIN)
    bar.outline.set_visible(False)
    rows = plots.some_rows(len(grids[0].row_cells.numbers), _MOST_ROW_DOTS)
    dots = [
        ruler.scatter(grid.row_cells.take(rows), seed)
        for seed, (ruler, grid) in enumerate(zip(rulers, grids, strict=True))
    ]
    ax.scatter(*dots, s=4, color="white", alpha=0.55, linewidths=0)
    ax.set_title("Dots are rows of the data", loc="left", size="medium", color=INK)
    for ruler, axis in zip(rulers, [ax.xaxis, ax.yaxis], strict=True):
        ruler.dress(axis)
    ax.set(xlim=xs[[0, -1]], ylim=ys[[-1, 0]] if grids[1].cells.is_category else ys[[0, -1]])
    return ax


def _tiles(ruler: Ruler, grid: FeatureGrid) -> tuple[Floats, list[int]]:
    """Return the edges of a map's tiles along one axis, and the point of each; -1 for a gap."""
    places, firsts = np.unique(ruler.place(grid.cells), return_index=True)
    on_line = grid.cells.label_of[firsts] < 0
    edges: list[float] = []
    points: list[int] = firsts[on_line].tolist()
    if len(numbers := places[on_line]):
        halves = np.diff(numbers) / 2
        ends = np.minimum(halves[[0, -1]] if len(halves) else np.inf, [0.45 * ruler.spacing] * 2)
        edges = [numbers[0] - ends[0], *(numbers[:-1] + halves), numbers[-1] + ends[1]]
    apart = ~on_line & ~np.isnan(places)
    for place, point in zip(places[apart], firsts[apart].tolist(), strict=True):
        points += [-1, point] if edges else [point]
        edges += [place - 0.47 * ruler.spacing, place + 0.47 * ruler.spacing]
    return np.array(edges), points
