//! Adds a node's rows into buckets of keys, in eight lanes at once.

use fearless_simd::{f64x2, f64x8, prelude::*, u32x16, u64x8};
use fearless_simd_macros::simd;

use super::grid::Grid;
use super::reader::KeyReader;
use super::score::{Formula, Scorer};
use crate::Result;
use crate::grow::codes::{BLOCK_ROWS, KeyLine, LANES};
use crate::grow::node::{Sample, whole_to_float};
use crate::memory::lengthen;

/// Where there are few buckets, row after row adds to the same cell, and each has to wait for the
/// one before. So the rows then take turns among this many copies of the cells, or *banks*.
const BANKS: usize = 4;

/// What the rows of each bucket add up to.
///
/// With classes, a bucket is one vector of whole weights per class. With values, it is four per
/// output: (weight, amount) pairs for the eight lanes, of rows above and of rows below the mean.
pub(super) struct Histogram<S: Simd> {
    cells: Vec<u64x8<S>>,
    /// Vectors per bucket.
    stride: usize,
    /// Rows per bucket, if leaves have a least number.
    rows: Vec<u64x8<S>>,
    /// For each lane that varies, where a block's rows go, in numbers from the start.
    slots: [KeyLine; LANES],
}

/// The cells of one bucket.
#[derive(Clone, Copy)]
pub(super) struct Bucket<'a, S: Simd>(&'a [u64x8<S>]);

impl<S: Simd> Bucket<'_, S> {
    /// With classes: the weight of the first `classes` classes.
    #[inline(always)]
    pub fn class_weights(self, classes: usize) -> f64x8<S> {
        let mut total = self.0[0];
        for &cell in &self.0[1..classes] {
            total += cell;
        }
        whole_to_float(total)
    }

    #[inline(always)]
    pub fn class_weight(self, class: usize) -> f64x8<S> {
        whole_to_float(self.0[class])
    }

    /// With values: the weight.
    #[inline(always)]
    pub fn weight(self) -> f64x8<S> {
        let [a, b, c, d] = self.pairs(0);
        (a + c).unzip_low(b + d)
    }

    /// With values: the sums of an output's positive and of its negative amounts.
    #[inline(always)]
    pub fn rise_and_fall(self, output: usize) -> (f64x8<S>, f64x8<S>) {
        let [a, b, c, d] = self.pairs(output);
        (a.unzip_high(b), c.unzip_high(d))
    }

    #[inline(always)]
    fn pairs(self, output: usize) -> [f64x8<S>; 4] {
        let cells = &self.0[4 * output..][..4];
        [cells[0].bitcast(), cells[1].bitcast(), cells[2].bitcast(), cells[3].bitcast()]
    }
}

impl<S: Simd> Histogram<S> {
    pub fn new() -> Self {
        Self { cells: Vec::new(), stride: 0, rows: Vec::new(), slots: [KeyLine::ZERO; _] }
    }

