//! Squared error of one output, or Gini impurity of two classes with any weights, in rounded sums.
//!
//! A row has a weight `w` and an amount `a = w (y - c)`, each rounded to `f32`, where the centre `c`
//! is the mean of some node above. With sums `L` and `l` on the near side, and `W` and `A` in all, the
//! score is `d² / (L (W - L))` with `d = l - L A / W`. That is the general search's score over `W²`.
//!
//! # The error bound
//!
//! Let `u = 2^-24`, let the node have `n` rows, and let `D = Σ |a|`. A sum of `m` rounded terms is off
//! by at most `m u` of the sum of their sizes, and a near side has at most `(n + 1) / 2` terms.
//!
//! - `l` is off by at most `u D (n + 1) / 2`.
//! - `A` is off by `n u D`, `W` by `n u W` and `L` by `u L (n + 1) / 2`. Since `|A| ≤ D` and `L ≤ W`,
//!   `L A / W` is off by at most `u D (5 n + 1) / 2`, and by `2 u D` for its own two roundings.
//! - The subtraction adds `2 u D`, so `d` is within `u D (3 n + 5)` of the truth. The general search
//!   rounds too, by under `u D` given the limits on weights below. `E = 4 (n + 4) u D` covers both,
//!   with the products of errors and the rounding of `D` itself.
//!
//! The true numerator thus lies between `|d| (|d| - 2 E)` and `|d| (|d| + 2 E) + E²`. The scan divides
//! the first two by the balance, and `floor` allows for the last term at the least balance that any
//! cut has. It also allows for the balance's own error. With counts there is none. Otherwise `W - L`
//! is off by up to `2 n u W`, which is small against the lightest far side or else fails the node.
//! It cannot bring a balance down to 0, which would hide the cut: a far side has at least `n / 2`
//! rows, and each weighs at least `4 u W`, as [`MIN_SHARE`] demands.

use fearless_simd::{f32x8, i32x8, prelude::*, u32x8, u64x4};

use super::{Contenders, CutChoice, EntrySpan, MAX_ROWS, RowList, SmallLabels, SortedGroup};
use crate::grow::node::TreeLabeller;
use crate::grow::scale::{Rescale, normaliser};

const UNIT: f32 = f32::EPSILON / 2.0;
/// Up to here, a product of two counts is exact.
const MAX_COUNT: f64 = 4096.0;
/// The least share of the subtree's weight that a row may have if weights are not counts.
const MIN_SHARE: f64 = 1.0 / (1 << 22) as f64;
/// Amounts start with a `D` of about 1, and `D` never counts as less than this. That covers the
/// error of any amounts or squares that underflow, those of subnormal targets included.
const MIN_ABSOLUTE_SUM: f32 = 1.0 / (1 << 20) as f32;

/// Up to here, comparing every pair of rows is the quickest way to tell if two sides are the same.
const FEW_ROWS: usize = 8;

pub(in crate::grow) struct RoughValues {
    /// By position: the bits of the weight, and above them those of the amount.
    labels: [u64; MAX_ROWS + 1],
    targets: [f64; MAX_ROWS + 1],
    /// By position: whether the first contender has the row on its near side.
    marks: [bool; MAX_ROWS + 1],
    are_counts: bool,
    /// At most the weight of any row.
    lightest: f32,
    /// The node's `n`, `W`, `A / W` and `E`.
    rows: f32,
    weight: f32,
    mean: f32,
    error: f32,
    /// The weight of the heaviest near side so far.
    heaviest_near: f32,
}

impl RoughValues {
    pub fn new() -> Self {
        Self {
            labels: [0; _],
            targets: [0.0; _],
            marks: [false; _],
            are_counts: true,
            lightest: 0.0,
            rows: 0.0,
            weight: 0.0,
            mean: 0.0,
            error: 0.0,
            heaviest_near: 0.0,
        }
    }

