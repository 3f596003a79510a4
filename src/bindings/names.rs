//! How Python spells the core's choices.

use crate::explain::Method;
use crate::grow::Splitter;
use crate::model::Criterion;
use crate::predict::Voting;
use crate::{Error, Result};

/// A choice that a Python string names.
pub(super) trait Named: Copy + PartialEq + 'static {
    const PARAMETER: &str;
    const NAMES: &[(&str, Self)];

    fn parse(name: &str) -> Result<Self> {
        let found = Self::NAMES.iter().find(|(known, _)| *known == name);
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = Self::NAMES.iter().map(|(name, _)| name).collect();
            Error::Invalid(format!("{} must be one of {names:?}, not {name:?}", Self::PARAMETER))
        })
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, choice)| *choice == self).expect("every choice has a name").0
    }
}

impl Named for Criterion {
    const PARAMETER: &str = "criterion";
    const NAMES: &[(&str, Self)] = &[
        ("gini", Self::Gini),
        ("entropy", Self::Entropy),
        ("squared_error", Self::SquaredError),
        ("poisson", Self::Poisson),
        ("absolute_error", Self::AbsoluteError),
    ];
}

impl Named for Splitter {
    const PARAMETER: &str = "splitter";
    const NAMES: &[(&str, Self)] = &[("best", Self::Best), ("random", Self::Random)];
}

impl Named for Voting {
    const PARAMETER: &str = "voting";
    const NAMES: &[(&str, Self)] = &[("soft", Self::Soft), ("hard", Self::Hard)];
}

impl Named for Method {
    const PARAMETER: &str = "method";
    const NAMES: &[(&str, Self)] =
        &[("permutation", Self::Permutation), ("impurity", Self::Impurity)];
}
