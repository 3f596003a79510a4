//! From Python's training data to a grown forest.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Contiguous, private_copy};
use super::dataset::{GivenTable, PyRankCache};
use super::encoding::Categorical;
use super::forest::PyForest;
use super::limits;
use super::names::NamedChoice;
use super::run::Call;
use super::sampling::{self, Sampling};
use super::targets::TargetArray;
use crate::error::ensure;
use crate::grow::{self, Params, Splitter};
use crate::kinds::Kind;
use crate::model::Voting;
use crate::{Categories, FitPlan, Matrix, Result};

/// The keywords of `Forest.fit` that say how each tree grows. It is a class only so that PyO3
/// checks their names and types.
#[pyclass(frozen)]
struct Growth(Params);

#[pymethods]
impl Growth {
    #[new]
    #[pyo3(signature = (
        *, splitter="best", max_features=None, max_depth=None, min_samples_split=2,
        min_samples_leaf=1, min_weight_fraction_leaf=0.0, min_impurity_decrease=0.0,
        max_leaf_nodes=None, ccp_alpha=0.0, monotonic_cst=None, balance_draws=false,
        summarise_splits=false,
    ))]
    fn new(
        splitter: &str,
        max_features: Option<usize>,
        max_depth: Option<usize>,
        min_samples_split: usize,
        min_samples_leaf: usize,
        min_weight_fraction_leaf: f64,
        min_impurity_decrease: f64,
        max_leaf_nodes: Option<usize>,
        ccp_alpha: f64,
        monotonic_cst: Option<Vec<i8>>,
        balance_draws: bool,
        summarise_splits: bool,
    ) -> Result<Self> {
        Ok(Self(Params {
            splitter: Splitter::parse(splitter)?,
            max_features: max_features.unwrap_or(usize::MAX),
            max_depth: max_depth.unwrap_or(usize::MAX),
            min_samples_split,
            min_samples_leaf,
            min_weight_fraction_leaf,
            min_impurity_decrease,
            max_leaf_nodes,
            ccp_alpha,
            monotonic: monotonic_cst.unwrap_or_default(),
            balance_draws,
            summarise_splits,
        }))
    }
}

