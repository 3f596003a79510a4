//! The summaries of splits, from those of their children.
//!
//! A parent's impurity is the weighted mean of its children's plus a gain that depends only on
//! their values: Gini's is a variance of class shares, and entropy's a Poisson deviance of them.
//! Every term is positive, so nothing cancels.

use super::{Criterion, Draft, DraftNode, Task, Values, deviance};
use crate::Result;
use crate::error::ensure;
use crate::memory::{reserve, zeroed};

/// The children's shares of their parent's weight.
#[derive(Clone, Copy)]
struct Mix {
    left: f64,
    right: f64,
}

impl Mix {
    /// One channel's gain, where the right child's value is `gap` above the left one's.
    fn gain(self, criterion: Criterion, mean: f64, gap: f64) -> f64 {
        if matches!(criterion, Criterion::Gini | Criterion::SquaredError) {
            return (self.left * gap) * (self.right * gap);
        }
        let nats = self.left * deviance(-self.right * gap, mean)
            + self.right * deviance(self.left * gap, mean);
        if criterion == Criterion::Entropy { nats * std::f64::consts::LOG2_E } else { nats }
    }
}

/// Appends the mean of two summaries and returns the gain. `errors` holds what rounding took
/// from each number, so that gaps stay exact under a large offset.
fn join_means(
    numbers: &mut Vec<f64>,
    errors: &mut Vec<f64>,
    [left, right]: [usize; 2],
    outputs: usize,
    mix: Mix,
    criterion: Criterion,
) -> f64 {
    let mut gain = 0.0;
    for output in 0..outputs {
        let (left, right) = (left * outputs + output, right * outputs + output);
        let gap = (numbers[right] - numbers[left]) + (errors[right] - errors[left]);
        let (heavy, pull) =
            if mix.left >= mix.right { (left, mix.right) } else { (right, -mix.left) };
        let shift = errors[heavy] + pull * gap;
        let mean = numbers[heavy] + shift;
        errors.push(shift - (mean - numbers[heavy]));
        numbers.push(mean);
        gain += mix.gain(criterion, mean, gap);
    }
    gain
}

/// Appends the merged class shares of two summaries and returns the gain.
fn join_shares(values: &mut Values, children: [usize; 2], mix: Mix, criterion: Criterion) -> f64 {
    let mut spans = children.map(|child| values.span(child));
    let mut gain = 0.0;
    loop {
        let heads = spans.clone().map(|span| values.channels[span].first().copied());
        let Some(channel) = heads.into_iter().flatten().min() else { break };
        let [left, right] = [0, 1].map(|side| {
            let position = if heads[side] == Some(channel) { spans[side].next() } else { None };
            position.map_or(0.0, |position| values.numbers[position])
        });
        let share = if left == right { left } else { mix.left * left + mix.right * right };
        gain += mix.gain(criterion, share, right - left);
        values.channels.push(channel);
        values.numbers.push(share);
    }
    values.ends.push(values.numbers.len() as u32);
    gain
}

impl Draft {
    /// Gives a summary to every split of a valid draft, unless they have theirs already.
    ///
    /// Returns, for each node, its impurity less the weighted mean of its children's.
    pub fn derive_summaries(&mut self, task: &Task, criterion: Criterion) -> Result<Vec<f64>> {
        let explicit = self.has_inner_summaries();
        let Self { nodes, summaries: all, .. } = self;
        ensure!(
            explicit || nodes.len() == 1 || criterion != Criterion::AbsoluteError,
            "the medians of splits do not follow from those of leaves"
        );
        let mut gains = zeroed(nodes.len())?;
        let mut errors = zeroed(all.values.numbers.len())?;
        let derived = if explicit { 0 } else { nodes.len() / 2 };
        let means = if task.classes().is_empty() { derived * task.outputs() } else { 0 };
        all.reserve(derived, means, false)?;
        reserve(&mut errors, means)?;
        for index in (0..nodes.len()).rev() {
            if nodes[index].is_leaf() {
                continue;
            }
            let children =
                [0, 1].map(|side| nodes[nodes[index].left as usize + side].summary as usize);
            let [left, right] = children;
            let weight = all.weights[left] + all.weights[right];
            let mix = Mix { left: all.weights[left] / weight, right: all.weights[right] / weight };
            let within = mix.left * all.impurities[left] + mix.right * all.impurities[right];
            if explicit {
                gains[index] = (all.impurities[nodes[index].summary as usize] - within).max(0.0);
                continue;
            }
            let values = &mut all.values;
            let gain = match *task {
                Task::Regression { outputs } => {
                    join_means(&mut values.numbers, &mut errors, children, outputs, mix, criterion)
                }
                Task::Classification { .. } => {
                    let most = values.span(left).len() + values.span(right).len();
                    values.reserve(1, most, true)?;
                    join_shares(values, children, mix, criterion)
                }
            };
            gains[index] = gain / task.outputs() as f64;
            nodes[index].summary = all.rows.len() as u32;
            all.rows.push(all.rows[left].saturating_add(all.rows[right]));
            all.weights.push(weight);
            all.impurities.push(within + gains[index]);
        }
        Ok(gains)
    }

    /// The column and weighted gain of each split, up to a factor common to the tree.
    pub(super) fn gains(mut self, task: &Task, criterion: Criterion) -> Result<Vec<(u32, f64)>> {
        if task.classes().is_empty() {
            // Squares of tiny or huge targets leave the range of f64. A power of two scales exactly.
            let numbers = &mut self.summaries.values.numbers;
            let largest = numbers.iter().fold(f64::MIN_POSITIVE, |most, n| most.max(n.abs()));
            let scale = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
            numbers.iter_mut().for_each(|number| *number /= scale);
        }
        let gains = self.derive_summaries(task, criterion)?;
        let weight = |node: &DraftNode| self.summaries.weights[node.summary as usize];
        let total = weight(&self.nodes[0]);
        let splits = self.nodes.iter().zip(gains).filter(|(node, _)| !node.is_leaf());
        Ok(splits.map(|(node, gain)| (node.column, weight(node) / total * gain)).collect())
    }
}
