//! Running sums of out-of-bag predictions, for many sizes of forest and of tree in one walk.
//!
//! A *stage* is a number of trees: its sums are those of the forest's first so many trees. A
//! *limit* cuts every tree short, as if it had been grown smaller. Trees are added in order, so
//! each sum equals, bit for bit, what that smaller forest would give.

use super::average::LeafAdder;
use super::keys::KeyLayout;
use super::walk::LeafReport;
use crate::error::ensure;
use crate::model::table::LeafTable;
use crate::model::{Forest, SizeLimits};
use crate::{Job, Matrix, Result};

/// The most memory that the trees' bags take at a time. It is exceeded only if a single bag for
/// each thread needs more.
const BAG_BYTES: usize = 32 << 20;

/// What to add up, and where. The first stage adds to what its buffers hold.
#[derive(Debug)]
pub struct OobSums<'a> {
    /// Rising numbers of trees, up to all of them.
    pub stages: &'a [usize],
    /// Ways to cut the trees short. Without any, there is one set of sums, of whole trees.
    pub limits: &'a [SizeLimits],
    /// By stage, limit, row and channel: the sum over the trees that did not draw the row.
    pub sums: &'a mut [f64],
    /// By stage and row: the number of those trees.
    pub counts: &'a mut [u32],
    /// The targets by row and channel, and an array of the same shape to which each tree's squared
    /// error is added. It cannot be combined with `limits`.
    pub squares: Option<(&'a [f64], &'a mut [f64])>,
}

/// One block's rows of each buffer of an [`OobSums`].
#[derive(Default)]
struct BlockSums<'a> {
    sums: Vec<&'a mut [f64]>,
    counts: Vec<&'a mut [u32]>,
    squares: Option<(&'a [f64], &'a mut [f64])>,
    /// Room for one tree's predictions, whose errors go to `squares`.
    predictions: Vec<f64>,
}

impl OobSums<'_> {
    fn check(&self, n_trees: usize, n_rows: usize, width: usize) -> Result<()> {
        let Self { stages, limits, sums, counts, squares } = self;
        ensure!(
            stages.first() > Some(&0)
                && stages.is_sorted_by(|a, b| a < b)
                && stages.last() == Some(&n_trees),
            "the stages must rise to the number of trees"
        );
        let plane = n_rows.saturating_mul(width);
        ensure!(
            counts.len() == stages.len().saturating_mul(n_rows)
                && sums.len() == plane.saturating_mul(stages.len() * limits.len().max(1))
                && squares.as_ref().is_none_or(|(truth, squares)| {
                    limits.is_empty() && truth.len() == plane && squares.len() == plane
                }),
            "the sums do not have the shape of the stages, limits, rows and channels"
        );
        Ok(())
    }

    fn parts(&mut self, n_rows: usize, block_rows: usize, width: usize) -> Vec<BlockSums<'_>> {
        let mut parts = Vec::new();
        parts.resize_with(n_rows.div_ceil(block_rows), BlockSums::default);
        for plane in self.sums.chunks_mut(n_rows * width) {
            let blocks = parts.iter_mut().zip(plane.chunks_mut(block_rows * width));
            blocks.for_each(|(part, sums)| part.sums.push(sums));
        }
        for plane in self.counts.chunks_mut(n_rows) {
            let blocks = parts.iter_mut().zip(plane.chunks_mut(block_rows));
            blocks.for_each(|(part, counts)| part.counts.push(counts));
        }
        if let Some((truth, squares)) = &mut self.squares {
            let blocks =
                truth.chunks(block_rows * width).zip(squares.chunks_mut(block_rows * width));
            parts.iter_mut().zip(blocks).for_each(|(part, block)| part.squares = Some(block));
        }
        parts
    }
}

impl BlockSums<'_> {
    /// Starts a stage from the totals of the one before.
    fn carry_into(&mut self, stage: usize, per_stage: usize) {
        fn carry<T: Copy>(planes: &mut [&mut [T]], from: usize, to: usize) {
            let (earlier, later) = planes.split_at_mut(to);
            later[0].copy_from_slice(earlier[from]);
        }
        carry(&mut self.counts, stage - 1, stage);
        for plane in stage * per_stage..(stage + 1) * per_stage {
            carry(&mut self.sums, plane - per_stage, plane);
        }
    }

    /// Adds the squared errors of the leaves with `payloads`, which `rows` have reached.
    fn add_squares(&mut self, adder: LeafAdder, table: &LeafTable, rows: &[u32], payloads: &[u32]) {
        let Self { squares: Some((truth, squares)), predictions, .. } = self else { return };
        let width = adder.width;
        predictions.clear();
        predictions.resize(rows.len() * width, 0.0);
        adder.add(table, payloads.iter().copied().enumerate(), predictions);
        for (&row, prediction) in rows.iter().zip(predictions.chunks(width)) {
            let span = row as usize * width..(row as usize + 1) * width;
            let pairs = prediction.iter().zip(&truth[span.clone()]);
            for (square, (predicted, target)) in squares[span].iter_mut().zip(pairs) {
                *square += (predicted - target) * (predicted - target);
            }
        }
    }
}

impl Forest {
    /// Adds each tree's predictions for the training rows that it did not draw to `totals`.
    pub fn add_oob(&self, job: &Job, x: &Matrix, mut totals: OobSums) -> Result<()> {
        let (adder, trees, n_rows) = (LeafAdder::new(self), self.trees(), x.n_rows());
        self.check_shapes(x, n_rows, 1)?;
        let bags = self.bags(x)?;
        totals.check(trees.len(), n_rows, adder.width)?;
        let (stages, limits, per_stage) =
            (totals.stages, totals.limits, totals.limits.len().max(1));
        let report = if limits.is_empty() { LeafReport::Payload } else { LeafReport::Node };
        let plan = self.plan(job, x, KeyLayout::Rows);
        let tree_bytes = n_rows.div_ceil(8) + 4 * limits.len() * (self.n_nodes() / trees.len());
        let at_once = (BAG_BYTES / tree_bytes).max(job.threads());
        for start in (0..trees.len()).step_by(at_once) {
            let batch = start..trees.len().min(start + at_once);
            let prepare = |_: &mut (), index: usize| {
                Ok((bags.seen(job, index)?, trees[index].cut_short(limits)?))
            };
            let prepared = job.map(batch.clone(), || (), prepare)?;
            let parts = totals.parts(n_rows, plan.block_rows, adder.width).into_iter();
            self.for_blocks(job, x, plan, parts, |block, first, mut part| {
                let mut absent = Vec::new();
                for (index, (seen, cuts)) in batch.clone().zip(&prepared) {
                    job.check()?;
                    let stage = stages.partition_point(|&end| end <= index);
                    if stage > 0 && stages[stage - 1] == index {
                        part.carry_into(stage, per_stage);
                    }
                    seen.list_absent(first..first + block.keys.n_rows(), &mut absent);
                    let table = trees[index].table();
                    block.walk_some(trees, index, &absent, report, |rows, ends| {
                        let leaves =
                            || rows.iter().map(|&row| row as usize).zip(ends.iter().copied());
                        let sums = &mut part.sums[stage * per_stage..];
                        if cuts.is_empty() {
                            adder.add(table, leaves(), sums[0]);
                        }
                        for (payloads, sums) in cuts.iter().zip(sums) {
                            let cut = leaves().map(|(row, node)| (row, payloads[node as usize]));
                            adder.add(table, cut, sums);
                        }
                        rows.iter().for_each(|&row| part.counts[stage][row as usize] += 1);
                        part.add_squares(adder, table, rows, ends);
                    });
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
