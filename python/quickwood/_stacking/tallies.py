"""Recognises a *tally*: a weighted table with one row for each X and y that occurred.

A table of counts is one, and so is one that gives each X a row for every class, weighted by its
chance. Leave out one row of a tally, and its X seems never to have its y. Every member would look
worse than no model at all. So the rows that share an X are left out together.
"""

import numpy as np
from scipy.sparse import csr_array, issparse

from quickwood._input.features import CoreTable
from quickwood._stacking.basis import read_columns
from quickwood._types import Array, Floats

_AGREEMENT = 0.99
"""Ordinary rows with equal X agree in y at least as often as any two rows do. In a tally they agree
less often than this share of that, even if the table has since lost a column."""
_CHUNK_CELLS = 1 << 20


def tally_groups(table: CoreTable, y: Array, weights: Floats) -> Array | None:
    """Return a code for each row's X if the table is a tally, and otherwise None."""
    if not np.ptp(weights[weights > 0]):
        return None
    groups = np.unique(_hash_rows(table), return_inverse=True)[1]
    labels = np.unique(y[:, 0], return_inverse=True)[1]
    both = np.unique(groups * len(labels) + labels, return_inverse=True)[1]
    everyone = np.zeros_like(groups)
    of_all, of_x, of_y, of_both = (_pairs(c, weights) for c in (everyone, groups, labels, both))
    return groups.astype(np.uint32) if of_both * of_all < _AGREEMENT * of_x * of_y else None


def _pairs(codes: Array, weights: Floats) -> float:
    """Add up the product of weights over the pairs of rows that have one code."""
    return float(weights @ (np.bincount(codes, weights)[codes] - weights))


def _hash_rows(table: CoreTable) -> Array:
    """Return 64 bits for each row, which are the same in any form of the table."""
    if issparse(table):
        rows = csr_array(table, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        return _mix(csr_array((_bits(rows.data), rows.indices, rows.indptr), rows.shape))
    n_rows, n_columns = table.shape
    n_chunks = min(n_rows, 1 + n_rows * n_columns // _CHUNK_CELLS)
    chunks = np.array_split(np.arange(n_rows), n_chunks)
    return np.concatenate([_mix(_bits(read_columns(table, chunk)).T) for chunk in chunks])


def _bits(values: Floats) -> Array:
    """Return integers that are equal where the values are, and 0 for 0."""
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    # Round numbers end in zeros, which a product would keep.
    return bits ^ (bits >> np.uint64(32))


def _mix(rows: Array | csr_array) -> Array:
    hashes: Array = rows @ np.random.default_rng(0).bit_generator.random_raw(rows.shape[1])
    return hashes
