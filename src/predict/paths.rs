//! The leaves that rows reach, and the nodes on their way.

use std::convert::identity;

use super::walk::LeafReport;
use crate::memory::zeroed;
use crate::model::{Forest, Tree};
use crate::{Job, Matrix, Result};

/// A sparse matrix of ones, by rows, with a column for each node of each tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    /// Where each row starts in `indices`, then where the last one ends.
    pub indptr: Vec<i64>,
    /// The columns of the nodes that each row passes, in rising order.
    pub indices: Vec<i64>,
    /// The first column of each tree, then the number of columns.
    pub tree_starts: Vec<i64>,
}

/// A node's way back to the root.
#[derive(Clone, Copy, Default)]
struct Ancestry {
    parent: u32,
    depth: u32,
}

/// The ancestry of each node, by id.
fn ancestries(tree: &Tree) -> Vec<Ancestry> {
    let (ids, mut all) = (tree.ids(), vec![Ancestry::default(); tree.n_nodes()]);
    for (node, &parent) in tree.plain_nodes().iter().zip(ids).filter(|(node, _)| !node.is_leaf()) {
        let ancestry = Ancestry { parent, depth: all[parent as usize].depth + 1 };
        ids[node.left as usize..][..2].iter().for_each(|&child| all[child as usize] = ancestry);
    }
    all
}

impl Forest {
    /// Writes, row by row, the id of the leaf reached in each tree.
    pub fn apply(&self, job: &Job, x: &Matrix, out: &mut [i64]) -> Result<()> {
        self.fill(job, x, out, self.trees().len(), |block, out| {
            block.write_results(job, self.trees(), LeafReport::Node, out, |tree| {
                let ids = tree.ids();
                move |leaf| ids[leaf as usize].into()
            })
        })
    }

    /// The stored position of the leaf reached, rows by trees.
    pub(crate) fn leaves(&self, job: &Job, x: &Matrix) -> Result<Vec<u32>> {
        self.results(job, x, LeafReport::Node)
    }

    /// What `report` says of the leaf reached, rows by trees.
    pub(super) fn results(&self, job: &Job, x: &Matrix, report: LeafReport) -> Result<Vec<u32>> {
        let trees = self.trees();
        let mut results = zeroed(x.n_rows().saturating_mul(trees.len()))?;
        self.fill(job, x, &mut results, trees.len(), |block, out| {
            block.write_results(job, trees, report, out, |_| identity)
        })?;
        Ok(results)
    }

    /// The nodes that each row passes.
    pub fn decision_path(&self, job: &Job, x: &Matrix) -> Result<Paths> {
        const BLOCK_ROWS: usize = 256;
        let trees = self.trees();
        let mut leaves: Vec<i64> = zeroed(x.n_rows().saturating_mul(trees.len()))?;
        self.apply(job, x, &mut leaves)?;
        let mut tree_starts = vec![0];
        for (index, tree) in trees.iter().enumerate() {
            tree_starts.push(tree_starts[index] + tree.n_nodes() as i64);
        }
        // Finding every node's parent costs more than a few rows' walks.
        if self.work(x.n_rows()).saturating_mul(8) < self.n_nodes() {
            return self.descend(job, x, tree_starts);
        }
        let ancestries = job.map(trees.iter(), || (), |_, tree| Ok(ancestries(tree)))?;
        let mut indptr: Vec<i64> = zeroed(x.n_rows() + 1)?;
        for (row, leaves) in leaves.chunks(trees.len()).enumerate() {
            job.check()?;
            let depths =
                leaves.iter().zip(&ancestries).map(|(&leaf, all)| all[leaf as usize].depth);
            indptr[row + 1] = indptr[row] + depths.map(|depth| i64::from(depth) + 1).sum::<i64>();
        }
        let mut indices: Vec<i64> = zeroed(indptr[x.n_rows()] as usize)?;
        let mut rest = indices.as_mut_slice();
        let blocks = leaves.chunks(BLOCK_ROWS * trees.len()).enumerate().map(|(block, leaves)| {
            let bounds = &indptr[block * BLOCK_ROWS..][..=leaves.len() / trees.len()];
            let len = (bounds[bounds.len() - 1] - bounds[0]) as usize;
            (leaves, bounds, rest.split_off_mut(..len).expect("the rows' lengths add up"))
        });
        job.map(blocks, Vec::new, |cursors: &mut Vec<usize>, (leaves, bounds, out)| {
            cursors.clear();
            cursors.extend(bounds.iter().map(|bound| (bound - bounds[0]) as usize));
            for (tree, all) in ancestries.iter().enumerate() {
                job.check()?;
                for (leaves, cursor) in leaves.chunks(trees.len()).zip(cursors.iter_mut()) {
                    let mut id = leaves[tree] as usize;
                    let path = &mut out[*cursor..][..=all[id].depth as usize];
                    *cursor += path.len();
                    for column in path.iter_mut().rev() {
                        *column = tree_starts[tree] + id as i64;
                        id = all[id].parent as usize;
                    }
                }
            }
            Ok(())
        })?;
        Ok(Paths { indptr, indices, tree_starts })
    }

    /// The paths of a few rows, one step at a time.
    fn descend(&self, job: &Job, x: &Matrix, tree_starts: Vec<i64>) -> Result<Paths> {
        let (mut indptr, mut indices) = (vec![0], Vec::new());
        for row in 0..x.n_rows() {
            job.check()?;
            for (tree, start) in self.trees().iter().zip(&tree_starts) {
                let (ids, mut index) = (tree.ids(), 0);
                indices.try_reserve(tree.depth() + 1)?;
                loop {
                    indices.push(start + i64::from(ids[index as usize]));
                    let node = tree.plain_node(index);
                    if node.is_leaf() {
                        break;
                    }
                    let left = node.sends_left(x.get(row, node.column as usize));
                    index = node.left + u32::from(!left);
                }
            }
            indptr.push(indices.len() as i64);
        }
        Ok(Paths { indptr, indices, tree_starts })
    }
}
