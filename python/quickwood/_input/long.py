"""Work on each row of a column, which the core spreads over its threads if the column is long.

Python then looks only at the distinct values. The functions that read a column are many calls away
from the estimator, so they learn its ``n_jobs`` from ``read_on``.
"""

from collections.abc import Callable, Sized
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

import numpy as np

from quickwood import _core
from quickwood._types import Array, NativeColumn

_LONG_ROWS = 1 << 13
"""A shorter column is left to NumPy and to the library that holds it."""
_SAMPLE_ROWS = 1 << 11

Given = TypeVarTuple("Given")
Read = TypeVar("Read")

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=1)


def read_on(n_jobs: int | None, read: Callable[[*Given], Read], *given: *Given) -> Read:
    """Return ``read(*given)``, which may read long columns on so many threads, and not on one.

    A context manager would take several times as long, which shows when a single row is read.
    """
    token = _n_jobs.set(n_jobs)
    try:
        return read(*given)
    finally:
        _n_jobs.reset(token)


def is_long(column: Sized) -> bool:
    """Tell whether a column is worth handing to the core."""
    return len(column) >= _LONG_ROWS


def look_up(table: Array, codes: Array) -> Array:
    """Return ``table[codes]``, for codes from -1."""
    if not is_long(codes) or table.itemsize not in (4, 8) or table.dtype.hasobject:
        entries: Array = table[codes]
        return entries
    words = np.require(table, requirements=["C", "A"]).view(f"u{table.itemsize}")
    return _core.look_up(words, codes, _n_jobs.get()).view(table.dtype)


def count_codes(codes: Array, n_codes: int) -> Array:
    """Return how often each code from 0 occurs. Those of -1 are not counted."""
    if not is_long(codes):
        return np.bincount(codes.astype(np.intp) + 1, minlength=n_codes + 1)[1:]
    return _core.count_codes(codes, n_codes, _n_jobs.get())


def distinct_numbers(column: Array | tuple[Array, Array]) -> tuple[Array, Array]:
    """Return the first row with each distinct number, and each row's code: -1 if it is missing."""
    return _core.distinct_numbers(column, _n_jobs.get())


def distinct_objects(array: Array) -> tuple[Array, Array] | None:
    """As ``distinct_numbers``, if this is a long array of objects that starts with some text.

    Rows of one code are equal, but rows of different codes may be equal too.
    """
    if not is_long(array) or array.dtype.kind != "O":
        return None
    if not (texts := [item for item in array[:_SAMPLE_ROWS].tolist() if type(item) is str]):
        return None
    # Readers of files make one object for all equal texts. Addresses then tell the rows apart, and
    # unlike texts they can be read without the GIL.
    if len(set(map(id, texts))) == len(set(texts)) < len(texts):
        return distinct_numbers(np.frombuffer(np.ascontiguousarray(array).data, np.uintp))
    return _core.distinct_objects(array, _n_jobs.get())


def distinct_texts(column: NativeColumn) -> tuple[list[str], Array] | None:
    """Return the distinct texts and each row's code, if this is a long column of Arrow text."""
    if not is_long(column) or not hasattr(column, "__arrow_c_stream__"):
        return None
    return _core.distinct_arrow(column, _n_jobs.get())
