//! The extension module `quickwood._core`. Its types are in `python/quickwood/_core.pyi`.
#![allow(non_snake_case, reason = "Python spells tables of features `X` and `Y`")]
#![allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
#![allow(clippy::doc_lazy_continuation, reason = "`>>>` starts a Python example, not a quotation")]

mod arrays;
mod arrow;
mod columns;
mod curves;
mod dataset;
mod encoding;
mod explain;
mod features;
mod files;
mod fit;
mod forest;
mod inference;
mod isolation;
mod limits;
mod names;
mod nodes;
mod oob;
mod predict;
mod quantiles;
mod run;
mod sampling;
mod sparse;
mod survival;
mod targets;
mod threads;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::{Error, TableFault};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::InTable(fault) => {
                Python::attach(|py| table_error(py, *fault).unwrap_or_else(|e| e))
            }
            Error::Exhausted(message) => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// A `ValueError` that also has the fields of `fault` as attributes.
fn table_error(py: Python<'_>, fault: TableFault) -> PyResult<PyErr> {
    let error = PyValueError::new_err(fault.to_string());
    error.value(py).setattr("template", fault.template)?;
    error.value(py).setattr("row", fault.row)?;
    error.value(py).setattr("column", fault.column)?;
    Ok(error)
}

/// The compiled engine. `quickwood.core` is its public face.
// The package is tested only with the GIL, so a free-threaded Python is asked to turn it on.
#[pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::columns::{
        count_codes, distinct_arrow, distinct_numbers, distinct_objects, look_up,
    };
    #[pymodule_export]
    use super::curves::PyCurves;
    #[pymodule_export]
    use super::dataset::{PyColumnRanks, PyDataset, PyRankCache, find_copies, fingerprint};
    #[pymodule_export]
    use super::encoding::Categorical;
    #[pymodule_export]
    use super::explain::{
        oob_importances, oob_shuffles, partial_dependence, proximity, shap_values,
    };
    #[pymodule_export]
    use super::files::{read_sections, save_with_sections};
    #[pymodule_export]
    use super::fit::draw_order;
    #[pymodule_export]
    use super::forest::PyForest;
    #[pymodule_export]
    use super::inference::{jackknife, jackknife_of_invented_rows, predict_effects};
    #[pymodule_export]
    use super::isolation::{isolate, isolation_scores, usual_path_length};
    #[pymodule_export]
    use super::nodes::tree_ensemble;
    #[pymodule_export]
    use super::oob::{add_oob, smooth_oob};
    #[pymodule_export]
    use super::quantiles::predict_spread;
    #[pymodule_export]
    use super::run::simd_level;
    #[pymodule_export]
    use super::sampling::{PyBootstrap, balancing_factors, tree_seeds};
    #[pymodule_export]
    use super::survival::concordance;
    #[pymodule_export]
    use super::threads::thread_count;

    #[pymodule_export]
    const BUILD_PROFILE: &str = if cfg!(debug_assertions) { "debug" } else { "release" };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
