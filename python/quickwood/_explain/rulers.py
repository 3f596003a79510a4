"""Puts a column on an axis of a plot, with its own values as the ticks."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from quickwood._explain import plots
from quickwood._explain.cells import SECONDS_A_DAY, ColumnCells
from quickwood._explain.plots import INK, PLAIN
from quickwood._explain.spelling import MISSING_WORD, counted, shorten, spell_times
from quickwood._optional import import_extra
from quickwood._types import Array, Axes, Floats

_MOST_LABELS_BESIDE_NUMBERS = 4
_LABEL_SPACING = 0.16
"""How far apart labels stand beyond the end of a number line, as a share of its length."""
_SECONDS = {"years": 31_557_600, "days": SECONDS_A_DAY, "hours": 3600, "minutes": 60, "seconds": 1}
_TICK_UNITS = ("Y", "M", "D", "m", "s", "ms", "us")


def label_text(label: object, most: int) -> str:
    """Return a level, or None for a missing value, as the text of a tick."""
    return f"({MISSING_WORD})" if label is None else shorten(str(label), most)


class Ruler:
    """A number line that spans some cells, followed by a place for each of their labels."""

    def __init__(self, cells: ColumnCells, rows: ColumnCells, max_display: int) -> None:
        """Of many labels, it keeps those that are commonest among ``rows``."""
        check_scalar(max_display, "max_display", Integral, min_val=1)
        numbers, counts = cells.on_line(), rows.label_counts()
        self._name, self._kind, self._are_whole = cells.name, cells.kind, not (numbers % 1).any()
        self.ends = (float(numbers.min()), float(numbers.max())) if len(numbers) else None
        labels = sorted(cells.label_counts(), key=lambda label: label is None)
        room = max_display if self.ends is None else _MOST_LABELS_BESIDE_NUMBERS
        kept = set(sorted(labels, key=lambda label: -counts.get(label, 0))[:room])
        self._n_labels = len(labels)
        low, high = self.ends or (0.0, 0.0)
        self.spacing = _LABEL_SPACING * (high - low) or max(1.0, 1e-9 * abs(high))
        shown = (label for label in labels if label in kept)
        self.places = {label: high + self.spacing * at for at, label in enumerate(shown, 1)}

    def place(self, cells: ColumnCells) -> Floats:
        """Return where each cell lies: NaN if it is beyond the line, or its label has no place."""
        low, high = self.ends or (np.inf, np.inf)
        is_beyond = (cells.label_of < 0) & ((cells.numbers < low) | (cells.numbers > high))
        return np.where(is_beyond, np.nan, cells.placed(self.places))

    def scatter(self, cells: ColumnCells, seed: int = 0) -> Floats:
        """As ``place``, but cells that share a label are spread out a little."""
        offsets = np.random.default_rng(seed).uniform(-0.3, 0.3, len(cells.numbers))
        return self.place(cells) + offsets * self.spacing * (cells.label_of >= 0)

    def dress(self, axis: Axes) -> None:
        """Set the ticks and the label of a Matplotlib axis."""
        ticks, texts, unit = self._ticks(*self.ends) if self.ends else ([], [], "")
        longest = 24 if self.ends is None else 10
        texts += [label_text(label, longest) for label in self.places]
        # Names of levels need more room side by side than they have.
        is_crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts), default=0) > 80
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axis.set_ticks([*ticks, *self.places.values()], texts, **PLAIN, **slant)
        if len(self.places) < self._n_labels:
            noun = "levels" if self.ends is None else "marks"
            unit += f" (the {len(self.places)} commonest of {self._n_labels:,} {noun})"
        axis.set_label_text(shorten(self._name, 40) + unit, **PLAIN)

    def _ticks(self, low: float, high: float) -> tuple[list[float], list[str], str]:
        """Return round places on the number line, their texts, and words for the unit."""
        most = 6 - len(self.places) // 2
        if self._kind.endswith("times"):
            dates = import_extra("matplotlib.dates", "plot")
            ticks = np.array([low])
            if high - low > 1 / SECONDS_A_DAY:
                locator = dates.AutoDateLocator(minticks=2, maxticks=most + 1, tz="UTC")
                ticks = _within(locator.tick_values(*dates.num2date([low, high], "UTC")), low, high)
            times = np.round(ticks * SECONDS_A_DAY * 1e3).astype("M8[ms]")
            units = _TICK_UNITS[2 * (len(ticks) == 1) :]
            texts = [text.replace(" ", "\n") for text in spell_times(times, units)]
            return ticks.tolist(), texts, " (UTC)" * (self._kind == "zoned times")
        size, unit = 1, ""
        if self._kind == "durations":
            longest = max(abs(low), abs(high))
            name = next((name for name in _SECONDS if longest >= 3 * _SECONDS[name]), "seconds")
            size, unit = _SECONDS[name], f" ({name})"
        locator = import_extra("matplotlib.ticker", "plot").MaxNLocator(
            most + 1, steps=[1, 2, 5, 10], integer=self._are_whole and size == 1
        )
        ticks = _within(locator.tick_values(low / size, high / size), low / size, high / size)
        # Years read better without a comma.
        comma = "," * bool(np.abs(ticks).max() >= 1e4)
        return (ticks * size).tolist(), [f"{tick + 0.0:{comma}.12g}" for tick in ticks], unit

    def show_distribution(self, ax: Axes, rows: ColumnCells) -> None:
        """Draw how many ``rows`` lie where, as low grey bars along the horizontal axis."""
        places, counts = self.place(rows), rows.label_counts()
        centres, widths = list(self.places.values()), [0.3 * self.spacing] * len(self.places)
        heights = [counts.get(label, 0) for label in self.places]
        if self.ends is not None:
            (low, high), numbers = self.ends, places[(rows.label_of < 0) & ~np.isnan(places)]
            width = (high - low) / 40 or 0.3 * self.spacing
            # Bins of whole numbers must be a whole number wide, or their counts would ripple.
            step = np.ceil(width) if self._are_whole and self._kind == "numbers" else width
            bins = np.bincount(np.floor((numbers - low) / step + 0.5).astype(np.intp))
            centres += (low + step * np.arange(len(bins))).tolist()
            widths += [min(step, 2 * width)] * len(bins)
            heights += bins.tolist()
        ax.autoscale_view()
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom - 0.16 * (top - bottom), top)
        scaled = 0.12 * np.divide(heights, max([*heights, 1]))
        where = {"transform": ax.get_xaxis_transform(), "zorder": 0.6}
        ax.bar(centres, scaled, widths, color="#d4d4d4", linewidth=0, **where)


def _within(ticks: Sequence[float], low: float, high: float) -> Floats:
    slack = 0.02 * (high - low)
    kept = [tick for tick in ticks if low - slack <= tick <= high + slack]
    return np.array(kept if kept and low < high else sorted({low, high}))


def level_lines(
    ax: Axes, cells: ColumnCells, effects: Floats, rows: ColumnCells, label: str, max_display: int
) -> tuple[Axes, Array]:
    """Return axes with a line for each level that ``cells`` hold, and the line of each cell.

    Levels are ranked by the mean of their ``effects``, unless they have an order of their own. If
    there are too many, the commonest, the highest and the lowest get a line, and all others share
    the last. The right margin says how many ``rows`` have each.
    """
    check_scalar(max_display, "max_display", Integral, min_val=1)
    used, level_of = np.unique(cells.label_of, return_inverse=True)
    means = np.bincount(level_of, effects) / np.bincount(level_of)
    counts = rows.label_counts()
    sizes = np.array([counts.get(cells.labels[at], 0) for at in used.tolist()])
    shown = by_effect = np.argsort(-means, kind="stable")
    if len(used) > max_display:
        in_turn = np.column_stack([np.argsort(-sizes, kind="stable"), by_effect, by_effect[::-1]])
        kept = list(dict.fromkeys(in_turn.ravel().tolist()))[:max_display]
        shown = by_effect[np.isin(by_effect, kept)]
    if cells.kind == "ordered categories":
        places = np.empty(len(used))
        places[level_of] = cells.numbers
        shown = shown[np.argsort(places[shown], kind="stable")]
    texts = [label_text(cells.labels[at], 30) for at in used[shown].tolist()]
    totals, title = sizes[shown].tolist(), shorten(cells.name, 40)
    if others := len(used) - len(shown):
        texts.append(counted(others, "other level"))
        totals.append(int(sizes.sum()) - sum(totals))
        title += f"\nThe commonest, highest and lowest of {len(used):,} levels"
    ax = plots.lines(ax, texts, label)
    ax.set_title(title, loc="left", size="medium", color=INK, **PLAIN)
    margin = ax.secondary_yaxis("right")
    margin.set_ticks(range(len(texts)), [counted(total, "row") for total in totals], size="small")
    margin.tick_params(length=0, labelcolor="#777777")
    margin.spines["right"].set_visible(False)
    line_of = np.full(len(used), len(shown))
    line_of[shown] = np.arange(len(shown))
    return ax, line_of[level_of]
