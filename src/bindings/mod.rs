//! The extension module `quickwood._core`. Its types are in `python/quickwood/_core.pyi`.
#![allow(non_snake_case, reason = "Python spells tables of features `X` and `Y`")]
#![allow(clippy::too_many_arguments, reason = "they are Python's keywords")]

mod allocator;
mod arrays;
mod bootstrap;
mod encoding;
mod explain;
mod features;
mod files;
mod fit;
mod forest;
mod labels;
mod limits;
mod names;
mod nodes;
mod predict;
mod quantiles;
mod run;
mod sparse;
mod tally;
mod threads;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Exhausted(message) => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// The compiled engine. `quickwood.core` is its public face.
// The package is tested only with the GIL, so a free-threaded Python is asked to turn it on.
#[pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::bootstrap::{Bootstrap, tree_seeds};
    #[pymodule_export]
    use super::encoding::Categorical;
    #[pymodule_export]
    use super::explain::{oob_importances, oob_shuffles, proximity, shap_values};
    #[pymodule_export]
    use super::features::checksum;
    #[pymodule_export]
    use super::files::{read_sections, save_with_sections};
    #[pymodule_export]
    use super::fit::{RankCache, draw_order, find_copies, fingerprint};
    #[pymodule_export]
    use super::forest::Forest;
    #[pymodule_export]
    use super::nodes::tree_ensemble;
    #[pymodule_export]
    use super::quantiles::predict_spread;
    #[pymodule_export]
    use super::run::simd_level;
    #[pymodule_export]
    use super::tally::tally_oob;
    #[pymodule_export]
    use super::threads::thread_count;

    #[pymodule_export]
    const BUILD_PROFILE: &str = if cfg!(debug_assertions) { "debug" } else { "release" };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
