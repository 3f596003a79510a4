//! What a [`PyForest`] says of each row.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Array, Vector, shaped};
use super::dataset::features_of;
use super::forest::PyForest;
use super::run::Call;
use crate::memory::zeroed;
use crate::model::Forest;
use crate::strategy::LeafLayout;
use crate::{Job, Matrix, Result};

/// [`Forest::encode`] for new rows, or [`Forest::encode_training`] for those of the fit.
pub(super) type EncodeRows = for<'a> fn(&'a Forest, Matrix<'a>) -> Result<Matrix<'a>>;
/// Roughly the nanoseconds that so many rows take.
type WorkEstimate = fn(&Forest, usize) -> usize;

/// Encodes `x`, and returns the array that `fill` writes for it, which has an entry of the shape
/// `entry` for each row.
pub(super) fn per_row<'py, T: numpy::Element + bytemuck::Zeroable>(
    model: &Forest,
    x: &Bound<'py, PyAny>,
    encode: EncodeRows,
    work: WorkEstimate,
    n_jobs: Option<isize>,
    entry: &[usize],
    fill: impl FnOnce(&Job, &Matrix, &mut [T]) -> Result<()> + Send,
) -> PyResult<Array<'py, T>> {
    let (py, features) = (x.py(), features_of(x)?);
    let x = encode(model, features.matrix()?)?;
    let shape = [&[x.n_rows()], entry].concat();
    let mut out = zeroed(shape.iter().copied().fold(1, usize::saturating_mul))?;
    Call::new(work(model, x.n_rows()), n_jobs).run(py, |job| fill(job, &x, &mut out))?;
    Ok(shaped(py, out, &shape))
}

/// The length of the second axis of a prediction. None for a single regression output, whose
/// predictions have one axis, as in scikit-learn.
pub(super) fn prediction_width(model: &Forest) -> Option<usize> {
    let layout = model.leaf_layout();
    match *layout {
        LeafLayout::Dense { width } => (width > 1).then_some(width),
        LeafLayout::Shares { .. } => Some(layout.channels()),
    }
}

#[pymethods]
impl PyForest {
    /// The trees' mean prediction for each row.
    ///
    /// That is a number, a number per output, or the probabilities of the classes of one output
    /// after another.
    #[pyo3(signature = (X, n_jobs=None))]
    fn predict<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        per_row(
            &self.model,
            X,
            Forest::encode,
            Forest::work,
            n_jobs,
            prediction_width(&self.model).as_slice(),
            |job, x, out| self.model.predict(job, x, out),
        )
    }

    /// The code of the most probable class, rows by outputs. The lowest wins a tie.
    #[pyo3(signature = (X, n_jobs=None))]
    fn predict_classes<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, i64>> {
        per_row(
            &self.model,
            X,
            Forest::encode,
            Forest::work,
            n_jobs,
            &[self.model.leaf_layout().outputs()],
            |job, x, out| self.model.predict_classes(job, x, out),
        )
    }

    /// The node id of the leaf reached, rows by trees.
    #[pyo3(signature = (X, n_jobs=None))]
    fn apply<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, i64>> {
        per_row(
            &self.model,
            X,
            Forest::encode,
            Forest::work,
            n_jobs,
            &[self.model.trees().len()],
            |job, x, out| self.model.apply(job, x, out),
        )
    }

    /// The nodes that each row passes, as the `indices` and `indptr` of a CSR matrix.
    ///
    /// Its columns are the nodes of one tree after another.
    #[pyo3(signature = (X, n_jobs=None))]
    fn decision_path<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Vector<'py, i64>, Vector<'py, i64>)> {
        let (py, features) = (X.py(), features_of(X)?);
        let x = self.model.encode(features.matrix()?)?;
        let call = Call::new(self.model.work(x.n_rows()).saturating_mul(40), n_jobs);
        let paths = call.run(py, |job| self.model.decision_path(job, &x))?;
        Ok((paths.indices.into_pyarray(py), paths.indptr.into_pyarray(py)))
    }
}
