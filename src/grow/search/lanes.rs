//! Short runs of rows, one run per SIMD lane: a sorting network, then one scan.
//!
//! The runs are a small node's views, or the buckets that survive in a large node.

use fearless_simd::{f64x2, f64x8, prelude::*, u32x8, u64x8};
use fearless_simd_macros::simd;

use super::network::{self, BLOCK};
use super::score::{Best, Formula, ILLEGAL, Left, Scorer};
use crate::grow::codes::{Codes, LaneViews};
use crate::grow::node::{CHANNEL_SHIFT, Sample, whole_to_float};

/// The longest run.
pub(super) const MAX_ROWS: usize = 256;

/// Sorting a larger node costs more than bounding its buckets.
const MAX_NODE_ROWS: usize = 160;

/// The runs, and what lies left of each.
pub(super) struct LaneScratch<S: Simd> {
    pub keys: [u32x8<S>; MAX_ROWS + BLOCK],
    pub rows: f64x8<S>,
    pub weight: f64x8<S>,
    /// One per scored channel.
    pub sums: Vec<f64x8<S>>,
    pub directions: f64x8<S>,
    /// The least sort key that a cut may follow.
    lowest: u32x8<S>,
}

impl<S: Simd> LaneScratch<S> {
    pub fn new(simd: S) -> Self {
        let (keys, zero) = ([u32x8::splat(simd, 0); _], f64x8::splat(simd, 0.0));
        Self { keys, rows: zero, weight: zero, sums: Vec::new(), directions: zero, lowest: keys[0] }
    }

    /// Leaves nothing on the left of any run.
    #[inline(always)]
    pub fn restart<F: Formula>(&mut self, scorer: &Scorer<S, F>) {
        (self.rows, self.weight) = (scorer.splat(0.0), scorer.splat(0.0));
        self.lowest = u32x8::splat(scorer.simd, 0);
        self.sums.clear();
        self.sums.resize(scorer.channels().len(), scorer.splat(0.0));
    }
}

/// Whether a node is best searched whole. Buckets win sooner where columns have few values.
#[inline(always)]
pub(super) fn suits<S: Simd, F: Formula>(scorer: &Scorer<S, F>, codes: &Codes) -> bool {
    let most = MAX_NODE_ROWS.min(3 << codes.widest().min(8));
    scorer.node.rows.len() <= most && codes.widest() + scorer.payload().bits <= 32
}

/// Offers the group's best cut, numbering its lanes from `first`. Returns whether any lane varies.
#[inline(always)]
pub(super) fn search<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    group: &LaneViews<S>,
    first: u32,
    scratch: &mut LaneScratch<S>,
    best: &mut Best,
) -> bool {
    let (n, payload) = (scorer.node.rows.len(), scorer.payload());
    load(simd, scorer, group, &mut scratch.keys[..n]);
    network::sort(simd, &mut scratch.keys, n);
    if ((scratch.keys[0] ^ scratch.keys[n - 1]) >> payload.bits).simd_eq(0).all_true() {
        return false;
    }
    scratch.restart(scorer);
    scratch.directions = scorer.directions(group.views);
    scratch.lowest = group.lowest_cuts() << payload.bits;
    // SAFETY: the keys were made with this node's payload.
    let (scores, cuts) = unsafe { scan(scorer, scratch, n) };
    best.offer_lanes(scores, |lane| (first + lane as u32, cuts[lane]));
    true
}

#[simd]
#[inline(never)]
fn load<S: Simd, F: Formula>(
    simd: S,
    scorer: &Scorer<S, F>,
    group: &LaneViews<S>,
    out: &mut [u32x8<S>],
) {
    let (rows, payload) = (scorer.node.rows, scorer.payload());
    let (samples, out) = (&scorer.node.samples[..rows.len()], &mut out[..rows.len()]);
    let bits = u32x8::splat(simd, payload.bits);
    group.for_each(
        rows,
        #[inline(always)]
        |position, keys| {
            out[position] = keys << bits | payload.of(position, &samples[position]);
        },
    );
}

