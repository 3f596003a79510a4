//! How the opinions of a classifier's trees are combined.

use crate::Result;
use crate::error::ensure;
use crate::strategy::LeafLayout;

/// What each tree adds to a forest's prediction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Voting {
    /// Its leaf's values or class shares.
    #[default]
    Soft,
    /// One vote, for its leaf's largest class; the first wins a tie.
    Hard,
}

impl Voting {
    pub(crate) fn check(self, leaves: &LeafLayout) -> Result<()> {
        let can_vote = match leaves {
            LeafLayout::Dense { .. } => false,
            LeafLayout::Shares { .. } => true,
        };
        ensure!(self == Self::Soft || can_vote, "only classifiers can vote");
        Ok(())
    }
}

/// The channel that a leaf with these shares votes for in each output.
#[inline]
pub(crate) fn votes(
    shares: impl Iterator<Item = (u32, f64)>,
    classes: &[usize],
) -> impl Iterator<Item = u32> {
    let (mut shares, mut start) = (shares.peekable(), 0);
    classes.iter().map(move |&count| {
        let mut best = (start, 0.0);
        start += count as u32;
        while let Some(entry) = shares.next_if(|&(channel, _)| channel < start) {
            best = if entry.1 > best.1 { entry } else { best };
        }
        best.0
    })
}
