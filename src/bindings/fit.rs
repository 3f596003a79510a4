//! From Python's training data to a grown forest.

use std::borrow::Cow;
use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Contiguous, Vector, private_copy};
use super::bootstrap::{self, Bootstrap};
use super::encoding::Categorical;
use super::features::Features;
use super::forest::Forest;
use super::labels::Labels;
use super::limits;
use super::names::Named;
use super::run::Call;
use crate::error::ensure;
use crate::grow::{self, Params, Splitter, Training, Weights};
use crate::model::Criterion;
use crate::predict::Voting;
use crate::prepare::{self, Categories};
use crate::{Result, bag};

/// The `bootstrap` argument.
#[derive(FromPyObject)]
enum Sampling<'py> {
    #[pyo3(annotation = "Bootstrap")]
    Given(Bound<'py, Bootstrap>),
    #[pyo3(annotation = "bool")]
    Default(bool),
}

impl Sampling<'_> {
    fn sampler(
        &self,
        n_rows: usize,
        weights: Option<&[f64]>,
        must_draw: bool,
    ) -> Result<Option<Cow<'_, bag::Bootstrap>>> {
        check_weighting(matches!(self, Self::Given(_)), weights.is_some())?;
        let sampler = match self {
            Self::Given(bootstrap) => Some(Cow::Borrowed(&bootstrap.get().0)),
            Self::Default(true) => Some(Cow::Owned(bag::Bootstrap::new(n_rows, n_rows, weights)?)),
            Self::Default(false) => None,
        };
        ensure!(sampler.is_some() || !must_draw, "balance_draws needs a bootstrap");
        Ok(sampler)
    }
}

/// Keeps the sorted columns of the latest fit that was given it, for the next on the same table.
#[pyclass(frozen, module = "quickwood.core")]
pub(super) struct RankCache(Arc<grow::RankCache>);

#[pymethods]
impl RankCache {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }
}

#[pymethods]
impl Forest {
    /// Grows a tree for each of `seeds`: by default, `tree_seeds(0, 100)`.
    ///
    /// `y` has a value, or a row of them, for each row of X. Under the criteria "gini" and
    /// "entropy" these are class codes from 0, and `n_classes` may give each output's number of
    /// classes. The other criteria are "squared_error", "poisson" and "absolute_error".
    ///
    /// `bootstrap` is True to draw as many rows as there are, in proportion to `sample_weight`;
    /// False to give every tree every row, with that weight; or a `Bootstrap`. `balance_draws`
    /// weights each tree's draws so that its classes weigh the same.
    ///
    /// `categorical` names the columns that hold codes of levels. `first_tree` is the place of
    /// the first of these trees in a forest that is grown in parts.
    ///
    /// Copies of a row never score each other's levels. The fit finds them itself, except that a
    /// `Bootstrap` must be told its `copies`, since out-of-bag predictions need them too.
    ///
    /// The limits mean what they do in scikit-learn, with every share of rows or features given
    /// as a count. `progress` is called now and then with the number of finished trees.
    ///
    /// Fits on one table that share a `RankCache` as `ranks` sort its columns only once.
    /// `summarise_splits` stores in each split the very value that it would have as a leaf.
    #[staticmethod]
    #[pyo3(signature = (
        X, y, *, criterion="squared_error", n_classes=None, sample_weight=None, seeds=None,
        bootstrap=Sampling::Default(true), balance_draws=false, splitter="best",
        max_features=None, max_depth=None, min_samples_split=2, min_samples_leaf=1,
        min_weight_fraction_leaf=0.0, min_impurity_decrease=0.0, max_leaf_nodes=None,
        ccp_alpha=0.0, monotonic_cst=None, voting="soft", categorical=None, first_tree=0,
        n_jobs=None, progress=None, ranks=None, summarise_splits=false,
    ))]
    fn fit<'py>(
        X: &Bound<'py, PyAny>,
        y: &Bound<'py, PyAny>,
        criterion: &str,
        n_classes: Option<Vec<usize>>,
        sample_weight: Option<&Bound<'py, PyAny>>,
        seeds: Option<&Bound<'py, PyAny>>,
        bootstrap: Sampling<'py>,
        balance_draws: bool,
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
        voting: &str,
        categorical: Option<Bound<'py, Categorical>>,
        first_tree: usize,
        n_jobs: Option<isize>,
        progress: Option<Bound<'py, PyAny>>,
        ranks: Option<&RankCache>,
        summarise_splits: bool,
    ) -> PyResult<Self> {
        let (criterion, voting) = (Criterion::parse(criterion)?, Voting::parse(voting)?);
        let params = Params {
            criterion,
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
            summarise_splits,
            ranks: ranks.map(|ranks| Arc::clone(&ranks.0)),
            further_views: Vec::new(),
        };
        let (features, labels) = (Features::new(X)?, Labels::new(&private_copy(y)?, criterion)?);
        let x = features.matrix()?;
        let task = labels.task(x.n_rows(), n_classes)?;
        voting.check(&task)?;
        let seeds = match seeds {
            Some(seeds) => Contiguous::new(seeds)?.values().to_vec(),
            None => bootstrap::seeds(0, 100)?,
        };
        limits::check_trees(seeds.len())?;
        let sample_weight = sample_weight.map(private_copy).transpose()?;
        let sample_weight = Contiguous::optional(sample_weight.as_ref())?;
        let sample_weight = sample_weight.as_ref().map(Contiguous::values);
        let sampler = bootstrap.sampler(x.n_rows(), sample_weight, balance_draws)?;
        let sampler = sampler.as_deref();
        sampler.map(limits::check_draws).transpose()?;
        let weights = match sampler {
            Some(sampler) if balance_draws => Weights::DrawnThenBalanced(sampler),
            Some(sampler) => Weights::Drawn(sampler),
            None => sample_weight.map_or(Weights::Equal, Weights::Fixed),
        };
        let training = Training { x: &x, task: &task, targets: labels.targets(), weights };
        let categorical = categorical.as_ref().map(Bound::get);
        let seeks_copies = categorical.is_some() && !matches!(bootstrap, Sampling::Given(_));
        let draws = sampler.map_or(0, bag::Bootstrap::draws);
        let work = seeds.len().saturating_mul(tree_work(&training, &params).saturating_add(draws));
        Call { work, n_jobs, progress }.run(X.py(), |job| {
            let find = || crate::find_copies(job, &x, training.targets);
            let copies = if seeks_copies { find()? } else { None };
            let groups = copies.as_deref().or(sampler.and_then(bag::Bootstrap::groups));
            let categories = categorical.map_or_else(Categories::default, |categorical| {
                categorical.categories(groups, first_tree)
            });
            Self::new(prepare::fit(job, &training, &categories, &params, &seeds)?, voting)
        })
    }
}

