//! The distribution of the target at a row, as in Meinshausen's quantile regression forests.
//!
//! Every tree has the same weight, and spreads it over the training rows in the row's leaf as they
//! were weighted when it grew.

use std::convert::identity;

use super::keys::Layout;
use super::oob::{Bag, Bagging};
use super::walk::Report;
use crate::bag::check_weights;
use crate::error::ensure;
use crate::model::Forest;
use crate::model::leaf_targets::{LeafTargets, Outcome};
use crate::{Job, Matrix, Result};

/// Trees whose leaves are filled from one reading of the table.
const TREES_AT_ONCE: usize = 16;
/// The most walks whose results a thread holds.
const BLOCK_WALKS: usize = 1 << 19;
/// A quantile that rounding alone keeps a step from reaching is reached.
const SLACK: f64 = 1e-11;
/// Fewer outcomes than this are sorted, not partitioned.
const SORTED: usize = 24;
/// Stands for the leaf of a tree that drew the row.
const DRAWN: u32 = u32::MAX;

/// The numbers that [`Forest::predict_spread`] gives for each row and output.
pub const SPREAD_FIELDS: usize = 5;

/// How the rows of a training table were weighted in each tree.
#[derive(Clone, Copy, Debug)]
pub enum Membership<'a> {
    /// Every tree had every row, with these weights or equal ones.
    All(Option<&'a [f64]>),
    /// Each tree drew its rows with its seed.
    Drawn(Bagging<'a>),
}

/// One row's leaves, for one output.
#[derive(Default)]
struct Mixture {
    outcomes: Vec<Outcome>,
    /// Where each tree's outcomes end.
    ends: Vec<usize>,
}

impl Forest {
    /// The same trees, with the targets of their leaves. `x` and `y` must be what they grew from.
    pub fn with_leaf_targets(
        &self,
        job: &Job,
        x: &Matrix,
        y: &[f64],
        membership: Membership,
    ) -> Result<Self> {
        let (n_rows, outputs, n_trees) = (x.n_rows(), self.task().outputs(), self.trees().len());
        self.check_shapes(x, y.len(), outputs)?;
        ensure!(y.iter().all(|target| target.is_finite()), "y must be finite");
        let factors = match membership {
            Membership::All(weights) => weights,
            Membership::Drawn(bagging) => {
                self.check_bagging(x, bagging)?;
                bagging.bootstrap.row_weights()
            }
        };
        factors.map_or(Ok(()), |weights| check_weights(weights, n_rows))?;
        let (mut forest, at_once) = (self.clone(), TREES_AT_ONCE.max(job.threads()));
        for start in (0..n_trees).step_by(at_once) {
            let batch = start..n_trees.min(start + at_once);
            let payloads = self.select(batch.clone())?.results(job, x, Report::Payload)?;
            let gather = |counts: &mut Vec<u32>, index: usize| {
                counts.resize(n_rows, 1);
                if let Membership::Drawn(Bagging { bootstrap, seeds }) = membership {
                    bootstrap.count(job, seeds[index], counts)?;
                }
                let weight =
                    |row: usize| f64::from(counts[row]) * factors.map_or(1.0, |all| all[row]);
                let rows: Vec<_> = (0..n_rows).filter(|&row| weight(row) > 0.0).collect();
                let members = rows.iter().flat_map(|&row| {
                    let leaf = payloads[row * batch.len() + index - start] as usize;
                    let (share, targets) = (weight(row), &y[row * outputs..][..outputs]);
                    (leaf * outputs..)
                        .zip(targets.iter().map(move |&value| Outcome { value, share }))
                });
                LeafTargets::new(self.leaf_values(index)?, members)
            };
            for (index, targets) in batch.clone().zip(job.map(batch.clone(), Vec::new, gather)?) {
                forest.set_leaf_targets(index, targets);
            }
        }
        Ok(forest)
    }

    /// Writes, by row, output and quantile, the least target at or below which lies at least that
    /// share of the weight.
    ///
    /// With `bagging`, `x` is the training table and each row has only the trees that left it out.
    /// A row that has none gets NaN.
    pub fn predict_quantiles(
        &self,
        job: &Job,
        x: &Matrix,
        bagging: Option<Bagging>,
        quantiles: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        ensure!(
            !quantiles.is_empty() && quantiles.iter().all(|q| (0.0..=1.0).contains(q)),
            "quantiles must be one or more numbers from 0 to 1"
        );
        let mut levels: Vec<_> = quantiles.iter().map(|q| q - SLACK).zip(0..).collect();
        levels.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.for_mixtures(job, x, bagging, out, quantiles.len(), |mixture, out| {
            if mixture.ends.is_empty() {
                return out.fill(f64::NAN);
            }
            let total = mixture.ends.len() as f64;
            let goals: Vec<_> = levels.iter().map(|&(q, place)| (q * total, place)).collect();
            select(&mut mixture.outcomes, 0.0, &goals, out);
        })
    }

    /// Writes, by row and output: the distribution's mean; the parts of its variance from below
    /// and from above that; the variance between the trees' means; and the number of trees.
    ///
    /// With `bagging`, `x` is the training table and each row has only the trees that left it out.
    pub fn predict_spread(
        &self,
        job: &Job,
        x: &Matrix,
        bagging: Option<Bagging>,
        out: &mut [f64],
    ) -> Result<()> {
        self.for_mixtures(job, x, bagging, out, SPREAD_FIELDS, |mixture, out| {
            out.copy_from_slice(&mixture.spread());
        })
    }

    /// Roughly how many nanoseconds one thread takes to find the distributions of `n_rows` rows.
    pub fn quantile_work(&self, n_rows: usize) -> usize {
        let per_row = self.trees().iter().map(|tree| {
            self.task().outputs()
                + tree.leaf_targets().map_or(0, LeafTargets::len) / tree.n_leaves()
        });
        self.work(n_rows).saturating_add(n_rows.saturating_mul(10 * per_row.sum::<usize>()))
    }

    /// Has `summarise` write `width` numbers for each row and output.
    fn for_mixtures(
        &self,
        job: &Job,
        x: &Matrix,
        bagging: Option<Bagging>,
        out: &mut [f64],
        width: usize,
        summarise: impl Fn(&mut Mixture, &mut [f64]) + Sync,
    ) -> Result<()> {
        let (outputs, n_trees) = (self.task().outputs(), self.trees().len());
        self.check_shapes(x, out.len(), outputs * width)?;
        let leaves = self.trees().iter().enumerate().map(|(index, tree)| {
            let targets = tree.leaf_targets();
            ensure!(targets.is_some(), "quantiles need trees that have kept their leaves' targets");
            Ok(targets.zip(Some(self.leaf_values(index)?)).expect("it was just checked"))
        });
        let leaves = leaves.collect::<Result<Vec<_>>>()?;
        let bags = bagging.map(|bagging| {
            self.check_bagging(x, bagging)?;
            job.map(0..n_trees, || (), |(), index| Bag::new(job, bagging, index))
        });
        let bags = bags.transpose()?;
        let layout = if bags.is_none() { self.layout(x) } else { Layout::Rows };
        let mut plan = self.plan(job, x, layout);
        plan.block_rows = plan.block_rows.min((BLOCK_WALKS / n_trees).max(1));
        let parts = out.chunks_mut(plan.block_rows * outputs * width);
        self.for_blocks(job, x, plan, parts, |block, first, part| {
            let n_rows = block.keys.n_rows();
            let (mut payloads, mut absent) = (vec![DRAWN; n_rows * n_trees], Vec::new());
            if bags.is_none() {
                block.write_results(job, self.trees(), Report::Payload, &mut payloads, |_| {
                    identity
                })?;
            }
            for (index, bag) in bags.iter().flatten().enumerate() {
                bag.list_absent(first..first + n_rows, &mut absent);
                block.walk_some(self.trees(), index, &absent, Report::Payload, |rows, found| {
                    for (&row, &payload) in rows.iter().zip(found) {
                        payloads[row as usize * n_trees + index] = payload;
                    }
                });
            }
            let mut mixture = Mixture::default();
            for (payloads, out) in payloads.chunks(n_trees).zip(part.chunks_mut(outputs * width)) {
                job.check()?;
                for (output, out) in out.chunks_mut(width).enumerate() {
                    mixture.outcomes.clear();
                    mixture.ends.clear();
                    for (&payload, &(targets, values)) in payloads.iter().zip(&leaves) {
                        if payload != DRAWN {
                            mixture.add(targets, values, payload as usize * outputs + output);
                        }
                    }
                    summarise(&mut mixture, out);
                }
            }
            Ok(())
        })
    }
}

impl Mixture {
    #[inline]
    fn add(&mut self, targets: &LeafTargets, values: &[f64], cell: usize) {
        match targets.outcomes(cell) {
            [] => self.outcomes.push(Outcome { value: values[cell], share: 1.0 }),
            outcomes => self.outcomes.extend_from_slice(outcomes),
        }
        self.ends.push(self.outcomes.len());
    }

    /// NaN without trees.
    fn spread(&self) -> [f64; SPREAD_FIELDS] {
        let n_trees = self.ends.len() as f64;
        let origin = self.outcomes.first().map_or(0.0, |outcome| outcome.value);
        let offsets = self.outcomes.iter().map(|outcome| outcome.share * (outcome.value - origin));
        let mean = origin + offsets.sum::<f64>() / n_trees;
        let (mut below, mut above, mut between, mut start) = (0.0, 0.0, 0.0, 0);
        for &end in &self.ends {
            let mut tree_offset = 0.0;
            for &Outcome { value, share } in &self.outcomes[start..end] {
                let offset = value - mean;
                tree_offset += share * offset;
                below += share * offset.min(0.0) * offset;
                above += share * offset.max(0.0) * offset;
            }
            between += tree_offset * tree_offset;
            start = end;
        }
        [mean, below / n_trees, above / n_trees, between / n_trees, n_trees]
    }
}

/// Finds the value at which the running weight, from `below`, reaches each of the rising `goals`,
/// and writes it to the goal's place in `out`. Halving sorts only what lies near a goal.
fn select(outcomes: &mut [Outcome], mut below: f64, goals: &[(f64, usize)], out: &mut [f64]) {
    let by_value = |a: &Outcome, b: &Outcome| a.value.total_cmp(&b.value);
    if goals.is_empty() {
        return;
    }
    if outcomes.len() < SORTED {
        outcomes.sort_unstable_by(by_value);
        let mut at = 0;
        for &(goal, place) in goals {
            while at + 1 < outcomes.len() && below + outcomes[at].share < goal {
                below += outcomes[at].share;
                at += 1;
            }
            out[place] = outcomes[at].value;
        }
        return;
    }
    let half = outcomes.len() / 2;
    outcomes.select_nth_unstable_by(half, by_value);
    let (low, high) = outcomes.split_at_mut(half);
    let middle = below + low.iter().map(|outcome| outcome.share).sum::<f64>();
    let (low_goals, high_goals) = goals.split_at(goals.partition_point(|goal| goal.0 <= middle));
    select(low, below, low_goals, out);
    select(high, middle, high_goals, out);
}
