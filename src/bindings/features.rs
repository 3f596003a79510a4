//! X as Python holds it, borrowed as a [`Matrix`].

use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::matrix::{Dtype, Strided};
use crate::{Matrix, Result};

/// Keeps the caller's arrays alive while a [`Matrix`] points into them.
pub(super) enum Features<'py> {
    Dense(Array<'py>),
    Sparse(Matrix<'static>),
}

impl<'py> Features<'py> {
    pub fn new(x: &Bound<'py, PyAny>) -> PyResult<Self> {
        if !x.is_instance_of::<PyUntypedArray>()
            && let Some(matrix) = super::sparse::copy(x)?
        {
            return Ok(Self::Sparse(matrix));
        }
        Array::new(x).map(Self::Dense)
    }

    pub fn matrix(&self) -> Result<Matrix<'_>> {
        match self {
            Self::Dense(array) => Matrix::new(vec![array.strided()?]),
            Self::Sparse(matrix) => Ok(matrix.clone()),
        }
    }
}

/// An array of real numbers.
pub(super) struct Array<'py> {
    array: Bound<'py, PyUntypedArray>,
    dtype: Dtype,
}

impl<'py> Array<'py> {
    /// Borrows a two-dimensional array. Only types that the processor cannot read are copied.
    pub fn new(x: &Bound<'py, PyAny>) -> PyResult<Self> {
        let Ok(array) = x.cast::<PyUntypedArray>() else {
            let name = x.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "X must be a NumPy array or a sparse matrix, not {name}"
            )));
        };
        if array.ndim() != 2 {
            let message = format!("X must have 2 dimensions, not {}", array.ndim());
            return Err(PyValueError::new_err(message));
        }
        let descr = array.dtype();
        if descr.is_native_byteorder() == Some(false) {
            let native = descr.call_method1("newbyteorder", ("=",))?;
            return Self::new(&array.call_method1("astype", (native,))?);
        }
        let dtype = match (descr.kind(), descr.itemsize()) {
            (b'f', 8) => Dtype::F64,
            (b'f', 4) => Dtype::F32,
            (b'f', 2) => return Self::new(&array.call_method1("astype", ("float32",))?),
            (b'f', _) => return Self::new(&array.call_method1("astype", ("float64",))?),
            (b'u' | b'b', 1) => Dtype::U8,
            (b'u', 2) => Dtype::U16,
            (b'u', 4) => Dtype::U32,
            (b'u', 8) => Dtype::U64,
            (b'i', 1) => Dtype::I8,
            (b'i', 2) => Dtype::I16,
            (b'i', 4) => Dtype::I32,
            (b'i', 8) => Dtype::I64,
            _ => {
                return Err(PyTypeError::new_err(format!("X must hold real numbers, not {descr}")));
            }
        };
        Ok(Self { array: array.clone(), dtype })
    }

    pub fn len(&self) -> usize {
        self.array.len()
    }

    pub fn strided(&self) -> Result<Strided<'_>> {
        let (shape, strides) = (self.array.shape(), self.array.strides());
        let (shape, strides) = ([shape[0], shape[1]], [strides[0], strides[1]]);
        let (origin, len) = Strided::extent(self.dtype, shape, strides);
        let bytes = if len == 0 {
            &[]
        } else {
            // SAFETY: an array's elements lie in one buffer, and these bytes run from its lowest
            // to its highest. `self` keeps the array alive, and NumPy does not resize one that is
            // referenced. Another thread could still write to it, as with any call that releases
            // the GIL: values read from it never drive unchecked indexing.
            unsafe {
                let first = (*_PyArray_GET_ITEM_DATA(self.array.as_array_ptr())).data.cast::<u8>();
                std::slice::from_raw_parts(first.sub(origin), len)
            }
        };
        Strided::new(bytes, self.dtype, shape, strides)
    }
}