/// Each lane's best score among the cuts between its first `len` sort keys, and that cut's key.
///
/// # Safety
///
/// Those keys must carry the [`Scorer::payload`] of rows of the node, or 0.
#[inline(never)]
pub(super) unsafe fn scan<S: Simd, F: Formula>(
    scorer: &Scorer<S, F>,
    scratch: &mut LaneScratch<S>,
    len: usize,
) -> (f64x8<S>, u32x8<S>) {
    let (simd, payload) = (scorer.simd, scorer.payload());
    let mask = (1 << payload.bits) - 1;
    simd.vectorize(#[inline(always)] move || {
        let (scores, keys) = match payload.weight_bits {
            Some(bits) => scan_with(scorer, scratch, len, mask, #[inline(always)] |keys, _| {
                let (weights, classes) = (*keys & ((1 << bits) - 1), (*keys & mask) >> bits);
                let weights = f64x8::from_fn(simd, #[inline(always)] |lane| f64::from(weights[lane] as i32));
                let (low, high) = classes.widen();
                (weights, low.combine(high))
            }),
            None => scan_with(scorer, scratch, len, mask, #[inline(always)] |keys, samples| {
                seq_macro::seq!(LANE in 0..8 {
                    // SAFETY: the caller vouches for the positions.
                    let sample = unsafe { *samples.get_unchecked((keys[LANE] & mask) as usize) };
                    let pair~LANE = f64x2::load_array(simd, bytemuck::cast(sample));
                });
                let low = pair0.combine(pair1).combine(pair2.combine(pair3));
                let high = pair4.combine(pair5).combine(pair6.combine(pair7));
                let (weights, payloads) = low.deinterleave(high);
                if F::CLASSES {
                    (whole_to_float(weights.bitcast()), payloads.bitcast::<u64x8<S>>() >> CHANNEL_SHIFT)
                } else {
                    (weights, payloads.bitcast())
                }
            }),
        };
        (scores, keys >> payload.bits)
    })
}

/// `unload` gives the weights, and the classes or amounts, of the rows behind some sort keys.
#[inline(always)]
fn scan_with<S: Simd, F: Formula>(
    scorer: &Scorer<S, F>,
    scratch: &mut LaneScratch<S>,
    len: usize,
    payload_mask: u32,
    unload: impl Fn(&u32x8<S>, &[Sample]) -> (f64x8<S>, u64x8<S>),
) -> (f64x8<S>, u32x8<S>) {
    let (scorer, simd) = (*scorer, scorer.simd);
    let LaneScratch { ref keys, mut rows, mut weight, ref mut sums, directions, lowest } = *scratch;
    let mut single = [sums[0]];
    let sums = if F::SINGLE { &mut single[..] } else { &mut sums[..] };
    let (mut top, mut top_keys) = (scorer.splat(ILLEGAL), keys[0]);
    let first_samples = scorer.node.samples(0);
    for pair in keys[..len].windows(2) {
        let (weights, mut payloads) = unload(&pair[0], first_samples);
        weight += weights;
        let mut output = 0;
        for (index, (channel, sum)) in scorer.channels().iter().zip(sums.iter_mut()).enumerate() {
            if !F::SINGLE && channel.output != output {
                output = channel.output;
                payloads = unload(&pair[0], scorer.node.samples(output as usize)).1;
            }
            *sum = if F::CLASSES {
                payloads.simd_eq(index as u64).select(*sum + weights, *sum)
            } else {
                *sum + payloads.bitcast::<f64x8<S>>()
            };
        }
        let possible = (pair[0] ^ pair[1]).simd_gt(payload_mask) & pair[0].simd_ge(lowest);
        let mut possible = simd.cast_mask32x8_to_mask64x8(possible);
        if scorer.limits.min_rows > 1 {
            rows += 1.0;
            possible &= scorer.has_rows(rows);
        }
        let scores = scorer.score(Left { weight, sums }, possible, directions);
        top_keys = simd.cast_mask64x8_to_mask32x8(scores.simd_gt(top)).select(pair[0], top_keys);
        top = top.max(scores);
    }
    (top, top_keys)
}
