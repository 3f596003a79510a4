//! The score of a cut: its gain times a factor that is constant within a node.
//!
//! Every kernel scores cuts here, eight at a time. Gini and squared error are one formula over
//! the node's channels, and entropy and Poisson deviance are another. Each channel's term is
//! convex in (left weight, left sum), which is what lets buckets be bounded.

use std::marker::PhantomData;

use fearless_simd::{f64x8, i64x8, mask64x8, prelude::*};

use super::payload::KeyPayload;
use crate::grow::codes::{LANES, View};
use crate::grow::node::{Channel, OpenNode, Zeros};
use crate::grow::scale::{Gain, exponent};
use crate::strategy::Rule;

/// The score of a cut that the limits forbid.
pub(super) const ILLEGAL: f64 = -1.0;
/// Stands in for 0 in divisors and logarithms; far below any weight.
const TINY: f64 = 1e-100;

/// The form of the score, which the kernels are compiled for.
pub(super) trait Formula {
    /// Whether channels are classes rather than outputs.
    const CLASSES: bool;
    /// Whether the criterion is entropy or Poisson deviance.
    const LOGARITHMIC: bool;
    /// Whether the first channel says it all: one output, or Gini of two classes.
    const SINGLE: bool;
    /// Whether a rule with a sweep of its own is run under this formula. The others compile none.
    const HOSTS_OWN_SWEEP: bool = !Self::CLASSES && !Self::LOGARITHMIC;
    /// Whether the criterion is the squared error of several outputs.
    const HAS_MANY_SQUARES: bool = !Self::CLASSES && !Self::LOGARITHMIC && !Self::SINGLE;
}

pub(super) struct FormulaOf<const CLASSES: bool, const LOGARITHMIC: bool, const SINGLE: bool>;

impl<const C: bool, const L: bool, const S: bool> Formula for FormulaOf<C, L, S> {
    const CLASSES: bool = C;
    const LOGARITHMIC: bool = L;
    const SINGLE: bool = S;
}

/// What a node's children must satisfy, in true units.
#[derive(Clone, Copy)]
pub(in crate::grow) struct ChildLimits<'a> {
    pub min_rows: usize,
    pub min_weight: f64,
    /// Per column, how the first channel must move from left to right; empty if it is free.
    pub directions: &'a [i8],
    /// The range of the first channel's values, for cuts on constrained columns.
    pub bounds: [f64; 2],
}

impl ChildLimits<'_> {
    #[inline(always)]
    pub fn direction(&self, column: u32) -> f64 {
        self.directions.get(column as usize).map_or(0.0, |&direction| f64::from(direction))
    }
}

/// A drawn view or column.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// Its place in the order of drawing.
    pub index: u32,
    /// Its monotonic constraint.
    pub direction: f64,
}

/// The best cut so far. Ties go to the candidate drawn first, then to the lowest cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Best {
    pub score: f64,
    pub candidate: u32,
    /// Keys up to and including this go left.
    pub cut: u32,
}

impl Best {
    pub const NONE: Self = Self { score: ILLEGAL, candidate: 0, cut: 0 };

    #[inline(always)]
    pub fn offer(&mut self, other: Self) {
        let earlier = (other.candidate, other.cut) < (self.candidate, self.cut);
        if other.score > self.score || (other.score == self.score && earlier) {
            *self = other;
        }
    }

    /// Offers the best of eight cuts, which must be in the order that breaks ties.
    #[inline(always)]
    pub fn offer_lanes<S: Simd>(&mut self, scores: f64x8<S>, cut_in: impl Fn(usize) -> (u32, u32)) {
        let score = scores.reduce_max();
        let lane = scores.simd_eq(score).to_bitmask().trailing_zeros() as usize % LANES;
        let (candidate, cut) = cut_in(lane);
        self.offer(Self { score, candidate, cut });
    }
}

/// The left side of eight cuts.
#[derive(Clone, Copy)]
pub(super) struct Left<'a, S: Simd> {
    pub weight: f64x8<S>,
    /// One per scored channel.
    pub sums: &'a [f64x8<S>],
}

/// Scores the cuts of one node.
pub(super) struct Scorer<'a, S: Simd, F> {
    pub simd: S,
    pub node: OpenNode<'a>,
    pub limits: ChildLimits<'a>,
    /// In the node's units, and above 0.
    pub min_weight: f64,
    payload: KeyPayload,
    formula: PhantomData<F>,
}

impl<S: Simd, F> Clone for Scorer<'_, S, F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Simd, F> Copy for Scorer<'_, S, F> {}

