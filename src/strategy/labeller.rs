//! What the rows of a node are scored on.

use crate::timeline::FollowUp;

/// Says which numbers, or *labels*, each row of a node contributes to the sums that score a cut.
///
/// An *output* is a column of y, and a *channel* is one of those sums: there is one for each class,
/// or for each numeric output. Labels are worked out anew for each node, in `grow::node`, so they
/// may depend on the node's other rows. The data is stored row by row, with an entry for each
/// output.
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
        /// The number of values in each row.
        outputs: usize,
    },
    /// A row counts as its event less the node's cumulative hazard at its time.
    Events(&'a FollowUp),
}

/// A [`Labeller`], or what has been worked out from y for one to borrow.
#[derive(Debug)]
pub enum Labels<'a> {
    /// One that borrows y itself.
    Given(Labeller<'a>),
    /// For [`Labeller::Events`].
    Events(FollowUp),
}

impl Labels<'_> {
    /// What rows are scored on.
    pub fn labeller(&self) -> Labeller<'_> {
        match self {
            Self::Given(labeller) => *labeller,
            Self::Events(follow_up) => Labeller::Events(follow_up),
        }
    }
}

impl<'a> Labeller<'a> {
    /// The targets of a survival tree, whose nodes keep their rows in the order of time.
    pub(crate) fn follow_up(self) -> Option<&'a FollowUp> {
        match self {
            Self::Classes { .. } | Self::Values { .. } => None,
            Self::Events(follow_up) => Some(follow_up),
        }
    }

    /// The number of outputs, which is how many entries each row has.
    pub fn outputs(&self) -> usize {
        match *self {
            Self::Classes { counts, .. } => counts.len(),
            Self::Values { outputs, .. } => outputs,
            Self::Events(_) => 1,
        }
    }

    /// The most sums that a cut is scored by: one for each class, or for each output.
    pub fn channels(&self) -> usize {
        match *self {
            Self::Classes { counts, .. } => counts.iter().sum(),
            Self::Values { outputs, .. } => outputs,
            Self::Events(_) => 1,
        }
    }
}
