//! Drawing rows and seeds, and the bags that a forest knows.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{Array, Contiguous, Vector, shaped};
use super::forest::PyForest;
use super::run::Call;
use crate::error::{choose, ensure};
use crate::memory::zeroed;
use crate::model::Forest;
use crate::sample::{self, Population, ROW_LIMIT, Sampler};
use crate::{Job, Result};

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
///
/// `scheme="subsample"` draws without replacement. So does `scheme="honest"`, which takes no `draws`:
/// a quarter of the rows or groups choose a tree's cuts, and another quarter fill its leaves. Seeds
/// that differ only in their lowest bit draw the same half. Rows take their weights into the tree.
///
/// Examples
/// --------
/// >>> from quickwood.core import Bootstrap
/// >>> Bootstrap(5).rows(seed=0).tolist()
/// [4, 0, 3, 3, 3]
/// >>> Bootstrap(6, 2, groups=[0, 0, 1, 1, 2, 2]).rows(seed=0).tolist()
/// [0, 1, 2, 3]
#[pyclass(frozen, name = "Bootstrap", module = "quickwood.core")]
pub(super) struct PyBootstrap(pub Arc<Sampler>);

#[derive(FromPyObject)]
enum Draws {
    Total(usize),
    ByStratum(Vec<usize>),
}

#[pymethods]
impl PyBootstrap {
    /// The most rows, and the most draws.
    #[classattr]
    const LIMIT: usize = ROW_LIMIT;

    #[new]
    #[pyo3(signature = (
        n_rows, draws=None, weights=None, *, groups=None, strata=None, copies=None,
        scheme="bootstrap",
    ))]
    fn new(
        n_rows: usize,
        draws: Option<Draws>,
        weights: Option<&Bound<PyAny>>,
        groups: Option<&Bound<PyAny>>,
        strata: Option<&Bound<PyAny>>,
        copies: Option<&Bound<PyAny>>,
        scheme: &str,
    ) -> PyResult<Self> {
        let (weights, copies) = (Contiguous::optional(weights)?, Contiguous::optional(copies)?);
        let (groups, strata) = (Contiguous::optional(groups)?, Contiguous::optional(strata)?);
        let population = Population {
            n_rows,
            weights: weights.as_ref().map(Contiguous::values),
            groups: groups.as_ref().map(Contiguous::values),
            strata: strata.as_ref().map(Contiguous::values),
        };
        let last_group = population.groups.and_then(|groups| groups.iter().max());
        let draws = match draws {
            Some(Draws::ByStratum(draws)) => draws,
            Some(Draws::Total(draws)) => vec![draws],
            None => vec![last_group.map_or(n_rows, |&last| last as usize + 1)],
        };
        type Plan = fn(Population, &[usize]) -> Result<Sampler>;
        let schemes: [(_, Plan); 3] = [
            ("bootstrap", Sampler::bootstrap),
            ("subsample", |population, draws| {
                Sampler::subsample(population, draws.iter().copied().max().unwrap_or(0))
            }),
            ("honest", |population, _| Sampler::honest(population)),
        ];
        let mut sampler = choose("scheme", scheme, schemes.into_iter())?(population, &draws)?;
        if let Some(copies) = copies {
            sampler = sampler.with_copies(copies.values())?;
        }
        Ok(Self(sampler.into()))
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
        let rows = call.run(py, |job| self.0.rows(job, seed))?;
        Ok(bytemuck::cast_vec(rows).into_pyarray(py))
    }

    /// Those of them that an honest tree holds back to fill its leaves with.
    fn held_back<'py>(&self, py: Python<'py>, seed: u32) -> Result<Vector<'py, i32>> {
        Ok(bytemuck::cast_vec(self.0.held_back(seed)?).into_pyarray(py))
    }

    /// By seed and place, how often that tree drew the rows that have that place below `width`.
    #[pyo3(name = "_tally", signature = (seeds, places, width, n_jobs=None))]
    fn tally<'py>(
        &self,
        seeds: &Bound<'py, PyAny>,
        places: &Bound<'py, PyAny>,
        width: usize,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py, u16>> {
        let (py, seeds, places) = (seeds.py(), Contiguous::new(seeds)?, Contiguous::new(places)?);
        let (seeds, places) = (seeds.values(), places.values());
        let mut counts = zeroed(seeds.len().saturating_mul(width))?;
        Call::new(self.0.draws().saturating_mul(4 * seeds.len()), n_jobs)
            .run(py, |job| self.0.tally(job, seeds, places, &mut counts))?;
        Ok(shaped(py, counts, &[seeds.len(), width]))
    }
}

