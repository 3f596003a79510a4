//! The scan of a small node with several classes, at a cost that does not grow with their number.
//!
//! Each lane counts all classes in the bytes of one or two words, and a row changes only its own
//! class's part of the Gini score. Every number is a small whole one, so the scores have the same
//! bits as [`Scorer::score`] gives.

use fearless_simd::{f64x8, prelude::*, u32x8, u64x8};
use fearless_simd_macros::simd;

use super::score::{ILLEGAL, Kind, Scorer};
use crate::grow::node::whole_to_float;

#[inline(always)]
pub(super) fn suits<S: Simd, K: Kind>(scorer: &Scorer<S, K>) -> bool {
    K::CLASSES
        && !K::LOGARITHMIC
        && !K::SINGLE
        && scorer.channels().len() <= 16
        && scorer.node.weight <= 255.0
        && scorer.limits.min_weight == 0.0
}

/// As [`super::lanes::scan`], for sort keys that end in a class and `weight_bits` of weight.
#[simd]
#[inline(never)]
pub(super) fn scan<S: Simd, K: Kind>(
    simd: S,
    scorer: &Scorer<S, K>,
    keys: &[u32x8<S>],
    cargo_bits: u32,
    weight_bits: u32,
) -> (f64x8<S>, u32x8<S>) {
    let (total, min_rows) = (scorer.node.weight, scorer.limits.min_rows);
    let (mut totals, mut total_squares) = (0u128, 0.0);
    for channel in scorer.channels().iter().rev() {
        totals = totals << 8 | u128::from(channel.total as i32 as u8);
        total_squares += channel.total * channel.total;
    }
    let totals = [u64x8::splat(simd, totals as u64), u64x8::splat(simd, (totals >> 64) as u64)];
    let mut counts = [u64x8::splat(simd, 0); 2];
    // The left side's weight, and its classes' weights times themselves and times their totals.
    let [mut left, mut squares, mut products] = [scorer.splat(0.0); 3];
    let (mut top, mut top_keys) = (scorer.splat(ILLEGAL), keys[0]);
    let cargo_mask = (1 << cargo_bits) - 1;
    for (position, pair) in keys[..=keys.len() - min_rows].windows(2).enumerate() {
        let (low, high) = (pair[0] & cargo_mask).widen();
        let cargo = low.combine(high);
        let (whole, classes) = (cargo & ((1 << weight_bits) - 1), cargo >> weight_bits);
        let (first_word, shifts) = (classes.simd_lt(8), classes << 3 & 63);
        let before = whole_to_float(first_word.select(counts[0], counts[1]) >> shifts & 255);
        let all = whole_to_float(first_word.select(totals[0], totals[1]) >> shifts & 255);
        counts[0] = first_word.select(counts[0] + (whole << shifts), counts[0]);
        counts[1] = first_word.select(counts[1], counts[1] + (whole << shifts));
        let weights = whole_to_float(whole);
        left += weights;
        squares += weights * (before + before + weights);
        products += weights * all;
        if position + 1 >= min_rows {
            let contrasts = squares * (total * total)
                + left * (left * total_squares - products * (2.0 * total));
            let scores = contrasts / (left * (scorer.splat(total) - left));
            let distinct = simd.cast_mask32x8_to_mask64x8((pair[0] ^ pair[1]).simd_gt(cargo_mask));
            let better = distinct & scores.simd_gt(top);
            top_keys = simd.cast_mask64x8_to_mask32x8(better).select(pair[0], top_keys);
            top = distinct.select(top.max(scores), top);
        }
    }
    (top, top_keys >> cargo_bits)
}
