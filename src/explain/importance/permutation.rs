//! Permutation importance (Breiman, 2001): how much a tree's out-of-bag error rises when a group of
//! features is shuffled.
//!
//! No column is really shuffled. A shuffle changes nothing for a row until a split on its path
//! tests the group. There the row is given a *donor*: a random row whose values it takes for that
//! group. Only if those values send it off its path is it walked again, and only from that split.

use std::hint::select_unpredictable;

use super::OobTable;
use super::errors::LeafErrors;
use super::routes::{DenseTester, ReachedSplit, Routes, RowStore, SplitTester, with_tester};
use crate::hash::{mix, placed};
use crate::memory::{with_capacity, zeroed};
use crate::model::{Draft, DraftNode};
use crate::simd::opaque_mask;
use crate::strategy::LeafLayout;
use crate::{Job, Result};

/// The kernel starts once this many walks wait. Twice as many fit the first-level cache.
const BATCH: usize = 512;
/// Walks that step together, so that none waits for its own loads.
const LANES: usize = 8;
const STEPS_PER_PASS: usize = 4;

#[derive(Clone, Copy, Default)]
struct ShuffledWalk {
    node: u32,
    row: u32,
    donor: u32,
}

/// A split, or a leaf that leads to itself.
#[derive(Clone, Copy)]
struct LoopedNode {
    test: DraftNode,
    group: u32,
}

/// Deals donors without replacement, by a partial Fisher-Yates shuffle. That is fair from any
/// starting order, so the deck need not be put back in order for the next group.
struct Donors {
    deck: Vec<u32>,
    dealt: usize,
    seed: u64,
    draws: usize,
}

impl Donors {
    fn new(rows: &[u32], tree_seed: u32) -> Self {
        let seed = mix(tree_seed.into());
        Self { deck: rows.to_vec(), dealt: 0, seed, draws: 0 }
    }

    /// The next `count` donors.
    fn deal(&mut self, count: usize) -> &[u32] {
        let (rest, seed, draws) = (&mut self.deck[self.dealt..], self.seed, self.draws);
        for place in 0..count {
            let choices = (rest.len() - place) as u128;
            let offset = (u128::from(placed(draws + place, seed)) * choices) >> 64;
            rest.swap(place, place + offset as usize);
        }
        (self.dealt, self.draws) = (self.dealt + count, draws + count);
        &rest[..count]
    }
}

/// Where a shuffle sends a row, if that is off its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeafChange {
    /// The group of features that was shuffled.
    pub group: u32,
    /// The row.
    pub row: u32,
    /// The summary of the leaf that it reaches.
    pub summary: u32,
}

/// The total rise in loss for each group that the tree tests.
pub(super) fn rises(
    job: &Job,
    oob: &OobTable,
    seed: u32,
    store: &RowStore,
    draft: &Draft,
    layout: &LeafLayout,
    routes: &Routes,
) -> Result<Vec<(u32, f64)>> {
    let (errors, outputs) = (LeafErrors::new(draft, layout)?, layout.outputs());
    let nodes = looped(&draft.nodes, &routes.node_groups);
    let loss = |row: u32, leaf: u32| {
        let y = &oob.y[row as usize * outputs..][..outputs];
        errors.of(nodes[leaf as usize].test.summary as usize, y)
    };
    let mut losses: Vec<f64> = zeroed(oob.x.n_rows())?;
    for leaf in &routes.leaves {
        routes
            .at(leaf.rows.clone())
            .iter()
            .for_each(|&row| losses[row as usize] = loss(row, leaf.node));
    }

    let rise = |_, &ShuffledWalk { node, row, .. }: &ShuffledWalk| {
        oob.weight(row) * (loss(row, node) - losses[row as usize])
    };
    let donors = Donors::new(oob.donors.unwrap_or(&routes.rows), seed);
    with_tester!(store, tester => shuffle(job, routes, &nodes, donors, tester, rise))
}

