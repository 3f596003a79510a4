//! y as Python holds it, borrowed as [`Targets`].

use pyo3::prelude::*;

use super::arrays::Contiguous;
use crate::Result;
use crate::error::ensure;
use crate::grow::Targets;
use crate::model::{Criterion, Task};

/// y, converted for a criterion.
pub(super) enum Labels<'py> {
    Values(Contiguous<'py, f64>),
    Classes(Contiguous<'py, u32>),
}

impl<'py> Labels<'py> {
    pub fn new(y: &Bound<'py, PyAny>, criterion: Criterion) -> PyResult<Self> {
        if !criterion.classifies() {
            return Ok(Self::Values(Contiguous::new(y)?));
        }
        if let Some(codes) = Contiguous::borrow(y) {
            return Ok(Self::Classes(codes));
        }
        check_codes(Contiguous::new(y)?.values())?;
        Ok(Self::Classes(Contiguous::new(y)?))
    }

    pub fn targets(&self) -> Targets<'_> {
        match self {
            Self::Values(values) => Targets::Values(values.values()),
            Self::Classes(codes) => Targets::Classes(codes.values()),
        }
    }

    /// Without `n_classes`, each output has the classes up to its greatest code.
    pub fn task(&self, n_rows: usize, n_classes: Option<Vec<usize>>) -> Result<Task> {
        let shape = match self {
            Self::Values(values) => values.shape(),
            Self::Classes(codes) => codes.shape(),
        };
        let outputs = shape.get(1).copied().unwrap_or(1);
        ensure!(
            matches!(shape.len(), 1 | 2) && shape[0] == n_rows && outputs > 0,
            "y must have a value or a row of values for each of {n_rows} rows, not shape {shape:?}"
        );
        let Self::Classes(codes) = self else {
            ensure!(n_classes.is_none(), "n_classes needs the criterion \"gini\" or \"entropy\"");
            return Ok(Task::Regression { outputs });
        };
        let count = |output: usize| {
            let codes = codes.values().iter().skip(output).step_by(outputs);
            codes.max().map_or(0, |&code| code as usize + 1)
        };
        let classes = n_classes.unwrap_or_else(|| (0..outputs).map(count).collect());
        ensure!(classes.len() == outputs, "n_classes must have an entry for each output of y");
        Ok(Task::Classification { classes })
    }
}

fn check_codes(codes: &[f64]) -> Result<()> {
    ensure!(
        codes.iter().all(|&code| f64::from(code as u32) == code),
        "classes must be coded as whole numbers from 0"
    );
    Ok(())
}
