//! A sort that a cancelled job need not wait for.

use crate::{Job, Result};

/// This many items sort in a few hundredths of a second.
const PIECE: usize = if cfg!(test) { 64 } else { 1 << 20 };

/// Sorts `items`, leaving those with equal keys in any order.
#[inline]
pub(super) fn sort_by_key<T, K: Ord>(
    job: &Job,
    items: &mut [T],
    key: impl Fn(&T) -> K + Copy,
) -> Result<()> {
    if items.len() <= PIECE {
        items.sort_unstable_by_key(key);
        return Ok(());
    }
    let (low, _, high) = items.select_nth_unstable_by_key(items.len() / 2, key);
    for half in [low, high] {
        job.check()?;
        sort_by_key(job, half, key)?;
    }
    Ok(())
}

/// An integer that sorts as [`f64::total_cmp`] does.
#[inline(always)]
pub(super) fn total_order(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
