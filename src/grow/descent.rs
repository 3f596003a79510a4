//! Sends a few rows down a tree by their values in X, for work that has no use for ranks.

use crate::Result;
use crate::memory::{collect, zeroed};
use crate::model::DraftNode;

/// The rows, arranged so that those of each node form a *span*: a start and an end.
pub(super) struct Descent {
    /// Each row, and the column that was last read for it.
    cells: Vec<[u32; 2]>,
    values: Vec<f32>,
    spare: Vec<[u32; 2]>,
}

impl Descent {
    pub fn new(rows: &[u32]) -> Result<Self> {
        let cells = collect(rows.iter().map(|&row| [row, 0]))?;
        Ok(Self { cells, values: zeroed(rows.len())?, spare: zeroed(rows.len())? })
    }

    pub fn rows(&self, [start, end]: [usize; 2]) -> impl Iterator<Item = usize> {
        self.cells[start..end].iter().map(|&[row, _]| row as usize)
    }

    /// The values in `column` of the rows in a span. `gather` is [`Matrix::gather`](crate::Matrix).
    pub fn read(
        &mut self,
        [start, end]: [usize; 2],
        column: u32,
        gather: impl Fn(&[[u32; 2]], &mut [f32]),
    ) -> &[f32] {
        self.cells[start..end].iter_mut().for_each(|cell| cell[1] = column);
        gather(&self.cells[start..end], &mut self.values[start..end]);
        &self.values[start..end]
    }

    /// Moves the rows of a span that was just read to the sides of `split`, each in its old order.
    /// Returns where the right side starts.
    pub fn divide(&mut self, [start, end]: [usize; 2], split: &DraftNode) -> usize {
        let (mut left, mut right) = (start, 0);
        for at in start..end {
            let (cell, goes_left) = (self.cells[at], split.sends_left(self.values[at]));
            (self.cells[left], self.spare[right]) = (cell, cell);
            (left, right) = (left + usize::from(goes_left), right + usize::from(!goes_left));
        }
        self.cells[left..end].copy_from_slice(&self.spare[..right]);
        left
    }
}
