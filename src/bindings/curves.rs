//! The additive model of the automatic forest.

use pyo3::prelude::*;

use super::arrays::{Array, Contiguous, shaped};
use super::dataset::features_of;
use super::run::Call;
use crate::curves::{Curve, Curves};
use crate::memory::zeroed;
use crate::{Job, Matrix, Result};

/// A curve's column, whether it has levels, its knots and its effects.
type GivenCurve<'py> = (usize, bool, Bound<'py, PyAny>, Bound<'py, PyAny>);

/// A `constant` for each channel, plus a curve for each of some columns, in rising order.
#[pyclass(frozen, name = "Curves", module = "quickwood._core")]
pub(super) struct PyCurves(Curves);

#[pymethods]
impl PyCurves {
    #[new]
    fn new(constant: &Bound<PyAny>, curves: Vec<GivenCurve>) -> PyResult<Self> {
        let floats = |array: &Bound<PyAny>| Contiguous::new(array).map(|a| a.values().to_vec());
        let read = |(column, has_levels, knots, effects): GivenCurve| {
            Ok(Curve { column, has_levels, knots: floats(&knots)?, effects: floats(&effects)? })
        };
        let curves = curves.into_iter().map(read).collect::<PyResult<_>>()?;
        Ok(Self(Curves::new(floats(constant)?, curves)?))
    }

    /// The constant plus all effects, rows by channels.
    #[pyo3(signature = (X, n_jobs=None))]
    fn predict<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        self.per_row(X, n_jobs, &[self.0.width()], Curves::predict)
    }

    /// The effects apart, rows by curves by channels.
    #[pyo3(signature = (X, n_jobs=None))]
    fn effects<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        self.per_row(X, n_jobs, &[self.0.n_curves(), self.0.width()], Curves::effects)
    }
}

impl PyCurves {
    /// The array that `fill` writes, which has an entry of the shape `entry` for each row of `x`.
    fn per_row<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
        entry: &[usize],
        fill: fn(&Curves, &Job, &Matrix, &mut [f64]) -> Result<()>,
    ) -> PyResult<Array<'py, f64>> {
        let (py, features) = (x.py(), features_of(x)?);
        let (x, curves) = (features.matrix()?, &self.0);
        let shape = [&[x.n_rows()], entry].concat();
        let mut out = zeroed(shape.iter().copied().fold(1, usize::saturating_mul))?;
        let call = Call::new(curves.work(x.n_rows()), n_jobs);
        call.run(py, |job| fill(curves, job, &x, &mut out))?;
        Ok(shaped(py, out, &shape))
    }
}
