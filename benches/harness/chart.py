"""Draws a table of ratios."""

from pathlib import Path
from statistics import geometric_mean

from harness.report import Ratios


def draw(ratios: Ratios, title: str, path: Path) -> None:
    """One panel per call, with a bar per workload and the peer that it is compared with."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.3 + 0.26 * len(ratios.rows)), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, call, colour in zip(panels, ("fit", "predict"), ("#2e7d5b", "#3b6ea5"), strict=True):
        times, peers = zip(*(row[call] for row in ratios.rows.values()), strict=True)
        bars = axes.barh(list(ratios.rows), times, color=colour, height=0.68)
        labels = [f"{ratio:.1f}x {peer}" for ratio, peer in zip(times, peers, strict=True)]
        axes.bar_label(bars, labels, padding=4, fontsize=9)
        axes.axvline(1, color="white", linewidth=1)
        axes.set(xlim=(0, 1.4 * max(times)), xticks=[], ylim=(len(times) - 0.4, -0.6))
        axes.set_title(f"{call}: {geometric_mean(times):.1f}x as a geometric mean", loc="left")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    figure.savefig(path, dpi=110)
