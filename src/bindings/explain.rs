//! Explanations of a [`PyForest`]. `quickwood` wraps them in results that have names and plots.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Array, Contiguous, Vector, shaped};
use super::dataset::features_of;
use super::forest::PyForest;
use super::names::NamedChoice;
use super::run::Call;
use crate::explain::{ImportanceMethod, OobTable, PointGrid, Shuffles};
use crate::memory::collect;
use crate::model::Forest;

/// SHAP values, base values, and interaction values if they were asked for.
type ShapArrays<'py> = (Array<'py, f64>, Vector<'py, f64>, Option<Array<'py, f64>>);

/// Exact path-dependent SHAP values, rows by features by channels, and each channel's base value.
/// With `interactions`, the third result is rows by features by features by channels.
///
/// The channels are those of `Forest.predict`. `progress` is called with rows times trees.
#[pyfunction]
#[pyo3(signature = (forest, X, n_jobs=None, progress=None, *, interactions=false))]
pub(super) fn shap_values<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
    progress: Option<Bound<'py, PyAny>>,
    interactions: bool,
) -> PyResult<ShapArrays<'py>> {
    let (py, features, model) = (X.py(), features_of(X)?, &forest.model);
    let x = model.encode(features.matrix()?)?;
    let (rows, sources, channels) = (x.n_rows(), model.n_sources(), model.leaf_layout().channels());
    let per_row = model.n_nodes().saturating_add(sources.saturating_mul(channels));
    let per_row = per_row.saturating_mul(if interactions { sources } else { 1 });
    let call = Call { work: per_row.saturating_mul(rows + 16), n_jobs, progress };
    let shap = call.run(py, |job| model.shap(job, &x, interactions, &forest.shap_memo))?;
    let pairs = shap.interactions.map(|all| shaped(py, all, &[rows, sources, sources, channels]));
    Ok((shaped(py, shap.values, &[rows, sources, channels]), shap.base.into_pyarray(py), pairs))
}

/// The mean prediction for the rows of X if they took their `features` from each row of `points`:
/// points by channels. With `individual`, it is each row's own: rows by points by channels.
///
/// `points` has all the columns of X. `progress` is called with rows times trees.
#[pyfunction]
#[pyo3(signature = (forest, X, points, features, *, individual=false, n_jobs=None, progress=None))]
pub(super) fn partial_dependence<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    points: &Bound<'py, PyAny>,
    features: Vec<usize>,
    individual: bool,
    n_jobs: Option<isize>,
    progress: Option<Bound<'py, PyAny>>,
) -> PyResult<Array<'py, f64>> {
    let (py, rows, points, model) = (X.py(), features_of(X)?, features_of(points)?, &forest.model);
    let x = model.encode(rows.matrix()?)?;
    let grid = PointGrid::new(model, &model.encode(points.matrix()?)?, &features)?;
    let shape = [x.n_rows(), grid.n_points(), model.leaf_layout().channels()];
    let call = Call { work: model.work(shape[0].saturating_mul(shape[1])), n_jobs, progress };
    Ok(if individual {
        shaped(py, call.run(py, |job| model.individual_dependence(job, &x, &grid))?, &shape)
    } else {
        shaped(py, call.run(py, |job| model.partial_dependence(job, &x, &grid))?, &shape[1..])
    })
}

/// Each group of features' out-of-bag importance: mean, standard deviation and number of trees.
///
/// X and `y` must be those of the fit, and the forest must know its bags. `feature_groups` numbers
/// the group of each feature, from 0. `method` is "permutation" or "impurity". With `donors`, as
/// many row numbers as X has rows, shuffles take their values from those rows, and trees count by
/// the weight of their out-of-bag rows.
#[pyfunction]
#[pyo3(signature = (
    forest, X, y, feature_groups, *, method="permutation", sample_weight=None,
    donors=None, n_jobs=None, progress=None,
))]
pub(super) fn oob_importances<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    y: &Bound<'py, PyAny>,
    feature_groups: &Bound<'py, PyAny>,
    method: &str,
    sample_weight: Option<&Bound<'py, PyAny>>,
    donors: Option<&Bound<'py, PyAny>>,
    n_jobs: Option<isize>,
    progress: Option<Bound<'py, PyAny>>,
) -> PyResult<(Vector<'py, f64>, Vector<'py, f64>, usize)> {
    let (py, model, method) = (X.py(), &forest.model, ImportanceMethod::parse(method)?);
    let found =
        with_oob_table(model, X, y, sample_weight, donors, feature_groups, |oob, groups| {
            let call =
                Call { work: model.work(oob.x.n_rows()).saturating_mul(8), n_jobs, progress };
            call.run(py, |job| model.oob_importances(job, oob, groups, method))
        })?;
    Ok((found.mean.into_pyarray(py), found.std.into_pyarray(py), found.n_trees))
}

