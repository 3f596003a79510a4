//! The honest regression forest of Wager and Athey (2018): one half of a tree's rows chooses its
//! cuts, and the other half fills its leaves.
//!
//! A leaf holds the means of `w` and `w y`, where `w` is a row's weight. The prediction is the ratio
//! of the forest's averages of the two.

use super::{Criterion, Definition, regression};
use crate::strategy::{LeafLayout, Rule};

pub(super) const DEFINITION: Definition = Definition {
    name: "honest",
    criteria: &[Criterion { name: "honest_squared_error", rule: Rule::Squares, file_code: 6 }],
    leaves: |outputs, _| LeafLayout::Dense { width: 1 + outputs },
    is_honest: true,
    ..regression::DEFINITION
};