#[pymethods]
impl PyForest {
    /// Grows a tree for each of `seeds`: by default, `tree_seeds(0, 100)`.
    ///
    /// X may be a `Dataset`, so that several fits rank its columns only once. Fits on one table
    /// that share a `RankCache` as `ranks` do so too.
    ///
    /// `y` has a value, or a row of them, for each row of X. Under the criteria "gini" and
    /// "entropy" these are class codes from 0, and `n_classes` may give each output's number of
    /// classes. The other criteria are "squared_error", "poisson" and "absolute_error". `kind` is
    /// "classification" or "regression", which follow from the criterion; "quantile", whose leaves
    /// keep their targets for `predict_quantiles`; "embedding", for a y of noise; or "survival".
    /// That follows from the criterion "logrank", and its `y` has an event, 1 or 0, and then a time.
    /// The criteria "honest_squared_error" and "effect" grow the trees of a causal forest, whose
    /// leaves hold moments. They need a `Bootstrap` of the honest scheme.
    ///
    /// `bootstrap` is True to draw as many rows as there are, in proportion to `sample_weight`;
    /// False to give every tree every row, with that weight; or a `Bootstrap`. The forest keeps
    /// that and its seeds, for out-of-bag work.
    ///
    /// `categorical` names the columns that hold codes of levels. `first_tree` is the place of
    /// the first of these trees in a forest that is grown in parts. Copies of a row never score
    /// each other's levels. The fit finds them itself, unless it is given a `Bootstrap`, which
    /// must be told its `copies`.
    ///
    /// `progress` is called now and then with the number of finished trees.
    ///
    /// `growth` takes `splitter="best"`, `max_features=None`, `max_depth=None`,
    /// `min_samples_split=2`, `min_samples_leaf=1`, `min_weight_fraction_leaf=0.0`,
    /// `min_impurity_decrease=0.0`, `max_leaf_nodes=None`, `ccp_alpha=0.0` and
    /// `monotonic_cst=None`. They mean what they do in scikit-learn, with every share of rows or
    /// features given as a count. `balance_draws=True` weights each tree's draws so that its
    /// classes weigh the same. `summarise_splits=True` stores in each split the very value that it
    /// would have as a leaf.
    #[staticmethod]
    #[pyo3(signature = (
        X, y, *, kind=None, criterion="squared_error", n_classes=None, voting="soft",
        bootstrap=Sampling::Default(true), sample_weight=None, seeds=None, categorical=None,
        first_tree=0, ranks=None, n_jobs=None, progress=None, **growth,
    ))]
    // PyO3 would show the default of `bootstrap` as "...".
    #[pyo3(text_signature = "(X, y, *, kind=None, criterion='squared_error', n_classes=None, \
        voting='soft', bootstrap=True, sample_weight=None, seeds=None, categorical=None, \
        first_tree=0, ranks=None, n_jobs=None, progress=None, **growth)")]
    fn fit<'py>(
        X: &Bound<'py, PyAny>,
        y: &Bound<'py, PyAny>,
        kind: Option<&str>,
        criterion: &str,
        n_classes: Option<Vec<usize>>,
        voting: &str,
        bootstrap: Sampling<'py>,
        sample_weight: Option<&Bound<'py, PyAny>>,
        seeds: Option<&Bound<'py, PyAny>>,
        categorical: Option<&Categorical>,
        first_tree: usize,
        ranks: Option<&PyRankCache>,
        n_jobs: Option<isize>,
        progress: Option<Bound<'py, PyAny>>,
        growth: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let growth = X.py().get_type::<Growth>().call((), growth)?.cast_into::<Growth>()?;
        let (kind, voting) = (Kind::choose(kind, criterion)?, Voting::parse(voting)?);
        let (given, y) = (GivenTable::new(X)?, TargetArray::new(&private_copy(y)?, kind)?);
        let (mut data, params) = (given.dataset()?, &growth.get().0);
        let recipe = &y.recipe(kind, criterion, data.x().n_rows(), n_classes)?;
        let seeds = &match seeds {
            Some(seeds) => Contiguous::new(seeds)?.values().to_vec(),
            None => sampling::seeds(0, 100)?,
        };
        let mut sampler = bootstrap.sampler(data.x().n_rows(), sample_weight)?;
        limits::check_trees(seeds.len())?;
        limits::check_draws(&sampler)?;
        check_balancing(params, sampler.leaves_rows_out())?;
        let categories = categorical.map_or_else(Categories::default, |c| c.categories(first_tree));
        let seeks_copies = categorical.is_some() && !matches!(bootstrap, Sampling::Given(_));
        let (y, ranks) = (y.targets(), ranks.filter(|_| !given.is_dataset));

        let per_tree = tree_work(data.x(), recipe.leaves().channels(), params);
        let work = seeds.len().saturating_mul(per_tree.saturating_add(sampler.draws()));
        Call { work, n_jobs, progress }.run(X.py(), |job| {
            if let Some(ranks) = ranks {
                data = ranks.0.dataset(job, data.x().clone())?;
            }
            if seeks_copies && let Some(copies) = data.find_copies(job, y)? {
                sampler = Arc::new(Arc::unwrap_or_clone(sampler).with_copies(&copies)?);
            }
            let plan = FitPlan { recipe, y, sampler: &sampler, seeds, params, categories, voting };
            crate::fit(job, &data, &plan).map(Self::from)
        })
    }
}

fn check_balancing(params: &Params, draws_rows: bool) -> Result<()> {
    ensure!(draws_rows || !params.balance_draws, "balance_draws needs a bootstrap");
    Ok(())
}

/// A rough upper bound on the nanoseconds that a tree takes. It assumes the deepest tree possible,
/// so that no slow fit is taken for a short one and left deaf to Ctrl-C.
fn tree_work(x: &Matrix, channels: usize, params: &Params) -> usize {
    // Ranking a column costs as much as searching it on this many levels, however few there are.
    const RANKING_LEVELS: usize = 32;
    let levels = x.n_rows().min(params.max_depth.saturating_add(RANKING_LEVELS));
    let searches = [x.n_rows(), levels, x.n_columns(), channels];
    searches.into_iter().fold(1, usize::saturating_mul).saturating_add(2_000)
}

/// The order in which a node draws features, so that tests can audit its split.
///
/// `path` leads from the root of the tree with this seed to the node; True is right.
#[pyfunction]
pub(super) fn draw_order(seed: u32, path: Vec<bool>, n_features: u32) -> Vec<u32> {
    grow::draw_order(seed, &path, n_features as usize)
}
