//! The scan of a small node with several classes, at a cost that does not grow with their number.
//!
//! A row changes only its own class's part of the Gini score, so it needs just that class's weight
//! in the node and on the left. Every number is a small whole one, so the scores have the same
//! bits as [`Scorer::score`] gives.

use fearless_simd::{f64x8, prelude::*, u32x8, u64x8};
use fearless_simd_macros::simd;

use super::lanes::MAX_ROWS;
use super::score::{Formula, ILLEGAL, Scorer};
use super::screen::Screen;
use crate::grow::codes::LANES;
use crate::grow::node::{Channel, whole_to_float};

/// Its fourth power is a whole number that an `f64` holds with room to spare.
const MAX_WEIGHT: f64 = 4096.0;
/// With so many classes of a byte each, a lane counts them in two words. More go to memory.
pub(super) const WORD_CLASSES: usize = 16;

#[inline(always)]
pub(super) fn suits<S: Simd, F: Formula>(scorer: &Scorer<S, F>) -> bool {
    Screen::suits::<F>()
        && scorer.payload().weight_bits.is_some()
        && scorer.node.weight <= MAX_WEIGHT
        && scorer.limits.min_weight == 0.0
}

/// As [`super::lanes::scan`], for all rows of a node that [`suits`], in the first `lanes` lanes.
#[simd]
#[inline(never)]
pub(super) fn scan<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    keys: &[u32x8<S>],
    lanes: usize,
) -> (f64x8<S>, u32x8<S>) {
    if scorer.channels().len() > WORD_CLASSES || scorer.node.weight > 255.0 {
        return scan_in_memory(simd, scorer, keys, lanes);
    }
    let pack = |all: u128, channel: &Channel| all << 8 | u128::from(channel.total as i32 as u8);
    let totals = scorer.channels().iter().rev().fold(0, pack);
    let totals = [u64x8::splat(simd, totals as u64), u64x8::splat(simd, (totals >> 64) as u64)];
    let mut counts = [u64x8::splat(simd, 0); 2];
    scan_with(
        scorer,
        keys,
        #[inline(always)]
        |_, classes, weights| {
            let (first_word, shifts) = (classes.simd_lt(8), classes << 3 & 63);
            let before = first_word.select(counts[0], counts[1]) >> shifts & 255;
            counts[0] = first_word.select(counts[0] + (weights << shifts), counts[0]);
            counts[1] = first_word.select(counts[1], counts[1] + (weights << shifts));
            [before, first_word.select(totals[0], totals[1]) >> shifts & 255]
        },
    )
}

#[simd]
#[inline(never)]
fn scan_in_memory<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    keys: &[u32x8<S>],
    lanes: usize,
) -> (f64x8<S>, u32x8<S>) {
    let (payload, channels) = (scorer.payload(), scorer.channels());
    let weight_bits = payload.weight_bits.unwrap_or(0);
    // A class's weight in the node, above its weight on the left. Each has at least one row.
    let (mut counts, mut seen) = ([0; MAX_ROWS], [[0; LANES]; MAX_ROWS]);
    for lane in 0..lanes.min(LANES) {
        for (count, channel) in counts.iter_mut().zip(channels) {
            *count = (channel.total as i32 as u32) << 16;
        }
        for (seen, keys) in seen.iter_mut().zip(keys) {
            let load = keys[lane] & ((1 << payload.bits) - 1);
            let count = &mut counts[(load >> weight_bits) as usize % MAX_ROWS];
            seen[lane] = *count;
            *count += load & ((1 << weight_bits) - 1);
        }
    }
    let (scores, cuts) = scan_with(
        scorer,
        keys,
        #[inline(always)]
        |position, _, _| {
            let (low, high) = u32x8::load_array_ref(simd, &seen[position]).widen();
            [low.combine(high) & 0xffff, low.combine(high) >> 16]
        },
    );
    let counted = f64x8::from_fn(simd, |lane| lane as f64).simd_lt(lanes as f64);
    (counted.select(scores, scorer.splat(ILLEGAL)), cuts)
}

/// `count` takes a position, and the classes and weights there. It gives the weight of each of
/// those classes before that position, and in the node.
#[inline(always)]
fn scan_with<S: Simd, F: Formula>(
    scorer: &Scorer<S, F>,
    keys: &[u32x8<S>],
    mut count: impl FnMut(usize, u64x8<S>, u64x8<S>) -> [u64x8<S>; 2],
) -> (f64x8<S>, u32x8<S>) {
    let (simd, payload) = (scorer.simd, scorer.payload());
    let (total, min_rows) = (scorer.node.weight, scorer.limits.min_rows);
    let total_squares: f64 = scorer.channels().iter().map(|class| class.total * class.total).sum();
    // The left side's weight, and its classes' weights times themselves and times their totals.
    let [mut left, mut squares, mut products] = [scorer.splat(0.0); 3];
    let (mut top, mut top_keys) = (scorer.splat(ILLEGAL), keys[0]);
    let (payload_mask, weight_bits) = ((1 << payload.bits) - 1, payload.weight_bits.unwrap_or(0));
    for (position, pair) in keys[..=keys.len() - min_rows].windows(2).enumerate() {
        let (low, high) = (pair[0] & payload_mask).widen();
        let loads = low.combine(high);
        let whole = loads & ((1 << weight_bits) - 1);
        let [before, all] = count(position, loads >> weight_bits, whole);
        let (before, weights) = (whole_to_float(before), whole_to_float(whole));
        left += weights;
        squares += weights * (before + before + weights);
        products += weights * whole_to_float(all);
        if position + 1 >= min_rows {
            let contrasts = squares * (total * total)
                + left * (left * total_squares - products * (2.0 * total));
            let scores = contrasts / (left * (scorer.splat(total) - left));
            let distinct =
                simd.cast_mask32x8_to_mask64x8((pair[0] ^ pair[1]).simd_gt(payload_mask));
            let better = distinct & scores.simd_gt(top);
            top_keys = simd.cast_mask64x8_to_mask32x8(better).select(pair[0], top_keys);
            top = distinct.select(top.max(scores), top);
        }
    }
    (top, top_keys >> payload.bits)
}
