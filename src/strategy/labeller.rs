//! What the rows of a node are scored on.

/// Gives each row of a node the numbers that the search adds up, its *labels*.
///
/// It is asked once for each node, so labels may depend on the node's other rows. The work is
/// done in `grow::node`. Data is stored row by row, with an entry for each output.
#[derive(Clone, Copy, Debug)]
pub enum Labeller<'a> {
    /// A row counts as 1 in the channel of its class, and 0 in the others.
    Classes {
        /// Each row's class, from 0 in each output.
        codes: &'a [u32],
        /// The number of classes of each output.
        counts: &'a [usize],
    },
    /// A row counts as its value less the node's mean.
    Values {
        /// Finite numbers.
        values: &'a [f64],
        /// How many each row has.
        outputs: usize,
    },
}

impl Labeller<'_> {
    /// How many labels each row has.
    pub fn outputs(&self) -> usize {
        match *self {
            Self::Classes { counts, .. } => counts.len(),
            Self::Values { outputs, .. } => outputs,
        }
    }

    /// The most sums that a cut is scored by: one for each class, or for each output.
    pub fn channels(&self) -> usize {
        match *self {
            Self::Classes { counts, .. } => counts.iter().sum(),
            Self::Values { outputs, .. } => outputs,
        }
    }
}
