//! A training table that Python keeps between calls, and the questions that it can be asked.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arrays::{Contiguous, Vector};
use super::features::{Features, HeldFeatures};
use super::run::Call;
use super::targets::TargetArray;
use crate::grow::ColumnRanks;
use crate::{Dataset, Findings, Matrix, RankCache, Result};

/// X, prepared once for any number of fits and targets. Pass it wherever the core takes X.
///
/// Fits that share a `Dataset` rank its columns once, and look once for copies of rows. A dense X
/// is not copied, and must not change while the dataset is in use: a fit raises if it has.
///
/// Examples
/// --------
/// >>> import numpy as np
/// >>> from quickwood.core import Dataset, Forest
/// >>> X = np.arange(20.0).reshape(-1, 1)
/// >>> table = Dataset(X)
/// >>> [Forest.fit(table, y).n_outputs for y in (X, np.hstack([X, -X]))]
/// [1, 2]
#[pyclass(frozen, name = "Dataset", module = "quickwood.core")]
pub(super) struct PyDataset {
    x: HeldFeatures,
    findings: Arc<Findings>,
    /// The numbers of rows and of columns.
    #[pyo3(get)]
    shape: (usize, usize),
}

#[pymethods]
impl PyDataset {
    #[new]
    #[pyo3(signature = (X, n_jobs=None))]
    fn new(X: &Bound<PyAny>, n_jobs: Option<isize>) -> PyResult<Self> {
        Self::sharing(X, Vec::new(), n_jobs)
    }

    /// A dataset whose columns have these `ranks`, which are found once for all that share them.
    #[staticmethod]
    #[pyo3(name = "_sharing", signature = (X, ranks, n_jobs=None))]
    fn sharing(
        X: &Bound<PyAny>,
        ranks: Vec<PyRef<PyColumnRanks>>,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let ranks = ranks.iter().map(|column| Arc::clone(&column.0)).collect();
        let (features, findings) = (Features::new(X)?, Arc::new(Findings::sharing(ranks)));
        let data = Dataset::resume(features.matrix()?, Arc::clone(&findings))?;
        reading(data.x(), n_jobs).run(X.py(), |job| data.watch(job))?;
        Ok(Self { x: features.hold(X), findings, shape: (data.x().n_rows(), data.x().n_columns()) })
    }

    /// Raises `ValueError` if X has changed since this dataset was made.
    #[pyo3(signature = (n_jobs=None))]
    fn verify(this: &Bound<Self>, n_jobs: Option<isize>) -> PyResult<()> {
        let given = GivenTable::new(this)?;
        let data = given.dataset()?;
        reading(data.x(), n_jobs).run(this.py(), |job| data.watch(job)?.verify(job, data.x()))
    }
}

/// The ranks of a column that has the same values in every dataset that is given them.
#[pyclass(frozen, name = "ColumnRanks", module = "quickwood._core")]
pub(super) struct PyColumnRanks(Arc<ColumnRanks>);

#[pymethods]
impl PyColumnRanks {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    /// For each of `originals`, the ranks of that column with its rows taken as `rows` lists them.
    #[staticmethod]
    fn taken_from(originals: Vec<PyRef<Self>>, rows: &Bound<PyAny>) -> PyResult<Vec<Self>> {
        let rows: Arc<[u32]> = Contiguous::new(rows)?.values().into();
        let take =
            |original: &PyRef<Self>| ColumnRanks::taken_from(original.0.clone(), rows.clone());
        Ok(originals.iter().map(|original| Self(take(original).into())).collect())
    }
}

/// An argument X: a [`PyDataset`], or anything that [`Features`] takes.
pub(super) struct GivenTable<'py> {
    features: Features<'py>,
    findings: Arc<Findings>,
    pub is_dataset: bool,
}

