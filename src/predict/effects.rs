//! The effects that a causal forest estimates, and the makings of their variances.
//!
//! Trees come in pairs that share a half of the table, the *little bags* of Athey, Tibshirani and
//! Wager (2019). What a pair agrees on is chance in the data, and what it differs in is chance in
//! the trees.

use super::walk::LeafReport;
use crate::error::ensure;
use crate::memory::zeroed;
use crate::model::Forest;
use crate::strategy::{EFFECT_MOMENTS, Rule};
use crate::{Job, Matrix, Result};

/// A row's effect; the mean square of the pairs' means of its errors; and that of half their gaps.
pub const EFFECT_FIELDS: usize = 3;

impl Forest {
    /// Writes the [`EFFECT_FIELDS`] of each row.
    pub fn predict_effects(&self, job: &Job, x: &Matrix, out: &mut [f64]) -> Result<()> {
        let trees = self.trees();
        ensure!(
            self.rule() == Rule::Balanced && trees.len().is_multiple_of(2),
            "effects need the trees of a causal forest, in pairs"
        );
        self.check_shapes(x, out.len(), EFFECT_FIELDS)?;
        let plan = self.plan_holding(job, x, trees.len());
        let parts = out.chunks_mut(plan.block_rows * EFFECT_FIELDS);
        self.for_blocks(job, x, plan, parts, |block, _, part| {
            let n_rows = block.keys.n_rows();
            let mut payloads: Vec<u32> = zeroed(n_rows * trees.len())?;
            let leaves =
                |tree: usize| trees[tree].table().numbers().as_chunks::<EFFECT_MOMENTS>().0;
            let mut sums: Vec<[f64; EFFECT_MOMENTS]> = zeroed(n_rows)?;
            block.walk_all(job, trees, LeafReport::Payload, |tree, rows, reached| {
                payloads[tree * n_rows..][rows.clone()].copy_from_slice(reached);
                let leaves = leaves(tree);
                for (sums, &payload) in sums[rows].iter_mut().zip(reached) {
                    let leaf = &leaves[payload as usize];
                    *sums = std::array::from_fn(|moment| sums[moment] + leaf[moment]);
                }
            })?;
            let part = part.as_chunks_mut::<EFFECT_FIELDS>().0;
            for (sums, fields) in sums.iter_mut().zip(&mut *part) {
                let (effect, pulls) = solve(sums.map(|sum| sum / trees.len() as f64));
                (*fields, *sums) = ([effect, 0.0, 0.0], pulls);
            }
            for (pair, payloads) in payloads.chunks(2 * n_rows).enumerate() {
                let leaves = [leaves(2 * pair), leaves(2 * pair + 1)];
                for (row, ([_, between, within], pulls)) in part.iter_mut().zip(&sums).enumerate() {
                    let [a, b] = [0, 1].map(|side| {
                        let leaf = &leaves[side][payloads[side * n_rows + row] as usize];
                        leaf.iter().zip(pulls).map(|(moment, pull)| moment * pull).sum::<f64>()
                    });
                    (*between, *within) =
                        (*between + (a + b) * (a + b), *within + (a - b) * (a - b));
                }
            }
            let squares = part.iter_mut().flat_map(|fields| &mut fields[1..]);
            squares.for_each(|sum| *sum /= (2 * trees.len()) as f64);
            Ok(())
        })
    }
}

/// The slope of the line that these moments give, and how it moves with each of them.
fn solve([w, y, z, yz, zz]: [f64; EFFECT_MOMENTS]) -> (f64, [f64; EFFECT_MOMENTS]) {
    let (mean_y, mean_z) = (y / w, z / w);
    let spread = zz - z * mean_z;
    let slope = (yz - z * mean_y) / spread;
    let intercept = mean_y - slope * mean_z;
    let pulls = [mean_z * intercept, -mean_z, slope * mean_z - intercept, 1.0, -slope];
    (slope, pulls.map(|pull| pull / spread))
}
