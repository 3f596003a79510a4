//! The rows that a tree starts with, and their weights.

use super::Row;
use crate::error::ensure;
use crate::grow::{Targets, Training, Weights};
use crate::memory::zeroed;
use crate::{Job, Result};

/// Buffers that one thread reuses from tree to tree.
#[derive(Default)]
pub(in crate::grow) struct TreeWeights {
    counts: Vec<u32>,
    real: Vec<f64>,
    rows: Vec<Row>,
    spare: Vec<Row>,
}

/// A tree's rows of positive weight.
pub(in crate::grow) struct Root<'a> {
    pub rows: &'a mut [Row],
    pub spare: &'a mut [Row],
    /// Weights by row id, unless they are whole numbers.
    pub real_weights: Option<&'a [f64]>,
    /// The bits of the largest of those whole numbers.
    pub count_bits: u32,
    pub weight: f64,
}

impl TreeWeights {
    /// The rows come in the given `order` of ids, or else by rising id.
    #[inline(always)]
    pub fn root<'a>(
        &'a mut self,
        job: &Job,
        training: &Training<'a>,
        class_starts: &[u32],
        order: Option<&[u32]>,
        seed: u32,
    ) -> Result<Root<'a>> {
        let (n_rows, outputs) = (training.x.n_rows(), training.task.outputs());
        if self.counts.is_empty() {
            self.counts = zeroed(n_rows)?;
        }
        let counts = &mut self.counts[..];
        let mut real_weights = None;
        match training.weights {
            Weights::Equal => counts.fill(1),
            Weights::Fixed(weights) => {
                let whole = are_counts(weights, training.targets);
                for (count, &weight) in counts.iter_mut().zip(weights) {
                    *count = if whole { weight as u32 } else { u32::from(weight > 0.0) };
                }
                real_weights = (!whole).then_some(weights);
            }
            Weights::Drawn(bootstrap) | Weights::DrawnThenBalanced(bootstrap) => {
                bootstrap.count(job, seed, counts)?;
                let labels = match (training.weights, training.targets) {
                    (Weights::DrawnThenBalanced(_), Targets::Classes(labels)) => Some(labels),
                    _ => None,
                };
                if labels.is_some() || bootstrap.row_weights().is_some() {
                    self.real = weigh(counts, bootstrap.row_weights())?;
                    drop_weightless(counts, &self.real);
                    if let Some(labels) = labels {
                        balance(&mut self.real, labels, class_starts);
                        // A product over many outputs can come to 0.
                        drop_weightless(counts, &self.real);
                    }
                    real_weights = Some(&self.real[..]);
                }
            }
        }
        let len = counts.iter().filter(|&&count| count > 0).count();
        if self.rows.len() <= len {
            // With room for the next bags, whose sizes differ a little.
            let capacity = n_rows.min(len + len / 64) + 1;
            (self.rows, self.spare) = (Vec::new(), Vec::new());
            (self.rows, self.spare) = (zeroed(capacity)?, zeroed(capacity)?);
        }
        match training.targets {
            Targets::Classes(labels) => keep_drawn(counts, order, &mut self.rows, |id, count| {
                Row::of_class(id as u32, labels[id * outputs], class_starts[1], u64::from(count))
            }),
            Targets::Values(values) => keep_drawn(counts, order, &mut self.rows, |id, count| {
                Row::new(id as u32, count, values[id * outputs].to_bits())
            }),
        }
        let count_bits = counts.iter().fold(1, |bits, count| bits | count).ilog2() + 1;
        let weight = match real_weights {
            Some(weights) => weights.iter().sum(),
            None => counts.iter().map(|&count| u64::from(count)).sum::<u64>() as f64,
        };
        ensure!(
            weight > 0.0 && weight.is_finite(),
            "The weights of a tree's rows add up to {weight}: the product of its draws, \
             sample_weight and the class_weight of every output must fit a float64."
        );
        Ok(Root {
            rows: &mut self.rows[..len],
            spare: &mut self.spare[..len],
            real_weights,
            count_bits,
            weight,
        })
    }
}

/// Whether rows can carry `weights` as whole numbers, which is quicker, and gives the very tree
/// that repeating the rows would.
fn are_counts(weights: &[f64], targets: Targets) -> bool {
    // Under counts, targets are rounded to a share of their spread that grows with the total
    // weight: 1e-9 at this one. Under real weights it grows with the number of rows.
    const PRECISE_TOTAL: usize = 1 << 20;
    let precise = || weights.iter().sum::<f64>() <= PRECISE_TOTAL.max(4 * weights.len()) as f64;
    weights.iter().all(|&weight| f64::from(weight as u16) == weight)
        && (matches!(targets, Targets::Classes(_)) || precise())
}

/// Writes a row for each count above 0. `rows` needs one place more than that, to spare a branch.
#[inline(always)]
fn keep_drawn(
    counts: &[u32],
    order: Option<&[u32]>,
    rows: &mut [Row],
    row: impl Fn(usize, u32) -> Row,
) {
    let mut len = 0;
    for place in 0..counts.len() {
        let id = order.map_or(place, |ids| ids[place] as usize);
        rows[len] = row(id, counts[id]);
        len += usize::from(counts[id] > 0);
    }
}

/// Counts, times `row_weights` if given.
fn weigh(counts: &[u32], row_weights: Option<&[f64]>) -> Result<Vec<f64>> {
    let mut weights: Vec<f64> = zeroed(counts.len())?;
    for (row, (weight, count)) in weights.iter_mut().zip(counts).enumerate() {
        *weight = f64::from(*count) * row_weights.map_or(1.0, |all| all[row]);
    }
    Ok(weights)
}

fn drop_weightless(counts: &mut [u32], weights: &[f64]) {
    for (count, &weight) in counts.iter_mut().zip(weights) {
        *count *= u32::from(weight > 0.0);
    }
}

/// Multiplies `weights` by a factor per output that gives each drawn class the same total of them.
fn balance(weights: &mut [f64], labels: &[u32], class_starts: &[u32]) {
    let outputs = class_starts.len() - 1;
    let labels = |output: usize| labels[output..].iter().step_by(outputs).map(|&l| l as usize);
    let factors = |(output, range): (usize, &[u32])| {
        let mut totals = vec![0.0; (range[1] - range[0]) as usize];
        labels(output).zip(&*weights).for_each(|(label, weight)| totals[label] += weight);
        let all: f64 = totals.iter().sum();
        let drawn = totals.iter().filter(|&&total| total > 0.0).count() as f64;
        totals.iter().map(|&total| if total > 0.0 { all / (drawn * total) } else { 0.0 }).collect()
    };
    let factors: Vec<Vec<f64>> = class_starts.windows(2).enumerate().map(factors).collect();
    for (output, factors) in factors.iter().enumerate() {
        labels(output).zip(&mut *weights).for_each(|(label, weight)| *weight *= factors[label]);
    }
}
