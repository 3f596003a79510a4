//! Sorts rows by 32-bit keys, without a branch that depends on them.
//!
//! An *entry* has a key in its high half, and its row's position in the low half.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::Result;
use crate::memory::lengthen;

/// Up to here, comparing every pair of rows in SIMD registers beats sorting all 32 bits.
pub(super) const COMPARE_ALL_ROWS: usize = 256;
/// The same for keys of 16 bits.
const COMPARE_SHORT_KEYS: usize = 128;

/// Buffers for sorting a node's rows.
#[derive(Default)]
pub(super) struct KeySorter {
    entries: Vec<u64>,
    spare: Vec<u64>,
}

impl KeySorter {
    /// The entries of `keys` less the `least` of them, by key and then by position.
    #[inline(always)]
    pub fn sort<S: Simd>(
        &mut self,
        simd: S,
        keys: &[u32],
        [least, most]: [u32; 2],
    ) -> Result<&[u64]> {
        let Self { entries, spare } = self;
        lengthen(entries, keys.len(), 0)?;
        lengthen(spare, keys.len(), 0)?;
        let bits = u32::BITS - (most - least).leading_zeros();
        if keys.len() <= COMPARE_SHORT_KEYS && bits <= 24 {
            // With its position in its low bits no key ties, so the ranks are places.
            let mut places = [0; COMPARE_SHORT_KEYS];
            for (position, (place, key)) in places.iter_mut().zip(keys).enumerate() {
                *place = (key - least) << 8 | position as u32;
            }
            rank_by_comparing(simd, &mut places[..keys.len()]);
            for (position, (&place, key)) in places.iter().zip(keys).enumerate() {
                entries[place as usize] = u64::from(key - least) << 32 | position as u64;
            }
            return Ok(&entries[..keys.len()]);
        }
        Ok(match (bits, keys.len()) {
            (..=16, _) => radix_sort::<256, 2>(keys, least, entries, spare),
            (_, ..4096) => radix_sort::<256, 4>(keys, least, entries, spare),
            _ => radix_sort::<2048, 3>(keys, least, entries, spare),
        })
    }
}

/// The entries of `keys` less `least`, which must then have at most so many `DIGITS`, in order. They
/// end up in one of the two buffers, both of which must have room for them.
#[inline(never)]
pub(super) fn radix_sort<'a, const RADIX: usize, const DIGITS: usize>(
    keys: &[u32],
    least: u32,
    entries: &'a mut [u64],
    spare: &'a mut [u64],
) -> &'a [u64] {
    let digit = |key: u32, place: usize| (key >> (RADIX.ilog2() as usize * place)) as usize % RADIX;
    let mut starts = [[0u32; RADIX]; DIGITS];
    let (mut entries, mut spare) = (&mut entries[..keys.len()], &mut spare[..keys.len()]);
    for (row, (key, entry)) in keys.iter().zip(&mut *entries).enumerate() {
        *entry = u64::from(key - least) << 32 | row as u64;
        for (place, counts) in starts.iter_mut().enumerate() {
            counts[digit(key - least, place)] += 1;
        }
    }
    for (place, starts) in starts.iter_mut().enumerate() {
        if starts[digit(keys[0] - least, place)] as usize == keys.len() {
            continue;
        }
        let mut total = 0;
        for start in starts.iter_mut() {
            total += std::mem::replace(start, total);
        }
        for &entry in &*entries {
            let start = &mut starts[digit((entry >> 32) as u32, place)];
            spare[*start as usize] = entry;
            *start += 1;
        }
        std::mem::swap(&mut entries, &mut spare);
    }
    entries
}

/// A key's rank is the number of smaller keys, so ties leave gaps.
#[simd]
pub(super) fn rank_by_comparing<S: Simd>(simd: S, keys: &mut [u32]) -> u32 {
    // Signed numbers compare in one instruction at every level.
    let (mut signed, mut ranks) = ([0; COMPARE_ALL_ROWS], [0; COMPARE_ALL_ROWS]);
    signed.iter_mut().zip(&*keys).for_each(|(signed, key)| *signed = (key ^ 1 << 31) as i32);
    // Four vectors at a time, so that each key is loaded once for all of them.
    let width = S::i32s::LEN;
    let fours = signed[..keys.len().next_multiple_of(4 * width)].chunks_exact(4 * width);
    for (own, ranks) in fours.zip(ranks.chunks_exact_mut(4 * width)) {
        let mut lanes = [(S::i32s::splat(simd, 0), S::i32s::splat(simd, 0)); 4];
        for ((key, _), own) in lanes.iter_mut().zip(own.chunks_exact(width)) {
            *key = S::i32s::from_slice(simd, own);
        }
        for &other in &signed[..keys.len()] {
            for (key, smaller) in &mut lanes {
                *smaller -= key.simd_gt(other).to_vector();
            }
        }
        for ((_, smaller), ranks) in lanes.iter().zip(ranks.chunks_exact_mut(width)) {
            smaller.store_slice(bytemuck::cast_slice_mut(ranks));
        }
    }
    keys.copy_from_slice(&ranks[..keys.len()]);
    keys.iter().copied().fold(0, u32::max)
}
