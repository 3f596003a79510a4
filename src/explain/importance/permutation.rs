//! Breiman's permutation importance.
//!
//! Shuffling a group of features changes nothing for a row until its path first tests the group.
//! So only such rows walk again, from that split, and only they are dealt a donor of new values.

use super::Training;
use super::routes::{Dense, Routes, Rows, Tester, with_tester};
use crate::hash::{mix, placed};
use crate::memory::zeroed;
use crate::model::{Draft, DraftNode, Task};
use crate::predict::votes;
use crate::simd::opaque_mask;
use crate::{Job, Result};

/// Walks handed to the kernel at a time. They fit the first-level cache.
const BATCH: usize = 1024;
/// Walks that step together, so that none waits for its own loads.
const LANES: usize = 8;
const STEPS_PER_PASS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Walk {
    node: u32,
    row: u32,
    donor: u32,
}

/// A split, or a leaf that leads to itself.
#[derive(Clone, Copy)]
struct Node {
    test: DraftNode,
    group: u32,
}

/// Deals donors without replacement. Any order of the deck is as good a start as another.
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

    #[inline(always)]
    fn deal(&mut self) -> u32 {
        let rest = &mut self.deck[self.dealt..];
        let place = (u128::from(placed(self.draws, self.seed)) * rest.len() as u128) >> 64;
        rest.swap(0, place as usize);
        (self.dealt, self.draws) = (self.dealt + 1, self.draws + 1);
        rest[0]
    }
}

/// What each leaf predicts for each output: a value, or the code of the class that it votes for.
fn answers(draft: &Draft, task: &Task) -> Result<Vec<f64>> {
    let (values, outputs) = (&draft.summaries.values, task.outputs());
    let mut answers: Vec<f64> = zeroed(draft.summaries.rows.len() * outputs)?;
    let Task::Classification { classes } = task else {
        answers.copy_from_slice(&values.numbers);
        return Ok(answers);
    };
    for (summary, answers) in answers.chunks_mut(outputs).enumerate() {
        let (votes, mut start) = (votes(values.shares(summary), classes), 0);
        for ((answer, vote), count) in answers.iter_mut().zip(votes).zip(classes) {
            *answer = (vote as usize - start) as f64;
            start += count;
        }
    }
    Ok(answers)
}

/// The total rise in loss for each group that the tree tests.
pub(super) fn rises(
    job: &Job,
    training: &Training,
    seed: u32,
    table: &Rows,
    (draft, task): (&Draft, &Task),
    routes: &Routes,
) -> Result<Vec<(u32, f64)>> {
    let (answers, outputs) = (answers(draft, task)?, task.outputs());
    let nodes = looped(&draft.nodes, &routes.node_groups);
    // Different class codes are at least 1 apart, so a cap makes the squared error a count.
    let cap = if task.classes().is_empty() { f64::INFINITY } else { 1.0 };
    let loss = |row: u32, leaf: u32| {
        let (row, summary) = (row as usize, nodes[leaf as usize].test.summary as usize);
        let error = |y: f64, answer: f64| ((y - answer) * (y - answer)).min(cap);
        if outputs == 1 {
            return error(training.y[row], answers[summary]);
        }
        let pairs =
            training.y[row * outputs..][..outputs].iter().zip(&answers[summary * outputs..]);
        pairs.map(|(&y, &answer)| error(y, answer)).sum()
    };
    let mut losses: Vec<f64> = zeroed(training.x.n_rows())?;
    for leaf in &routes.leaves {
        routes
            .at(leaf.rows.clone())
            .iter()
            .for_each(|&row| losses[row as usize] = loss(row, leaf.node));
    }

    let (mut donors, mut totals) = (Donors::new(&routes.rows, seed), Vec::new());
    let (mut walks, mut arrived) = (Vec::new(), vec![Walk::default(); BATCH + 1]);
    for forks in routes.forks.chunk_by(|a, b| a.group == b.group) {
        let (group, mut total) = (forks[0].group, 0.0);
        let mut finish = |walks: &mut Vec<Walk>| {
            let arrived = &mut arrived[..walks.len() + 1];
            with_tester!(table, tester => arrive(&nodes, group, walks, arrived, tester));
            let rise = |&Walk { node, row, .. }| {
                training.weight(row) * (loss(row, node) - losses[row as usize])
            };
            total += arrived[..arrived.len() - 1].iter().map(rise).sum::<f64>();
            job.check()
        };
        donors.dealt = 0;
        for fork in forks.iter().filter(|fork| fork.first) {
            for &row in routes.at(fork.stop.rows.clone()) {
                walks.push(Walk { node: fork.stop.node, row, donor: donors.deal() });
                if walks.len() == BATCH {
                    finish(&mut walks)?;
                }
            }
        }
        finish(&mut walks)?;
        totals.push((group, total));
    }
    Ok(totals)
}

fn looped(nodes: &[DraftNode], groups: &[u32]) -> Vec<Node> {
    let node = |(index, (&node, &group)): (u32, (&DraftNode, &u32))| {
        let (leaf, bits) = (opaque_mask(node.is_leaf()), node.threshold.to_bits());
        let test = DraftNode {
            left: node.left | index & leaf,
            threshold: f32::from_bits(bits & !leaf | f32::INFINITY.to_bits() & leaf),
            missing_left: node.is_leaf() | node.missing_left,
            ..node
        };
        Node { test, group }
    };
    (0..).zip(nodes.iter().zip(groups)).map(node).collect()
}

/// Takes `walks` to their leaves and moves them to `arrived`, which has a place to spare.
/// No branch depends on the data.
#[inline(never)]
fn arrive(
    nodes: &[Node],
    shuffled: u32,
    walks: &mut Vec<Walk>,
    arrived: &mut [Walk],
    tester: impl Tester,
) {
    let mut done = 0;
    while let Some(&filler) = walks.last() {
        let (len, mut kept) = (walks.len(), 0);
        walks.resize(len.next_multiple_of(LANES), filler);
        for group in walks.as_chunks_mut::<LANES>().0 {
            let mut ats = group.map(|walk| walk.node);
            let rows = group.map(|walk| [tester.locate(walk.row), tester.locate(walk.donor)]);
            for _ in 0..STEPS_PER_PASS {
                for (at, rows) in ats.iter_mut().zip(&rows) {
                    let Node { test, group } = &nodes[*at as usize];
                    let row = rows[usize::from(*group == shuffled)];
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
        walks.truncate(kept);
    }
}
