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
}

impl Rule {
    /// Whether the gain of a cut follows from each side's weight and sums alone.
    ///
    /// The fast search kernels need that, and it lets a split's summary be derived from its
    /// children's. Any other rule brings a sweep of its own, and its trees store every summary.
    pub fn is_additive(self) -> bool {
        match self {
            Self::Squares | Self::Deviance => true,
            Self::Median => false,
        }
    }
}