impl<'py> GivenTable<'py> {
    pub fn new(x: &Bound<'py, PyAny>) -> PyResult<Self> {
        let dataset = x.cast::<PyDataset>().ok().map(Bound::get);
        let findings = dataset.map_or_else(Arc::default, |dataset| Arc::clone(&dataset.findings));
        Ok(Self { features: features_of(x)?, findings, is_dataset: dataset.is_some() })
    }

    pub fn dataset(&self) -> Result<Dataset<'_>> {
        Dataset::resume(self.features.matrix()?, Arc::clone(&self.findings))
    }
}

/// The values of an argument X, for a call that has no use for what a dataset has found out.
pub(super) fn features_of<'py>(x: &Bound<'py, PyAny>) -> PyResult<Features<'py>> {
    match x.cast::<PyDataset>() {
        Ok(dataset) => dataset.get().x.features(x.py()),
        Err(_) => Features::new(x),
    }
}

/// A call that reads `x` once.
fn reading(x: &Matrix, n_jobs: Option<isize>) -> Call<'static> {
    Call::new(x.n_rows().saturating_mul(x.n_columns()) / 2, n_jobs)
}

/// Keeps the sorted columns of the latest fit that was given it, for the next on the same table.
///
/// It knows a table again by hashing it in each fit. A `Dataset` needs no hash, and keeps more.
///
/// Examples
/// --------
/// >>> import numpy as np
/// >>> from quickwood.core import Forest, RankCache
/// >>> X, ranks = np.arange(20.0).reshape(-1, 1), RankCache()
/// >>> forests = [Forest.fit(X, X, max_depth=depth, ranks=ranks) for depth in (1, 2)]
/// >>> [int(forest.depths.max()) for forest in forests]
/// [1, 2]
#[pyclass(frozen, name = "RankCache", module = "quickwood.core")]
pub(super) struct PyRankCache(pub RankCache);

#[pymethods]
impl PyRankCache {
    #[new]
    fn new() -> Self {
        Self(RankCache::default())
    }
}

/// A hash of X and y that depends on their values alone, not on their types or layout.
///
/// Values count as cast to float32, but exactly in the `precise` columns.
#[pyfunction]
#[pyo3(signature = (X, y, n_jobs=None, precise=None))]
pub(super) fn fingerprint(
    X: &Bound<PyAny>,
    y: &Bound<PyAny>,
    n_jobs: Option<isize>,
    precise: Option<Vec<usize>>,
) -> PyResult<u64> {
    let (given, y) = (GivenTable::new(X)?, TargetArray::as_given(y)?);
    let (data, y, precise) = (given.dataset()?, y.targets(), precise.unwrap_or_default());
    reading(data.x(), n_jobs).run(X.py(), |job| data.fingerprint(job, y, &precise))
}

/// For each row, the first row that it is a copy of, or else itself; None if there are no copies.
///
/// Rows are copies if they are equal in X and y, apart from columns of ids, and chance would not
/// make them so.
///
/// Examples
/// --------
/// >>> import numpy as np
/// >>> from quickwood.core import find_copies
/// >>> table = np.random.default_rng(0).random((100, 4))
/// >>> table[3] = table[1]
/// >>> find_copies(table[:, :3], table[:, 3])[:5].tolist()
/// [0, 1, 2, 1, 4]
#[pyfunction]
#[pyo3(signature = (X, y, n_jobs=None))]
pub(super) fn find_copies<'py>(
    X: &Bound<'py, PyAny>,
    y: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Option<Vector<'py, u32>>> {
    let (given, y) = (GivenTable::new(X)?, TargetArray::as_given(y)?);
    let (data, y) = (given.dataset()?, y.targets());
    let work = data.x().n_rows().saturating_mul(data.x().n_columns()).saturating_mul(20);
    let copies = Call::new(work, n_jobs).run(X.py(), |job| data.find_copies(job, y))?;
    Ok(copies.map(|copies| PyArray1::from_slice(X.py(), &copies)))
}