/// The shuffles that `oob_importances` makes in one tree, so that the caller can score them.
///
/// Returns what each leaf predicts, by leaf and channel; a table of each out-of-bag row and its
/// leaf; and a table of group, row and leaf, by rising group, wherever a shuffle changes the leaf.
#[pyfunction]
#[pyo3(signature = (
    forest, X, y, feature_groups, tree, *, sample_weight=None, donors=None, n_jobs=None,
))]
pub(super) fn oob_shuffles<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    y: &Bound<'py, PyAny>,
    feature_groups: &Bound<'py, PyAny>,
    tree: usize,
    sample_weight: Option<&Bound<'py, PyAny>>,
    donors: Option<&Bound<'py, PyAny>>,
    n_jobs: Option<isize>,
) -> PyResult<(Array<'py, f64>, Array<'py, u32>, Array<'py, u32>)> {
    let (py, model) = (X.py(), &forest.model);
    let found =
        with_oob_table(model, X, y, sample_weight, donors, feature_groups, |oob, groups| {
            let call = Call::new(model.work(oob.x.n_rows()), n_jobs);
            call.run(py, |job| model.oob_shuffles(job, oob, groups, tree))
        })?;
    let (Shuffles { predictions, leaves, moves }, width) = (found, model.leaf_layout().channels());
    let shapes = [[predictions.len() / width, width], [leaves.len(), 2], [moves.len(), 3]];
    let moves = collect(moves.iter().map(|moved| [moved.group, moved.row, moved.summary]))?;
    Ok((
        shaped(py, predictions, &shapes[0]),
        shaped(py, leaves.into_flattened(), &shapes[1]),
        shaped(py, moves.into_flattened(), &shapes[2]),
    ))
}

/// Calls `work` with the training table as the trees saw it, and the group of each feature.
fn with_oob_table<'py, T>(
    model: &Forest,
    X: &Bound<'py, PyAny>,
    y: &Bound<'py, PyAny>,
    sample_weight: Option<&Bound<'py, PyAny>>,
    donors: Option<&Bound<'py, PyAny>>,
    feature_groups: &Bound<'py, PyAny>,
    work: impl FnOnce(OobTable, &[u32]) -> PyResult<T>,
) -> PyResult<T> {
    let features = features_of(X)?;
    let (y, weights) = (Contiguous::new(y)?, Contiguous::optional(sample_weight)?);
    let feature_groups: Vec<u32> = Contiguous::new(feature_groups)?.values().to_vec();
    let x = model.encode_training(features.matrix()?)?;
    let weights = weights.as_ref().map(Contiguous::values);
    let donors = Contiguous::optional(donors)?;
    let donors = donors.as_ref().map(Contiguous::values);
    work(OobTable { x: &x, y: y.values(), weights, donors }, &feature_groups)
}

/// The share of trees in which each row of X meets each of Y, or of X, in a leaf.
///
/// Returns the `data`, `indices` and `indptr` of a CSR matrix, with `top_k` entries a row at most.
#[pyfunction]
#[pyo3(signature = (forest, X, Y=None, top_k=None, n_jobs=None, progress=None))]
pub(super) fn proximity<'py>(
    forest: &PyForest,
    X: &Bound<'py, PyAny>,
    Y: Option<&Bound<'py, PyAny>>,
    top_k: Option<usize>,
    n_jobs: Option<isize>,
    progress: Option<Bound<'py, PyAny>>,
) -> PyResult<(Vector<'py, f64>, Vector<'py, i32>, Vector<'py, i64>)> {
    let (py, model) = (X.py(), &forest.model);
    let (features, others) = (features_of(X)?, Y.map(features_of).transpose()?);
    let x = model.encode(features.matrix()?)?;
    let y = match &others {
        Some(others) => Some(model.encode(others.matrix()?)?),
        None => None,
    };
    // At worst, all rows meet in every tree.
    let n_others = y.as_ref().unwrap_or(&x).n_rows();
    let meetings = x.n_rows().saturating_mul(n_others).saturating_mul(model.trees().len());
    let work =
        model.work(x.n_rows() + n_others).saturating_add(meetings).saturating_add(model.n_nodes());
    let found = Call { work, n_jobs, progress }
        .run(py, |job| model.proximity(job, &x, y.as_ref(), top_k.unwrap_or(usize::MAX)))?;
    let indices = bytemuck::cast_vec(found.indices).into_pyarray(py);
    Ok((found.shares.into_pyarray(py), indices, found.indptr.into_pyarray(py)))
}
