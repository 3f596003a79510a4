//! Each lane's map from keys to buckets, which keeps their order.
//!
//! A bucket that mixes a very common key with others would always have to be sorted, and hold
//! most of the node. So two keys have a bucket to themselves: the least (zeros in counts or
//! images), and one that looks common (zeros among signed values, or a filled-in mean). NaN
//! joins the first bucket if it sorts first, and otherwise comes in or after the last.

use fearless_simd::{f32x8, mask32x8, prelude::*, u32x8, u32x16};
use fearless_simd_macros::simd;

use crate::grow::codes::{Extents, KeyLine, LaneViews};
use crate::grow::node::Row;

/// Stands for no key and no bucket.
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Grid<S: Simd> {
    /// The least key that is not NaN. It ends the first bucket.
    base: u32x8<S>,
    /// Buckets are `1 << shift` keys wide.
    pub shift: u32x8<S>,
    /// Keys from `common` on are raised by `jump`, which leaves it alone in `common_bucket`.
    common: u32x8<S>,
    jump: u32x8<S>,
    common_bucket: u32x8<S>,
    /// The last bucket that is not for NaN alone.
    last_present: u32x8<S>,
    last: u32x8<S>,
    /// Buckets in the longest lane.
    pub len: usize,
}

/// In each lane, the key above `least` that is repeated most among a few of `rows`, if any is.
#[simd]
#[inline(never)]
pub(super) fn common_keys<S: Simd>(
    simd: S,
    group: &LaneViews<S>,
    rows: &[Row],
    least: u32x8<S>,
) -> u32x8<S> {
    const SAMPLE: usize = 8;
    let (mut picked, mut keys) = ([rows[0]; SAMPLE], [least; SAMPLE]);
    for (index, row) in picked.iter_mut().enumerate() {
        *row = rows[index * rows.len() / SAMPLE];
    }
    group.for_each(
        &picked,
        #[inline(always)]
        |index, row_keys| keys[index] = row_keys,
    );
    let (mut common, mut most) = (u32x8::splat(simd, NONE), u32x8::splat(simd, 0));
    for (index, &key) in keys.iter().enumerate() {
        let mut repeats = u32x8::splat(simd, 0);
        for &earlier in &keys[..index] {
            repeats = key.simd_eq(earlier).select(repeats + 1, repeats);
        }
        let better = repeats.simd_gt(most) & key.simd_gt(least);
        (common, most) = (better.select(key, common), better.select(repeats, most));
    }
    common
}

impl<S: Simd> Grid<S> {
    /// A grid with about `wanted` buckets or fewer.
    #[inline(always)]
    pub fn new(
        simd: S,
        Extents { all, present }: Extents<S>,
        common: u32x8<S>,
        wanted: usize,
    ) -> Self {
        let (zero, none) = (u32x8::splat(simd, 0), u32x8::splat(simd, NONE));
        let base = present.least.min(all.most);
        let span = present.most.max(base) - base;
        let width: u32x8<S> = (f32x8::float_from(span) * (1.0 / (wanted + 1) as f32)).bitcast();
        // The float's exponent gives the least power of two above that width.
        let shift = (width >> 23).max(126) - 126;
        let rounding = (u32x8::splat(simd, 1) << shift) - 1;

        let isolated = common.simd_le(present.most) & shift.simd_gt(0);
        let common_bucket = ((common - 1 - base + rounding) >> shift) + 1;
        let jump = isolated.select(base + (common_bucket << shift) - common, zero);
        let (common, common_bucket) =
            (isolated.select(common, none), isolated.select(common_bucket, none));

        let last_present = (span + jump + rounding) >> shift;
        let last = (base + span).simd_lt(all.most).select(last_present + 1, last_present);
        let len = last.reduce_max() as usize + 1;
        Self { base, shift, common, jump, common_bucket, last_present, last, len }
    }

    /// Sets `slots` to `stride` times the bucket of each of a lane's first `len` keys, plus `offset`,
    /// which repeats from vector to vector.
    #[inline(always)]
    pub fn place(
        &self,
        lane: usize,
        keys: &KeyLine,
        len: usize,
        stride: u32,
        offset: u32x16<S>,
        slots: &mut KeyLine,
    ) {
        let simd = self.base.token();
        let (base, shift, last) = (self.base[lane], self.shift[lane], self.last[lane]);
        let (origin, common, jump) =
            (base.wrapping_sub((1 << shift) - 1), self.common[lane], self.jump[lane]);
        for (slots, keys) in slots.vectors_mut(len).zip(keys.vectors(len)) {
            let keys = u32x16::from_slice(simd, keys).max(base);
            let raised = keys + (keys.simd_ge(common).to_vector().bitcast::<u32x16<S>>() & jump);
            (((raised - origin) >> shift).min(last) * stride + offset).store_slice(slots);
        }
    }

    /// The largest key of a bucket in each lane.
    #[inline(always)]
    pub fn ends(&self, buckets: u32x8<S>) -> u32x8<S> {
        let raised = self.base + (buckets << self.shift);
        buckets.simd_ge(self.common_bucket).select(raised - self.jump, raised.min(self.common - 1))
    }

    /// The lanes in which a bucket after the first can hold a cut.
    #[inline(always)]
    pub fn is_wide(&self, bucket: u32) -> mask32x8<S> {
        self.shift.simd_gt(0)
            & self.last_present.simd_ge(bucket)
            & self.common_bucket.simd_ne(bucket)
    }
}
