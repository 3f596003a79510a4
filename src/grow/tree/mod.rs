//! Grows one tree, depth first or best first, without recursing on its depth.

mod best_first;
mod spares;

use best_first::best_first;
use fearless_simd::Simd;
use fearless_simd_macros::simd;
use spares::Scratch;
pub(super) use spares::Spares;

use super::draw::NodeSeed;
use super::node::{Heritage, Root, Row, Tally};
use super::partition::Division;
use super::scale::Gain;
use super::search::{Context, Cut, Limits, Table};
use super::sketch::Sketch;
use super::{Params, Splitter};
use crate::Result;
use crate::memory::reserve;
use crate::model::{Criterion, DraftNode, Numbering};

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
    /// The node's place in the sketch.
    index: u32,
    depth: u32,
    heritage: Heritage,
}

/// What the search made of a node.
#[derive(Clone, Copy)]
enum Verdict {
    Pure,
    Leaf,
    Split(Split),
}

/// A node's cut. Its rows have been divided already.
#[derive(Clone, Copy)]
struct Split {
    cut: Cut,
    gain: Gain,
    division: Division,
}

/// What the nodes of one tree share.
pub(super) struct Grower<'a, S: Simd> {
    pub context: &'a Context<'a>,
    pub params: &'a Params,
    /// As [`Limits::directions`].
    pub directions: &'a [i8],
    pub spares: &'a Spares<S>,
    pub tally: Tally<'a>,
    pub root_weight: f64,
    /// A split whose children both have this many rows offers one to another thread.
    pub shared_rows: usize,
}

impl<S: Simd> Grower<'_, S> {
    pub fn grow(&self, root: Root, channels: u32, seed: u32) -> Result<Sketch> {
        let Root { rows, spare, .. } = root;
        let (seed, bounds) = (NodeSeed::root(seed), [f64::NEG_INFINITY, f64::INFINITY]);
        let heritage = Heritage { channels, weight_exponent: None };
        let root = Pending { rows, spare, seed, bounds, index: 0, depth: 0, heritage };
        let simd = self.spares.simd;
        match self.params.max_leaf_nodes {
            None => {
                let mut sketch = Sketch::new(Numbering::Preorder);
                depth_first(simd, self, root, 0, &mut sketch).map(|()| sketch)
            }
            Some(max_leaves) => best_first(simd, self, root, max_leaves),
        }
    }

    #[inline(always)]
    fn search(&self, pending: &mut Pending, scratch: &mut Scratch<S>) -> Result<Verdict> {
        let (params, n) = (self.params, pending.rows.len());
        if n == 1 {
            return Ok(Verdict::Pure);
        } else if pending.depth as usize >= params.max_depth
            || n < params.min_samples_split
            || n / 2 < params.min_samples_leaf
        {
            return Ok(Verdict::Leaf);
        } else if let [a, b] = *pending.rows
            && self.any_pair_may_split()
        {
            if self.tally.agree(&a, &b) {
                return Ok(Verdict::Pure);
            }
            let cut = scratch.searcher.cut_pair(self.context, [a, b], pending.seed);
            return self.divide(pending, cut.map(|cut| (cut, Gain::ZERO)), scratch);
        }
        self.context.job.check()?;
        let Pending { rows, heritage, .. } = pending;
        let Some(node) = self.tally.open(self.spares.simd, rows, heritage, &mut scratch.tally)?
        else {
            return Ok(Verdict::Pure);
        };
        let limits = Limits {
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
        scratch: &mut Scratch<S>,
    ) -> Result<Verdict> {
        let Some((cut, gain)) = found else { return Ok(Verdict::Leaf) };
        let division = scratch.searcher.divide(self.context, &cut, pending.rows, pending.spare)?;
        Ok(Verdict::Split(Split { cut, gain, division }))
    }

    /// Whether two rows can be parted without asking what that gains or breaks.
    #[inline(always)]
    fn any_pair_may_split(&self) -> bool {
        let params = self.params;
        !self.context.plain
            && matches!(self.context.table, Table::Dense(_))
            && params.criterion != Criterion::Poisson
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
        scratch: &mut Scratch<S>,
        sketch: &mut Sketch,
    ) -> Result<u32> {
        let summaries = &mut sketch.draft.summaries;
        let summary = self.tally.summarise(pending.rows, pure, &mut scratch.tally, summaries)?;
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
        scratch: &mut Scratch<S>,
        sketch: &mut Sketch,
    ) -> Result<()> {
        let summary = self.summarise(pending, pure, scratch, sketch)?;
        sketch.draft.nodes[pending.index as usize] = DraftNode::leaf(summary);
        Ok(())
    }

    /// Records the split and returns its children.
    #[inline(always)]
    fn split<'r>(
        &self,
        pending: Pending<'r>,
        Split { cut, division, .. }: Split,
        scratch: &mut Scratch<S>,
        sketch: &mut Sketch,
    ) -> Result<[Pending<'r>; 2]> {
        let view = cut.view;
        let derived = self.directions.is_empty()
            && self.params.criterion != Criterion::AbsoluteError
            && !self.params.summarise_splits;
        let summary = if derived {
            DraftNode::DERIVED
        } else {
            self.summarise(&pending, false, scratch, sketch)?
        };
        let Pending { rows, spare, seed, bounds, index, depth, heritage } = pending;
        let missing_left =
            if division.has_missing { view.missing_left() } else { 2 * division.left > rows.len() };
        let threshold = cut.threshold.unwrap_or_default();
        let node = DraftNode { left: 0, column: view.column, threshold, missing_left, summary };
        let left = sketch.split(
            index,
            node,
            (self.params.splitter == Splitter::Best).then_some(division.neighbours),
        )?;

        let (rows, spare) =
            if self.context.order.is_some() { (rows, spare) } else { (spare, rows) };
        let (rows, spare) = (rows.split_at_mut(division.left), spare.split_at_mut(division.left));
        let mut bounds = [bounds; 2];
        if let Some(&direction) =
            self.directions.get(view.column as usize).filter(|&&direction| direction != 0)
        {
            let sides = [&*rows.0, &*rows.1];
            bounds = super::monotonic::divide(
                &self.tally,
                &mut scratch.tally,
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
            heritage,
        };
        Ok([child(rows.0, spare.0, false), child(rows.1, spare.1, true)])
    }
}

