"""The random numbers that draw donors. They follow from a row's values, and not from its place."""

import numpy as np

from quickwood._types import Array, Floats


def row_keys(table: Floats, seed: int) -> Array:
    """Return a hash of each row's values."""
    keys = np.full(len(table), seed, np.uint64)
    for values in table.T:
        # NaN and zero each have several forms.
        bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
        keys = _mix(keys + bits + np.uint64(1))
    return keys


def told_apart(keys: Array) -> Array:
    """Return ``keys`` with a new one for each row that repeats an earlier row."""
    order = keys.argsort(kind="stable")
    repeats = np.empty_like(keys)
    repeats[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return np.where(repeats == 0, keys, _mix(keys ^ _mix(repeats)))


def luck_of(keys: Array | None, rows: Array, column: int) -> Floats | None:
    """Return a uniform number for each of these rows in this column, if rows have ``keys``."""
    if keys is None:
        return None
    luck: Floats = (_mix(keys[rows] + np.uint64(column + 1)) >> np.uint64(11)) / 2**53
    return luck


def _mix(words: Array) -> Array:
    """The finaliser of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words
