//! One column as small unsigned codes that sort as its values do. NaN, if present, is code 0.

use super::rank::Ranker;
use crate::Result;
use crate::grow::Splitter;
use crate::matrix::{infinity_error, ordered_key};
use crate::memory::zeroed;

/// Codes in the narrowest type that holds them, until they are packed.
enum Stored {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<u32>),
}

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

pub(super) struct CodedColumn {
    stored: Stored,
    pub bits: u32,
    pub has_missing: bool,
    pub scale: Scale,
}

impl CodedColumn {
    /// Codes column number `column`, using up `values`: as ranks, unless cuts are random.
    #[inline(always)]
    pub fn new(
        column: usize,
        values: &mut [f32],
        splitter: Splitter,
        ranker: &mut Ranker,
    ) -> Result<Self> {
        let magnitude = values.iter().map(|value| value.abs().to_bits()).fold(0, u32::max);
        if magnitude >= f32::INFINITY.to_bits()
            && let Some(row) = values.iter().position(|value| value.is_infinite())
        {
            return Err(infinity_error(row, column));
        }
        let has_missing = magnitude > f32::INFINITY.to_bits();
        let (codes, largest, scale) = match splitter {
            Splitter::Best => {
                let keys = recode(values, ordered_key);
                let largest = ranker.rank(keys)?;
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
        let bits = (largest | 1).ilog2() + 1;
        let stored = match bits {
            ..=8 => Stored::Bytes(narrow(codes, |code| code as u8)?),
            9..=16 => Stored::Halves(narrow(codes, |code| code as u16)?),
            _ => Stored::Words(narrow(codes, |code| code)?),
        };
        Ok(Self { stored, bits, has_missing, scale })
    }

    /// Calls `merge` with each of `words` and the code of its row, from `first_row` on.
    #[inline(always)]
    pub fn merge_into(&self, first_row: usize, words: &mut [u32], merge: impl Fn(&mut u32, u32)) {
        #[inline(always)]
        fn zip<T: Copy + Into<u32>>(codes: &[T], words: &mut [u32], merge: impl Fn(&mut u32, u32)) {
            for (word, &code) in words.iter_mut().zip(codes) {
                merge(word, code.into());
            }
        }
        match &self.stored {
            Stored::Bytes(codes) => zip(&codes[first_row..], words, merge),
            Stored::Halves(codes) => zip(&codes[first_row..], words, merge),
            Stored::Words(codes) => zip(&codes[first_row..], words, merge),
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

#[inline(always)]
fn narrow<T: bytemuck::Zeroable>(codes: &[u32], cast: impl Fn(u32) -> T) -> Result<Vec<T>> {
    let mut narrow = zeroed(codes.len())?;
    for (narrow, &code) in narrow.iter_mut().zip(codes) {
        *narrow = cast(code);
    }
    Ok(narrow)
}
