//! Feature importances measured on each tree's out-of-bag rows.
//!
//! They are reported for *groups* of features, which are shuffled and credited together. Usually
//! each feature is a group of its own.

mod errors;
mod impurity;
mod permutation;
mod routes;

pub use permutation::LeafChange;
use routes::{Routes, RowStore};

use crate::error::ensure;
use crate::memory::{with_capacity, zeroed};
use crate::model::Forest;
use crate::{Job, Matrix, Result};

/// What makes a feature important to a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportanceMethod {
    /// The rise in squared error, or in the Brier score, when it is shuffled.
    Permutation,
    /// The fall in variance or Gini impurity at its splits, as far as out-of-bag rows confirm it.
    Impurity,
}

/// The rows that a forest was grown on, and what they count for.
#[derive(Clone, Copy, Debug)]
pub struct OobTable<'a> {
    /// The features, encoded as training rows.
    pub x: &'a Matrix<'a>,
    /// Values or class codes, rows by outputs.
    pub y: &'a [f64],
    /// What each row counts for. Rows without weight are left out.
    pub weights: Option<&'a [f64]>,
    /// The rows from which shuffles take their values, as many as the table has. Without them, each
    /// tree uses its own out-of-bag rows.
    ///
    /// They are needed if the sampler leaves some rows out more often than others, since a tree's
    /// out-of-bag rows are then not typical of the table. Each tree then also counts by the weight
    /// of its out-of-bag rows.
    pub donors: Option<&'a [u32]>,
}

impl OobTable<'_> {
    #[inline(always)]
    fn weight(&self, row: u32) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row as usize])
    }

    fn check(&self, forest: &Forest) -> Result<()> {
        let (n_rows, layout) = (self.x.n_rows(), forest.leaf_layout());
        ensure!(
            self.y.len() == n_rows * forest.recipe().y_columns(),
            "y must have each output of each row"
        );
        ensure!(self.y.iter().all(|y| y.is_finite()), "y must be finite");
        let are_rows = |all: &[u32]| all.iter().all(|&row| (row as usize) < n_rows);
        ensure!(
            self.donors.is_none_or(|all| all.len() == n_rows && are_rows(all)),
            "donors must hold as many row numbers as X has rows"
        );
        let mut codes = self.y.iter().zip(layout.classes().iter().cycle());
        ensure!(
            codes.all(|(&code, &count)| code == (code as usize).min(count - 1) as f64),
            "y must hold the codes of the forest's classes"
        );
        self.weights.map_or(Ok(()), |weights| crate::sample::check_weights(weights, n_rows))
    }
}

/// The importance of each group of features, over the trees that have out-of-bag rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Importances {
    /// The mean.
    pub mean: Vec<f64>,
    /// The standard deviation.
    pub std: Vec<f64>,
    /// The number of those trees.
    pub n_trees: usize,
}

/// A weighted running mean and spread, by Welford's method.
///
/// It keeps the square root of the sum of squared deviations. The values are squared errors
/// already, so the sum itself could overflow or underflow.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct RunningSpread {
    count: f64,
    mean: f64,
    root: f64,
}

impl RunningSpread {
    fn add(&mut self, value: f64, times: f64) {
        let (gap, earlier) = (value - self.mean, self.count);
        self.count += times;
        self.mean += gap * (times / self.count);
        self.root = libm::hypot(self.root, gap * (earlier * times / self.count).sqrt());
    }
}

/// What one tree predicts for its out-of-bag rows, as they are and with each group shuffled.
#[derive(Clone, Debug, PartialEq)]
pub struct Shuffles {
    /// What each leaf predicts, by summary and channel.
    pub predictions: Vec<f64>,
    /// Each out-of-bag row, with the summary of its own leaf.
    pub leaves: Vec<[u32; 2]>,
    /// By rising group.
    pub moves: Vec<LeafChange>,
}

