//! Prediction: blocks of rows on the job's threads, and trees in order within each block.
//!
//! A row's result depends on no other row, so it has the same bits however rows are divided.

mod average;
mod convert;
mod crown;
mod keys;
mod oob;
mod paths;
mod quantile;
mod spines;
mod tally;
mod terms;
mod walk;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

pub use average::Voting;
pub(crate) use average::votes;
use keys::{Keys, Layout, TILE};
pub use paths::Paths;
pub use quantile::{Membership, SPREAD_FIELDS};
use spines::Spines;
pub use tally::Tally;
pub use terms::{Branch, Split, Terms};
use walk::{Report, Walker};

use crate::error::ensure;
use crate::model::{Forest, Tree};
use crate::{Job, Matrix, Result};

/// Walks handed to the kernel at a time: they and their results fit the first-level cache.
const BATCH: usize = 1024;
/// The keys and sums of a block. The least leaves room for a tree in the second-level cache;
/// large trees need more rows to repay reading them.
const BLOCK_BYTES: RangeInclusive<usize> = 256 << 10..=4 << 20;
/// The least [`Forest::work`] that repays waking a thread.
const WORK_PER_THREAD: usize = 50_000;

/// One thread's current rows.
#[derive(Default)]
struct Block {
    keys: Keys,
    walker: Walker,
    sums: Vec<f64>,
}

impl Keys {
    /// Walks all rows down `trees`, in order. `visit` gets a tree's index, some rows of the
    /// block, and their results.
    fn walk_all(
        &self,
        job: &Job,
        walker: &mut Walker,
        trees: &[Arc<Tree>],
        report: Report,
        mut visit: impl FnMut(usize, Range<usize>, &[u32]),
    ) -> Result<()> {
        let n_rows = self.n_rows();
        let lanes = if self.is_tiled() { TILE } else { 1 };
        let batch_rows = n_rows.div_ceil(n_rows.div_ceil(BATCH)).next_multiple_of(lanes);
        let batch_trees = BATCH / batch_rows;
        for (trees, first_tree) in trees.chunks(batch_trees).zip((0..).step_by(batch_trees)) {
            job.check()?;
            trees.iter().for_each(|tree| walk::preload(tree, n_rows));
            for first in (0..n_rows).step_by(batch_rows) {
                let rows = first..n_rows.min(first + batch_rows);
                let results = if self.is_tiled() {
                    walker.walk_tiles(trees, self, first / TILE..rows.end.div_ceil(TILE), report)
                } else {
                    walker.walk((first_tree, trees), self, first as u32..rows.end as u32, report)
                };
                let by_tree = results.chunks_exact(rows.len().next_multiple_of(lanes));
                for (results, tree) in by_tree.zip(first_tree..) {
                    visit(tree, rows.clone(), &results[..rows.len()]);
                }
            }
        }
        Ok(())
    }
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
        self.fill(job, x, (&mut vec![(); x.n_rows()], 1), |_, _| Ok(()))
    }

    /// The quicker layout for sending every row of `x` down every tree.
    fn layout(&self, x: &Matrix) -> Layout {
        // Turning a value costs about a quarter of what a tile saves on a step.
        let repays_turning = !x.lies_by_rows() || 4 * self.steps_per_row() >= self.n_features();
        let n_rows = x.n_rows();
        let fills_tiles = n_rows.next_multiple_of(TILE) - n_rows <= n_rows / 3;
        if x.sparse().is_none() && fills_tiles && repays_turning {
            Layout::Tiles
        } else {
            Layout::Rows
        }
    }

    /// The rows in a block, such that all threads that are worth waking get as many blocks.
    fn block_rows(&self, job: &Job, x: &Matrix, layout: Layout) -> usize {
        let n_rows = x.n_rows();
        let row_bytes = 4 * (self.n_features() + 1) + 8 * self.task().channels();
        let tree_bytes = 8 * (self.n_nodes() / self.trees().len());
        let most =
            ((4 * tree_bytes).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end()) / row_bytes).max(1);
        let most = x.sparse().map_or(most, Keys::most_sparse_rows);
        let threads = (self.work(n_rows) / WORK_PER_THREAD).clamp(1, job.threads());
        let rows = n_rows.div_ceil(n_rows.div_ceil(most).max(1).next_multiple_of(threads)).max(1);
        if layout == Layout::Tiles { rows.next_multiple_of(TILE) } else { rows }
    }

    /// Loads each block of `block_rows` rows and runs `task` on it, with its first row and its
    /// item of `parts`.
    fn for_blocks<P>(
        &self,
        job: &Job,
        x: &Matrix,
        (block_rows, layout): (usize, Layout),
        parts: impl Iterator<Item = P> + Send,
        task: impl Fn(&mut Block, usize, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let sparse = x.sparse().filter(|sparse| Spines::suit(self, sparse));
        let spines = sparse.map(|_| Spines::new(self)).transpose()?;
        let run = |block: &mut Block, (index, part): (usize, P)| {
            let first = index * block_rows;
            let rows = first..x.n_rows().min(first + block_rows);
            block.keys.load(job, x, rows.clone(), layout)?;
            if let Some((spines, sparse)) = spines.as_ref().zip(sparse) {
                spines.follow(sparse, rows, &mut block.walker.head_starts);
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
        (out, width): (&mut [T], usize),
        task: impl Fn(&mut Block, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        self.check_shapes(x, out.len(), width)?;
        let layout = self.layout(x);
        let block_rows = self.block_rows(job, x, layout);
        let parts = out.chunks_mut(block_rows * width);
        self.for_blocks(job, x, (block_rows, layout), parts, |block, _, part| task(block, part))
    }
}
