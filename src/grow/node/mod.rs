//! A node's rows, and the sums over them that cuts are scored by.
//!
//! An additive rule needs only the weight and one sum per *channel* (a class or an output) on each
//! side of a cut. To *open* a node is to work out what each of its rows adds to those sums.
//!
//! Floating-point sums usually depend on the order of addition. So a node's weights and targets are
//! first rounded to multiples of one small power of two, the *grid*, which makes every sum of them
//! exact. Each kernel then gives a cut the very same score, and equal splits tie exactly.

mod classes;
mod effects;
mod events;
mod root;
mod values;

use bytemuck::{Pod, Zeroable};
pub(super) use events::RiskSet;
use fearless_simd::{f64x8, prelude::*, u64x8};
pub(super) use root::{Root, RootBuffers};

use crate::model::Summaries;
use crate::strategy::{Labeller, Rule};
use crate::{Job, Result};

/// Where a row or a sample keeps its channel.
pub(super) const CHANNEL_SHIFT: u32 = 48;

/// A training row as it moves down a tree. Its id is that of a row of the table: see `root`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Row {
    /// With classes, the weight as a whole number; with values, the bits of the first target; with
    /// events, the row's mark.
    number: u64,
    /// The row's id in the low half, and its tag in the high half. With classes, the tag is the
    /// class, and above that its channel in the node. Otherwise it is the row's count.
    link: u64,
}

impl Row {
    #[inline(always)]
    fn new(id: u32, tag: u32, number: u64) -> Self {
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

    /// A classification row whose channel is its class, which is one of `classes`.
    #[inline(always)]
    fn of_class(id: u32, class: u32, classes: u32, weight: u64) -> Self {
        // Kernels index by this unchecked, and another thread may have written to y since `check`.
        let class = class.min(classes - 1);
        Self::new(id, class << 16 | class, weight)
    }

    #[inline(always)]
    fn class(&self) -> u32 {
        self.tag() & 0xffff
    }

    /// With classes, the weight as a whole number.
    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.number
    }

    #[inline(always)]
    pub fn channel(&self) -> usize {
        (self.link >> CHANNEL_SHIFT) as usize
    }

    #[inline(always)]
    fn first_target(&self) -> f64 {
        f64::from_bits(self.number)
    }
}

/// What one row adds to the sums of one output. A classification [`Row`] is one already.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Sample {
    /// With classes, a whole number, which adds faster in memory; with values, an `f64`.
    weight: u64,
    /// The channel in the highest bits, or the bits of the amount.
    payload: u64,
}

impl Sample {
    /// Counts a row as if it were of the first class.
    pub const ONE_ROW: Self = Self { weight: 1, payload: 0 };

    #[inline(always)]
    pub fn weight(&self, classes: bool) -> f64 {
        if classes { self.weight as i64 as f64 } else { f64::from_bits(self.weight) }
    }

    /// With classes, the weight; with values, its bits.
    #[inline(always)]
    pub fn whole_weight(&self) -> u64 {
        self.weight
    }

    /// With classes.
    #[inline(always)]
    pub fn channel(&self) -> usize {
        (self.payload >> CHANNEL_SHIFT) as usize
    }

    /// With values: weight times the target's distance from the node's mean.
    #[inline(always)]
    pub fn amount(&self) -> f64 {
        f64::from_bits(self.payload)
    }

    /// With values: 1 if the amount is negative.
    #[inline(always)]
    pub fn is_negative(&self) -> usize {
        (self.payload >> 63) as usize
    }
}

/// Converts whole numbers below 2^52, in two steps at every SIMD level.
#[inline(always)]
pub(super) fn whole_to_float<S: Simd>(whole: u64x8<S>) -> f64x8<S> {
    const BIAS: f64 = (1u64 << 52) as f64;
    (whole | BIAS.to_bits()).bitcast::<f64x8<S>>() - BIAS
}

/// A class that the node holds, or an output.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Channel {
    /// The sum over the node.
    pub total: f64,
    /// For logarithmic criteria: the share of a class, or the scaled mean target.
    pub mean: f64,
    /// With values: no row's amount is above its weight times this.
    pub rise: f64,
    /// Nor below minus its weight times this.
    pub fall: f64,
    /// With Poisson deviance: present if some targets are 0.
    pub zeros: Option<Zeros>,
    /// The output that the channel belongs to.
    pub output: u32,
}

/// How to recognise a side whose targets are all 0, after centring.
#[derive(Clone, Copy, Debug)]
pub(super) struct Zeros {
    /// Their amount per weight.
    pub offset: f64,
    /// How far rounding can lift their sum.
    pub rounding: f64,
}

/// A node that is ready to be searched, in units of its own.
#[derive(Clone, Copy)]
pub(super) struct OpenNode<'a> {
    pub rows: &'a [Row],
    /// One run per output, each in the order of `rows`.
    pub samples: &'a [Sample],
    pub channels: &'a [Channel],
    pub outputs: usize,
    pub weight: f64,
    /// A unit of true weight is two to this power in the node's units.
    pub weight_exponent: i32,
    /// The node's units per unit of the target: a power of two.
    pub target_scale: f64,
    /// What was subtracted from the first target.
    pub centre: f64,
    /// With the classes of one output and counts for weights, the bits that hold any weight.
    pub weight_bits: Option<u32>,
}

