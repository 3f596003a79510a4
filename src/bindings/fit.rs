//! From Python's training data to a grown forest.

use std::sync::Arc;

use pyo3::prelude::*;

use super::arrays::Contiguous;
use super::bootstrap::Bootstrap;
use super::encoding::Categorical;
use super::features::Features;
use super::run::Call;
use crate::error::ensure;
use crate::grow::{self, Params, Targets, Training, Weights};
use crate::model::{Criterion, Forest, Task};
use crate::prepare::{self, Categories};
use crate::{Result, bag};

/// y, converted for a criterion.
pub(super) enum Labels<'py> {
    Values(Contiguous<'py, f64>),
    Classes(Contiguous<'py, u32>),
}

impl<'py> Labels<'py> {
    pub fn new(y: &Bound<'py, PyAny>, criterion: Criterion) -> PyResult<Self> {
        if !criterion.classifies() {
            return Ok(Self::Values(Contiguous::new(y)?));
        }
        if let Some(codes) = Contiguous::borrow(y) {
            return Ok(Self::Classes(codes));
        }
        check_codes(Contiguous::new(y)?.values())?;
        Ok(Self::Classes(Contiguous::new(y)?))
    }

    fn targets(&self) -> Targets<'_> {
        match self {
            Self::Values(values) => Targets::Values(values.values()),
            Self::Classes(codes) => Targets::Classes(codes.values()),
        }
    }

    /// Without `n_classes`, each output has the classes up to its greatest code.
    fn task(&self, n_rows: usize, n_classes: Option<Vec<usize>>) -> Result<Task> {
        let shape = match self {
            Self::Values(values) => values.shape(),
            Self::Classes(codes) => codes.shape(),
        };
        let outputs = shape.get(1).copied().unwrap_or(1);
        ensure!(
            matches!(shape.len(), 1 | 2) && shape[0] == n_rows && outputs > 0,
            "y must have a value or a row of values for each of {n_rows} rows, not shape {shape:?}"
        );
        let Self::Classes(codes) = self else {
            ensure!(n_classes.is_none(), "n_classes needs the criterion \"gini\" or \"entropy\"");
            return Ok(Task::Regression { outputs });
        };
        let count = |output: usize| {
            let codes = codes.values().iter().skip(output).step_by(outputs);
            codes.max().map_or(0, |&code| code as usize + 1)
        };
        let classes = n_classes.unwrap_or_else(|| (0..outputs).map(count).collect());
        ensure!(classes.len() == outputs, "n_classes must have an entry for each output of y");
        Ok(Task::Classification { classes })
    }
}

fn check_codes(codes: &[f64]) -> Result<()> {
    ensure!(
        codes.iter().all(|&code| f64::from(code as u32) == code),
        "classes must be coded as whole numbers from 0"
    );
    Ok(())
}

/// The `bootstrap` argument.
#[derive(FromPyObject)]
pub(super) enum Sampling<'py> {
    Given(Bound<'py, Bootstrap>),
    Default(bool),
}

/// Keeps the sorted columns of the latest fit that was given it, for the next on the same table.
#[pyclass(frozen, module = "quickwood.core")]
pub(super) struct RankCache(pub Arc<grow::RankCache>);

#[pymethods]
impl RankCache {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }
}

/// The arguments of one fit.
pub(super) struct Fit<'py> {
    pub features: Features<'py>,
    pub labels: Labels<'py>,
    pub n_classes: Option<Vec<usize>>,
    pub sample_weight: Option<Contiguous<'py, f64>>,
    pub sampling: Sampling<'py>,
    pub balance_draws: bool,
    pub seeds: Vec<u32>,
    pub params: Params,
    pub categorical: Option<Bound<'py, Categorical>>,
    pub first_tree: usize,
}

