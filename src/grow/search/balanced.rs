//! The best squared-error cut of a causal tree, among those that leave each side able to estimate
//! an effect.
//!
//! A side needs enough rows below the node's mean treatment, as many at or above it, and a share of
//! the node's variation in treatment. Eight candidates are sorted, and then scanned side by side.

use fearless_simd::{f64x4, f64x8, prelude::*, u32x8, u64x8};
use fearless_simd_macros::simd;

use super::network::{self, BLOCK};
use super::score::{Best, ILLEGAL};
use super::sweep::Entry;
use crate::grow::codes::{LANES, LaneViews};
use crate::grow::key_sort::KeySorter;
use crate::grow::node::{OpenNode, whole_to_float};
use crate::memory::{lengthen, reserve};
use crate::{Job, Result};

/// The least share of the node's sum of squares of the treatment that each side must keep.
const LEAST_VARIATION: f64 = 0.05;
/// Past this many rows, a radix sort of each candidate is quicker than a sorting network of all.
const MOST_NETWORK_ROWS: usize = 1 << 13;

/// The sums over one side of eight cuts.
#[derive(Clone, Copy)]
struct Side<S: Simd> {
    /// The fields of [`EffectTerms`](crate::grow::node::EffectTerms), in their order.
    sums: [f64x8<S>; 4],
    /// The number of rows below the node's mean treatment.
    below: u64x8<S>,
}

/// The state of the search in one node.
pub(super) struct Balanced<S: Simd> {
    /// For each lane, the rows' keys. Once sorted, the low bits of each are a row's position, and
    /// the others differ between neighbours if their keys did.
    lanes: Vec<u32x8<S>>,
    keys: Vec<u32>,
    sorter: KeySorter,
    /// The node's sums, as in a [`Side`].
    totals: [f64; 4],
    below: usize,
}

impl<S: Simd> Balanced<S> {
    pub fn new() -> Self {
        let (lanes, keys, sorter) = Default::default();
        Self { lanes, keys, sorter, totals: [0.0; 4], below: 0 }
    }

    #[inline(always)]
    pub fn open(&mut self, simd: S, node: &OpenNode) -> Result<()> {
        let (mut totals, mut below) = (f64x4::splat(simd, 0.0), 0);
        for &terms in node.effect_terms() {
            totals += f64x4::load_array(simd, bytemuck::cast(terms));
            below += usize::from(terms.treatment.is_sign_negative());
        }
        (self.totals, self.below) = (totals.to_array(), below);
        lengthen(&mut self.lanes, node.rows.len() + BLOCK, u32x8::splat(simd, 0))
    }

    /// Offers `best` the best cut of `group`, numbered from `first`. A side needs `min_rows` of
    /// either treatment. Returns whether to stop drawing: some lane varies, or no cut can be legal.
    #[simd]
    #[inline(never)]
    pub fn search_views(
        &mut self,
        simd: S,
        (job, node, min_rows): (&Job, &OpenNode, usize),
        (group, first): (&LaneViews<S>, u32),
        best: &mut Best,
    ) -> Result<bool> {
        let (n, lanes) = (node.rows.len(), &mut self.lanes);
        if self.below.min(n - self.below) / 2 < min_rows {
            return Ok(true);
        }
        let (bits, varies) = (position_bits(n), |a: u32x8<S>, b| !a.simd_eq(b).all_true());
        let varies = if n <= MOST_NETWORK_ROWS && group.codes.widest() + bits <= u32::BITS {
            group.for_each(
                node.rows,
                #[inline(always)]
                |position, keys| lanes[position] = keys << bits | position as u32,
            );
            network::sort(simd, lanes, n);
            varies(lanes[0] >> bits, lanes[n - 1] >> bits)
        } else {
            group.for_each(
                node.rows,
                #[inline(always)]
                |position, keys| lanes[position] = keys,
            );
            let varies = lanes[..n].iter().any(|&keys| varies(keys, lanes[0]));
            for lane in 0..group.views.len() {
                job.check()?;
                self.keys.clear();
                reserve(&mut self.keys, n)?;
                self.keys.extend(self.lanes[..n].iter().map(|keys| keys[lane]));
                self.sort_lane(simd, lane)?;
            }
            self.blank_lanes_from(simd, group.views.len(), n);
            varies
        };
        let (scores, positions) = self.scan(simd, node, min_rows);
        best.offer_lanes(scores, |lane| {
            let view = group.views[lane.min(group.views.len() - 1)];
            (first + lane as u32, group.codes.key(view, &node.rows[positions[lane] as usize]))
        });
        Ok(varies)
    }

