//! The rows that samples are drawn from, and their groups.

use crate::Result;
use crate::error::ensure;
use crate::grouping::Grouping;
use crate::memory::collect;

/// What a sampler draws from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Population<'a> {
    /// The number of rows.
    pub n_rows: usize,
    /// Rows are drawn in proportion to these. Groups that have any weight are equally likely, and
    /// their rows take their weights into the tree. So do the rows of honest trees.
    pub weights: Option<&'a [f64]>,
    /// Each row's group, from 0. Groups are then drawn in place of rows.
    pub groups: Option<&'a [u32]>,
    /// The stratum, from 0, of each row, or of each group if there are groups.
    pub strata: Option<&'a [u32]>,
}

impl Population<'_> {
    /// The groups, checked.
    pub(super) fn grouped(&self) -> Result<Option<Groups>> {
        const GAPS: &str = "groups must be coded from 0, without gaps";
        let Some(of_rows) = self.groups else { return Ok(None) };
        ensure!(of_rows.len() == self.n_rows, "each row needs a group");
        let of_rows = collect(of_rows.iter().copied())?;
        let count = of_rows.iter().max().map_or(0, |&last| last as usize + 1);
        ensure!(count <= of_rows.len(), "{GAPS}");
        let rows = Grouping::new(count, of_rows.iter().copied())?;
        ensure!((0..count as u32).all(|group| !rows.of(group).is_empty()), "{GAPS}");
        Ok(Some(Groups { of_rows, rows }))
    }

    /// Whether `unit`, which is one of `groups` or else a row, has any weight.
    pub(super) fn has_weight(&self, groups: Option<&Groups>, unit: u32) -> bool {
        let alone = [unit];
        let rows = groups.map_or(&alone[..], |groups| groups.rows(unit));
        self.weights.is_none_or(|weights| rows.iter().any(|&row| weights[row as usize] > 0.0))
    }
}

/// Rows that are drawn together.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Groups {
    of_rows: Vec<u32>,
    rows: Grouping,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.rows.n_keys()
    }

    /// Each row's group.
    pub fn of_rows(&self) -> &[u32] {
        &self.of_rows
    }

    pub fn rows(&self, group: u32) -> &[u32] {
        self.rows.of(group)
    }
}