impl Forest {
    /// Checks the arguments. Returns the table, each encoded column's group, and how many groups
    /// there are.
    fn prepare_routes<'a>(
        &self,
        job: &Job,
        oob: &OobTable<'a>,
        groups: &[u32],
    ) -> Result<(RowStore<'a>, Vec<u32>, usize)> {
        oob.check(self)?;
        ensure!(
            groups.len() == self.n_sources() && groups.iter().all(|&g| (g as usize) < groups.len()),
            "each feature needs a group, numbered from 0"
        );
        self.check_rows(job, oob.x)?;
        let n_groups = groups.iter().max().map_or(0, |&last| last as usize + 1);
        let groups = (0..self.n_features()).map(|c| groups[self.source_of(c)]).collect();
        Ok((RowStore::new(job, oob.x)?, groups, n_groups))
    }

    /// The shuffles of [`ImportanceMethod::Permutation`] in one tree, for a caller who scores them
    /// by another loss.
    pub fn oob_shuffles(
        &self,
        job: &Job,
        oob: OobTable,
        groups: &[u32],
        tree: usize,
    ) -> Result<Shuffles> {
        ensure!(tree < self.trees().len(), "the forest has no tree {tree}");
        let (store, groups, n_groups) = self.prepare_routes(job, &oob, groups)?;
        let bags = self.bags(oob.x)?;
        let (draft, seed) = (self.trees()[tree].to_draft(), bags.seeds[tree]);
        let mut routes = Routes::new(oob.x.n_rows(), n_groups)?;
        routes.trace(job, &oob, &bags.seen(job, tree)?, &store, &draft.nodes, &groups)?;
        let mut leaves = with_capacity(routes.rows.len())?;
        for leaf in &routes.leaves {
            let summary = draft.nodes[leaf.node as usize].summary;
            leaves.extend(routes.at(leaf.rows.clone()).iter().map(|&row| [row, summary]));
        }
        let (values, width) = (&draft.summaries.values, self.leaf_layout().channels());
        let mut predictions: Vec<f64> = zeroed(draft.summaries.rows.len().saturating_mul(width))?;
        for (summary, prediction) in predictions.chunks_mut(width).enumerate() {
            let entries = values.entries(self.leaf_layout(), summary);
            entries.for_each(|(channel, number)| prediction[channel as usize] = number);
        }
        let moves = permutation::moves(job, &oob, seed, &store, &draft, &routes)?;
        Ok(Shuffles { predictions, leaves, moves })
    }

    /// The importance of each group; `groups` numbers that of each source column, from 0.
    /// Progress counts trees.
    pub fn oob_importances(
        &self,
        job: &Job,
        oob: OobTable,
        groups: &[u32],
        method: ImportanceMethod,
    ) -> Result<Importances> {
        ensure!(self.timeline().is_none(), "risks have no squared error: score their shuffles");
        let (store, groups, n_groups) = self.prepare_routes(job, &oob, groups)?;
        let bags = self.bags(oob.x)?;
        let (mut spreads, mut n_trees, mut total) =
            (zeroed::<RunningSpread>(n_groups)?, 0, 0.0_f64);
        let score = |routes: &mut Result<Routes>, index: usize| {
            let routes = routes.as_mut().map_err(|error| error.clone())?;
            let (mut draft, seed) = (self.trees()[index].to_draft(), bags.seeds[index]);
            routes.trace(job, &oob, &bags.seen(job, index)?, &store, &draft.nodes, &groups)?;
            let weight: f64 = routes.rows.iter().map(|&row| oob.weight(row)).sum();
            let mut scores = match method {
                ImportanceMethod::Permutation => {
                    permutation::rises(job, &oob, seed, &store, &draft, self.leaf_layout(), routes)?
                }
                ImportanceMethod::Impurity => {
                    draft.derive_summaries(self.leaf_layout(), self.rule())?;
                    impurity::gains(job, &oob, &draft, self.leaf_layout(), routes)?
                }
            };
            scores
                .iter_mut()
                .for_each(|score| score.1 /= weight * self.leaf_layout().outputs() as f64);
            job.advance(1);
            let times = if oob.donors.is_some() { weight } else { 1.0 };
            Ok((weight > 0.0).then_some((scores, times)))
        };
        let new_routes = || Routes::new(oob.x.n_rows(), n_groups);
        job.in_order(self.trees().len(), new_routes, score, |_, scores| {
            let Some((scores, times)) = scores else { return };
            (n_trees, total) = (n_trees + 1, total + times);
            for (group, score) in scores {
                spreads[group as usize].add(score, times);
            }
        })?;
        ensure!(n_trees > 0, "no tree has an out-of-bag row");
        // A tree that never tests a group gives it nothing.
        spreads.iter_mut().for_each(|spread| spread.add(0.0, total - spread.count));
        Ok(Importances {
            mean: spreads.iter().map(|spread| spread.mean).collect(),
            std: spreads.iter().map(|spread| spread.root / total.sqrt()).collect(),
            n_trees,
        })
    }
}
