//! What makes one cut better than another.

/// The loss that splits reduce. A node's *impurity* is its mean loss, averaged over the outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The squared distance from the mean: the variance of values, or the Gini impurity of classes.
    Squares,
    /// `y ln(y / mean)`: half the Poisson deviance of values, or the entropy of classes, which is
    /// given in bits.
    Deviance,
    /// The distance from the median, which leaves then predict. It is for values only.
    Median,
    /// No loss, but the log-rank test of the two sides. It is for events only. Leaves have no
    /// impurity, and that of a split is the variance of its leaves' risks.
    LogRank,
    /// The squared distance from the mean, among the cuts that leave each side rows of high and of
    /// low treatment. It is for effects only.
    Balanced,
}

impl Rule {
    /// Whether the gain of a cut follows from each side's weight and sums alone.
    ///
    /// The fast search kernels need that. Any other rule needs its own sweep over the sorted rows.
    pub fn is_additive(self) -> bool {
        match self {
            Self::Squares | Self::Deviance => true,
            Self::Median | Self::LogRank | Self::Balanced => false,
        }
    }

    /// Whether a split's statistics follow from those of its children, so that a tree need store
    /// them only for its leaves.
    pub fn derives_splits(self) -> bool {
        match self {
            Self::Squares | Self::Deviance | Self::LogRank | Self::Balanced => true,
            Self::Median => false,
        }
    }
}
