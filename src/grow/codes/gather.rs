//! Reads keys out of the table: a row's keys side by side in SIMD lanes, or a block of rows'
//! keys view by view.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x32, u8x64, u32x8, u32x16};
use fearless_simd_macros::simd;

use super::{Codes, View};
use crate::grow::node::Row;
use crate::memory::prefetch;

/// Views searched at once.
pub(in crate::grow) const LANES: usize = 8;
/// Rows per block: few enough that a block's keys stay in the first-level cache.
pub(in crate::grow) const BLOCK_ROWS: usize = 256;
/// The longest row whose codes are picked by one byte shuffle.
pub(super) const MAX_WINDOW: usize = 128;

/// A vector of `$value` for each `$lane`. A closure would not always be inlined.
macro_rules! lanes {
    ($simd:expr, |$lane:ident| $value:expr) => {
        u32x8::load_array($simd, seq_macro::seq!(N in 0..8 { [#({ let $lane: usize = N; $value },)*] }))
    };
}

/// Rows per vector of a [`KeyLine`]. Where that takes several registers, loops are so unrolled.
pub(in crate::grow) const LINE_STEP: usize = 16;

/// A number per row of a block, with room to fill up the last vector.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(in crate::grow) struct KeyLine(pub [u32; BLOCK_ROWS + LINE_STEP]);

impl KeyLine {
    pub const ZERO: Self = Self([0; _]);

    /// The vectors that cover the first `len` rows.
    #[inline(always)]
    pub fn vectors(&self, len: usize) -> std::slice::Iter<'_, [u32; LINE_STEP]> {
        self.0.as_chunks().0[..len.div_ceil(LINE_STEP)].iter()
    }

    #[inline(always)]
    pub fn vectors_mut(&mut self, len: usize) -> std::slice::IterMut<'_, [u32; LINE_STEP]> {
        self.0.as_chunks_mut().0[..len.div_ceil(LINE_STEP)].iter_mut()
    }
}

/// The least and the greatest of some keys.
#[derive(Clone, Copy)]
pub(in crate::grow) struct Extent<V> {
    pub least: V,
    pub most: V,
}

impl<V> Extent<V> {
    /// Of no keys.
    #[inline(always)]
    pub fn empty<S: Simd>(simd: S) -> Self
    where
        V: SimdInt<S, Element = u32>,
    {
        Self { least: V::splat(simd, u32::MAX), most: V::splat(simd, 0) }
    }

    #[inline(always)]
    pub fn include<S: Simd>(&mut self, keys: V)
    where
        V: SimdInt<S, Element = u32>,
    {
        (self.least, self.most) = (self.least.min(keys), self.most.max(keys));
    }

    /// Includes the keys other than `missing`.
    #[inline(always)]
    pub fn include_present<S: Simd>(&mut self, keys: V, missing: V)
    where
        V: SimdInt<S, Element = u32>,
    {
        let missing = keys.simd_eq(missing);
        self.least = missing.select(self.least, self.least.min(keys));
        self.most = missing.select(self.most, self.most.max(keys));
    }
}

impl<S: Simd> Extent<u32x8<S>> {
    /// A bit for each lane that is not constant.
    #[inline(always)]
    pub fn varying(&self) -> u8 {
        self.least.simd_lt(self.most).to_bitmask() as u8
    }
}

/// The extents of up to eight views on a node, one per lane.
#[derive(Clone, Copy)]
pub(in crate::grow) struct Extents<S: Simd> {
    pub all: Extent<u32x8<S>>,
    /// Without NaN.
    pub present: Extent<u32x8<S>>,
}

impl Codes {
    /// `N` bytes from `offset` bytes into the row with this `id`.
    ///
    /// This is private to the readers here and in `quad`, which keep to two rules. `id` is that of a
    /// [`Row`], or has been checked. And the bytes lie within [`MAX_WINDOW`] of the row's start, or
    /// are the four at [`Self::offset`].
    #[inline(always)]
    pub(super) fn window<const N: usize>(&self, id: u32, offset: usize) -> [u8; N] {
        let start = id as usize * self.stride + offset;
        debug_assert!(start + N <= 4 * self.words.len());
        // SAFETY: a row is all zeros, or was made at the root of a tree, which asserts that its id is
        // of this table. The table's offsets point into row 0, and `MAX_WINDOW` bytes follow its end.
        unsafe { self.words.as_ptr().cast::<u8>().add(start).cast::<[u8; N]>().read() }
    }

    #[inline(always)]
    pub(super) fn offset(&self, view: View) -> usize {
        self.offsets[view.column as usize]
    }

    #[inline(always)]
    pub(super) fn word(&self, row: &Row, offset: usize) -> u32 {
        u32::from_le_bytes(self.window(row.id(), offset))
    }

    /// A row's key in one of this table's views.
    #[inline(always)]
    pub fn key(&self, view: View, row: &Row) -> u32 {
        view.key_in(self.word(row, self.offset(view)))
    }

    /// As [`Self::key`], for a row that is in no tree.
    pub fn key_by_id(&self, view: View, id: usize) -> u32 {
        assert!(id < self.n_rows);
        view.key_in(u32::from_le_bytes(self.window(id as u32, self.offset(view))))
    }

    /// Copies each view's word of `rows` to its line, and meanwhile prefetches those of the rows
    /// that are `ahead`.
    ///
    /// Not compiled for wide vectors, since the compiler would then use gathers, which are slower.
    #[inline(never)]
    fn read_words(&self, views: &[View], rows: &[Row], ahead: &[Row], lines: &mut [KeyLine]) {
        assert!(rows.len() <= BLOCK_ROWS);
        let (eights, rest) = rows.as_chunks::<8>();
        let mut ahead = ahead.as_chunks::<8>().0.iter();
        seq_macro::seq!(N in 1..=8 {
            if views.len() == N {
                let offsets: [usize; N] = std::array::from_fn(|lane| self.offset(views[lane]));
                let first = offsets.into_iter().fold(usize::MAX, usize::min);
                let last = offsets.into_iter().fold(0, usize::max) + 3;
                let lines = &mut lines[..N];
                let mut read = std::convert::identity(#[inline(always)] |position: usize, row: &Row| {
                    for lane in 0..N {
                        lines[lane].0[position] = self.word(row, offsets[lane]);
                    }
                });
                for (index, eight) in eights.iter().enumerate() {
                    match ahead.next() {
                        Some(later) if last - first <= 64 => {
                            later.iter().for_each(|row| self.prefetch(row, [first, last]));
                        }
                        Some(later) => later.iter().for_each(|row| self.prefetch(row, offsets)),
                        None => {}
                    }
                    for (place, row) in eight.iter().enumerate() {
                        read(8 * index + place, row);
                    }
                }
                rest.iter().zip(8 * eights.len()..).for_each(|(row, position)| read(position, row));
            }
        });
    }

    #[inline(always)]
    pub(super) fn prefetch<const N: usize>(&self, row: &Row, offsets: [usize; N]) {
        let start = self.words.as_ptr().wrapping_byte_add(row.id() as usize * self.stride);
        offsets.iter().for_each(|&offset| prefetch(start.wrapping_byte_add(offset)));
    }

    /// Sets each of `lines` to a view's keys for a `block` of `rows`, and widens the view's extent.
    /// The last key is repeated to the end of its vector.
    #[simd]
    #[inline(never)]
    pub fn read<S: Simd>(
        &self,
        simd: S,
        views: &[View],
        (rows, block): (&[Row], Range<usize>),
        lines: &mut [KeyLine],
        extents: &mut [Extent<u32x16<S>>],
    ) {
        /// A smaller table stays so close to the processor that prefetching is wasted work.
        const DISTANT_WORDS: usize = 1 << 20;
        const ROWS_AHEAD: usize = 32;
        let ahead =
            rows.get(block.start + ROWS_AHEAD..).filter(|_| self.words.len() > DISTANT_WORDS);
        let rows = &rows[block];
        self.read_words(views, rows, ahead.unwrap_or_default(), lines);
        for ((view, line), extent) in views.iter().zip(lines).zip(extents) {
            let last = line.0[rows.len() - 1];
            line.0[rows.len()..][..LINE_STEP].fill(last);
            let mut widened = *extent;
            for slots in line.vectors_mut(rows.len()) {
                let words = u32x16::from_slice(simd, slots);
                let keys = ((words >> view.shift()) - view.lowered()) & view.mask();
                keys.store_slice(slots);
                widened.include(keys);
            }
            *extent = widened;
        }
    }
}

/// Up to eight views of a table, one per lane. Spare lanes repeat the last.
#[derive(Clone, Copy)]
pub(in crate::grow) struct LaneViews<'a, S: Simd> {
    pub simd: S,
    pub codes: &'a Codes,
    pub views: &'a [View],
    format: u32x8<S>,
}

