//! Many walks from root to leaf at once, without a branch that depends on the data.
//!
//! A step is two dependent loads, so a lone walk would mostly wait. Here a group of walks takes
//! a few steps together, and those that have not arrived are packed for the next pass. A walk
//! is any pair of tree and row, so one kernel serves a million rows and a single one.

use std::sync::Arc;

use super::keys::Keys;
use crate::model::Tree;
use crate::model::nodes::{Link, Node, Nodes, Slots};
use crate::model::table::Table;

/// Enough to hide the latency of a step; the compiler does not unroll more.
const LANES: usize = 16;
const STEPS_PER_PASS: u32 = 4;
/// About how many nodes share the cache lines that one walk is the first to read.
const NODES_PER_WALK: usize = 32;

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
    /// The [`position`] of its node.
    node: usize,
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
    /// Where each row of the block starts in each tree of the forest; empty for at the roots.
    pub head_starts: Vec<u32>,
}

impl Walker {
    /// Sends `rows` of the block down each of `trees`, and returns the results tree by tree.
    /// `first_tree` is their place in the forest.
    pub fn walk(
        &mut self,
        (first_tree, trees): (usize, &[Arc<Tree>]),
        keys: &Keys,
        rows: impl ExactSizeIterator<Item = u32> + DoubleEndedIterator + Clone,
        report: Report,
    ) -> &[u32] {
        let (n_rows, stride) = (rows.len(), keys.stride() as u32);
        let total = trees.len() * n_rows;
        assert!(total < u32::MAX as usize);
        assert!(rows.clone().max().is_none_or(|last| (last as usize) < keys.n_rows()));
        self.results.resize(total + 1, 0);
        let is_wide = |tree: &Tree| matches!(tree.nodes(), Nodes::Wide(_));
        let (mut place, mut index) = (0, first_tree);
        let forest_len = self.head_starts.len() / keys.n_rows().max(1);
        for run in trees.chunk_by(|a, b| is_wide(a) == is_wide(b)) {
            self.walks.clear();
            self.walks.reserve(run.len() * n_rows + LANES);
            for tree in run {
                assert_eq!(tree.n_features(), keys.n_features());
                let node = root(tree);
                let start = |(row, place)| Walk { node, row: row * stride, place };
                self.walks.extend(rows.clone().zip(place..place + n_rows as u32).map(start));
                if forest_len > 0 {
                    for (walk, row) in self.walks.iter_mut().rev().zip(rows.clone().rev()) {
                        let start = self.head_starts[row as usize * forest_len + index] as usize;
                        assert!(start < tree.n_nodes());
                        walk.node += start;
                    }
                }
                (place, index) = (place + n_rows as u32, index + 1);
            }
            let steps = run.iter().map(|tree| tree.usual_depth() as usize).sum::<usize>();
            let steps =
                if forest_len > 0 { STEPS_PER_PASS } else { steps.div_ceil(run.len()) as u32 };
            // SAFETY: each walk is at a node of a borrowed tree with this kind of link and the
            // block's features, and has a row of the block and a place below `total`.
            unsafe {
                match (is_wide(&run[0]), report) {
                    (false, Report::Payload) => self.finish::<u32>(keys, steps, |_, key| key),
                    (true, Report::Payload) => self.finish::<u64>(keys, steps, |_, key| key),
                    (false, Report::Node) => self.finish::<u32>(keys, steps, |at, _| at as u32),
                    (true, Report::Node) => self.finish::<u64>(keys, steps, |at, _| at as u32),
                }
            }
        }
        if report == Report::Node {
            for (tree, results) in trees.iter().zip(self.results.chunks_mut(n_rows.max(1))) {
                let root = root(tree) as u32;
                results.iter_mut().for_each(|result| *result = result.wrapping_sub(root));
            }
        }
        &self.results[..total]
    }

