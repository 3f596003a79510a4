//! A tree under construction, whose thresholds are still pairs of rows.
//!
//! Search sees only ranks. Looking the values up in X afterwards spares a table of every
//! column's distinct values, and lets the cache misses overlap.

use crate::error::ensure;
use crate::memory::reserve;
use crate::model::{Draft, DraftNode, NODE_LIMIT, Numbering, round_down};
use crate::{Job, Result};

/// A split, and the rows on either side of its threshold.
struct PendingThreshold {
    node: u32,
    neighbours: [u32; 2],
}

pub(super) struct TreeBuilder {
    pub draft: Draft,
    thresholds: Vec<PendingThreshold>,
}

impl TreeBuilder {
    /// A tree of one node that is yet to be decided.
    pub fn new(numbering: Numbering) -> Self {
        let draft = Draft { nodes: vec![DraftNode::leaf(0)], numbering, ..Draft::default() };
        Self { draft, thresholds: Vec::new() }
    }

    #[inline(always)]
    fn reserve(&mut self, nodes: usize) -> Result<()> {
        ensure!(
            self.draft.nodes.len() + nodes <= NODE_LIMIT,
            "a tree can have at most {NODE_LIMIT} nodes: raise min_samples_leaf or set max_samples"
        );
        reserve(&mut self.draft.nodes, nodes)?;
        reserve(&mut self.thresholds, nodes / 2)
    }

    /// Makes node `index` the split `node`, adds its children and returns the left one.
    #[inline(always)]
    pub fn split(
        &mut self,
        index: u32,
        node: DraftNode,
        neighbours: Option<[u32; 2]>,
    ) -> Result<u32> {
        self.reserve(2)?;
        let nodes = &mut self.draft.nodes;
        let left = nodes.len() as u32;
        nodes[index as usize] = DraftNode { left, ..node };
        nodes.extend([DraftNode::leaf(0); 2]);
        if let Some(neighbours) = neighbours {
            self.thresholds.push(PendingThreshold { node: index, neighbours });
        }
        Ok(left)
    }

    /// Puts `subtree` in the place of node `index`, as if it had grown here.
    pub fn graft(&mut self, job: &Job, index: u32, subtree: Self) -> Result<()> {
        self.reserve(subtree.draft.nodes.len())?;
        let Draft { nodes, summaries, .. } = &mut self.draft;
        let (first_node, first_summary) = (nodes.len() as u32, summaries.rows.len() as u32);
        let place = |node: u32| if node == 0 { index } else { first_node + node - 1 };
        let mut moved = subtree.draft.nodes.into_iter().map(|node| DraftNode {
            left: if node.is_leaf() { 0 } else { place(node.left) },
            summary: node.summary.saturating_add(first_summary),
            ..node
        });
        nodes[index as usize] = moved.next().expect("a tree has a root");
        nodes.extend(moved);
        job.check()?;
        self.thresholds.extend(
            subtree
                .thresholds
                .iter()
                .map(|pending| PendingThreshold { node: place(pending.node), ..*pending }),
        );

        let added = subtree.draft.summaries;
        let sparse = !added.values.ends.is_empty();
        summaries.reserve(added.rows.len(), added.values.numbers.len(), sparse)?;
        let first_share = summaries.values.channels.len() as u32;
        job.check()?;
        summaries.rows.extend(added.rows);
        summaries.weights.extend(added.weights);
        summaries.impurities.extend(added.impurities);
        summaries.values.numbers.extend(added.values.numbers);
        summaries.values.channels.extend(added.values.channels);
        summaries.values.ends.extend(added.values.ends.iter().map(|end| first_share + end));
        Ok(())
    }

    /// Sets each threshold midway between its two rows, or past all numbers if one is NaN.
    /// `value` reads a row and column as the tree saw them.
    pub fn finish(mut self, job: &Job, value: impl Fn(usize, usize) -> f32) -> Result<Draft> {
        for PendingThreshold { node, neighbours } in self.thresholds {
            job.check()?;
            let node = &mut self.draft.nodes[node as usize];
            let [low, high] = neighbours.map(|row| value(row as usize, node.column as usize));
            let middle = (f64::from(low) + f64::from(high)) / 2.0;
            node.threshold = if middle.is_nan() { f32::INFINITY } else { round_down(middle) };
        }
        Ok(self.draft)
    }
}
