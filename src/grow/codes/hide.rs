//! Makes some cells of a table read as NaN for a while, which spares ranking it again.

use super::Codes;
use crate::encoding::Hiding;
use crate::memory::reserve;
use crate::{Job, Result};

/// What hiding overwrote: places in the table, each with the four bytes that it held.
pub(in crate::grow) struct Overwritten(Vec<(usize, [u8; 4])>);

impl Codes {
    /// Gives the code of NaN, which is 0, to the cells that one set of trees must not see.
    pub fn hide(&mut self, job: &Job, hiding: &Hiding, set: usize) -> Result<Overwritten> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        let mut overwritten = Vec::new();
        for view in &self.views {
            let column = view.column as usize;
            if hiding.steps[column].is_none() {
                continue;
            }
            job.check()?;
            for row in (0..self.n_rows).filter(|&row| hiding.hides(set, row, column)) {
                let place = self.offsets[column] + row * self.stride;
                let word = bytes[place..].first_chunk_mut().expect("the table is padded");
                reserve(&mut overwritten, 1)?;
                overwritten.push((place, *word));
                *word = (u32::from_le_bytes(*word) & !(view.mask() << view.shift())).to_le_bytes();
            }
        }
        Ok(Overwritten(overwritten))
    }

    /// Undoes [`Self::hide`]. It works backwards, since the bytes of neighbouring cells overlap.
    pub fn restore(&mut self, overwritten: Overwritten) {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        for (place, word) in overwritten.0.into_iter().rev() {
            bytes[place..][..word.len()].copy_from_slice(&word);
        }
    }
}
