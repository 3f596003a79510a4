"""The picture of a grid search."""

from numbers import Real

import numpy as np

from quickwood._types import Axes, Floats, Parameters

_MOST_LINES = 8


def plot_search(ax: Axes, settings: list[Parameters], scores: Floats, scoring: str) -> Axes:
    """Draw one parameter along the axis and a line for each value of another.

    They are the two with the most values, or else the most effect on the best score. Each point is
    the best over the other parameters.
    """
    columns = {name: [_spell(setting[name]) for setting in settings] for name in settings[0]}
    levels = {name: _levels([setting[name] for setting in settings]) for name in columns}

    def best(**chosen: str) -> float:
        rows = np.all([np.array(columns[name]) == level for name, level in chosen.items()], axis=0)
        return float(np.fmax.reduce(scores[rows], initial=np.nan))

    def interest(name: str) -> tuple[int, float]:
        tops = [best(**{name: level}) for level in levels[name]]
        return len(tops), float(np.nanmax(tops) - np.nanmin(tops))

    varied = sorted((name for name in columns if len(levels[name]) > 1), key=interest, reverse=True)
    winner, shown = int(np.nanargmax(scores)), varied[:2]
    place = 0
    if shown:
        across, ticks = shown[0], levels[shown[0]]
        place = ticks.index(columns[across][winner])
        lines: list[dict[str, str]] = [{}]
        if len(shown) > 1:
            lines = [{shown[1]: level} for level in levels[shown[1]]]
            kept = sorted(lines, key=lambda line: np.nan_to_num(-best(**line), nan=np.inf))
            lines = [line for line in lines if line in kept[:_MOST_LINES]]
        for line in lines:
            heights = [best(**line, **{across: tick}) for tick in ticks]
            ax.plot(heights, marker="o", markersize=4, label=next(iter(line.values()), None))
        if len(shown) > 1:
            ax.legend(title=shown[1], frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        ax.set_xticks(range(len(ticks)), ticks, parse_math=False, rotation=45 * (len(ticks) > 12))
        rest = "\n(each point is the best over the other parameters)" if varied[2:] else ""
        ax.set_xlabel(across + rest)
    ax.scatter([place], [scores[winner]], s=170, facecolor="none", edgecolor="black", zorder=3)
    setting = ", ".join(f"{name}={columns[name][winner]}" for name in varied)
    title = f"Best of {len(settings)} settings: {scores[winner]:.4g}\n{setting}".strip()
    ax.set_title(title, loc="left", fontsize="medium", parse_math=False, wrap=True)
    ax.set_ylabel(f"Out-of-bag {scoring}", parse_math=False)
    ax.grid(axis="y", color="0.92")
    return ax


def _spell(value: object) -> str:
    # 1.0 is a share and 1 a count, so a float keeps its point.
    return str(float(f"{value:.4g}")) if isinstance(value, float | np.floating) else str(value)


def _levels(values: list[object]) -> list[str]:
    """Return the distinct values as text: numbers rising, then the others as they come."""
    order = sorted(values, key=lambda value: float(value) if isinstance(value, Real) else np.inf)
    return list(dict.fromkeys(map(_spell, order)))
