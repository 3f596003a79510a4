//! A tree as a list of steps that is the same for every row.
//!
//! The steps follow a depth-first visit. On the way down, a step enters a split. On the way up, a
//! step *mixes* the expected values of its children in one channel. Those values are kept in
//! numbered *cells*, which are reused like registers.
//!
//! A channel needs no step in a subtree where it is constant. So a class costs time only above the
//! leaves that hold it.

use super::outline::{Outline, OutlineSplit};
use super::quadrature::Quadrature;
use crate::Result;
use crate::error::ensure;
use crate::explain::leaves::ExplainedLeaves;
use crate::memory::{collect, zeroed};
use crate::model::{Forest, Tree};

/// Cells 0 and 1 stand for a constant on the left and on the right.
pub(super) const CONSTANT_CELLS: u32 = 2;

/// Arrives at an [`OutlineSplit`].
#[derive(Clone, Copy)]
pub(super) struct EnterSplit {
    pub level: u32,
    /// Whether the split is its parent's right child.
    pub right: bool,
    /// The level of the nearest ancestor that tests the same feature, or 0.
    pub kin: u32,
    /// Whether the split lies to the right of that ancestor.
    pub right_of_kin: bool,
    /// The column's id in [`TilePlan::columns`].
    pub column: u32,
    /// The feature's id in [`TilePlan::sources`].
    pub source: u32,
    pub threshold: f32,
    pub missing_left: bool,
    pub share: f64,
    pub kept: f64,
}

/// Mixes one channel of the two children of the split at `level`, and credits its feature.
#[derive(Clone, Copy)]
pub(super) struct ChannelMix {
    pub level: u32,
    /// The id of the feature and channel in [`TilePlan::places`].
    pub place: u32,
    /// The cells that hold the children's expected values.
    pub children: [u32; 2],
    /// Those values, where they are constant.
    pub constants: [f64; 2],
    /// Where the split's expected value goes.
    pub cell: u32,
}

#[derive(Clone, Copy)]
pub(super) enum PlanStep {
    EnterSplit(EnterSplit),
    ChannelMix(ChannelMix),
}

/// Gives consecutive ids to the few items, such as columns, that one tree uses out of many.
pub(super) struct CompactIds {
    /// Each item's id plus one, or 0.
    ids: Vec<u32>,
    items: Vec<usize>,
}

impl CompactIds {
    fn new(len: usize) -> Result<Self> {
        ensure!(len < u32::MAX as usize, "there are too many features and classes to explain");
        Ok(Self { ids: zeroed(len)?, items: Vec::new() })
    }

    #[inline(always)]
    pub fn add(&mut self, item: usize) -> u32 {
        if self.ids[item] == 0 {
            self.items.push(item);
            self.ids[item] = self.items.len() as u32;
        }
        self.ids[item] - 1
    }

    pub fn clear(&mut self) {
        self.items.drain(..).for_each(|item| self.ids[item] = 0);
    }

    #[inline(always)]
    pub fn id(&self, item: usize) -> Option<usize> {
        (self.ids[item] as usize).checked_sub(1)
    }

    pub fn items(&self) -> &[usize] {
        &self.items
    }
}

/// The steps of one tree, for [`super::tiles`] to run.
pub(super) struct TilePlan {
    pub steps: Vec<PlanStep>,
    /// The encoded columns tested.
    pub columns: Vec<usize>,
    /// The features that they are made from.
    pub sources: Vec<usize>,
    /// The places credited, in a row of SHAP values.
    pub places: Vec<usize>,
    pub levels: usize,
    pub cells: u32,
    pub quadrature: Quadrature,
    /// The tree's mean prediction, by channel.
    pub base: Vec<(usize, f64)>,
}

impl TilePlan {
    pub fn bytes(&self) -> usize {
        let items =
            self.columns.len() + self.sources.len() + self.places.len() + 2 * self.base.len();
        size_of_val(&self.steps[..]) + items * size_of::<usize>()
    }
}

/// Plans one tree after another.
pub(super) struct Planner {
    steps: Vec<PlanStep>,
    pub columns: CompactIds,
    sources: CompactIds,
    pub places: CompactIds,
    cells: u32,
    /// The channels of the finished subtrees, each by rising channel.
    expected: Vec<ExpectedValue>,
    free_cells: Vec<u32>,
}

/// One channel's expected value in a finished subtree.
#[derive(Clone, Copy)]
struct ExpectedValue {
    channel: u32,
    /// 0 if it is the same for every row.
    cell: u32,
    mean: f64,
}

impl ExpectedValue {
    fn constant(channel: u32, mean: f64) -> Self {
        Self { channel, cell: 0, mean }
    }
}

