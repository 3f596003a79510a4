//! Sorts rows by the leaves that they reach.
//!
//! A row's profile is its leaf in every tree. Rows of one profile have the same proximities, and
//! where classes are separable most rows share a few profiles, so each is handled only once.

use std::collections::HashMap;

use crate::grouping::Grouping;
use crate::memory::with_capacity;
use crate::{Job, Result};

/// The distinct profiles of a table, numbered in the order of their first rows.
pub(super) struct Profiles {
    pub n_trees: usize,
    /// Profiles by trees.
    leaves: Vec<u32>,
    /// Each row's profile.
    pub of_row: Vec<u32>,
    /// Each profile's rows.
    pub rows: Grouping,
}

impl Profiles {
    /// From a table of rows by trees.
    pub fn new(job: &Job, mut leaves: Vec<u32>, n_trees: usize) -> Result<Self> {
        let n_rows = leaves.len() / n_trees;
        let (mut numbers, mut of_row) = (HashMap::new(), with_capacity(n_rows)?);
        for profile in leaves.chunks(n_trees) {
            job.check()?;
            numbers.try_reserve(1)?;
            let next = numbers.len() as u32;
            of_row.push(*numbers.entry(profile).or_insert(next));
        }
        let count = numbers.len();
        let rows = Grouping::new(count, of_row.iter().copied())?;
        for profile in 0..count {
            let first = rows.of(profile as u32)[0] as usize * n_trees;
            leaves.copy_within(first..first + n_trees, profile * n_trees);
        }
        leaves.truncate(count * n_trees);
        Ok(Self { n_trees, leaves, of_row, rows })
    }

    pub fn len(&self) -> usize {
        self.leaves.len() / self.n_trees
    }

    #[inline(always)]
    pub fn leaves(&self, profile: u32) -> &[u32] {
        &self.leaves[profile as usize * self.n_trees..][..self.n_trees]
    }

    /// Each profile's leaf in one tree.
    pub fn leaves_in(&self, tree: usize) -> impl ExactSizeIterator<Item = u32> + Clone {
        self.leaves.chunks(self.n_trees).map(move |leaves| leaves[tree])
    }
}
