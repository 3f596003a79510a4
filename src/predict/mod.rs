//! Prediction: blocks of rows on the job's threads, and trees in order within each block.
//!
//! A row's result depends on no other row, so it has the same bits however rows are divided.
//!
//! A *block* is the rows that one thread works on at a time, and a *walk* is one row's way down one
//! tree. This module divides the table into blocks. Then:
//!
//! - `keys` and `convert` turn a block's values into the integers that nodes compare. Rows that
//!   are far longer than their walks are only checked for infinity, and then read where they lie.
//! - `crown`, for dense rows, and `zero_paths`, for sparse ones, skip the top of each tree.
//! - `block` hands out batches of walks, and `walk` takes them to their leaves, `step` by step.
//! - Each of the other modules makes one kind of result from the leaves.

mod additive;
mod average;
mod block;
mod convert;
mod crown;
mod curves;
mod effects;
mod jackknife;
mod keys;
mod leaf_filling;
mod oob;
mod oob_smoothing;
mod oob_sums;
mod paths;
mod quantile;
mod step;
mod walk;
mod zero_paths;

use std::ops::RangeInclusive;

pub use additive::{AdditiveBranch, AdditiveSplit, AdditiveTrees};
use block::Block;
pub use curves::Curve;
pub use effects::EFFECT_FIELDS;
pub use jackknife::JACKKNIFE_FIELDS;
use keys::{InPlace, KeyLayout, Keys, TILE, TILE_KEYS};
pub use oob_sums::OobSums;
pub use paths::Paths;
pub use quantile::SPREAD_FIELDS;
use zero_paths::ZeroPaths;

use crate::error::ensure;
use crate::model::Forest;
use crate::{Job, Matrix, Result};

/// The bytes that a block's keys and sums may take. The lower bound leaves room for a tree in the
/// second-level cache. Large trees get larger blocks, since every block has to read every tree from
/// memory.
const BLOCK_BYTES: RangeInclusive<usize> = 256 << 10..=4 << 20;
/// The least [`Forest::work`] that repays waking a thread.
const WORK_PER_THREAD: usize = 50_000;

/// How a table is divided into blocks.
#[derive(Clone, Copy)]
struct BlockPlan {
    /// The last block may have fewer.
    block_rows: usize,
    layout: KeyLayout,
}

impl Forest {
    /// Checks that `x` has our columns, and that `len` is `width` results for each of its rows.
    fn check_shapes(&self, x: &Matrix, len: usize, width: usize) -> Result<()> {
        let (found, expected) = (x.n_columns(), self.n_features());
        ensure!(found == expected, "X has {found} features, but the model takes {expected}");
        ensure!(
            x.n_rows().checked_mul(width) == Some(len),
            "the output must have {width} entries for each of {} rows",
            x.n_rows()
        );
        Ok(())
    }

    /// Refuses what prediction would: the wrong number of columns, or an infinite value.
    pub(crate) fn check_rows(&self, job: &Job, x: &Matrix) -> Result<()> {
        self.fill(job, x, &mut vec![(); x.n_rows()], 1, |_, _| Ok(()))
    }

    /// The quicker layout for sending every row of `x` down every tree.
    fn layout(&self, x: &Matrix) -> KeyLayout {
        // If X is stored by rows, it must be transposed into tiles. For each value, that costs
        // about a quarter of what tiles save on each step.
        let repays_turning = !x.lies_by_rows() || 4 * self.steps_per_row() >= self.n_features();
        let n_rows = x.n_rows();
        let fills_tiles = n_rows.next_multiple_of(TILE) - n_rows <= n_rows / 3;
        let tile_fits = self.n_features() < TILE_KEYS / TILE;
        // Making a key during a step costs about as much as making eight in a vector loop.
        let reads_few = 8 * self.steps_per_row() <= self.n_features();
        if reads_few && InPlace::new(x, 0..0).is_some() {
            KeyLayout::InPlace
        } else if x.sparse().is_none() && fills_tiles && tile_fits && repays_turning {
            KeyLayout::Tiles
        } else {
            KeyLayout::Rows
        }
    }