impl<'a, S: Simd> LaneViews<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, codes: &'a Codes, views: &'a [View]) -> Self {
        let last = views.len() - 1;
        let format = lanes!(simd, |lane| views[lane.min(last)].format);
        Self { simd, codes, views, format }
    }

    #[inline(always)]
    fn masks(&self) -> u32x8<S> {
        u32x8::splat(self.simd, u32::MAX) >> (self.format >> 16 & 31)
    }

    /// The key of NaN in each lane, unless no lane has one. Other lanes get a key that no
    /// row has.
    #[inline(always)]
    pub fn missing_keys(&self) -> Option<u32x8<S>> {
        let complete = (self.format & View::HAS_MISSING).simd_eq(0);
        let keys = complete
            .select(u32x8::splat(self.simd, u32::MAX), self.masks() * (self.format >> 24 & 1));
        complete.any_false().then_some(keys)
    }

    /// Each view's [`View::lowest_cut`].
    #[inline(always)]
    pub fn lowest_cuts(&self) -> u32x8<S> {
        (self.format >> 25 ^ self.format >> 24) & 1
    }

    /// Calls `visit` with each row's position and keys.
    #[inline(always)]
    pub fn for_each(&self, rows: &[Row], mut visit: impl FnMut(usize, u32x8<S>)) {
        let Self { simd, codes, views, format } = *self;
        let (shifts, lowered, masks) = (format >> 8 & 7, format >> 24 & 1, self.masks());
        macro_rules! for_each_row {
            (|$row:ident| $words:expr) => {
                for (position, $row) in rows.iter().enumerate() {
                    let words: u32x8<S> = $words;
                    visit(position, ((words >> shifts) - lowered) & masks);
                }
            };
        }
        let picks: u8x32<S> = ((format & 255) * 0x0101_0101 + 0x0302_0100).bitcast();
        let wide_picks = picks.combine(picks);
        // One shuffle reaches as far as a native vector. Panels have a stride of one word,
        // but their views lie far apart.
        match codes.stride {
            5..=32 if S::u8s::LEN >= 32 => for_each_row!(|row| {
                u8x32::load_array(simd, codes.window(row.id(), 0)).swizzle_dyn(picks).bitcast()
            }),
            33..=MAX_WINDOW if S::u8s::LEN >= 64 => {
                // A short row reads its first half twice, and spares a cache line.
                let second = if codes.stride > 64 { 64 } else { 0 };
                for_each_row!(|row| {
                    let low = u8x64::load_array(simd, codes.window(row.id(), 0));
                    let high = u8x64::load_array(simd, codes.window(row.id(), second));
                    low.concat_swizzle_dyn(high, wide_picks).split().0.bitcast()
                });
            }
            _ => {
                let last = views.len() - 1;
                let mut offsets = [0; LANES];
                for (lane, offset) in offsets.iter_mut().enumerate() {
                    *offset = codes.offset(views[lane.min(last)]);
                }
                for_each_row!(|row| lanes!(simd, |lane| codes.word(row, offsets[lane])));
            }
        }
    }
}

/// The extents of a group's keys on `rows`.
///
/// If the keys fit in `keys`, they are left there.
#[simd]
#[inline(never)]
pub(in crate::grow) fn extents<S: Simd>(
    simd: S,
    group: &LaneViews<S>,
    rows: &[Row],
    keys: &mut [u32x8<S>],
) -> Extents<S> {
    let (mut all, mut present) = (Extent::empty(simd), Extent::empty(simd));
    let missing = group.missing_keys();
    for rows in rows.chunks(keys.len()) {
        let keys = &mut keys[..rows.len()];
        group.for_each(
            rows,
            #[inline(always)]
            |position, row_keys| {
                all.include(row_keys);
                keys[position] = row_keys;
            },
        );
        if let Some(missing) = missing {
            for &keys in &*keys {
                present.include_present(keys, missing);
            }
        }
    }
    Extents { all, present: if missing.is_some() { present } else { all } }
}
