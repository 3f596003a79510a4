//! What to grow, and from what.

use std::sync::Arc;

use super::RankCache;
use crate::Matrix;
use crate::bag::Bootstrap;
use crate::model::{Criterion, Task};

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
    /// The impurity to reduce.
    pub criterion: Criterion,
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
    /// Saves ranking the same table again in the next fit.
    pub ranks: Option<Arc<RankCache>>,
    /// The last columns of a dense X may be further views of the features before them. Each is
    /// searched whenever its feature, listed here in rising order, is drawn.
    pub further_views: Vec<u32>,
}

impl Params {
    /// Fully grown trees that search every feature.
    pub fn new(criterion: Criterion) -> Self {
        Self {
            criterion,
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
            ranks: None,
            further_views: Vec::new(),
        }
    }
}

/// The targets, row by row with one entry per output.
#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// Numbers.
    Values(&'a [f64]),
    /// Class codes, from 0 in each output.
    Classes(&'a [u32]),
}

/// The weight of each row in a tree. Rows of weight 0 are left out.
#[derive(Clone, Copy, Debug)]
pub enum Weights<'a> {
    /// 1 for every row.
    Equal,
    /// The same given weights in every tree.
    Fixed(&'a [f64]),
    /// How often the tree draws the row.
    Drawn(&'a Bootstrap),
    /// As `Drawn`, times class weights that balance the tree's draws.
    DrawnThenBalanced(&'a Bootstrap),
}

/// The training data.
#[derive(Clone, Copy, Debug)]
pub struct Training<'a> {
    /// The features. NaN is a missing value.
    pub x: &'a Matrix<'a>,
    /// The shape of the targets.
    pub task: &'a Task,
    /// The targets.
    pub targets: Targets<'a>,
    /// The row weights.
    pub weights: Weights<'a>,
}
