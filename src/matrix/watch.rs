//! Notices when another thread writes to a borrowed table.
//!
//! A fit reads X several times: to encode it, to rank it, and for each tree's thresholds. If the
//! values differ from one reading to the next, the trees are nonsense.

use crc32fast::Hasher;

use super::{Matrix, Strided};
use crate::error::ensure;
use crate::hash::placed;
use crate::{Job, Result};

/// The values in one task of a checksum.
const TASK_VALUES: usize = 1 << 18;
/// The values that a glance compares.
const SAMPLE_VALUES: usize = 64;

/// What a table held at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot {
    shape: [usize; 2],
    sample: u64,
    checksum: u64,
}

impl Snapshot {
    pub fn new(job: &Job, x: &Matrix) -> Result<Self> {
        let shape = [x.n_rows(), x.n_columns()];
        Ok(Self { shape, sample: x.sample_hash(), checksum: x.checksum(job)? })
    }

    /// Compares a few values. This stops a long fit early, and catches a table that is refilled
    /// during the fit but has its first values back by the end.
    pub fn glance(&self, x: &Matrix) -> Result<()> {
        ensure_unchanged(
            [x.n_rows(), x.n_columns()] == self.shape && x.sample_hash() == self.sample,
        )
    }

    /// Compares every value.
    pub fn verify(&self, job: &Job, x: &Matrix) -> Result<()> {
        ensure_unchanged(x.checksum(job)? == self.checksum)
    }
}

fn ensure_unchanged(is_unchanged: bool) -> Result<()> {
    ensure!(
        is_unchanged,
        "X changed during the fit: another thread or process wrote to it. Fit on a copy."
    );
    Ok(())
}

impl Matrix<'_> {
    /// A hash of the borrowed bytes. A sparse matrix is a copy, and has none.
    ///
    /// Unlike a [`fingerprint`](crate::Dataset::fingerprint), it converts nothing and misses no low
    /// bits, but it depends on the types and the layout.
    fn checksum(&self, job: &Job) -> Result<u64> {
        let blocks = self.blocks.iter().filter(|block| !block.shape.contains(&0));
        let parts: Vec<_> =
            blocks.clone().flat_map(|block| block.in_memory_order().parts()).collect();
        // Waking threads takes longer than hashing a small table, however many columns it has.
        let tasks = self.n_rows.saturating_mul(self.n_columns()).div_ceil(TASK_VALUES);
        let threads = job.threads().min(tasks);
        let hashes =
            job.map_few(threads, parts.iter(), Vec::new, |buffer, part| Ok(part.hash(buffer)))?;
        let masks = blocks.filter_map(|block| block.missing).map(crc32fast::hash);
        Ok(combine(hashes.into_iter().chain(masks)))
    }

    /// A hash of values from all over the table.
    fn sample_hash(&self) -> u64 {
        let (n_rows, n_columns) = (self.n_rows, self.n_columns());
        if self.blocks.is_empty() || n_rows == 0 || n_columns == 0 {
            return 0;
        }
        let spread = |index: usize, len: usize| index * len / SAMPLE_VALUES;
        // An odd factor shuffles the rows, so that each column is read from top to bottom.
        let row = |index: usize| spread(index * 27 % SAMPLE_VALUES, n_rows);
        let value = |index| self.get(row(index), spread(index, n_columns)).to_bits();
        combine((0..SAMPLE_VALUES).map(value))
    }
}

fn combine(words: impl Iterator<Item = u32>) -> u64 {
    words.enumerate().map(|(place, word)| placed(place, word.into())).fold(0, u64::wrapping_add)
}

impl Strided<'_> {
    /// The same values, arranged so that reading row after row moves forward through memory.
    fn in_memory_order(&self) -> Self {
        let [mut outer, mut inner] = [0, 1].map(|axis| {
            let stride = self.strides[axis].abs();
            // An axis along which nothing moves has a single value.
            if stride == 0 || self.shape[axis] == 1 { (1, 0) } else { (self.shape[axis], stride) }
        });
        if inner.0 == 1 || (outer.0 > 1 && outer.1 < inner.1) {
            (outer, inner) = (inner, outer);
        }
        if outer.1 == inner.0 as isize * inner.1 {
            (outer, inner) = ((1, 0), (outer.0 * inner.0, inner.1));
        }
        let (shape, strides) = ([outer.0, inner.0], [outer.1, inner.1]);
        Self { shape, strides, origin: 0, missing: None, ..*self }
    }

    /// Rectangles of at most [`TASK_VALUES`] that cover the array.
    fn parts(self) -> impl Iterator<Item = Self> {
        let [n_rows, n_columns] = self.shape;
        let height = (TASK_VALUES / n_columns).max(1);
        (0..n_rows).step_by(height).flat_map(move |row| {
            (0..n_columns).step_by(TASK_VALUES).map(move |column| Self {
                origin: self.offset(row, column),
                shape: [height.min(n_rows - row), TASK_VALUES.min(n_columns - column)],
                ..self
            })
        })
    }

    /// Short runs of adjacent values are gathered in `buffer`, since long ones hash far faster.
    fn hash(&self, buffer: &mut Vec<u8>) -> u32 {
        const BUFFER_BYTES: usize = 16 << 10;
        let ([n_rows, n_columns], size) = (self.shape, self.dtype.size());
        let (runs, run_bytes) = if self.strides[1] == size as isize {
            (1, n_columns * size)
        } else {
            (n_columns, size)
        };
        let mut hasher = Hasher::new();
        buffer.clear();
        for row in 0..n_rows {
            for column in 0..runs {
                let run = &self.bytes[self.offset(row, column)..][..run_bytes];
                if run_bytes >= BUFFER_BYTES {
                    hasher.update(run);
                    continue;
                }
                buffer.extend_from_slice(run);
                if buffer.len() >= BUFFER_BYTES {
                    hasher.update(buffer);
                    buffer.clear();
                }
            }
        }
        hasher.update(buffer);
        hasher.finalize()
    }
}
