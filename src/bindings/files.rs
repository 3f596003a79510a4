//! A [`PyForest`] as a model file, and the sections that the package adds to one.

use std::io;
use std::path::{Path, PathBuf};

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::forest::PyForest;
use super::run::Call;
use crate::Result;
use crate::model::{Forest, Sections, seal, unseal, write_atomically};

/// Reads or writes a file, and raises what `open` would: an `OSError` with `errno` and `filename`.
fn file_call<T: Send>(
    py: Python<'_>,
    path: &Path,
    task: impl FnOnce() -> io::Result<T> + Send,
) -> PyResult<T> {
    py.detach(task).or_else(|error| {
        let Some(code) = error.raw_os_error() else {
            let is_bad_path = error.kind() == io::ErrorKind::InvalidInput;
            return Err(if is_bad_path { PyValueError::new_err(error) } else { error.into() });
        };
        let name = path.as_os_str().to_owned();
        Err(if cfg!(windows) {
            // Python works out `errno` from the code of Windows.
            PyOSError::new_err((0, error.to_string(), name, code))
        } else {
            let cause = py.import("os")?.call_method1("strerror", (code,))?.unbind();
            PyOSError::new_err((code, cause, name))
        })
    })
}

impl PyForest {
    fn file_contents(&self, py: Python<'_>, n_jobs: Option<isize>) -> PyResult<Vec<u8>> {
        Call { n_jobs, ..self.over_nodes() }
            .run(py, |job| self.model.to_bytes(job, &Sections::new()))
    }
}

#[pymethods]
impl PyForest {
    /// The contents of a model file.
    #[pyo3(signature = (n_jobs=None))]
    fn to_bytes<'py>(
        &self,
        py: Python<'py>,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = self.file_contents(py, n_jobs)?;
        PyBytes::new_with(py, bytes.len(), |copy| {
            copy.copy_from_slice(&bytes);
            Ok(())
        })
    }

    /// The forest in the contents of a model file. Damaged contents raise `ValueError`.
    #[staticmethod]
    #[pyo3(signature = (data, n_jobs=None))]
    fn from_bytes(py: Python<'_>, data: &[u8], n_jobs: Option<isize>) -> PyResult<Self> {
        Call::new(data.len().saturating_mul(4), n_jobs)
            .run(py, |job| Forest::from_bytes(job, data).map(|(model, _)| model.into()))
    }

    /// Writes a model file. If that fails, any earlier file at `path` stays whole.
    #[pyo3(signature = (path, n_jobs=None))]
    fn save(&self, py: Python<'_>, path: PathBuf, n_jobs: Option<isize>) -> PyResult<()> {
        let bytes = self.file_contents(py, n_jobs)?;
        file_call(py, &path, || write_atomically(&path, &bytes))
    }

    /// Reads a model file. No code in it is run.
    #[staticmethod]
    #[pyo3(signature = (path, n_jobs=None))]
    fn load(py: Python<'_>, path: PathBuf, n_jobs: Option<isize>) -> PyResult<Self> {
        Self::from_bytes(py, &file_call(py, &path, || std::fs::read(&path))?, n_jobs)
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (self.to_bytes(py, None)?,)))
    }
}

/// Writes the model file `data` to `path` with more `sections`, as `Forest.save` writes. Without
/// `data`, the file holds no trees.
#[pyfunction]
pub(super) fn save_with_sections(
    py: Python<'_>,
    path: PathBuf,
    data: Option<&[u8]>,
    sections: Vec<(String, Bound<PyBytes>)>,
) -> PyResult<()> {
    let mut all = data.map(unseal).transpose()?.unwrap_or_default();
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
