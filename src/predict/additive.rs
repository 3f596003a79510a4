//! A forest as a sum of trees whose leaves each add one number to one channel, as ONNX wants it.
//!
//! A tree whose leaves hold up to `k` non-zero numbers becomes `k` trees. The `i`th of them has
//! each leaf's `i`th number, and is cut off wherever no leaf below has that many. So the size grows
//! with the count of non-zero numbers, and not with leaves times classes.

use std::iter::once;

use super::average::LeafAdder;
use crate::model::{DraftNode, Forest, Tree};
use crate::strategy::LeafLayout;
use crate::{Job, Result};

/// Where a branch leads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AdditiveBranch {
    /// Whether `index` counts leaves, and not splits.
    pub is_leaf: bool,
    /// A place in [`AdditiveTrees::leaves`] or [`AdditiveTrees::splits`].
    pub index: usize,
}

/// A test that sends values up to and including `threshold` down the first of `branches`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AdditiveSplit {
    /// The encoded column.
    pub column: u32,
    /// Never NaN.
    pub threshold: f32,
    /// Whether NaN takes the first branch.
    pub missing_left: bool,
    /// Left, then right.
    pub branches: [AdditiveBranch; 2],
}

/// Trees whose sum, divided by the number of the forest's trees, is its prediction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AdditiveTrees {
    /// The first split of each tree. Every tree has one.
    pub roots: Vec<usize>,
    /// The splits of all the trees.
    pub splits: Vec<AdditiveSplit>,
    /// A channel, and what is added to it.
    pub leaves: Vec<(u32, f64)>,
}

/// The channels and numbers, other than zeros, that each node adds. A split has none.
fn numbers_by_node(forest: &Forest, tree: &Tree, adder: LeafAdder) -> Vec<Vec<(u32, f64)>> {
    let mut sums = vec![0.0; forest.leaf_layout().channels()];
    let holds_shares = match forest.leaf_layout() {
        LeafLayout::Dense { .. } => false,
        LeafLayout::Shares { .. } => true,
    };
    let numbers = |node: &DraftNode| {
        if !node.is_leaf() {
            return Vec::new();
        } else if holds_shares && (node.summary as usize) < sums.len() {
            return vec![(node.summary, 1.0)];
        }
        sums.fill(0.0);
        adder.add(tree.table(), once((0, node.summary)), &mut sums);
        (0..).zip(sums.iter().copied()).filter(|&(_, number)| number != 0.0).collect()
    };
    tree.plain_nodes().iter().map(numbers).collect()
}

impl AdditiveTrees {
    fn add_tree(&mut self, job: &Job, tree: &Tree, numbers: &[Vec<(u32, f64)>]) -> Result<()> {
        let nodes = tree.plain_nodes();
        let mut most: Vec<_> = numbers.iter().map(Vec::len).collect();
        for (index, node) in nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_leaf()) {
            most[index] = most[node.left as usize].max(most[node.left as usize + 1]);
        }
        for part in 0..most[0].max(1) {
            job.check()?;
            self.splits.try_reserve(tree.n_leaves())?;
            self.leaves.try_reserve(tree.n_leaves() + 1)?;
            self.roots.push(self.splits.len());
            let mut pending = vec![(0, self.splits.len())];
            self.splits.push(AdditiveSplit::default());
            while let Some((index, place)) = pending.pop() {
                let node = nodes[index];
                let left = node.left as usize;
                // A tree of one leaf becomes a split with that leaf on both sides.
                let children = if node.is_leaf() { [index; 2] } else { [left, left + 1] };
                let branches = children.map(|child| {
                    if nodes[child].is_leaf() || most[child] <= part {
                        self.leaves.push(numbers[child].get(part).copied().unwrap_or_default());
                        return AdditiveBranch { is_leaf: true, index: self.leaves.len() - 1 };
                    }
                    pending.push((child, self.splits.len()));
                    self.splits.push(AdditiveSplit::default());
                    AdditiveBranch { is_leaf: false, index: self.splits.len() - 1 }
                });
                self.splits[place] = if node.is_leaf() {
                    AdditiveSplit { branches, ..AdditiveSplit::default() }
                } else {
                    let (column, threshold) = (node.column, node.threshold);
                    AdditiveSplit { column, threshold, missing_left: node.missing_left, branches }
                };
            }
        }
        Ok(())
    }
}

impl Forest {
    /// The forest as [`AdditiveTrees`], unless that takes more than `most_splits` splits.
    pub fn additive_trees(&self, job: &Job, most_splits: usize) -> Result<Option<AdditiveTrees>> {
        let (adder, mut additive) = (LeafAdder::new(self), AdditiveTrees::default());
        for tree in self.trees() {
            additive.add_tree(job, tree, &numbers_by_node(self, tree, adder))?;
            if additive.splits.len() > most_splits {
                return Ok(None);
            }
        }
        Ok(Some(additive))
    }
}
