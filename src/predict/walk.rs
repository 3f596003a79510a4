//! Many walks from root to leaf at once, without a branch that depends on the data.
//!
//! A step reads a node and then the key that the node names, so a single walk would spend most of
//! its time waiting for memory. Here a group of walks is interleaved, as in VPred (Asadi, Lin and
//! de Vries, 2014), so that their waits overlap.
//!
//! In each *pass*, every walk takes a few steps. Those that have not reached a leaf are then moved
//! together for the next pass. A walk is any pair of a tree and a row, so one kernel serves a
//! million rows or a single one.

use std::ops::Range;
use std::sync::Arc;

use super::crown;
use super::keys::{InPlace, Keys, TILE, TILE_SPACING};
use super::step::{Cell, LANES, Stepper, node_at, position, root};
use crate::model::Tree;
use crate::model::nodes::{Link, Node, Nodes};
use crate::simd::dispatch;

/// The steps in a pass, after which the walks that have reached a leaf give up their lanes.
const STEPS_PER_PASS: u32 = 4;

/// What to report of the leaf that a walk reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LeafReport {
    /// Its entry in the tree's table.
    Payload,
    /// Its place among the tree's nodes.
    Node,
}

#[derive(Clone, Copy, Default)]
struct RowWalk {
    /// The [`position`] of its node.
    node: usize,
    /// [`Self::row`] in the low half and [`Self::place`] in the high one, so that both are moved at
    /// once.
    ends: u64,
}

impl RowWalk {
    #[inline(always)]
    fn new(node: usize, row: u32, place: u32) -> Self {
        Self { node, ends: u64::from(place) << 32 | u64::from(row) }
    }

    /// Where the row's keys start.
    #[inline(always)]
    fn row(self) -> usize {
        self.ends as u32 as usize
    }

    /// Where the result goes.
    #[inline(always)]
    fn place(self) -> usize {
        (self.ends >> 32) as usize
    }
}

/// Neighbouring trees with one kind of link, which one kernel can therefore walk.
#[derive(Clone, Copy)]
struct WalkRun<'a> {
    trees: &'a [Arc<Tree>],
    /// How many trees of the call come before them.
    first: usize,
    /// The walks in each tree.
    len: usize,
}

/// Where the walks of a [`WalkRun`] start from.
#[derive(Clone, Copy)]
enum WalkStart {
    /// They have passed the crowns. Each walk's entry of [`Walker::results`] holds its open exits,
    /// and the rows start at this tile.
    Exits { first_tile: usize },
    /// The first `live` of [`Walker::walks`] are set up, and take `steps` in their first pass.
    Listed { live: usize, steps: u32 },
}

/// Buffers that serve one walk after another.
#[derive(Default)]
pub(super) struct Walker {
    walks: Vec<RowWalk>,
    results: Vec<u32>,
    /// By row of the block and tree of the forest, the node to start from. Empty for the roots.
    pub head_starts: Vec<u32>,
}

impl Walker {
    /// Sends `rows` of the block down the `chosen` trees, and returns the results tree by tree.
    pub fn walk(
        &mut self,
        forest: &[Arc<Tree>],
        chosen: Range<usize>,
        keys: &Keys,
        rows: impl ExactSizeIterator<Item = u32> + Clone,
        report: LeafReport,
    ) -> &[u32] {
        assert!(rows.clone().max().is_none_or(|last| (last as usize) < keys.n_rows()));
        let has_head_starts = !self.head_starts.is_empty();
        self.finish_runs(&forest[chosen.clone()], keys, rows.len(), report, |walker, run| {
            let mut steps = 0;
            for (index, tree) in run.trees.iter().enumerate() {
                assert_eq!(tree.n_features(), keys.n_features());
                let (node, walks) = (root(tree), &mut walker.walks[index * run.len..][..run.len]);
                let places = ((run.first + index) * run.len) as u32..;
                for ((walk, row), place) in walks.iter_mut().zip(rows.clone()).zip(places) {
                    *walk = RowWalk::new(node, keys.start(row), place);
                }
                if has_head_starts {
                    let head_starts = &walker.head_starts[chosen.start + run.first + index..];
                    for (walk, row) in walks.iter_mut().zip(rows.clone()) {
                        let start = head_starts[row as usize * forest.len()] as usize;
                        assert!(start < tree.n_nodes());
                        walk.node += start;
                    }
                }
                steps += tree.usual_depth() as usize;
            }
            let steps = if has_head_starts {
                STEPS_PER_PASS
            } else {
                steps.div_ceil(run.trees.len()) as u32
            };
            WalkStart::Listed { live: run.trees.len() * run.len, steps }
        })
    }

