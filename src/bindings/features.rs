//! X as Python holds it, borrowed as a [`Matrix`].

use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::Contiguous;
use crate::matrix::{Dtype, Strided};
use crate::{Matrix, Result};

/// Keeps the caller's arrays alive while a [`Matrix`] points into them.
pub(super) enum Features<'py> {
    Dense(RealArray<'py>),
    /// Side by side, each with its mask of missing rows, if it has one.
    Blocks(Vec<(RealArray<'py>, Option<Contiguous<'py, u8>>)>),
    Sparse(Matrix<'static>),
}

impl<'py> Features<'py> {
    pub fn new(x: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(blocks) = x.cast::<PyTuple>() {
            return blocks
                .iter()
                .map(|block| Self::block(&block))
                .collect::<PyResult<_>>()
                .map(Self::Blocks);
        } else if !x.is_instance_of::<PyUntypedArray>()
            && let Some(matrix) = super::sparse::copy(x)?
        {
            return Ok(Self::Sparse(matrix));
        }
        RealArray::new(x).map(Self::Dense)
    }

    /// A column or several: an array, or a pair of an array and the mask of its missing rows.
    fn block(block: &Bound<'py, PyAny>) -> PyResult<(RealArray<'py>, Option<Contiguous<'py, u8>>)> {
        let Ok(pair) = block.cast::<PyTuple>() else {
            return Ok((RealArray::with_rank(block, 1)?, None));
        };
        let (values, missing): (Bound<PyAny>, Bound<PyAny>) = pair.extract()?;
        Ok((RealArray::with_rank(&values, 1)?, Some(Contiguous::new(&missing)?)))
    }

    /// Keeps `x`, which these features were made from.
    pub fn hold(&self, x: &Bound<PyAny>) -> HeldFeatures {
        match self {
            Self::Dense(_) | Self::Blocks(_) => HeldFeatures::Arrays(x.clone().unbind()),
            Self::Sparse(matrix) => HeldFeatures::Sparse(matrix.clone()),
        }
    }

    pub fn matrix(&self) -> Result<Matrix<'_>> {
        match self {
            Self::Dense(array) => Matrix::new(vec![array.strided()?]),
            Self::Blocks(blocks) => {
                let strided = blocks.iter().map(|(array, missing)| match missing {
                    Some(missing) => array.strided()?.masked(missing.values()),
                    None => array.strided(),
                });
                Matrix::new(strided.collect::<Result<_>>()?)
            }
            Self::Sparse(matrix) => Ok(matrix.clone()),
        }
    }
}

/// An X that is kept from one call to the next.
pub(super) enum HeldFeatures {
    /// As Python gave it, to be borrowed again for each call.
    Arrays(Py<PyAny>),
    /// Our own copy.
    Sparse(Matrix<'static>),
}

impl HeldFeatures {
    pub fn features<'py>(&self, py: Python<'py>) -> PyResult<Features<'py>> {
        match self {
            Self::Arrays(x) => Features::new(x.bind(py)),
            Self::Sparse(matrix) => Ok(Features::Sparse(matrix.clone())),
        }
    }
}

/// An array of real numbers.
pub(super) struct RealArray<'py> {
    array: Bound<'py, PyUntypedArray>,
    dtype: Dtype,
}

impl<'py> RealArray<'py> {
    /// Borrows a two-dimensional array. Only types that the processor cannot read are copied.
    pub fn new(x: &Bound<'py, PyAny>) -> PyResult<Self> {
        Self::with_rank(x, 2)
    }

    /// As `new`; with a `least` of 1, a one-dimensional array is a column.
    fn with_rank(x: &Bound<'py, PyAny>, least: usize) -> PyResult<Self> {
        let Ok(array) = x.cast::<PyUntypedArray>() else {
            let name = x.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "X must be a NumPy array or a sparse matrix, not {name}"
            )));
        };
        if !(least..=2).contains(&array.ndim()) {
            let message = format!("X must have 2 dimensions, not {}", array.ndim());
            return Err(PyValueError::new_err(message));
        }
        let convert = |dtype: Bound<'py, PyAny>| {
            Self::with_rank(&array.call_method1("astype", (dtype,))?, least)
        };
        let (descr, py) = (array.dtype(), x.py());
        if descr.is_native_byteorder() == Some(false) {
            return convert(descr.call_method1("newbyteorder", ("=",))?);
        }
        let dtype = match (descr.kind(), descr.itemsize()) {
            (b'f', 8) => Dtype::F64,
            (b'f', 4) => Dtype::F32,
            (b'f', 2) => return convert(numpy::dtype::<f32>(py).into_any()),
            (b'f', _) => return convert(numpy::dtype::<f64>(py).into_any()),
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
        let shape = [shape[0], shape.get(1).copied().unwrap_or(1)];
        let strides = [strides[0], strides.get(1).copied().unwrap_or(0)];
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
