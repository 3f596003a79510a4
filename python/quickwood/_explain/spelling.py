"""How values are written in pictures and in printed trees."""

import datetime as dt
import textwrap

import numpy as np

from quickwood._input.columns import TIME_UNITS, coarsest_unit, is_null
from quickwood._input.values import as_level
from quickwood._types import Array, Cell

MISSING_WORD = "missing"


def spell(cell: Cell) -> str:
    """Return a value as a person would write it. Fractions are rounded to four digits or so."""
    if is_null(cell):
        return MISSING_WORD
    if isinstance(cell, dt.date | np.datetime64):
        text = str(as_level(cell))
        return spell_times(np.array([text.rstrip("Z")], "M8[us]"))[0] + " UTC" * text.endswith("Z")
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return spell_duration(np.timedelta64(cell))
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if 1e3 <= abs(float(cell)) < 1e12 else f"{cell:.4g}"
    return str(cell)


def spell_times(times: Array, units: tuple[str, ...] = TIME_UNITS) -> list[str]:
    """Return times in the first of ``units`` that is exact for all, so that dates have no hour."""
    unit = coarsest_unit(times, units)
    return [text.replace("T", " ") for text in np.datetime_as_string(times.astype(f"M8[{unit}]"))]


def spell_duration(duration: np.timedelta64) -> str:
    """Return a duration such as "3 days" or "1 day 02:30"."""
    if duration < np.timedelta64(0, "D"):
        return f"-{spell_duration(-duration)}"
    days, rest = divmod(duration, np.timedelta64(1, "D"))
    clock = spell_times(np.datetime64(0, "D") + np.array([rest]), TIME_UNITS[1:])[0].split()[1]
    whole = f"{days} {'day' if days == 1 else 'days'}"
    return clock if not days else f"{whole} {clock}" if rest else whole


def spell_share(share: float) -> str:
    """Return a percentage that leaves two digits for the rest, so that a rare class shows."""
    rest = 1 - share
    places = max(0, -1 - int(np.floor(np.log10(rest) + 1e-9))) if rest > 1e-12 else 0
    return f"{share:.{places}%}"


def number_format(largest: float) -> str:
    """Return a format that gives ``largest`` three digits, and smaller numbers the same places."""
    if not 1e-5 < largest < 1e12:
        return ".3g"
    return f"z,.{max(0, 2 - int(np.floor(np.log10(largest))))}f"


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def shorten(text: str, most: int) -> str:
    """Return one line of ``most`` characters. It keeps both ends, as long names differ in one."""
    text = " ".join(text.expandtabs(1).splitlines())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def wrap(text: str, width: int) -> str:
    """Return ``text`` in lines of ``width`` characters. Matplotlib would take a $ for a formula."""
    return "\n".join(
        textwrap.fill(line, width, break_on_hyphens=False) for line in text.splitlines()
    )
