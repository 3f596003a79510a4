"""Reads the manual's pages, so that tests can hold the product to what they say."""

import re
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def python_blocks(page):
    fenced = _FENCED.findall(page.read_text(encoding="utf-8"))
    return [code for language, code in fenced if language == "python"]


def prose(page):
    """The text of a page without its blocks of code."""
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def table(page, first_heading):
    """The rows of the page's table that starts with this heading, as dicts by heading."""
    runs = groupby(prose(ROOT / page).splitlines(), lambda line: line.startswith("|"))
    for lines in (lines for is_table, lines in runs if is_table):
        headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        if headings[0] == first_heading:
            return [dict(zip(headings, row, strict=True)) for row in rows]
    raise LookupError(f"{page} has no table that starts with {first_heading!r}")


def names_in(text):
    """The words that are set as code."""
    return re.findall(r"`([^`]+)`", text)
