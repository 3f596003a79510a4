//! Reads the table for small subtrees: four views of two rows at a time, and which columns vary.

use fearless_simd::{mask32x8, prelude::*, u8x16, u8x32, u32x4, u32x8};

use super::{Codes, View};
use crate::Result;
use crate::grow::node::Row;
use crate::memory::lengthen;

/// Views in each half of a vector.
pub(in crate::grow) const QUAD: usize = 4;

/// Up to four views, whose keys come in the highest bits of their lanes. Spare lanes hold 0.
#[derive(Clone, Copy)]
pub(in crate::grow) struct Quad<'a, S: Simd> {
    codes: &'a Codes,
    offsets: [usize; QUAD],
    /// How far from a row's start its codes can lie. Short rows are read with byte shuffles.
    reach: usize,
    /// Whether each lane is in the second window of such a row, and its bytes in that window.
    is_late: mask32x8<S>,
    picks: u8x32<S>,
    lifts: u32x8<S>,
    masks: u32x8<S>,
    lowered: u32x8<S>,
}

impl<'a, S: Simd> Quad<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, codes: &'a Codes, views: &[View]) -> Self {
        let last = views.len() - 1;
        let four = [views[0], views[last.min(1)], views[last.min(2)], views[last.min(3)]];
        let formats = [four[0].format, four[1].format, four[2].format, four[3].format];
        let format = u32x8::block_splat(u32x4::load_array(simd, formats));
        let spare_bits = format >> 16 & 31;
        let lanes = u32x8::load_array(simd, [0, 1, 2, 3, 0, 1, 2, 3]);
        let used =
            (lanes - views.len().min(QUAD) as u32).bitcast::<fearless_simd::i32x8<S>>() >> 31;
        let masks = used.bitcast::<u32x8<S>>() << spare_bits;
        let reach = if codes.has_panels() { usize::MAX } else { codes.row_bytes };
        let start = format & 255;
        let is_late = start.simd_gt(if reach <= 16 { 255 } else { 12 });
        Self {
            codes,
            offsets: [
                codes.offset(four[0]),
                codes.offset(four[1]),
                codes.offset(four[2]),
                codes.offset(four[3]),
            ],
            reach,
            is_late,
            picks: (is_late.select(start - 12, start) * 0x0101_0101 + 0x0302_0100).bitcast(),
            lifts: spare_bits - (format >> 8 & 7),
            masks,
            lowered: (format >> 24 & 1) << spare_bits,
        }
    }

    /// The keys of `low` in the low half, and of `high` in the high half.
    #[inline(always)]
    pub fn keys(&self, low: &Row, high: &Row) -> u32x8<S> {
        let (simd, codes) = (self.masks.token(), self.codes);
        let pick = |offset: usize| {
            let low = u8x16::load_array(simd, codes.window(low.id(), offset));
            let high = u8x16::load_array(simd, codes.window(high.id(), offset));
            low.combine(high).swizzle_dyn_within_blocks(self.picks).bitcast::<u32x8<S>>()
        };
        let words: u32x8<S> = if self.reach <= 16 {
            pick(0)
        } else if self.reach <= 28 {
            // A word lies wholly in one of two windows that overlap.
            self.is_late.select(pick(12), pick(0))
        } else {
            let offsets = self.offsets;
            u32x8::load_array(
                simd,
                seq_macro::seq!(N in 0..8 {
                    [#(codes.word(if N < QUAD { low } else { high }, offsets[N % QUAD]),)*]
                }),
            )
        };
        ((words << self.lifts) - self.lowered) & self.masks
    }
}

impl Codes {
    /// In a table of panels, starts to load the keys of `rows` in the first four of `views`. There
    /// each view has cache lines of its own, which no earlier node is likely to have read.
    #[inline(always)]
    pub fn prefetch_panels<'r>(&self, views: &[View], rows: impl Iterator<Item = &'r Row>) {
        if let Some(four) = views.first_chunk::<QUAD>().filter(|_| self.has_panels()) {
            let offsets = four.map(|view| self.offset(view));
            rows.for_each(|row| self.prefetch(row, offsets));
        }
    }
}

/// The bits of a row of the table in which some rows differ from each other.
#[derive(Default)]
pub(in crate::grow) struct Differences(Vec<u8>);

impl Differences {
    const CHUNK: usize = 32;

    /// Compares the rows with these `ids`, and returns whether any bit differs.
    #[inline(always)]
    pub fn find<S: Simd>(
        &mut self,
        simd: S,
        codes: &Codes,
        ids: impl Iterator<Item = u32> + Clone,
    ) -> Result<bool> {
        lengthen(&mut self.0, codes.row_bytes + Self::CHUNK, 0)?;
        let first = ids.clone().next().unwrap_or(0) as usize;
        if !codes.has_panels() {
            let table: &[u8] = bytemuck::cast_slice(&codes.words);
            for start in (0..codes.row_bytes).step_by(Self::CHUNK) {
                let table = &table[start..];
                let own = u8x32::from_slice(simd, &table[first * codes.stride..][..Self::CHUNK]);
                let mut bits = u8x32::splat(simd, 0);
                for id in ids.clone() {
                    let other = &table[id as usize * codes.stride..][..Self::CHUNK];
                    bits |= u8x32::from_slice(simd, other) ^ own;
                }
                bits.store_slice(&mut self.0[start..][..Self::CHUNK]);
            }
        } else {
            let panels = codes.words.chunks_exact(codes.n_rows);
            for (bytes, panel) in self.0[..codes.row_bytes].chunks_exact_mut(4).zip(panels) {
                let bits = ids.clone().fold(0, |bits, id| bits | panel[id as usize] ^ panel[first]);
                bytes.copy_from_slice(&bits.to_ne_bytes());
            }
        }
        Ok(self.0[..codes.row_bytes].as_chunks::<4>().0.iter().any(|word| *word != [0; 4]))
    }

    /// Whether those rows differ in `view`.
    #[inline(always)]
    pub fn in_view(&self, codes: &Codes, view: View) -> bool {
        let bytes = self.0[codes.row_offsets[view.column as usize] as usize..].first_chunk();
        u32::from_le_bytes(*bytes.expect("a chunk follows the row")) >> view.shift() & view.mask()
            != 0
    }
}
