//! Predictions for training rows, each from the trees that drew neither it nor a copy.

use std::ops::Range;

use super::{Tally, Voting};
use crate::bag::{Bootstrap, RowSet};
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

/// The rows that a tree has seen.
pub(super) struct Bag(RowSet);

impl Bag {
    /// The bag of the tree at `index`.
    pub fn new(job: &Job, Bagging { bootstrap, seeds }: Bagging, index: usize) -> Result<Self> {
        bootstrap.seen(job, seeds[index]).map(Self)
    }

    /// Lists those of `rows` that are out of bag, counting from the first of `rows`.
    pub fn list_absent(&self, rows: Range<usize>, absent: &mut Vec<u32>) {
        self.0.list_absent(rows, absent);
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
