//! Exact SHAP values, equal to those of path-dependent TreeSHAP (Lundberg et al., 2020).
//!
//! They are computed by another route: Owen's (1972) integral for the Shapley value. Reveal each
//! feature with probability `t`. At a split on a revealed feature, a row goes its own way. At any
//! other, it goes each way as often as the training rows did. A feature's Shapley value is the
//! integral, over `t` from 0 to 1, of how fast the expected prediction changes with that feature's
//! probability.
//!
//! The integrand is a polynomial, so Gauss-Legendre quadrature gives it from a few *points* `t`.
//! All its terms are probabilities or means, so deep trees cost no precision.
//!
//! A node's *cover* is here the weight of its training rows. At each split:
//!
//! - `r` is the left child's share of the cover.
//! - `kept` is the share of the cover that the earlier splits on the same feature let through.
//! - A row's *pull* is `1 - r` if it goes left and `-r` if it goes right. It is 0 if an earlier
//!   split on the same feature sent the row away from here.
//! - `chance` is the probability of reaching the split, and `left` and `right` are the expected
//!   predictions of its children.
//!
//! At the point `t` of weight `w`, the feature's *credit*, its part of the SHAP value, grows so:
//!
//! ```text
//! a         = t + (1 - t) * kept
//! p         = r + pull * t / a                  the probability of going left
//! expected  = right + p * (left - right)
//! credit   += pull * (w * kept / a^2) * chance * (left - right)
//! ```
//!
//! `outline` works out what is the same for all rows. `lone` then explains a few rows, and `plan`
//! and `tiles` explain many, with `pairs` for interactions. The results have the same bits on every
//! processor and any number of threads: nothing uses fused multiply-add, a row's values depend on no
//! other row, and trees are added in order.

mod lone;
mod memo;
mod outline;
mod pairs;
mod plan;
mod quadrature;
mod tiles;

use lone::LoneTree;
use memo::PreparedTree;
pub use memo::ShapMemo;
use outline::Outline;
use plan::Planner;

use super::leaves::ExplainedLeaves;
use crate::memory::{ensure_room, with_capacity, zeroed};
use crate::model::Forest;
use crate::{Job, Matrix, Result};

/// The most rows in a *panel*, which one task explains for one tree. So many rows repay planning
/// the tree many times over.
const PANEL_ROWS: usize = 2048;
/// About the most values that one task returns.
const PANEL_VALUES: usize = 1 << 20;
/// With this many panels for each thread, a thread takes a panel through all the trees, and adds up
/// their credits itself. With fewer, threads share a panel's trees, and take turns at adding.
const PANELS_PER_THREAD: usize = 4;
/// The sums that one task turns into means.
const FINISHED_VALUES: usize = 1 << 16;
/// Up to this many rows are quicker to explain one by one than through a plan. Preparing a tree
/// then takes longer than explaining them, so prepared trees are worth keeping.
const FEW_ROWS: usize = 4;

/// How each feature moves each row's prediction away from the forest's mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Shap {
    /// The values, of shape `[rows, sources, channels]`.
    pub values: Vec<f64>,
    /// The mean prediction of each channel over the trees' training rows.
    pub base: Vec<f64>,
    /// The interaction values, of shape `[rows, sources, sources, channels]`, if they were asked for.
    pub interactions: Option<Vec<f64>>,
}

/// The sums of one row: by feature and channel, or by feature, partner and channel. In the second
/// case, a feature's SHAP value is summed where it is its own partner.
#[derive(Clone, Copy)]
struct RowShape {
    sources: usize,
    channels: usize,
    has_pairs: bool,
}

impl RowShape {
    fn width(self) -> usize {
        let partners = if self.has_pairs { self.sources } else { 1 };
        self.sources.saturating_mul(partners).saturating_mul(self.channels)
    }

    /// Where a tree's credits go, given those of its SHAP values and the features that it tests.
    fn places(self, singles: &[usize], partners: &[usize]) -> Result<Vec<usize>> {
        let Self { sources, channels, has_pairs } = self;
        if !has_pairs {
            return Ok(singles.to_vec());
        }
        let at = |single: usize, partner: usize| {
            (single / channels * sources + partner) * channels + single % channels
        };
        let mut places = with_capacity(singles.len() * (1 + partners.len()))?;
        places.extend(singles.iter().map(|&single| at(single, single / channels)));
        for &single in singles {
            places.extend(partners.iter().map(|&partner| at(single, partner)));
        }
        Ok(places)
    }
}

/// What one tree adds for some rows.
struct TreeCredits {
    /// For each row, a credit for each of `places`.
    credits: Vec<f64>,
    /// Where each credit goes in a row of sums. See [`RowShape`].
    places: Vec<usize>,
    /// The tree's mean prediction, by channel.
    base: Vec<(usize, f64)>,
}

impl TreeCredits {
    /// Adds the credits to the first rows of `values`, which have `width` entries each.
    fn add_to(&self, values: &mut [f64], width: usize) {
        let by_row = self.credits.chunks(self.places.len().max(1));
        for (row, credits) in values.chunks_mut(width).zip(by_row) {
            self.places.iter().zip(credits).for_each(|(&place, credit)| row[place] += credit);
        }
    }
}

