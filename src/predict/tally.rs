//! Running sums of out-of-bag predictions, for many sizes of forest and of tree in one walk.
//!
//! Trees are added in order, so each sum has the bits that a smaller forest's would.

use std::sync::Arc;

use super::average::Adder;
use super::oob::{BAG_BYTES, Bag};
use super::{Block, Forest, Job, Layout, Matrix, Report, Result, Tree, Voting, ensure};
use crate::bag::Bootstrap;
use crate::model::Limits;

/// What to add up, and where. The first stage adds to what its buffers hold.
#[derive(Debug)]
pub struct Tally<'a> {
    /// Rising numbers of trees, up to all of them.
    pub stages: &'a [usize],
    /// Ways to cut the trees short. Without any, there is one set of sums, of whole trees.
    pub limits: &'a [Limits],
    /// By stage, limit, row and channel: the sum over the trees that did not draw the row.
    pub sums: &'a mut [f64],
    /// By stage and row: the number of those trees.
    pub counts: &'a mut [u32],
    /// The targets by row and channel, and sums of the same shape that gain the square of each
    /// whole tree's error.
    pub squares: Option<(&'a [f64], &'a mut [f64])>,
}

/// One block's rows of each buffer of a [`Tally`].
#[derive(Default)]
struct Part<'a> {
    sums: Vec<&'a mut [f64]>,
    counts: Vec<&'a mut [u32]>,
    squares: Option<(&'a [f64], &'a mut [f64])>,
}

impl Tally<'_> {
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

    fn parts(&mut self, n_rows: usize, block_rows: usize, width: usize) -> Vec<Part<'_>> {
        let mut parts = Vec::new();
        parts.resize_with(n_rows.div_ceil(block_rows), Part::default);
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

impl Part<'_> {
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

    /// Adds the squared errors of `predictions`, which are those of `rows`.
    fn add_squares(&mut self, rows: &[u32], predictions: &[f64], width: usize) {
        let Some((truth, squares)) = &mut self.squares else { return };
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
    /// Adds each tree's predictions for the training rows that it did not draw to `tally`.
    /// `seeds` are those that the trees were grown from.
    pub fn tally_oob(
        &self,
        job: &Job,
        x: &Matrix,
        (bootstrap, seeds): (&Bootstrap, &[u32]),
        voting: Voting,
        mut tally: Tally,
    ) -> Result<()> {
        let (adder, width) = (Adder::new(self, voting)?, self.task().channels());
        let (n_rows, n_trees) = (x.n_rows(), self.trees().len());
        self.check_bags(x, bootstrap, seeds)?;
        tally.check(n_trees, n_rows, width)?;
        let (stages, limits, per_stage) = (tally.stages, tally.limits, tally.limits.len().max(1));
        let report = if limits.is_empty() { Report::Payload } else { Report::Node };
        let block_rows = self.block_rows(job, x, Layout::Rows);
        let tree_bytes = n_rows.div_ceil(8) + 4 * limits.len() * (self.n_nodes() / n_trees);
        let at_once = (BAG_BYTES / tree_bytes).max(job.threads());
        for start in (0..n_trees).step_by(at_once) {
            let batch = start..n_trees.min(start + at_once);
            let prepare = |_: &mut (), index: usize| {
                Ok((
                    Bag::new(job, bootstrap, seeds[index])?,
                    self.trees()[index].cut_short(limits)?,
                ))
            };
            let prepared = job.map(batch.clone(), || (), prepare)?;
            let parts = tally.parts(n_rows, block_rows, width).into_iter();
            self.for_blocks(
                job,
                x,
                (block_rows, Layout::Rows),
                parts,
                |block, first, mut part| {
                    let (mut absent, mut own) = (Vec::new(), Vec::new());
                    for (index, (bag, cuts)) in batch.clone().zip(&prepared) {
                        job.check()?;
                        let stage = stages.partition_point(|&end| end <= index);
                        if stage > 0 && stages[stage - 1] == index {
                            part.carry_into(stage, per_stage);
                        }
                        bag.list_absent(first..first + block.keys.n_rows(), &mut absent);
                        let table = self.trees()[index].table();
                        block.walk_some(self.trees(), index, &absent, report, |rows, ends| {
                            let leaves =
                                || rows.iter().map(|&row| row as usize).zip(ends.iter().copied());
                            let sums = &mut part.sums[stage * per_stage..];
                            if cuts.is_empty() {
                                adder.add(table, leaves(), sums[0]);
                            }
                            for (payloads, sums) in cuts.iter().zip(sums) {
                                let cut =
                                    leaves().map(|(row, node)| (row, payloads[node as usize]));
                                adder.add(table, cut, sums);
                            }
                            rows.iter().for_each(|&row| part.counts[stage][row as usize] += 1);
                            if part.squares.is_some() {
                                own.clear();
                                own.resize(rows.len() * width, 0.0);
                                adder.add(table, ends.iter().copied().enumerate(), &mut own);
                                part.add_squares(rows, &own, width);
                            }
                        });
                    }
                    Ok(())
                },
            )?;
        }
        Ok(())
    }

    pub(super) fn check_bags(
        &self,
        x: &Matrix,
        bootstrap: &Bootstrap,
        seeds: &[u32],
    ) -> Result<()> {
        self.check_shapes(x, x.n_rows(), 1)?;
        ensure!(seeds.len() == self.trees().len(), "there must be a seed for each tree");
        ensure!(
            x.n_rows() == bootstrap.n_rows(),
            "X does not have the rows that the trees drew from"
        );
        Ok(())
    }
}

impl Block {
    /// Walks some `rows` down the tree at `index`. `visit` gets batches of them with their results.
    pub(super) fn walk_some(
        &mut self,
        trees: &[Arc<Tree>],
        index: usize,
        rows: &[u32],
        report: Report,
        mut visit: impl FnMut(&[u32], &[u32]),
    ) {
        super::walk::preload(&trees[index], rows.len());
        for rows in rows.chunks(super::BATCH) {
            let tree = (index, &trees[index..=index]);
            visit(rows, self.walker.walk(tree, &self.keys, rows.iter().copied(), report));
        }
    }
}
