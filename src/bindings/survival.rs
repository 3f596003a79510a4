//! The curves of a [`PyForest`] of survival trees, and the score of its risks.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arrays::{Array, Contiguous, Vector, private_copy};
use super::dataset::features_of;
use super::forest::PyForest;
use super::predict::per_row;
use super::run::Call;
use crate::error::choose;
use crate::memory::FreeMemory;
use crate::model::Forest;
use crate::predict::Curve;
use crate::timeline::FollowUp;

#[pymethods]
impl PyForest {
    /// Of a survival forest, the distinct training times, and which of them have an event.
    #[getter]
    fn timeline<'py>(&self, py: Python<'py>) -> Option<(Vector<'py, f64>, Vector<'py, bool>)> {
        let timeline = self.model.timeline()?;
        Some((
            PyArray1::from_slice(py, timeline.times()),
            PyArray1::from_slice(py, timeline.is_event()),
        ))
    }

    /// Each row's "survival" or "cumulative_hazard" at each of `times`, which must be in order.
    #[pyo3(signature = (X, curve, times, n_jobs=None))]
    fn predict_curves<'py>(
        &self,
        X: &Bound<'py, PyAny>,
        curve: &str,
        times: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, f64>> {
        let curves =
            [("survival", Curve::Survival), ("cumulative_hazard", Curve::CumulativeHazard)];
        let (curve, model) = (choose("curve", curve, curves.into_iter())?, &self.model);
        let times = Contiguous::<f64>::new(times)?.values().to_vec();
        let bytes = features_of(X)?.matrix()?.n_rows().saturating_mul(8 * times.len());
        FreeMemory::default().ensure(bytes, &format!("curves at {} times", times.len()))?;
        per_row(
            model,
            X,
            Forest::encode,
            Forest::curve_work,
            n_jobs,
            &[times.len()],
            |job, x, out| model.predict_curves(job, x, curve, &times, out),
        )
    }
}

/// Harrell's concordance index of `risks`; NaN if no two rows can be compared.
///
/// `y` has two columns: 1 for an event or 0 for none, and then the time.
#[pyfunction]
#[pyo3(signature = (y, risks, sample_weight=None))]
pub(super) fn concordance<'py>(
    y: &Bound<'py, PyAny>,
    risks: &Bound<'py, PyAny>,
    sample_weight: Option<&Bound<'py, PyAny>>,
) -> PyResult<f64> {
    let (py, y) = (y.py(), Contiguous::new(&private_copy(y)?)?);
    let (risks, weights) = (Contiguous::new(risks)?, Contiguous::optional(sample_weight)?);
    let (y, risks, weights) =
        (y.values(), risks.values(), weights.as_ref().map(Contiguous::values));
    Call::new(risks.len().saturating_mul(200), Some(1))
        .run(py, |job| FollowUp::new(job, y)?.concordance(job, risks, weights))
}
