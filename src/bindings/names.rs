//! How Python spells the core's choices.

use crate::Result;
use crate::error::choose;
use crate::explain::ImportanceMethod;
use crate::grow::Splitter;
use crate::model::Voting;

/// A choice that a Python string names.
pub(super) trait NamedChoice: Copy + PartialEq + 'static {
    const PARAMETER: &str;
    const NAMES: &[(&str, Self)];

    fn parse(name: &str) -> Result<Self> {
        choose(Self::PARAMETER, name, Self::NAMES.iter().copied())
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, choice)| *choice == self).expect("every choice has a name").0
    }
}

impl NamedChoice for Splitter {
    const PARAMETER: &str = "splitter";
    const NAMES: &[(&str, Self)] = &[("best", Self::Best), ("random", Self::Random)];
}

impl NamedChoice for Voting {
    const PARAMETER: &str = "voting";
    const NAMES: &[(&str, Self)] = &[("soft", Self::Soft), ("hard", Self::Hard)];
}

impl NamedChoice for ImportanceMethod {
    const PARAMETER: &str = "method";
    const NAMES: &[(&str, Self)] =
        &[("permutation", Self::Permutation), ("impurity", Self::Impurity)];
}
