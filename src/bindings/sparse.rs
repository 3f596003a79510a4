//! SciPy's CSR and CSC matrices, copied into a [`Matrix`].

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::Contiguous;
use super::features::RealArray;
use crate::Matrix;
use crate::matrix::{Compressed, Major};

/// The matrix, or nothing if `x` is not one of SciPy's.
pub(super) fn copy(x: &Bound<PyAny>) -> PyResult<Option<Matrix<'static>>> {
    let sparse = x.py().import("scipy.sparse")?;
    if !sparse.call_method1("issparse", (x,))?.is_truthy()? {
        return Ok(None);
    }
    if let Some(matrix) = copy_canonical(x)? {
        return Ok(Some(matrix));
    }
    // SciPy trusts indices blindly, so it is given only those that have been checked.
    let canonical = x.call_method0("copy")?;
    canonical.setattr("has_sorted_indices", false)?;
    canonical.setattr("has_canonical_format", false)?;
    canonical.call_method0("sum_duplicates")?;
    copy_canonical(&canonical)
}

/// The matrix, or nothing if its indices are valid but repeated or out of order.
fn copy_canonical(x: &Bound<PyAny>) -> PyResult<Option<Matrix<'static>>> {
    let major =
        match (x.getattr("format")?.extract::<String>()?.as_str(), x.getattr("ndim")?.extract()?) {
            ("csr", 2) => Major::Rows,
            ("csc", 2) => Major::Columns,
            (format, ndim) => {
                let message = format!("sparse X must be 2-D CSR or CSC, not {ndim}-D {format}");
                return Err(PyTypeError::new_err(message));
            }
        };
    let shape = x.getattr("shape")?.extract()?;
    let data = RealArray::new(&x.getattr("data")?.call_method1("reshape", (1, -1))?)?;
    let (indptr, indices) = (x.getattr("indptr")?, x.getattr("indices")?);
    if let Some(indptr) = Contiguous::<i32>::borrow(&indptr)
        && let Some(indices) = Contiguous::borrow(&indices)
    {
        let (indptr, indices) = (indptr.values(), indices.values());
        return build(Compressed { major, shape, indptr, indices }, &data);
    }
    let (indptr, indices) = (Contiguous::<i64>::new(&indptr)?, Contiguous::new(&indices)?);
    build(Compressed { major, shape, indptr: indptr.values(), indices: indices.values() }, &data)
}

fn build<I: Copy + Into<i64>>(
    structure: Compressed<I>,
    data: &RealArray,
) -> PyResult<Option<Matrix<'static>>> {
    match Matrix::from_sparse(structure, data.strided()?) {
        Err(_) if !structure.check(data.len())? => Ok(None),
        matrix => Ok(Some(matrix?)),
    }
}
