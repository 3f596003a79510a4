//! Sorts rows by the leaves that they reach.
//!
//! A row's profile is its leaf in every tree. Rows of one profile have the same proximities, and
//! where classes are separable most rows share a few profiles, so each is handled only once.

use std::collections::HashMap;

use crate::memory::{with_capacity, zeroed};
use crate::{Job, Result};

/// For each key, the positions that have it, in rising order.
pub(super) struct Members {
    starts: Vec<u32>,
    positions: Vec<u32>,
}

impl Members {
    pub fn new(n_keys: usize, keys: impl ExactSizeIterator<Item = u32> + Clone) -> Result<Self> {
        // Shifted by one, so that filling the lists puts each start in its place.
        let (mut starts, mut positions) = (zeroed::<u32>(n_keys + 2)?, zeroed::<u32>(keys.len())?);
        keys.clone().for_each(|key| starts[key as usize + 2] += 1);
        (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        for (key, position) in keys.zip(0..) {
            let next = &mut starts[key as usize + 1];
            positions[*next as usize] = position;
            *next += 1;
        }
        Ok(Self { starts, positions })
    }

    #[inline]
    pub fn of(&self, key: u32) -> &[u32] {
        &self.positions[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}

/// The distinct profiles of a table, numbered in the order of their first rows.
pub(super) struct Profiles {
    pub n_trees: usize,
    /// Profiles by trees.
    leaves: Vec<u32>,
    /// Each row's profile.
    pub of_row: Vec<u32>,
    /// Each profile's rows.
    pub rows: Members,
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
        let rows = Members::new(count, of_row.iter().copied())?;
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
