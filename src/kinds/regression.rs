//! The regression forest of Breiman (2001). A leaf holds the mean of its rows, or their median.

use super::{Criterion, Definition, Recipe};
use crate::error::ensure;
use crate::strategy::{Labeller, Labels, LeafLayout, Rule};
use crate::{Job, Result, Targets};

/// Beyond this, a variance no longer fits an `f64`.
const MAX_TARGET: f64 = 1e150;

pub(super) const SQUARED_ERROR: Criterion =
    Criterion { name: "squared_error", rule: Rule::Squares, file_code: 2 };
const POISSON: Criterion = Criterion { name: "poisson", rule: Rule::Deviance, file_code: 3 };
const ABSOLUTE_ERROR: Criterion =
    Criterion { name: "absolute_error", rule: Rule::Median, file_code: 4 };

pub(super) const DEFINITION: Definition = Definition {
    name: "regression",
    criteria: &[SQUARED_ERROR, POISSON, ABSOLUTE_ERROR],
    takes_classes: false,
    leaves: |width, _| LeafLayout::Dense { width },
    labels,
    keeps_targets: false,
    scores_levels: true,
    is_honest: false,
};

fn labels<'a>(_: &Job, recipe: &'a Recipe, y: Targets<'a>) -> Result<Labels<'a>> {
    let values = y.values()?;
    ensure!(!values.iter().any(|value| value.is_nan()), "Input y contains NaN.");
    ensure!(
        values.iter().all(|value| value.abs() <= MAX_TARGET),
        "Input y contains infinity or a value too large: the limit is {MAX_TARGET:e}."
    );
    if recipe.criterion == POISSON {
        ensure!(
            values.iter().all(|&value| value >= 0.0),
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        );
        ensure!(
            values.iter().any(|&value| value > 0.0),
            "Sum of y is not strictly positive which is necessary for Poisson regression."
        );
    }
    Ok(Labels::Given(Labeller::Values { values, outputs: recipe.y_columns() }))
}
