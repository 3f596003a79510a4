//! What Python says about categories, and what it is told about an encoding.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Contiguous, shaped};
use crate::encoding::{Encoding, Precision, Shift, Step, Transform};

/// The columns of X that hold codes of levels: from 0, with NaN or -1 for a missing value.
///
/// Trees see each as its codes in an order that `seed` decides and, if `supervised`, as its
/// levels' mean targets, in which rows count by `weights`. At prediction, any other code is an
/// unseen level.
#[pyclass(frozen, module = "quickwood.core")]
pub(super) struct Categorical {
    pub columns: Vec<usize>,
    pub weights: Option<Vec<f64>>,
    pub seed: u32,
    pub supervised: bool,
}

#[pymethods]
impl Categorical {
    #[new]
    #[pyo3(signature = (columns, *, weights=None, seed=0, supervised=true))]
    fn new(
        columns: Vec<usize>,
        weights: Option<&Bound<PyAny>>,
        seed: u32,
        supervised: bool,
    ) -> PyResult<Self> {
        let weights = Contiguous::optional(weights)?.map(|weights| weights.values().to_vec());
        Ok(Self { columns, weights, seed, supervised })
    }
}

pub(super) fn describe<'py>(
    py: Python<'py>,
    encoding: &Encoding,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let describe = |Step { source, transform, precision }: &Step| {
        let step = PyDict::new(py);
        step.set_item("source", source)?;
        step.set_item("needs_integers", *precision == Precision::Integer)?;
        let kind = match transform {
            Transform::Cast => "cast",
            Transform::Shift(Shift { origin, scale }) => {
                step.set_item("origin", origin.nearest)?;
                step.set_item("origin_rest", origin.rest)?;
                step.set_item("scale", scale)?;
                step.set_item("limit", Shift::LIMIT)?;
                "shift"
            }
            Transform::Stairs(stairs) => {
                let cuts = stairs.cuts.iter();
                step.set_item(
                    "cuts",
                    PyArray1::from_iter(py, cuts.clone().map(|cut| cut.nearest)),
                )?;
                step.set_item("cut_rests", PyArray1::from_iter(py, cuts.map(|cut| cut.rest)))?;
                step.set_item("heights", PyArray1::from_slice(py, &stairs.heights))?;
                "stairs"
            }
            Transform::Levels(levels) => {
                let shape = [levels.values.len() / levels.width, levels.width];
                step.set_item("values", shaped(py, levels.values.clone(), &shape))?;
                step.set_item("unseen", levels.unseen)?;
                "levels"
            }
        };
        step.set_item("kind", kind)?;
        Ok(step)
    };
    encoding.steps().iter().map(describe).collect()
}
