//! A forest as a smoother: what its trees would predict out of bag for other targets.
//!
//! The splits stay as they are, and each leaf takes the mean of the new targets in its bag. The
//! result is linear in those targets, which lets a caller trace how one row's target reaches
//! another row's prediction.

use crate::error::ensure;
use crate::memory::zeroed;
use crate::model::Forest;
use crate::sample::{Bag, RowSet};
use crate::{Job, Matrix, Result};

/// The rows that a thread takes at a time.
const TASK_ROWS: usize = 4096;

impl Forest {
    /// As [`Self::predict_oob`], had the leaves been filled with `values`, which are by row and
    /// channel, as `out` is. A row that every tree drew gets zeros.
    pub fn smooth_oob(&self, job: &Job, x: &Matrix, values: &[f64], out: &mut [f64]) -> Result<()> {
        let (n_trees, width) = (self.trees().len(), values.len() / x.n_rows().max(1));
        ensure!(width > 0 && out.len() == values.len(), "each row needs one value or more");
        self.check_shapes(x, values.len(), width)?;
        let (bags, leaves) = (self.bags(x)?, self.leaves(job, x)?);
        let leaf = |row: usize, tree: usize| leaves[row * n_trees + tree] as usize;

        let refill = |bag: &mut _, tree: usize| -> Result<(RowSet, Vec<f64>)> {
            bags.draw(job, tree, bag)?;
            let n_nodes = self.trees()[tree].n_nodes();
            let (mut weights, mut means) = (zeroed::<f64>(n_nodes)?, zeroed(n_nodes * width)?);
            (0..x.n_rows()).for_each(|row| weights[leaf(row, tree)] += bag.weight(row));
            for (row, values) in values.chunks(width).enumerate() {
                if bag.weight(row) > 0.0 {
                    let share = bag.weight(row) / weights[leaf(row, tree)];
                    add(&mut means[leaf(row, tree) * width..], values, share);
                }
            }
            Ok((bags.seen(job, tree)?, means))
        };
        let refilled = job.map(0..n_trees, Bag::default, refill)?;

        let average = |(): &mut (), (first, part): (usize, &mut [f64])| {
            part.fill(0.0);
            for (row, sums) in (first..).zip(part.chunks_mut(width)) {
                let absent = || (0..n_trees).filter(|&tree| !refilled[tree].0.holds(row as u32));
                let share = 1.0 / absent().count() as f64;
                for tree in absent() {
                    add(sums, &refilled[tree].1[leaf(row, tree) * width..], share);
                }
            }
            Ok(())
        };
        let parts = (0..).step_by(TASK_ROWS).zip(out.chunks_mut(TASK_ROWS * width));
        job.map(parts, || (), average).map(drop)
    }
}

/// Adds `share` of `values` to `sums`, as far as the shorter goes.
fn add(sums: &mut [f64], values: &[f64], share: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += share * value);
}