    /// Divides `x` into blocks that fit the cache. Each thread that is worth waking gets the same
    /// number of them.
    fn plan(&self, job: &Job, x: &Matrix, layout: KeyLayout) -> BlockPlan {
        let n_rows = x.n_rows();
        let row_bytes = 4 * (self.n_features() + 1) + 8 * self.leaf_layout().channels();
        let tree_bytes = 8 * (self.n_nodes() / self.trees().len());
        let most =
            ((4 * tree_bytes).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end()) / row_bytes).max(1);
        let most = x.sparse().map_or(most, Keys::most_sparse_rows);
        let threads = (self.work(n_rows) / WORK_PER_THREAD).clamp(1, job.threads());
        let rows = n_rows.div_ceil(n_rows.div_ceil(most).max(1).next_multiple_of(threads)).max(1);
        let block_rows =
            if layout == KeyLayout::Tiles { rows.next_multiple_of(TILE) } else { rows };
        BlockPlan { block_rows, layout }
    }

    /// As [`Self::plan`], for a task that holds `per_row` results for each row of its block.
    fn plan_holding(&self, job: &Job, x: &Matrix, per_row: usize) -> BlockPlan {
        const MOST_RESULTS: usize = 1 << 18;
        let plan = self.plan(job, x, self.layout(x));
        let most = (MOST_RESULTS / per_row).max(1);
        let most = if most > TILE { most / TILE * TILE } else { most };
        BlockPlan { block_rows: plan.block_rows.min(most), ..plan }
    }

    /// Loads each block and runs `task` on it, with its first row and its item of `parts`.
    fn for_blocks<'a, P>(
        &self,
        job: &Job,
        x: &Matrix<'a>,
        BlockPlan { block_rows, layout }: BlockPlan,
        parts: impl Iterator<Item = P> + Send,
        task: impl Fn(&mut Block, usize, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let sparse = x.sparse().filter(|sparse| ZeroPaths::suit(self, sparse));
        let zero_paths = sparse.map(|_| ZeroPaths::new(self)).transpose()?;
        let run = |block: &mut Block<'a>, (index, part): (usize, P)| {
            let first = index * block_rows;
            let rows = first..x.n_rows().min(first + block_rows);
            block.keys.load(job, x, rows.clone(), layout)?;
            if let Some((zero_paths, sparse)) = zero_paths.as_ref().zip(sparse) {
                zero_paths.follow(sparse, rows, &mut block.walker.head_starts);
            }
            task(block, first, part)
        };
        if self.work(x.n_rows()) < 2 * WORK_PER_THREAD {
            let mut block = Block::default();
            return parts.enumerate().try_for_each(|item| run(&mut block, item));
        }
        job.map(parts.enumerate(), Block::default, run).map(drop)
    }

    /// Runs `task` on each block of `x` and its part of `out`, which has `width` entries a row.
    fn fill<T: Send>(
        &self,
        job: &Job,
        x: &Matrix,
        out: &mut [T],
        width: usize,
        task: impl Fn(&mut Block, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        self.check_shapes(x, out.len(), width)?;
        let plan = self.plan(job, x, self.layout(x));
        let parts = out.chunks_mut(plan.block_rows * width);
        self.for_blocks(job, x, plan, parts, |block, _, part| task(block, part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::{Kind, Recipe};
    use crate::matrix::{Dtype, Strided};
    use crate::model::{Draft, DraftNode, Summaries, Tree, Values};

    #[test]
    fn a_block_of_a_very_wide_table_is_one_row() {
        let values = Values { numbers: vec![0.0], ..Values::default() };
        let summaries = Summaries {
            rows: vec![1],
            weights: vec![1.0],
            impurities: vec![0.0],
            values,
            ..Summaries::default()
        };
        let draft = Draft { nodes: vec![DraftNode::leaf(0)], summaries, ..Draft::default() };
        for (width, block_rows) in [(1 << 18, TILE), (1 << 19, 1), (1 << 30, 1)] {
            let recipe = Recipe::new(Kind::Regression, "squared_error", 1, None).unwrap();
            let tree = Tree::new(&draft, width, recipe.leaves()).unwrap().into();
            let forest = Forest::new(width, recipe, vec![tree]).unwrap();
            let zeros = Strided::new(&[0], Dtype::U8, [64, width], [0, 0]).unwrap();
            let x = Matrix::new(vec![zeros]).unwrap();
            assert_eq!(forest.plan(&Job::new(1), &x, forest.layout(&x)).block_rows, block_rows);
        }
    }
}