/// Grows the subtree of `root`, a node of `sketch` that has been shared `level` times.
#[simd]
fn depth_first<S: Simd>(
    simd: S,
    grower: &Grower<S>,
    root: Pending,
    level: usize,
    sketch: &mut Sketch,
) -> Result<()> {
    let shared_rows = if level < MAX_SHARED_LEVELS {
        grower.shared_rows.max(MIN_SHARED_ROWS)
    } else {
        usize::MAX
    };
    let mut waiting = Vec::with_capacity(64);
    let (spares, rows) = (grower.spares, root.rows.len());
    let mut scratch = spares.lend()?;
    let mut pending = root;
    loop {
        match grower.search(&mut pending, &mut scratch)? {
            Verdict::Split(split) => {
                let [left, right] = grower.split(pending, split, &mut scratch, sketch)?;
                if left.rows.len().min(right.rows.len()) < shared_rows {
                    reserve(&mut waiting, 1)?;
                    waiting.push(right);
                    pending = left;
                    continue;
                }
                // A node that waits holds no buffers, so there are no more of them than threads.
                spares.take_back(scratch, rows);
                let (place, mut subtree) = (right.index, Sketch::new(Numbering::Preorder));
                let (job, right) = (grower.context.job, Pending { index: 0, ..right });
                job.join(
                    || depth_first(simd, grower, left, level + 1, sketch),
                    || depth_first(simd, grower, right, level + 1, &mut subtree),
                )?;
                sketch.graft(job, place, subtree)?;
                scratch = spares.lend()?;
            }
            verdict => {
                grower.close(&pending, matches!(verdict, Verdict::Pure), &mut scratch, sketch)?;
            }
        }
        let Some(next) = waiting.pop() else { break };
        pending = next;
    }
    spares.take_back(scratch, rows);
    Ok(())
}
