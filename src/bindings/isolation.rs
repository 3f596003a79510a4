//! Growing isolation trees, and scoring rows with them.

use pyo3::prelude::*;

use super::arrays::{Array, Contiguous};
use super::dataset::features_of;
use super::encoding::Categorical;
use super::forest::PyForest;
use super::limits;
use super::predict::per_row;
use super::run::Call;
use super::sampling::PyBootstrap;
use crate::Categories;
use crate::model::Forest;

/// Grows an isolation tree for each of `seeds`. The forest predicts a row's mean path length.
#[pyfunction]
#[pyo3(signature = (X, sampler, seeds, max_features, categorical=None, n_jobs=None, progress=None))]
pub(super) fn isolate<'py>(
    X: &Bound<'py, PyAny>,
    sampler: &PyBootstrap,
    seeds: &Bound<'py, PyAny>,
    max_features: usize,
    categorical: Option<&Categorical>,
    n_jobs: Option<isize>,
    progress: Option<Bound<'py, PyAny>>,
) -> PyResult<PyForest> {
    let (features, seeds) = (features_of(X)?, Contiguous::new(seeds)?.values().to_vec());
    let (x, sampler) = (features.matrix()?, &sampler.0);
    limits::check_trees(seeds.len())?;
    limits::check_draws(sampler)?;
    let categories = categorical.map_or_else(Categories::default, |given| given.categories(0));
    // At worst a node tries every column. With weights, each tree visits every row.
    let per_tree = sampler.draws().saturating_mul(x.n_columns() + 100).saturating_add(x.n_rows());
    let work = per_tree
        .saturating_mul(seeds.len())
        .saturating_add(x.n_rows().saturating_mul(x.n_columns()));
    Call { work, n_jobs, progress }.run(X.py(), |job| {
        crate::isolate(job, &x, (sampler, &seeds), &categories, max_features).map(PyForest::from)
    })
}

/// Each row's score, from -1 for the oddest to 0, by isolation trees that grew on `n_rows` each.
#[pyfunction]
#[pyo3(signature = (n_rows, forest, X, n_jobs=None))]
pub(super) fn isolation_scores<'py>(
    n_rows: usize,
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Array<'py, f64>> {
    per_row(&forest.model, X, Forest::encode, Forest::work, n_jobs, &[], |job, x, out| {
        forest.model.predict_isolation(job, x, n_rows, out)
    })
}

/// The mean depth of so many rows in an isolation tree that parts them all.
#[pyfunction]
pub(super) fn usual_path_length(n_rows: usize) -> f64 {
    crate::grow::usual_path_length(n_rows)
}
