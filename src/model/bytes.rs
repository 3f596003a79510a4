//! Little-endian numbers and variable-length integers (LEB128), as used in model files and in a
//! tree's packed [`Cover`]s.

use crate::error::ensure;
use crate::{Error, Result};

/// The error for bytes that are not what a writer produces.
#[cold]
pub(super) fn malformed(what: &str) -> Error {
    Error::Invalid(format!("the model is malformed: {what}"))
}

/// Rewords a validator's error, to say that the file is at fault and not the caller.
pub(super) fn as_malformed(error: Error) -> Error {
    if let Error::Invalid(cause) = &error { malformed(cause) } else { error }
}

/// Appends seven bits a byte, lowest first; the top bit says that more follow.
#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The bytes not yet read.
pub(super) struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| malformed("a field runs past its section"))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("the length is N"))
    }

    #[inline]
    pub fn f64(&mut self) -> Result<f64> {
        self.array().map(f64::from_le_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(malformed("an integer is too long"))
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        narrow(self.varint()?)
    }

    /// A number of items that take at least a byte each, and so is safe to allocate for.
    pub fn count(&mut self) -> Result<usize> {
        let count = self.varint()?;
        ensure!(count <= self.0.len() as u64, "{}", malformed("a count exceeds its section"));
        Ok(count as usize)
    }

    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(malformed("a section has bytes left over")) }
    }
}

#[inline]
pub(super) fn narrow(value: u64) -> Result<u32> {
    value.try_into().map_err(|_| malformed("an integer is too large"))
}

/// The statistics of a node's training rows, other than what they predict.
///
/// Packed, a cover starts with the varint `rows << 5 | code << 1 | impure`. The weight follows only
/// if `code` cannot express it, and the impurity only if it is not 0. So most leaves of a fully
/// grown tree take one byte.
#[derive(Clone, Copy)]
pub(super) struct Cover {
    pub rows: u32,
    pub weight: f64,
    pub impurity: f64,
}

impl Cover {
    /// More than any packed cover takes.
    pub const MAX_BYTES: usize = 32;
    /// The code for a weight that follows as a varint. A lower code means `weight = rows + code`.
    const WHOLE_WEIGHT: u64 = 14;
    /// The code for a weight that follows as an `f64`.
    const REAL_WEIGHT: u64 = 15;

    #[inline]
    pub fn put(self, out: &mut Vec<u8>) {
        let whole = self.weight as u32;
        let code = if f64::from(whole).to_bits() == self.weight.to_bits() {
            u64::from(whole).wrapping_sub(self.rows.into()).min(Self::WHOLE_WEIGHT)
        } else {
            Self::REAL_WEIGHT
        };
        let impure = self.impurity.to_bits() != 0;
        put_varint(out, u64::from(self.rows) << 5 | code << 1 | u64::from(impure));
        match code {
            Self::WHOLE_WEIGHT => put_varint(out, whole.into()),
            Self::REAL_WEIGHT => out.extend(self.weight.to_le_bytes()),
            _ => {}
        }
        if impure {
            out.extend(self.impurity.to_le_bytes());
        }
    }

    #[inline(always)]
    pub fn take(reader: &mut ByteReader) -> Result<Self> {
        let head = reader.varint()?;
        let rows = narrow(head >> 5)?;
        let weight = match head >> 1 & 15 {
            Self::WHOLE_WEIGHT => reader.u32()?.into(),
            Self::REAL_WEIGHT => reader.f64()?,
            excess => f64::from(rows) + f64::from(excess as u32),
        };
        let impurity = if head & 1 == 1 { reader.f64()? } else { 0.0 };
        Ok(Self { rows, weight, impurity })
    }
}

impl super::Summaries {
    /// Appends the `count` covers that `reader` holds next.
    pub(super) fn take_covers(&mut self, reader: &mut ByteReader, count: usize) -> Result<()> {
        self.rows.reserve(count);
        self.weights.reserve(count);
        self.impurities.reserve(count);
        for _ in 0..count {
            let cover = Cover::take(reader)?;
            self.rows.push(cover.rows);
            self.weights.push(cover.weight);
            self.impurities.push(cover.impurity);
        }
        Ok(())
    }
}
