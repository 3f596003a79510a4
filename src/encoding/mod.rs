//! How the caller's columns, the *sources*, become the `f32` columns that trees test.
//!
//! An encoding is a list of *steps*, each of which applies a transform to a source. Their outputs,
//! side by side, are the *encoded columns*. A table of ordinary numbers needs no encoding.
//! Categories need one, and so do numbers that a cast to `f32` would merge, such as timestamps.
//!
//! The values of a category are its *levels*, and X holds an integer *code* for each. A category
//! can have two steps, or *views*: its levels in a random order, and their target encoding, which
//! gives each level a *score*.
//!
//! A source can be both a number and a category. Its number stands in its own column, and the codes
//! of its levels in a *companion*: a further column of X, after all the sources.

mod hiding;
mod transform;
mod view;

use std::collections::{BTreeSet, HashMap};

pub(crate) use hiding::{HiddenLevels, Hiding};
pub use transform::{FOLDS, Levels, PooledLevel, Shift, Stairs, Transform};
pub(crate) use transform::{FoldDealer, level_slot};
pub use view::RowKind;

use crate::Result;
use crate::error::ensure;

/// The types that a source may come in at prediction. A coarser type would merge values that the
/// trees tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// Any type.
    Any,
    /// Any type but `f32`.
    Double,
    /// Integer types, and `f64` where it holds every integer.
    Integer,
}

/// One view of a source.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The feature that this is a view of.
    pub source: usize,
    /// The column of X that is read: `source` itself, or its companion.
    pub input: usize,
    /// What is made of it.
    pub transform: Transform,
    /// What the source must be given in.
    pub precision: Precision,
}

impl Step {
    pub(crate) fn new(source: usize, transform: Transform) -> Self {
        Self { source, input: source, transform, precision: Precision::Any }
    }

    /// Whether the step reads its source's companion.
    pub fn reads_companion(&self) -> bool {
        self.input != self.source
    }
}

/// A list of steps. The first `n_sources` take the sources in order and make one column each, so
/// that a source keeps its position. Any further views follow them.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    n_sources: usize,
    /// The sources that have a companion, in rising order. No step need read it.
    companions: Vec<usize>,
    steps: Vec<Step>,
    /// The step of each encoded column.
    owners: Vec<usize>,
    /// The first encoded column of each step.
    starts: Vec<usize>,
}

impl Encoding {
    /// Checks and indexes `steps`.
    pub fn new(n_sources: usize, companions: Vec<usize>, steps: Vec<Step>) -> Result<Self> {
        check_companions(n_sources, &companions)?;
        ensure!(steps.len() >= n_sources, "a column has no encoding");
        let (mut owners, mut starts) = (Vec::new(), Vec::new());
        for (index, step @ Step { source, input, transform, .. }) in steps.iter().enumerate() {
            transform.check()?;
            ensure!(
                !step.reads_companion()
                    || companion_column(n_sources, &companions, *source) == Some(*input)
                        && matches!(transform, Transform::Levels(_)),
                "a step reads a column that is not its own"
            );
            let in_place = *input == index && transform.width() == 1;
            ensure!(*source < n_sources && (in_place || index >= n_sources), "a step is misplaced");
            starts.push(owners.len());
            owners.extend(std::iter::repeat_n(index, transform.width()));
        }
        Ok(Self { n_sources, companions, steps, owners, starts })
    }

    /// The encoding of the same columns by other `steps`.
    pub(crate) fn with_steps(&self, steps: Vec<Step>) -> Result<Self> {
        Self::new(self.n_sources, self.companions.clone(), steps)
    }

    /// The encoding that only casts.
    pub fn identity(n_sources: usize) -> Self {
        let steps = (0..n_sources).map(|source| Step::new(source, Transform::Cast));
        Self::new(n_sources, Vec::new(), steps.collect()).expect("the steps are in place")
    }

    /// The number of the caller's features, which are the columns of X before any companions.
    pub fn n_sources(&self) -> usize {
        self.n_sources
    }

    /// The sources whose companions follow them in X, in that order.
    pub fn companions(&self) -> &[usize] {
        &self.companions
    }

    /// The number of encoded columns.
    pub fn n_columns(&self) -> usize {
        self.owners.len()
    }

    /// The steps, in the order of their columns.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The first encoded column of a step.
    pub fn first_column(&self, step: usize) -> usize {
        self.starts[step]
    }

    /// The source of an encoded column.
    #[inline]
    pub fn source_of(&self, column: usize) -> usize {
        self.steps[self.owners[column]].source
    }

    /// An encoding that serves the trees of all `parts`, and where it has each part's columns.
    /// The first part's columns keep their places. It takes the companions of them all.
    pub fn union(parts: &[&Self]) -> Result<(Self, Vec<Vec<u32>>)> {
        let n_sources = parts[0].n_sources;
        let companions: BTreeSet<_> = parts.iter().flat_map(|part| &part.companions).collect();
        let companions: Vec<_> = companions.into_iter().copied().collect();
        let mut steps: Vec<Step> = Vec::new();
        let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
        let mut places = Vec::new();
        for part in parts {
            let place = |step: &Step| {
                let companion = companion_column(n_sources, &companions, step.source);
                let input = companion.filter(|_| step.reads_companion()).unwrap_or(step.source);
                let known = alike.entry((input, step.transform.digest())).or_default();
                let shared = known.iter().copied().find(|&other| {
                    steps[other].precision == step.precision
                        && steps[other].transform.absorb(&step.transform)
                });
                shared.unwrap_or_else(|| {
                    known.push(steps.len());
                    steps.push(Step { input, ..step.clone() });
                    steps.len() - 1
                })
            };
            places.push(part.steps.iter().map(place).collect::<Vec<_>>());
        }
        let union = Self::new(n_sources, companions, steps)?;
        let columns = |(part, places): (&&Self, Vec<usize>)| {
            let owners = part.owners.iter().enumerate();
            let moved = |(column, &step): (usize, &usize)| {
                (union.starts[places[step]] + column - part.starts[step]) as u32
            };
            owners.map(moved).collect()
        };
        let columns = parts.iter().zip(places).map(columns).collect();
        Ok((union, columns))
    }

    /// The same encoding for a categorical `source` whose level `i` now has code `codes[i]`.
    pub fn recoded(&self, source: usize, codes: &[u32], pool: Option<PooledLevel>) -> Result<Self> {
        let mut steps = self.steps.clone();
        let mut found = self.companions.contains(&source);
        for step in steps.iter_mut().filter(|step| step.source == source) {
            if let Transform::Levels(levels) = &mut step.transform {
                *levels = levels.recoded(codes, pool)?.into();
                found = true;
            }
        }
        ensure!(found, "column {source} is not categorical");
        self.with_steps(steps)
    }
}

pub(crate) fn check_companions(n_sources: usize, companions: &[usize]) -> Result<()> {
    ensure!(
        companions.is_sorted_by(|a, b| a < b) && companions.iter().all(|&of| of < n_sources),
        "companions must be of the {n_sources} features of X, in rising order"
    );
    Ok(())
}

/// The column of X that holds the companion of `source`, if it has one.
pub(crate) fn companion_column(
    n_sources: usize,
    companions: &[usize],
    source: usize,
) -> Option<usize> {
    companions.binary_search(&source).ok().map(|place| n_sources + place)
}