impl<'a, S: Simd, F: Formula> Scorer<'a, S, F> {
    #[inline(always)]
    pub fn new(simd: S, node: OpenNode<'a>, limits: ChildLimits<'a>) -> Self {
        let min_weight = match limits.min_weight {
            0.0 => TINY,
            weight => libm::ldexp(weight, node.weight_exponent).max(TINY),
        };
        Self {
            simd,
            node,
            limits,
            min_weight,
            payload: KeyPayload::new(&node),
            formula: PhantomData,
        }
    }

    #[inline(always)]
    pub fn payload(&self) -> KeyPayload {
        // Only classes are ever packed. Saying so compiles that case out of the other kernels.
        KeyPayload { weight_bits: self.payload.weight_bits.filter(|_| F::CLASSES), ..self.payload }
    }

    /// The channels whose sums a score needs.
    #[inline(always)]
    pub fn channels(&self) -> &'a [Channel] {
        if F::SINGLE { &self.node.channels[..1] } else { self.node.channels }
    }

    #[inline(always)]
    pub fn outputs(&self) -> usize {
        if F::SINGLE { 1 } else { self.node.outputs }
    }

    #[inline(always)]
    pub fn splat(&self, number: f64) -> f64x8<S> {
        f64x8::splat(self.simd, number)
    }

    /// A zero per scored channel: in `single` if that will do, so that it stays in a register.
    #[inline(always)]
    pub fn zeroed_sums<'s>(
        &self,
        single: &'s mut [f64x8<S>; 1],
        many: &'s mut Vec<f64x8<S>>,
    ) -> &'s mut [f64x8<S>] {
        if F::SINGLE {
            *single = [self.splat(0.0)];
            return single;
        }
        many.clear();
        many.resize(self.channels().len(), self.splat(0.0));
        many
    }

    #[inline(always)]
    pub fn candidate(&self, index: u32, column: u32) -> Candidate {
        Candidate { index, direction: self.limits.direction(column) }
    }

    /// The monotonic constraint of each lane.
    #[inline(always)]
    pub fn directions(&self, views: &[View]) -> f64x8<S> {
        if self.limits.directions.is_empty() {
            return self.splat(0.0);
        }
        let last = views.len() - 1;
        f64x8::from_fn(self.simd, |lane| self.limits.direction(views[lane.min(last)].column))
    }

    /// Whether both sides have enough rows, if the left has `rows`.
    #[inline(always)]
    pub fn has_rows(&self, rows: f64x8<S>) -> mask64x8<S> {
        let right = self.splat(self.node.rows.len() as f64) - rows;
        rows.min(right).simd_ge(self.limits.min_rows as f64)
    }

    /// What a score comes to in true units.
    #[inline(always)]
    pub fn gain(&self, rule: Rule, score: f64) -> Gain {
        let OpenNode { weight, weight_exponent, target_scale, .. } = self.node;
        let (number, target_power) = match rule {
            // Of two classes only one is scored, and the other gains as much.
            Rule::Squares if F::CLASSES && F::SINGLE => (2.0 * score / weight, 2),
            Rule::Squares => (score / weight, 2),
            Rule::Deviance if F::CLASSES => (score * std::f64::consts::LOG2_E, 1),
            Rule::Deviance | Rule::Median | Rule::LogRank | Rule::Balanced => (score, 1),
        };
        Gain { number, exponent: -weight_exponent - target_power * exponent(target_scale) }
    }

    /// Both weights times the difference of the two sides' means. Swapping the sides only
    /// changes its sign.
    #[inline(always)]
    fn contrast(&self, channel: &Channel, weight: f64x8<S>, sum: f64x8<S>) -> f64x8<S> {
        sum * (self.splat(self.node.weight) - weight) - (self.splat(channel.total) - sum) * weight
    }

    #[inline(always)]
    fn balance(&self, weight: f64x8<S>) -> f64x8<S> {
        weight * (self.splat(self.node.weight) - weight)
    }

    #[inline(always)]
    fn log_term(&self, channel: &Channel, weight: f64x8<S>, sum: f64x8<S>) -> f64x8<S> {
        let excess = self.contrast(channel, weight, sum) * (1.0 / self.node.weight);
        let right = self.splat(self.node.weight) - weight;
        deviance(excess, weight * channel.mean) + deviance(-excess, right * channel.mean)
    }

    /// The scores, or [`ILLEGAL`] outside `possible` and where a limit other than the one on
    /// rows forbids the cut. `directions` are those of the lanes' columns.
    #[inline(always)]
    pub fn score(&self, left: Left<S>, possible: mask64x8<S>, directions: f64x8<S>) -> f64x8<S> {
        let right = self.splat(self.node.weight) - left.weight;
        let mut legal = possible & left.weight.min(right).simd_ge(self.min_weight);
        let mut score = self.splat(-0.0);
        for (channel, &sum) in self.channels().iter().zip(left.sums) {
            if F::LOGARITHMIC {
                score += self.log_term(channel, left.weight, sum);
            } else {
                let contrast = self.contrast(channel, left.weight, sum);
                score += contrast * contrast;
            }
            if F::LOGARITHMIC && !F::CLASSES {
                legal &= self.both_sides_positive(channel, left.weight, sum);
            }
        }
        if !F::LOGARITHMIC {
            score /= self.balance(left.weight);
        }
        if !self.limits.directions.is_empty() {
            let rest = self.splat(self.channels()[0].total) - left.sums[0];
            legal &= self.is_monotonic([left.sums[0] / left.weight, rest / right], directions);
        }
        legal.select(score, self.splat(ILLEGAL))
    }

    /// A Poisson mean must be positive, so neither side may hold only zeros.
    #[inline(always)]
    fn both_sides_positive(
        &self,
        channel: &Channel,
        weight: f64x8<S>,
        sum: f64x8<S>,
    ) -> mask64x8<S> {
        let Some(Zeros { offset, rounding }) = channel.zeros else {
            return mask64x8::splat(self.simd, true);
        };
        let right =
            (self.splat(channel.total) - sum) - (self.splat(self.node.weight) - weight) * offset;
        (sum - weight * offset).min(right).simd_gt(rounding)
    }

    /// Whether the sides' values, in the node's units, keep to the directions and the bounds.
    #[inline(always)]
    pub fn is_monotonic(&self, [left, right]: [f64x8<S>; 2], directions: f64x8<S>) -> mask64x8<S> {
        let OpenNode { centre, target_scale, .. } = self.node;
        let [lower, upper] = self.limits.bounds.map(|bound| (bound - centre) * target_scale);
        let within = left.min(right).simd_ge(lower) & left.max(right).simd_le(upper);
        directions.simd_eq(0.0) | within & ((right - left) * directions).simd_ge(0.0)
    }

    /// At least the larger of one channel's terms at two (left weight, left sum) points.
    #[inline(always)]
    pub fn ceiling(&self, channel: &Channel, [a, b]: [(f64x8<S>, f64x8<S>); 2]) -> f64x8<S> {
        if F::LOGARITHMIC {
            return self.log_term(channel, a.0, a.1).max(self.log_term(channel, b.0, b.1));
        }
        let contrasts = [self.contrast(channel, a.0, a.1), self.contrast(channel, b.0, b.1)];
        let squares = [contrasts[0] * contrasts[0], contrasts[1] * contrasts[1]];
        let balances = [self.balance(a.0).max(TINY), self.balance(b.0).max(TINY)];
        (squares[0] * balances[1]).max(squares[1] * balances[0]) / (balances[0] * balances[1])
    }
}

