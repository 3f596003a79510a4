//! What treatment effects and standard errors are worked out from.

use pyo3::prelude::*;

use super::arrays::{Array, Contiguous, shaped};
use super::forest::PyForest;
use super::predict::per_row;
use super::run::Call;
use crate::Matrix;
use crate::memory::zeroed;
use crate::model::Forest;
use crate::predict::{EFFECT_FIELDS, JACKKNIFE_FIELDS};

/// For each row, a causal forest's effect, and two mean squares of its trees' errors: between the
/// pairs of trees, and within them.
#[pyfunction]
#[pyo3(signature = (forest, X, n_jobs=None))]
pub(super) fn predict_effects<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py, f64>> {
    let (model, work) =
        (&forest.model, |model: &Forest, n_rows| model.work(n_rows).saturating_mul(3));
    per_row(model, X, Forest::encode, work, n_jobs, &[EFFECT_FIELDS], |job, x, out| {
        model.predict_effects(job, x, out)
    })
}

/// For each row and channel, three numbers about the trees' deviations from their mean: the
/// greatest, and in that unit their quadratic form and the sum of their squares.
///
/// `triangle` is the lower half of the form's matrix, row by row.
#[pyfunction]
#[pyo3(signature = (forest, X, triangle, n_jobs=None))]
pub(super) fn jackknife<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    triangle: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py, f64>> {
    let (model, triangle) = (&forest.model, Contiguous::<f32>::new(triangle)?);
    let (triangle, shape) = (triangle.values(), [model.leaf_layout().channels(), JACKKNIFE_FIELDS]);
    per_row(model, X, Forest::encode, jackknife_work, n_jobs, &shape, |job, x, out| {
        model.jackknife(job, x, triangle, out)
    })
}

/// As `jackknife`, for `n_rows` made-up rows that resemble the training rows.
#[pyfunction]
#[pyo3(signature = (forest, n_rows, triangle, n_jobs=None))]
pub(super) fn jackknife_of_invented_rows<'py>(
    forest: &PyForest,
    n_rows: usize,
    triangle: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py, f64>> {
    let (py, model, triangle) = (triangle.py(), &forest.model, Contiguous::<f32>::new(triangle)?);
    let (triangle, channels) = (triangle.values(), model.leaf_layout().channels());
    let out = Call::new(jackknife_work(model, n_rows), n_jobs).run(py, |job| {
        let mut out = zeroed(n_rows.saturating_mul(channels * JACKKNIFE_FIELDS))?;
        let rows = model.invent_rows(job, n_rows)?;
        model.jackknife(job, &Matrix::from_rows(&rows, model.n_features())?, triangle, &mut out)?;
        Ok(out)
    })?;
    Ok(shaped(py, out, &[n_rows, channels, JACKKNIFE_FIELDS]))
}

fn jackknife_work(model: &Forest, n_rows: usize) -> usize {
    let forms = n_rows.saturating_mul(model.leaf_layout().channels()).saturating_add(32);
    model.work(n_rows).saturating_add(forms.saturating_mul(model.trees().len().pow(2) / 64))
}