    #[inline(always)]
    pub fn bucket(&self, index: usize) -> Bucket<'_, S> {
        Bucket(&self.cells[index * self.stride..][..self.stride])
    }

    /// The rows in a bucket, if they were counted.
    #[inline(always)]
    pub fn rows(&self, index: usize) -> Option<f64x8<S>> {
        self.rows.get(index).map(
            #[inline(always)]
            |&rows| whole_to_float(rows),
        )
    }

    /// Fills the lanes whose bits are set in `varying`; the others stay empty.
    #[simd]
    #[inline(never)]
    pub fn fill<F: Formula>(
        &mut self,
        simd: S,
        scorer: &Scorer<S, F>,
        reader: &mut KeyReader<S>,
        grid: &Grid<S>,
        varying: u8,
    ) -> Result<()> {
        let (node, zero) = (scorer.node, u64x8::splat(simd, 0));
        let counts_rows = scorer.limits.min_rows > 1;
        self.stride = if F::CLASSES { node.channels.len() } else { 4 * scorer.outputs() };
        self.cells.clear();
        let size = grid.len * self.stride;
        let banks = if node.rows.len() >= 4 * BANKS * size { BANKS } else { 1 };
        let turns = u32x16::from_fn(simd, |row| (row & (banks - 1)) as u32) * (LANES * size) as u32;
        lengthen(&mut self.cells, banks * size, zero)?;
        self.rows.clear();
        self.rows.resize(if counts_rows { grid.len } else { 0 }, zero);

        let lanes = || super::set_bits(u64::from(varying));
        let slots = &mut self.slots[..varying.count_ones() as usize];
        for block in reader.blocks() {
            let lines = reader.lines(block.clone(), 0..reader.views.len())?;
            for (lane, slots) in lanes().zip(slots.iter_mut()) {
                let (stride, offset) =
                    (LANES * self.stride, if F::CLASSES { lane } else { 2 * lane });
                grid.place(
                    lane,
                    &lines[lane],
                    block.len(),
                    stride as u32,
                    turns + offset as u32,
                    slots,
                );
            }
            for output in 0..scorer.outputs() {
                let cells = &mut self.cells[if F::CLASSES { 0 } else { 4 * output }..];
                let add = if F::CLASSES { add::<S, true> } else { add::<S, false> };
                // SAFETY: slots start buckets of the grid in some bank, which have a cell for each
                // channel that a sample can name.
                unsafe { add(simd, cells, slots, &node.samples(output)[block.clone()]) };
            }
            if counts_rows {
                for (lane, slots) in lanes().zip(slots.iter_mut()) {
                    grid.place(
                        lane,
                        &lines[lane],
                        block.len(),
                        LANES as u32,
                        u32x16::splat(simd, lane as u32),
                        slots,
                    );
                }
                let ones = &[Sample::ONE_ROW; BLOCK_ROWS][..block.len()];
                // SAFETY: as above, with one channel.
                unsafe { add::<S, true>(simd, &mut self.rows, slots, ones) };
            }
        }
        let (cells, others) = self.cells.split_at_mut(size);
        for bank in others.chunks_exact(size) {
            for (cell, &more) in cells.iter_mut().zip(bank) {
                *cell = if F::CLASSES {
                    *cell + more
                } else {
                    (cell.bitcast::<f64x8<S>>() + more.bitcast::<f64x8<S>>()).bitcast()
                };
            }
        }
        Ok(())
    }
}

/// Adds each sample to its slot in each line, past the cells of the classes or sign before its own.
///
/// # Safety
///
/// Those places must lie in `cells`.
#[inline(never)]
unsafe fn add<S: Simd, const CLASSES: bool>(
    simd: S,
    cells: &mut [u64x8<S>],
    slots: &[KeyLine],
    samples: &[Sample],
) {
    let (numbers, len) = (cells.as_mut_ptr().cast::<u64>(), LANES * cells.len());
    let (fours, rest) = samples[..samples.len().min(BLOCK_ROWS)].as_chunks::<4>();
    simd.vectorize(#[inline(always)] move || { seq_macro::seq!(N in 1..=8 {
        if slots.len() == N {
            let add = std::convert::identity(#[inline(always)] |position: usize, sample: &Sample| {
                let past = LANES * if CLASSES { sample.channel() } else { 2 * sample.is_negative() };
                let (weight, pair) = (sample.whole_weight(), f64x2::load_array(simd, bytemuck::cast(*sample)));
                for line in &slots[..N] {
                    let slot = line.0[position] as usize;
                    debug_assert!(past + slot + usize::from(!CLASSES) < len);
                    // SAFETY: a vector is eight numbers, and the caller vouches for the place.
                    unsafe {
                        let cell = numbers.add(past).add(slot);
                        if CLASSES {
                            *cell += weight;
                        } else {
                            let cell = cell.cast::<[f64; 2]>();
                            *cell = (f64x2::load_array(simd, *cell) + pair).to_array();
                        }
                    }
                }
            });
            for (index, four) in fours.iter().enumerate() {
                for (place, sample) in four.iter().enumerate() {
                    add(4 * index + place, sample);
                }
            }
            for (index, sample) in rest.iter().enumerate() {
                add(4 * fours.len() + index, sample);
            }
        }
    }); });
}
