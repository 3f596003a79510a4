//! Keeps the ranked form of a table from one fit to the next.
//!
//! The search for the best cut works on each value's *rank* within its column. Finding the ranks
//! takes a sort of every column, and does not depend on y.

use std::sync::Arc;

use super::{Dataset, Findings, LatestAnswer};
use crate::grow::{SearchTable, Splitter, TableSpec};
use crate::{Job, Matrix, Result};

/// How a table was encoded, and its number of columns. The spec alone does not fix that number: a
/// companion with a single level gets no step, so it drops out without a trace in the spec.
type TableKey = (TableSpec, usize);

/// The latest table for each splitter: best cuts need ranks, and random ones the values' own bits.
#[derive(Default)]
pub(super) struct RankedTables {
    best: LatestAnswer<TableKey, Arc<SearchTable>>,
    random: LatestAnswer<TableKey, Arc<SearchTable>>,
}

impl Dataset<'_> {
    fn kept_table(&self, splitter: Splitter) -> &LatestAnswer<TableKey, Arc<SearchTable>> {
        match splitter {
            Splitter::Best => &self.findings.tables.best,
            Splitter::Random => &self.findings.tables.random,
        }
    }

    /// Whether an earlier fit with this `splitter` has left its ranks, or other tables share them.
    pub(crate) fn has_ranks(&self, splitter: Splitter) -> bool {
        self.kept_table(splitter).slot().is_some() || !self.findings.columns.is_empty()
    }

    /// Calls `grow` with the ranked form of `x`, which is this table encoded as `spec` says.
    ///
    /// Only the columns that differ from those of the last fit are ranked again, such as a
    /// category's target encoding under a new y. `grow` may change the table, but must restore it
    /// before it returns `Ok`.
    pub(crate) fn with_ranks<T>(
        &self,
        job: &Job,
        x: &Matrix,
        spec: TableSpec,
        grow: impl FnOnce(&mut Arc<SearchTable>) -> Result<T>,
    ) -> Result<T> {
        let kept = self.kept_table(spec.splitter);
        let (earlier, width) = (kept.slot().take(), x.n_columns());
        let mut table = match earlier {
            Some(((known, known_width), table)) if known == spec && known_width == width => table,
            earlier => {
                let earlier = earlier.map(|((known, _), table)| (known, table));
                Arc::new(SearchTable::new(job, x, &spec, earlier, &self.findings.columns)?)
            }
        };
        // Fits on other threads may use the table from now on, unless this fit is going to write to
        // it in order to hide levels.
        if !spec.hides_levels() {
            *kept.slot() = Some(((spec.clone(), width), Arc::clone(&table)));
        }
        let grown = grow(&mut table)?;
        *kept.slot() = Some(((spec, width), table));
        Ok(grown)
    }
}

/// Lets fits share ranks without sharing a [`Dataset`]. It knows a table again by its values, and a
/// fit on any other table replaces the ranks, so it never changes a result.
#[derive(Default)]
pub struct RankCache(LatestAnswer<([usize; 2], u64), Arc<RankedTables>>);

impl RankCache {
    /// A dataset of `x`, with the ranks of the last one if that had the same values.
    pub fn dataset<'a>(&self, job: &Job, x: Matrix<'a>) -> Result<Dataset<'a>> {
        let key = ([x.n_rows(), x.n_columns()], super::hash_features(job, &x, &[])?);
        let tables = self.0.get(key, || Ok(Arc::default()))?;
        Ok(Dataset { x, findings: Arc::new(Findings { tables, ..Findings::default() }) })
    }
}
