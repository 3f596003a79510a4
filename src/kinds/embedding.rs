//! Totally random trees (Geurts, Ernst and Wehenkel, 2006). The leaves that a row reaches serve as
//! its features.
//!
//! As in scikit-learn, they are regression trees on a y of noise, each node of which tries one
//! random cut. Nothing may be learned from that noise, so categories keep a random order. Once
//! grown they are like any regression trees, and a model file stores them as such.

use super::{Definition, regression};

pub(super) const DEFINITION: Definition = Definition {
    name: "embedding",
    criteria: &[regression::SQUARED_ERROR],
    scores_levels: false,
    ..regression::DEFINITION
};
