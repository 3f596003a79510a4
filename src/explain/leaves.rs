//! The numbers to be explained.

use crate::Result;
use crate::memory::zeroed;
use crate::model::{Tree, Voting, votes};
use crate::strategy::LeafLayout;

/// Reads what leaves predict.
///
/// If an output has two classes, the SHAP values of the first are minus those of the second. The
/// first can then be *mirrored*: it is left out here, and filled in at the end.
pub(super) struct ExplainedLeaves<'a> {
    layout: &'a LeafLayout,
    voting: Voting,
    /// For each channel, whether it is left out.
    pub mirrored: Vec<bool>,
}

impl<'a> ExplainedLeaves<'a> {
    /// Reads every channel.
    pub fn all(layout: &'a LeafLayout, voting: Voting) -> Result<Self> {
        Ok(Self { layout, voting, mirrored: zeroed(layout.channels())? })
    }

    /// Leaves out the channels that can be mirrored.
    pub fn mirroring(layout: &'a LeafLayout, voting: Voting) -> Result<Self> {
        let (mut leaves, mut start) = (Self::all(layout, voting)?, 0);
        for &count in layout.classes() {
            leaves.mirrored[start] = count == 2;
            start += count;
        }
        Ok(leaves)
    }

    /// The channel to explain, if there is just one.
    pub fn only_channel(&self) -> Option<usize> {
        matches!(self.mirrored[..], [false] | [true, false]).then(|| self.mirrored.len() - 1)
    }

    /// Visits the channels and values of a payload in rising order. Zeros may be skipped.
    #[inline(always)]
    pub fn read(&self, tree: &Tree, payload: u32, mut visit: impl FnMut(u32, f64)) {
        let width = self.mirrored.len();
        let mut offer = |(channel, value): (u32, f64)| {
            if !self.mirrored[channel as usize] {
                visit(channel, value);
            }
        };
        let table = tree.table();
        match (self.layout, self.voting) {
            (LeafLayout::Dense { .. }, _) => {
                let values = &table.numbers()[payload as usize * width..][..width];
                (0..).zip(values.iter().copied()).for_each(offer);
            }
            (LeafLayout::Shares { .. }, Voting::Soft) => {
                table.shares(payload, width).for_each(offer)
            }
            (LeafLayout::Shares { classes }, Voting::Hard) => {
                let votes = votes(table.shares(payload, width), classes);
                votes.for_each(|vote| offer((vote, 1.0)));
            }
        }
    }
}
