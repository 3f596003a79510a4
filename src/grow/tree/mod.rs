//! Grows one tree, depth first or best first, without recursing on its depth.

mod best_first;
mod pool;
mod small;

use best_first::best_first;
use fearless_simd::Simd;
use fearless_simd_macros::simd;
use pool::GrowScratch;
pub(super) use pool::ScratchPool;

use super::Params;
use super::builder::TreeBuilder;
use super::draw::NodeSeed;
use super::node::{Root, Row, RowCoding, TreeLabeller};
use super::partition::Division;
use super::scale::Gain;
use super::search::{ChildLimits, Context, Cut, Storage};
use crate::Result;
use crate::memory::reserve;
use crate::model::{DraftNode, Numbering};

/// Smaller subtrees do not repay another thread's start.
const MIN_SHARED_ROWS: usize = 256;
/// Sharing subtrees recurses, so it stops this many levels down.
const MAX_SHARED_LEVELS: usize = 24;

/// A node that waits to be searched.
struct Pending<'r> {
    rows: &'r mut [Row],
    /// As long as `rows`. The children's rows go here, and the two swap roles.
    spare: &'r mut [Row],
    seed: NodeSeed,
    /// The range that monotonic constraints leave for the first channel's value.
    bounds: [f64; 2],
    /// The node's place in the tree so far.
    index: u32,
    depth: u32,
    coding: RowCoding,
}

/// What the search made of a node.
#[derive(Clone, Copy)]
enum Verdict {
    Pure,
    Leaf,
    Split(ChosenCut),
}

/// A node's cut. Its rows have been divided already.
#[derive(Clone, Copy)]
struct ChosenCut {
    cut: Cut,
    gain: Gain,
    division: Division,
}

/// What the nodes of one tree share.
pub(super) struct Grower<'a, S: Simd> {
    pub context: &'a Context<'a>,
    pub params: &'a Params,
    /// As [`ChildLimits::directions`].
    pub directions: &'a [i8],
    pub pool: &'a ScratchPool<S>,
    pub labeller: TreeLabeller<'a>,
    pub root_weight: f64,
    /// A split whose children both have this many rows offers one to another thread.
    pub shared_rows: usize,
}

impl<S: Simd> Grower<'_, S> {
    pub fn grow(&self, root: Root, seed: u32, builder: &mut TreeBuilder) -> Result<()> {
        let Root { rows, spare, coding, .. } = root;
        let (seed, bounds) = (NodeSeed::root(seed), [f64::NEG_INFINITY, f64::INFINITY]);
        let root = Pending { rows, spare, seed, bounds, index: 0, depth: 0, coding };
        let simd = self.pool.simd;
        match self.params.max_leaf_nodes {
            None => {
                builder.restart(Numbering::Preorder);
                depth_first(simd, self, root, 0, builder)
            }
            Some(max_leaves) => best_first(simd, self, root, max_leaves, builder),
        }
    }

    /// Whether a node's depth or its number of rows makes it a leaf.
    #[inline(always)]
    fn stops(&self, depth: u32, n_rows: usize) -> bool {
        let params = self.params;
        depth as usize >= params.max_depth
            || n_rows < params.min_samples_split
            || n_rows / 2 < params.min_samples_leaf
    }

    /// Whether splits store summaries, which can otherwise be derived from their children's.
    #[inline(always)]
    fn summarises_splits(&self) -> bool {
        !self.directions.is_empty()
            || !self.context.rule.derives_splits()
            || self.params.summarise_splits
    }

    /// [`Self::search`], compiled once for all the callers that meet few tiny nodes.
    #[simd]
    #[inline(never)]
    fn search_by_call(
        &self,
        simd: S,
        pending: &mut Pending,
        scratch: &mut GrowScratch<S>,
    ) -> Result<Verdict> {
        self.search(simd, pending, scratch)
    }

    #[inline(always)]
    fn search(
        &self,
        simd: S,
        pending: &mut Pending,
        scratch: &mut GrowScratch<S>,
    ) -> Result<Verdict> {
        let (params, n) = (self.params, pending.rows.len());
        if n == 1 {
            return Ok(Verdict::Pure);
        } else if self.stops(pending.depth, n) {
            return Ok(Verdict::Leaf);
        } else if let [a, b] = *pending.rows
            && self.any_pair_may_split()
        {
            if self.labeller.agree(&a, &b) {
                return Ok(Verdict::Pure);
            }
            let cut = scratch.searcher.cut_pair(self.context, [a, b], pending.seed);
            return self.divide(pending, cut.map(|cut| (cut, Gain::ZERO)), scratch);
        }
        self.context.job.check()?;
        let Pending { rows, coding, .. } = pending;
        let Some(node) = self.labeller.open(simd, rows, coding, &mut scratch.labeller)? else {
            return Ok(Verdict::Pure);
        };
        let limits = ChildLimits {
            min_rows: params.min_samples_leaf,
            min_weight: params.min_weight_fraction_leaf * self.root_weight,
            directions: self.directions,
            bounds: pending.bounds,
        };
        let found = scratch.searcher.best_cut(self.context, node, limits, pending.seed)?;
        let needed = (params.min_impurity_decrease - f64::EPSILON) * node.outputs as f64;
        let found = found.filter(|(_, gain)| needed <= 0.0 || gain.per(self.root_weight) >= needed);
        self.divide(pending, found, scratch)
    }

    #[inline(always)]
    fn divide(
        &self,
        pending: &mut Pending,
        found: Option<(Cut, Gain)>,
        scratch: &mut GrowScratch<S>,
    ) -> Result<Verdict> {
        let Some((cut, gain)) = found else { return Ok(Verdict::Leaf) };
        let division = scratch.searcher.divide(self.context, &cut, pending.rows, pending.spare)?;
        Ok(Verdict::Split(ChosenCut { cut, gain, division }))
    }

    /// Whether two rows can be parted without asking what that gains or breaks.
    #[inline(always)]
    fn any_pair_may_split(&self) -> bool {
        let params = self.params;
        !self.context.plain
            && matches!(self.context.table, Storage::Dense(_))
            && self.labeller.allows_any_pair()
            && params.min_weight_fraction_leaf == 0.0
            && params.min_impurity_decrease == 0.0
            && params.max_leaf_nodes.is_none()
            && self.directions.is_empty()
    }

    /// Appends the summary of a node, with its value kept within the node's bounds.
    #[inline(always)]
    fn summarise(
        &self,
        pending: &Pending,
        pure: bool,
        scratch: &mut GrowScratch<S>,
        builder: &mut TreeBuilder,
    ) -> Result<u32> {
        let summaries = &mut builder.draft.summaries;
        let summary =
            self.labeller.summarise(pending.rows, pure, &mut scratch.labeller, summaries)?;
        if !self.directions.is_empty() {
            super::monotonic::clip_last(&mut summaries.values, pending.bounds);
        }
        Ok(summary)
    }

    #[inline(always)]
    fn close(
        &self,
        pending: &Pending,
        pure: bool,
        scratch: &mut GrowScratch<S>,
        builder: &mut TreeBuilder,
    ) -> Result<()> {
        let summary = self.summarise(pending, pure, scratch, builder)?;
        builder.draft.nodes[pending.index as usize] = DraftNode::leaf(summary);
        Ok(())
    }

    /// Records the split and returns its children.
    #[inline(always)]
    fn split<'r>(
        &self,
        pending: Pending<'r>,
        ChosenCut { cut, division, .. }: ChosenCut,
        scratch: &mut GrowScratch<S>,
        builder: &mut TreeBuilder,
    ) -> Result<[Pending<'r>; 2]> {
        let view = cut.view;
        let summary = if self.summarises_splits() {
            let summary = self.summarise(&pending, false, scratch, builder)?;
            // Only leaves need their jumps, and those of all levels would take far more room.
            builder.draft.summaries.jumps.empty_last();
            summary
        } else {
            DraftNode::DERIVED
        };
        let Pending { rows, spare, seed, bounds, index, depth, coding } = pending;
        let left = builder.split(index, (view, cut.threshold), division, rows.len(), summary)?;

        let (rows, spare) =
            if self.context.order.is_some() { (rows, spare) } else { (spare, rows) };
        let (rows, spare) = (rows.split_at_mut(division.left), spare.split_at_mut(division.left));
        let mut bounds = [bounds; 2];
        if let Some(&direction) =
            self.directions.get(view.column as usize).filter(|&&direction| direction != 0)
        {
            let sides = [&*rows.0, &*rows.1];
            bounds = super::monotonic::divide(
                &self.labeller,
                &mut scratch.labeller,
                sides,
                bounds[0],
                direction,
            )?;
        }
        let child = |rows, spare, right: bool| Pending {
            rows,
            spare,
            seed: seed.child(right),
            bounds: bounds[usize::from(right)],
            index: left + u32::from(right),
            depth: depth + 1,
            coding,
        };
        Ok([child(rows.0, spare.0, false), child(rows.1, spare.1, true)])
    }
}

