//! Predictions for training rows, each from the trees that did not draw it.

use std::ops::Range;

use super::{Forest, Job, Matrix, Result, Tally, Voting};
use crate::bag::Bootstrap;
use crate::memory::zeroed;

/// The most memory that bags take at a time, unless there are too many rows for a bag a thread.
pub(super) const BAG_BYTES: usize = 32 << 20;

/// A bit for each row, set if a tree drew it.
pub(super) struct Bag(Vec<u64>);

impl Bag {
    pub fn new(job: &Job, bootstrap: &Bootstrap, seed: u32) -> Result<Self> {
        let mut words: Vec<u64> = zeroed(bootstrap.n_rows().div_ceil(64))?;
        bootstrap.replay(job, seed, |rows| {
            rows.iter().for_each(|&row| words[row as usize / 64] |= 1 << (row % 64));
        })?;
        Ok(Self(words))
    }

    /// Lists those of `rows` that were not drawn, counting from the first of `rows`.
    pub fn list_absent(&self, rows: Range<usize>, absent: &mut Vec<u32>) {
        absent.clear();
        let mut row = rows.start;
        while row < rows.end {
            let span = (64 - row % 64).min(rows.end - row);
            let mut word = !self.0[row / 64] >> (row % 64) & u64::MAX >> (64 - span);
            absent.extend((0..word.count_ones()).map(|_| {
                let bit = word.trailing_zeros();
                word &= word - 1;
                (row - rows.start) as u32 + bit
            }));
            row += span;
        }
    }
}

impl Forest {
    /// Writes each training row's mean prediction over the trees that did not draw it, or NaN if
    /// all did. `seeds` are those that the trees were grown from.
    pub fn predict_oob(
        &self,
        job: &Job,
        x: &Matrix,
        bootstrap: &Bootstrap,
        seeds: &[u32],
        voting: Voting,
        out: &mut [f64],
    ) -> Result<()> {
        let width = self.task().channels();
        self.check_shapes(x, out.len(), width)?;
        out.fill(0.0);
        let mut counts: Vec<u32> = zeroed(x.n_rows())?;
        let stages = &[self.trees().len()];
        let tally = Tally { stages, limits: &[], sums: out, counts: &mut counts, squares: None };
        self.tally_oob(job, x, (bootstrap, seeds), voting, tally)?;
        for (sums, &count) in out.chunks_mut(width).zip(&counts) {
            sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
        }
        Ok(())
    }
}
