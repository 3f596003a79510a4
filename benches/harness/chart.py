"""Draws a table of ratios, and the pictures of the automatic forest."""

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


MODELS = {
    "forest": ("RandomForest", "#8a8a8a"),
    "sigmoid": ("CalibratedClassifierCV, sigmoid", "#d08a2e"),
    "isotonic": ("CalibratedClassifierCV, isotonic", "#3b6ea5"),
    "automatic": ("AutoForest", "#2e7d5b"),
}


def draw_reliability(curves: dict[str, dict], path: Path) -> None:
    """One panel per table, with each model's claimed probabilities against their rates."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True)
    for axes, (table, by_model) in zip(panels, curves.items(), strict=True):
        axes.axline((0, 0), slope=1, color="black", linewidth=0.6)
        for name, (label, colour) in MODELS.items():
            width = 2.2 if name == "automatic" else 1.1
            axes.plot(*by_model[name][:2], ".-", color=colour, label=label, linewidth=width)
        axes.set(title=table, xlabel="Predicted probability")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Share that came true")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=100)


def draw_forecast(series: dict, path: Path) -> None:
    """Four measured series, each with the forecasts in the other columns of its frame."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    for axes, (title, frame) in zip(figure.subplots(2, 2).flat, series.items(), strict=True):
        axes.plot(frame["measured"], color="black", linewidth=0.6, label="Measured")
        for name in frame.columns[1:]:
            label, colour = MODELS[name]
            axes.plot(frame[name], color=colour, linewidth=1.1, label=f"{label}Regressor")
        axes.set_title(title, fontsize=10, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    legend = axes.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