/// Grows the subtree of `root`, a node of `builder` that has been shared `level` times.
#[simd]
fn depth_first<S: Simd>(
    simd: S,
    grower: &Grower<S>,
    root: Pending,
    level: usize,
    builder: &mut TreeBuilder,
) -> Result<()> {
    let shared_rows = if level < MAX_SHARED_LEVELS {
        grower.shared_rows.max(MIN_SHARED_ROWS)
    } else {
        usize::MAX
    };
    let mut waiting = Vec::with_capacity(64);
    let (pool, rows) = (grower.pool, root.rows.len());
    let mut scratch = pool.lend()?;
    let mut pending = root;
    let small_rules = grower.small_rules();
    loop {
        if let Some(rules) = small_rules
            && grower.finish_small(
                rules,
                &mut pending,
                (&mut scratch.small, &mut scratch.general),
                builder,
            )?
        {
            let Some(next) = waiting.pop() else { break };
            pending = next;
            continue;
        }
        match grower.search(simd, &mut pending, &mut scratch.general)? {
            Verdict::Split(split) => {
                let [left, right] = grower.split(pending, split, &mut scratch.general, builder)?;
                if left.rows.len().min(right.rows.len()) < shared_rows {
                    reserve(&mut waiting, 1)?;
                    waiting.push(right);
                    pending = left;
                    continue;
                }
                // A node that waits holds no buffers, so there are no more of them than threads.
                pool.take_back(scratch, rows);
                let (place, mut subtree) = (right.index, TreeBuilder::default());
                subtree.restart(Numbering::Preorder);
                let (job, right) = (grower.context.job, Pending { index: 0, ..right });
                job.join(
                    || depth_first(simd, grower, left, level + 1, builder),
                    || depth_first(simd, grower, right, level + 1, &mut subtree),
                )?;
                builder.graft(job, place, subtree)?;
                scratch = pool.lend()?;
            }
            verdict => {
                grower.close(
                    &pending,
                    matches!(verdict, Verdict::Pure),
                    &mut scratch.general,
                    builder,
                )?;
            }
        }
        let Some(next) = waiting.pop() else { break };
        pending = next;
    }
    pool.take_back(scratch, rows);
    Ok(())
}
