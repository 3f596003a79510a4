//! Contiguous arrays in and out: targets, weights, seeds and results.

use numpy::ndarray::ArrayD;
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::prelude::*;

pub(super) type Array<'py, T> = Bound<'py, PyArrayDyn<T>>;
pub(super) type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// An aligned, C-ordered array of `T`, converted from any array-like if need be.
pub(super) struct Contiguous<'py, T: Element>(PyReadonlyArrayDyn<'py, T>);

impl<'py, T: Element> Contiguous<'py, T> {
    /// Borrows `object` if it is such an array already.
    pub fn borrow(object: &Bound<'py, PyAny>) -> Option<Self> {
        let array = object.cast::<PyArrayDyn<T>>().ok()?.try_readonly().ok()?;
        (array.is_c_contiguous() && array.as_slice().is_ok()).then_some(Self(array))
    }

    pub fn new(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Some(array) = Self::borrow(object) {
            return Ok(array);
        }
        let py = object.py();
        let copy = py
            .import("numpy")?
            .call_method1("require", (object, T::get_dtype(py), ["C", "A", "E"]))?;
        Ok(Self(copy.cast_into::<PyArrayDyn<T>>()?.try_readonly()?))
    }

    pub fn optional(object: Option<&Bound<'py, PyAny>>) -> PyResult<Option<Self>> {
        object.map(Self::new).transpose()
    }

    pub fn values(&self) -> &[T] {
        self.0.as_slice().expect("the array is aligned and contiguous")
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }
}

/// Hands `values` to NumPy, without a copy, as an array of this shape.
pub(super) fn shaped<'py, T: Element>(
    py: Python<'py>,
    values: Vec<T>,
    shape: &[usize],
) -> Array<'py, T> {
    ArrayD::from_shape_vec(shape, values).expect("the values fill the shape").into_pyarray(py)
}
