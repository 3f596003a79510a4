//! Gives the leaves of finished trees the targets of their training rows.

use std::sync::Arc;

use super::walk::LeafReport;
use crate::error::ensure;
use crate::memory::reserve;
use crate::model::leaf_targets::{LeafTargets, Outcome};
use crate::model::{Forest, Tree};
use crate::sample::Bag;
use crate::{Job, Matrix, Result};

/// Trees whose leaves are filled from one reading of the table.
const TREES_AT_ONCE: usize = 16;

impl Forest {
    /// The same trees, with the targets of their leaves, weighted as they were in each tree's bag.
    /// `x` and `y` must be what they grew from, before any encoding.
    pub fn with_leaf_targets(&self, job: &Job, x: &Matrix, y: &[f64]) -> Result<Self> {
        let x = self.encode_training(x.clone())?;
        self.check_shapes(&x, y.len(), self.leaf_layout().outputs())?;
        ensure!(y.iter().all(|target| target.is_finite()), "y must be finite");
        self.keeping_targets(self.as_grown(&x, |trees, x| {
            let mut filled = Vec::new();
            for batch in trees.chunks(TREES_AT_ONCE.max(job.threads())) {
                filled.extend(self.select(batch.iter().copied())?.filled_trees(job, x, y)?);
            }
            Ok(filled)
        })?)
    }

    /// Sends the rows of each tree's bag down it, and keeps their targets in its leaves. `x` must
    /// be the table exactly as all these trees saw it, with the same levels hidden.
    fn filled_trees(&self, job: &Job, x: &Matrix, y: &[f64]) -> Result<Vec<Arc<Tree>>> {
        let (n_trees, outputs) = (self.trees().len(), self.leaf_layout().outputs());
        let (bags, payloads) = (self.bags(x)?, self.results(job, x, LeafReport::Payload)?);
        let scratch = || (Bag::default(), Vec::new());
        job.map(0..n_trees, scratch, |(bag, rows), index| {
            bags.draw(job, index, bag)?;
            rows.clear();
            reserve(rows, x.n_rows())?;
            rows.extend((0..x.n_rows()).filter(|&row| bag.weight(row) > 0.0));
            let members = rows.iter().flat_map(|&row| {
                let leaf = payloads[row * n_trees + index] as usize;
                let (share, targets) = (bag.weight(row), &y[row * outputs..][..outputs]);
                (leaf * outputs..).zip(targets.iter().map(move |&value| Outcome { value, share }))
            });
            let targets = LeafTargets::new(self.leaf_values(index)?, members)?;
            Ok(Arc::new(Tree::clone(&self.trees()[index]).with_targets(targets)))
        })
    }
}
