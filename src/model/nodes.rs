//! The packed nodes that prediction walks.
//!
//! Prediction turns each value of a row into a *key*, an integer that sorts as the value does. A
//! key's position in the row is its *slot*. A node holds its threshold as a key, and a *link*,
//! which packs the slot to read and the offset to its left child. The right child follows the left
//! one, so a step needs no branch:
//!
//! ```text
//! node += offset + (row[slot] > key)
//! ```
//!
//! A leaf has offset 0 and reads slot 0, where every row holds the least key. So a step from a leaf
//! stays there whatever the leaf's own key is, and that key can hold the leaf's payload.

use std::hint::select_unpredictable;

use super::DraftNode;
use crate::Result;
use crate::matrix::{from_ordered_key, ordered_key};
use crate::memory::collect;
use crate::simd::opaque_mask;

/// An integer that holds a child offset above a slot.
pub(crate) trait Link: Copy + Into<u64> + 'static {
    /// Aligns a node to its size.
    type Alignment: Copy + std::fmt::Debug;
    /// A node that leads to itself, for idle lanes.
    const IDLE: &'static Node<Self>;
    fn truncate(link: u64) -> Self;
}

#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
pub(crate) struct Align8;

#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
pub(crate) struct Align16;

impl Link for u32 {
    type Alignment = Align8;
    const IDLE: &'static Node<Self> = &Node { key: 0, link: 0, _aligned: [] };
    fn truncate(link: u64) -> Self {
        link as u32
    }
}

impl Link for u64 {
    type Alignment = Align16;
    const IDLE: &'static Node<Self> = &Node { key: 0, link: 0, _aligned: [] };
    fn truncate(link: u64) -> Self {
        link
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Node<L: Link> {
    /// A split's threshold as an ordered key, or a leaf's payload.
    pub key: u32,
    /// 0 in a leaf.
    pub link: L,
    _aligned: [L::Alignment; 0],
}

/// How the low `bits` of a link give a slot. They hold the column plus one, and above that a bit
/// which is set if NaN goes left.
///
/// A row with NaN is stored twice: first with NaN as the greatest key, and then with NaN as the
/// least. That bit thus selects the copy in which NaN goes the right way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slots {
    pub bits: u32,
}

impl Slots {
    pub fn new(n_features: usize) -> Self {
        Self { bits: usize::BITS - n_features.leading_zeros() + 1 }
    }

    /// The bit that says NaN goes left, and so the slot at which a row's second copy starts.
    pub fn missing_left(self) -> u64 {
        1 << (self.bits - 1)
    }

    /// The slot that a split reads.
    #[inline(always)]
    pub(super) fn of(self, split: &DraftNode) -> u64 {
        (u64::from(split.missing_left) * self.missing_left()) | (u64::from(split.column) + 1)
    }

    #[inline(always)]
    fn pack<L: Link>(self, index: usize, node: &DraftNode, payload: u32) -> Node<L> {
        let offset = u64::from(node.left).wrapping_sub(index as u64);
        let link = offset << self.bits | self.of(node);
        Node {
            key: select_unpredictable(node.is_leaf(), payload, ordered_key(node.threshold)),
            link: L::truncate(select_unpredictable(node.is_leaf(), 0, link)),
            _aligned: [],
        }
    }

    /// The node with a leaf's payload, or [`DraftNode::DERIVED`], as its summary.
    #[inline(always)]
    fn unpack<L: Link>(self, index: usize, node: Node<L>) -> DraftNode {
        let link: u64 = node.link.into();
        // A mask for each field: choosing between whole nodes would go through memory.
        let split = opaque_mask(link != 0);
        DraftNode {
            left: (index as u32 + (link >> self.bits) as u32) & split,
            column: ((link & (self.missing_left() - 1)) as u32).wrapping_sub(1) & split,
            threshold: f32::from_bits(from_ordered_key(node.key).to_bits() & split),
            missing_left: link & self.missing_left() != 0,
            summary: node.key | split,
        }
    }
}

/// Eight bytes a node where links fit, and sixteen where they do not.
#[derive(Clone, Debug)]
pub(crate) enum Nodes {
    Narrow(Vec<Node<u32>>),
    Wide(Vec<Node<u64>>),
}

impl Nodes {
    /// Packs validated nodes. `payloads` has an entry for each, which only leaves keep.
    /// `reach` is the longest offset from a node to its left child.
    pub(super) fn new(
        nodes: &[DraftNode],
        payloads: &[u32],
        slots: Slots,
        reach: u32,
    ) -> Result<Self> {
        let entries = nodes.iter().zip(payloads).enumerate();
        if u64::from(reach) << slots.bits <= u64::from(u32::MAX) {
            collect(entries.map(|(i, (node, &load))| slots.pack(i, node, load))).map(Self::Narrow)
        } else {
            collect(entries.map(|(i, (node, &load))| slots.pack(i, node, load))).map(Self::Wide)
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Narrow(nodes) => nodes.len(),
            Self::Wide(nodes) => nodes.len(),
        }
    }

    pub(super) fn get(&self, index: usize, slots: Slots) -> DraftNode {
        match self {
            Self::Narrow(all) => slots.unpack(index, all[index]),
            Self::Wide(all) => slots.unpack(index, all[index]),
        }
    }

    pub(super) fn unpack(&self, slots: Slots) -> Vec<DraftNode> {
        match self {
            Self::Narrow(all) => all.iter().enumerate().map(|(i, &n)| slots.unpack(i, n)).collect(),
            Self::Wide(all) => all.iter().enumerate().map(|(i, &n)| slots.unpack(i, n)).collect(),
        }
    }
}
