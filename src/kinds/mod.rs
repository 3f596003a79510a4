//! The kinds of forest. Each is one file, which picks from the engine's [strategies].
//!
//! The list below is the only match on a kind. docs/architecture.md shows how to add one.
//!
//! [strategies]: crate::strategy

mod causal;
mod classification;
mod embedding;
mod honest;
mod quantile;
mod regression;
mod survival;

use crate::error::{choose, ensure};
use crate::strategy::{Labels, LeafLayout, Rule};
use crate::{Job, Result, Targets};

/// The most classes or outputs in a fit. While a tree grows, a row keeps its class in 16 bits.
const MAX_CHANNELS: usize = 1 << 16;

/// Makes the enum, the list of its variants and the match on it from one list, so that a new kind
/// cannot be missing from any of them.
macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident => $definition:expr,)+) => {
        /// What a forest is for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $kind,)+
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind,)+];

            fn definition(self) -> &'static Definition {
                match self {
                    $(Self::$kind => &$definition,)+
                }
            }
        }
    };
}

// Where kinds share a criterion, that criterion alone stands for the earliest of them.
kinds! {
    /// Predicts the probabilities of classes.
    Classification => classification::DEFINITION,
    /// Predicts numbers.
    Regression => regression::DEFINITION,
    /// Predicts the distribution of numbers.
    Quantile => quantile::DEFINITION,
    /// Describes rows by the leaves that they reach.
    Embedding => embedding::DEFINITION,
    /// Predicts the time to an event, from rows that may have ended before theirs.
    Survival => survival::DEFINITION,
    /// Predicts numbers from other rows than those that chose the cuts.
    Honest => honest::DEFINITION,
    /// Predicts the effect of a treatment.
    Causal => causal::DEFINITION,
}

/// All that the engine needs to know about a kind.
struct Definition {
    name: &'static str,
    /// The choices for scikit-learn's `criterion`.
    criteria: &'static [Criterion],
    /// Whether y holds class codes, and not numbers.
    takes_classes: bool,
    /// Makes the leaf layout from the number of columns of y and the number of classes in each. The
    /// second is empty if the kind takes no classes.
    leaves: fn(usize, Vec<usize>) -> LeafLayout,
    /// Says what rows are scored on, or fails if y has values that the kind cannot learn.
    labels: for<'a> fn(&Job, &'a Recipe, Targets<'a>) -> Result<Labels<'a>>,
    /// Whether each leaf also keeps the targets of its rows.
    keeps_targets: bool,
    /// Whether categorical columns get a target encoding, which orders their levels by the labels.
    scores_levels: bool,
    /// Whether leaves hold the moments of rows that were held back while the tree grew.
    is_honest: bool,
}

/// One way in which a kind can score cuts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Criterion {
    name: &'static str,
    rule: Rule,
    /// Stands for the kind and the criterion in a model file, so it must never change.
    file_code: u32,
}

impl Kind {
    /// Each criterion once, with the first kind that has it.
    fn criteria() -> Vec<(Self, Criterion)> {
        let mut all: Vec<(Self, Criterion)> = Vec::new();
        for &kind in Self::ALL {
            for &criterion in kind.definition().criteria {
                if all.iter().all(|&(_, known)| known != criterion) {
                    all.push((kind, criterion));
                }
            }
        }
        all
    }

    /// The kind of this name, or without one the first kind that has this criterion.
    pub fn choose(name: Option<&str>, criterion: &str) -> Result<Self> {
        let Some(name) = name else {
            let kinds = Self::criteria().into_iter().map(|(kind, known)| (known.name, kind));
            return choose("criterion", criterion, kinds);
        };
        choose("kind", name, Self::ALL.iter().map(|&kind| (kind.definition().name, kind)))
    }

    /// The kind and the criterion that a model file gives by this code.
    pub(crate) fn of_file_code(code: u32) -> Option<(Self, &'static str)> {
        let found = Self::criteria().into_iter().find(|(_, known)| known.file_code == code);
        found.map(|(kind, criterion)| (kind, criterion.name))
    }

    /// Whether y holds class codes, and not numbers.
    pub fn takes_classes(self) -> bool {
        self.definition().takes_classes
    }
}

/// A kind of forest with its criterion and the shape of its y, which together fix its strategies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    kind: Kind,
    criterion: Criterion,
    y_columns: usize,
    leaves: LeafLayout,
}

impl Recipe {
    /// `classes` has the number of classes in each of the `y_columns`, if the kind takes classes.
    pub fn new(
        kind: Kind,
        criterion: &str,
        y_columns: usize,
        classes: Option<Vec<usize>>,
    ) -> Result<Self> {
        let definition = kind.definition();
        let criteria = definition.criteria.iter().map(|&known| (known.name, known));
        let criterion = choose("criterion", criterion, criteria)?;
        ensure!(
            classes.is_none() || definition.takes_classes,
            "n_classes needs the criterion \"gini\" or \"entropy\""
        );
        let classes = classes.unwrap_or_default();
        ensure!(
            classes.len() == y_columns || !definition.takes_classes,
            "n_classes must have an entry for each output of y"
        );
        Ok(Self { kind, criterion, y_columns, leaves: (definition.leaves)(y_columns, classes) })
    }

    /// The kind of forest.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The name of the criterion.
    pub fn criterion(&self) -> &'static str {
        self.criterion.name
    }

    /// The number of columns of y.
    pub fn y_columns(&self) -> usize {
        self.y_columns
    }

    /// What splits reduce.
    pub fn rule(&self) -> Rule {
        self.criterion.rule
    }

    /// How leaves are stored.
    pub fn leaves(&self) -> &LeafLayout {
        &self.leaves
    }

    /// What rows are scored on. Fails if `y` does not have `n_rows` rows that this kind can learn.
    pub fn labels<'a>(&'a self, job: &Job, y: Targets<'a>, n_rows: usize) -> Result<Labels<'a>> {
        let (len, outputs, channels) = (y.len(), self.y_columns, self.leaves.channels());
        ensure!(
            outputs > 0 && channels <= MAX_CHANNELS,
            "y must have 1 to {MAX_CHANNELS} outputs or classes, not {channels}"
        );
        ensure!(len == n_rows * outputs, "{len} targets for {n_rows} rows of {outputs} outputs");
        (self.kind.definition().labels)(job, self, y)
    }

    pub(crate) fn keeps_targets(&self) -> bool {
        self.kind.definition().keeps_targets
    }

    pub(crate) fn scores_levels(&self) -> bool {
        self.kind.definition().scores_levels
    }

    pub(crate) fn is_honest(&self) -> bool {
        self.kind.definition().is_honest
    }

    pub(crate) fn file_code(&self) -> u32 {
        self.criterion.file_code
    }

    /// The recipe that describes these trees once their leaves keep their targets, as a regression
    /// forest then becomes a quantile forest. None if no such kind has this criterion.
    pub(crate) fn keeping_targets(&self) -> Option<Self> {
        let suits = |kind: &Kind| {
            kind.definition().keeps_targets && kind.definition().criteria.contains(&self.criterion)
        };
        Kind::ALL.iter().copied().find(suits).map(|kind| Self { kind, ..self.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_code_stands_for_one_criterion() {
        for (kind, criterion) in Kind::criteria() {
            assert_eq!(Kind::of_file_code(criterion.file_code), Some((kind, criterion.name)));
        }
    }
}
