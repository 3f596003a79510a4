//! Fitted trees and forests. Nothing here depends on how they were grown.

mod draft;

pub use draft::{Draft, DraftNode, Numbering, Summaries, Values};

/// What a forest predicts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    /// One number per output.
    Regression {
        /// The number of outputs.
        outputs: usize,
    },
    /// One probability per class of each output.
    Classification {
        /// The number of classes of each output.
        classes: Vec<usize>,
    },
}

impl Task {
    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Regression { outputs } => *outputs,
            Self::Classification { classes } => classes.len(),
        }
    }

    /// The numbers in one prediction: the outputs, or the classes of all outputs in a row.
    pub fn channels(&self) -> usize {
        match self {
            Self::Regression { outputs } => *outputs,
            Self::Classification { classes } => classes.iter().sum(),
        }
    }
}

/// The impurity that splits reduce, averaged over outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    /// One minus the sum of squared class shares.
    Gini,
    /// Entropy of the class shares, in bits.
    Entropy,
    /// Weighted variance.
    SquaredError,
    /// Weighted mean of `y ln(y / mean)`.
    Poisson,
    /// Weighted mean distance from the median.
    AbsoluteError,
}