impl Fit<'_> {
    pub fn run(
        mut self,
        py: Python<'_>,
        n_jobs: Option<isize>,
        progress: Option<Bound<PyAny>>,
    ) -> PyResult<Forest> {
        let x = self.features.matrix()?;
        let (n_rows, n_features) = (x.n_rows(), x.n_columns());
        let task = self.labels.task(n_rows, self.n_classes.take())?;
        let sample_weight = self.sample_weight.as_ref().map(Contiguous::values);
        let default;
        let bootstrap = match &self.sampling {
            Sampling::Given(bootstrap) => Some(&bootstrap.get().0),
            Sampling::Default(true) => {
                default = bag::Bootstrap::new(n_rows, n_rows, sample_weight)?;
                Some(&default)
            }
            Sampling::Default(false) => None,
        };
        self.check_sampling()?;
        let weights = match bootstrap {
            Some(bootstrap) if self.balance_draws => Weights::DrawnThenBalanced(bootstrap),
            Some(bootstrap) => Weights::Drawn(bootstrap),
            None => sample_weight.map_or(Weights::Equal, Weights::Fixed),
        };
        let training = Training { x: &x, task: &task, targets: self.labels.targets(), weights };
        let (params, seeds) = (&self.params, &self.seeds);

        // A tree can be as deep as it has rows, and such a fit too must stop on Ctrl-C.
        let searches = [n_rows, n_rows.min(params.max_depth), n_features, task.channels()];
        let per_tree = searches.into_iter().fold(1, usize::saturating_mul);
        let per_tree = per_tree.saturating_add(bootstrap.map_or(0, bag::Bootstrap::draws));
        let work = seeds.len().saturating_mul(per_tree.saturating_add(2_000));
        let categories = match &self.categorical {
            Some(categorical) => {
                let Categorical { columns, weights, seed, supervised } = categorical.get();
                Categories {
                    columns,
                    unsupervised: !supervised,
                    weights: weights.as_deref(),
                    groups: bootstrap.and_then(bag::Bootstrap::groups),
                    seed: *seed,
                    first_tree: self.first_tree,
                }
            }
            None => Categories::default(),
        };
        Call { work, n_jobs, progress }
            .run(py, |job| prepare::fit(job, &training, &categories, params, seeds))
    }

    fn check_sampling(&self) -> Result<()> {
        ensure!(
            self.sample_weight.is_none() || !matches!(self.sampling, Sampling::Given(_)),
            "give the weights to the Bootstrap, not as sample_weight"
        );
        ensure!(
            !self.balance_draws || !matches!(self.sampling, Sampling::Default(false)),
            "balance_draws needs a bootstrap"
        );
        Ok(())
    }
}

/// A hash of X and y that depends on their values alone, not on their types or layout.
///
/// Values count as cast to float32, but exactly in the `precise` columns.
#[pyfunction]
#[pyo3(signature = (X, y, n_jobs=None, precise=None))]
#[allow(non_snake_case)]
pub(super) fn fingerprint(
    X: &Bound<PyAny>,
    y: &Bound<PyAny>,
    n_jobs: Option<isize>,
    precise: Option<Vec<usize>>,
) -> PyResult<u64> {
    let features = Features::new(X)?;
    let labels = match Contiguous::borrow(y) {
        Some(codes) => Labels::Classes(codes),
        None => Labels::Values(Contiguous::new(y)?),
    };
    let (x, targets) = (features.matrix()?, labels.targets());
    let call = Call::new(x.n_rows().saturating_mul(x.n_columns()) / 2, n_jobs);
    call.run(X.py(), |job| crate::fingerprint(job, &x, targets, &precise.unwrap_or_default()))
}

/// The order in which a node draws features, so that tests can audit its split.
///
/// `path` leads from the root of the tree with this seed to the node; True is right.
#[pyfunction]
pub(super) fn draw_order(seed: u32, path: Vec<bool>, n_features: u32) -> Vec<u32> {
    grow::draw_order(seed, &path, n_features as usize)
}
