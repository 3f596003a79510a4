//! The features in the form that the search reads, made once for any number of trees.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Splitter;
use super::codes::{CodedColumn, Codes, ColumnRanks};
use super::search::{Order, Storage};
use super::sparse_columns::SparseColumns;
use crate::{Job, Matrix, Result};

/// All that a [`SearchTable`] depends on, apart from the caller's X.
#[derive(Clone, PartialEq)]
pub(crate) struct TableSpec {
    pub splitter: Splitter,
    /// The last columns of a dense table may be further views of the features before them. Each is
    /// searched whenever its feature, listed here in rising order, is drawn.
    pub further_views: Vec<u32>,
    /// The columns that are not those of X cast to `f32`, by position.
    pub computed: BTreeMap<usize, ComputedColumn>,
    /// If given, only the columns marked here get codes, and the others read as constant.
    pub only: Option<Vec<bool>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ComputedColumn {
    /// Of its values.
    pub hash: u64,
    /// Whether some trees see NaN in place of some of them.
    pub hideable: bool,
}

impl TableSpec {
    /// For the columns of X as they are.
    pub fn new(splitter: Splitter) -> Self {
        Self { splitter, further_views: Vec::new(), computed: BTreeMap::new(), only: None }
    }

    pub fn hides_levels(&self) -> bool {
        self.computed.values().any(|column| column.hideable)
    }

    pub(super) fn is_hideable(&self, column: usize) -> bool {
        self.computed.get(&column).is_some_and(|column| column.hideable)
    }
}

pub(crate) struct SearchTable {
    pub(super) storage: Storage,
    /// Present if nodes keep their rows in the order of the only view, rather than by id.
    pub(super) order: Option<Order>,
    pub(super) n_rows: usize,
    /// How many features a node can draw from. Further views do not count.
    pub(super) n_features: usize,
}

impl SearchTable {
    /// The table of `x`, which `spec` describes. Columns that it shares with an `earlier` table,
    /// of the same X and splitter, are copied from there and not ranked again. Nor are those whose
    /// `shared` ranks are known, of which there are none or one for each column of the caller's X.
    pub fn new(
        job: &Job,
        x: &Matrix,
        spec: &TableSpec,
        earlier: Option<(TableSpec, Arc<Self>)>,
        shared: &[Arc<ColumnRanks>],
    ) -> Result<Self> {
        x.check_stored()?;
        if let Some(rows) = x.shared_sparse().filter(|rows| SparseColumns::suit(rows)) {
            return Ok(Self::sparse(SparseColumns::new(job, rows)?));
        }
        let mut known = Vec::new();
        if let Some((old_spec, old)) = earlier
            && let Storage::Dense(codes) = &old.storage
        {
            let unchanged = |column| old_spec.computed.get(&column) == spec.computed.get(&column);
            let columns = 0..x.n_columns().min(old.n_features + old_spec.further_views.len());
            let copy = |(): &mut (), column| -> Result<Option<CodedColumn>> {
                unchanged(column).then(|| codes.unpack(column)).transpose()
            };
            known = job.map(columns, || (), copy)?;
        }
        let is_plain =
            |column: &usize| spec.splitter == Splitter::Best && !spec.computed.contains_key(column);
        let (n_rows, plain) = (x.n_rows(), (0..shared.len().min(x.n_columns())).filter(is_plain));
        known.resize_with(x.n_columns(), || None);
        for column in plain.clone() {
            if known[column].is_none() {
                known[column] = shared[column].get(n_rows)?;
            }
        }
        let codes = Codes::new(job, x, spec, known)?;
        plain.into_iter().try_for_each(|column| shared[column].offer(|| codes.unpack(column)))?;
        let order = match spec.splitter {
            Splitter::Best => Order::new(job, &codes, n_rows)?,
            Splitter::Random => None,
        };
        let n_features = x.n_columns() - spec.further_views.len();
        Ok(Self { storage: Storage::Dense(codes), order, n_rows, n_features })
    }

    pub(super) fn sparse(columns: SparseColumns) -> Self {
        let (n_rows, n_features) = (columns.rows.n_lines(), columns.rows.width);
        Self { storage: Storage::Sparse(columns), order: None, n_rows, n_features }
    }
}
