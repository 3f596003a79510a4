//! What a tree's leaves predict, looked up by their payloads.
//!
//! With dense leaves, a payload is simply the number of a summary. With class shares, most leaves
//! are *pure*: they hold one class, and their payload is that class's channel. The other summaries
//! are *mixed*, and have the payloads from the number of channels up.

use super::Values;
use crate::Result;
use crate::error::ensure;
use crate::memory::zeroed;
use crate::strategy::LeafLayout;

/// Up to this many channels, adding a whole row is quicker than finding its few shares.
const ALWAYS_DENSE: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LeafTable {
    /// A row of numbers for every payload.
    Dense(Vec<f64>),
    /// The shares of summaries other than pure leaves.
    Sparse(Values),
}

impl LeafTable {
    /// The table of the `summaries` in `values`. It reports each one's payload to `set_payload`.
    /// Both closures take a position in `summaries`.
    pub(super) fn new(
        values: &Values,
        layout: &LeafLayout,
        summaries: &[u32],
        is_leaf: impl Fn(usize) -> bool,
        set_payload: impl FnMut(usize, u32),
    ) -> Result<Self> {
        match layout {
            LeafLayout::Dense { width } => Self::of_numbers(values, *width, summaries, set_payload),
            LeafLayout::Shares { .. } => {
                Self::of_shares(values, layout.channels(), summaries, is_leaf, set_payload)
            }
        }
    }

    fn of_numbers(
        values: &Values,
        width: usize,
        summaries: &[u32],
        mut set_payload: impl FnMut(usize, u32),
    ) -> Result<Self> {
        let mut numbers = zeroed(summaries.len() * width)?;
        for (index, (row, &summary)) in numbers.chunks_mut(width).zip(summaries).enumerate() {
            match row {
                [only] => *only = values.numbers[summary as usize],
                _ => row.copy_from_slice(&values.numbers[summary as usize * width..][..width]),
            }
            set_payload(index, index as u32);
        }
        Ok(Self::Dense(numbers))
    }

    /// The table is sparse only if there are many classes, and mixed summaries hold few of them.
    fn of_shares(
        values: &Values,
        width: usize,
        summaries: &[u32],
        is_leaf: impl Fn(usize) -> bool,
        mut set_payload: impl FnMut(usize, u32),
    ) -> Result<Self> {
        let mut mixed = Values::default();
        for (index, &summary) in summaries.iter().enumerate() {
            let span = values.span(summary as usize);
            let channels = &values.channels[span.clone()];
            if values.numbers[span] == [1.0] && is_leaf(index) {
                set_payload(index, channels[0]);
            } else {
                ensure!(channels.is_sorted_by(|a, b| a < b), "a node's classes are out of order");
                set_payload(index, (width + mixed.ends.len()) as u32);
                mixed.reserve(1, channels.len(), true)?;
                mixed.push_shares(values.shares(summary as usize).filter(|entry| entry.1 != 0.0));
            }
        }
        let dense_len = (width + mixed.ends.len()).saturating_mul(width);
        if width > ALWAYS_DENSE && dense_len > 3 * mixed.numbers.len() {
            mixed.numbers.shrink_to_fit();
            mixed.channels.shrink_to_fit();
            mixed.ends.shrink_to_fit();
            return Ok(Self::Sparse(mixed));
        }
        let mut numbers = zeroed(dense_len)?;
        let (pure, others) = numbers.split_at_mut(width * width);
        pure.iter_mut().step_by(width + 1).for_each(|share| *share = 1.0);
        for (summary, row) in others.chunks_mut(width).enumerate() {
            mixed.shares(summary).for_each(|(channel, share)| row[channel as usize] = share);
        }
        Ok(Self::Dense(numbers))
    }

    /// All of its numbers, in either form.
    pub fn numbers(&self) -> &[f64] {
        let (Self::Dense(numbers) | Self::Sparse(Values { numbers, .. })) = self;
        numbers
    }

    /// The number of payloads.
    pub fn payloads(&self, width: usize) -> usize {
        match self {
            Self::Dense(numbers) => numbers.len() / width,
            Self::Sparse(mixed) => width + mixed.ends.len(),
        }
    }

    /// The channels and shares, other than zeros, of a classification payload.
    #[inline]
    pub fn shares(&self, payload: u32, width: usize) -> impl Iterator<Item = (u32, f64)> {
        let (first, channels, numbers): (u32, &[u32], &[f64]) =
            match (self, (payload as usize).checked_sub(width)) {
                (_, None) => (payload, &[], &[1.0]),
                (Self::Dense(all), _) => (0, &[], &all[payload as usize * width..][..width]),
                (Self::Sparse(mixed), Some(index)) => {
                    (0, &mixed.channels[mixed.span(index)], &mixed.numbers[mixed.span(index)])
                }
            };
        let channel = move |i: usize| channels.get(i).copied().unwrap_or(first + i as u32);
        numbers.iter().enumerate().filter(|(_, n)| **n != 0.0).map(move |(i, &n)| (channel(i), n))
    }
}