    /// Takes all walks to their leaves, and stores what `read` makes of their positions and keys.
    ///
    /// # Safety
    /// Each walk must be at a `Node<L>` of a live tree that has the features of `keys`, with the
    /// start of one of its rows and a place in `results`.
    unsafe fn finish<L: Link>(
        &mut self,
        keys: &Keys,
        steps: u32,
        read: impl Fn(usize, u32) -> u32,
    ) {
        // SAFETY: as the caller promises. Dense rows get a kernel without the shift.
        unsafe {
            match keys.spacing() {
                0 => self.finish_spaced::<L>(keys, steps, read, |slot| slot),
                spacing => self.finish_spaced::<L>(keys, steps, read, move |slot| slot << spacing),
            }
        }
    }

    /// # Safety
    /// As [`Self::finish`]; `place` must give a slot's distance from the start of its row.
    #[inline(never)]
    unsafe fn finish_spaced<L: Link>(
        &mut self,
        keys: &Keys,
        mut steps: u32,
        read: impl Fn(usize, u32) -> u32,
        place: impl Fn(usize) -> usize,
    ) {
        let (all, mask, bits) = (keys.all(), keys.mask(), Slots::new(keys.n_features()).bits);
        let spare = self.results.len() as u32 - 1;
        let idle = Walk { node: position(L::IDLE), row: 0, place: spare };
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
                    let mut nodes: [usize; LANES] = std::array::from_fn(|lane| group[lane].node);
                    let rows: [*const u32; LANES] =
                        std::array::from_fn(|lane| all.as_ptr().add(group[lane].row as usize));
                    for _ in 0..steps {
                        for (at, row) in nodes.iter_mut().zip(rows) {
                            let node = &*node_at::<L>(*at);
                            let link: u64 = node.link.into();
                            let key = *row.add(place((link & mask) as usize));
                            *at = *at + (link >> bits) as usize + usize::from(key > node.key);
                        }
                    }
                    for (lane, at) in nodes.into_iter().enumerate() {
                        let walk = Walk { node: at, ..*walks.get_unchecked(first + lane) };
                        let Node { key, link, .. } = *node_at::<L>(at);
                        *results.get_unchecked_mut(walk.place as usize) = read(at, key);
                        *walks.get_unchecked_mut(kept) = walk;
                        kept += usize::from(link.into() != 0);
                    }
                }
            }
            (live, steps) = (kept, STEPS_PER_PASS);
        }
    }
}

/// A node's address in units of nodes. A step adds to it directly, so walks in different
/// trees need no register for a base.
fn position<L: Link>(node: *const Node<L>) -> usize {
    const { assert!(size_of::<Node<L>>() == align_of::<Node<L>>()) };
    node.expose_provenance() / size_of::<Node<L>>()
}

#[inline(always)]
fn node_at<L: Link>(position: usize) -> *const Node<L> {
    std::ptr::with_exposed_provenance(position * size_of::<Node<L>>())
}

fn root(tree: &Tree) -> usize {
    match tree.nodes() {
        Nodes::Narrow(nodes) => position(nodes.as_ptr()),
        Nodes::Wide(nodes) => position(nodes.as_ptr()),
    }
}

/// Reads a tree in order if `n_rows` walks will visit most of it. Memory delivers it several
/// times faster that way than in the order of the walks.
pub(super) fn preload(tree: &Tree, n_rows: usize) {
    fn touch<T: Copy>(items: &[T]) {
        const CACHE_LINE: usize = 64;
        for &item in items.iter().step_by(CACHE_LINE / size_of::<T>()) {
            std::hint::black_box(item);
        }
    }
    if tree.n_nodes() / NODES_PER_WALK <= n_rows && tree.n_nodes() > NODES_PER_WALK {
        match tree.nodes() {
            Nodes::Narrow(nodes) => touch(nodes),
            Nodes::Wide(nodes) => touch(nodes),
        }
        if let Table::Dense(numbers) = tree.table()
            && numbers.len() <= 2 * tree.n_nodes()
        {
            touch(numbers);
        }
    }
}
