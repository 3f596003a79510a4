//! Extra trees: one uniform cut per drawn column.

use fearless_simd::{f64x8, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::score::{Kind, Left, Scorer};
use crate::grow::codes::Group;
use crate::model::round_down;

/// The threshold at `fraction` of the way from `least` to `most`. It is below `most`.
#[inline(always)]
pub(super) fn threshold(least: f32, most: f32, fraction: f64) -> f32 {
    let exact = f64::from(least) + (f64::from(most) - f64::from(least)) * fraction;
    let rounded = round_down(exact);
    if rounded < most { rounded } else { least }
}

/// The score of sending the keys up to `cuts` left, in each lane.
#[simd]
#[inline(never)]
pub(super) fn score_cuts<S: Simd, K: Kind>(
    simd: S,
    scorer: &Scorer<S, K>,
    group: &Group<S>,
    cuts: u32x8<S>,
    sums: &mut Vec<f64x8<S>>,
) -> f64x8<S> {
    let (scorer, zero) = (*scorer, scorer.splat(0.0));
    let mut single = [zero];
    let sums = scorer.zeroed_sums(&mut single, sums);
    let (mut rows, mut weight) = (zero, zero);
    group.for_each(
        scorer.node.rows,
        #[inline(always)]
        |position, keys| {
            let left = simd.cast_mask32x8_to_mask64x8(keys.simd_le(cuts));
            let weights =
                left.select(scorer.splat(scorer.node.samples[position].weight(K::CLASSES)), zero);
            rows += left.select(scorer.splat(1.0), zero);
            weight += weights;
            for output in 0..scorer.outputs() {
                let sample = scorer.node.samples[output * scorer.node.rows.len() + position];
                match (K::CLASSES, K::SINGLE) {
                    (true, true) => sums[0] += weights * f64::from(sample.channel() == 0),
                    (true, false) => sums[sample.channel()] += weights,
                    (false, _) => sums[output] += left.select(scorer.splat(sample.amount()), zero),
                }
            }
        },
    );
    scorer.score(Left { weight, sums }, scorer.has_rows(rows), scorer.directions(group.views))
}
