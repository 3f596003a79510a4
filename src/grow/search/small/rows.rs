//! The rows of a small subtree, which are copied once and numbered from 1 by *position*.
//!
//! From then on a row is an *entry*: one word with its position in the lowest bits, above that
//! whatever its labels need, and, while it is being sorted, its key in the highest bits.

use crate::grow::node::Row;

/// The most rows of a small subtree. Position 0 is a filler that weighs nothing.
pub(in crate::grow) const MAX_ROWS: usize = 255;

/// The rows of a subtree.
pub(in crate::grow) struct RowList {
    /// By position. They never move.
    pub rows: [Row; MAX_ROWS + 1],
    /// Each node has a run of these, from place 1 on.
    pub(super) entries: [u32; MAX_ROWS + 1],
    pub(super) len: usize,
    /// The bits of an entry that hold its position.
    pub(super) position_mask: u32,
}

impl RowList {
    pub(super) fn new() -> Self {
        Self { rows: bytemuck::Zeroable::zeroed(), entries: [0; _], len: 0, position_mask: 0 }
    }

    /// Copies the rows of a new subtree, whose classes are below `channels`, and returns its root.
    #[inline(always)]
    pub(super) fn restart(&mut self, rows: &[Row], channels: u32) -> EntrySpan {
        self.rows[1..=rows.len()].copy_from_slice(rows);
        self.len = rows.len();
        EntrySpan { start: 1, len: rows.len() as u8, channels: channels as u8 }
    }

    #[inline(always)]
    pub fn position(&self, entry: u32) -> usize {
        usize::from((entry & self.position_mask) as u8)
    }

    #[inline(always)]
    pub fn row(&self, entry: u32) -> &Row {
        &self.rows[self.position(entry)]
    }

    #[inline(always)]
    pub fn of(&self, span: EntrySpan) -> &[u32] {
        &self.entries[span.range()]
    }

    #[inline(always)]
    pub fn of_mut(&mut self, span: EntrySpan) -> &mut [u32] {
        &mut self.entries[span.range()]
    }
}

/// A node's run of entries.
#[derive(Clone, Copy)]
pub(in crate::grow) struct EntrySpan {
    pub(super) start: u8,
    len: u8,
    /// With classes, the entries' channels are below this.
    pub(super) channels: u8,
}

impl EntrySpan {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len.into()
    }

    #[inline(always)]
    fn range(self) -> std::ops::Range<usize> {
        self.start.into()..usize::from(self.start) + self.len()
    }

    /// The first `left` entries, and the rest.
    #[inline(always)]
    pub fn split(self, left: usize) -> [Self; 2] {
        let left = left as u8;
        [
            Self { len: left, ..self },
            Self { start: self.start + left, len: self.len - left, ..self },
        ]
    }
}
