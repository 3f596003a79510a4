//! A hash that recognises a training table again, since a model keeps no copy of it.
//!
//! It guards against mistakes, not forgery. Saved models hold it, so its value must never change.

use crate::grow::Targets;
use crate::hash::{mix, placed};
use crate::matrix::Sparse;
use crate::{Job, Matrix, Result};

/// Values read at a time: they fit the first-level cache.
const TILE: usize = 4096;
const BLOCK_VALUES: usize = 1 << 18;

fn column_key(column: usize) -> u32 {
    mix(column as u64 + 1) as u32 | 1
}

/// What a value adds to its row's sum. Zero adds nothing, so sparse rows need not visit it.
#[inline(always)]
fn term(value: f32, key: u32) -> u64 {
    let bits = if value.is_nan() { u32::MAX } else { (value + 0.0).to_bits() };
    u64::from(bits) * u64::from(key)
}

/// Hashes of places are added up, so any division of the work gives the same total.
fn total(words: impl Iterator<Item = u64>) -> u64 {
    words.fold(0, u64::wrapping_add)
}

fn hash_sparse(rows: &Sparse) -> u64 {
    total((0..rows.n_lines()).map(|row| {
        let (columns, values) = rows.line(row);
        let keys = columns.iter().map(|&column| column_key(column as usize));
        placed(row, total(values.iter().zip(keys).map(|(&value, key)| term(value, key))))
    }))
}

fn hash_dense(job: &Job, x: &Matrix) -> Result<u64> {
    let keys: Vec<_> = (0..x.n_columns()).map(column_key).collect();
    // Tiles are square where rows are long, to suit columns that are contiguous too.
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
        Ok(hash)
    };
    let blocks = (0..x.n_rows()).step_by(block_rows);
    Ok(total(job.map(blocks, || (vec![0.0; TILE], Vec::new()), hash_block)?.into_iter()))
}

/// A hash of the features, as the `f32` values that trees see, and of the targets.
pub fn fingerprint(job: &Job, x: &Matrix, targets: Targets) -> Result<u64> {
    let features = match x.sparse() {
        Some(rows) => hash_sparse(rows),
        None => hash_dense(job, x)?,
    };
    let target = |(place, value): (usize, f64)| placed(place, (value + 0.0).to_bits());
    let targets = match targets {
        Targets::Values(values) => total(values.iter().copied().enumerate().map(target)),
        Targets::Classes(codes) => total(codes.iter().map(|&c| c.into()).enumerate().map(target)),
    };
    Ok(placed(x.n_columns(), features) ^ mix(targets))
}
