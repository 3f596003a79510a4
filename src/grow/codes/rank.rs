//! Turns one column's ordered keys into ranks, in place.
//!
//! Equal keys get equal ranks, and the least key gets 0.

use crate::Result;
use crate::memory::zeroed;

/// Up to here, comparing every pair of rows in SIMD registers beats sorting.
const COMPARE_ALL_ROWS: usize = 192;
/// The hash table of a few-valued column stays in the first-level cache.
const MAX_HASHED_VALUES: usize = 2048;

/// Buffers for ranking, reused from column to column.
#[derive(Default)]
pub(super) struct Ranker {
    /// Keys in the high half; rows or serial numbers in the low half.
    entries: Vec<u64>,
    spare: Vec<u64>,
    serials: Vec<u16>,
}

impl Ranker {
    /// Replaces `keys` by their ranks, and returns the largest.
    #[inline(always)]
    pub fn rank(&mut self, keys: &mut [u32]) -> Result<u32> {
        if keys.len() <= COMPARE_ALL_ROWS {
            return Ok(rank_by_comparing(keys));
        }
        if self.serials.len() != keys.len() {
            self.serials = zeroed(keys.len())?;
            self.entries = zeroed(keys.len())?;
            self.spare = zeroed(keys.len())?;
        }
        Ok(match self.rank_by_hashing(keys) {
            Some(largest) => largest,
            None if keys.len() < 4096 => self.rank_by_sorting::<8, 4>(keys),
            None => self.rank_by_sorting::<11, 3>(keys),
        })
    }

    /// Sorts only the distinct keys. Gives up, leaving `keys` alone, if there are many.
    fn rank_by_hashing(&mut self, keys: &mut [u32]) -> Option<u32> {
        const EMPTY: u64 = u64::MAX;
        let limit = (keys.len() / 16).min(MAX_HASHED_VALUES);
        let table = &mut self.spare[..(4 * limit).next_power_of_two()];
        table.fill(EMPTY);
        let (mask, shift) = (table.len() - 1, 64 - table.len().ilog2());
        let mut distinct = 0;
        for (&key, serial) in keys.iter().zip(&mut self.serials) {
            let mut slot = (u64::from(key).wrapping_mul(0xd6e8_feb8_6659_fd93) >> shift) as usize;
            while (table[slot] >> 32) as u32 != key {
                if table[slot] != EMPTY {
                    slot = (slot + 1) & mask;
                } else if distinct < limit {
                    table[slot] = u64::from(key) << 32 | distinct as u64;
                    self.entries[distinct] = table[slot];
                    distinct += 1;
                } else {
                    return None;
                }
            }
            *serial = table[slot] as u16;
        }
        self.entries[..distinct].sort_unstable();
        let mut ranks = [0; MAX_HASHED_VALUES];
        for (rank, &entry) in self.entries[..distinct].iter().enumerate() {
            ranks[entry as u16 as usize] = rank as u16;
        }
        for (key, &serial) in keys.iter_mut().zip(&self.serials) {
            *key = u32::from(ranks[usize::from(serial) % MAX_HASHED_VALUES]);
        }
        Some(distinct as u32 - 1)
    }

    /// A radix sort from the least significant digit.
    fn rank_by_sorting<const BITS: usize, const DIGITS: usize>(&mut self, keys: &mut [u32]) -> u32 {
        let digit = |key: u32, place: usize| (key >> (BITS * place)) as usize % (1 << BITS);
        let mut starts = [[0u32; 2048]; DIGITS];
        for (row, (&key, entry)) in keys.iter().zip(&mut self.entries).enumerate() {
            *entry = u64::from(key) << 32 | row as u64;
            for (place, counts) in starts.iter_mut().enumerate() {
                counts[digit(key, place)] += 1;
            }
        }
        for (place, starts) in starts.iter_mut().enumerate() {
            if starts[digit(keys[0], place)] as usize == keys.len() {
                continue;
            }
            let mut total = 0;
            for start in &mut starts[..1 << BITS] {
                total += std::mem::replace(start, total);
            }
            for &entry in &self.entries {
                let start = &mut starts[digit((entry >> 32) as u32, place)];
                self.spare[*start as usize] = entry;
                *start += 1;
            }
            std::mem::swap(&mut self.entries, &mut self.spare);
        }
        let (mut rank, mut previous) = (0, self.entries[0] >> 32);
        for &entry in &self.entries {
            rank += u32::from(entry >> 32 != previous);
            previous = entry >> 32;
            keys[entry as u32 as usize] = rank;
        }
        rank
    }
}

/// A key's rank is the number of smaller keys, so ties leave gaps.
#[inline(always)]
fn rank_by_comparing(keys: &mut [u32]) -> u32 {
    const WIDTH: usize = 32;
    let mut copy = [0; COMPARE_ALL_ROWS];
    copy[..keys.len()].copy_from_slice(keys);
    let others = &copy[..keys.len()];
    for (ranks, own) in keys.chunks_mut(WIDTH).zip(copy.as_chunks::<WIDTH>().0) {
        let mut smaller = [0; WIDTH];
        for &other in others {
            for (smaller, &own) in smaller.iter_mut().zip(own) {
                *smaller += u32::from(other < own);
            }
        }
        ranks.copy_from_slice(&smaller[..ranks.len()]);
    }
    keys.iter().copied().fold(0, u32::max)
}
