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

#[derive(Clone, Copy, Default)]
struct Walk {
    /// The [`position`] of its node.
    node: usize,
    /// Where the row's keys start.
    row: u32,
    /// Where the result goes.
    place: u32,
}

/// Trees with one kind of link, and where their walks stand.
#[derive(Clone, Copy)]
struct Run<'a> {
    trees: &'a [Arc<Tree>],
    /// Where the first tree's results go.
    place: usize,
    /// How many of the rows, in whole groups, are yet to start from each root.
    fresh_rows: usize,
    /// How many walks are listed already, and how many steps they should take at first.
    listed: usize,
    steps: u32,
}

/// Buffers that serve one walk after another.
#[derive(Default)]
pub(crate) struct Walker {
    /// Where the keys of each row to be walked start.
    rows: Vec<u32>,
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
        rows: impl ExactSizeIterator<Item = u32> + Clone,
        report: Report,
    ) -> &[u32] {
        let (n_rows, stride) = (rows.len(), keys.stride() as u32);
        let total = trees.len() * n_rows;
        assert!(total < u32::MAX as usize);
        assert!(rows.clone().max().is_none_or(|last| (last as usize) < keys.n_rows()));
        self.results.resize(total + 1, 0);
        let is_wide = |tree: &Tree| matches!(tree.nodes(), Nodes::Wide(_));
        self.rows.clear();
        self.rows.extend(rows.clone().map(|row| row * stride));
        self.walks.resize(self.walks.len().max(total + LANES), Walk::default());
        let forest_len = self.head_starts.len() / keys.n_rows().max(1);
        let fresh_rows =
            if forest_len > 0 || keys.spacing() > 0 { 0 } else { n_rows / LANES * LANES };
        let mut index = 0;
        for trees in trees.chunk_by(|a, b| is_wide(a) == is_wide(b)) {
            let mut run = Run { trees, place: index * n_rows, fresh_rows, listed: 0, steps: 0 };
            for tree in trees {
                assert_eq!(tree.n_features(), keys.n_features());
                let (node, walks) =
                    (root(tree), &mut self.walks[run.listed..][..n_rows - fresh_rows]);
                let places = (index * n_rows + fresh_rows) as u32..;
                for ((walk, &row), place) in
                    walks.iter_mut().zip(&self.rows[fresh_rows..]).zip(places)
                {
                    *walk = Walk { node, row, place };
                }
                if forest_len > 0 {
                    for (walk, row) in walks.iter_mut().zip(rows.clone()) {
                        let start =
                            self.head_starts[row as usize * forest_len + first_tree + index];
                        assert!((start as usize) < tree.n_nodes());
                        walk.node += start as usize;
                    }
                }
                run.listed += walks.len();
                run.steps = run.steps.saturating_add(tree.usual_depth());
                index += 1;
            }
            let at_roots = forest_len == 0 && fresh_rows == 0;
            run.steps =
                if at_roots { run.steps.div_ceil(trees.len() as u32) } else { STEPS_PER_PASS };
            // SAFETY: the trees are borrowed, and have this kind of link and the block's features.
            // Each listed walk is in one of them, with a row of the block and a place below `total`.
            unsafe {
                match (is_wide(&trees[0]), report) {
                    (false, Report::Payload) => self.finish::<u32>(keys, run, |_, key| key),
                    (true, Report::Payload) => self.finish::<u64>(keys, run, |_, key| key),
                    (false, Report::Node) => self.finish::<u32>(keys, run, |at, _| at as u32),
                    (true, Report::Node) => self.finish::<u64>(keys, run, |at, _| at as u32),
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
    /// The run's trees must have `Node<L>` and the features of `keys`, and `rows` must start rows
    /// of `keys`. Each listed walk must be in such a tree and row, with a place in `results`.
    unsafe fn finish<L: Link>(
        &mut self,
        keys: &Keys,
        run: Run,
        read: impl Fn(usize, u32) -> u32 + Copy,
    ) {
        // Dense rows get a kernel without the shift.
        if let spacing @ 1.. = keys.spacing() {
            // SAFETY: as the caller promises.
            return keys.simd.scalar(
                #[inline(always)]
                || unsafe { self.follow::<L>(keys, run, read, move |slot| slot << spacing) },
            );
        }
        // SAFETY: as the caller promises.
        let listed = keys.simd.scalar(
            #[inline(always)]
            || unsafe { self.start::<L>(keys, run, read) },
        );
        let run = Run { listed, ..run };
        // SAFETY: as the caller promises.
        keys.simd.scalar(
            #[inline(always)]
            || unsafe { self.follow::<L>(keys, run, read, |slot| slot) },
        );
    }

    /// Takes the fresh rows from each root to the tree's usual depth, which spares listing the
    /// many that end by then. Lists the others, and returns the number of listed walks.
    ///
    /// # Safety
    /// As [`Self::finish`], for keys without spacing.
    #[inline(always)]
    unsafe fn start<L: Link>(
        &mut self,
        keys: &Keys,
        run: Run,
        read: impl Fn(usize, u32) -> u32,
    ) -> usize {
        let (stepper, mut listed) = (Stepper::new(keys), run.listed);
        let groups = self.rows[..run.fresh_rows].as_chunks::<LANES>().0;
        for (index, tree) in run.trees.iter().enumerate().take_while(|_| !groups.is_empty()) {
            // Walking on to the deepest leaf is cheaper than another pass, if it is near.
            let all_end = tree.depth() as u32 <= tree.usual_depth() + STEPS_PER_PASS / 2;
            let steps = if all_end { tree.depth() as u32 } else { tree.usual_depth() };
            let (root, first) = (root(tree), run.place + index * self.rows.len());
            let results = self.results[first..].as_chunks_mut::<LANES>().0;
            for ((rows, results), first) in
                groups.iter().zip(results).zip((first as u32..).step_by(LANES))
            {
                // SAFETY: as the caller promises.
                let nodes =
                    unsafe { stepper.advance::<L>([root; LANES], *rows, steps, |slot| slot) };
                // SAFETY: steps stay in the tree.
                let node = |lane: usize| unsafe { *node_at::<L>(nodes[lane]) };
                for (lane, result) in results.iter_mut().enumerate() {
                    *result = read(nodes[lane], node(lane).key);
                }
                if !all_end {
                    let (walks, mut kept) = (&mut self.walks[listed..][..LANES], 0);
                    for lane in 0..LANES {
                        let place = first + lane as u32;
                        walks[kept % LANES] = Walk { node: nodes[lane], row: rows[lane], place };
                        kept += usize::from(node(lane).link.into() != 0);
                    }
                    listed += kept;
                }
            }
        }
        listed
    }

    /// Finishes the listed walks.
    ///
    /// # Safety
    /// As [`Self::finish`]; `place` must give a slot's distance from the start of its row.
    #[inline(always)]
    unsafe fn follow<L: Link>(
        &mut self,
        keys: &Keys,
        Run { listed: mut live, mut steps, .. }: Run,
        read: impl Fn(usize, u32) -> u32,
        place: impl Fn(usize) -> usize + Copy,
    ) {
        let (stepper, spare) = (Stepper::new(keys), self.results.len() as u32 - 1);
        let idle = Walk { node: position(L::IDLE), row: 0, place: spare };
        let (walks, results) = (self.walks.as_mut_slice(), self.results.as_mut_slice());
        while live > 0 {
            walks[live..live.next_multiple_of(LANES)].fill(idle);
            let mut kept = 0;
            for first in (0..live).step_by(LANES) {
                // SAFETY: as the caller promises. `kept` never passes the walk being read.
                unsafe {
                    let group = walks.get_unchecked(first..first + LANES);
                    let nodes = std::array::from_fn(|lane| group[lane].node);
                    let rows = std::array::from_fn(|lane| group[lane].row);
                    for (lane, at) in
                        stepper.advance::<L>(nodes, rows, steps, place).into_iter().enumerate()
                    {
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

/// What a step reads besides the nodes.
#[derive(Clone, Copy)]
struct Stepper<'a> {
    keys: &'a [u32],
    mask: u64,
    bits: u32,
}

impl<'a> Stepper<'a> {
    #[inline(always)]
    fn new(keys: &'a Keys) -> Self {
        Self { keys: keys.all(), mask: keys.mask(), bits: Slots::new(keys.n_features()).bits }
    }

    /// Moves a group of walks down by `steps`.
    ///
    /// # Safety
    /// As [`Walker::follow`].
    #[inline(always)]
    unsafe fn advance<L: Link>(
        self,
        mut nodes: [usize; LANES],
        rows: [u32; LANES],
        steps: u32,
        place: impl Fn(usize) -> usize,
    ) -> [usize; LANES] {
        // SAFETY: `Tree::new` has checked that children lie in their tree and columns among its
        // features, and `Keys` has every slot that `mask` lets through. A leaf stays put, as no
        // key is below slot 0's.
        unsafe {
            let rows = rows.map(|row| self.keys.as_ptr().add(row as usize));
            for _ in 0..steps {
                for (at, row) in nodes.iter_mut().zip(rows) {
                    let node = &*node_at::<L>(*at);
                    let link: u64 = node.link.into();
                    let key = *row.add(place((link & self.mask) as usize));
                    *at = *at + (link >> self.bits) as usize + usize::from(key > node.key);
                }
            }
        }
        nodes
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