/// `observed ln(observed / expected) - excess`, for `observed = expected + excess`.
///
/// It keeps its relative precision when the excess is tiny, and uses only IEEE operations, so
/// that every platform gets the same bits.
#[inline(always)]
fn deviance<S: Simd>(excess: f64x8<S>, expected: f64x8<S>) -> f64x8<S> {
    const MANTISSA: i64 = (1 << 52) - 1;
    let (observed, expected) = ((expected + excess).max(TINY), expected.max(TINY));
    // Bring `expected` within a factor of 1.5 of `observed` by a power of two.
    let bits: [i64x8<S>; 2] = [observed.bitcast(), expected.bitcast()];
    let octaves = (bits[0] - bits[1] + (1 << 51)) & !MANTISSA;
    let near: f64x8<S> = (bits[1] + octaves).bitcast();
    let close = octaves.simd_eq(0);
    // ln(observed / near) = 2 atanh(z) = 2 (z + z^3 / 3 + z^5 / 5 + ...), with |z| <= 0.2.
    let z = close.select(excess, observed - near) / (observed + near);
    let square = z * z;
    let mut tail = square * (2.0 / 19.0) + 2.0 / 17.0;
    for power in [15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0] {
        tail = tail * square + 2.0 / power;
    }
    let whole = f64x8::float_from(octaves >> 52) * std::f64::consts::LN_2;
    let first = close.select(excess * z, observed * (z + z) - excess);
    observed * (whole + z * square * tail) + first
}
