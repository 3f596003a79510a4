//! The classification forest of Breiman (2001). A leaf holds the share of each class among its
//! rows.

use super::{Criterion, Definition, Recipe};
use crate::error::ensure;
use crate::strategy::{Labeller, Labels, LeafLayout, Rule};
use crate::{Job, Result, Targets};

pub(super) const DEFINITION: Definition = Definition {
    name: "classification",
    criteria: &[
        Criterion { name: "gini", rule: Rule::Squares, file_code: 0 },
        Criterion { name: "entropy", rule: Rule::Deviance, file_code: 1 },
    ],
    takes_classes: true,
    leaves: |_, classes| LeafLayout::Shares { classes },
    labels,
    keeps_targets: false,
    scores_levels: true,
    is_honest: false,
};

fn labels<'a>(_: &Job, recipe: &'a Recipe, y: Targets<'a>) -> Result<Labels<'a>> {
    let (codes, counts) = (y.codes()?, recipe.leaves().classes());
    ensure!(
        codes.iter().zip(counts.iter().cycle()).all(|(&code, &count)| (code as usize) < count),
        "class codes must be below the number of classes"
    );
    Ok(Labels::Given(Labeller::Classes { codes, counts }))
}
