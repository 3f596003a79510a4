//! A [`Forest`] as a model file, and the sections that the package adds to one.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::forest::Forest;
use super::names::Named;
use super::run::{Call, file_call};
use crate::Result;
use crate::model::{self, Sections, seal, unseal, write_atomically};
use crate::predict::Voting;

/// The section of a model file that names its voting, unless that is soft.
const VOTING: &str = "voting";

impl Forest {
    fn file_contents(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let voting = (self.voting != Voting::Soft).then(|| (VOTING, self.voting.name().as_bytes()));
        self.over_nodes().run(py, |job| self.model.to_bytes(job, &Sections::from_iter(voting)))
    }
}

#[pymethods]
impl Forest {
    /// The contents of a model file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = self.file_contents(py)?;
        PyBytes::new_with(py, bytes.len(), |copy| {
            copy.copy_from_slice(&bytes);
            Ok(())
        })
    }

    /// The forest in the contents of a model file. Damaged contents raise `ValueError`.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        Call::new(data.len().saturating_mul(4), None).run(py, |job| {
            let (model, sections) = model::Forest::from_bytes(job, data)?;
            let voting = sections.get(VOTING).map(|name| String::from_utf8_lossy(name));
            Self::new(model, voting.map_or(Ok(Voting::Soft), |name| Voting::parse(&name))?)
        })
    }

    /// Writes a model file. If that fails, any earlier file at `path` stays whole.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let bytes = self.file_contents(py)?;
        file_call(py, &path, || write_atomically(&path, &bytes))
    }

    /// Reads a model file. No code in it is run.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Self::from_bytes(py, &file_call(py, &path, || std::fs::read(&path))?)
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (self.to_bytes(py)?,)))
    }
}

/// Writes the model file `data` to `path` with more `sections`, as `Forest.save` writes.
#[pyfunction]
pub(super) fn save_with_sections(
    py: Python<'_>,
    path: PathBuf,
    data: &[u8],
    sections: Vec<(String, Bound<PyBytes>)>,
) -> PyResult<()> {
    let mut all = unseal(data)?;
    all.extend(sections.iter().map(|(name, body)| (name.as_str(), body.as_bytes())));
    let bytes = py.detach(|| seal(&all))?;
    file_call(py, &path, || write_atomically(&path, &bytes))
}

/// The sections of the model file `data` that have these `names`; None for each that it lacks.
#[pyfunction]
pub(super) fn read_sections<'py>(
    py: Python<'py>,
    data: &[u8],
    names: Vec<String>,
) -> Result<Vec<Option<Bound<'py, PyBytes>>>> {
    let all = unseal(data)?;
    let section = |name: &String| all.get(name.as_str()).map(|body| PyBytes::new(py, body));
    Ok(names.iter().map(section).collect())
}
