//! The ranks of a column that stands in several tables, found by the first fit that needs them.

use std::sync::{Arc, Mutex, MutexGuard};

use super::CodedColumn;
use crate::Result;
use crate::error::ensure;

/// Whoever gives these to several datasets vouches that the column has the same values in each.
#[derive(Default)]
pub struct ColumnRanks {
    known: Mutex<Option<CodedColumn>>,
    /// Set if row `i` holds the value of row `rows[i]` of another column.
    original: Option<(Arc<Self>, Arc<[u32]>)>,
}

impl ColumnRanks {
    /// Those of a column whose row `i` holds the value of row `rows[i]` of `original`.
    pub fn taken_from(original: Arc<Self>, rows: Arc<[u32]>) -> Self {
        Self { known: Mutex::default(), original: Some((original, rows)) }
    }

    fn known(&self) -> MutexGuard<'_, Option<CodedColumn>> {
        self.known.lock().expect("nothing fails under the lock")
    }

    /// The codes, if they are known, for a table of `n_rows`.
    pub(in crate::grow) fn get(&self, n_rows: usize) -> Result<Option<CodedColumn>> {
        let Some((original, rows)) = &self.original else {
            let known = self.known().clone();
            ensure!(known.as_ref().is_none_or(|codes| codes.len() == n_rows), "{OTHER_ROWS}");
            return Ok(known);
        };
        let are_rows = rows.len() == n_rows && rows.iter().all(|&row| (row as usize) < n_rows);
        ensure!(are_rows, "{OTHER_ROWS}");
        original.get(n_rows)?.map(|codes| codes.take(rows)).transpose()
    }

    /// Keeps what `codes` returns, unless there is no use for it.
    pub(in crate::grow) fn offer(&self, codes: impl FnOnce() -> Result<CodedColumn>) -> Result<()> {
        if self.original.is_none() && self.known().is_none() {
            let codes = codes()?;
            *self.known() = Some(codes);
        }
        Ok(())
    }
}

const OTHER_ROWS: &str = "the ranks are of a column with other rows";
