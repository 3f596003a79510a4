//! Absolute error, whose loss is no sum over rows: a side's median must be found for every cut.
//!
//! Rows are numbered by target, and one side is kept in a tree of prefix sums over those
//! numbers. With eight children to a node, adding a row or finding a median takes a few vector
//! steps per level, so a column costs n log n whatever the weights.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::score::{Best, Candidate, Formula, Scorer};
use super::sweep::End;
use crate::grow::node::{OpenNode, Sample};
use crate::grow::sort::{sort_by_key, total_order};
use crate::memory::{lengthen, reserve};
use crate::{Job, Result};

/// More than rounding can change a loss by, in a node's units.
const ROUNDING: f64 = 1e-12;

/// For each of eight children, the totals of the children before it.
#[derive(Clone, Copy)]
struct Prefixes<S: Simd> {
    weight: f64x8<S>,
    amount: f64x8<S>,
}

/// A set of rows. Node `i` has the children `8 i + 1` to `8 i + 8`.
#[derive(Clone)]
struct PrefixTree<S: Simd> {
    nodes: Vec<Prefixes<S>>,
    weight: f64,
    amount: f64,
}

impl<S: Simd> PrefixTree<S> {
    #[inline(always)]
    fn clear(&mut self, simd: S, len: usize) -> Result<()> {
        let zero = f64x8::splat(simd, 0.0);
        self.nodes.clear();
        (self.weight, self.amount) = (0.0, 0.0);
        lengthen(&mut self.nodes, len, Prefixes { weight: zero, amount: zero })
    }

    #[inline(always)]
    fn insert(&mut self, simd: S, mut index: usize, sample: Sample) {
        self.weight += sample.weight(false);
        self.amount += sample.amount();
        let children = f64x8::from_fn(simd, |child| child as f64);
        while index > 0 {
            let after = children.simd_gt(((index - 1) % 8) as f64);
            index = (index - 1) / 8;
            let node = &mut self.nodes[index];
            node.weight = after.select(node.weight + sample.weight(false), node.weight);
            node.amount = after.select(node.amount + sample.amount(), node.amount);
        }
    }
}

/// One output's rows in the order of their targets, and the two sets that a cut is read from.
struct RankedOutput<S: Simd> {
    /// Centred and scaled, rising.
    targets: Vec<f64>,
    /// Each row's place in `targets`.
    places: Vec<u32>,
    /// The index, below the last level of nodes, of the first place.
    first_leaf: usize,
    all: PrefixTree<S>,
    side: PrefixTree<S>,
}

/// The rows that a sweep has passed, the rest, or both.
#[derive(Clone, Copy, PartialEq)]
enum Portion {
    Side,
    Rest,
    All,
}

impl Portion {
    #[inline(always)]
    fn of<T: std::ops::Sub<Output = T>>(self, all: T, side: T) -> T {
        match self {
            Self::Side => side,
            Self::Rest => all - side,
            Self::All => all,
        }
    }
}

impl<S: Simd> RankedOutput<S> {
    /// The lowest median of a part that is not empty, or the highest, and the part's loss.
    #[inline(always)]
    fn median(&self, part: Portion, highest: bool) -> (f64, f64) {
        let mut weight = part.of(self.all.weight, self.side.weight) / 2.0;
        let mut amount = part.of(self.all.amount, self.side.amount);
        let mut index = 0;
        while index < self.first_leaf {
            let (all, side) = (&self.all.nodes[index], &self.side.nodes[index]);
            let weights = part.of(all.weight, side.weight);
            let passed = if highest { weights.simd_le(weight) } else { weights.simd_lt(weight) };
            let child = (passed.to_bitmask().count_ones() as usize + 7) % 8;
            weight -= part.of(all.weight[child], side.weight[child]);
            amount -= 2.0 * part.of(all.amount[child], side.amount[child]);
            index = 8 * index + 1 + child;
        }
        let median = self.targets[index - self.first_leaf];
        (median, amount - 2.0 * weight * median)
    }

    #[inline(always)]
    fn value(&self, part: Portion) -> f64 {
        self.median(part, false).0.midpoint(self.median(part, true).0)
    }
}

/// The state of the search in one node.
pub(super) struct Medians<S: Simd> {
    outputs: Vec<RankedOutput<S>>,
    order: Vec<(i64, u32)>,
    loss: f64,
}

