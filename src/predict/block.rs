//! One thread's current rows, handed to the walker in batches that fit the first-level cache.

use std::ops::Range;
use std::sync::Arc;

use super::keys::{Keys, TILE};
use super::walk::{LeafReport, Walker};
use crate::model::Tree;
use crate::model::nodes::Nodes;
use crate::model::table::LeafTable;
use crate::{Job, Result};

/// The most walks in a batch.
const BATCH: usize = 1024;
/// About how many nodes one walk brings into the cache, counting all those in the cache lines that
/// it is the first to read.
const NODES_PER_WALK: usize = 32;
/// A tree of up to this many nodes is in the cache after one group of walks.
const FEW_NODES: usize = super::step::LANES * NODES_PER_WALK;

#[derive(Default)]
pub(super) struct Block<'a> {
    pub keys: Keys<'a>,
    pub walker: Walker,
    /// Room for the rows' class shares, where only the best class is asked for.
    pub shares: Vec<f64>,
}

impl Block<'_> {
    /// Walks all rows down `trees`, in order. `visit` gets a tree's index, some rows of the
    /// block, and their results.
    pub fn walk_all(
        &mut self,
        job: &Job,
        trees: &[Arc<Tree>],
        report: LeafReport,
        mut visit: impl FnMut(usize, Range<usize>, &[u32]),
    ) -> Result<()> {
        let Self { keys, walker, .. } = self;
        let n_rows = keys.n_rows();
        let lanes = if keys.is_tiled() { TILE } else { 1 };
        let batch_rows = n_rows.div_ceil(n_rows.div_ceil(BATCH)).next_multiple_of(lanes);
        let batch_trees = BATCH / batch_rows;
        for first_tree in (0..trees.len()).step_by(batch_trees) {
            job.check()?;
            let chosen = first_tree..trees.len().min(first_tree + batch_trees);
            trees[chosen.clone()].iter().for_each(|tree| preload(tree, n_rows));
            for first in (0..n_rows).step_by(batch_rows) {
                let rows = first..n_rows.min(first + batch_rows);
                let results = if keys.is_tiled() {
                    let tiles = first / TILE..rows.end.div_ceil(TILE);
                    walker.walk_tiles(&trees[chosen.clone()], keys, tiles, report)
                } else {
                    walker.walk(trees, chosen.clone(), keys, first as u32..rows.end as u32, report)
                };
                let by_tree = results.chunks_exact(rows.len().next_multiple_of(lanes));
                for (results, tree) in by_tree.zip(first_tree..) {
                    visit(tree, rows.clone(), &results[..rows.len()]);
                }
            }
        }
        Ok(())
    }

    /// Walks some `rows` down the tree at `index`. `visit` gets batches of them with their results.
    pub fn walk_some(
        &mut self,
        trees: &[Arc<Tree>],
        index: usize,
        rows: &[u32],
        report: LeafReport,
        mut visit: impl FnMut(&[u32], &[u32]),
    ) {
        let Self { keys, walker, .. } = self;
        preload(&trees[index], rows.len());
        for rows in rows.chunks(BATCH) {
            visit(rows, walker.walk(trees, index..index + 1, keys, rows.iter().copied(), report));
        }
    }

    /// Writes the result of every walk, rows by trees. `namer` gives, for a tree, what to write
    /// for each result.
    pub fn write_results<'a, T, N: Fn(u32) -> T>(
        &mut self,
        job: &Job,
        trees: &'a [Arc<Tree>],
        report: LeafReport,
        out: &mut [T],
        namer: impl Fn(&'a Tree) -> N,
    ) -> Result<()> {
        self.walk_all(job, trees, report, |tree, rows, results| {
            let name = namer(&trees[tree]);
            rows.zip(results)
                .for_each(|(row, &result)| out[row * trees.len() + tree] = name(result));
        })
    }
}

/// Brings a tree into the cache by reading it from start to end, if `n_rows` walks will visit most
/// of it anyway. Sequential reads are several times as fast as those of the walks.
fn preload(tree: &Tree, n_rows: usize) {
    fn touch<T: Copy>(items: &[T]) {
        const CACHE_LINE: usize = 64;
        for &item in items.iter().step_by(CACHE_LINE / size_of::<T>()) {
            std::hint::black_box(item);
        }
    }
    if tree.n_nodes() / NODES_PER_WALK <= n_rows && tree.n_nodes() > FEW_NODES {
        match tree.nodes() {
            Nodes::Narrow(nodes) => touch(nodes),
            Nodes::Wide(nodes) => touch(nodes),
        }
        if let LeafTable::Dense(numbers) = tree.table()
            && numbers.len() <= 2 * tree.n_nodes()
        {
            touch(numbers);
        }
    }
}
