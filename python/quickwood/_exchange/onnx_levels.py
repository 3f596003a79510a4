"""Finds the levels of a column in ONNX, whose tables match a value only if it is equal."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

from quickwood._exchange.onnx_graph import Graph
from quickwood._input.columns import EXACT_INTEGERS, Labels
from quickwood._input.levels import MISSING, UNSEEN, Levels
from quickwood._input.text import GAPS, parse_number, parse_time
from quickwood._types import ArrayLike

MISSING_TEXT = "<missing>"
MISSING_INTEGER = np.int64(-(2**63))
"""NumPy's NaT."""

_Key = TypeVar("_Key")
_NUMERAL = r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?[0-2]?\d?\d)? *"


def level_type(levels: Levels, name: str) -> type[np.generic]:
    """Return the type of the input that holds a category."""
    known = levels.known()
    if not levels.are_numbers and all(isinstance(v, str) and v != MISSING_TEXT for v in known):
        return np.object_
    if all(
        type(n) in (float, bool) or (type(n) is int and abs(n) <= EXACT_INTEGERS) for n in known
    ):
        return np.float64
    if all(type(n) is int and abs(n) < 2**63 for n in known):
        return np.int64
    raise ValueError(
        f"ONNX cannot express the levels of column {name!r}. They must be all text (other than "
        f"{MISSING_TEXT!r}), all float64 or all int64."
    )


def level_codes(graph: Graph, values: str, dtype: type[np.generic], levels: Levels) -> str:
    """Return the code of each value, as the core would get it."""
    if dtype is np.object_:
        return _look_up(graph, values, dtype, _text_codes(levels), levels.other)
    # A fraction may have been float32 at fit and be float64 now, or the reverse.
    singles = [np.float32(v) for v in levels.known() if type(v) is float and abs(v) < 2**20]
    twins = _matches(levels, [text for v in singles for text in (str(v), str(float(v)))])
    codes: dict[object, int] = {float(text): code for text, code in twins.items()}
    codes |= {level: code for code, level in enumerate(levels.values) if level is not None}
    missing = MISSING_INTEGER if dtype is np.int64 else np.nan
    return _look_up(graph, values, dtype, codes | {missing: MISSING}, levels.other)


def level_places(graph: Graph, values: str, dtype: type[np.generic], levels: Levels) -> str:
    """Return each value's place among ordered levels as float64, or NaN."""
    add = graph.add
    codes = level_codes(graph, values, dtype, levels)
    new: ArrayLike = np.float64("nan")
    if levels.direction:
        column, axis = add("Unsqueeze", values, np.array([1])), np.array([1])
        is_past = add(
            "Greater" if levels.direction > 0 else "Less", column, np.array(levels.values, dtype)
        )
        passed = add("ReduceSum", graph.cast(is_past, np.float64), axis, keepdims=0)
        new = add(
            "Where", add("Equal", codes, np.int64(UNSEEN)), add("Sub", passed, np.float64(0.5)), new
        )
    return add("Where", add("Less", codes, np.int64(0)), new, graph.cast(codes, np.float64))


def numerals_and_codes(graph: Graph, texts: str, levels: Levels) -> tuple[str, str]:
    """Return the numbers that texts spell, with NaN for a mark, and their codes as levels."""
    add = graph.add
    is_numeral = add("RegexFullMatch", texts, pattern=_NUMERAL)
    numbers = graph.cast(add("Where", is_numeral, texts, np.array("nan", object)), np.float64)
    # A numeral in another spelling, like "5.0" for "5", is found by its number.
    spelled = (parse_number(v) if isinstance(v, str) else v for v in levels.known())
    known = sorted({float(n) for n in spelled if isinstance(n, int | float)})
    by_number = _matches(levels, [repr(number) for number in known])
    table = {float(text): code for text, code in by_number.items()} | {np.nan: levels.other}
    second = _look_up(graph, numbers, np.float64, table, levels.other)
    first = _look_up(graph, texts, np.object_, _text_codes(levels), UNSEEN)
    return numbers, add("Where", add("Equal", first, np.int64(UNSEEN)), second, first)


def _text_codes(levels: Levels) -> dict[str, int]:
    texts = [level for level in levels.known() if isinstance(level, str)]
    is_taken_for_gap = levels.gap is not None and levels.most_missing == 0
    missing = levels.values.index(levels.gap) if is_taken_for_gap else MISSING
    # onnxruntime makes text of any object, so None arrives as "None" and NaN as "nan".
    codes = dict.fromkeys([*sorted(GAPS), MISSING_TEXT], missing)
    return codes | _matches(levels, [form for text in texts for form in _time_forms(text)] + texts)


def _time_forms(level: str) -> Iterator[str]:
    """Yield the usual ways to write a level that is a time."""
    if (parsed := parse_time(level)) and parsed[0].kind != "durations":
        zones = ("Z", "+00:00") if parsed[0].kind == "zoned times" else ("",)
        for unit in "D", "m", "s", "ms", "us":
            text = str(parsed[1].astype(f"M8[{unit}]"))
            if np.datetime64(text) == parsed[1]:
                yield from (text.replace("T", gap) + zone for gap in "T " for zone in zones)


def _matches(levels: Levels, texts: list[str]) -> dict[str, int]:
    """Return the code that the model itself gives each text, unless that is unseen."""
    _, codes = levels.match(Labels(texts))
    return {text: code for text, code in zip(texts, codes, strict=True) if code != UNSEEN}


def _look_up(
    graph: Graph, values: str, dtype: type[np.generic], codes: Mapping[_Key, int], other: int
) -> str:
    return graph.add(
        "LabelEncoder",
        values,
        keys_tensor=graph.tensor(np.array(list(codes), dtype)),
        values_tensor=graph.tensor(np.array(list(codes.values()), np.int64)),
        default_tensor=graph.tensor(np.array([other], np.int64)),
    )
