//! How a leaf's prediction is stored.

use crate::Result;
use crate::error::ensure;

/// The most features or channels that a model can have.
pub(crate) const WIDTH_LIMIT: usize = 1 << 30;

/// The form of the vector in each leaf. Its entries are called *channels*, and a forest predicts
/// the mean of its trees' vectors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeafLayout {
    /// Every channel is stored, and each is an output.
    Dense {
        /// The number of channels.
        width: usize,
    },
    /// Each output has a channel per class, and those add up to 1. Zeros are not stored, so size
    /// does not grow with the number of classes.
    Shares {
        /// The number of classes of each output.
        classes: Vec<usize>,
    },
}

impl LeafLayout {
    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Dense { width } => *width,
            Self::Shares { classes } => classes.len(),
        }
    }

    /// The length of the vector.
    pub fn channels(&self) -> usize {
        match self {
            Self::Dense { width } => *width,
            Self::Shares { classes } => classes.iter().copied().fold(0, usize::saturating_add),
        }
    }

    /// The number of classes of each output; empty if the channels are not shares.
    pub fn classes(&self) -> &[usize] {
        match self {
            Self::Dense { .. } => &[],
            Self::Shares { classes } => classes,
        }
    }

    /// Whether a leaf lists only the channels that are not zero.
    ///
    /// This is about storage alone. Code that depends on what the numbers mean matches on the
    /// layout instead, so that a new layout does not compile until it is handled there.
    pub fn is_sparse(&self) -> bool {
        match self {
            Self::Dense { .. } => false,
            Self::Shares { .. } => true,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let fits = |count: &usize| (1..=WIDTH_LIMIT).contains(count);
        ensure!(
            fits(&self.outputs()) && self.classes().iter().all(fits) && fits(&self.channels()),
            "a model must have 1 to {WIDTH_LIMIT} outputs or classes"
        );
        Ok(())
    }
}