    /// As [`Self::walk`], for every lane of some `tiles` of a block that [`Keys::is_tiled`].
    pub fn walk_tiles(
        &mut self,
        trees: &[Arc<Tree>],
        keys: &Keys,
        tiles: Range<usize>,
        report: LeafReport,
    ) -> &[u32] {
        assert!(keys.is_tiled() && tiles.end <= keys.n_rows().div_ceil(TILE));
        self.finish_runs(trees, keys, tiles.len() * TILE, report, |walker, run| {
            let exits = walker.results[run.first * run.len..].as_chunks_mut().0;
            dispatch!(keys.simd, simd => {
                for (tree, exits) in run.trees.iter().zip(exits.chunks_mut(tiles.len())) {
                    assert_eq!(tree.n_features(), keys.n_features());
                    crown::pass(simd, &tree.crown().gates, keys, tiles.start, exits);
                }
            });
            WalkStart::Exits { first_tile: tiles.start }
        })
    }

    /// Lets `start` set up `len` walks in each tree, run by run, and takes them to their leaves.
    #[inline(always)]
    fn finish_runs(
        &mut self,
        trees: &[Arc<Tree>],
        keys: &Keys,
        len: usize,
        report: LeafReport,
        start: impl Fn(&mut Self, WalkRun) -> WalkStart,
    ) -> &[u32] {
        let total = trees.len() * len;
        assert!(total < u32::MAX as usize);
        self.results.resize(total + 1, 0);
        self.walks.resize(self.walks.len().max(total + LANES), RowWalk::default());
        let is_wide = |tree: &Tree| matches!(tree.nodes(), Nodes::Wide(_));
        let mut first = 0;
        for trees in trees.chunk_by(|a, b| is_wide(a) == is_wide(b)) {
            let run = WalkRun { trees, first, len };
            let start = start(self, run);
            // SAFETY: the trees are borrowed, and have this kind of link. Both callers check their
            // features, and start walks in them with rows of the block and places below `total`.
            unsafe {
                match (is_wide(&trees[0]), report) {
                    (false, LeafReport::Payload) => {
                        self.finish::<u32>(keys, run, start, |_, key| key)
                    }
                    (true, LeafReport::Payload) => {
                        self.finish::<u64>(keys, run, start, |_, key| key)
                    }
                    (false, LeafReport::Node) => {
                        self.finish::<u32>(keys, run, start, |at, _| at as u32)
                    }
                    (true, LeafReport::Node) => {
                        self.finish::<u64>(keys, run, start, |at, _| at as u32)
                    }
                }
            }
            first += trees.len();
        }
        if report == LeafReport::Node {
            for (tree, results) in trees.iter().zip(self.results.chunks_mut(len.max(1))) {
                let root = root(tree) as u32;
                results.iter_mut().for_each(|result| *result = result.wrapping_sub(root));
            }
        }
        &self.results[..total]
    }

    /// Takes all walks to their leaves, and stores what `read` makes of their positions and keys.
    ///
    /// # Safety
    /// The run's trees must have `Node<L>` and the features of `keys`. Each walk must be in such a
    /// tree and in a lane of `keys`, with a place in `results`.
    unsafe fn finish<L: Link>(
        &mut self,
        keys: &Keys,
        run: WalkRun,
        start: WalkStart,
        read: impl Fn(usize, u32) -> u32 + Copy,
    ) {
        let (live, steps) = match start {
            WalkStart::Listed { live, steps } => (live, steps),
            WalkStart::Exits { first_tile } => {
                let live = keys.simd.scalar(
                    #[inline(always)]
                    // SAFETY: as the caller promises.
                    || unsafe { self.leave_crowns::<L>(keys, run, first_tile, read) },
                );
                (live, STEPS_PER_PASS)
            }
        };
        macro_rules! follow {
            ($cells:expr, $spacing:expr) => {
                keys.simd.scalar(
                    #[inline(always)]
                    // SAFETY: as the caller promises.
                    || unsafe {
                        self.follow::<L>(Stepper::new(keys, $cells, $spacing), live, steps, read)
                    },
                )
            };
        }
        // The usual spacings are constants, which removes a shift from every step.
        match (keys.in_place(), keys.spacing()) {
            (Some(InPlace::Single(values)), _) => follow!(values, 0),
            (Some(InPlace::Double(values)), _) => follow!(values, 0),
            (None, 0) => follow!(keys.all(), 0),
            (None, TILE_SPACING) => follow!(keys.all(), TILE_SPACING),
            (None, spacing) => follow!(keys.all(), spacing),
        }
    }

