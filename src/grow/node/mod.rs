//! A node's rows, and the sums over them that cuts are scored by.
//!
//! Every criterion but absolute error needs only the weight and one sum per *channel* (a class
//! or an output) on each side of a cut. Weights and targets are rounded, per node, to a grid on
//! which all those sums are exact in `f64`. So a cut's score does not depend on the order of
//! addition: every kernel gives it the same bits, and equal splits tie exactly.

mod classes;
mod values;
mod weights;

use bytemuck::{Pod, Zeroable};
pub(super) use weights::{Root, TreeWeights};

use super::{Targets, Training};
use crate::Result;
use crate::model::{Criterion, Summaries};

/// A training row as it moves down a tree.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Row {
    /// With classes, the weight; with values, the first target.
    number: f64,
    /// The row's id, and above it the tag: the class among those of the node, or the count.
    link: u64,
}

impl Row {
    #[inline(always)]
    fn new(id: u32, tag: u32, number: f64) -> Self {
        Self { number, link: u64::from(tag) << 32 | u64::from(id) }
    }

    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.link as u32
    }

    #[inline(always)]
    fn tag(&self) -> u32 {
        (self.link >> 32) as u32
    }
}

/// What one row adds to the sums of one output. A classification [`Row`] is one already.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Sample {
    pub weight: f64,
    /// The bits of the amount, or the channel in the high half.
    payload: u64,
}

impl Sample {
    /// Counts a row.
    pub const UNIT: Self = Self { weight: 1.0, payload: 0 };

    /// With values: weight times the target's distance from the node's mean.
    #[inline(always)]
    pub fn amount(&self) -> f64 {
        f64::from_bits(self.payload)
    }

    /// With classes: the row's channel.
    #[inline(always)]
    pub fn channel(&self) -> usize {
        (self.payload >> 32) as usize
    }
}

/// A class that the node holds, or an output.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Channel {
    /// The sum over the node.
    pub total: f64,
    /// The node's mean before centring: the share of a class, or the scaled mean target.
    pub mean: f64,
    /// With values: a weight that any positive amount of 1 needs at least.
    pub weight_per_rise: f64,
    /// The same for negative amounts.
    pub weight_per_fall: f64,
    /// The output that the channel belongs to.
    pub output: u32,
}

/// A node that is ready to be searched, in units of its own.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub rows: &'a [Row],
    /// One run per output, each in the order of `rows`.
    pub samples: &'a [Sample],
    pub channels: &'a [Channel],
    pub outputs: usize,
    pub weight: f64,
    /// The node's units per unit of true weight.
    pub weight_scale: f64,
    /// The node's units per unit of the target.
    pub target_scale: f64,
    /// What was subtracted from the first target.
    pub centre: f64,
}

impl Node<'_> {
    #[inline(always)]
    pub fn samples(&self, output: usize) -> &[Sample] {
        &self.samples[output * self.rows.len()..][..self.rows.len()]
    }
}

/// Opens and summarises the nodes of one tree.
pub(super) struct Tally<'a> {
    targets: Targets<'a>,
    criterion: Criterion,
    outputs: usize,
    /// Each output's first class among those of all outputs, then their number.
    class_starts: &'a [u32],
    /// Weights by row id, unless they are whole numbers, which rows carry themselves.
    real_weights: Option<&'a [f64]>,
}

/// Buffers that one thread reuses from node to node.
#[derive(Default)]
pub(super) struct TallyScratch {
    channels: Vec<Channel>,
    /// Samples when there are several outputs.
    samples: Vec<Sample>,
    /// Sums by class; zero between uses.
    totals: Vec<f64>,
    classes: Vec<u32>,
    renumbered: Vec<u32>,
    pairs: Vec<[f64; 2]>,
}

impl<'a> Tally<'a> {
    pub fn new(
        training: &Training<'a>,
        criterion: Criterion,
        class_starts: &'a [u32],
        real_weights: Option<&'a [f64]>,
    ) -> Self {
        let outputs = training.task.outputs();
        Self { targets: training.targets, criterion, outputs, class_starts, real_weights }
    }

    /// Prepares a node for search, unless all its targets are equal.
    ///
    /// The rows' tags are below `tags`. `spare` is as long as `rows`, and is overwritten.
    #[inline(always)]
    pub fn open<'n>(
        &self,
        rows: &'n mut [Row],
        spare: &'n mut [Row],
        tags: usize,
        scratch: &'n mut TallyScratch,
    ) -> Result<Option<Node<'n>>> {
        scratch.channels.clear();
        if self.outputs > 1 && scratch.samples.len() < self.outputs * rows.len() {
            scratch.samples = crate::error::zeroed(self.outputs * rows.len())?;
        }
        Ok(match self.targets {
            Targets::Classes(labels) => self.open_classes(labels, rows, tags, scratch),
            Targets::Values(values) => self.open_values(values, rows, spare, scratch),
        })
    }

    /// Appends the summary of `rows`, from their true weights and targets, and returns its index.
    ///
    /// `pure` says that all targets are known to be equal.
    #[inline(always)]
    pub fn summarise(
        &self,
        rows: &[Row],
        pure: bool,
        scratch: &mut TallyScratch,
        out: &mut Summaries,
    ) -> u32 {
        let weight = rows.iter().map(|row| self.weight(row)).sum();
        let impurity = match self.targets {
            Targets::Classes(labels) => {
                self.summarise_classes(labels, rows, weight, pure, scratch, &mut out.values)
            }
            Targets::Values(values) => {
                self.summarise_values(values, rows, weight, pure, scratch, &mut out.values)
            }
        };
        out.rows.push(rows.len() as u32);
        out.weights.push(weight);
        out.impurities.push(impurity / self.outputs as f64);
        out.rows.len() as u32 - 1
    }

    /// Whether two rows have the same targets.
    #[inline(always)]
    pub fn agree(&self, a: &Row, b: &Row) -> bool {
        let of =
            |row: &Row| row.id() as usize * self.outputs..(row.id() as usize + 1) * self.outputs;
        match self.targets {
            Targets::Classes(_) if self.outputs == 1 => a.tag() == b.tag(),
            Targets::Values(_) if self.outputs == 1 => a.number == b.number,
            Targets::Classes(labels) => labels[of(a)] == labels[of(b)],
            Targets::Values(values) => values[of(a)] == values[of(b)],
        }
    }

    /// A row's true weight.
    #[inline(always)]
    pub fn weight(&self, row: &Row) -> f64 {
        match (self.real_weights, self.targets) {
            (Some(weights), _) => weights[row.id() as usize],
            (None, Targets::Classes(_)) => row.number,
            (None, Targets::Values(_)) => f64::from(row.tag()),
        }
    }
}

/// The power of two that brings `size` into [1, 2).
#[inline(always)]
fn normaliser(size: f64) -> f64 {
    let exponent = (size.to_bits() >> 52).clamp(1, 2045);
    f64::from_bits((2046 - exponent) << 52)
}

/// The spacing of the grid. Sums of its multiples are exact up to 8.
const GRID: f64 = 1.0 / (1u64 << 50) as f64;

/// Rounds a number within [-2, 2] to the grid.
#[inline(always)]
fn snap(number: f64) -> f64 {
    (number + 6.0) - 6.0
}

/// Rounds a scaled weight to the grid, but not to nothing.
#[inline(always)]
fn snap_weight(weight: f64) -> f64 {
    snap(weight).max(GRID)
}
