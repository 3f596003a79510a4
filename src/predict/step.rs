//! The step from a node to its child, for a group of walks that may each be in another tree.

use super::keys::{Keys, TILE};
use crate::model::Tree;
use crate::model::nodes::{Link, Node, Nodes, Slots};

/// The walks in a group: enough to hide the latency of a step. The compiler does not unroll more.
pub(super) const LANES: usize = TILE;

/// What a step reads besides the nodes.
#[derive(Clone, Copy)]
pub(super) struct Stepper<'a> {
    keys: &'a [u32],
    mask: u64,
    bits: u32,
    spacing: u32,
}

impl<'a> Stepper<'a> {
    /// `spacing` is that of `keys`, given apart so that it can be a constant.
    #[inline(always)]
    pub fn new(keys: &'a Keys, spacing: u32) -> Self {
        assert_eq!(spacing, keys.spacing());
        let bits = Slots::new(keys.n_features()).bits;
        Self { keys: keys.all(), mask: keys.mask(), bits, spacing }
    }

    /// Moves a group of walks down by `steps`.
    ///
    /// # Safety
    /// Each of `nodes` must be a [`position`] in a live tree that has `Node<L>` and the block's
    /// features, or that of `L::IDLE`. Each of `rows` must be where a lane's keys start.
    #[inline(always)]
    pub unsafe fn advance<L: Link>(
        self,
        mut nodes: [usize; LANES],
        rows: [usize; LANES],
        steps: u32,
    ) -> [usize; LANES] {
        // SAFETY: `Tree::new` has checked that children lie in their tree and columns among its
        // features, and a row has both copies of a column unless `mask` hides the second. A leaf
        // stays put, as slot 0 holds 0 in every lane, even past the block's last row.
        unsafe {
            let rows = rows.map(|row| self.keys.as_ptr().add(row));
            for _ in 0..steps {
                for (at, row) in nodes.iter_mut().zip(rows) {
                    let node = &*node_at::<L>(*at);
                    let link: u64 = node.link.into();
                    let key = *row.add(((link & self.mask) as usize) << self.spacing);
                    *at = *at + (link >> self.bits) as usize + usize::from(key > node.key);
                }
            }
        }
        nodes
    }
}

/// A node's *position*: its address divided by the size of a node. A step adds an offset to it
/// directly, so walks in different trees need no register for where their tree starts.
pub(super) fn position<L: Link>(node: *const Node<L>) -> usize {
    const { assert!(size_of::<Node<L>>() == align_of::<Node<L>>()) };
    node.expose_provenance() / size_of::<Node<L>>()
}

/// The inverse of [`position`].
#[inline(always)]
pub(super) fn node_at<L: Link>(position: usize) -> *const Node<L> {
    std::ptr::with_exposed_provenance(position * size_of::<Node<L>>())
}

/// The [`position`] of a tree's first node.
#[inline]
pub(super) fn root(tree: &Tree) -> usize {
    match tree.nodes() {
        Nodes::Narrow(nodes) => position(nodes.as_ptr()),
        Nodes::Wide(nodes) => position(nodes.as_ptr()),
    }
}
