"""Recognises dates and numbers in local formats, which are refused rather than guessed at."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

_MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? "
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_ANY_YEAR = rf"(?:{_YEAR}|'?\d\d)"
_NTH = rf"{_DAY}(?:st|nd|rd|th|\.)?"
_CLOCK = r"\d\d?:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?(?: ?[a-z]{1,4}| ?[-+][\d:]+)?"
_DAYS = "|".join(
    [
        rf"(?:{_DAY}[-/.] ?{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.] ?{_ANY_YEAR}",
        rf"{_YEAR}[-/.:]{_DAY}[-/.:]{_DAY}|{_YEAR}[01]\d[0-3]\d",
        rf"(?:{_NTH}[-/ ]?)?{_MONTH_NAME},?[-/ ]?{_ANY_YEAR}",
        rf"{_MONTH_NAME}[-/ ]{_NTH},?[-/ ]{_ANY_YEAR}|{_YEAR}[-/ ]{_MONTH_NAME}(?:[-/ ]{_NTH})?",
        rf"{_MONTH}/{_YEAR}|{_YEAR}/{_MONTH}|{_YEAR}[- ]?(?:Q[1-4]|W\d\d)|Q[1-4][- ]{_YEAR}",
        rf"{_YEAR}年{_MONTH}月(?:{_DAY}日)?",
    ]
)
_TIME = re.compile(
    rf"(?:{_WEEKDAY})?(?:{_DAYS})(?:(?:,? at |,? |[T_:])(?:{_CLOCK}|(?:\d\d){{1,3}}Z?))?"
    rf"|(?:-?\d+ days?,? \+?)?{_CLOCK}|\d+ ?[dhm][a-z]{{0,6}}(?: \d+ ?[hms][a-z]{{0,6}}){{1,3}}",
    re.IGNORECASE,
)

_GROUPED = (
    r"\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?",
    r"\d{1,3}(?:\.\d{3})+(?:,\d+)?",
    r"\d{1,3}(?:['\N{RIGHT SINGLE QUOTATION MARK}\s]\d{3})+(?:[.,]\d+)?",
)
_AMOUNT = rf"(?:{'|'.join(_GROUPED)}|\d+(?:[.,]\d+)?|[.,]\d+)"
_SIGN = r"(?!\+\d+ \d)[-+(\N{MINUS SIGN}]?"  # "+44 207 946 000" is a telephone number.
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|Rs\.?|Rp|kr\.?)"
_NUMBER = re.compile(rf"{_SIGN}\s*{_CURRENCY}?\s*{_SIGN}{_AMOUNT}\s*(?:%|{_CURRENCY})?[-)]?")
# Most single letters end codes, such as the seat 12A, and "th" ends the name of a street.
_UNIT = r"(?!st\b|nd\b|rd\b|th\b)(?:\s[^\W\d_]|°|[^\W\d_]{2}|[KLMVWghklms]\b)[^\d\s]{0,10}[23]?"
_MEASURE = re.compile(rf"{_SIGN}{_CURRENCY}?{_AMOUNT}({_UNIT}(?: [a-z.]{{1,6}})?)")
_MOST_UNITS = 4
_LONGEST = 60
"""No longer text is a date or a number, and the patterns could be slow to find that out."""

could_be_number_or_time = re.compile(
    rf"\W*(?:{_CURRENCY}\W*)?\d|(?i:{_WEEKDAY}|Q\d|{_MONTH_NAME}\W?\d)"
).match
"""A quick test of how text begins. Every numeral, ISO time and local format passes it."""


def formatted(texts: Iterable[str]) -> list[str]:
    """Return those that are dates or numbers in some local format, like 03/04/26 or $1,234.

    Plain numerals and ISO 8601 times must have been left out.
    """
    return [text for text in _short(texts) if _TIME.fullmatch(text) or _NUMBER.fullmatch(text)]


def measures(texts: Iterable[str]) -> list[str]:
    """Return those that are numbers with one of the few commonest units, like 12 kg or 3.5K.

    Codes such as postcodes look the same, but have many endings.
    """
    found = list(filter(None, map(_MEASURE.fullmatch, _short(texts))))
    endings = Counter(sorted(match[1] for match in found))
    units = {ending for ending, _ in endings.most_common(_MOST_UNITS)}
    return [match.string for match in found if match[1] in units]


def _short(texts: Iterable[str]) -> Iterator[str]:
    return (text.strip() for text in texts if len(text) <= _LONGEST)
