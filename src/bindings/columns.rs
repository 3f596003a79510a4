//! The work on each row of a long column of labels, for `quickwood._input`. See
//! [`crate::distinct`].

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use super::arrays::{Contiguous, Vector};
use super::arrow::ArrowText;
use super::features::Features;
use super::run::Call;
use crate::distinct::{self, Distinct};
use crate::memory::{collect, with_capacity};
use crate::{Job, Matrix, Result};

/// Roughly the nanoseconds that a row takes to be hashed, and to be counted or looked up.
const HASHING: usize = 8;
const INDEXING: usize = 1;

/// The first row that has each distinct value, and the code of each row.
type FirstsAndCodes<'py> = (Vector<'py, usize>, Vector<'py, i32>);

fn firsts_and_codes<K>(py: Python<'_>, found: Distinct<K>) -> Result<FirstsAndCodes<'_>> {
    let firsts = collect(found.values.iter().map(|&(_, row)| row))?;
    Ok((firsts.into_pyarray(py), found.codes.into_pyarray(py)))
}

/// Runs `task`, which takes `row_work` nanoseconds a row, on a column of numbers.
fn on_column<T: Send>(
    column: &Bound<PyAny>,
    row_work: usize,
    n_jobs: Option<isize>,
    task: impl FnOnce(&Job, &Matrix) -> Result<T> + Send,
) -> PyResult<T> {
    let features = Features::new(PyTuple::new(column.py(), [column])?.as_any())?;
    let x = features.matrix()?;
    Call::new(row_work.saturating_mul(x.n_rows()), n_jobs).run(column.py(), |job| task(job, &x))
}

/// The first row with each distinct number of a column, and each row's code: -1 if it is missing.
#[pyfunction]
pub(super) fn distinct_numbers<'py>(
    column: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<FirstsAndCodes<'py>> {
    let found = on_column(column, HASHING, n_jobs, distinct::distinct_numbers)?;
    Ok(firsts_and_codes(column.py(), found)?)
}

/// What tells the items of an array of objects apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item<'a> {
    Text(&'a str),
    Address(usize),
}

/// As `distinct_numbers`, for an array of objects. Only `str` is compared by value, and anything
/// else by identity. None if some text is not valid Unicode.
#[pyfunction]
pub(super) fn distinct_objects<'py>(
    column: PyReadonlyArray1<'py, Py<PyAny>>,
    n_jobs: Option<isize>,
) -> PyResult<Option<FirstsAndCodes<'py>>> {
    let (py, objects) = (column.py(), column.as_array());
    // The texts are borrowed from objects that another thread could drop from the array. So the
    // job is made first, since that runs Python code, and from then on the GIL is held.
    let job = Call::new(HASHING.saturating_mul(objects.len()), n_jobs).job(py)?;
    let mut items = with_capacity(objects.len())?;
    for object in &objects {
        items.push(match object.bind(py).cast_exact::<PyString>().map(|text| text.to_str()) {
            Ok(Ok(text)) => Item::Text(text),
            // Raising the error may have run Python code, so no borrowed text can be trusted.
            Ok(Err(_)) => return Ok(None),
            Err(_) => Item::Address(object.as_ptr().addr()),
        });
    }
    let found = Distinct::find(&job, items.len(), |rows| items[rows].iter().copied().map(Some))?;
    Ok(Some(firsts_and_codes(py, found)?))
}

/// The distinct texts of an Arrow stream, and each row's code: -1 if it is null. None if the stream
/// is of another type.
#[pyfunction]
pub(super) fn distinct_arrow<'py>(
    column: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Option<(Bound<'py, PyList>, Vector<'py, i32>)>> {
    let (py, Some(text)) = (column.py(), ArrowText::import(column)?) else { return Ok(None) };
    let rows = text.rows();
    let Distinct { values, codes } = Call::new(HASHING.saturating_mul(rows.n_rows), n_jobs)
        .run(py, |job| Distinct::find(job, rows.n_rows, |range| rows.read(range)))?;
    let texts = PyList::empty(py);
    for (bytes, _) in values {
        texts.append(PyString::from_bytes(py, bytes)?)?;
    }
    Ok(Some((texts, codes.into_pyarray(py))))
}

/// `table[codes]`, for a table of uint32 or uint64 and codes from -1.
#[pyfunction]
pub(super) fn look_up<'py>(
    table: &Bound<'py, PyAny>,
    codes: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    fn entries<'py, T: numpy::Element + bytemuck::Pod>(
        table: &[T],
        codes: &Bound<'py, PyAny>,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let found = on_column(codes, INDEXING, n_jobs, |job, x| distinct::look_up(job, table, x))?;
        Ok(found.into_pyarray(codes.py()).into_any())
    }
    match Contiguous::<u32>::borrow(table) {
        Some(table) => entries(table.values(), codes, n_jobs),
        None => entries(Contiguous::<u64>::new(table)?.values(), codes, n_jobs),
    }
}

/// How many of `codes`, which start from -1, are each of `range(n_codes)`.
#[pyfunction]
pub(super) fn count_codes<'py>(
    codes: &Bound<'py, PyAny>,
    n_codes: usize,
    n_jobs: Option<isize>,
) -> PyResult<Vector<'py, i64>> {
    let counts =
        on_column(codes, INDEXING, n_jobs, |job, x| distinct::count_codes(job, x, n_codes))?;
    Ok(counts.into_pyarray(codes.py()))
}
