//! Sparse features, ready for search: by rows as they came, and by columns sorted by value.

use std::sync::Arc;

use super::sort::sort_by_key;
use crate::matrix::{Sparse, ordered_key};
use crate::memory::{reserve, with_capacity};
use crate::{Job, Result};

/// The key of every value that is not stored.
pub(super) const ZERO: u32 = 1 << 31;
/// The key of NaN, when it sorts last.
pub(super) const MISSING: u32 = u32::MAX;

/// With a value in one of this many cells, the dense table takes little more room than the
/// values do, and its kernels are the faster.
const DENSE_CELLS_PER_VALUE: usize = 6;

#[inline(always)]
pub(super) fn key(value: f32) -> u32 {
    if value.is_nan() { MISSING } else { ordered_key(value) }
}

pub(super) struct SparseColumns {
    pub rows: Arc<Sparse>,
    starts: Vec<usize>,
    /// Each is the id of one of `rows`.
    ids: Vec<u32>,
    keys: Vec<u32>,
    /// The columns that have a value.
    pub occupied: Vec<u32>,
}

impl SparseColumns {
    /// Whether to search `rows` as they are, rather than as a dense table.
    pub fn suit(rows: &Sparse) -> bool {
        let cells = rows.n_lines().saturating_mul(rows.width);
        rows.width > 1 && cells / DENSE_CELLS_PER_VALUE > rows.values.len()
    }

    pub fn new(job: &Job, rows: Arc<Sparse>) -> Result<Self> {
        const COLUMNS_PER_TASK: usize = 64;
        let Sparse { starts, indices: mut ids, values, .. } = rows.transposed()?;
        let mut keys: Vec<u32> = values.into_iter().map(key).collect();
        let span = |column: u32| starts[column as usize]..starts[column as usize + 1];
        let mut occupied = with_capacity(rows.width.min(keys.len()))?;
        occupied.extend((0..rows.width as u32).filter(|&column| !span(column).is_empty()));
        let mut rest = (&mut ids[..], &mut keys[..]);
        let mut take = |column: &u32| {
            let len = span(*column).len();
            let parts = rest.0.split_off_mut(..len).zip(rest.1.split_off_mut(..len));
            parts.expect("the columns' lengths add up")
        };
        let tasks = occupied.chunks(COLUMNS_PER_TASK);
        let tasks = tasks.map(|columns| columns.iter().map(&mut take).collect::<Vec<_>>());
        job.map(tasks, Vec::new, |pairs, columns| {
            for (ids, keys) in columns.into_iter().filter(|(_, keys)| !keys.is_sorted()) {
                job.check()?;
                let pair = |(&key, &id)| u64::from(key) << 32 | u64::from(id);
                pairs.clear();
                reserve(pairs, keys.len())?;
                pairs.extend(keys.iter().zip(ids.iter()).map(pair));
                sort_by_key(job, pairs, |&pair| pair)?;
                for ((key, id), &pair) in keys.iter_mut().zip(ids).zip(pairs.iter()) {
                    (*key, *id) = ((pair >> 32) as u32, pair as u32);
                }
            }
            Ok(())
        })?;
        Ok(Self { rows, starts, ids, keys, occupied })
    }

    /// Reads the start of each column, so that their cache misses overlap. The processor fetches
    /// the rest of a long one by itself.
    pub fn preload(&self, columns: &[u32]) {
        const PER_CACHE_LINE: usize = 16;
        let mut read = 0;
        for &column in columns {
            let (start, end) = (self.starts[column as usize], self.starts[column as usize + 1]);
            if start < end {
                for line in 0..5 {
                    let place = (start + line * PER_CACHE_LINE).min(end - 1);
                    read ^= self.ids[place] ^ self.keys[place];
                }
            }
        }
        std::hint::black_box(read);
    }

    /// A column's row ids and their keys, by rising key.
    #[inline(always)]
    pub fn column(&self, column: u32) -> (&[u32], &[u32]) {
        let span = self.starts[column as usize]..self.starts[column as usize + 1];
        (&self.ids[span.clone()], &self.keys[span])
    }
}
