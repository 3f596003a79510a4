//! What a tree would predict had it been grown under tighter limits.
//!
//! The features that a node tries depend only on the tree's seed and the node's path. So a tree
//! that is grown with a lower `max_depth` or a higher `min_samples_split` is exactly the top of
//! this one, and one fit can score many such limits.

use std::hint::select_unpredictable;

use super::Tree;
use super::bytes::{ByteReader, Cover};
use crate::Result;
use crate::error::ensure;

/// The limits on growth that only ever cut a tree short.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimits {
    /// The depth at which nodes are leaves.
    pub max_depth: usize,
    /// The fewest distinct rows that a node needs to be split.
    pub min_samples_split: usize,
}

/// A node, as a place where a walk might end.
#[derive(Clone, Copy, Default)]
struct WalkEnding {
    parent: u32,
    depth: u32,
    /// The node's training rows; 0 in a leaf, so that it ends the walk under any limits.
    rows: u32,
    payload: u32,
}

/// Marks a node that is still a split.
const SPLIT: u32 = u32::MAX;

impl Tree {
    /// For each of `limits`, a table by node. A row that reaches a leaf of the whole tree would,
    /// under those limits, get the payload that the table has for that leaf.
    pub(crate) fn cut_short(&self, limits: &[SizeLimits]) -> Result<Vec<Vec<u32>>> {
        if limits.is_empty() {
            return Ok(Vec::new());
        }
        let endings = self.endings()?;
        let payloads = |limits: &SizeLimits| {
            let mut payloads = vec![SPLIT; endings.len()];
            for (index, ending) in endings.iter().enumerate() {
                let splits = ((ending.depth as usize) < limits.max_depth)
                    & (ending.rows as usize >= limits.min_samples_split.max(1));
                let own = select_unpredictable(splits, SPLIT, ending.payload);
                let inherited = payloads[ending.parent as usize];
                payloads[index] = select_unpredictable(inherited == SPLIT, own, inherited);
            }
            payloads
        };
        Ok(limits.iter().map(payloads).collect())
    }

    fn endings(&self) -> Result<Vec<WalkEnding>> {
        ensure!(!self.derives(), "only trees grown with summarise_splits can be cut short");
        let mut endings = vec![WalkEnding::default(); self.n_nodes()];
        let (mut covers, mut next) = (ByteReader(self.covers()), self.first_mixed_payload());
        for (index, node) in self.plain_nodes().iter().enumerate() {
            let (rows, ending) = (Cover::take(&mut covers)?.rows, &mut endings[index]);
            (ending.rows, ending.payload) =
                if node.is_leaf() { (0, node.summary) } else { (rows, next) };
            next += u32::from(ending.payload == next);
            if !node.is_leaf() {
                let child = WalkEnding {
                    parent: index as u32,
                    depth: ending.depth + 1,
                    ..WalkEnding::default()
                };
                endings[node.left as usize..][..2].fill(child);
            }
        }
        Ok(endings)
    }
}
