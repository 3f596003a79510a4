//! What a [`Forest`] says of each row.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Array, Contiguous, Vector, shaped};
use super::bootstrap::Bootstrap;
use super::features::Features;
use super::forest::Forest;
use super::run::Call;
use crate::encoding::Rows;
use crate::memory::zeroed;
use crate::model::{self, Task};
use crate::predict::Bagging;
use crate::{Job, Matrix, Result};

/// Roughly the nanoseconds that so many rows take.
type Work = fn(&model::Forest, usize) -> usize;

impl Forest {
    /// Returns the array that `fill` writes: an entry of the shape `entry` for each row of `x`.
    pub fn per_row<'py, T: numpy::Element + bytemuck::Zeroable>(
        &self,
        (x, rows): (&Bound<'py, PyAny>, Rows),
        (work, n_jobs): (Work, Option<isize>),
        entry: &[usize],
        fill: impl FnOnce(&Job, &Matrix, &mut [T]) -> Result<()> + Send,
    ) -> PyResult<Array<'py, T>> {
        let (py, features) = (x.py(), Features::new(x)?);
        let x = self.model.encode_as(features.matrix()?, rows)?;
        let shape = [&[x.n_rows()], entry].concat();
        let mut out = zeroed(shape.iter().copied().fold(1, usize::saturating_mul))?;
        Call::new(work(&self.model, x.n_rows()), n_jobs).run(py, |job| fill(job, &x, &mut out))?;
        Ok(shaped(py, out, &shape))
    }

    /// The columns of a prediction; a single number per row has none.
    fn prediction_width(&self) -> Option<usize> {
        let task = self.model.task();
        (*task != Task::Regression { outputs: 1 }).then(|| task.channels())
    }
}

#[pymethods]
impl Forest {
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
        self.per_row(
            (X, Rows::New),
            (model::Forest::work, n_jobs),
            self.prediction_width().as_slice(),
            |job, x, out| self.model.predict(job, x, self.voting, out),
        )
    }

    /// The code of the most probable class, rows by outputs. The lowest wins a tie.
    #[pyo3(signature = (X, n_jobs=None))]
    fn predict_classes<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, i64>> {
        self.per_row(
            (X, Rows::New),
            (model::Forest::work, n_jobs),
            &[self.model.task().outputs()],
            |job, x, out| self.model.predict_classes(job, x, self.voting, out),
        )
    }

    /// As `predict` on the training rows, each by the trees that did not draw it; NaN if all did.
    ///
    /// `bootstrap` and `seeds` must be those of the fit.
    #[pyo3(signature = (X, bootstrap, seeds, n_jobs=None))]
    fn predict_oob<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        bootstrap: &Bootstrap,
        seeds: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        let seeds = Contiguous::new(seeds)?;
        let bagging = Bagging { bootstrap: &bootstrap.0, seeds: seeds.values() };
        self.per_row(
            (X, Rows::Training { groups: bootstrap.0.groups() }),
            (model::Forest::work, n_jobs),
            self.prediction_width().as_slice(),
            |job, x, out| self.model.predict_oob(job, x, bagging, self.voting, out),
        )
    }

    /// The node id of the leaf reached, rows by trees.
    #[pyo3(signature = (X, n_jobs=None))]
    fn apply<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, i64>> {
        self.per_row(
            (X, Rows::New),
            (model::Forest::work, n_jobs),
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
        let (py, features) = (X.py(), Features::new(X)?);
        let x = self.model.encode(features.matrix()?)?;
        let call = Call::new(self.model.work(x.n_rows()).saturating_mul(40), n_jobs);
        let paths = call.run(py, |job| self.model.decision_path(job, &x))?;
        Ok((paths.indices.into_pyarray(py), paths.indptr.into_pyarray(py)))
    }
}
