//! Exact path-dependent SHAP values.
//!
//! Reveal each feature with probability t, and a row's way down a tree becomes a random walk. A
//! feature's Shapley value is the integral, over t, of how the walk's expected prediction changes
//! with that feature's probability. The integrand is a polynomial, so a few points give it
//! exactly; and all its terms are probabilities or means, so depth costs no precision.
//!
//! At a split whose left child has the share r of the cover, a row has a *pull*: 1 - r if it goes
//! left, -r if it goes right, and 0 if it has already failed a test of the same feature. With
//! `a = t + (1 - t) kept` at the point t of weight w:
//!
//! ```text
//! p         = r + pull t / a                                the chance of going left
//! expected  = right + p (left - right)
//! credit   += pull (w kept / a^2) chance (left - right)     chance: of reaching the split
//! ```
//!
//! No product is fused, a row's values depend on no other row, and trees are added in order.

mod leaves;
mod lone;
mod memo;
mod outline;
mod plan;
mod quadrature;
mod tiles;

use leaves::ExplainedLeaves;
use lone::Lone;
use memo::Ready;
pub use memo::ShapMemo;
use outline::Outline;
use plan::Planner;

use crate::memory::{ensure_room, zeroed};
use crate::model::Forest;
use crate::{Job, Matrix, Result};

/// The most rows of one task. They repay planning a tree many times over.
const PANEL_ROWS: usize = 2048;
/// About the most values that one task returns.
const PANEL_VALUES: usize = 1 << 20;
/// Up to this many rows cost less one by one than a plan does, and less than preparing a tree.
const FEW_ROWS: usize = 4;

/// How each feature moves each row's prediction away from the forest's mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Shap {
    /// LoneRows by source columns by channels.
    pub values: Vec<f64>,
    /// The mean prediction of each channel over the trees' training rows.
    pub base: Vec<f64>,
}

/// What one tree adds for some rows.
struct TreeCredits {
    /// LoneRows by places.
    credits: Vec<f64>,
    /// Where they go in a row of values.
    places: Vec<usize>,
    /// The tree's mean prediction, by channel.
    base: Vec<(usize, f64)>,
}

impl Forest {
    /// The SHAP values of the rows of `x`. Progress counts rows times trees.
    pub fn shap(&self, job: &Job, x: &Matrix, memo: &ShapMemo) -> Result<Shap> {
        let leaves = ExplainedLeaves::new(self.leaf_layout(), self.voting())?;
        let (n_rows, trees, channels) = (x.n_rows(), self.trees(), self.leaf_layout().channels());
        let width = self.n_sources().saturating_mul(channels);
        ensure_room::<f64>(n_rows.saturating_mul(width), "the SHAP values")?;
        self.check_rows(job, x)?;
        let mut values: Vec<f64> = zeroed(n_rows.saturating_mul(width))?;
        let mut base: Vec<f64> = zeroed(channels)?;

        let most = (PANEL_VALUES / width.min(self.n_nodes() / trees.len())).min(PANEL_ROWS);
        let panels = n_rows.div_ceil(most.max(1)).max((4 * job.threads()).div_ceil(trees.len()));
        let panel_rows = n_rows.div_ceil(panels).max(1).next_multiple_of(tiles::TILE_ROWS);
        let rows_of = |task: usize| {
            let first = task / trees.len() * panel_rows;
            first..n_rows.min(first + panel_rows)
        };
        let memo = (n_rows <= FEW_ROWS).then(|| memo.ask(trees.len()));
        let lone_channel = leaves.only_channel().filter(|_| n_rows <= FEW_ROWS);
        let lone_rows =
            lone_channel.map(|_| lone::LoneRows::new(x)).transpose()?.unwrap_or_default();
        let explain = |scratch: &mut Result<(Outline, Planner)>, task: usize| {
            let (outline, planner) = scratch.as_mut().map_err(|error| error.clone())?;
            let run = |ready: &Ready, planner: &mut Planner| match ready {
                Ready::Lone(lone) => lone.explain(job, &lone_rows),
                Ready::Tiled(plan) => {
                    tiles::explain(job, plan, &mut planner.columns, x, rows_of(task))
                }
            };
            let (index, tree) = (task % trees.len(), &*trees[task % trees.len()]);
            if let Some(ready) = memo.and_then(|memo| memo.get(index)) {
                return run(ready, planner);
            }
            outline.describe(self, tree)?;
            let ready = match lone_channel {
                Some(channel) => Ready::Lone(Lone::new(
                    (tree, outline),
                    (&leaves, channel),
                    &mut planner.places,
                )?),
                None => Ready::Tiled(planner.make(tree, outline, &leaves)?),
            };
            let part = run(&ready, planner);
            if let Some(memo) = memo {
                memo.offer(index, ready);
            }
            part
        };
        let tasks = n_rows.div_ceil(panel_rows).max(1) * trees.len();
        let scratch = || Ok((Outline::new(self)?, Planner::new(self)?));
        job.in_order(tasks, scratch, explain, |task, part| {
            for (row, credits) in rows_of(task).zip(part.credits.chunks(part.places.len().max(1))) {
                let row = &mut values[row * width..][..width];
                part.places.iter().zip(credits).for_each(|(&place, credit)| row[place] += credit);
            }
            if task < trees.len() {
                part.base.into_iter().for_each(|(channel, mean)| base[channel] += mean);
            }
        })?;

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
        for row in values.chunks_mut(width) {
            job.check()?;
            row.chunks_mut(channels).for_each(|sums| finish(sums, 0.0));
        }
        Ok(Shap { values, base })
    }
}
