//! A tree under construction, whose thresholds are still pairs of rows.
//!
//! Search sees only ranks. Looking the values up in X afterwards spares a table of every
//! column's distinct values, and lets the cache misses overlap.

use super::codes::View;
use super::node::{Row, TreeLabeller};
use super::partition::Division;
use crate::error::ensure;
use crate::memory::reserve;
use crate::model::{Draft, DraftNode, NODE_LIMIT, Numbering, round_down};
use crate::{Job, Result};

/// A split, and the rows on either side of its threshold.
struct PendingThreshold {
    node: u32,
    column: u32,
    neighbours: [u32; 2],
}

/// Its buffers can serve one tree after another.
#[derive(Default)]
pub(super) struct TreeBuilder {
    pub draft: Draft,
    thresholds: Vec<PendingThreshold>,
}

impl TreeBuilder {
    /// Starts a tree of one node that is yet to be decided.
    pub fn restart(&mut self, numbering: Numbering) {
        self.draft.nodes.clear();
        self.draft.nodes.push(DraftNode::leaf(0));
        self.draft.summaries.clear();
        self.draft.numbering = numbering;
        self.thresholds.clear();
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

    /// Makes node `index`, which has `n_rows`, a split on `view`. Adds its children and returns the
    /// left one. Unless a `threshold` is given, it will lie midway between the two sides.
    #[inline(always)]
    pub fn split(
        &mut self,
        index: u32,
        (view, threshold): (View, Option<f32>),
        division: Division,
        n_rows: usize,
        summary: u32,
    ) -> Result<u32> {
        self.reserve(2)?;
        // Where training had no NaN, it follows most of the rows.
        let missing_left =
            if division.has_missing { view.missing_left() } else { 2 * division.left > n_rows };
        let nodes = &mut self.draft.nodes;
        let left = nodes.len() as u32;
        nodes[index as usize] = DraftNode {
            left,
            column: view.column,
            threshold: threshold.unwrap_or_default(),
            missing_left,
            summary,
        };
        nodes.extend([DraftNode::leaf(0); 2]);
        if threshold.is_none() {
            let (column, neighbours) = (view.column, division.neighbours);
            self.thresholds.push(PendingThreshold { node: index, column, neighbours });
        }
        Ok(left)
    }

    /// Makes node `index` a leaf of `n_rows` rows of this `weight`, which all agree with `row`.
    #[inline(always)]
    pub fn close_pure(
        &mut self,
        index: u32,
        labeller: &TreeLabeller,
        row: &Row,
        n_rows: usize,
        weight: f64,
    ) -> Result<()> {
        let summary = labeller.summarise_pure(row, n_rows, weight, &mut self.draft.summaries)?;
        self.draft.nodes[index as usize] = DraftNode::leaf(summary);
        Ok(())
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
        summaries.reserve(added.rows.len(), 0, false)?;
        job.check()?;
        summaries.rows.extend(added.rows);
        summaries.weights.extend(added.weights);
        summaries.impurities.extend(added.impurities);
        summaries.values.append(added.values)?;
        summaries.jumps.append(added.jumps)
    }

    /// Sets each threshold midway between its two rows, or past all numbers if one is NaN.
    /// `gather` reads cells as the tree saw them, in the way of [`Matrix::gather`](crate::Matrix).
    pub fn finish(&mut self, job: &Job, gather: impl Fn(&[[u32; 2]], &mut [f32])) -> Result<()> {
        const BATCH: usize = 128;
        let (mut cells, mut values) = ([[[0; 2]; 2]; BATCH], [[0.0; 2]; BATCH]);
        for batch in self.thresholds.chunks(BATCH) {
            job.check()?;
            for (cells, pending) in cells.iter_mut().zip(batch) {
                *cells = pending.neighbours.map(|row| [row, pending.column]);
            }
            gather(cells[..batch.len()].as_flattened(), values.as_flattened_mut());
            for (&[low, high], pending) in values.iter().zip(batch) {
                let middle = (f64::from(low) + f64::from(high)) / 2.0;
                let threshold = if middle.is_nan() { f32::INFINITY } else { round_down(middle) };
                self.draft.nodes[pending.node as usize].threshold = threshold;
            }
        }
        Ok(())
    }
}
