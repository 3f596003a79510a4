//! What Python says about categories, and what it is told about an encoding.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Array, Contiguous, shaped};
use super::forest::PyForest;
use super::predict::per_row;
use crate::encoding::{Encoding, PooledLevel, Precision, Shift, Step, Transform};
use crate::model::Forest;
use crate::{Categories, Result};

/// The columns of X that hold codes of levels: from 0, with NaN or -1 for a missing value.
///
/// Trees see each as its codes in an order that `seed` decides and, if `supervised`, as its
/// levels' mean targets, in which rows count by `weights`. At prediction, any other code is an
/// unseen level. With `hide_levels` and `supervised`, each tree sees some training rows without
/// their level, and so learns to predict an unseen one from the other columns.
///
/// `companions` lists, in rising order, the features that are both a number and a category. Each
/// has its number in its own column, and its codes in a further column at the end of X.
///
/// Examples
/// --------
/// >>> import numpy as np
/// >>> from quickwood.core import Categorical, Forest
/// >>> codes = np.arange(300).reshape(-1, 1) % 3
/// >>> forest = Forest.fit(codes, 10.0 * (codes == 1), categorical=Categorical([0]))
/// >>> forest.predict(codes[:3]).tolist()
/// [0.0, 10.0, 0.0]
#[pyclass(frozen, module = "quickwood.core")]
pub(super) struct Categorical {
    columns: Vec<usize>,
    companions: Vec<usize>,
    weights: Option<Vec<f64>>,
    seed: u32,
    supervised: bool,
    hide_levels: bool,
}

impl Categorical {
    pub fn categories(&self, first_tree: usize) -> Categories<'_> {
        Categories {
            columns: &self.columns,
            companions: &self.companions,
            unsupervised: !self.supervised,
            hide_levels: self.hide_levels,
            weights: self.weights.as_deref(),
            seed: self.seed,
            first_tree,
        }
    }
}

#[pymethods]
impl Categorical {
    #[new]
    #[pyo3(signature = (
        columns, *, companions=Vec::new(), weights=None, seed=0, supervised=true, hide_levels=true,
    ))]
    fn new(
        columns: Vec<usize>,
        companions: Vec<usize>,
        weights: Option<&Bound<PyAny>>,
        seed: u32,
        supervised: bool,
        hide_levels: bool,
    ) -> PyResult<Self> {
        let weights = Contiguous::optional(weights)?.map(|weights| weights.values().to_vec());
        Ok(Self { columns, companions, weights, seed, supervised, hide_levels })
    }
}

#[pymethods]
impl PyForest {
    /// The float32 columns that the trees test, for new rows.
    fn encode<'py>(&self, X: &Bound<'py, PyAny>) -> PyResult<Array<'py, f32>> {
        let width = self.model.n_features();
        per_row(&self.model, X, Forest::encode, Forest::work, Some(1), &[width], |_, x, out| {
            x.read(0..x.n_rows(), 0..width, out, [width, 1]);
            Ok(())
        })
    }

    /// The steps that make the columns which the trees test; None if X is only cast to float32.
    ///
    /// Each is a dict of its "source" feature, the "input" column of X that it reads, its "kind",
    /// and the fields that docs/file-format.md gives for that kind. The steps' outputs stand side
    /// by side.
    #[getter]
    fn encoding<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyDict>>>> {
        self.model.encoding().map(|encoding| describe(py, encoding)).transpose()
    }

    /// The features whose levels' codes must follow all features in X, in this order.
    #[getter]
    fn companions(&self) -> Vec<usize> {
        self.model.companions().to_vec()
    }

    /// The same trees, for the columns that `encode` returns.
    fn without_encoding(&self) -> Self {
        self.model.without_encoding().into()
    }

    /// Whether the trees test anything but the columns of X cast to float32.
    #[getter]
    fn is_encoded(&self) -> bool {
        self.model.encoding().is_some()
    }

    /// The same model where level `i` of the feature `column` now has the code `codes[i]`.
    ///
    /// `pool` is a new code and the number of new codes. The model treats every code below that
    /// number which is not in `codes` as it treats that one.
    #[pyo3(signature = (column, codes, pool=None))]
    fn recoded(&self, column: usize, codes: Vec<u32>, pool: Option<(u32, u32)>) -> Result<Self> {
        let pool = pool.map(|(code, n_codes)| PooledLevel { code, n_codes });
        let identity = Encoding::identity(self.model.n_sources());
        let encoding = self.model.encoding().unwrap_or(&identity).recoded(column, &codes, pool)?;
        self.model.clone().with_encoding(encoding.into()).map(Self::from)
    }
}

fn describe<'py>(py: Python<'py>, encoding: &Encoding) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let describe = |Step { source, input, transform, precision }: &Step| {
        let step = PyDict::new(py);
        step.set_item("source", source)?;
        step.set_item("input", input)?;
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
                let values = levels.values_by_code()?;
                let shape = [values.len() / levels.width, levels.width];
                step.set_item("values", shaped(py, values, &shape))?;
                step.set_item("unseen", levels.unseen)?;
                "levels"
            }
        };
        step.set_item("kind", kind)?;
        Ok(step)
    };
    encoding.steps().iter().map(describe).collect()
}
