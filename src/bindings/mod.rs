//! The extension module `quickwood._core`. Its types are in `python/quickwood/_core.pyi`.

mod arrays;
mod bootstrap;
mod encoding;
mod explain;
mod export;
mod features;
mod fit;
mod forest;
mod names;
mod nodes;
mod run;
mod sparse;
mod validation;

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
#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::bootstrap::{Bootstrap, tree_seeds};
    #[pymodule_export]
    use super::encoding::Categorical;
    #[pymodule_export]
    use super::explain::{oob_importances, proximity, shap_values};
    #[pymodule_export]
    use super::export::{read_sections, save_with_sections, tree_ensemble};
    #[pymodule_export]
    use super::fit::{RankCache, draw_order, fingerprint};
    #[pymodule_export]
    use super::forest::Forest;
    #[pymodule_export]
    use super::run::{simd_level, thread_count};
    #[pymodule_export]
    use super::validation::{predict_spread, tally_oob};

    #[pymodule_export]
    const BUILD_PROFILE: &str = if cfg!(debug_assertions) { "debug" } else { "release" };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
