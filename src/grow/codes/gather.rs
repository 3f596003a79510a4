//! Reads keys out of the table: of one view, or of eight side by side in SIMD lanes.

use fearless_simd::{prelude::*, u8x32, u8x64, u32x8};

use super::{Codes, View};
use crate::grow::node::Row;

/// Views searched at once.
pub(in crate::grow) const LANES: usize = 8;
/// The longest row whose codes are picked by one byte shuffle.
pub(super) const MAX_WINDOW: usize = 128;

impl Codes {
    /// `N` bytes from `offset` bytes into row `id`.
    ///
    /// `offset + N` must not exceed [`MAX_WINDOW`], or else be 4 past a view's offset.
    #[inline(always)]
    fn window<const N: usize>(&self, id: u32, offset: usize) -> [u8; N] {
        let start = (id as usize).min(self.n_rows - 1) * self.stride + offset;
        debug_assert!(start + N <= 4 * self.words.len());
        // SAFETY: the row is clamped to the table. Views are made only by `Codes::new` and
        // point into row 0, and `MAX_WINDOW` bytes of padding follow the last row.
        unsafe { self.words.as_ptr().cast::<u8>().add(start).cast::<[u8; N]>().read() }
    }

    /// The key of row `id` in one of this table's views.
    #[inline(always)]
    pub fn key(&self, view: View, id: u32) -> u32 {
        view.key(u32::from_le_bytes(self.window(id, view.offset)))
    }
}

/// Up to eight views of a table, one per lane. Spare lanes repeat the last.
#[derive(Clone, Copy)]
pub(in crate::grow) struct Group<'a, S: Simd> {
    pub simd: S,
    codes: &'a Codes,
    pub views: &'a [View],
    format: u32x8<S>,
}

impl<'a, S: Simd> Group<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, codes: &'a Codes, views: &'a [View]) -> Self {
        let last = views.len() - 1;
        let format = u32x8::from_fn(simd, |lane| views[lane.min(last)].format);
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
        let keys = self.masks() * (self.format >> 24 & 1);
        complete.any_false().then(|| complete.select(u32x8::splat(self.simd, u32::MAX), keys))
    }

    /// Sets each of `out` to what `finish` makes of its row's position and keys.
    #[inline(always)]
    pub fn gather(
        &self,
        rows: &[Row],
        out: &mut [u32x8<S>],
        mut finish: impl FnMut(usize, u32x8<S>) -> u32x8<S>,
    ) {
        let Self { simd, codes, views, format } = *self;
        let (shifts, lowered, masks) = (format >> 8 & 7, format >> 24 & 1, self.masks());
        macro_rules! for_each_row {
            (|$id:ident| $words:expr) => {
                for (position, (row, out)) in rows.iter().zip(out).enumerate() {
                    let $id = row.id();
                    let words: u32x8<S> = $words;
                    *out = finish(position, ((words >> shifts) - lowered) & masks);
                }
            };
        }
        let picks: u8x32<S> = ((format & 255) * 0x0101_0101 + 0x0302_0100).bitcast();
        let wide_picks = picks.combine(picks);
        let wide = |id, offset| u8x64::load_array(simd, codes.window(id, offset));
        match codes.stride {
            // Panels have a stride of one word, but their views lie far apart.
            5..=32 if shuffle_bytes(simd) >= 32 => for_each_row!(|id| {
                u8x32::load_array(simd, codes.window(id, 0)).swizzle_dyn(picks).bitcast()
            }),
            33..=64 if shuffle_bytes(simd) >= 64 => {
                for_each_row!(|id| wide(id, 0).swizzle_dyn(wide_picks).split().0.bitcast());
            }
            65..=MAX_WINDOW if shuffle_bytes(simd) >= 64 => for_each_row!(|id| {
                wide(id, 0).concat_swizzle_dyn(wide(id, 64), wide_picks).split().0.bitcast()
            }),
            _ => {
                let last = views.len() - 1;
                let offsets: [_; LANES] = std::array::from_fn(|lane| views[lane.min(last)].offset);
                for_each_row!(|id| {
                    u32x8::from_fn(simd, |lane| u32::from_le_bytes(codes.window(id, offsets[lane])))
                });
            }
        }
    }
}

/// The width of a native vector, which is as far as one shuffle reaches.
#[inline(always)]
fn shuffle_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}
