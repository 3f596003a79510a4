//! Predictions for training rows, each from the trees that did not draw it.

use std::ops::Range;

use super::{Tally, Voting};
use crate::bag::Bootstrap;
use crate::error::ensure;
use crate::memory::zeroed;
use crate::model::Forest;
use crate::{Job, Matrix, Result};

/// How the trees of a forest drew their rows.
#[derive(Clone, Copy, Debug)]
pub struct Bagging<'a> {
    /// The sampler of the fit.
    pub bootstrap: &'a Bootstrap,
    /// The seed of each tree.
    pub seeds: &'a [u32],
}

/// A bit for each row, set if a tree drew it.
pub(super) struct Bag(Vec<u64>);

impl Bag {
    /// The bag of the tree at `index`.
    pub fn new(job: &Job, Bagging { bootstrap, seeds }: Bagging, index: usize) -> Result<Self> {
        let mut words: Vec<u64> = zeroed(bootstrap.n_rows().div_ceil(64))?;
        bootstrap.replay(job, seeds[index], |rows| {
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
    /// all did.
    pub fn predict_oob(
        &self,
        job: &Job,
        x: &Matrix,
        bagging: Bagging,
        voting: Voting,
        out: &mut [f64],
    ) -> Result<()> {
        let width = self.task().channels();
        self.check_shapes(x, out.len(), width)?;
        out.fill(0.0);
        let mut counts: Vec<u32> = zeroed(x.n_rows())?;
        let stages = &[self.trees().len()];
        let tally = Tally { stages, limits: &[], sums: out, counts: &mut counts, squares: None };
        self.tally_oob(job, x, bagging, voting, tally)?;
        for (sums, &count) in out.chunks_mut(width).zip(&counts) {
            sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
        }
        Ok(())
    }

    /// Checks that `x` and `bagging` could be those of the fit.
    pub(super) fn check_bagging(&self, x: &Matrix, bagging: Bagging) -> Result<()> {
        self.check_shapes(x, x.n_rows(), 1)?;
        ensure!(bagging.seeds.len() == self.trees().len(), "there must be a seed for each tree");
        ensure!(
            x.n_rows() == bagging.bootstrap.n_rows(),
            "X does not have the rows that the trees drew from"
        );
        Ok(())
    }
}
