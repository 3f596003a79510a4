//! Drawing rows and seeds.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Contiguous, Vector};
use super::run::Call;
use crate::memory::with_capacity;
use crate::predict::Bagging;
use crate::{Job, Result, bag};

/// Draws `draws` of `n_rows` rows with replacement, in proportion to `weights` if given.
///
/// A seed gives the rows that NumPy's `RandomState(seed).randint`, or `.choice`, would.
///
/// `groups` holds a code from 0 for each row. Whole groups are then drawn, all equally likely
/// unless they have no weight, and `weights` multiply the rows' counts in the tree. `strata` holds
/// a code from 0 for each row, or for each group, and `draws` is then a count for each stratum.
///
/// `copies` is the result of `find_copies`. It changes no draw, but a row is then out of bag only
/// if its copies are too, and copies do not score each other's levels.
#[pyclass(frozen, module = "quickwood.core")]
pub(super) struct Bootstrap(pub bag::Bootstrap);

/// A fit's `Bootstrap` and seeds, which Python gives as a pair.
#[derive(FromPyObject)]
pub(super) struct Bags<'py>(
    Bound<'py, Bootstrap>,
    #[pyo3(from_py_with = Contiguous::new)] Contiguous<'py, u32>,
);

impl Bags<'_> {
    pub fn get(&self) -> Bagging<'_> {
        Bagging { bootstrap: &self.0.get().0, seeds: self.1.values() }
    }
}

#[derive(FromPyObject)]
enum Draws {
    Total(usize),
    ByStratum(Vec<usize>),
}

#[pymethods]
impl Bootstrap {
    /// The most rows, and the most draws.
    #[classattr]
    const LIMIT: usize = bag::Bootstrap::LIMIT;

    #[new]
    #[pyo3(signature = (n_rows, draws=None, weights=None, *, groups=None, strata=None, copies=None))]
    fn new(
        n_rows: usize,
        draws: Option<Draws>,
        weights: Option<&Bound<PyAny>>,
        groups: Option<&Bound<PyAny>>,
        strata: Option<&Bound<PyAny>>,
        copies: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let (weights, copies) = (Contiguous::optional(weights)?, Contiguous::optional(copies)?);
        let (groups, strata) = (Contiguous::optional(groups)?, Contiguous::optional(strata)?);
        let population = bag::Population {
            n_rows,
            weights: weights.as_ref().map(Contiguous::values),
            groups: groups.as_ref().map(Contiguous::values),
            strata: strata.as_ref().map(Contiguous::values),
            copies: copies.as_ref().map(Contiguous::values),
        };
        let last_group = population.groups.and_then(|groups| groups.iter().max());
        let draws = match draws {
            Some(Draws::ByStratum(draws)) => draws,
            Some(Draws::Total(draws)) => vec![draws],
            None => vec![last_group.map_or(n_rows, |&last| last as usize + 1)],
        };
        Ok(Self(bag::Bootstrap::from_population(population, &draws)?))
    }

    /// For each row, how many of the trees with these seeds leave it out.
    #[pyo3(signature = (seeds, n_jobs=None))]
    fn absences<'py>(
        &self,
        seeds: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Vector<'py, u32>> {
        let (py, seeds) = (seeds.py(), Contiguous::new(seeds)?);
        let seeds = seeds.values();
        let work = self.0.draws().saturating_add(self.0.n_rows()).saturating_mul(2 * seeds.len());
        Ok(Call::new(work, n_jobs).run(py, |job| self.0.absences(job, seeds))?.into_pyarray(py))
    }

    /// The rows of the tree with this seed, in the order drawn.
    fn rows<'py>(&self, py: Python<'py>, seed: u32) -> PyResult<Vector<'py, i32>> {
        let call = Call::new(self.0.draws().saturating_mul(4), Some(1));
        let rows = call.run(py, |job| replay(job, &self.0, seed))?;
        Ok(bytemuck::cast_vec(rows).into_pyarray(py))
    }
}

fn replay(job: &Job, bootstrap: &bag::Bootstrap, seed: u32) -> Result<Vec<u32>> {
    let mut rows = with_capacity(bootstrap.draws())?;
    bootstrap.replay(job, seed, |batch| rows.extend_from_slice(batch))?;
    Ok(rows)
}

/// scikit-learn draws its trees' seeds as a bootstrap draws rows, from the widest range.
pub(super) fn seeds(random_state: u32, count: usize) -> Result<Vec<u32>> {
    super::limits::check_trees(count)?;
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
) -> Result<Vector<'_, u32>> {
    Ok(seeds(random_state, count)?.into_pyarray(py))
}
