//! A tree under construction, whose thresholds are still pairs of rows.
//!
//! Search sees only ranks. Looking the values up in X afterwards spares a table of every
//! column's distinct values, and lets the cache misses overlap.

use crate::Matrix;
use crate::model::{Draft, DraftNode, Numbering, round_down};

/// A split, and the rows on either side of its threshold.
struct Gap {
    node: u32,
    neighbours: [u32; 2],
}

pub(super) struct Sketch {
    pub draft: Draft,
    gaps: Vec<Gap>,
}

impl Sketch {
    /// A tree of one node that is yet to be decided.
    pub fn new(numbering: Numbering) -> Self {
        let draft = Draft { nodes: vec![DraftNode::leaf(0)], numbering, ..Draft::default() };
        Self { draft, gaps: Vec::new() }
    }

    /// Makes node `index` the split `node`, adds its children and returns the left one.
    #[inline(always)]
    pub fn split(&mut self, index: u32, node: DraftNode, neighbours: Option<[u32; 2]>) -> u32 {
        let nodes = &mut self.draft.nodes;
        let left = nodes.len() as u32;
        nodes[index as usize] = DraftNode { left, ..node };
        nodes.extend([DraftNode::leaf(0); 2]);
        if let Some(neighbours) = neighbours {
            self.gaps.push(Gap { node: index, neighbours });
        }
        left
    }

    /// Puts `subtree` in the place of node `index`, as if it had grown here.
    pub fn graft(&mut self, index: u32, subtree: Self) {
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
        self.gaps.extend(subtree.gaps.iter().map(|gap| Gap { node: place(gap.node), ..*gap }));

        let added = subtree.draft.summaries;
        let first_share = summaries.values.channels.len() as u32;
        summaries.rows.extend(added.rows);
        summaries.weights.extend(added.weights);
        summaries.impurities.extend(added.impurities);
        summaries.values.numbers.extend(added.values.numbers);
        summaries.values.channels.extend(added.values.channels);
        summaries.values.ends.extend(added.values.ends.iter().map(|end| first_share + end));
    }

    /// Sets each threshold midway between its two rows, or past all numbers if one is NaN.
    pub fn finish(mut self, x: &Matrix) -> Draft {
        for Gap { node, neighbours } in self.gaps {
            let node = &mut self.draft.nodes[node as usize];
            let [low, high] = neighbours.map(|row| x.get(row as usize, node.column as usize));
            let middle = (f64::from(low) + f64::from(high)) / 2.0;
            node.threshold = if middle.is_nan() { f32::INFINITY } else { round_down(middle) };
        }
        self.draft
    }
}