    /// The same for one candidate. Rows that lack an entry have `unlisted_key`.
    #[simd]
    #[inline(never)]
    pub fn search_entries(
        &mut self,
        simd: S,
        (node, min_rows, candidate): (&OpenNode, usize, u32),
        (entries, unlisted_key): (&[Entry], u32),
        best: &mut Best,
    ) -> Result<()> {
        self.keys.clear();
        lengthen(&mut self.keys, node.rows.len(), unlisted_key)?;
        entries.iter().for_each(|entry| self.keys[entry.position()] = entry.key());
        self.sort_lane(simd, 0)?;
        self.blank_lanes_from(simd, 1, node.rows.len());
        let (scores, positions) = self.scan(simd, node, min_rows);
        best.offer(Best { score: scores[0], candidate, cut: self.keys[positions[0] as usize] });
        Ok(())
    }

    /// Sorts `keys` into a lane. The top bit flips with each new key.
    #[inline(always)]
    fn sort_lane(&mut self, simd: S, lane: usize) -> Result<()> {
        let ends = self.keys.iter().fold([u32::MAX, 0], |[a, b], &key| [a.min(key), b.max(key)]);
        let (mut last, mut flag) = (0, 0);
        for (out, &entry) in self.lanes.iter_mut().zip(self.sorter.sort(simd, &self.keys, ends)?) {
            flag ^= u32::from(entry >> 32 != last) << 31;
            (out[lane], last) = (flag | entry as u32, entry >> 32);
        }
        Ok(())
    }

    /// Leaves the spare lanes without any cut.
    #[inline(always)]
    fn blank_lanes_from(&mut self, simd: S, first: usize, n: usize) {
        let kept = u32x8::from_fn(simd, |lane| if lane < first { u32::MAX } else { 0 });
        self.lanes[..n].iter_mut().for_each(|keys| *keys &= kept);
    }

    /// Each lane's best score, or [`ILLEGAL`], and the position of the last row left of that cut.
    #[inline(always)]
    fn scan(&self, simd: S, node: &OpenNode, min_rows: usize) -> (f64x8<S>, u32x8<S>) {
        let (terms, n) = (node.effect_terms(), node.rows.len());
        let mask = (1u32 << position_bits(n)) - 1;
        let splat = |number: f64| f64x8::splat(simd, number);
        let [weight, _, treatment, square] = self.totals;
        let least = LEAST_VARIATION * (square - treatment * treatment / weight);
        let (totals, fewest) = (self.totals.map(splat), min_rows as f64);
        let (all_below, all_above) = (self.below as f64, (n - self.below) as f64);
        let mut left = Side { sums: [splat(0.0); 4], below: u64x8::splat(simd, 0) };
        let (mut top, mut top_keys) = (splat(ILLEGAL), self.lanes[0]);
        for (step, pair) in self.lanes[..n.saturating_sub(2 * min_rows) + 1].windows(2).enumerate()
        {
            let positions = (pair[0] & mask).to_array();
            seq_macro::seq!(LANE in 0..8 {
                let row~LANE = terms[(positions[LANE] as usize).min(n - 1)];
                let row~LANE = f64x4::load_array(simd, bytemuck::cast(row~LANE));
            });
            const { assert!(LANES == 8) };
            let low = row0.combine(row1).deinterleave(row2.combine(row3));
            let high = row4.combine(row5).deinterleave(row6.combine(row7));
            let (weights, treatments) = low.0.deinterleave(high.0);
            let (amounts, squares) = low.1.deinterleave(high.1);
            let [a, b, c, d] = left.sums;
            left.sums = [a + weights, b + amounts, c + treatments, d + squares];
            left.below += treatments.bitcast::<u64x8<S>>() >> 63;
            if step + 1 < 2 * min_rows {
                continue;
            }
            let [weight, amount, treatment, square] = left.sums;
            let right =
                [totals[0] - weight, totals[1] - amount, totals[2] - treatment, totals[3] - square];
            let below = whole_to_float(left.below);
            let above = splat((step + 1) as f64) - below;
            let rows =
                below.min(above).min((splat(all_below) - below).min(splat(all_above) - above));
            let left_spare = (square - least) * weight - treatment * treatment;
            let right_spare = (right[3] - least) * right[0] - right[2] * right[2];
            let is_legal = simd.cast_mask32x8_to_mask64x8((pair[0] ^ pair[1]).simd_gt(mask))
                & rows.simd_ge(fewest)
                & left_spare.min(right_spare).simd_ge(0.0);
            let contrast = amount * right[0] - right[1] * weight;
            let scores = is_legal.select(contrast * contrast / (weight * right[0]), splat(ILLEGAL));
            top_keys =
                simd.cast_mask64x8_to_mask32x8(scores.simd_gt(top)).select(pair[0], top_keys);
            top = top.max(scores);
        }
        (top, top_keys & mask)
    }
}

#[inline(always)]
fn position_bits(n_rows: usize) -> u32 {
    n_rows.next_power_of_two().ilog2()
}