impl<S: Simd> Medians<S> {
    pub fn new() -> Self {
        Self { outputs: Vec::new(), order: Vec::new(), loss: 0.0 }
    }

    /// Orders the rows of `node` by each target.
    #[inline(always)]
    pub fn open(&mut self, simd: S, job: &Job, node: &OpenNode) -> Result<()> {
        let n = node.rows.len();
        let levels = (n - 1).ilog2() / 3 + 1;
        let first_leaf = (8usize.pow(levels) - 1) / 7;
        let empty = PrefixTree { nodes: Vec::new(), weight: 0.0, amount: 0.0 };
        self.outputs.resize_with(node.outputs, || RankedOutput {
            targets: Vec::new(),
            places: Vec::new(),
            first_leaf,
            all: empty.clone(),
            side: empty.clone(),
        });
        self.loss = 0.0;
        for (index, output) in self.outputs.iter_mut().enumerate() {
            let samples = node.samples(index);
            let target = |sample: &Sample| sample.amount() / sample.weight(false);
            self.order.clear();
            reserve(&mut self.order, n)?;
            self.order.extend(samples.iter().map(|sample| total_order(target(sample))).zip(0..));
            sort_by_key(job, &mut self.order, key_of)?;
            output.first_leaf = first_leaf;
            output.targets.clear();
            reserve(&mut output.targets, n)?;
            lengthen(&mut output.places, n, 0)?;
            output.all.clear(simd, (first_leaf + n - 2) / 8 + 1)?;
            output.side.clear(simd, output.all.nodes.len())?;
            for (place, &(_, position)) in self.order.iter().enumerate() {
                job.check()?;
                let sample = samples[position as usize];
                output.targets.push(target(&sample));
                output.places[position as usize] = place as u32;
                output.all.insert(simd, first_leaf + place, sample);
            }
            self.loss += output.median(Portion::All, false).1;
        }
        Ok(())
    }
}

fn key_of(&(key, _): &(i64, u32)) -> i64 {
    key
}

/// Offers every cut next to the entries.
#[simd]
#[inline(never)]
pub(super) fn sweep<S: Simd, F: Formula>(
    simd: S,
    job: &Job,
    scorer: &Scorer<S, F>,
    medians: &mut Medians<S>,
    candidate: Candidate,
    End { entries, from_right }: End,
    best: &mut Best,
) -> Result<()> {
    let (node, min_rows) = (scorer.node, scorer.limits.min_rows);
    for output in &mut medians.outputs {
        output.side.clear(simd, output.all.nodes.len())?;
    }
    let entry = |step: usize| entries[if from_right { entries.len() - 1 - step } else { step }];
    // The side's loss only grows, and a row takes from the rest's at most its distance from the
    // farthest target. So after a poor cut, the next ones need no medians.
    let mut ceiling = ROUNDING;
    for step in 0..entries.len().min(node.rows.len() - min_rows) {
        job.check()?;
        let (key, position) = (entry(step).key(), entry(step).position());
        for (index, output) in medians.outputs.iter_mut().enumerate() {
            let leaf = output.first_leaf + output.places[position] as usize;
            let sample = node.samples(index)[position];
            output.side.insert(simd, leaf, sample);
            let ends =
                [0, node.rows.len() - 1].map(|end| output.targets[end] * sample.weight(false));
            ceiling += (sample.amount() - ends[0]).max(ends[1] - sample.amount());
        }
        let first = &medians.outputs[0];
        if ceiling < best.score
            || step + 1 < entries.len() && entry(step + 1).key() == key
            || step + 1 < min_rows
            || first.side.weight.min(node.weight - first.side.weight) < scorer.min_weight
        {
            continue;
        }
        let mut score = medians.loss;
        for output in &medians.outputs {
            score -= output.median(Portion::Side, false).1 + output.median(Portion::Rest, false).1;
        }
        let score = score.max(0.0);
        ceiling = score + ROUNDING;
        if score < best.score {
            continue;
        }
        if candidate.direction != 0.0 {
            let values = [
                scorer.splat(first.value(Portion::Side)),
                scorer.splat(first.value(Portion::Rest)),
            ];
            let direction = if from_right { -candidate.direction } else { candidate.direction };
            if scorer.is_monotonic(values, scorer.splat(direction)).any_false() {
                continue;
            }
        }
        best.offer(Best { score, candidate: candidate.index, cut: key - u32::from(from_right) });
    }
    Ok(())
}
