//! Growth to a number of leaves, always splitting the node that gains most.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::{ChosenCut, Grower, Pending, Verdict};
use crate::Result;
use crate::grow::builder::TreeBuilder;
use crate::model::Numbering;

/// A node that can be split. The greatest gain comes first, and then the oldest node.
struct Frontier<'r> {
    /// The gain's [`order`](crate::grow::scale::Gain::order).
    order: (i32, u64),
    pending: Pending<'r>,
    split: ChosenCut,
}

impl Ord for Frontier<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order.cmp(&other.order).then(other.pending.index.cmp(&self.pending.index))
    }
}

impl PartialOrd for Frontier<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Frontier<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Frontier<'_> {}

#[simd]
pub(super) fn best_first<S: Simd>(
    simd: S,
    grower: &Grower<S>,
    root: Pending,
    max_leaves: usize,
    builder: &mut TreeBuilder,
) -> Result<()> {
    let (mut lent, rows) = (grower.pool.lend()?, root.rows.len());
    let scratch = &mut lent.general;
    builder.restart(Numbering::Stored);
    let mut frontier = BinaryHeap::new();
    let mut fresh = vec![root];
    for leaves in 1.. {
        for mut pending in fresh.drain(..) {
            let verdict = if leaves < max_leaves {
                grower.search_by_call(simd, &mut pending, scratch)?
            } else {
                Verdict::Leaf
            };
            match verdict {
                Verdict::Split(split) => {
                    frontier.push(Frontier { order: split.gain.order(), pending, split })
                }
                _ => grower.close(&pending, matches!(verdict, Verdict::Pure), scratch, builder)?,
            }
        }
        let Some(Frontier { pending, split, .. }) = frontier.pop() else { break };
        if leaves < max_leaves {
            fresh.extend(grower.split(pending, split, scratch, builder)?);
            frontier.try_reserve(2)?;
        } else {
            fresh.push(pending);
        }
    }
    grower.pool.take_back(lent, rows);
    Ok(())
}