/// Every change of leaf in the shuffles of [`rises`], by rising group.
pub(super) fn moves(
    job: &Job,
    oob: &OobTable,
    seed: u32,
    store: &RowStore,
    draft: &Draft,
    routes: &Routes,
) -> Result<Vec<LeafChange>> {
    let nodes = looped(&draft.nodes, &routes.node_groups);
    let firsts = routes.splits.iter().filter(|split| split.first);
    let mut moves = with_capacity(firsts.map(|split| split.reached.rows.len()).sum())?;
    let note = |group, &ShuffledWalk { node, row, .. }: &ShuffledWalk| {
        moves.push(LeafChange { group, row, summary: nodes[node as usize].test.summary });
        0.0
    };
    let donors = Donors::new(oob.donors.unwrap_or(&routes.rows), seed);
    with_tester!(store, tester => shuffle(job, routes, &nodes, donors, tester, note))?;
    Ok(moves)
}

/// Shuffles each group in turn, and adds up the `rise` of the walks that end in another leaf.
fn shuffle(
    job: &Job,
    routes: &Routes,
    nodes: &[LoopedNode],
    mut donors: Donors,
    tester: impl SplitTester,
    mut rise: impl FnMut(u32, &ShuffledWalk) -> f64,
) -> Result<Vec<(u32, f64)>> {
    let (mut dealt, mut totals) = (routes.rows.clone(), Vec::new());
    let [mut walks, mut arrived] =
        [(); 2].map(|()| vec![ShuffledWalk::default(); 2 * BATCH + LANES]);
    for splits in routes.splits.chunk_by(|a, b| a.group == b.group) {
        let (group, mut total, mut len) = (splits[0].group, 0.0, 0);
        let mut finish = |walks: &mut [ShuffledWalk], len: usize| {
            arrive(nodes, group, (walks, len), &mut arrived, tester);
            for walk in &arrived[..len] {
                total += rise(group, walk);
            }
            job.check()
        };
        donors.dealt = 0;
        for ReachedSplit { reached, middle, first, .. } in splits {
            let (test, end) = (nodes[reached.node as usize].test, reached.rows.end as usize);
            let mut start = reached.rows.start as usize;
            if *first {
                dealt[start..end].copy_from_slice(donors.deal(end - start));
            }
            while start < end {
                let places = start..end.min(start + BATCH);
                let pairs = routes.rows[places.clone()].iter().zip(&mut dealt[places.clone()]);
                for ((&row, donor), place) in pairs.zip(start as u32..) {
                    let left = tester.sends_left(&test, tester.locate(*donor));
                    let turns = left != (place < *middle);
                    walks[len] =
                        ShuffledWalk { node: test.left + u32::from(!left), row, donor: *donor };
                    len += usize::from(turns);
                    // A row that has left its path must not be counted again at a lower split of
                    // the same group. As its own donor, it stays on the path there.
                    *donor = select_unpredictable(turns, row, *donor);
                }
                if len >= BATCH {
                    finish(&mut walks, std::mem::take(&mut len))?;
                }
                start = places.end;
            }
        }
        finish(&mut walks, len)?;
        totals.push((group, total));
    }
    Ok(totals)
}

/// The nodes, with each leaf changed into a split that sends every row back to itself. A walk can
/// then take a fixed number of steps without asking whether it has arrived.
fn looped(nodes: &[DraftNode], groups: &[u32]) -> Vec<LoopedNode> {
    let node = |(index, (&node, &group)): (u32, (&DraftNode, &u32))| {
        let (leaf, bits) = (opaque_mask(node.is_leaf()), node.threshold.to_bits());
        let test = DraftNode {
            left: node.left | index & leaf,
            threshold: f32::from_bits(bits & !leaf | f32::INFINITY.to_bits() & leaf),
            missing_left: node.is_leaf() | node.missing_left,
            ..node
        };
        LoopedNode { test, group }
    };
    (0..).zip(nodes.iter().zip(groups)).map(node).collect()
}