/// With classes, how a node's rows hold their channel and weight. Opening a node may change that,
/// and its children inherit the result.
#[derive(Clone, Copy)]
pub(super) struct RowCoding {
    /// The rows' channels are below this.
    pub channels: u32,
    /// As [`OpenNode::weight_exponent`], once the rows' whole weights are precise enough for good.
    pub weight_exponent: Option<i32>,
}

impl<'a> OpenNode<'a> {
    /// A node of this `weight`, whose samples only its rule's own sweep can read.
    #[inline(always)]
    fn of_own_rule(
        rows: &'a [Row],
        samples: &'a [Sample],
        channels: &'a [Channel],
        weight: f64,
    ) -> Self {
        let (weight_exponent, target_scale, centre, weight_bits) = (0, 1.0, 0.0, None);
        Self {
            rows,
            samples,
            channels,
            outputs: 1,
            weight,
            weight_exponent,
            target_scale,
            centre,
            weight_bits,
        }
    }

    #[inline(always)]
    pub fn samples(&self, output: usize) -> &[Sample] {
        &self.samples[output * self.rows.len()..][..self.rows.len()]
    }
}

/// A [`Labeller`] at work on one tree: it opens nodes for the search, and summarises them.
pub(super) struct TreeLabeller<'a> {
    job: &'a Job,
    labels: Labeller<'a>,
    rule: Rule,
    outputs: usize,
    /// Each output's first class among those of all outputs, then their number.
    class_starts: Vec<u32>,
    /// Weights by row id, unless they are whole numbers, which rows carry themselves.
    real_weights: Option<&'a [f64]>,
    /// The bits of the largest of those whole numbers.
    count_bits: u32,
}

/// Buffers that one thread reuses from node to node.
#[derive(Default)]
pub(super) struct LabelScratch {
    channels: Vec<Channel>,
    /// Samples, unless the rows are their own.
    samples: Vec<Sample>,
    /// Sums by class; zero between uses.
    totals: Vec<f64>,
    classes: Vec<u32>,
    /// By old channel: its whole weight, and then its new channel.
    slots: Vec<u64>,
    spreads: Vec<values::TargetSpread>,
    pairs: Vec<[f64; 2]>,
}

impl<'a> TreeLabeller<'a> {
    pub fn new(job: &'a Job, labels: Labeller<'a>, rule: Rule, root: &Root<'a>) -> Self {
        let mut class_starts = vec![0];
        match labels {
            Labeller::Classes { counts, .. } => {
                class_starts.extend(counts.iter().scan(0, |end, count| {
                    *end += *count as u32;
                    Some(*end)
                }))
            }
            Labeller::Values { .. } | Labeller::Events(_) | Labeller::Effects(_) => {}
        }
        let Root { real_weights, count_bits, .. } = *root;
        Self {
            job,
            labels,
            rule,
            outputs: labels.outputs(),
            class_starts,
            real_weights,
            count_bits,
        }
    }

    /// Whether the rule allows every cut that parts two rows with different targets.
    #[inline(always)]
    pub fn allows_any_pair(&self) -> bool {
        match (self.labels, self.rule) {
            // A Poisson mean must be positive, so a 0 cannot stand alone.
            (Labeller::Values { .. }, Rule::Deviance) => false,
            (_, Rule::LogRank | Rule::Balanced) => false,
            (_, Rule::Squares | Rule::Deviance | Rule::Median) => true,
        }
    }

    /// Whether weights are whole numbers that the rows carry.
    #[inline(always)]
    pub fn has_counts(&self) -> bool {
        self.real_weights.is_none()
    }

    /// Whether a summary is the same in whatever order its rows come.
    #[inline(always)]
    pub fn adds_exactly(&self) -> bool {
        match self.labels {
            Labeller::Classes { .. } => self.has_counts(),
            Labeller::Values { .. } | Labeller::Events(_) | Labeller::Effects(_) => false,
        }
    }

    /// The weight by which the search knows a row, and its first label as a number. Of two classes,
    /// that is its channel.
    #[inline(always)]
    pub fn as_number(&self, row: &Row) -> [f64; 2] {
        match self.labels {
            Labeller::Classes { .. } => [row.number as i64 as f64, row.channel() as f64],
            Labeller::Values { .. } => [self.weight(row), row.first_target()],
            Labeller::Events(_) | Labeller::Effects(_) => unreachable!("such a label is no number"),
        }
    }

