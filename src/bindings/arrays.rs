//! Contiguous arrays in and out: targets, weights, seeds and results.

use numpy::ndarray::ArrayD;
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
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
        let (numpy, dtype) = (object.py().import("numpy")?, T::get_dtype(object.py()));
        let given = numpy.call_method1("asarray", (object,))?.cast_into::<PyUntypedArray>()?;
        let kind = given.dtype().kind();
        if kind == b'c' {
            return Err(PyTypeError::new_err("expected real numbers, not complex ones"));
        }
        let copy = numpy.call_method1("require", (&given, &dtype, ["C", "A", "E"]))?;
        // NumPy would round a fraction, and wrap what is out of range, in silence.
        let is_lossy = dtype.kind() != b'f'
            && kind != b'b'
            && !numpy.call_method1("array_equal", (&copy, &given))?.is_truthy()?;
        if is_lossy {
            return Err(PyValueError::new_err(format!("expected whole numbers that fit {dtype}")));
        }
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

/// A copy of an array-like, for values that are checked once and then trusted: no other thread
/// can change them in between.
pub(super) fn private_copy<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if object.is_instance_of::<PyUntypedArray>() {
        return object.call_method0("copy");
    }
    object.py().import("numpy")?.call_method1("asarray", (object,))?.call_method0("copy")
}

/// Hands `values` to NumPy, without a copy, as an array of this shape.
pub(super) fn shaped<'py, T: Element>(
    py: Python<'py>,
    values: Vec<T>,
    shape: &[usize],
) -> Array<'py, T> {
    ArrayD::from_shape_vec(shape, values).expect("the values fill the shape").into_pyarray(py)
}
