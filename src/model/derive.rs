//! The summaries of splits, from those of their children.
//!
//! Under a [`Rule`] that derives them, with `l` and `r` the children's shares of their parent's weight:
//!
//! ```text
//! value    = l * left value    + r * right value
//! impurity = l * left impurity + r * right impurity + gain
//! ```
//!
//! The gain depends only on the children's values. For squared error and Gini impurity, each
//! channel adds `l * r * (right value - left value)^2`. For Poisson deviance and entropy, it adds
//! the mean [`deviance()`] of the children's values from the parent's. No term is negative, so no
//! precision is lost to cancellation.

use super::{Draft, DraftNode, Values, deviance};
use crate::Result;
use crate::error::ensure;
use crate::memory::{reserve, zeroed};
use crate::strategy::{LeafLayout, Rule};

/// The children's shares of their parent's weight.
#[derive(Clone, Copy)]
struct ChildShares {
    left: f64,
    right: f64,
}

impl ChildShares {
    /// One channel's gain, where the right child's value is `gap` above the left one's. A deviance
    /// is multiplied by `log_unit`, which turns its natural logarithms into those of another base.
    fn gain(self, rule: Rule, log_unit: f64, mean: f64, gap: f64) -> f64 {
        match rule {
            Rule::Squares | Rule::LogRank | Rule::Balanced => {
                (self.left * gap) * (self.right * gap)
            }
            Rule::Deviance => {
                let left = self.left * deviance(-self.right * gap, mean);
                (left + self.right * deviance(self.left * gap, mean)) * log_unit
            }
            Rule::Median => unreachable!("medians are never derived"),
        }
    }
}

/// Appends the weighted mean of two summaries, and returns the gain.
///
/// `errors` holds the rounding error of each of `numbers`, as in compensated summation. It keeps
/// the gap between two means accurate even when both are huge compared with that gap.
fn join_means(
    numbers: &mut Vec<f64>,
    errors: &mut Vec<f64>,
    [left, right]: [usize; 2],
    outputs: usize,
    shares: ChildShares,
    rule: Rule,
) -> f64 {
    let mut gain = 0.0;
    for output in 0..outputs {
        let (left, right) = (left * outputs + output, right * outputs + output);
        let gap = (numbers[right] - numbers[left]) + (errors[right] - errors[left]);
        let (heavy, pull) =
            if shares.left >= shares.right { (left, shares.right) } else { (right, -shares.left) };
        let shift = errors[heavy] + pull * gap;
        let mean = numbers[heavy] + shift;
        errors.push(shift - (mean - numbers[heavy]));
        numbers.push(mean);
        gain += shares.gain(rule, 1.0, mean, gap);
    }
    gain
}

/// Appends the merged class shares of two summaries and returns the gain.
fn join_shares(values: &mut Values, children: [usize; 2], shares: ChildShares, rule: Rule) -> f64 {
    let mut spans = children.map(|child| values.span(child));
    let mut gain = 0.0;
    loop {
        let heads = spans.clone().map(|span| values.channels[span].first().copied());
        let Some(channel) = heads.into_iter().flatten().min() else { break };
        let [left, right] = [0, 1].map(|side| {
            let position = if heads[side] == Some(channel) { spans[side].next() } else { None };
            position.map_or(0.0, |position| values.numbers[position])
        });
        let share = if left == right { left } else { shares.left * left + shares.right * right };
        gain += shares.gain(rule, std::f64::consts::LOG2_E, share, right - left);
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
    pub fn derive_summaries(&mut self, layout: &LeafLayout, rule: Rule) -> Result<Vec<f64>> {
        let explicit = self.has_inner_summaries();
        let Self { nodes, summaries: all, .. } = self;
        ensure!(
            explicit || nodes.len() == 1 || rule.derives_splits(),
            "under this criterion, the summaries of splits do not follow from those of leaves"
        );
        let mut gains = zeroed(nodes.len())?;
        let mut errors = zeroed(all.values.numbers.len())?;
        let derived = if explicit { 0 } else { nodes.len() / 2 };
        let means = match *layout {
            LeafLayout::Dense { width } => derived * width,
            // The number of shares is not known in advance, so room is made split by split.
            LeafLayout::Shares { .. } => 0,
        };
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
            let shares = ChildShares {
                left: all.weights[left] / weight,
                right: all.weights[right] / weight,
            };
            let within = shares.left * all.impurities[left] + shares.right * all.impurities[right];
            if explicit {
                gains[index] = (all.impurities[nodes[index].summary as usize] - within).max(0.0);
                continue;
            }
            let values = &mut all.values;
            let gain = match *layout {
                LeafLayout::Dense { width: outputs } => {
                    join_means(&mut values.numbers, &mut errors, children, outputs, shares, rule)
                }
                LeafLayout::Shares { .. } => {
                    let most = values.span(left).len() + values.span(right).len();
                    values.reserve(1, most, true)?;
                    join_shares(values, children, shares, rule)
                }
            };
            gains[index] = gain / layout.outputs() as f64;
            nodes[index].summary = all.rows.len() as u32;
            all.rows.push(all.rows[left].saturating_add(all.rows[right]));
            all.weights.push(weight);
            all.impurities.push(within + gains[index]);
        }
        Ok(gains)
    }

    /// The column and weighted gain of each split, up to a factor common to the tree.
    pub(super) fn gains(mut self, layout: &LeafLayout, rule: Rule) -> Result<Vec<(u32, f64)>> {
        match layout {
            LeafLayout::Dense { .. } => {
                // The squares of tiny or huge targets would leave the range of an `f64`, so the
                // values are divided by a power of two, which is exact.
                let numbers = &mut self.summaries.values.numbers;
                let largest = numbers.iter().fold(f64::MIN_POSITIVE, |most, n| most.max(n.abs()));
                let scale = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
                numbers.iter_mut().for_each(|number| *number /= scale);
            }
            // Shares lie between 0 and 1 already.
            LeafLayout::Shares { .. } => {}
        }
        let gains = self.derive_summaries(layout, rule)?;
        let weight = |node: &DraftNode| self.summaries.weights[node.summary as usize];
        let total = weight(&self.nodes[0]);
        let splits = self.nodes.iter().zip(gains).filter(|(node, _)| !node.is_leaf());
        Ok(splits.map(|(node, gain)| (node.column, weight(node) / total * gain)).collect())
    }
}
