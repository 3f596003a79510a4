//! A block of rows as the integer keys that nodes compare. Prediction reads X only here.

use std::ops::Range;

use crate::matrix::{infinity_error, ordered_key};
use crate::model::nodes::Slots;
use crate::simd::dispatch;
use crate::{Job, Matrix, Result};

/// Values converted at a time, so that they are still in the first-level cache.
const STRIP: usize = 4096;

/// Each row is the least key, then a key per column in which NaN is the greatest. If the block
/// has NaN, the row comes again at [`Slots::missing_left`], with NaN as the least.
#[derive(Default)]
pub(crate) struct Keys {
    keys: Vec<u32>,
    n_rows: usize,
    n_features: usize,
    stride: usize,
    mask: u64,
}

impl Keys {
    /// Replaces the block with `rows` of `x`, which must not hold infinity.
    pub fn load(&mut self, job: &Job, x: &Matrix, rows: Range<usize>) -> Result<()> {
        let n_features = x.n_columns();
        let (width, second) = (n_features + 1, Slots::new(n_features).missing_left() as usize);
        // Until the end the block is empty, so that a failure leaves nothing to walk.
        (self.n_rows, self.n_features, self.stride) = (0, n_features, width);
        self.mask = second as u64 - 1;
        self.make_room(rows.len() * width)?;
        let (strip_rows, mut has_nan) = ((STRIP / width).max(16), false);
        let strips = self.keys[..rows.len() * width].chunks_mut(strip_rows * width);
        for (strip, first) in strips.zip(rows.clone().step_by(strip_rows)) {
            let strip_rows = first..first + strip.len() / width;
            strip.iter_mut().step_by(width).for_each(|least| *least = 0);
            x.read(
                strip_rows,
                0..n_features,
                bytemuck::cast_slice_mut(&mut strip[1..]),
                [width, 1],
            );
            if !dispatch!(job.simd(), _simd => convert(strip)) {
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
        &self.keys[..self.n_rows * self.stride]
    }

    /// The distance between rows.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The bits of a link that give a place in a row.
    pub fn mask(&self) -> u64 {
        self.mask
    }
}

/// Turns the bits of floats into keys, and returns whether all were finite.
#[inline(always)]
fn convert(values: &mut [u32]) -> bool {
    let mut largest = 0;
    for bits in values {
        let value = f32::from_bits(*bits);
        largest = largest.max(value.abs().to_bits() as i32);
        *bits = if value.is_nan() { u32::MAX } else { ordered_key(value) };
    }
    largest < f32::INFINITY.to_bits() as i32
}
