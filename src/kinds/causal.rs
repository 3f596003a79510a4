//! The causal forest of Athey, Tibshirani and Wager (2019). y has an outcome and a treatment `z`.
//!
//! Its trees are [honest](super::honest). A leaf holds the means of `w`, `w y`, `w z`, `w y z` and
//! `w z^2`, from whose averages over the trees the slope of `y` on `z` follows. A target encoding
//! would let the rows that fill a leaf decide the cuts too, so categories keep a random order.

use super::{Criterion, Definition, Recipe};
use crate::error::ensure;
use crate::strategy::{EFFECT_MOMENTS, Labeller, Labels, LeafLayout, Rule};
use crate::{Job, Result, Targets};

/// The variance of an effect has products of four of these.
const MAX_SIZE: f64 = 1e50;

pub(super) const DEFINITION: Definition = Definition {
    name: "causal",
    criteria: &[Criterion { name: "effect", rule: Rule::Balanced, file_code: 7 }],
    takes_classes: false,
    leaves: |_, _| LeafLayout::Dense { width: EFFECT_MOMENTS },
    labels,
    keeps_targets: false,
    scores_levels: false,
    is_honest: true,
};

fn labels<'a>(_: &Job, recipe: &'a Recipe, y: Targets<'a>) -> Result<Labels<'a>> {
    ensure!(recipe.y_columns() == 2, "y must have two columns: the outcome, then the treatment");
    ensure!(
        y.values()?.iter().all(|value| value.abs() <= MAX_SIZE),
        "y and the treatment must be finite, and at most {MAX_SIZE:e} in size"
    );
    Ok(Labels::Given(Labeller::Effects(y.values()?.as_chunks().0)))
}