    /// Takes each tile's rows the usual number of steps down from their exits. Many reach a leaf by
    /// then, and never need an entry in [`Self::walks`]. Lists the others there, and returns their
    /// number.
    ///
    /// # Safety
    /// As [`Self::finish`], from [`WalkStart::Exits`].
    #[inline(always)]
    unsafe fn leave_crowns<L: Link>(
        &mut self,
        keys: &Keys,
        run: WalkRun,
        first_tile: usize,
        read: impl Fn(usize, u32) -> u32,
    ) -> usize {
        let (stepper, mut listed) = (Stepper::new(keys, keys.all(), TILE_SPACING), 0);
        for (tree, index) in run.trees.iter().zip(run.first..) {
            let (root, crown) = (root(tree), tree.crown());
            // SAFETY: no gate closes the last exit.
            let exit = |open: u32| unsafe {
                root + *crown.exits.get_unchecked(open.trailing_zeros() as usize) as usize
            };
            // SAFETY: exits are nodes of the tree, and steps stay in it.
            let node = |at: usize| unsafe { *node_at::<L>(at) };
            let results = &mut self.results[index * run.len..][..run.len];
            if crown.most_steps == 0 {
                results
                    .iter_mut()
                    .for_each(|open| *open = read(exit(*open), node(exit(*open)).key));
                continue;
            }
            // Walking on to the deepest leaf is cheaper than another pass, if it is near.
            let all_end = crown.most_steps <= crown.usual_steps + STEPS_PER_PASS / 2;
            let steps = if all_end { crown.most_steps } else { crown.usual_steps };
            for (tile, results) in results.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                let row = keys.start(((first_tile + tile) * TILE) as u32);
                let rows = std::array::from_fn(|lane| row as usize + lane);
                let exits = std::array::from_fn(|lane| exit(results[lane]));
                // SAFETY: as the caller promises.
                let nodes = unsafe { stepper.advance::<L>(exits, rows, steps) };
                for (result, at) in results.iter_mut().zip(nodes) {
                    *result = read(at, node(at).key);
                }
                if !all_end {
                    let (walks, mut kept) = (&mut self.walks[listed..][..LANES], 0);
                    let first = (index * run.len + tile * TILE) as u32;
                    let [start, step] =
                        [(row, first), (1, 1)].map(|(a, b)| RowWalk::new(0, a, b).ends);
                    for (lane, &at) in (0..).zip(&nodes) {
                        walks[kept % LANES] = RowWalk { node: at, ends: start + lane * step };
                        kept += usize::from(node(at).link.into() != 0);
                    }
                    listed += kept;
                }
            }
        }
        listed
    }

    /// Finishes the `live` listed walks, which take `steps` in their first pass.
    ///
    /// # Safety
    /// As [`Self::finish`].
    #[inline(always)]
    unsafe fn follow<L: Link>(
        &mut self,
        stepper: Stepper<impl Cell>,
        mut live: usize,
        mut steps: u32,
        read: impl Fn(usize, u32) -> u32,
    ) {
        // Lanes without a walk write to the one result that belongs to no tree.
        let spare = self.results.len() as u32 - 1;
        let idle = RowWalk::new(position(L::IDLE), 0, spare);
        let (walks, results) = (self.walks.as_mut_slice(), self.results.as_mut_slice());
        while live > 0 {
            walks[live..live.next_multiple_of(LANES)].fill(idle);
            let mut kept = 0;
            for first in (0..live).step_by(LANES) {
                // SAFETY: as the caller promises. `kept` never passes the walk being read.
                unsafe {
                    let group = walks.get_unchecked(first..first + LANES);
                    let nodes = std::array::from_fn(|lane| group[lane].node);
                    let rows = std::array::from_fn(|lane| group[lane].row());
                    for (lane, at) in
                        stepper.advance::<L>(nodes, rows, steps).into_iter().enumerate()
                    {
                        let walk = RowWalk { node: at, ..*walks.get_unchecked(first + lane) };
                        let Node { key, link, .. } = *node_at::<L>(at);
                        *results.get_unchecked_mut(walk.place()) = read(at, key);
                        *walks.get_unchecked_mut(kept) = walk;
                        kept += usize::from(link.into() != 0);
                    }
                }
            }
            (live, steps) = (kept, STEPS_PER_PASS);
        }
    }
}