/// Takes `len` walks to their leaves and moves them to `arrived`. Both have room to spare.
/// No branch depends on the data.
#[inline(never)]
fn arrive(
    nodes: &[LoopedNode],
    shuffled: u32,
    (walks, mut len): (&mut [ShuffledWalk], usize),
    arrived: &mut [ShuffledWalk],
    tester: impl SplitTester,
) {
    let mut done = 0;
    while len > 0 {
        let (filler, padded, mut kept) = (walks[0], len.next_multiple_of(LANES), 0);
        walks[len..padded].fill(filler);
        for group in walks[..padded].as_chunks_mut::<LANES>().0 {
            let (mut ats, mut rows) = ([0; LANES], [[0; 2]; LANES]);
            for (lane, walk) in group.iter().enumerate() {
                (ats[lane], rows[lane]) =
                    (walk.node, [tester.locate(walk.row), tester.locate(walk.donor)]);
            }
            for _ in 0..STEPS_PER_PASS {
                for (at, rows) in ats.iter_mut().zip(&rows) {
                    let LoopedNode { test, group } = &nodes[*at as usize];
                    let row = select_unpredictable(*group == shuffled, rows[1], rows[0]);
                    *at = test.left + u32::from(!tester.sends_left(test, row));
                }
            }
            group.iter_mut().zip(ats).for_each(|(walk, at)| walk.node = at);
        }
        let all = &mut walks[..len];
        for place in 0..len {
            let walk = all[place];
            let is_leaf = nodes[walk.node as usize].test.left == walk.node;
            (all[kept], arrived[done]) = (walk, walk);
            kept += usize::from(!is_leaf);
            done += usize::from(is_leaf);
        }
        len = kept;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::sample::{Population, Sampler};

    /// A full tree of random tests, in which each leaf has its own summary.
    fn random_nodes(rng: &mut fastrand::Rng, splits: u32, columns: u32) -> Vec<DraftNode> {
        let mut nodes: Vec<_> = (0..=2 * splits).map(DraftNode::leaf).collect();
        for (node, index) in nodes.iter_mut().zip(0..splits) {
            (node.left, node.column) = (2 * index + 1, rng.u32(..columns));
            (node.threshold, node.missing_left) = (rng.f32(), rng.bool());
        }
        nodes
    }

    #[test]
    fn rows_end_where_a_plain_walk_with_the_same_donors_does() {
        let (job, mut rng, n_rows) = (Job::new(1), fastrand::Rng::with_seed(0), 5000);
        let groups = [0, 1, 1, 2, 3];
        for missing in [0.0, 0.2] {
            let cell = |_| if rng.f32() < missing { f32::NAN } else { rng.f32() };
            let values: Vec<f32> = (0..n_rows * 5).map(cell).collect();
            let (x, nodes) =
                (Matrix::from_rows(&values, 5).unwrap(), random_nodes(&mut rng, 700, 5));
            let sampler =
                Sampler::bootstrap(Population { n_rows, ..Default::default() }, &[n_rows]);
            let seen = sampler.unwrap().seen(&job, 0).unwrap();
            let oob = OobTable { x: &x, y: &[], weights: None, donors: None };
            let (store, mut routes) =
                (RowStore::new(&job, &x).unwrap(), Routes::new(n_rows, 4).unwrap());
            routes.trace(&job, &oob, &seen, &store, &nodes, &groups).unwrap();

            let leaf = |row: u32, donor: u32, group: u32| {
                let mut node = nodes[0];
                while !node.is_leaf() {
                    let from = if groups[node.column as usize] == group { donor } else { row };
                    let left = node.sends_left(x.get(from as usize, node.column as usize));
                    node = nodes[(node.left + u32::from(!left)) as usize];
                }
                node.summary
            };
            let rise =
                |node: u32, row| (f64::from(node) - f64::from(leaf(row, row, 0))) * f64::from(row);
            let (mut donors, mut expected) = (Donors::new(&routes.rows, 0), Vec::new());
            for group in 0..4 {
                let (mut total, mut used) = (0.0, vec![false; n_rows]);
                donors.dealt = 0;
                for split in
                    routes.splits.iter().filter(|split| split.first && split.group == group)
                {
                    let rows = routes.at(split.reached.rows.clone());
                    for (&row, &donor) in rows.iter().zip(donors.deal(rows.len())) {
                        assert!(!std::mem::replace(&mut used[donor as usize], true));
                        total += rise(leaf(row, donor, group), row);
                    }
                }
                expected.push((group, total));
            }
            let (nodes, donors) =
                (looped(&nodes, &routes.node_groups), Donors::new(&routes.rows, 0));
            let rise = |_, walk: &ShuffledWalk| rise(walk.node, walk.row);
            let found = with_tester!(&store, tester => {
                shuffle(&job, &routes, &nodes, donors, tester, rise)
            });
            assert_eq!(found.unwrap(), expected);
        }
    }
}
