//! Lists the entries that a node has in sparse columns, from the columns or from its rows.

use std::ops::ControlFlow;

use super::sweep::Entry;
use crate::Result;
use crate::grow::node::Row;
use crate::grow::sparse_columns::{SparseColumns, key};
use crate::memory::{lengthen, reserve, zeroed};

/// What it costs to group and sort an entry that was found by rows, in entries passed over.
const GROUPING_COST: f64 = 16.0;
/// Likewise, to start on a row or a column that is elsewhere in memory.
const LINE_COST: f64 = 24.0;

#[derive(Default)]
pub(super) struct Lister {
    /// By row id: `base` plus the row's position, or less than `base` outside the node.
    marks: Vec<u32>,
    base: u32,
    /// How many rows are marked: all of the node's, or none.
    marked: u32,
    /// Places in a column.
    found: Vec<u32>,
    /// By column; false between uses.
    wanted: Vec<bool>,
    /// By column; 0 between uses.
    cursors: Vec<usize>,
    /// Columns and entries, in the order of the rows.
    hits: Vec<(u32, Entry)>,
    touched: Vec<u32>,
    grouped: Vec<Entry>,
}

impl Lister {
    /// Forgets the last node.
    #[inline(always)]
    pub fn open(&mut self, table: &SparseColumns) -> Result<()> {
        if self.marks.is_empty() {
            (self.wanted, self.cursors) = (zeroed(table.rows.width)?, zeroed(table.rows.width)?);
            (self.marks, self.base) = (zeroed(table.rows.n_lines())?, 1);
        }
        self.base += std::mem::take(&mut self.marked);
        Ok(())
    }

    /// Whether [`Self::list_column`] may be called.
    pub fn is_marked(&self) -> bool {
        self.marked > 0
    }

    /// Calls `visit` with each column that has entries in the node, and those entries: of the
    /// `drawn` columns in their order, or of all in any order.
    #[inline(always)]
    pub fn for_each(
        &mut self,
        table: &SparseColumns,
        rows: &[Row],
        drawn: Option<&[u32]>,
        entries: &mut Vec<Entry>,
        mut visit: impl FnMut(u32, &mut Vec<Entry>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let columns = drawn.unwrap_or(&table.occupied);
        let stored = table.rows.values.len();
        let listed = drawn
            .map_or(stored, |drawn| drawn.iter().map(|&column| table.column(column).0.len()).sum());
        let share = rows.len() as f64 / table.rows.n_lines() as f64;
        let by_columns = listed as f64 + LINE_COST * columns.len() as f64;
        let by_rows =
            share * (stored as f64 + GROUPING_COST * listed as f64) + LINE_COST * rows.len() as f64;
        let grouped = by_rows < by_columns;
        let (mut touched, mut count, mut start) = (std::mem::take(&mut self.touched), 0, 0);
        if grouped {
            count = self.group(table, rows, drawn, &mut touched)?;
        } else {
            if !self.is_marked() {
                self.mark(rows);
            }
            drawn.into_iter().for_each(|drawn| table.preload(drawn));
        }
        for &column in if grouped { &touched[..count] } else { columns } {
            if grouped {
                let end = std::mem::take(&mut self.cursors[column as usize]);
                entries.clear();
                reserve(entries, end - start)?;
                entries.extend_from_slice(&self.grouped[std::mem::replace(&mut start, end)..end]);
            } else {
                self.list_column(table, column, entries)?;
            }
            if !entries.is_empty() && visit(column, entries)?.is_break() {
                break;
            }
        }
        touched[..count].iter().for_each(|&column| self.cursors[column as usize] = 0);
        self.touched = touched;
        Ok(())
    }

    /// Notes each row's position.
    #[inline(never)]
    fn mark(&mut self, rows: &[Row]) {
        self.marked = rows.len() as u32;
        if self.base.checked_add(self.marked).is_none() {
            self.marks.fill(0);
            self.base = 1;
        }
        let marks = &mut self.marks[..];
        rows.iter().zip(self.base..).for_each(|(row, mark)| marks[row.id() as usize] = mark);
    }

    /// Replaces `entries` by the marked rows' in `column`, sorted by key.
    #[inline(always)]
    pub fn list_column(
        &mut self,
        table: &SparseColumns,
        column: u32,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let (ids, keys) = table.column(column);
        lengthen(&mut self.found, ids.len(), 0)?;
        let (marks, base, found) = (&self.marks[..], self.base, &mut self.found[..ids.len()]);
        assert_eq!(marks.len(), table.rows.n_lines());
        let mut len = 0;
        for (place, &id) in ids.iter().enumerate() {
            // SAFETY: `len` is at most `place`, and there is a mark for each row of the table.
            unsafe {
                *found.get_unchecked_mut(len) = place as u32;
                len += usize::from(*marks.get_unchecked(id as usize) >= base);
            }
        }
        let entry = |&place: &u32| {
            let position = marks[ids[place as usize] as usize] - base;
            Entry::new(keys[place as usize], position as usize)
        };
        entries.clear();
        reserve(entries, len)?;
        entries.extend(found[..len].iter().map(entry));
        Ok(())
    }

    /// Groups the rows' entries by column, leaving each group's end in `cursors`. Returns how
    /// many columns it has put in `touched`.
    #[inline(never)]
    fn group(
        &mut self,
        table: &SparseColumns,
        rows: &[Row],
        drawn: Option<&[u32]>,
        touched: &mut Vec<u32>,
    ) -> Result<usize> {
        let (wanted, cursors) = (&mut self.wanted[..], &mut self.cursors[..]);
        drawn.into_iter().flatten().for_each(|&column| wanted[column as usize] = true);
        let mut len = 0;
        for (position, row) in rows.iter().enumerate() {
            let (columns, values) = table.rows.line(row.id() as usize);
            lengthen(&mut self.hits, len + columns.len(), Default::default())?;
            let hit = |place: usize| (columns[place], Entry::new(key(values[place]), position));
            let hits = &mut self.hits[..];
            for (place, &column) in columns.iter().enumerate() {
                if drawn.is_none() || wanted[column as usize] {
                    hits[len] = hit(place);
                    len += 1;
                }
            }
        }
        let hits = &self.hits[..len];
        lengthen(touched, len + 1, 0)?;
        let mut count = 0;
        for &(column, _) in hits {
            touched[count] = column;
            count += usize::from(cursors[column as usize] == 0);
            cursors[column as usize] += 1;
        }
        if let Some(drawn) = drawn {
            count = 0;
            for &column in drawn {
                wanted[column as usize] = false;
                touched[count] = column;
                count += usize::from(cursors[column as usize] > 0);
            }
        }
        let mut start = 0;
        for &column in &touched[..count] {
            start += std::mem::replace(&mut cursors[column as usize], start);
        }
        lengthen(&mut self.grouped, len, Entry::default())?;
        for &(column, entry) in hits {
            self.grouped[cursors[column as usize]] = entry;
            cursors[column as usize] += 1;
        }
        Ok(count)
    }

    /// The first of the columns that `deal` yields to be among `columns`.
    pub fn first_dealt(
        &mut self,
        columns: impl Iterator<Item = u32> + Clone,
        mut deal: impl Iterator<Item = u32>,
    ) -> Option<u32> {
        columns.clone().for_each(|column| self.wanted[column as usize] = true);
        let first = deal.find(|&column| self.wanted[column as usize]);
        columns.for_each(|column| self.wanted[column as usize] = false);
        first
    }
}
