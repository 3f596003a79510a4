//! One column as small unsigned codes that sort as its values do. NaN, if present, is code 0.

use super::rank::Ranker;
use crate::grow::{Splitter, TableSpec};
use crate::matrix::{infinity_error, ordered_key};
use crate::memory::{collect, zeroed};
use crate::{Job, Result};

/// Codes that keep the values themselves, which random cuts need: a value's bits, less the
/// column's least, without the low bits that are zero throughout.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::grow) struct Scale {
    least: i32,
    dropped_bits: u32,
}

impl Scale {
    /// Unlike an [`ordered_key`], this keeps a negative value's trailing zeros.
    #[inline(always)]
    fn signed_bits(value: f32) -> i32 {
        let magnitude = value.abs().to_bits() as i32;
        if value < 0.0 { -magnitude } else { magnitude }
    }

    /// The code of the largest value not above `value`, counting from the least as 0.
    #[inline(always)]
    pub fn code(self, value: f32) -> u32 {
        Self::signed_bits(value).wrapping_sub(self.least) as u32 >> self.dropped_bits
    }

    /// The inverse of [`Self::code`].
    #[inline(always)]
    pub fn value(self, code: u32) -> f32 {
        let bits = self.least.wrapping_add((code << self.dropped_bits) as i32);
        f32::from_bits(bits.unsigned_abs() | bits as u32 & 1 << 31)
    }

    #[inline(always)]
    fn fit(values: &[f32]) -> Self {
        let (mut least, mut used_bits) = (i32::MAX, 1 << 30);
        for value in values {
            let bits = if value.is_nan() { 0 } else { Self::signed_bits(*value) };
            least = least.min(if value.is_nan() { i32::MAX } else { bits });
            used_bits |= bits;
        }
        Self { least, dropped_bits: used_bits.trailing_zeros() }
    }
}

#[derive(Clone)]
pub(in crate::grow) struct CodedColumn {
    /// The codes until they are packed, a byte at a time from the lowest. A plane that is empty
    /// holds only zeros.
    planes: [Vec<u8>; 4],
    pub bits: u32,
    pub has_missing: bool,
    pub scale: Scale,
}

impl CodedColumn {
    /// Codes column number `column`, using up `values`: as ranks, unless cuts are random.
    /// Code 0 is kept for NaN if the column has any, or is hideable and so may get some.
    #[inline(always)]
    pub(super) fn new(
        job: &Job,
        spec: &TableSpec,
        column: usize,
        values: &mut [f32],
        ranker: &mut Ranker,
    ) -> Result<Self> {
        let magnitude = values.iter().map(|value| value.abs().to_bits()).fold(0, u32::max);
        if magnitude >= f32::INFINITY.to_bits()
            && let Some(row) = values.iter().position(|value| value.is_infinite())
        {
            return Err(infinity_error(row, column));
        }
        if spec.only.as_ref().is_some_and(|wanted| !wanted[column]) {
            return Ok(Self {
                planes: Default::default(),
                bits: 1,
                has_missing: false,
                scale: Scale::default(),
            });
        }
        let hideable = spec.is_hideable(column);
        let has_nan = magnitude > f32::INFINITY.to_bits();
        let has_missing = has_nan || hideable;
        let (codes, largest, scale) = match spec.splitter {
            Splitter::Best => {
                let keys = recode(values, ordered_key);
                let mut largest = ranker.rank(job, keys)?;
                if hideable && !has_nan {
                    keys.iter_mut().for_each(|rank| *rank += 1);
                    largest += 1;
                }
                (keys, largest, Scale::default())
            }
            Splitter::Random => {
                let scale = Scale::fit(values);
                let first = u32::from(has_missing);
                let codes = recode(values, |value| scale.code(value).wrapping_add(first));
                let largest = codes.iter().copied().fold(0, u32::max);
                (codes, largest, scale)
            }
        };
        Self::of_codes(codes, largest, has_missing, scale)
    }

    /// Stores `codes` in as many bits as the `largest` possible one takes.
    #[inline(always)]
    pub(super) fn of_codes(
        codes: &[u32],
        largest: u32,
        has_missing: bool,
        scale: Scale,
    ) -> Result<Self> {
        let bits = (largest | 1).ilog2() + 1;
        let mut planes = [const { Vec::new() }; 4];
        for (plane, shift) in planes.iter_mut().zip((0..bits).step_by(8)) {
            *plane = zeroed(codes.len())?;
            for (byte, &code) in plane.iter_mut().zip(codes.iter()) {
                *byte = (code >> shift) as u8;
            }
        }
        Ok(Self { planes, bits, has_missing, scale })
    }

    /// Calls `merge` with each of `words` and the code of its row, from `first_row` on.
    /// A code comes in several pieces, each with some of its bits.
    #[inline(always)]
    pub fn merge_into(&self, first_row: usize, words: &mut [u32], merge: impl Fn(&mut u32, u32)) {
        for (plane, shift) in self.planes.iter().zip((0..self.bits).step_by(8)) {
            for (word, &byte) in words.iter_mut().zip(plane.get(first_row..).unwrap_or_default()) {
                merge(word, u32::from(byte) << shift);
            }
        }
    }

    /// The number of rows.
    pub(super) fn len(&self) -> usize {
        self.planes[0].len()
    }

    /// The column whose row `i` is row `rows[i]` of this one.
    pub(super) fn take(mut self, rows: &[u32]) -> Result<Self> {
        for plane in self.planes.iter_mut().filter(|plane| !plane.is_empty()) {
            *plane = collect(rows.iter().map(|&row| plane[row as usize]))?;
        }
        Ok(self)
    }

    /// Frees the codes of all but the first `len` rows.
    pub fn truncate(&mut self, len: usize) {
        for plane in &mut self.planes {
            plane.truncate(len);
            plane.shrink_to_fit();
        }
    }
}

#[inline(always)]
fn recode(values: &mut [f32], code: impl Fn(f32) -> u32) -> &mut [u32] {
    let codes: &mut [u32] = bytemuck::cast_slice_mut(values);
    for bits in codes.iter_mut() {
        let value = f32::from_bits(*bits);
        *bits = if value.is_nan() { 0 } else { code(value) };
    }
    codes
}
