//! The step from a node to its child, for a group of walks that may each be in another tree.

use std::hint::select_unpredictable;

use super::keys::{Keys, TILE};
use crate::matrix::key_of_bits;
use crate::model::Tree;
use crate::model::nodes::{Link, Node, Nodes, Slots};

/// The walks in a group: enough to hide the latency of a step.
pub(super) const LANES: usize = TILE;
const _: () = assert!(LANES == 16, "`Stepper::advance` spells out its lanes");

/// What a block's rows are made of: keys, or the caller's own floats.
pub(super) trait Cell: Copy {
    /// A row's key in a slot. `place` is the slot times the distance between slots.
    ///
    /// # Safety
    /// `row` must be the start of a row that has that slot.
    unsafe fn key(row: *const Self, place: usize) -> u32;
}

impl Cell for u32 {
    #[inline(always)]
    unsafe fn key(row: *const Self, place: usize) -> u32 {
        // SAFETY: as the caller promises.
        unsafe { *row.add(place) }
    }
}

/// Slot `c + 1` is column `c`. Negative zero gets the key just below that of zero. No threshold has
/// that key, so both zeros go the same way.
impl Cell for f32 {
    #[inline(always)]
    unsafe fn key(row: *const Self, place: usize) -> u32 {
        // The row has no slot 0, so a leaf reads the bits whose key is 0.
        static LEAST: u32 = u32::MAX;
        let column = row.cast::<u32>().wrapping_add(place).wrapping_sub(1);
        // SAFETY: as the caller promises.
        key_of_bits(unsafe { *select_unpredictable(place == 0, &raw const LEAST, column) })
    }
}

/// As for `f32`.
impl Cell for f64 {
    #[inline(always)]
    unsafe fn key(row: *const Self, place: usize) -> u32 {
        // SAFETY: as the caller promises. A leaf reads column 0, and ignores it.
        let value = unsafe { *row.add(place.saturating_sub(1)) };
        select_unpredictable(place == 0, 0, key_of_bits((value as f32).to_bits()))
    }
}

/// What a step reads besides the nodes.
#[derive(Clone, Copy)]
pub(super) struct Stepper<'a, C> {
    cells: &'a [C],
    mask: u64,
    bits: u32,
    spacing: u32,
}

impl<'a, C: Cell> Stepper<'a, C> {
    /// `cells` and `spacing` are those of `keys`. Given apart, the spacing can be a constant.
    #[inline(always)]
    pub fn new(keys: &Keys, cells: &'a [C], spacing: u32) -> Self {
        assert_eq!(spacing, keys.spacing());
        let bits = Slots::new(keys.n_features()).bits;
        Self { cells, mask: keys.mask() << spacing, bits, spacing }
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
        // stays put, as slot 0 reads as 0 in every lane, even past the block's last row.
        unsafe {
            let rows = rows.map(|row| self.cells.as_ptr().add(row));
            for _ in 0..steps {
                seq_macro::seq!(LANE in 0..16 {
                    let (key, place, offset) = self.read(node_at::<L>(nodes[LANE]));
                    let goes_right = C::key(rows[LANE], place as usize) > key;
                    nodes[LANE] = nodes[LANE] + offset as usize + usize::from(goes_right);
                });
            }
        }
        nodes
    }

    /// A node's key, the place of its slot in a row, and the offset to its left child.
    ///
    /// # Safety
    /// `node` must point to a live node.
    #[inline(always)]
    unsafe fn read<L: Link>(self, node: *const Node<L>) -> (u32, u64, u64) {
        if size_of::<Node<L>>() == size_of::<u64>() && cfg!(target_endian = "little") {
            // Reading the node as one word saves two of a step's eight instructions. The bits that
            // the rotation brings round are outside the mask.
            // SAFETY: such a node is an aligned key and link, in that order, without padding.
            let word = unsafe { *node.cast::<u64>() };
            let place = word.rotate_right(32 - self.spacing) & self.mask;
            // If slots take a whole link, the tree is a single leaf, and its top bit is 0 too.
            (word as u32, place, word >> (32 + self.bits).min(63))
        } else {
            // SAFETY: as the caller promises.
            let Node { key, link, .. } = unsafe { *node };
            (key, link.into() << self.spacing & self.mask, link.into() >> self.bits)
        }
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
