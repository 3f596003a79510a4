//! Out-of-bag predictions, and the sums behind curves and searches.

use numpy::PyReadwriteArrayDyn;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{Array, Contiguous};
use super::dataset::features_of;
use super::forest::PyForest;
use super::predict::{per_row, prediction_width};
use super::run::Call;
use super::sampling::{GivenBags, PyBootstrap};
use crate::model::{Forest, SizeLimits};
use crate::predict::OobSums;

#[pymethods]
impl PyForest {
    /// As `predict` on the training rows, each by the trees that did not draw it; NaN if all did.
    ///
    /// A forest that does not know its bags needs the `bootstrap` and `seeds` of its fit.
    #[pyo3(signature = (X, bootstrap=None, seeds=None, n_jobs=None))]
    fn predict_oob<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        bootstrap: Option<Bound<'py, PyBootstrap>>,
        seeds: Option<Bound<'py, PyAny>>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        let model = match (bootstrap, seeds) {
            (Some(bootstrap), Some(seeds)) => &GivenBags(bootstrap, seeds).put_into(&self.model)?,
            (None, None) => &self.model,
            _ => return Err(PyTypeError::new_err("give both bootstrap and seeds, or neither")),
        };
        per_row(
            model,
            X,
            Forest::encode_training,
            Forest::work,
            n_jobs,
            prediction_width(model).as_slice(),
            |job, x, out| model.predict_oob(job, x, out),
        )
    }
}

/// Adds each tree's predictions for the training rows that it did not draw to `sums`, and counts
/// them in `counts`.
///
/// `sums` is by stage, limit, row and channel, and `counts` by stage and row. `stages` are rising
/// numbers of trees, and the first adds to what the arrays hold. Each of `limits` is a `max_depth`
/// and a `min_samples_split` at which to cut the trees short. `squares` is the targets by row and
/// channel, and an array that gains the squares of the trees' errors.
#[pyfunction]
#[pyo3(signature = (forest, X, stages, sums, counts, *, limits=None, squares=None, n_jobs=None))]
pub(super) fn add_oob<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    stages: Vec<usize>,
    mut sums: PyReadwriteArrayDyn<'py, f64>,
    mut counts: PyReadwriteArrayDyn<'py, u32>,
    limits: Option<Vec<(Option<usize>, usize)>>,
    mut squares: Option<(Bound<'py, PyAny>, PyReadwriteArrayDyn<'py, f64>)>,
    n_jobs: Option<isize>,
) -> PyResult<()> {
    let (model, features) = (&forest.model, features_of(X)?);
    let x = model.encode_training(features.matrix()?)?;
    let limit = |(max_depth, min_samples_split): (Option<usize>, usize)| SizeLimits {
        max_depth: max_depth.unwrap_or(usize::MAX),
        min_samples_split,
    };
    let limits: Vec<_> = limits.into_iter().flatten().map(limit).collect();
    let truth = Contiguous::optional(squares.as_ref().map(|(truth, _)| truth))?;
    let squares = squares.as_mut().map(|(_, squares)| squares.as_slice_mut()).transpose()?;
    let totals = OobSums {
        stages: &stages,
        limits: &limits,
        sums: sums.as_slice_mut()?,
        counts: counts.as_slice_mut()?,
        squares: truth.as_ref().map(Contiguous::values).zip(squares),
    };
    let work = model.work(x.n_rows()).saturating_mul(2 + limits.len());
    Call::new(work, n_jobs).run(X.py(), |job| model.add_oob(job, &x, totals))
}

/// What `forest.predict_oob(X)` would be if the leaves held the means of `values`, which are rows
/// by channels. A row that every tree drew gets zeros.
#[pyfunction]
#[pyo3(signature = (forest, X, values, n_jobs=None))]
pub(super) fn smooth_oob<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    values: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py, f64>> {
    let (model, given) = (&forest.model, Contiguous::new(values)?);
    let (values, entry) = (given.values(), given.shape().get(1..).unwrap_or_default());
    let work = |model: &Forest, n_rows| model.work(n_rows).saturating_mul(4);
    per_row(model, X, Forest::encode_training, work, n_jobs, entry, |job, x, out| {
        model.smooth_oob(job, x, values, out)
    })
}
