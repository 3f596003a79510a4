//! The random survival forest of Ishwaran et al. (2008). y has an event and a time for each row.
//!
//! A leaf predicts one number, its [risk](crate::timeline::Timeline::risk), and also keeps the
//! hazards from which its curves follow.

use super::{Criterion, Definition, Recipe};
use crate::error::ensure;
use crate::strategy::{Labels, LeafLayout, Rule};
use crate::timeline::FollowUp;
use crate::{Job, Result, Targets};

pub(super) const DEFINITION: Definition = Definition {
    name: "survival",
    criteria: &[Criterion { name: "logrank", rule: Rule::LogRank, file_code: 5 }],
    takes_classes: false,
    leaves: |_, _| LeafLayout::Dense { width: 1 },
    labels,
    keeps_targets: false,
    scores_levels: true,
    is_honest: false,
};

fn labels<'a>(job: &Job, recipe: &'a Recipe, y: Targets<'a>) -> Result<Labels<'a>> {
    ensure!(recipe.y_columns() == 2, "y must have two columns: the event, and then the time");
    FollowUp::new(job, y.values()?).map(Labels::Events)
}