/// Roughly the most nanoseconds that a tree takes: even one as deep as it has rows must stop on
/// Ctrl-C.
fn tree_work(Training { x, task, .. }: &Training, params: &Params) -> usize {
    // Ranking a column costs as much as searching it on this many levels, however few there are.
    const RANKING_LEVELS: usize = 32;
    let levels = x.n_rows().min(params.max_depth.saturating_add(RANKING_LEVELS));
    let searches = [x.n_rows(), levels, x.n_columns(), task.channels()];
    searches.into_iter().fold(1, usize::saturating_mul).saturating_add(2_000)
}

pub(super) fn check_weighting(has_bootstrap: bool, has_weights: bool) -> Result<()> {
    ensure!(
        !(has_bootstrap && has_weights),
        "give the weights to the Bootstrap, not as sample_weight"
    );
    Ok(())
}

/// A hash of X and y that depends on their values alone, not on their types or layout.
///
/// Values count as cast to float32, but exactly in the `precise` columns.
#[pyfunction]
#[pyo3(signature = (X, y, n_jobs=None, precise=None))]
pub(super) fn fingerprint(
    X: &Bound<PyAny>,
    y: &Bound<PyAny>,
    n_jobs: Option<isize>,
    precise: Option<Vec<usize>>,
) -> PyResult<u64> {
    let (features, labels) = (Features::new(X)?, labels_as_given(y)?);
    let (x, targets) = (features.matrix()?, labels.targets());
    let call = Call::new(x.n_rows().saturating_mul(x.n_columns()) / 2, n_jobs);
    call.run(X.py(), |job| crate::fingerprint(job, &x, targets, &precise.unwrap_or_default()))
}

/// For each row, the first row that it is a copy of, or else itself; None if there are no copies.
///
/// Rows are copies if they are equal in X and y, apart from columns of ids, and chance would not
/// make them so.
#[pyfunction]
#[pyo3(signature = (X, y, n_jobs=None))]
pub(super) fn find_copies<'py>(
    X: &Bound<'py, PyAny>,
    y: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Option<Vector<'py, u32>>> {
    let (features, labels) = (Features::new(X)?, labels_as_given(y)?);
    let (x, targets) = (features.matrix()?, labels.targets());
    let call = Call::new(x.n_rows().saturating_mul(x.n_columns()).saturating_mul(20), n_jobs);
    let copies = call.run(X.py(), |job| crate::find_copies(job, &x, targets))?;
    Ok(copies.map(|copies| copies.into_pyarray(X.py())))
}

fn labels_as_given<'py>(y: &Bound<'py, PyAny>) -> PyResult<Labels<'py>> {
    Ok(match Contiguous::borrow(y) {
        Some(codes) => Labels::Classes(codes),
        None => Labels::Values(Contiguous::new(y)?),
    })
}

/// The order in which a node draws features, so that tests can audit its split.
///
/// `path` leads from the root of the tree with this seed to the node; True is right.
#[pyfunction]
pub(super) fn draw_order(seed: u32, path: Vec<bool>, n_features: u32) -> Vec<u32> {
    grow::draw_order(seed, &path, n_features as usize)
}
