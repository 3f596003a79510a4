//! Minimal cost-complexity pruning, as in CART (Breiman, Friedman, Olshen and Stone, 1984).

use std::collections::BinaryHeap;

use super::{Draft, DraftNode, Forest};
use crate::Result;
use crate::memory::{check_headroom, reserve};
use crate::strategy::{LeafLayout, Rule};

/// Splits that are pruned in one step: a split, and those below it that outlast it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Branch {
    /// The bits of the gain per split. It is not negative, so they sort as it does.
    alpha: u64,
    gain: u64,
    splits: u32,
}

/// The steps of weakest-link pruning, from the whole tree to its root.
#[derive(Clone, Debug, PartialEq)]
pub struct PruningPath {
    /// The least `ccp_alpha` that gives each tree.
    pub alphas: Vec<f64>,
    /// Each tree's weighted mean of leaf impurities.
    pub impurities: Vec<f64>,
}

impl Draft {
    /// For each split, the least alpha that prunes it if no ancestor is pruned first; and the
    /// tree's branches, weakest first.
    ///
    /// It works from the leaves up. A split absorbs the strongest branch below it for as long as
    /// that raises its gain per split. Merging heaps of branches takes O(n log² n) in all.
    fn branches(&mut self, layout: &LeafLayout, rule: Rule) -> Result<(Vec<f64>, Vec<Branch>)> {
        let mut alphas = self.derive_summaries(layout, rule)?;
        check_headroom::<(BinaryHeap<Branch>, [Branch; 2])>(self.nodes.len())?;
        let mut below = vec![BinaryHeap::<Branch>::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_leaf())
        {
            let mut heap = std::mem::take(&mut below[node.left as usize]);
            heap.append(&mut std::mem::take(&mut below[node.left as usize + 1]));
            let (mut gain, mut splits) = ((alphas[index] * self.share(node)).abs(), 1);
            while let Some(&branch) = heap.peek()
                && f64::from_bits(branch.alpha) >= gain / f64::from(splits)
            {
                heap.pop();
                gain += f64::from_bits(branch.gain);
                splits += branch.splits;
            }
            alphas[index] = gain / f64::from(splits);
            heap.push(Branch { alpha: alphas[index].to_bits(), gain: gain.to_bits(), splits });
            below[index] = heap;
        }
        Ok((alphas, below.swap_remove(0).into_sorted_vec()))
    }

    /// A node's share of the tree's weight.
    fn share(&self, node: &DraftNode) -> f64 {
        let weights = &self.summaries.weights;
        weights[node.summary as usize] / weights[self.nodes[0].summary as usize]
    }

    /// The smallest subtree that minimises `impurity + alpha * leaves`, numbered in preorder.
    pub fn pruned(mut self, layout: &LeafLayout, rule: Rule, alpha: f64) -> Result<Self> {
        let explicit = self.has_inner_summaries();
        let (alphas, _) = self.branches(layout, rule)?;
        let mut pruned = Self { nodes: vec![DraftNode::leaf(0)], ..Self::default() };
        let mut waiting = vec![(0, 0)];
        while let Some((old, new)) = waiting.pop() {
            let node = self.nodes[old];
            let splits = !node.is_leaf() && alphas[old] > alpha;
            let summary = if explicit || !splits {
                self.copy_summary(node.summary as usize, layout, &mut pruned)?
            } else {
                DraftNode::DERIVED
            };
            pruned.nodes[new] = DraftNode::leaf(summary);
            if splits {
                let (old_left, left) = (node.left as usize, pruned.nodes.len());
                pruned.nodes[new] = DraftNode { left: left as u32, summary, ..node };
                reserve(&mut pruned.nodes, 2)?;
                pruned.nodes.extend([DraftNode::leaf(0); 2]);
                waiting.extend([(old_left + 1, left + 1), (old_left, left)]);
            }
        }
        Ok(pruned)
    }

    fn copy_summary(&self, summary: usize, layout: &LeafLayout, into: &mut Self) -> Result<u32> {
        let (from, to) = (&self.summaries, &mut into.summaries);
        let entries = from.values.entries(layout, summary);
        to.reserve(1, entries.len(), layout.is_sparse())?;
        to.rows.push(from.rows[summary]);
        to.weights.push(from.weights[summary]);
        to.impurities.push(from.impurities[summary]);
        to.values.push(layout, entries);
        Ok(to.rows.len() as u32 - 1)
    }
}

impl Forest {
    /// The pruning path of the tree at `index`.
    pub fn pruning_path(&self, index: usize) -> Result<PruningPath> {
        let mut draft = self.tree(index)?.to_draft();
        let (_, branches) = draft.branches(self.leaf_layout(), self.rule())?;
        let cost = |leaf: &DraftNode| {
            draft.share(leaf) * draft.summaries.impurities[leaf.summary as usize]
        };
        let mut impurity: f64 = draft.nodes.iter().filter(|node| node.is_leaf()).map(cost).sum();
        let mut path = PruningPath { alphas: vec![0.0], impurities: vec![impurity] };
        for branch in branches {
            impurity += f64::from_bits(branch.gain);
            path.alphas.push(f64::from_bits(branch.alpha));
            path.impurities.push(impurity);
        }
        Ok(path)
    }
}