    /// Centres and scales the targets of `entries`. Returns their weight and the least of them.
    #[inline(always)]
    fn label(&mut self, labeller: &TreeLabeller, list: &RowList, entries: &[u32]) -> [f64; 2] {
        let weighed = |&entry: &u32| labeller.as_number(list.row(entry));
        let total: f64 = entries.iter().map(|entry| weighed(entry)[0]).sum();
        let rescale = if self.are_counts { Rescale::NONE } else { Rescale::normalising(total) };
        let origin = weighed(&entries[0])[1];
        let (mut sum, mut absolute_sum, mut least) = (0.0, 0.0, f64::INFINITY);
        for [weight, target] in entries.iter().map(weighed) {
            let amount = rescale.apply(weight) * (target - origin);
            (sum, absolute_sum) = (sum + amount, absolute_sum + amount.abs());
            least = if weight < least { weight } else { least };
        }
        let (centre, scale) = (origin + sum / rescale.apply(total), normaliser(absolute_sum));
        for entry in entries {
            let [weight, target] = weighed(entry);
            let weight = rescale.apply(weight);
            let pair = [weight as f32, (weight * (target - centre) * scale) as f32];
            self.labels[list.position(*entry)] = bytemuck::cast(pair);
            self.targets[list.position(*entry)] = target;
        }
        self.lightest = self.lightest.min(rescale.apply(least) as f32);
        [total, least]
    }
}

impl<S: Simd> SmallLabels<S> for RoughValues {
    const ALLOWS_PRELOADING: bool = true;

    #[inline(always)]
    fn load(&mut self, labeller: &TreeLabeller, list: &mut RowList, _: u32) -> Option<u32> {
        list.position_mask = 255;
        list.entries[..=list.len].iter_mut().zip(0..).for_each(|(entry, place)| *entry = place);
        (self.are_counts, self.lightest) = (labeller.has_counts(), f32::INFINITY);
        let [total, least] = self.label(labeller, list, &list.entries[1..=list.len]);
        let serves = if self.are_counts { total <= MAX_COUNT } else { least >= total * MIN_SHARE };
        serves.then_some(8)
    }

    #[inline(always)]
    fn refresh(&mut self, labeller: &TreeLabeller, rows: &RowList, span: EntrySpan) {
        self.label(labeller, rows, rows.of(span));
    }

    #[inline(always)]
    fn open(&mut self, rows: &mut RowList, span: &mut EntrySpan) -> bool {
        let entries = rows.of(*span);
        let first = self.targets[usize::from(entries[0] as u8)];
        let (mut weight, mut sum, mut absolute_sum, mut differs) = (0.0, 0.0, 0.0, false);
        for &entry in entries {
            let [own, amount]: [f32; 2] = bytemuck::cast(self.labels[usize::from(entry as u8)]);
            (weight, sum, absolute_sum) = (weight + own, sum + amount, absolute_sum + amount.abs());
            differs |= self.targets[usize::from(entry as u8)] != first;
        }
        (self.rows, self.weight, self.mean) = (f32::from(span.len() as u8), weight, sum / weight);
        let absolute_sum =
            if absolute_sum < MIN_ABSOLUTE_SUM { MIN_ABSOLUTE_SUM } else { absolute_sum };
        (self.error, self.heaviest_near) = (4.0 * (self.rows + 4.0) * UNIT * absolute_sum, 0.0);
        differs
    }

    #[inline(always)]
    fn weight(&self) -> f32 {
        self.weight
    }

