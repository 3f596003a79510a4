//! How the caller's columns, the sources, become the `f32` columns that trees test.
//!
//! An encoding is a list of steps, each a source and a transform. Their outputs, side by side,
//! are the encoded columns. A table of ordinary numbers needs none.

mod transform;
mod view;

use std::collections::HashMap;

pub use transform::{FOLDS, Levels, Shift, Stairs, Transform};
pub(crate) use transform::{Fold, level_slot};
pub use view::Rows;

use crate::Result;
use crate::error::ensure;

/// The types in which a source keeps what distinguished its training values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// All of them.
    Any,
    /// All but `f32`.
    Double,
    /// Integer types, and `f64` where it holds every integer.
    Integer,
}

/// One view of a source.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The caller's column.
    pub source: usize,
    /// What is made of it.
    pub transform: Transform,
    /// What the source must be given in.
    pub precision: Precision,
}

impl Step {
    pub(crate) fn new(source: usize, transform: Transform) -> Self {
        Self { source, transform, precision: Precision::Any }
    }
}

/// Steps, of which the first `n_sources` take the sources in order and make one column each.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    n_sources: usize,
    steps: Vec<Step>,
    /// The step of each encoded column.
    owners: Vec<usize>,
    /// The first encoded column of each step.
    starts: Vec<usize>,
}

impl Encoding {
    /// Checks and indexes `steps`.
    pub fn new(n_sources: usize, steps: Vec<Step>) -> Result<Self> {
        ensure!(steps.len() >= n_sources, "a column has no encoding");
        let (mut owners, mut starts) = (Vec::new(), Vec::new());
        for (index, Step { source, transform, .. }) in steps.iter().enumerate() {
            transform.check()?;
            let in_place = *source == index && transform.width() == 1;
            ensure!(*source < n_sources && (in_place || index >= n_sources), "a step is misplaced");
            starts.push(owners.len());
            owners.extend(std::iter::repeat_n(index, transform.width()));
        }
        Ok(Self { n_sources, steps, owners, starts })
    }

    /// The encoding that only casts.
    pub fn identity(n_sources: usize) -> Self {
        let steps = (0..n_sources).map(|source| Step::new(source, Transform::Cast));
        Self::new(n_sources, steps.collect()).expect("the steps are in place")
    }

    /// The number of the caller's columns.
    pub fn n_sources(&self) -> usize {
        self.n_sources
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
    /// The first part's columns keep their places.
    pub fn union(parts: &[&Self]) -> Result<(Self, Vec<Vec<u32>>)> {
        let mut steps: Vec<Step> = Vec::new();
        let mut by_source: HashMap<usize, Vec<usize>> = HashMap::new();
        let mut places = Vec::new();
        for part in parts {
            let place = |step: &Step| {
                let known = by_source.entry(step.source).or_default();
                let shared = known.iter().copied().find(|&other| {
                    steps[other].precision == step.precision
                        && steps[other].transform.absorb(&step.transform)
                });
                shared.unwrap_or_else(|| {
                    known.push(steps.len());
                    steps.push(step.clone());
                    steps.len() - 1
                })
            };
            places.push(part.steps.iter().map(place).collect::<Vec<_>>());
        }
        let union = Self::new(parts[0].n_sources, steps)?;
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
    pub fn recoded(&self, source: usize, codes: &[u32]) -> Result<Self> {
        let mut steps = self.steps.clone();
        let mut found = false;
        for step in steps.iter_mut().filter(|step| step.source == source) {
            if let Transform::Levels(levels) = &mut step.transform {
                *levels = levels.recoded(codes)?.into();
                found = true;
            }
        }
        ensure!(found, "column {source} is not categorical");
        Self::new(self.n_sources, steps)
    }
}
