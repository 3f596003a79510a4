//! How far trees grow, and what each node may try.

use crate::Result;
use crate::error::ensure;
use crate::strategy::Labeller;

/// How a cut is chosen on each drawn feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Splitter {
    /// The best of all cuts.
    Best,
    /// One uniform threshold, as in extra trees.
    Random,
}

/// The settings of every tree, with scikit-learn's meanings and all fractions of rows and
/// features resolved to counts.
#[derive(Clone, Debug)]
pub struct Params {
    /// How cuts are chosen.
    pub splitter: Splitter,
    /// Features drawn per node, constant ones included.
    pub max_features: usize,
    /// The depth at which nodes are leaves.
    pub max_depth: usize,
    /// The fewest distinct rows that a node needs to be split.
    pub min_samples_split: usize,
    /// The fewest distinct rows in a leaf.
    pub min_samples_leaf: usize,
    /// The least share of the tree's weight in a leaf.
    pub min_weight_fraction_leaf: f64,
    /// The least gain for which a split is kept.
    pub min_impurity_decrease: f64,
    /// If set, trees grow best-first to this many leaves.
    pub max_leaf_nodes: Option<usize>,
    /// The price of a leaf in cost-complexity pruning; 0 skips it.
    pub ccp_alpha: f64,
    /// Empty, or -1, 0 or 1 per feature: how the prediction (of the second class) must move.
    pub monotonic: Vec<i8>,
    /// Whether each split keeps the summary that it would have as a leaf, to the last bit, so that
    /// the tree can be cut short.
    pub summarise_splits: bool,
    /// Whether each tree's rows are weighted so that its classes weigh the same.
    pub balance_draws: bool,
}

impl Default for Params {
    /// Fully grown trees that search every feature.
    fn default() -> Self {
        Self {
            splitter: Splitter::Best,
            max_features: usize::MAX,
            max_depth: usize::MAX,
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_weight_fraction_leaf: 0.0,
            min_impurity_decrease: 0.0,
            max_leaf_nodes: None,
            ccp_alpha: 0.0,
            monotonic: Vec::new(),
            summarise_splits: false,
            balance_draws: false,
        }
    }
}

impl Params {
    /// Refuses the settings that honest trees lack. Most would need the leaves' final values.
    pub(crate) fn check_honest(&self) -> Result<()> {
        ensure!(
            self.splitter == Splitter::Best
                && self.monotonic.is_empty()
                && self.max_leaf_nodes.is_none()
                && [self.ccp_alpha, self.min_impurity_decrease, self.min_weight_fraction_leaf]
                    == [0.0; 3],
            "honest trees take only max_features, max_depth, min_samples_split and min_samples_leaf"
        );
        Ok(())
    }

    /// Refuses settings that make no sense, or do not suit these labels and so many features.
    pub(crate) fn check(&self, labeller: Labeller, n_features: usize) -> Result<()> {
        ensure!(self.max_features >= 1, "max_features must be at least 1");
        ensure!(self.min_samples_leaf >= 1, "min_samples_leaf must be at least 1");
        ensure!(
            (0.0..=0.5).contains(&self.min_weight_fraction_leaf),
            "min_weight_fraction_leaf must be from 0 to 0.5"
        );
        ensure!(self.min_impurity_decrease >= 0.0, "min_impurity_decrease must be at least 0");
        ensure!(self.ccp_alpha >= 0.0, "ccp_alpha must be at least 0");
        ensure!(
            labeller.follow_up().is_none()
                || self.monotonic.is_empty()
                    && self.ccp_alpha == 0.0
                    && self.min_impurity_decrease == 0.0,
            "survival trees take no monotonic_cst, ccp_alpha or min_impurity_decrease"
        );
        if self.monotonic.is_empty() {
            return Ok(());
        }
        ensure!(
            labeller.outputs() == 1,
            "Monotonicity constraints are not supported with multiple outputs."
        );
        let len = self.monotonic.len();
        ensure!(
            len == n_features,
            "monotonic_cst has shape {len} but the input data X has {n_features} features."
        );
        ensure!(
            self.monotonic.iter().all(|direction| (-1..=1).contains(direction)),
            "monotonic_cst must hold only -1, 0 or 1"
        );
        ensure!(
            labeller.channels() <= 2,
            "Monotonicity constraints are not supported with multiclass classification."
        );
        Ok(())
    }
}
