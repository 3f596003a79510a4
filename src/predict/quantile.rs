//! The distribution of the target at a row, as in quantile regression forests (Meinshausen, 2006).
//!
//! It is an even *mixture* of the leaves that the row reaches. Every tree has the same weight, and
//! divides it among the training rows in its leaf, in proportion to their weights in its bag.

mod outline;
mod select;
mod spread;

use std::convert::identity;

use select::{QuantileLevels, QuantileSelector};
pub use spread::SPREAD_FIELDS;

use super::keys::KeyLayout;
use super::walk::LeafReport;
use crate::error::ensure;
use crate::model::Forest;
use crate::model::leaf_targets::{LeafDistribution, LeafTargets};
use crate::{Job, Matrix, Result};

/// The most walks whose results a thread holds.
const BLOCK_WALKS: usize = 1 << 19;
/// In out-of-bag work, this replaces the payload of a tree that drew the row and must be skipped.
const DRAWN: u32 = u32::MAX;

impl Forest {
    /// Writes, by row, output and quantile, the least target at or below which lies at least that
    /// share of the weight.
    ///
    /// With `out_of_bag`, `x` is the training table and each row has only the trees that left it
    /// out. A row that has none gets NaN.
    pub fn predict_quantiles(
        &self,
        job: &Job,
        x: &Matrix,
        out_of_bag: bool,
        quantiles: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        ensure!(
            !quantiles.is_empty() && quantiles.iter().all(|q| (0.0..=1.0).contains(q)),
            "quantiles must be one or more numbers from 0 to 1"
        );
        let levels = QuantileLevels::new(quantiles);
        let width = quantiles.len();
        self.for_mixtures(
            job,
            x,
            out_of_bag,
            out,
            width,
            |selector: &mut QuantileSelector, _, leaves, out| {
                selector.quantiles(leaves, &levels, out);
            },
        )
    }

    /// Roughly how many nanoseconds one thread takes to find the distributions of `n_rows` rows.
    pub fn quantile_work(&self, n_rows: usize) -> usize {
        let per_row = self.trees().iter().map(|tree| {
            self.leaf_layout().outputs()
                + tree.leaf_targets().map_or(0, LeafTargets::len) / tree.n_leaves()
        });
        self.work(n_rows).saturating_add(n_rows.saturating_mul(10 * per_row.sum::<usize>()))
    }

    /// Has `summarise` write `width` numbers for each row and output. Its arguments are scratch
    /// space that it may keep between rows, the output's index, the row's leaves, and where to
    /// write.
    fn for_mixtures<'a, S: Default>(
        &'a self,
        job: &Job,
        x: &Matrix,
        out_of_bag: bool,
        out: &mut [f64],
        width: usize,
        summarise: impl Fn(&mut S, usize, &[LeafDistribution<'a>], &mut [f64]) + Sync,
    ) -> Result<()> {
        let (outputs, n_trees) = (self.leaf_layout().outputs(), self.trees().len());
        self.check_shapes(x, out.len(), outputs * width)?;
        let leaves = self.trees().iter().enumerate().map(|(index, tree)| {
            let targets = tree.leaf_targets();
            ensure!(targets.is_some(), "quantiles need trees that have kept their leaves' targets");
            Ok(targets.zip(Some(self.leaf_values(index)?)).expect("it was just checked"))
        });
        let leaves = leaves.collect::<Result<Vec<_>>>()?;
        let bags = out_of_bag.then(|| {
            let bags = self.bags(x)?;
            job.map(0..n_trees, || (), |(), index| bags.seen(job, index))
        });
        let bags = bags.transpose()?;
        // If leaves are large, many rows share them. Sorting the rows by their leaves keeps those
        // in the cache, and lets rows that share all their leaves be worked out once.
        let sorts_rows = bags.is_none() && leaves.iter().all(|(targets, _)| targets.has_large());
        let layout = if bags.is_none() { self.layout(x) } else { KeyLayout::Rows };
        let mut plan = self.plan(job, x, layout);
        plan.block_rows = plan.block_rows.min((BLOCK_WALKS / n_trees).max(1));
        let parts = out.chunks_mut(plan.block_rows * outputs * width);
        self.for_blocks(job, x, plan, parts, |block, first, part| {
            let n_rows = block.keys.n_rows();
            let (mut payloads, mut absent) = (vec![DRAWN; n_rows * n_trees], Vec::new());
            if bags.is_none() {
                block.write_results(
                    job,
                    self.trees(),
                    LeafReport::Payload,
                    &mut payloads,
                    |_| identity,
                )?;
            }
            for (index, bag) in bags.iter().flatten().enumerate() {
                bag.list_absent(first..first + n_rows, &mut absent);
                block.walk_some(
                    self.trees(),
                    index,
                    &absent,
                    LeafReport::Payload,
                    |rows, found| {
                        for (&row, &payload) in rows.iter().zip(found) {
                            payloads[row as usize * n_trees + index] = payload;
                        }
                    },
                );
            }
            let (mut room, mut found) = (S::default(), Vec::with_capacity(n_trees));
            let of_row = |row: usize| &payloads[row * n_trees..][..n_trees];
            let (mut order, row_width) = (Vec::from_iter(0..n_rows), outputs * width);
            if sorts_rows {
                order.sort_unstable_by_key(|&row| of_row(row));
            }
            for (at, &row) in order.iter().enumerate() {
                job.check()?;
                let payloads = of_row(row);
                if sorts_rows && at > 0 && of_row(order[at - 1]) == payloads {
                    let start = order[at - 1] * row_width;
                    part.copy_within(start..start + row_width, row * row_width);
                    continue;
                }
                let out = &mut part[row * row_width..][..row_width];
                for (output, out) in out.chunks_mut(width).enumerate() {
                    found.clear();
                    for (&payload, &(targets, values)) in payloads.iter().zip(&leaves) {
                        if payload != DRAWN {
                            found.push(targets.leaf(values, payload as usize * outputs + output));
                        }
                    }
                    summarise(&mut room, output, &found, out);
                }
            }
            Ok(())
        })
    }
}
