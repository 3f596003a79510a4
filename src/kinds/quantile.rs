//! The quantile regression forest of Meinshausen (2006): regression trees whose leaves keep their
//! rows' targets, so that the forest can predict a whole distribution.

use super::{Definition, regression};

pub(super) const DEFINITION: Definition =
    Definition { name: "quantile", keeps_targets: true, ..regression::DEFINITION };
