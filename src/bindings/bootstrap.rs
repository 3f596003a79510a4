//! Drawing rows and seeds.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::Contiguous;
use super::run::Call;
use crate::{Error, Job, Result, bag};

/// Draws `draws` of `n_rows` rows with replacement, in proportion to `weights` if given.
///
/// A seed gives the rows that NumPy's `RandomState(seed).randint`, or `.choice`, would.
#[pyclass(frozen, module = "quickwood.core")]
pub(super) struct Bootstrap(pub bag::Bootstrap);

#[pymethods]
impl Bootstrap {
    /// The most rows, and the most draws.
    #[classattr]
    const LIMIT: usize = bag::Bootstrap::LIMIT;

    #[new]
    #[pyo3(signature = (n_rows, draws=None, weights=None))]
    fn new(n_rows: usize, draws: Option<usize>, weights: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let weights = Contiguous::optional(weights)?;
        let weights = weights.as_ref().map(Contiguous::values);
        Ok(Self(bag::Bootstrap::new(n_rows, draws.unwrap_or(n_rows), weights)?))
    }

    /// The rows of the tree with this seed, in the order drawn.
    fn rows<'py>(&self, py: Python<'py>, seed: u32) -> PyResult<Bound<'py, PyArray1<i32>>> {
        let call = Call::new(self.0.draws().saturating_mul(4), Some(1));
        let rows = call.run(py, |job| replay(job, &self.0, seed))?;
        Ok(bytemuck::cast_vec(rows).into_pyarray(py))
    }
}

fn replay(job: &Job, bootstrap: &bag::Bootstrap, seed: u32) -> Result<Vec<u32>> {
    let mut rows = Vec::new();
    rows.try_reserve_exact(bootstrap.draws()).map_err(Error::from)?;
    bootstrap.replay(job, seed, |batch| rows.extend_from_slice(batch))?;
    Ok(rows)
}

/// scikit-learn draws its trees' seeds as a bootstrap draws rows, from the widest range.
pub(super) fn seeds(random_state: u32, count: usize) -> Result<Vec<u32>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    replay(&Job::new(1), &bag::Bootstrap::new(bag::Bootstrap::LIMIT, count, None)?, random_state)
}

/// The seeds of the first `count` trees of a scikit-learn forest with this `random_state`.
#[pyfunction]
pub(super) fn tree_seeds(
    py: Python<'_>,
    random_state: u32,
    count: usize,
) -> Result<Bound<'_, PyArray1<u32>>> {
    Ok(seeds(random_state, count)?.into_pyarray(py))
}
