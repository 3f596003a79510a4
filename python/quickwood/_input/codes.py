"""Turns a column into the codes of its levels, and reports the values that are none of them."""

from typing import NamedTuple

import numpy as np

from quickwood._input.columns import Labels, n_rows_of
from quickwood._input.levels import MISSING, UNSEEN, Levels
from quickwood._types import Array
from quickwood._warn import warn

_VALUES_SHOWN = 3
_TELLING_ROWS = 20
"""Fewer rows than this say nothing about how a whole table was written or read."""
_FEW_RARE = 0.1
"""If rare levels held less than this share of the rows, a mostly new batch is a surprise."""


class UnseenPolicy(NamedTuple):
    """How to tell the user of the values in one column that were not seen at fit."""

    name: object
    handling: str
    """``handle_unknown``."""
    table: str = "X"
    is_sample: bool = True
    """Whether the values are rows of data, where rare levels turn up. Others may be mistyped."""

    def report(self, levels: Levels, labels: Labels, is_new: Array, outcome: str) -> None:
        """Raise, warn or stay silent about the values that ``is_new`` marks."""
        if self.handling == "ignore" or levels.rare_share is None:
            return
        counts = labels.counts() * is_new
        if not (n_rows := counts.sum()):
            return
        is_mostly_new = n_rows >= _TELLING_ROWS and 2 * n_rows > n_rows_of(labels)
        is_surprise = levels.rare_share == 0 or (is_mostly_new and levels.rare_share < _FEW_RARE)
        if is_surprise or not self.is_sample or self.handling == "error":
            self.tell([labels.values[at] for at in np.flatnonzero(counts)[:100]], outcome)

    def tell(self, values: list[object], outcome: str) -> None:
        """Name some of ``values`` in an error or a warning, unless they are to be ignored."""
        distinct = list(dict.fromkeys(map(repr, values)))
        shown = ", ".join(distinct[:_VALUES_SHOWN] + ["..."] * (len(distinct) > _VALUES_SHOWN))
        if self.handling == "error":
            raise ValueError(
                f'it holds values that were not seen at fit, and handle_unknown="error": {shown}.'
            )
        if self.handling != "ignore":
            warn(
                f"Column {self.name!r} of {self.table} holds values that were not seen at fit: "
                f'{shown}. {outcome} Set handle_unknown="ignore" if that is meant.'
            )


def category_codes(levels: Levels, labels: Labels, policy: UnseenPolicy) -> Array:
    """Return each row's code."""
    labels, codes = levels.match(labels)
    if UNSEEN in codes and levels.other == UNSEEN:
        levels.check_form(labels)
        outcome = "Those rows are predicted from the other columns."
        policy.report(levels, labels, np.equal(codes, UNSEEN), outcome)
    rows = row_codes(levels, labels, codes)
    if levels.gap is not None:
        _restore_gap(levels, rows, rows, policy)
    return rows


def ordered_places(levels: Levels, labels: Labels, policy: UnseenPolicy) -> Array:
    """Return each row's place among ordered levels."""
    labels, codes = levels.match(labels)
    places = levels.places(labels, codes)
    if UNSEEN in codes:
        levels.check_form(labels)
        # A level that its column declares, and that finds its place, is no mistake.
        is_placed = ~np.isnan(places) & labels.ordered
        outcome = f"They {'are placed by their value' if levels.direction else 'count as missing'}."
        policy.report(levels, labels, np.equal(codes, UNSEEN) & ~is_placed, outcome)
    rows = labels.spread(places, np.nan)
    if levels.gap is not None:
        _restore_gap(levels, row_codes(levels, labels, codes), rows, policy)
    return rows


def row_codes(levels: Levels, labels: Labels, codes: list[int]) -> Array:
    """Return the code of each row, given that of each value."""
    found = np.array(codes, dtype=np.int32)
    if levels.other != UNSEEN:
        found[found == UNSEEN] = levels.other
    return labels.spread(found, MISSING)


def _restore_gap(levels: Levels, codes: Array, rows: Array, policy: UnseenPolicy) -> None:
    """Undo it in ``rows`` if pandas has read a level such as "NA" as missing, or else refuse."""
    missing, gap = codes == MISSING, levels.values.index(levels.gap)
    if not (n_missing := np.count_nonzero(missing)):
        return
    if levels.most_missing == 0:
        outcome = f"They are taken for the level {levels.gap!r}, which pandas reads as missing."
        policy.tell([None], outcome)
        rows[missing] = gap
    elif (
        policy.handling != "ignore"
        and max(_TELLING_ROWS, levels.most_missing * len(codes)) <= n_missing < len(codes)
        and gap not in codes
    ):
        raise ValueError(
            f"it lacks the level {levels.gap!r} and has far more missing values than at fit, as "
            "when pandas reads that text as missing. Read files with keep_default_na=False and "
            'na_values="", or set handle_unknown="ignore" if the values are missing indeed.'
        )
