"""The levels of a category, and which of them a later value is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, count, pairwise, repeat
from typing import cast

import numpy as np

from quickwood._input.columns import Labels, n_rows_of
from quickwood._input.text import GAPS, reading
from quickwood._input.values import Level, as_levels
from quickwood._types import Array

MISSING, UNSEEN = -1, -2
_AMBIGUOUS = -3
_BLANKS = (None, "")
"""Readers of CSV disagree on which of these an empty cell is."""

_FREQUENT_ROWS = (5, 20)
"""A level is frequent with a twentieth of the rows, but needs no fewer and no more than these."""
_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_ROWS = 50
"""A shorter column may simply list its levels."""


@dataclass(frozen=True)
class Levels:
    """What a fit learned of a category. Its members are plain values, so that they can be saved."""

    values: list[Level | None] = field(default_factory=list)
    """The core knows each by its position here. In an identifier, None stands for all others."""
    rare_share: float | None = 0.0
    """The share of the rows that held a level which was not frequent. None for an identifier."""
    are_numbers: bool = False
    """Whether all are numbers, those that an identifier leaves out too."""
    gap: str | None = None
    """A level like "NA", which pandas reads from a file as a missing value."""
    most_missing: float = 0.0
    """A greater share of missing values suggests that it has done so. 0 if there were none."""
    exact_only: bool = False
    """Set in a model from format 1, in which a value matches only a level that it equals."""

    @cached_property
    def _code_of(self) -> dict[object, int]:
        code_of = dict(zip(self.values, count()))
        return code_of | dict.fromkeys(_BLANKS, MISSING)

    @cached_property
    def other(self) -> int:
        """The code of a value that is no level."""
        return self.values.index(None) if None in self.values else UNSEEN

    @cached_property
    def _code_by_reading(self) -> dict[object, int]:
        return _by_reading(enumerate(self.values))

    @cached_property
    def _forms(self) -> set[str]:
        return _forms(chain(self.values, () if self.exact_only else self._code_by_reading))

    def known(self) -> list[Level]:
        """Return the levels that are stored."""
        return [level for level in self.values if level is not None]

    def spell_truths(self) -> bool:
        """Tell whether a level is text that a reader of files would turn into a boolean."""
        codes = (self._code_by_reading.get(truth, UNSEEN) for truth in ("true", "false"))
        return any(code >= 0 and isinstance(self.values[code], str) for code in codes)

    def match(self, labels: Labels) -> tuple[Labels, list[int]]:
        """Return the same rows, and each value's code: a level's, ``MISSING`` or ``UNSEEN``."""
        find = self._code_of.get
        codes = list(map(find, labels.values, repeat(UNSEEN)))
        if UNSEEN not in codes:
            return labels, codes
        # Only now is it worth asking how else a value may be spelled.
        labels = labels if labels.ordered else labels.used()
        levels = as_levels(labels.values)
        if self.exact_only:
            return labels, list(map(find, levels, repeat(UNSEEN)))
        return labels, [self._nearest(v) if (code := find(v)) is None else code for v in levels]

    def _nearest(self, level: object) -> int:
        """Return the code of the only level that reads the same."""
        table = self._code_by_reading
        code = table.get(_reading(level), UNSEEN) if table else UNSEEN
        if code >= 0:
            return code
        if isinstance(level, str):
            return MISSING if level.strip() in GAPS else UNSEEN
        if code == _AMBIGUOUS:
            alike = [v for v in self.known() if _reading(level) in _readings(v)]
            raise ValueError(
                f"{level!r} could be any of the levels {alike}. Read the column as "
                "text, which keeps them apart."
            )
        return UNSEEN

    def check_form(self, labels: Labels) -> None:
        """Raise if the column has turned from text to numbers or bytes, or the like."""
        if self.other != UNSEEN:
            return
        levels = [level for level in as_levels(labels.used().values) if level not in _BLANKS]
        if not levels or not self.values or not _forms(levels).isdisjoint(self._forms):
            return
        if self.exact_only or _forms(map(_reading, levels)).isdisjoint(self._forms):
            before, now = min(_forms(self.values)), min(_forms(levels))
            raise ValueError(f"its levels were {before} at fit, but it now holds {now}.")

    @cached_property
    def direction(self) -> int:
        """1 or -1 if the levels are numbers that rise or fall, and otherwise 0."""
        if not self.are_numbers or self.exact_only:
            return 0
        values = cast(list[float], self.values)
        steps = {1 if first < second else -1 for first, second in pairwise(values)}
        return 1 if not steps else steps.pop() if len(steps) == 1 else 0

    def places(self, labels: Labels, codes: list[int]) -> Array:
        """Return each value's place among ordered levels, or NaN.

        A new level lies halfway between its neighbours: by its value if the levels are numbers in
        order, and otherwise by the order that ``labels`` declares, if that contains theirs.
        """
        places = np.array(codes, np.float64)
        (new,), (known,) = np.nonzero(places == UNSEEN), np.nonzero(places >= 0)
        places[places < 0] = np.nan
        if not len(new) or self.exact_only:
            return places
        if self.direction:
            ends = self.direction * np.array(self.values, dtype=object)
            levels = as_levels([labels.values[at] for at in new.tolist()])
            for at, level in zip(new, levels, strict=True):
                if isinstance(number := _reading(level), int | float):
                    places[at] = ends.searchsorted(self.direction * number) - 0.5
        elif labels.ordered and places[known].tolist() == list(range(len(self.values))):
            places[new] = known.searchsorted(new) - 0.5
        return places


def learn_levels(labels: Labels, *, is_identifier: bool = False) -> Levels:
    """Return the levels of a column: sorted, or as declared if they have an order.

    ``is_identifier`` says that the column is known to be one.
    """
    rows, n_rows = _rows_by_level(labels if labels.ordered else labels.used()), n_rows_of(labels)
    sizes, values = np.fromiter(rows.values(), np.intp, len(rows)), list(rows)
    is_identifier = not labels.ordered and (is_identifier or _are_mostly_unique(sizes))
    if is_identifier:
        values = list(compress(values, sizes > 1))
    if not labels.ordered:
        values.sort(key=None if len(set(map(type, values))) == 1 else _by_type)
    rare = sizes[sizes < np.clip(n_rows / 20, *_FREQUENT_ROWS)]
    levels = Levels(
        values + [None] * is_identifier,
        rare_share=None if is_identifier else int(rare.sum()) / n_rows if rows else 1.0,
        are_numbers=_forms(rows) == {"numbers"},
    )
    if not (gaps := sorted(GAPS.intersection(values))):
        return levels
    gap, n_missing = max(gaps, key=rows.__getitem__), n_rows - int(sizes.sum())
    return replace(levels, gap=gap, most_missing=n_missing and (n_missing + rows[gap] / 2) / n_rows)


def _are_mostly_unique(sizes: Array) -> bool:
    """The commonest level is left out of the count, since it may be a word for "unknown"."""
    n_once = np.count_nonzero(sizes == 1)
    return bool(
        n_once >= _IDENTIFIER_ROWS and n_once > _IDENTIFIER_SHARE * (sizes.sum() - sizes.max())
    )


def _rows_by_level(labels: Labels) -> dict[Level | None, int]:
    levels, counts = as_levels(labels.values), labels.counts().tolist()
    if names := _one_name_each(levels):
        levels = list(map(names.get, levels, levels))
    rows = dict(zip(levels, counts, strict=True))
    if len(rows) < len(levels):
        rows = dict.fromkeys(rows, 0)
        for level, n_rows in zip(levels, counts, strict=True):
            rows[level] += n_rows
    for blank in _BLANKS:
        rows.pop(blank, None)
    return rows


def unite(parts: Sequence[Levels]) -> tuple[Levels, list[list[int]]]:
    """Return the levels of all ``parts``, the first one's first, and each part's new codes."""
    exact_only = any(part.exact_only for part in parts)
    names = {} if exact_only else _one_name_each([v for part in parts for v in part.values])
    code_of: dict[Level | None, int] = {}
    codes = [
        [code_of.setdefault(names.get(level, level), len(code_of)) for level in part.values]
        for part in parts
    ]
    filled = [part for part in parts if part.values] or parts
    gaps, shares = {part.gap for part in filled}, [part.rare_share for part in filled]
    united = Levels(
        list(code_of),
        rare_share=None if None in shares else max(share or 0.0 for share in shares),
        are_numbers=all(part.are_numbers for part in filled),
        gap=gaps.pop() if len(gaps) == 1 else None,
        most_missing=max(part.most_missing for part in filled),
        exact_only=exact_only,
    )
    return united, codes


def extend(earlier: Levels, later: Levels) -> Levels:
    """Return ``earlier``, with the levels of ``later`` that are new to it added at the end."""
    labels, codes = earlier.match(Labels(later.known()))
    matched = {level for level, code in zip(labels.values, codes, strict=True) if code >= 0}
    new = [level for level in later.values if level not in matched]
    united, _ = unite([earlier, replace(later, values=new)])
    return united


def _one_name_each(levels: Sequence[object]) -> dict[object, str]:
    """Return the text of each number that is also there as a numeral.

    ``read_csv`` guesses a type for each chunk of a long file, and so makes both 1 and "1".
    """
    kinds = set(map(type, levels))
    if str not in kinds or kinds.isdisjoint({int, float, bool}):
        return {}
    texts = [level for level in dict.fromkeys(levels) if isinstance(level, str)]
    table = _by_reading(enumerate(texts))
    numbers = (level for level in levels if isinstance(level, int | float))
    found = {number: table.get(_reading(number), UNSEEN) for number in numbers}
    return {number: texts[code] for number, code in found.items() if code >= 0}


def _by_reading(levels: Iterable[tuple[int, Level | None]]) -> dict[object, int]:
    table: dict[object, int] = {}
    for code, level in levels:
        for key in () if level is None else _readings(level):
            table[key] = code if table.get(key, code) == code else _AMBIGUOUS
    return table


def _reading(level: object) -> object:
    key = reading(str(level)) if isinstance(level, str | bool) else level
    # Parsers and casts of decimals disagree on a fraction's last digits.
    return float(f"{key:.14g}") if isinstance(key, float) and key % 1 else key


def _readings(level: Level) -> Iterator[object]:
    """Yield a level's reading, and that of a fraction's float32 copy or float64 original."""
    yield (key := _reading(level))
    if isinstance(key, float) and abs(key) < 2**20 and key % 1:
        single = np.float32(key)
        if single % 1:
            yield (copy := _reading(float(single)))
            if copy == key:
                yield float(str(single))


def _by_type(level: Level | None) -> tuple[bool, bool, Level | None]:
    return isinstance(level, bytes), isinstance(level, str), level


def _forms(levels: Iterable[object]) -> set[str]:
    """Return which of text, bytes and numbers there are."""
    return {
        "text" if issubclass(kind, str) else "bytes" if issubclass(kind, bytes) else "numbers"
        for kind in set(map(type, levels)) - {type(None)}
    }
