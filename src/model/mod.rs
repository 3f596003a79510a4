//! Fitted trees and forests. Nothing here depends on how they were grown.

mod arrays;
mod bytes;
pub(crate) mod crown;
mod cut;
mod derive;
mod deviance;
mod draft;
mod file;
mod forest;
pub(crate) mod leaf_targets;
pub(crate) mod nodes;
mod prune;
pub(crate) mod table;
mod tree;

pub use arrays::NodeArrays;
pub(crate) use arrays::round_down;
pub use cut::Limits;
pub(crate) use deviance::deviance;
pub use draft::{Draft, DraftNode, NODE_LIMIT, Numbering, Summaries, Values};
pub use file::{FORMAT_VERSION, Sections, seal, unseal, write_atomically};
pub use forest::Forest;
pub use prune::PruningPath;
pub use tree::Tree;

use crate::Result;
use crate::error::ensure;

/// The most features or channels that a model can have.
pub(crate) const WIDTH_LIMIT: usize = 1 << 30;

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

    /// The number of classes of each output; empty for regression.
    pub fn classes(&self) -> &[usize] {
        match self {
            Self::Regression { .. } => &[],
            Self::Classification { classes } => classes,
        }
    }

    fn check(&self) -> Result<()> {
        let fits = |count: &usize| (1..=WIDTH_LIMIT).contains(count);
        ensure!(
            fits(&self.outputs()) && self.classes().iter().all(fits) && fits(&self.channels()),
            "a model must have 1 to {WIDTH_LIMIT} outputs or classes"
        );
        Ok(())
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

impl Criterion {
    /// Whether the targets are classes.
    pub fn classifies(self) -> bool {
        matches!(self, Self::Gini | Self::Entropy)
    }
}
