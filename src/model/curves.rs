//! The hazards in a survival tree's leaves, from which its curves follow.
//!
//! A leaf keeps only its *jumps*: the times at which its own rows had an event, and the hazard at
//! each. So a tree has at most a jump for each of its events, however many times the table has.

use std::sync::Arc;

use super::{Draft, DraftNode, Forest, Tree, Values};
use crate::memory::zeroed;
use crate::timeline::Timeline;
use crate::{Error, Result};

/// The jumps of one tree.
#[derive(Clone, Debug)]
pub(crate) struct LeafCurves {
    pub timeline: Arc<Timeline>,
    /// By payload. A channel is a position in the timeline.
    pub jumps: Values,
}

impl LeafCurves {
    /// The curves for the tree that is packed from `draft`.
    pub fn new(draft: &Draft, timeline: &Arc<Timeline>) -> Result<Self> {
        let (all, mut jumps) = (&draft.summaries.jumps, Values::default());
        jumps.reserve(all.ends.len(), all.numbers.len(), true)?;
        for node in draft.nodes.iter().filter(|node| node.summary != DraftNode::DERIVED) {
            jumps.push_shares(all.shares(node.summary as usize));
        }
        Ok(Self { timeline: Arc::clone(timeline), jumps })
    }
}

pub(crate) fn no_curves() -> Error {
    Error::Invalid("only survival trees have curves".into())
}

impl Forest {
    /// The distinct training times, if this is a survival forest.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.trees()[0].curves().map(|curves| &*curves.timeline)
    }

    /// This forest with the same timeline in all its trees, which may come from several tables. A
    /// risk is a sum over the timeline, so it changes with that.
    pub(super) fn on_one_timeline(self) -> Result<Self> {
        let mut timelines: Vec<&Timeline> = Vec::new();
        for LeafCurves { timeline, .. } in self.trees().iter().filter_map(|tree| tree.curves()) {
            if !timelines.last().is_some_and(|&last| std::ptr::eq(last, &**timeline)) {
                timelines.push(timeline);
            }
        }
        if timelines.windows(2).all(|pair| pair[0] == pair[1]) {
            return Ok(self);
        }
        let union = Arc::new(Timeline::union(&timelines)?);
        let moved = self.trees().iter().map(|tree| self.moved(tree, &union).map(Arc::new));
        self.with_trees(moved.collect::<Result<_>>()?)
    }

    /// One of the trees, on a timeline that has all the times of its own.
    fn moved(&self, tree: &Tree, timeline: &Arc<Timeline>) -> Result<Tree> {
        tree.check_draft_headroom()?;
        let (curves, mut draft) = (tree.curves().ok_or_else(no_curves)?, tree.to_draft());
        let mut jumps = curves.jumps.clone();
        for time in &mut jumps.channels {
            let own = curves.timeline.times()[*time as usize];
            *time = timeline.times().partition_point(|&other| other < own) as u32;
        }
        let mut risks = zeroed(jumps.ends.len())?;
        risks.iter_mut().enumerate().for_each(|(at, risk)| *risk = timeline.risk(jumps.shares(at)));
        (draft.summaries.values.numbers, draft.summaries.jumps) = (risks, jumps);
        // A split has no jumps from which its own risk could be worked out again.
        let splits = draft.nodes.iter_mut().filter(|node| !node.is_leaf());
        splits.for_each(|split| split.summary = DraftNode::DERIVED);
        let moved = Tree::new(&draft, self.n_features(), self.leaf_layout())?;
        Ok(moved.with_curves(LeafCurves::new(&draft, timeline)?))
    }
}
