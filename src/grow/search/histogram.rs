//! Adds a node's rows into buckets of keys, in eight lanes at once.

use fearless_simd::{f32x8, f64x2, f64x8, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::reader::{BLOCK_ROWS, Reader};
use super::score::{Kind, Scorer};
use crate::Result;
use crate::grow::codes::LANES;
use crate::grow::node::Sample;

/// Each lane's map from keys to buckets, which keeps their order.
///
/// The least key has bucket 0 to itself, because it often holds most rows (zeros in counts
/// or images). NaN, first or last, has a bucket of its own too.
#[derive(Clone, Copy)]
pub(super) struct Grid<S: Simd> {
    base: u32x8<S>,
    /// Buckets are `1 << shift` keys wide.
    pub shift: u32x8<S>,
    /// The last bucket that is not for NaN.
    pub last_present: u32x8<S>,
    last: u32x8<S>,
    /// Buckets in the longest lane.
    pub len: usize,
}

impl<S: Simd> Grid<S> {
    /// A grid with about `wanted` buckets or fewer.
    #[inline(always)]
    pub fn new(simd: S, reader: &Reader<S>, wanted: usize) -> Self {
        let (extent, present) = (reader.extent, reader.present);
        let base = present.least.min(extent.most);
        let base = extent.least.simd_lt(base).select(base - 1, base);
        let span = present.most.max(base) - base;
        let width: u32x8<S> = (f32x8::float_from(span) * (1.0 / (wanted + 1) as f32)).bitcast();
        let shift = (width >> 23).max(126) - 126;
        let last_present = (span + (u32x8::splat(simd, 1) << shift) - 1) >> shift;
        let last = (base + span).simd_lt(extent.most).select(last_present + 1, last_present);
        Self { base, shift, last_present, last, len: last.reduce_max() as usize + 1 }
    }

    #[inline(always)]
    pub fn buckets(&self, keys: u32x8<S>) -> u32x8<S> {
        let rounding = (u32x8::splat(keys.token(), 1) << self.shift) - 1;
        ((keys.max(self.base) - (self.base - rounding)) >> self.shift).min(self.last)
    }

    /// The largest key of a bucket in each lane.
    #[inline(always)]
    pub fn ends(&self, buckets: u32x8<S>) -> u32x8<S> {
        self.base + (buckets << self.shift)
    }
}

/// What the rows of each bucket add up to.
///
/// With classes, a bucket is one vector of weights per class. With values, it is four per
/// output: (weight, amount) pairs for the eight lanes, of rows below and of rows above the mean.
pub(super) struct Histogram<S: Simd> {
    cells: Vec<f64x8<S>>,
    /// Vectors per bucket.
    stride: usize,
    /// Rows per bucket, if leaves have a least number.
    pub rows: Vec<f64x8<S>>,
    /// Where each row of a block goes, in numbers from the start.
    slots: [u32x8<S>; BLOCK_ROWS],
}

impl<S: Simd> Histogram<S> {
    pub fn new(simd: S) -> Self {
        Self { cells: Vec::new(), stride: 0, rows: Vec::new(), slots: [u32x8::splat(simd, 0); _] }
    }

    #[inline(always)]
    pub fn buckets(&self) -> std::slice::ChunksExact<'_, f64x8<S>> {
        self.cells.chunks_exact(self.stride)
    }

    /// Fills the first `lanes` lanes; the others stay empty.
    #[inline(always)]
    pub fn fill<K: Kind>(
        &mut self,
        scorer: &Scorer<S, K>,
        reader: &mut Reader<S>,
        grid: &Grid<S>,
        lanes: usize,
    ) -> Result<()> {
        let (simd, node) = (scorer.simd, scorer.node);
        let counts_rows = scorer.limits.min_rows > 1;
        self.stride = if K::CLASSES { node.channels.len() } else { 4 * scorer.outputs() };
        self.cells.clear();
        self.cells.resize(grid.len * self.stride, scorer.splat(0.0));
        self.rows.clear();
        self.rows.resize(if counts_rows { grid.len } else { 0 }, scorer.splat(0.0));

        let lane = u32x8::from_fn(simd, |lane| lane as u32);
        let stride = (LANES * self.stride) as u32;
        for block in reader.blocks() {
            let keys = reader.keys(block.clone())?;
            for output in 0..scorer.outputs() {
                let samples = &node.samples(output)[block.clone()];
                for ((slots, &keys), sample) in self.slots.iter_mut().zip(keys).zip(samples) {
                    let bucket = grid.buckets(keys) * stride;
                    *slots = if K::CLASSES {
                        bucket + lane + (LANES * sample.channel()) as u32
                    } else {
                        let above = usize::from(sample.amount().is_sign_positive());
                        bucket + lane * 2 + (LANES * (4 * output + 2 * above)) as u32
                    };
                }
                let add = if K::CLASSES { add::<S, false> } else { add::<S, true> };
                add(simd, &mut self.cells, &self.slots, samples, lanes);
            }
            if counts_rows {
                for (slots, &keys) in self.slots.iter_mut().zip(keys) {
                    *slots = grid.buckets(keys) * LANES as u32 + lane;
                }
                let ones = &[Sample::UNIT; BLOCK_ROWS][..block.len()];
                add::<S, false>(simd, &mut self.rows, &self.slots, ones, lanes);
            }
        }
        Ok(())
    }
}

/// Adds each sample, or only its weight, at its slot in each of the first `lanes` lanes.
#[simd]
#[inline(never)]
fn add<S: Simd, const PAIRS: bool>(
    simd: S,
    cells: &mut [f64x8<S>],
    slots: &[u32x8<S>],
    samples: &[Sample],
    lanes: usize,
) {
    let slots = &slots[..samples.len()];
    let highest = slots.iter().fold(
        u32x8::splat(simd, 0),
        #[inline(always)]
        |a, &b| a.max(b),
    );
    assert!(highest.reduce_max() as usize + usize::from(PAIRS) < LANES * cells.len());
    let numbers = cells.as_mut_ptr().cast::<f64>();
    seq_macro::seq!(N in 1..=8 {
        if lanes == N {
            for (slots, &sample) in slots.iter().zip(samples) {
                let pair = f64x2::load_array(simd, bytemuck::cast(sample));
                for &slot in &slots.as_array()[..N] {
                    // SAFETY: a vector is eight `f64`, and every slot was checked above.
                    unsafe {
                        let cell = numbers.add(slot as usize);
                        if PAIRS {
                            let cell = cell.cast::<[f64; 2]>();
                            *cell = (f64x2::load_array(simd, *cell) + pair).to_array();
                        } else {
                            *cell += sample.weight;
                        }
                    }
                }
            }
        }
    });
}
