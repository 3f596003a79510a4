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
    /// Each row has an outcome and a treatment, and counts as its pull on the node's effect.
    Effects(&'a [[f64; 2]]),
}

/// How many moments [`Labeller::Effects`] has.
pub(crate) const EFFECT_MOMENTS: usize = 5;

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
            Self::Classes { .. } | Self::Values { .. } | Self::Effects(_) => None,
            Self::Events(follow_up) => Some(follow_up),
        }
    }

    /// Adds to `sums` what an honest leaf holds of a row: its weight, and that times its values. An
    /// effect also needs the product of the outcome and the treatment, and the treatment's square.
    #[inline]
    pub(crate) fn add_moments(self, row: usize, weight: f64, sums: &mut [f64]) {
        sums[0] += weight;
        let mut add = |numbers: &[f64]| {
            sums[1..].iter_mut().zip(numbers).for_each(|(sum, number)| *sum += weight * number);
        };
        match self {
            Self::Values { values, outputs } => add(&values[row * outputs..][..outputs]),
            Self::Effects(pairs) => {
                let [y, z] = pairs[row];
                add(&[y, z, y * z, z * z]);
            }
            Self::Classes { .. } | Self::Events(_) => unreachable!("no such kind is honest"),
        }
    }

    /// The number of outputs, which is how many entries each row has.
    pub fn outputs(&self) -> usize {
        match *self {
            Self::Classes { counts, .. } => counts.len(),
            Self::Values { outputs, .. } => outputs,
            Self::Events(_) | Self::Effects(_) => 1,
        }
    }

    /// The most sums that a cut is scored by: one for each class, or for each output.
    pub fn channels(&self) -> usize {
        match *self {
            Self::Classes { counts, .. } => counts.iter().sum(),
            Self::Values { outputs, .. } => outputs,
            Self::Events(_) | Self::Effects(_) => 1,
        }
    }
}