impl Forest {
    /// The SHAP values of the rows of `x`, and with `interactions` those of pairs of features.
    /// Progress counts rows times trees.
    pub fn shap(&self, job: &Job, x: &Matrix, interactions: bool, memo: &ShapMemo) -> Result<Shap> {
        let leaves = ExplainedLeaves::mirroring(self.leaf_layout(), self.voting())?;
        let (n_rows, trees, channels) = (x.n_rows(), self.trees(), self.leaf_layout().channels());
        let shape = RowShape { sources: self.n_sources(), channels, has_pairs: interactions };
        let width = shape.width();
        ensure_room::<f64>(n_rows.saturating_mul(width), "the SHAP values")?;
        self.check_rows(job, x)?;
        let mut values: Vec<f64> = zeroed(n_rows.saturating_mul(width))?;
        let mut base: Vec<f64> = zeroed(channels)?;

        let most_credits =
            (self.n_nodes() / trees.len()).saturating_pow(1 + u32::from(interactions));
        let most = (PANEL_VALUES / width.min(most_credits)).min(PANEL_ROWS);
        // A whole tile is quickest, but its interactions could take much memory.
        let step =
            if interactions && most < tiles::TILE_ROWS { tiles::LANES } else { tiles::TILE_ROWS };
        let panels = n_rows.div_ceil(most.max(1)).max((4 * job.threads()).div_ceil(trees.len()));
        // Threads that take whole panels should get the same number.
        let takes_whole = panels >= PANELS_PER_THREAD * job.threads();
        let panels = if takes_whole { panels.next_multiple_of(job.threads()) } else { panels };
        let panel_rows = n_rows.div_ceil(panels).max(1).next_multiple_of(step);
        let rows_of = |task: usize| {
            let first = task / trees.len() * panel_rows;
            first..n_rows.min(first + panel_rows)
        };
        let are_few = n_rows <= FEW_ROWS && !interactions;
        let memo = are_few.then(|| memo.ask(trees.len()));
        let lone_channel = leaves.only_channel().filter(|_| are_few);
        let lone_rows =
            lone_channel.map(|_| lone::LoneRows::new(x)).transpose()?.unwrap_or_default();
        let explain = |scratch: &mut Result<(Outline, Planner)>, task: usize| {
            let (outline, planner) = scratch.as_mut().map_err(|error| error.clone())?;
            let run = |prepared: &PreparedTree, planner: &mut Planner| match prepared {
                PreparedTree::Lone(lone) => lone.explain(job, &lone_rows),
                PreparedTree::Tiled(plan) => {
                    tiles::explain(job, plan, &mut planner.columns, x, rows_of(task), shape)
                }
            };
            let (index, tree) = (task % trees.len(), &*trees[task % trees.len()]);
            if let Some(prepared) = memo.and_then(|memo| memo.get(index)) {
                return run(prepared, planner);
            }
            outline.describe(self, tree)?;
            let prepared = match lone_channel {
                Some(channel) => PreparedTree::Lone(LoneTree::new(
                    tree,
                    outline,
                    &leaves,
                    channel,
                    &mut planner.places,
                )?),
                None => PreparedTree::Tiled(planner.make(tree, outline, &leaves)?),
            };
            let part = run(&prepared, planner);
            if let Some(memo) = memo {
                memo.offer(index, prepared);
            }
            part
        };
        let scratch = || Ok((Outline::new(self)?, Planner::new(self)?));
        let mut add_base = |task: usize, part: &TreeCredits| {
            if task < trees.len() {
                part.base.iter().for_each(|&(channel, mean)| base[channel] += mean);
            }
        };
        let n_panels = n_rows.div_ceil(panel_rows).max(1);
        if takes_whole && n_panels >= job.threads().max(2) {
            let mut add_base = Some(add_base);
            let panels = values.chunks_mut(panel_rows * width).enumerate();
            // Only the first panel gets `add_base`.
            let panels = panels.map(|(panel, values)| (panel, values, add_base.take()));
            job.map(panels, scratch, |scratch, (panel, values, mut add_base)| {
                for task in panel * trees.len()..(panel + 1) * trees.len() {
                    job.check()?;
                    let part = explain(scratch, task)?;
                    part.add_to(values, width);
                    add_base.iter_mut().for_each(|add_base| add_base(task, &part));
                }
                Ok(())
            })?;
        } else {
            job.in_order(n_panels * trees.len(), scratch, explain, |task, part| {
                part.add_to(&mut values[rows_of(task).start * width..], width);
                add_base(task, &part);
            })?;
        }

        let finish = |sums: &mut [f64], total: f64| {
            for (channel, &mirrored) in leaves.mirrored.iter().enumerate().rev() {
                sums[channel] = if mirrored {
                    total - sums[channel + 1]
                } else {
                    sums[channel] / trees.len() as f64
                };
            }
        };
        finish(&mut base, 1.0);
        let finish_part = |(): &mut (), part: &mut [f64]| {
            part.chunks_mut(channels).for_each(|sums| finish(sums, 0.0));
            Ok(())
        };
        job.map(values.chunks_mut(FINISHED_VALUES.next_multiple_of(channels)), || (), finish_part)?;
        if !interactions {
            return Ok(Shap { values, base, interactions: None });
        }
        let single_width = shape.sources * channels;
        let (mut pairs, mut values) = (values, zeroed::<f64>(n_rows * single_width)?);
        let rows = pairs.chunks_mut(width).zip(values.chunks_mut(single_width));
        let complete = |(): &mut (), (pairs, values)| {
            pairs::complete(pairs, values, channels);
            Ok(())
        };
        job.map(rows, || (), complete)?;
        Ok(Shap { values, base, interactions: Some(pairs) })
    }
}
