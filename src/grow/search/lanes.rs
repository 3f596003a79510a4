//! Small nodes: a lane per view, a sorting network, and one scan.

use fearless_simd::{f64x2, f64x8, mask64x8, prelude::*, u32x8, u64x8};
use fearless_simd_macros::simd;

use super::network::{self, MAX_LEN};
use super::score::{Best, ILLEGAL, Kind, Left, Scorer};
use crate::grow::codes::Group;
use crate::grow::node::Sample;

/// The most rows that [`search`] takes.
pub(super) const MAX_ROWS: usize = MAX_LEN;
/// Sort keys carry the row's position in their low bits.
const POSITION_BITS: u32 = MAX_ROWS.ilog2();
const POSITIONS: u32 = MAX_ROWS as u32 - 1;
/// The widest key that leaves room for it.
pub(super) const MAX_KEY_BITS: u32 = 32 - POSITION_BITS;

pub(super) struct Scratch<S: Simd> {
    sorted: [u32x8<S>; MAX_LEN + 16],
    sums: Vec<f64x8<S>>,
}

impl<S: Simd> Scratch<S> {
    pub fn new(simd: S) -> Self {
        Self { sorted: [u32x8::splat(simd, 0); _], sums: Vec::new() }
    }
}

/// Offers the group's best cut, numbering its lanes from `first`. Returns whether any lane varies.
#[simd]
pub(super) fn search<S: Simd, K: Kind>(
    simd: S,
    scorer: &Scorer<S, K>,
    group: &Group<S>,
    first: u32,
    scratch: &mut Scratch<S>,
    best: &mut Best,
) -> bool {
    let (scorer, Scratch { sorted, sums }) = (*scorer, scratch);
    let n = scorer.node.rows.len();
    group.gather(
        scorer.node.rows,
        sorted,
        #[inline(always)]
        |position, keys| keys << POSITION_BITS | position as u32,
    );
    network::sort(simd, sorted, n);
    if (sorted[0] ^ sorted[n - 1]).simd_le(POSITIONS).all_true() {
        return false;
    }

    let zero = scorer.splat(0.0);
    let mut single = [zero];
    let sums = scorer.zeroed_sums(&mut single, sums);
    let directions = scorer.directions(group);
    let (mut weight, mut top, mut top_keys) = (zero, scorer.splat(ILLEGAL), sorted[0]);
    let min_rows = scorer.limits.min_rows;
    for (position, pair) in sorted[..=n - min_rows].windows(2).enumerate() {
        let (weights, mut payloads) = look_up(simd, scorer.node.samples(0), &pair[0]);
        weight += weights;
        let mut output = 0;
        for (index, (channel, sum)) in scorer.channels().iter().zip(sums.iter_mut()).enumerate() {
            if !K::SINGLE && channel.output != output {
                output = channel.output;
                payloads = look_up(simd, scorer.node.samples(output as usize), &pair[0]).1;
            }
            *sum = if K::CLASSES {
                (payloads >> 32).simd_eq(index as u64).select(*sum + weights, *sum)
            } else {
                *sum + payloads.bitcast::<f64x8<S>>()
            };
        }
        if position + 1 >= min_rows {
            let distinct = simd.cast_mask32x8_to_mask64x8((pair[0] ^ pair[1]).simd_gt(POSITIONS));
            let scores = scorer.score(Left { weight, sums }, distinct, directions);
            let better: mask64x8<S> = scores.simd_gt(top);
            top_keys = simd.cast_mask64x8_to_mask32x8(better).select(pair[0], top_keys);
            top = top.max(scores);
        }
    }
    best.offer_lanes(top, |lane| (first + lane as u32, top_keys[lane] >> POSITION_BITS));
    true
}

/// The weights and payloads of the rows whose positions are in `keys`.
#[inline(always)]
fn look_up<S: Simd>(simd: S, samples: &[Sample], keys: &u32x8<S>) -> (f64x8<S>, u64x8<S>) {
    let pairs = [four(simd, samples, keys, 0), four(simd, samples, keys, 4)];
    let (weights, payloads) = pairs[0].deinterleave(pairs[1]);
    (weights, payloads.bitcast())
}

#[inline(always)]
fn four<S: Simd>(simd: S, samples: &[Sample], keys: &u32x8<S>, first: usize) -> f64x8<S> {
    seq_macro::seq!(N in 0..4 {
        let position = (keys[first + N] & POSITIONS) as usize;
        // SAFETY: the keys are a permutation of those made for these samples' positions.
        let sample = unsafe { *samples.get_unchecked(position) };
        let pair~N = f64x2::load_array(simd, bytemuck::cast(sample));
    });
    pair0.combine(pair1).combine(pair2.combine(pair3))
}
