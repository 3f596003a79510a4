//! The targets, y, as the caller gives them. The kind of forest decides what they mean.

use crate::hash::placed;
use crate::{Error, Result};

/// The targets, row by row with one entry per column of y.
#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// Numbers.
    Values(&'a [f64]),
    /// Class codes, from 0 in each column.
    Classes(&'a [u32]),
}

impl<'a> Targets<'a> {
    pub(crate) fn values(self) -> Result<&'a [f64]> {
        match self {
            Self::Values(values) => Ok(values),
            Self::Classes(_) => Err(Error::Invalid("y must hold numbers, not classes".into())),
        }
    }

    pub(crate) fn codes(self) -> Result<&'a [u32]> {
        match self {
            Self::Values(_) => Err(Error::Invalid("y must hold classes, not numbers".into())),
            Self::Classes(codes) => Ok(codes),
        }
    }

    pub(crate) fn are_classes(self) -> bool {
        match self {
            Self::Values(_) => false,
            Self::Classes(_) => true,
        }
    }

    /// The number of entries in all rows.
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Values(values) => values.len(),
            Self::Classes(codes) => codes.len(),
        }
    }

    /// The entry at `place` as an integer that is equal for equal entries. Adding 0.0 turns -0.0
    /// into 0.0.
    pub(crate) fn bits(self, place: usize) -> u64 {
        match self {
            Self::Values(values) => (values[place] + 0.0).to_bits(),
            Self::Classes(codes) => codes[place].into(),
        }
    }

    /// A hash of the entries as numbers. It is a part of the fingerprint that saved models hold, so
    /// its value must never change.
    pub(crate) fn hash(self) -> u64 {
        let add = |sum: u64, (place, value): (usize, f64)| {
            sum.wrapping_add(placed(place, (value + 0.0).to_bits()))
        };
        match self {
            Self::Values(values) => values.iter().copied().enumerate().fold(0, add),
            Self::Classes(codes) => codes.iter().map(|&code| code.into()).enumerate().fold(0, add),
        }
    }
}
