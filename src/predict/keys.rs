//! A block of rows as the integer keys that nodes compare. Prediction reads X only here.

use std::ops::Range;

use crate::matrix::{Sparse, infinity_error, ordered_key};
use crate::model::nodes::Slots;
use crate::simd::dispatch;
use crate::{Job, Matrix, Result, SimdLevel};

/// Values converted at a time, so that they are still in the first-level cache.
const STRIP: usize = 4096;
/// A few times what one turn of a vector loop takes.
const LONG_ROW: usize = 256;
/// The most keys of a sparse block, unless one row has more. Walks read few of them.
const SPARSE_KEYS: usize = 8 << 20;
/// About enough for one tree's walks to fill the lanes. More would push keys out of the cache.
const SPARSE_ROWS: usize = 32;

/// Each row is the least key, then a key per column in which NaN is the greatest. If the block
/// has NaN, the row comes again at [`Slots::missing_left`], with NaN as the least.
///
/// A sparse block lies the other way round, slot by slot: its rows are long and mostly take the
/// same turns, so they then share the cache lines that they read.
#[derive(Default)]
pub(crate) struct Keys {
    keys: Vec<u32>,
    n_rows: usize,
    n_features: usize,
    stride: usize,
    mask: u64,
    /// Of the job that loaded the block.
    pub simd: SimdLevel,
    /// A row's slots are 2 to this power apart.
    spacing: u32,
    /// The places of a sparse block's values. All else is ready for the next block.
    stored: Vec<u32>,
}

impl Keys {
    /// Replaces the block with `rows` of `x`, which must not hold infinity.
    pub fn load(&mut self, job: &Job, x: &Matrix, rows: Range<usize>) -> Result<()> {
        self.simd = job.simd();
        if let Some(sparse) = x.sparse() {
            return self.load_sparse(sparse, rows);
        }
        let n_features = x.n_columns();
        let (width, second) = (n_features + 1, Slots::new(n_features).missing_left() as usize);
        // Until the end the block is empty, so that a failure leaves nothing to walk.
        (self.n_rows, self.n_features, self.stride) = (0, n_features, width);
        (self.mask, self.spacing) = (second as u64 - 1, 0);
        self.stored.clear();
        self.make_room(rows.len() * width)?;
        let (strip_rows, mut has_nan) = ((STRIP / width).max(16), false);
        let strips = self.keys[..rows.len() * width].chunks_mut(strip_rows * width);
        for (strip, first) in strips.zip(rows.clone().step_by(strip_rows)) {
            let strip_rows = first..first + strip.len() / width;
            strip.iter_mut().step_by(width).for_each(|least| *least = 0);
            // Long rows are worth converting one by one, straight from where they lie.
            let finite = match x.float_bits(strip_rows.clone()).filter(|_| n_features >= LONG_ROW) {
                Some(floats) => dispatch!(job.simd(), _simd => {
                    let mut finite = true;
                    for (keys, floats) in strip.chunks_mut(width).zip(floats.chunks(n_features)) {
                        finite &= convert(keys[1..].iter_mut().zip(floats.iter().copied()));
                    }
                    finite
                }),
                None => {
                    x.read(
                        strip_rows,
                        0..n_features,
                        bytemuck::cast_slice_mut(&mut strip[1..]),
                        [width, 1],
                    );
                    dispatch!(job.simd(), _simd => convert(strip.iter_mut().map(|bits| { let given = *bits; (bits, given) })))
                }
            };
            if !finite {
                let infinite = [f32::NEG_INFINITY, f32::INFINITY].map(ordered_key);
                if let Some(at) = strip.iter().position(|key| infinite.contains(key)) {
                    return Err(infinity_error(first + at / width, at % width - 1));
                }
                has_nan = true;
            }
            strip.iter_mut().step_by(width).for_each(|least| *least = 0);
        }
        if has_nan {
            (self.stride, self.mask) = (second + width, 2 * second as u64 - 1);
            self.make_room(rows.len() * self.stride)?;
            for row in (0..rows.len()).rev() {
                self.keys.copy_within(row * width..(row + 1) * width, row * self.stride);
                let (high, low) =
                    self.keys[row * self.stride..][..self.stride].split_at_mut(second);
                for (low, &high) in low.iter_mut().zip(&*high) {
                    *low = if high == u32::MAX { 0 } else { high };
                }
            }
        }
        self.n_rows = rows.len();
        Ok(())
    }

