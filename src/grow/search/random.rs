//! Extra trees: one uniform cut per drawn column.

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x8, u64x8};
use fearless_simd_macros::simd;

use super::score::{Kind, Left, Scorer};
use crate::grow::codes::{Group, extents};
use crate::grow::node::whole_to_float;
use crate::model::round_down;

/// The threshold at `fraction` of the way from `least` to `most`. It is below `most`.
#[inline(always)]
pub(super) fn threshold(least: f32, most: f32, fraction: f64) -> f32 {
    let exact = f64::from(least) + (f64::from(most) - f64::from(least)) * fraction;
    let rounded = round_down(exact);
    if rounded < most { rounded } else { least }
}

/// The score of sending the keys up to `cuts` left, in each lane.
///
/// `keys` is scratch; with `loaded`, it starts with the keys of all the node's rows.
#[simd]
#[inline(never)]
pub(super) fn score_cuts<S: Simd, K: Kind>(
    simd: S,
    scorer: &Scorer<S, K>,
    group: &Group<S>,
    cuts: u32x8<S>,
    keys: &mut [u32x8<S>],
    loaded: bool,
    sums: &mut Vec<f64x8<S>>,
) -> f64x8<S> {
    let (scorer, zero) = (*scorer, scorer.splat(0.0));
    let mut single = [zero];
    let sums = scorer.zeroed_sums(&mut single, sums);
    // With classes, the bits of these and of `sums` are whole numbers until the end.
    let (mut rows, mut weight) = (u64x8::splat(simd, 0), zero);
    for (first, chunk) in (0..).step_by(keys.len()).zip(scorer.node.rows.chunks(keys.len())) {
        if !loaded {
            extents(simd, group, chunk, keys);
        }
        for output in 0..scorer.outputs() {
            for (keys, sample) in
                keys[..chunk.len()].iter().zip(&scorer.node.samples(output)[first..])
            {
                let left = simd.cast_mask32x8_to_mask64x8(keys.simd_le(cuts));
                if output == 0 {
                    rows = left.select(rows + 1, rows);
                    add::<S, K>(&mut weight, left, sample.whole_weight());
                }
                match (K::CLASSES, K::SINGLE) {
                    (true, true) => {
                        // All ones in channel 0, and nothing in channel 1.
                        let first_class = (sample.channel() as u64).wrapping_sub(1);
                        add::<S, K>(&mut sums[0], left, sample.whole_weight() & first_class);
                    }
                    (true, false) => {
                        add::<S, K>(&mut sums[sample.channel()], left, sample.whole_weight())
                    }
                    (false, _) => add::<S, K>(&mut sums[output], left, sample.amount().to_bits()),
                }
            }
        }
    }
    if K::CLASSES {
        for sum in sums.iter_mut().chain([&mut weight]) {
            *sum = whole_to_float(sum.bitcast());
        }
    }
    scorer.score(
        Left { weight, sums },
        scorer.has_rows(whole_to_float(rows)),
        scorer.directions(group.views),
    )
}

/// Adds a whole number, or with values the `f64` that has these bits, in some lanes.
#[inline(always)]
fn add<S: Simd, K: Kind>(sums: &mut f64x8<S>, lanes: mask64x8<S>, bits: u64) {
    *sums = if K::CLASSES {
        let whole: u64x8<S> = sums.bitcast();
        lanes.select(whole + bits, whole).bitcast()
    } else {
        lanes.select(*sums + f64::from_bits(bits), *sums)
    };
}
