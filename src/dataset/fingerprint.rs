//! A hash that recognises a training table again, since a model keeps no copy of it.
//!
//! It guards against mistakes, not forgery. Saved models hold it, so its value must never change.

use crate::error::ensure;
use crate::hash::{mix, placed};
use crate::matrix::{Number, Sparse};
use crate::{Job, Matrix, Result};

/// Values read at a time: they fit the first-level cache.
const TILE: usize = 4096;
const BLOCK_VALUES: usize = 1 << 18;

fn column_key(column: usize) -> u32 {
    mix(column as u64 + 1) as u32 | 1
}

/// The bits of a value, alike for both zeros and for every NaN.
#[inline(always)]
pub(super) fn float_bits(value: f32) -> u32 {
    if value.is_nan() { u32::MAX } else { (value + 0.0).to_bits() }
}

/// What a value adds to its row's sum. Zero adds nothing, so sparse rows need not visit it.
#[inline(always)]
fn term(value: f32, key: u32) -> u64 {
    u64::from(float_bits(value)) * u64::from(key)
}

/// What a value of a precise column, which is hashed without the cast to `f32`, adds to the hash of
/// the table. Zero adds nothing here either.
fn exact_term(value: Number, row: usize, column: usize) -> u64 {
    if value.nearest == 0.0 {
        return 0;
    }
    let bits = if value.nearest.is_nan() { u64::MAX } else { value.nearest.to_bits() };
    placed(row, placed(column, placed(value.rest as u16 as usize, bits)))
}

/// Adds up hashes. Addition ignores order, so any division of the work gives the same total.
fn total(words: impl Iterator<Item = u64>) -> u64 {
    words.fold(0, u64::wrapping_add)
}

fn hash_sparse(rows: &Sparse, precise: &[usize]) -> u64 {
    total((0..rows.n_lines()).map(|row| {
        let (mut sum, mut exact) = (0u64, 0u64);
        for place in rows.starts[row]..rows.starts[row + 1] {
            let (column, value) = (rows.indices[place] as usize, rows.number_at(place));
            sum = sum.wrapping_add(term(rows.cast_at(place), column_key(column)));
            if precise.binary_search(&column).is_ok() {
                exact = exact.wrapping_add(exact_term(value, row, column));
            }
        }
        placed(row, sum).wrapping_add(exact)
    }))
}

fn hash_dense(job: &Job, x: &Matrix, precise: &[usize]) -> Result<u64> {
    let keys: Vec<_> = (0..x.n_columns()).map(column_key).collect();
    // The table is read in rectangles. They are square if rows are long, so that reading is quick
    // whether rows or columns are contiguous.
    let width = keys.len().clamp(1, 64);
    let height = TILE / width;
    let block_rows = (BLOCK_VALUES / keys.len().max(1)).max(1).next_multiple_of(height);
    let hash_block = |(tile, sums): &mut (Vec<f32>, Vec<u64>), start: usize| {
        let (end, mut hash) = (x.n_rows().min(start + block_rows), 0u64);
        for first in (start..end).step_by(height) {
            let rows = first..end.min(first + height);
            sums.clear();
            sums.resize(rows.len(), 0);
            for (column, keys) in (0..).step_by(width).zip(keys.chunks(width)) {
                x.read(rows.clone(), column..column + keys.len(), tile, [keys.len(), 1]);
                crate::simd::dispatch!(job.simd(), _simd => {
                    for (sum, row) in sums.iter_mut().zip(tile.chunks_exact(keys.len())) {
                        for (&value, &key) in row.iter().zip(keys) {
                            *sum = sum.wrapping_add(term(value, key));
                        }
                    }
                });
            }
            hash = hash.wrapping_add(total(rows.zip(&*sums).map(|(row, &sum)| placed(row, sum))));
        }
        for &column in precise {
            x.numbers(start..end, column, |row, value| {
                hash = hash.wrapping_add(exact_term(value, row, column));
            });
        }
        Ok(hash)
    };
    let blocks = (0..x.n_rows()).step_by(block_rows);
    Ok(total(job.map(blocks, || (vec![0.0; TILE], Vec::new()), hash_block)?.into_iter()))
}

/// A hash of the features as trees see them: cast to `f32`, but exact in the `precise` columns.
pub(crate) fn hash_features(job: &Job, x: &Matrix, precise: &[usize]) -> Result<u64> {
    ensure!(
        precise.is_sorted_by(|a, b| a < b) && precise.iter().all(|&at| at < x.n_columns()),
        "the precise columns must be columns of X, in rising order"
    );
    let hash = match x.sparse() {
        Some(rows) => hash_sparse(rows, precise),
        None => hash_dense(job, x, precise)?,
    };
    Ok(placed(x.n_columns(), hash))
}