    /// The most rows that a block of `x` should have.
    pub fn most_sparse_rows(x: &Sparse) -> usize {
        1 << (SPARSE_KEYS / sparse_slots(x)).clamp(1, SPARSE_ROWS).ilog2()
    }

    /// Costs no more than the rows' values, except for the first block.
    fn load_sparse(&mut self, x: &Sparse, rows: Range<usize>) -> Result<()> {
        let (zero, second) = (ordered_key(0.0), Slots::new(x.width).missing_left() as usize);
        let mask = (second as u64) << u32::from(x.has_missing);
        self.n_rows = 0;
        if (self.stride, self.n_features, self.mask) != (1, x.width, mask - 1)
            || rows.len() > 1 << self.spacing
        {
            self.spacing = rows.len().next_power_of_two().ilog2();
            let len = sparse_slots(x) << self.spacing;
            crate::error::ensure!(len <= u32::MAX as usize, "a block of rows is too large");
            self.stored.clear();
            self.keys.clear();
            self.keys.try_reserve_exact(len)?;
            self.keys.resize(1 << self.spacing, 0);
            self.keys.resize(len, zero);
            (self.stride, self.n_features, self.mask) = (1, x.width, mask - 1);
        }
        let (keys, spacing) = (&mut self.keys[..], self.spacing);
        self.stored.iter().for_each(|&place| keys[place as usize] = zero);
        self.stored.clear();
        let copies = [(1, u32::MAX), (second as u32 + 1, 0)];
        for &(first_slot, missing) in &copies[..=usize::from(x.has_missing)] {
            for (row, (columns, values)) in (0..).zip(rows.clone().map(|row| x.line(row))) {
                self.stored
                    .extend(columns.iter().map(|&column| ((first_slot + column) << spacing) + row));
                let places = &self.stored[self.stored.len() - values.len()..];
                for (&place, &value) in places.iter().zip(values) {
                    keys[place as usize] =
                        if value.is_nan() { missing } else { ordered_key(value) };
                }
            }
        }
        self.n_rows = rows.len();
        Ok(())
    }

    fn make_room(&mut self, len: usize) -> Result<()> {
        crate::error::ensure!(len <= u32::MAX as usize, "a block of rows is too large");
        if len > self.keys.len() {
            self.keys.try_reserve_exact(len - self.keys.len())?;
            self.keys.resize(len, 0);
        }
        Ok(())
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The keys of all rows.
    pub fn all(&self) -> &[u32] {
        &self.keys
    }

    /// The distance between rows.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// A row's slots are 2 to this power apart.
    pub fn spacing(&self) -> u32 {
        self.spacing
    }

    /// The bits of a link that give a place in a row.
    pub fn mask(&self) -> u64 {
        self.mask
    }
}

/// The slots of a sparse row.
fn sparse_slots(x: &Sparse) -> usize {
    x.width + 1 + usize::from(x.has_missing) * Slots::new(x.width).missing_left() as usize
}

/// Turns the bits of floats into keys, and returns whether all were finite.
#[inline(always)]
fn convert<'a>(values: impl Iterator<Item = (&'a mut u32, u32)>) -> bool {
    let mut largest = 0;
    for (key, bits) in values {
        let value = f32::from_bits(bits);
        largest = largest.max(value.abs().to_bits() as i32);
        *key = if value.is_nan() { u32::MAX } else { ordered_key(value) };
    }
    largest < f32::INFINITY.to_bits() as i32
}
