//! The keys of a large node in one group of views, block by block.

use std::ops::Range;

use fearless_simd::{prelude::*, u32x8};

use crate::grow::codes::Group;
use crate::grow::node::Row;
use crate::{Job, Result};

/// Rows per block: few enough that a block's keys stay in the first-level cache.
pub(super) const BLOCK_ROWS: usize = 256;
/// Larger nodes are read from the table again on each pass, so that scratch stays small.
const MAX_KEPT_ROWS: usize = 1 << 18;

/// The least and the greatest key of each lane.
#[derive(Clone, Copy)]
pub(super) struct Extent<S: Simd> {
    pub least: u32x8<S>,
    pub most: u32x8<S>,
}

impl<S: Simd> Extent<S> {
    /// A bit for each lane that is not constant.
    #[inline(always)]
    pub fn varying(&self) -> u64 {
        self.least.simd_lt(self.most).to_bitmask()
    }
}

pub(super) struct Reader<'a, S: Simd> {
    job: &'a Job,
    group: Group<'a, S>,
    rows: &'a [Row],
    keys: &'a mut [u32x8<S>],
    /// Of all keys.
    pub extent: Extent<S>,
    /// Of the keys that are not NaN; reversed if all are.
    pub present: Extent<S>,
}

impl<'a, S: Simd> Reader<'a, S> {
    /// Makes a first pass, which finds the extents.
    #[inline(always)]
    pub fn new(
        job: &'a Job,
        group: Group<'a, S>,
        rows: &'a [Row],
        buffer: &'a mut Vec<u32x8<S>>,
    ) -> Result<Self> {
        let (none, all) = (u32x8::splat(group.simd, 0), u32x8::splat(group.simd, u32::MAX));
        let len = if rows.len() <= MAX_KEPT_ROWS { rows.len() } else { BLOCK_ROWS };
        if buffer.len() < len {
            buffer.resize(len, none);
        }
        let keys = &mut buffer[..len];
        let mut extent = Extent { least: all, most: none };
        let mut present = extent;
        for rows in rows.chunks(len) {
            job.check()?;
            group.gather(
                rows,
                keys,
                #[inline(always)]
                |_, keys| {
                    extent = Extent { least: extent.least.min(keys), most: extent.most.max(keys) };
                    keys
                },
            );
            let Some(missing_keys) = group.missing_keys() else {
                present = extent;
                continue;
            };
            for &keys in &keys[..rows.len()] {
                let missing = keys.simd_eq(missing_keys);
                present.least = present.least.min(missing.select(all, keys));
                present.most = present.most.max(missing.select(none, keys));
            }
        }
        Ok(Self { job, group, rows, keys, extent, present })
    }

    /// The positions of each block.
    #[inline(always)]
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<S> {
        let n = self.rows.len();
        (0..n.div_ceil(BLOCK_ROWS)).map(move |i| i * BLOCK_ROWS..n.min((i + 1) * BLOCK_ROWS))
    }

    /// The keys of one of [`Self::blocks`].
    #[inline(always)]
    pub fn keys(&mut self, block: Range<usize>) -> Result<&[u32x8<S>]> {
        if self.keys.len() == self.rows.len() {
            return Ok(&self.keys[block]);
        }
        self.job.check()?;
        reload(self.group.simd, &self.group, &self.rows[block.clone()], self.keys);
        Ok(&self.keys[..block.len()])
    }
}

#[fearless_simd_macros::simd]
#[inline(never)]
fn reload<S: Simd>(_simd: S, group: &Group<S>, rows: &[Row], keys: &mut [u32x8<S>]) {
    group.gather(
        rows,
        keys,
        #[inline(always)]
        |_, keys| keys,
    );
}
