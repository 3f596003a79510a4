"""What a piece of text spells: a gap, a number or a time."""

import math
import re
import unicodedata
from typing import Literal, NamedTuple

import numpy as np

GAPS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaT"}
    | {"NaN", "nan", "-NaN", "-nan", "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
"""How files spell a missing value. pandas reads these as NaN, and polars leaves them as text."""

_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO = re.compile(
    rf"(?P<day>\d{{4}}-\d\d(?:-\d\d)?)|(?P<clock>{_CLOCK})"
    rf"|(?P<moment>\d{{4}}-\d\d-\d\d[T ]{_CLOCK}) ?(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?",
    re.ASCII,
)

_INVISIBLE = " \0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
_ZERO_DECIMAL = re.compile(r"(?<![\d.])(\d+)\.0(?![\d.])")


class IsoTime(NamedTuple):
    """A date, a date and time, or a time of day, as ISO 8601 writes them."""

    kind: Literal["times", "zoned times", "durations"]
    local: str
    """As NumPy reads it. A time of day lies on the first day of 1970."""
    offset: int = 0
    """The minutes by which its zone is ahead of UTC."""


def parse_number(text: str | bytes) -> int | float | None:
    """Return the number that ``text`` spells: NaN for a gap, and None if it is neither."""
    text = (text.decode("latin-1") if isinstance(text, bytes) else text).strip()
    if text in GAPS:
        return math.nan
    # Python reads "2020_01" as a number, which people do not mean.
    if "_" in text:
        return None
    try:
        number = float(text)
    except ValueError:
        return None
    if math.isinf(number) and text[-1].isdigit() and not text.lstrip("+-").isdecimal():
        return None  # A code such as "12E345".
    return int(text) if 2**53 <= abs(number) < math.inf and text[1:].isdecimal() else number


def split_time(text: str) -> IsoTime | None:
    """Return the parts of text that has the shape of ISO 8601. It may still be no real date."""
    if not (parts := _ISO.fullmatch(text.strip())):
        return None
    day, clock, moment, zone = parts.groups()
    if clock:
        return IsoTime("durations", f"1970-01-01T{clock}")
    if not zone:
        return IsoTime("times", day or moment)
    minutes = 0
    if zone[0] in "+-":
        minutes = 60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0)
    return IsoTime("zoned times", moment, -minutes if zone[0] == "-" else minutes)


def parse_time(text: str) -> tuple[IsoTime, np.datetime64] | None:
    """Return the parts of an ISO 8601 time, and its instant to the microsecond."""
    if (time := split_time(text)) is None:
        return None
    try:
        return time, np.datetime64(time.local, "us") - np.timedelta64(time.offset, "m")
    except ValueError:
        return None


def reading(text: str) -> str | int | float:
    """Return what is left of ``text`` without its spelling: texts that read the same mean the same.

    That is the number of a numeral, and one form of an ISO 8601 time. Other text is trimmed,
    normalised and case-folded, and whole numbers in it lose their ".0".
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    text = text.strip().strip(_INVISIBLE).lower()
    if not text[:1].isalpha() or text.startswith("inf"):
        if (number := parse_number(text)) is not None and number == number:
            return number
        if parsed := parse_time(text.upper()):
            time, instant = parsed
            if time.kind == "durations":
                return f"{instant - np.datetime64(0, 'us')}"
            return f"{instant}{'z' if time.kind == 'zoned times' else ''}"
    return _ZERO_DECIMAL.sub(r"\1", text) if ".0" in text else text
