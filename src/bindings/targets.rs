//! y as Python holds it, borrowed as [`Targets`].

use pyo3::prelude::*;

use super::arrays::Contiguous;
use crate::error::ensure;
use crate::kinds::{Kind, Recipe};
use crate::{Result, Targets};

/// y, in the type that the engine reads.
pub(super) enum TargetArray<'py> {
    Values(Contiguous<'py, f64>),
    Classes(Contiguous<'py, u32>),
}

impl<'py> TargetArray<'py> {
    /// Converts `y` for a kind of forest.
    pub fn new(y: &Bound<'py, PyAny>, kind: Kind) -> PyResult<Self> {
        if !kind.takes_classes() {
            return Ok(Self::Values(Contiguous::new(y)?));
        }
        if let Some(codes) = Contiguous::borrow(y) {
            return Ok(Self::Classes(codes));
        }
        check_codes(Contiguous::new(y)?.values())?;
        Ok(Self::Classes(Contiguous::new(y)?))
    }

    /// Takes an array of `uint32` for classes, and any other for numbers.
    pub fn as_given(y: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(match Contiguous::borrow(y) {
            Some(codes) => Self::Classes(codes),
            None => Self::Values(Contiguous::new(y)?),
        })
    }

    pub fn targets(&self) -> Targets<'_> {
        match self {
            Self::Values(values) => Targets::Values(values.values()),
            Self::Classes(codes) => Targets::Classes(codes.values()),
        }
    }

    /// The recipe for a y of this shape. Without `n_classes`, each output has the classes up to
    /// its greatest code.
    pub fn recipe(
        &self,
        kind: Kind,
        criterion: &str,
        n_rows: usize,
        n_classes: Option<Vec<usize>>,
    ) -> Result<Recipe> {
        let (shape, codes) = match self {
            Self::Values(values) => (values.shape(), None),
            Self::Classes(codes) => (codes.shape(), Some(codes.values())),
        };
        let outputs = shape.get(1).copied().unwrap_or(1);
        ensure!(
            matches!(shape.len(), 1 | 2) && shape[0] == n_rows && outputs > 0,
            "y must have a value or a row of values for each of {n_rows} rows, not shape {shape:?}"
        );
        let count = |codes: &[u32]| {
            let greatest = |output: usize| codes.iter().skip(output).step_by(outputs).max();
            (0..outputs)
                .map(|output| greatest(output).map_or(0, |&code| code as usize + 1))
                .collect()
        };
        Recipe::new(kind, criterion, outputs, n_classes.or_else(|| codes.map(count)))
    }
}

fn check_codes(codes: &[f64]) -> Result<()> {
    ensure!(
        codes.iter().all(|&code| f64::from(code as u32) == code),
        "classes must be coded as whole numbers from 0"
    );
    Ok(())
}