/// The `bootstrap` argument of a fit.
#[derive(FromPyObject)]
pub(super) enum Sampling<'py> {
    #[pyo3(annotation = "Bootstrap")]
    Given(Bound<'py, PyBootstrap>),
    #[pyo3(annotation = "bool")]
    Default(bool),
}

impl Sampling<'_> {
    pub fn sampler(
        &self,
        n_rows: usize,
        sample_weight: Option<&Bound<PyAny>>,
    ) -> PyResult<Arc<Sampler>> {
        let weights = Contiguous::optional(sample_weight)?;
        Ok(self.with_weights(n_rows, weights.as_ref().map(Contiguous::values))?)
    }

    fn with_weights(&self, n_rows: usize, weights: Option<&[f64]>) -> Result<Arc<Sampler>> {
        match self {
            Self::Given(bootstrap) => {
                ensure!(
                    weights.is_none(),
                    "give the weights to the Bootstrap, not as sample_weight"
                );
                Ok(Arc::clone(&bootstrap.get().0))
            }
            Self::Default(true) => {
                let population = Population { n_rows, weights, ..Population::default() };
                Sampler::bootstrap(population, &[n_rows]).map(Arc::new)
            }
            Self::Default(false) => Sampler::all_rows(n_rows, weights).map(Arc::new),
        }
    }
}

/// A fit's `Bootstrap` and seeds, which Python gives as a pair.
#[derive(FromPyObject)]
pub(super) struct GivenBags<'py>(pub Bound<'py, PyBootstrap>, pub Bound<'py, PyAny>);

impl GivenBags<'_> {
    /// `model`, with these bags in place of any that it knows.
    pub fn put_into(&self, model: &Forest) -> PyResult<Forest> {
        let (sampler, seeds) = (Arc::clone(&self.0.get().0), Contiguous::new(&self.1)?);
        Ok(model.clone().with_bags(Some(sampler), seeds.values())?)
    }
}

#[pymethods]
impl PyForest {
    /// The same trees, known to have grown from these seeds, and from this `Bootstrap` if given.
    ///
    /// A fit returns a forest that knows its bags, and `select` and `concatenate` keep them. A file
    /// or a pickle does not, so a loaded forest needs this before any out-of-bag work.
    fn with_bags(&self, bootstrap: Option<&PyBootstrap>, seeds: &Bound<PyAny>) -> PyResult<Self> {
        let sampler = bootstrap.map(|bootstrap| Arc::clone(&bootstrap.0));
        Ok(self.model.clone().with_bags(sampler, Contiguous::new(seeds)?.values())?.into())
    }

    /// The seed of each tree; None if they are not known.
    #[getter]
    fn seeds<'py>(&self, py: Python<'py>) -> Option<Vector<'py, u32>> {
        self.model.seeds().map(|seeds| PyArray1::from_slice(py, seeds))
    }

    /// What all the trees drew their rows with; None if they drew none, or it is not known.
    #[getter]
    fn bootstrap(&self) -> Option<PyBootstrap> {
        self.model.sampler().filter(|sampler| sampler.leaves_rows_out()).cloned().map(PyBootstrap)
    }
}

/// The trees' seeds for a `random_state`. scikit-learn draws them with `randint(2**31 - 1)`, which
/// gives the same numbers as a bootstrap sample from that many rows.
pub(super) fn seeds(random_state: u32, count: usize) -> Result<Vec<u32>> {
    super::limits::check_trees(count)?;
    if count == 0 {
        return Ok(Vec::new());
    }
    let widest = Population { n_rows: ROW_LIMIT, ..Population::default() };
    Sampler::bootstrap(widest, &[count])?.rows(&Job::new(1), random_state)
}

/// The seeds of the first `count` trees of a scikit-learn forest with this `random_state`.
///
/// Examples
/// --------
/// >>> from quickwood.core import tree_seeds
/// >>> tree_seeds(0, 3).tolist()
/// [209652396, 398764591, 924231285]
#[pyfunction]
pub(super) fn tree_seeds(
    py: Python<'_>,
    random_state: u32,
    count: usize,
) -> Result<Vector<'_, u32>> {
    Ok(seeds(random_state, count)?.into_pyarray(py))
}

/// For each class, the factor that turns its weight in `totals` into an equal part of `whole`.
#[pyfunction]
pub(super) fn balancing_factors(py: Python<'_>, totals: Vec<f64>, whole: f64) -> Vector<'_, f64> {
    sample::balancing_factors(&totals, whole).into_pyarray(py)
}