impl Planner {
    pub fn new(forest: &Forest) -> Result<Self> {
        let (steps, cells, expected, free_cells) = Default::default();
        let columns = CompactIds::new(forest.n_features())?;
        let places =
            CompactIds::new(forest.n_sources().saturating_mul(forest.leaf_layout().channels()))?;
        let sources = CompactIds::new(forest.n_sources())?;
        Ok(Self { steps, columns, sources, places, cells, expected, free_cells })
    }

    pub fn make(
        &mut self,
        tree: &Tree,
        outline: &Outline,
        leaves: &ExplainedLeaves,
    ) -> Result<TilePlan> {
        self.steps.clear();
        self.columns.clear();
        self.sources.clear();
        self.places.clear();
        self.free_cells.clear();
        self.cells = CONSTANT_CELLS;
        let levels = tree.depth() + 1;
        let add_leaf = |expected: &mut Vec<ExpectedValue>, payload| {
            leaves.read(tree, payload, |channel, mean| {
                expected.push(ExpectedValue::constant(channel, mean))
            });
        };
        // Where the entries of each child start, for the splits being visited.
        let mut starts = vec![[0; 2]; levels];
        for &event in &outline.tour {
            let split = &outline.splits[event as usize / 2];
            let (level, payloads) = (split.level as usize, outline.payloads(split));
            if event % 2 == 0 {
                self.enter(outline, split);
                starts[level - 1][usize::from(split.parent.right())] = self.expected.len();
            }
            let side = event as usize % 2;
            if split.children[side] == 0 {
                starts[level][side] = self.expected.len();
                add_leaf(&mut self.expected, payloads[side]);
            }
            if event % 2 == 1 {
                self.leave(split, starts[level], leaves.mirrored.len())?;
            }
        }
        if outline.tour.is_empty() {
            add_leaf(&mut self.expected, outline.nodes[0].summary);
        }
        Ok(TilePlan {
            steps: collect(self.steps.iter().copied())?,
            columns: self.columns.items().to_vec(),
            sources: self.sources.items().to_vec(),
            places: self.places.items().to_vec(),
            levels,
            cells: self.cells,
            quadrature: outline.quadrature.clone(),
            base: self.expected.drain(..).map(|root| (root.channel as usize, root.mean)).collect(),
        })
    }

    fn enter(&mut self, outline: &Outline, split: &OutlineSplit) {
        let node = &outline.nodes[split.node as usize];
        self.steps.push(PlanStep::EnterSplit(EnterSplit {
            level: split.level,
            right: split.parent.right(),
            kin: outline.splits[split.kin.rank()].level,
            right_of_kin: split.kin.right(),
            column: self.columns.add(node.column as usize),
            source: self.sources.add(split.source as usize),
            threshold: node.threshold,
            missing_left: node.missing_left,
            share: split.share,
            kept: split.kept,
        }));
    }

    /// Replaces the entries of a split's children with its own.
    fn leave(
        &mut self,
        split: &OutlineSplit,
        [start, middle]: [usize; 2],
        channels: usize,
    ) -> Result<()> {
        let end = self.expected.len();
        self.steps.try_reserve(end - start)?;
        let (mut left, mut right) = (start, middle);
        while left < middle || right < end {
            let head = |at: usize, end| if at < end { self.expected[at].channel } else { u32::MAX };
            let heads = [head(left, middle), head(right, end)];
            let channel = heads[0].min(heads[1]);
            let mut children = [ExpectedValue::constant(channel, 0.0); 2];
            for ((child, at), head) in children.iter_mut().zip([&mut left, &mut right]).zip(heads) {
                if head == channel {
                    *child = self.expected[*at];
                    *at += 1;
                }
            }
            let mixed = self.mix(split, children, channels);
            self.expected.push(mixed);
        }
        self.expected.drain(start..end);
        Ok(())
    }

    #[inline(always)]
    fn mix(
        &mut self,
        split: &OutlineSplit,
        [left, right]: [ExpectedValue; 2],
        channels: usize,
    ) -> ExpectedValue {
        let (mut cell, spare) = (left.cell.max(right.cell), left.cell.min(right.cell));
        if cell == 0 {
            if left.mean == right.mean {
                return left;
            }
            cell = self.free_cells.pop().unwrap_or(self.cells);
            self.cells = self.cells.max(cell + 1);
        } else if spare != 0 {
            self.free_cells.push(spare);
        }
        let place = split.source as usize * channels + left.channel as usize;
        self.steps.push(PlanStep::ChannelMix(ChannelMix {
            level: split.level,
            place: self.places.add(place),
            children: [left.cell, right.cell.max(1)],
            constants: [left.mean, right.mean],
            cell,
        }));
        let mean = right.mean + split.share * (left.mean - right.mean);
        ExpectedValue { channel: left.channel, cell, mean }
    }
}
