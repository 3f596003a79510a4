//! Makes some cells of a table read as NaN for a while, which spares ranking it again.

use super::{Codes, View};
use crate::encoding::Hiding;
use crate::memory::{check_headroom, reserve};
use crate::{Job, Result};

/// The rows that one task searches for hidden cells.
const TASK_ROWS: usize = 1 << 13;

/// The codes that one set of trees must not see: places in the table, each with those bits of the
/// four bytes there that are the code's.
pub(in crate::grow) struct HiddenCodes(Vec<Vec<(usize, u32)>>);

impl Codes {
    /// Finds the cells that `set` hides.
    pub fn hidden(&self, job: &Job, hiding: &Hiding, set: usize) -> Result<HiddenCodes> {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        let is_hideable = |view: &&View| hiding.steps[view.column as usize].is_some();
        let search = |(): &mut (), first: usize| {
            let (rows, mut found) = (first..self.n_rows.min(first + TASK_ROWS), Vec::new());
            for view in self.first_views.iter().filter(is_hideable) {
                let column = view.column as usize;
                for row in rows.clone().filter(|&row| hiding.hides(set, row, column)) {
                    let place = self.offsets[column] + row * self.stride;
                    let word = *bytes[place..].first_chunk().expect("the table is padded");
                    reserve(&mut found, 1)?;
                    found.push((place, u32::from_le_bytes(word) & view.mask() << view.shift()));
                }
            }
            Ok(found)
        };
        job.map((0..self.n_rows).step_by(TASK_ROWS), || (), search).map(HiddenCodes)
    }

    /// Gives the `hidden` cells the code of NaN, which is 0. A second call restores their own.
    pub fn toggle(&mut self, hidden: &HiddenCodes) {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        for &(place, code) in hidden.0.iter().flatten() {
            let word = bytes[place..].first_chunk_mut().expect("the table is padded");
            *word = (u32::from_le_bytes(*word) ^ code).to_le_bytes();
        }
    }

    /// A copy of the table in which `set` is hidden.
    pub fn copy_hiding(&self, job: &Job, hiding: &Hiding, set: usize) -> Result<Self> {
        check_headroom::<u8>(self.n_bytes())?;
        let mut copy = self.clone();
        copy.toggle(&self.hidden(job, hiding, set)?);
        Ok(copy)
    }

    pub fn n_bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }
}