    /// As [`Self::summarise`] of one output, for `n_rows` rows of this `weight` that agree with `row`.
    #[inline(always)]
    pub fn summarise_pure(
        &self,
        row: &Row,
        n_rows: usize,
        weight: f64,
        out: &mut Summaries,
    ) -> Result<u32> {
        match self.labels {
            Labeller::Classes { .. } => {
                out.reserve(1, 1, true)?;
                out.values.push_shares([(row.class(), 1.0)]);
            }
            Labeller::Values { .. } => {
                out.reserve(1, 1, false)?;
                out.values.numbers.push(row.first_target());
            }
            Labeller::Events(_) | Labeller::Effects(_) => unreachable!("such rows never agree"),
        }
        out.rows.push(n_rows as u32);
        out.weights.push(weight);
        out.impurities.push(0.0);
        Ok(out.rows.len() as u32 - 1)
    }

    /// Prepares a node for search, unless all its targets are equal.
    #[inline(always)]
    pub fn open<'n, S: Simd>(
        &self,
        simd: S,
        rows: &'n mut [Row],
        coding: &mut RowCoding,
        scratch: &'n mut LabelScratch,
    ) -> Result<Option<OpenNode<'n>>> {
        scratch.channels.clear();
        let own_samples = match self.labels {
            Labeller::Classes { .. } => self.outputs == 1,
            Labeller::Values { .. } | Labeller::Events(_) | Labeller::Effects(_) => false,
        };
        let runs = match self.labels {
            Labeller::Classes { .. } | Labeller::Values { .. } => self.outputs,
            Labeller::Events(_) | Labeller::Effects(_) => 2,
        };
        let len = runs * rows.len() + values::WIDTH;
        if !own_samples && scratch.samples.len() < len {
            scratch.samples = Vec::new();
            scratch.samples = crate::memory::zeroed(len + len / 64)?;
        }
        Ok(match self.labels {
            Labeller::Classes { codes, .. } => {
                self.open_classes(simd, codes, rows, coding, scratch)
            }
            Labeller::Values { values, .. } => self.open_values(simd, values, rows, scratch),
            Labeller::Events(_) => self.open_events(rows, scratch),
            Labeller::Effects(pairs) => self.open_effects(pairs, rows, scratch),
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
        scratch: &mut LabelScratch,
        out: &mut Summaries,
    ) -> Result<u32> {
        match self.labels {
            Labeller::Classes { .. } => {
                let classes = self.class_starts[self.outputs] as usize;
                out.reserve(1, classes.min(self.outputs * rows.len()), true)?;
            }
            Labeller::Values { .. } | Labeller::Events(_) | Labeller::Effects(_) => {
                out.reserve(1, self.outputs, false)?
            }
        }
        let weight = match self.labels {
            Labeller::Classes { .. } if self.has_counts() => {
                rows.iter().map(|row| row.number).sum::<u64>() as i64 as f64
            }
            Labeller::Classes { .. }
            | Labeller::Values { .. }
            | Labeller::Events(_)
            | Labeller::Effects(_) => rows.iter().map(|row| self.weight(row)).sum(),
        };
        let impurity = match self.labels {
            Labeller::Classes { codes, .. } => {
                self.summarise_classes(codes, rows, weight, pure, scratch, &mut out.values)
            }
            Labeller::Values { values, .. } => {
                self.summarise_values(values, rows, weight, pure, scratch, &mut out.values)?
            }
            Labeller::Events(follow_up) => {
                self.summarise_events(&follow_up.timeline, rows, out)?;
                0.0
            }
            // Other rows will fill the leaves.
            Labeller::Effects(_) => {
                out.values.numbers.push(0.0);
                0.0
            }
        };
        out.rows.push(rows.len() as u32);
        out.weights.push(weight);
        out.impurities.push(impurity / self.outputs as f64);
        Ok(out.rows.len() as u32 - 1)
    }

    /// Whether two rows have the same targets.
    #[inline(always)]
    pub fn agree(&self, a: &Row, b: &Row) -> bool {
        let of =
            |row: &Row| row.id() as usize * self.outputs..(row.id() as usize + 1) * self.outputs;
        match self.labels {
            Labeller::Classes { .. } if self.outputs == 1 => a.tag() == b.tag(),
            Labeller::Values { .. } if self.outputs == 1 => a.first_target() == b.first_target(),
            Labeller::Classes { codes, .. } => codes[of(a)] == codes[of(b)],
            Labeller::Values { values, .. } => values[of(a)] == values[of(b)],
            Labeller::Events(_) | Labeller::Effects(_) => false,
        }
    }

    /// A row's true weight.
    #[inline(always)]
    pub fn weight(&self, row: &Row) -> f64 {
        if let Some(weights) = self.real_weights {
            return weights[row.id() as usize];
        }
        match self.labels {
            Labeller::Classes { .. } => row.number as i64 as f64,
            Labeller::Values { .. } | Labeller::Events(_) | Labeller::Effects(_) => {
                f64::from(row.tag())
            }
        }
    }
}

/// The spacing of the grid. Sums of its multiples are exact up to 8.
const GRID: f64 = 1.0 / (1u64 << 50) as f64;

/// Adding and subtracting this rounds a number within [-2, 2] to the grid.
const ROUNDER: f64 = 6.0;

/// Rounds a scaled weight to the grid, but not to nothing.
#[inline(always)]
fn snap_weight(weight: f64) -> f64 {
    ((weight + ROUNDER) - ROUNDER).max(GRID)
}