    #[inline(always)]
    fn scan(&mut self, simd: S, group: SortedGroup<S>, scores: &mut [i32x8<S>]) -> [i32x8<S>; 2] {
        let (weight, mean, margin) = (f32x8::splat(simd, self.weight), self.mean, 2.0 * self.error);
        let [mut near, mut sum] = [f32x8::splat(simd, 0.0); 2];
        // Positions are quicker to load again than to take out of a vector, as the compiler would.
        let stored = std::hint::black_box(&group.entries[1..]);
        let stored = &stored[..group.entries.len() - 1];
        let bounds = group.scan(
            scores,
            #[inline(always)]
            |step, _| {
                let label = |lane: usize| self.labels[usize::from(stored[step][lane] as u8)];
                let low = u64x4::load_array(simd, [label(0), label(1), label(2), label(3)]);
                let high = u64x4::load_array(simd, [label(4), label(5), label(6), label(7)]);
                let (weights, amounts) =
                    low.bitcast::<f32x8<S>>().deinterleave(high.bitcast::<f32x8<S>>());
                (near, sum) = (near + weights, sum + amounts);
                let (contrast, balance) = ((sum - near * mean).abs(), near * (weight - near));
                let share = contrast / balance;
                [balance, share * (contrast + margin), share * (contrast - margin)]
            },
        );
        if !self.are_counts {
            self.heaviest_near = self.heaviest_near.max(near.reduce_max());
        }
        bounds
    }

    #[inline(always)]
    fn floor(&self, lower: i32) -> i32 {
        // Each of the two bounds has been rounded four times, and this rounds a few times more.
        let mut slack = 16.0 * UNIT;
        if !self.are_counts {
            slack += 8.0 * (self.rows + 4.0) * UNIT * self.weight
                / (self.weight - self.heaviest_near).max(0.0);
        }
        let least_balance = self.lightest * self.weight / 2.0;
        let floor = f32::from_bits(lower.max(0) as u32) * (1.0 - slack)
            - 2.0 * self.error * self.error / least_balance;
        if floor > 0.0 { floor.to_bits() as i32 } else { 0 }
    }

    /// Contenders that part the rows alike have the very same exact score, so the first of them wins.
    #[inline(always)]
    fn decide(
        &mut self,
        simd: S,
        contenders: &mut Contenders<S>,
        first: CutChoice,
    ) -> Option<CutChoice> {
        let (n_rows, left) = (contenders.n_rows, first.left());
        let near = left.min(n_rows - left);
        // The steps at which the lower and the upper half have passed `near` rows.
        let (low_step, high_step) = (n_rows / 2 - near, n_rows.div_ceil(2) - near);
        let own = contenders.group(first.candidate() / 4).0;
        let (own, lane) = if near == left { (&own[low_step..], 0) } else { (&own[high_step..], 4) };
        let (own, lane) = (&own[..near], lane + first.candidate() % 4);
        if near > FEW_ROWS {
            self.marks.fill(false);
            own.iter().for_each(|own| self.marks[usize::from(own[lane % 8] as u8)] = true);
        }
        let mut alike = 0;
        for group in 0..contenders.ties.len() {
            contenders.ties[group] = 0;
            let (entries, scores) = contenders.group(group);
            let scores = scores[low_step].split().0.combine(scores[high_step].split().1);
            let reach = scores.simd_ge(contenders.floor);
            if near > 2 && !reach.any_true() {
                continue;
            }
            let ends = entries[low_step..][..near].iter().zip(&entries[high_step..][..near]);
            let mut shared = i32x8::splat(simd, 0);
            for (low, high) in ends {
                let positions: u32x8<S> = low.split().0.combine(high.split().1) & 255;
                if near <= FEW_ROWS {
                    own.iter().for_each(|own| {
                        shared -= positions.simd_eq(own[lane % 8] & 255).to_vector()
                    });
                } else {
                    shared +=
                        i32x8::from_fn(simd, |lane| self.marks[positions[lane] as usize].into());
                }
            }
            // In the very middle, the other half of the rows is the same division.
            let mirrored = if 2 * near == n_rows { 0 } else { -1 };
            let lanes =
                (reach & (shared.simd_eq(near as i32) | shared.simd_eq(mirrored))).to_bitmask();
            contenders.ties[group] = lanes as u8;
            alike += lanes.count_ones();
        }
        (alike == contenders.count).then_some(first)
    }
}
