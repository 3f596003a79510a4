//! Many walks from root to leaf at once, without a branch that depends on the data.
//!
//! A step is two dependent loads, so a lone walk would mostly wait. Here a group of walks takes
//! a few steps together, and those that have not arrived are packed for the next pass. A walk
//! is any pair of tree and row, so one kernel serves a million rows and a single one.

use std::sync::Arc;

use super::keys::Keys;
use crate::model::Tree;
use crate::model::nodes::{Link, Node, Nodes, Slots};

const LANES: usize = 8;
const STEPS_PER_PASS: u32 = 4;

/// What to report of the leaf that a walk reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Report {
    /// Its entry in the tree's table.
    Payload,
    /// Its place among the tree's nodes.
    Node,
}

#[derive(Clone, Copy)]
struct Walk {
    node: *const (),
    /// Where the row's keys start.
    row: u32,
    /// Where the result goes.
    place: u32,
}

/// Buffers that serve one walk after another.
#[derive(Default)]
pub(crate) struct Walker {
    walks: Vec<Walk>,
    results: Vec<u32>,
}

impl Walker {
    /// Sends `rows` of the block down each of `trees`, and returns the results tree by tree.
    pub fn walk(
        &mut self,
        trees: &[Arc<Tree>],
        keys: &Keys,
        rows: impl ExactSizeIterator<Item = u32> + Clone,
        report: Report,
    ) -> &[u32] {
        let (n_rows, stride) = (rows.len(), keys.stride() as u32);
        let total = trees.len() * n_rows;
        assert!(total < u32::MAX as usize);
        assert!(rows.clone().max().is_none_or(|last| (last as usize) < keys.n_rows()));
        self.results.resize(total + 1, 0);
        let is_wide = |tree: &Tree| matches!(tree.nodes(), Nodes::Wide(_));
        let mut place = 0;
        for run in trees.chunk_by(|a, b| is_wide(a) == is_wide(b)) {
            self.walks.clear();
            self.walks.reserve(run.len() * n_rows + LANES);
            for tree in run {
                assert_eq!(tree.n_features(), keys.n_features());
                let node = root(tree).0;
                let start = |(row, place)| Walk { node, row: row * stride, place };
                self.walks.extend(rows.clone().zip(place..place + n_rows as u32).map(start));
                place += n_rows as u32;
            }
            let steps = run.iter().map(|tree| tree.usual_depth() as usize).sum::<usize>();
            let steps = steps.div_ceil(run.len()) as u32;
            // SAFETY: each walk is at the root of a borrowed tree with this kind of link and the
            // block's features, and has a row of the block and a place below `total`.
            unsafe {
                match (is_wide(&run[0]), report) {
                    (false, Report::Payload) => self.finish::<u32>(keys, steps, |node| node.key),
                    (true, Report::Payload) => self.finish::<u64>(keys, steps, |node| node.key),
                    (false, Report::Node) => self.finish::<u32>(keys, steps, position),
                    (true, Report::Node) => self.finish::<u64>(keys, steps, position),
                }
            }
        }
        if report == Report::Node {
            for (tree, results) in trees.iter().zip(self.results.chunks_mut(n_rows.max(1))) {
                let root = root(tree).1;
                results.iter_mut().for_each(|result| *result = result.wrapping_sub(root));
            }
        }
        &self.results[..total]
    }

    /// Takes all walks to their leaves.
    ///
    /// # Safety
    /// Each walk must be at a `Node<L>` of a live tree that has the features of `keys`, with the
    /// start of one of its rows and a place in `results`.
    #[inline(never)]
    unsafe fn finish<L: Link>(
        &mut self,
        keys: &Keys,
        mut steps: u32,
        read: impl Fn(&Node<L>) -> u32,
    ) {
        let (all, mask, bits) = (keys.all(), keys.mask(), Slots::new(keys.n_features()).bits);
        let spare = self.results.len() as u32 - 1;
        let idle = Walk { node: std::ptr::from_ref(L::IDLE).cast(), row: 0, place: spare };
        let mut live = self.walks.len();
        self.walks.resize(live.next_multiple_of(LANES), idle);
        let (walks, results) = (self.walks.as_mut_slice(), self.results.as_mut_slice());
        while live > 0 {
            walks[live..live.next_multiple_of(LANES)].fill(idle);
            let mut kept = 0;
            for first in (0..live).step_by(LANES) {
                // SAFETY: `Tree::new` has checked that children lie in their tree and columns
                // among its features, and `Keys` has every slot that `mask` lets through. A leaf
                // stays put, as no key is below slot 0's. `kept` never passes the walk being read.
                unsafe {
                    let group = walks.get_unchecked(first..first + LANES);
                    let mut nodes: [*const Node<L>; LANES] =
                        std::array::from_fn(|lane| group[lane].node.cast());
                    for _ in 0..steps {
                        for (node, walk) in nodes.iter_mut().zip(group) {
                            let link: u64 = (**node).link.into();
                            let key =
                                *all.get_unchecked(walk.row as usize + (link & mask) as usize);
                            *node =
                                node.add((link >> bits) as usize + usize::from(key > (**node).key));
                        }
                    }
                    for (lane, node) in nodes.into_iter().enumerate() {
                        let walk = Walk { node: node.cast(), ..*walks.get_unchecked(first + lane) };
                        *results.get_unchecked_mut(walk.place as usize) = read(&*node);
                        *walks.get_unchecked_mut(kept) = walk;
                        kept += usize::from((*node).link.into() != 0);
                    }
                }
            }
            (live, steps) = (kept, STEPS_PER_PASS);
        }
    }
}

/// A node's address in units of nodes, modulo 2^32.
fn position<L>(node: &Node<L>) -> u32 {
    (std::ptr::from_ref(node).addr() / size_of::<Node<L>>()) as u32
}

/// The first node of a tree, and its [`position`].
fn root(tree: &Tree) -> (*const (), u32) {
    match tree.nodes() {
        Nodes::Narrow(nodes) => (nodes.as_ptr().cast(), position(&nodes[0])),
        Nodes::Wide(nodes) => (nodes.as_ptr().cast(), position(&nodes[0])),
    }
}
