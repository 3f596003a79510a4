//! A tree in plain form: what growth produces, and what a compact tree is made from.

use crate::Result;
use crate::error::ensure;
use crate::memory::reserve;
use crate::strategy::LeafLayout;

/// The most nodes that a tree can have.
pub const NODE_LIMIT: usize = i32::MAX as usize;

/// A tree whose root is node 0 and whose siblings are adjacent, after their parent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    /// The nodes.
    pub nodes: Vec<DraftNode>,
    /// The statistics and predictions of the nodes' training rows.
    pub summaries: Summaries,
    /// The node ids that users see.
    pub numbering: Numbering,
}

/// A split or a leaf.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DraftNode {
    /// The left child; the right one follows it. 0 in a leaf.
    pub left: u32,
    /// The column tested.
    pub column: u32,
    /// Values up to and including this go left. Infinite where the split only sets NaN apart.
    pub threshold: f32,
    /// Whether NaN goes left.
    pub missing_left: bool,
    /// The node's place in [`Summaries`]. Every leaf has one. Either all splits have one, or
    /// all have [`Self::DERIVED`].
    pub summary: u32,
}

impl DraftNode {
    /// Marks a split that stores no summary, because it can be derived from its children's. That is
    /// not possible for medians, or for values clipped by a monotonic constraint.
    pub const DERIVED: u32 = u32::MAX;

    /// A leaf.
    pub const fn leaf(summary: u32) -> Self {
        Self { left: 0, column: 0, threshold: 0.0, missing_left: false, summary }
    }

    /// Whether the node has no children.
    pub const fn is_leaf(&self) -> bool {
        self.left == 0
    }

    /// Whether a row with this value in the split's column goes left.
    #[inline(always)]
    pub fn sends_left(&self, value: f32) -> bool {
        (value <= self.threshold) | (value.is_nan() & self.missing_left)
    }
}

/// How scikit-learn would number the nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Numbering {
    /// Depth-first preorder, left first. Pairs of siblings are stored in their parents' preorder.
    #[default]
    Preorder,
    /// As stored: the order in which best-first growth made them.
    Stored,
}

/// Statistics of the training rows in some nodes, one entry per node in each field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summaries {
    /// Distinct rows.
    pub rows: Vec<u32>,
    /// Total weight.
    pub weights: Vec<f64>,
    /// Impurity; exactly 0 if all targets are equal.
    pub impurities: Vec<f64>,
    /// Predictions.
    pub values: Values,
    /// In a survival tree, the hazard at each time with an event. Otherwise it is empty.
    pub jumps: Values,
}

impl Summaries {
    pub(crate) fn clear(&mut self) {
        let Self { rows, weights, impurities, values, jumps } = self;
        rows.clear();
        [weights, impurities].into_iter().for_each(Vec::clear);
        for Values { numbers, channels, ends } in [values, jumps] {
            numbers.clear();
            [channels, ends].into_iter().for_each(Vec::clear);
        }
    }

    /// Makes room for `count` more summaries with `numbers` values or class shares in all.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, count: usize, numbers: usize, sparse: bool) -> Result<()> {
        // These three grow in step.
        if self.rows.capacity() - self.rows.len() < count {
            reserve(&mut self.rows, count)?;
            reserve(&mut self.weights, count)?;
            reserve(&mut self.impurities, count)?;
        }
        self.values.reserve(count, numbers, sparse)
    }
}

/// The predictions of some nodes.
///
/// In a dense [`LeafLayout`], `numbers` holds one per node and channel, and the other fields are
/// empty. In a sparse one, a node lists only the channels that it holds, in rising order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values {
    /// Means or medians, or shares of the node's weight.
    pub numbers: Vec<f64>,
    /// The channel of each share. The classes of all outputs are numbered in one sequence.
    pub channels: Vec<u32>,
    /// Where each node's shares end.
    pub ends: Vec<u32>,
}

impl Values {
    /// As [`Summaries::reserve`].
    #[inline(always)]
    pub(crate) fn reserve(&mut self, count: usize, numbers: usize, sparse: bool) -> Result<()> {
        if sparse {
            let limit = u32::MAX as usize;
            ensure!(
                self.numbers.len() + numbers <= limit,
                "a tree's nodes can list at most {limit} class shares"
            );
            reserve(&mut self.ends, count)?;
            reserve(&mut self.channels, numbers)?;
        }
        reserve(&mut self.numbers, numbers)
    }

    /// Appends all the summaries of `other`.
    pub(crate) fn append(&mut self, other: Self) -> Result<()> {
        self.reserve(other.ends.len(), other.numbers.len(), !other.ends.is_empty())?;
        let first_share = self.channels.len() as u32;
        self.numbers.extend(other.numbers);
        self.channels.extend(other.channels);
        self.ends.extend(other.ends.iter().map(|end| first_share + end));
        Ok(())
    }

    /// Takes all shares from the last sparse summary, if there is one.
    pub(crate) fn empty_last(&mut self) {
        if self.ends.pop().is_some() {
            let len = self.ends.last().map_or(0, |&end| end as usize);
            self.numbers.truncate(len);
            self.channels.truncate(len);
            self.ends.push(len as u32);
        }
    }

    /// Where the shares of a sparse summary lie in `numbers` and `channels`.
    #[inline]
    pub fn span(&self, summary: usize) -> std::ops::Range<usize> {
        let start = summary.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        start as usize..self.ends[summary] as usize
    }

    /// The channels and numbers of a summary. A sparse one leaves out its zeros.
    pub(crate) fn entries(
        &self,
        layout: &LeafLayout,
        summary: usize,
    ) -> impl ExactSizeIterator<Item = (u32, f64)> {
        let span = match *layout {
            LeafLayout::Dense { width } => summary * width..(summary + 1) * width,
            LeafLayout::Shares { .. } => self.span(summary),
        };
        span.enumerate().map(|(place, at)| {
            (self.channels.get(at).copied().unwrap_or(place as u32), self.numbers[at])
        })
    }

    /// Appends a summary that has these [`Self::entries`].
    pub(crate) fn push(&mut self, layout: &LeafLayout, entries: impl Iterator<Item = (u32, f64)>) {
        match layout {
            LeafLayout::Dense { .. } => self.numbers.extend(entries.map(|(_, number)| number)),
            LeafLayout::Shares { .. } => self.push_shares(entries.filter(|entry| entry.1 != 0.0)),
        }
    }

    /// Appends a sparse summary.
    #[inline]
    pub(crate) fn push_shares(&mut self, shares: impl IntoIterator<Item = (u32, f64)>) {
        for (channel, share) in shares {
            self.channels.push(channel);
            self.numbers.push(share);
        }
        self.ends.push(self.numbers.len() as u32);
    }

    /// The channels and shares of a sparse summary.
    #[inline]
    pub(crate) fn shares(&self, summary: usize) -> impl Iterator<Item = (u32, f64)> + Clone {
        let span = self.span(summary);
        self.channels[span.clone()].iter().copied().zip(self.numbers[span].iter().copied())
    }
}

impl Draft {
    /// Whether splits have summaries of their own.
    pub fn has_inner_summaries(&self) -> bool {
        self.nodes.first().is_some_and(|root| !root.is_leaf() && root.summary != DraftNode::DERIVED)
    }
}
