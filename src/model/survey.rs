//! Checks that a draft's nodes form a tree, and measures its shape.
//!
//! Leaves and splits alternate unpredictably, so they are listed apart first. After that, no loop
//! has to branch on which a node is.

use super::{Draft, DraftNode, NODE_LIMIT};
use crate::Result;
use crate::error::ensure;
use crate::memory::{collect, zeroed};

pub(super) struct NodeSurvey {
    /// The nodes that have a summary.
    pub summarised: Vec<u32>,
    /// The number of training rows under each node.
    pub rows: Vec<u32>,
    /// The number of training rows in the leaves at each depth, down to the greatest.
    pub rows_by_depth: Vec<u64>,
    /// The longest offset from a node to its left child.
    pub reach: u32,
}

impl NodeSurvey {
    pub fn new(draft: &Draft, n_features: usize) -> Result<Self> {
        let (nodes, summary_rows) = (&draft.nodes[..], &draft.summaries.rows[..]);
        let n_nodes = nodes.len();
        ensure!(n_nodes % 2 == 1 && n_nodes <= NODE_LIMIT, "a tree cannot have {n_nodes} nodes");
        let (leaves, splits) = leaves_and_splits(nodes)?;
        let explicit = draft.has_inner_summaries();

        // The depth of each pair of siblings. Node `i` is in pair `(i + 1) / 2`.
        let (mut depths, mut reach) = (zeroed::<u32>(n_nodes.div_ceil(2))?, 0);
        let pair = |node: u32| (node as usize).div_ceil(2);
        for &index in &splits {
            let DraftNode { left, column, threshold, summary, .. } = nodes[index as usize];
            let is_linked = left > index && (left as usize) < n_nodes && left % 2 == 1;
            let is_testable = (column as usize) < n_features && !threshold.is_nan();
            let summary_fits = if explicit {
                (summary as usize) < summary_rows.len()
            } else {
                summary == DraftNode::DERIVED
            };
            ensure!(is_linked && is_testable && summary_fits, "{}", invalid(index));
            depths[pair(left)] = depths[pair(index)] + 1;
            reach = reach.max(left - index);
        }
        if let Some(orphans) = depths[1..].iter().position(|&depth| depth == 0) {
            return Err(crate::Error::Invalid(invalid(2 * orphans as u32 + 1)));
        }
        // Every pair of siblings has a parent. If there are only as many splits as pairs, no pair
        // can have two.
        ensure!(n_nodes == 2 * splits.len() + 1, "nodes of a tree share children");

        let deepest = depths.iter().copied().fold(0, u32::max);
        let (mut rows, mut rows_by_depth) =
            (zeroed::<u32>(n_nodes)?, zeroed(deepest as usize + 1)?);
        for &index in &leaves {
            let summary = nodes[index as usize].summary as usize;
            ensure!(summary < summary_rows.len(), "{}", invalid(index));
            rows[index as usize] = summary_rows[summary];
            rows_by_depth[depths[pair(index)] as usize] += u64::from(summary_rows[summary]);
        }
        for &index in splits.iter().rev() {
            let left = nodes[index as usize].left as usize;
            rows[index as usize] = rows[left + 1].saturating_add(rows[left]);
        }
        let summarised = if explicit { collect(0..n_nodes as u32)? } else { leaves };
        Ok(Self { summarised, rows, rows_by_depth, reach })
    }
}

fn leaves_and_splits(nodes: &[DraftNode]) -> Result<(Vec<u32>, Vec<u32>)> {
    let (mut leaves, mut splits, mut n_leaves) = (zeroed(nodes.len())?, zeroed(nodes.len())?, 0);
    for (index, node) in nodes.iter().enumerate() {
        (leaves[n_leaves], splits[index - n_leaves]) = (index as u32, index as u32);
        n_leaves += usize::from(node.is_leaf());
    }
    leaves.truncate(n_leaves);
    splits.truncate(nodes.len() - n_leaves);
    Ok((leaves, splits))
}

#[cold]
fn invalid(index: u32) -> String {
    format!("node {index} of a tree has an invalid parent, child, feature, threshold or summary")
}
