"""Turns the splits of a tree, which test encoded columns, into conditions on the user's columns."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from quickwood._core import Forest
from quickwood._encoding import encoding_steps, step_width
from quickwood._explain.grid import Blocks, among_gaps, companion_position
from quickwood._explain.spelling import MISSING_WORD
from quickwood._explain.thresholds import comparisons
from quickwood._input.codes import UnseenPolicy
from quickwood._input.columns import Labels
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.layout import TableLayout
from quickwood._input.levels import MISSING, UNSEEN
from quickwood._types import Array


class Cases(NamedTuple):
    """What a feature can be, other than a plain number or time: missing, unseen, or a level."""

    words: dict[int, str]
    """The cases that are no named level, by position."""
    levels: list[str]
    encoded: Mapping[int, Array]
    """For each of the feature's encoded columns, what the tree sees of each case."""
    has_number: Array
    """Whether a case is a numeral or a time, which a comparison describes."""
    has_any_number: Array
    """Whether it stands for many of those, and so can pass a comparison on either side."""


class Side(NamedTuple):
    """One side of a split."""

    text: str
    cases: Array
    """Which cases of the feature can come this way."""


class Translator:
    """Describes the splits of one tree."""

    def __init__(
        self, tree: Forest, layout: TableLayout, most_levels: int | None, digits: int | None
    ) -> None:
        """``digits`` rounds the fractions among the thresholds, which are otherwise exact."""
        self._tree, self._layout, self._names = tree, layout, layout.names()
        self._most_levels, self._digits = most_levels, digits
        steps = encoding_steps(tree)
        self._steps = [step for step in steps for _ in range(step_width(step))]
        self._cases: dict[int, Cases] = {}

    def feature(self, column: int) -> int:
        """Return the column of X that an encoded column is made from."""
        return self._steps[column]["source"]

    def sides(
        self, column: int, threshold: float, missing_left: bool, arriving: Array | None
    ) -> list[Side]:
        """Describe both sides of a split. ``arriving`` says which cases reach it; None is all."""
        step, feature = self._steps[column], self.feature(column)
        field, name = self._layout.schema.get(feature, NUMBERS), quote(self._names[feature])
        if (cases := self._cases.get(feature)) is None:
            cases = self._cases[feature] = self._list_cases(feature, field)
        values = cases.encoded.get(column, np.array([np.nan]))
        goes_left = np.where(np.isnan(values), missing_left, values <= np.float32(threshold))
        arriving = np.ones(len(values), bool) if arriving is None else arriving
        compares = step["kind"] != "levels" and not field.kind.endswith("categories")
        compared = comparisons(step, field, threshold, self._digits) if compares else ["", ""]
        sides = []
        for comparison, takes in zip(compared, [goes_left, ~goes_left], strict=True):
            if compares:
                takes = np.where(cases.has_any_number, bool(comparison), takes)
            listed = arriving & takes & ~(cases.has_number & compares)
            tests = [comparison, *self._memberships(cases, listed, bool(field.order))]
            text = " or ".join(filter(None, tests))
            # "is" serves only where a word comes first: "city is missing".
            is_word = not comparison and not text.startswith("in {")
            text = f"{name} {'is ' * is_word}{text}" if text else f"{name} in {{}}"
            sides.append(Side(text, arriving & takes))
        return sides

    def _memberships(self, cases: Cases, listed: Array, is_ordered: bool) -> Iterator[str]:
        places = np.flatnonzero(listed)
        named = places[~np.isin(places, list(cases.words))]
        if len(named):
            most = self._most_levels or len(named)
            # Saying that there is one more would take as much room as naming it.
            most += len(named) == most + 1
            shown = [cases.levels[at] for at in named[:most].tolist()]
            if len(named) > most and is_ordered and most > 1:
                shown[-1:] = ["...", cases.levels[named[-1]]]
            elif len(named) > most:
                shown.append(f"... {len(named) - most:,} more")
            yield f"in {{{', '.join(shown)}}}"
        yield from (word for at, word in cases.words.items() if listed[at])

    def _list_cases(self, feature: int, field: Field) -> Cases:
        if (levels := field.levels) is None:
            return Cases({0: MISSING_WORD}, [], {}, np.zeros(1, bool), np.zeros(1, bool))
        values, words = [*levels.values, None], {len(levels.values): MISSING_WORD}
        codes = np.append(np.arange(len(levels.values)), MISSING)
        if levels.other != UNSEEN:
            other = "a time" if field.kind.endswith("times") else "any other value"
            words = {levels.other: other} | words
        elif field.kind != "ordered categories":
            values, codes, words = (
                [*values, None],
                np.append(codes, UNSEEN),
                words | {len(codes): "unseen"},
            )
        blocks: Blocks = {feature: np.where(codes == MISSING, np.nan, codes)}
        has_number = has_any_number = np.zeros(len(codes), bool)
        if field.has_companion:
            numbers = field.convert(Labels(values), UnseenPolicy("", "ignore"))
            blocks = {feature: numbers, companion_position(self._layout, feature): codes}
        table = self._tree.encode(among_gaps(self._layout, blocks, len(codes)))
        if field.has_companion:
            has_any_number = np.isin(codes, [levels.other])
            has_number = has_any_number | ~np.isnan(table[:, feature])
        columns = (at for at, step in enumerate(self._steps) if step["source"] == feature)
        encoded = {column: table[:, column].copy() for column in columns}
        texts = [quote(str(level), ",{}") for level in values]
        return Cases(words, texts, encoded, has_number, has_any_number)


def quote(text: str, marks: str = "") -> str:
    """Return text as it is, unless it could be misread or would break the line."""
    is_plain = text.isprintable() and text == text.strip() and not set(marks) & set(text)
    return text if is_plain and not text.startswith(("'", '"', "...")) else repr(text)
