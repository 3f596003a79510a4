//! Turns one column's ordered keys into ranks, in place.
//!
//! Equal keys get equal ranks, and the least key gets 0.

use crate::grow::key_sort::{COMPARE_ALL_ROWS, radix_sort, rank_by_comparing};
use crate::memory::zeroed;
use crate::simd::dispatch;
use crate::{Job, Result};

/// The hash table of a few-valued column stays in the first-level cache.
const MAX_HASHED_VALUES: usize = 2048;
/// Sorting more rows at once would leave the cache.
const MAX_SORTED_ROWS: usize = 1 << 17;
/// A longer column is dealt into parts by this many leading bits.
const PREFIX_BITS: u32 = 16;

/// Buffers for ranking, reused from column to column.
#[derive(Default)]
pub(super) struct Ranker {
    /// Keys in the high half; rows or serial numbers in the low half.
    entries: Vec<u64>,
    spare: Vec<u64>,
    serials: Vec<u16>,
    /// Zero between uses.
    by_high_half: Vec<u16>,
    /// The keys of a long column, part by part.
    dealt: Vec<u32>,
}

impl Ranker {
    /// What a long column needs, per row.
    pub const ROW_BYTES: usize = 6;

    /// Replaces `keys` by their ranks, and returns the largest.
    #[inline(always)]
    pub fn rank(&mut self, job: &Job, keys: &mut [u32]) -> Result<u32> {
        if keys.len() <= COMPARE_ALL_ROWS {
            return Ok(dispatch!(job.simd(), simd => rank_by_comparing(simd, keys)));
        }
        if let Some(largest) = self.rank_by_high_half(keys) {
            return Ok(largest);
        }
        if self.serials.len() != keys.len() {
            self.serials = zeroed(keys.len())?;
            self.entries = zeroed(keys.len().min(MAX_SORTED_ROWS))?;
            self.spare = zeroed(keys.len().min(MAX_SORTED_ROWS))?;
        }
        match self.rank_by_hashing(keys) {
            Some(largest) => Ok(largest),
            None => self.rank_many(job, keys),
        }
    }

    fn rank_many(&mut self, job: &Job, keys: &mut [u32]) -> Result<u32> {
        job.check()?;
        match keys.len() {
            ..4096 => Ok(self.rank_by_sorting::<256, 4>(keys)),
            4096..=MAX_SORTED_ROWS => Ok(self.rank_by_sorting::<2048, 3>(keys)),
            _ => self.rank_by_parts(job, keys),
        }
    }

    /// Deals the keys into ranges of values, ranks each within the cache, and takes the ranks
    /// back in the order of dealing. So memory is only ever walked in order.
    fn rank_by_parts(&mut self, job: &Job, keys: &mut [u32]) -> Result<u32> {
        let (least, most) =
            keys.iter().fold((u32::MAX, 0), |(a, b), &key| (a.min(key), b.max(key)));
        if least == most {
            keys.fill(0);
            return Ok(0);
        }
        let shift = ((most - least).ilog2() + 1).saturating_sub(PREFIX_BITS);
        let prefix = |key: u32| ((key - least) >> shift) as usize;
        let mut parts: Vec<u32> = zeroed(prefix(most) + 1)?;
        keys.iter().for_each(|&key| parts[prefix(key)] += 1);
        let bounds = join_prefixes(&mut parts, (keys.len() / 512).max(MAX_SORTED_ROWS / 8));

        let mut dealt = std::mem::take(&mut self.dealt);
        if dealt.len() < keys.len() {
            dealt = zeroed(keys.len())?;
        }
        let mut cursors = bounds.clone();
        let place = |key: u32, cursors: &mut [usize]| {
            let cursor = &mut cursors[parts[prefix(key)] as usize];
            std::mem::replace(cursor, *cursor + 1)
        };
        for keys in keys.chunks(MAX_SORTED_ROWS) {
            job.check()?;
            keys.iter().for_each(|&key| dealt[place(key, &mut cursors)] = key);
        }
        let mut next = 0;
        for ends in bounds.windows(2) {
            let part = &mut dealt[ends[0]..ends[1]];
            let largest = self.rank_many(job, part)?;
            part.iter_mut().for_each(|rank| *rank += next);
            next += largest + 1;
        }
        cursors = bounds;
        for keys in keys.chunks_mut(MAX_SORTED_ROWS) {
            job.check()?;
            keys.iter_mut().for_each(|key| *key = dealt[place(*key, &mut cursors)]);
        }
        self.dealt = dealt;
        Ok(next - 1)
    }

    /// Looks ranks up by the keys' high halves, if those tell all keys apart. They do for flags,
    /// pixels and any other whole numbers up to 256.
    #[inline(always)]
    fn rank_by_high_half(&mut self, keys: &mut [u32]) -> Option<u32> {
        const SCAN: usize = 64;
        // The low half of a negative number's key is inverted, and the key of NaN is 0.
        let low_half =
            |key: u32| if key == 0 { 0 } else { (key ^ (!key as i32 >> 31) as u32) & 0xffff };
        let (mut least, mut most) = (u32::MAX, 0);
        for keys in keys.chunks(1024) {
            let mut low_bits = 0;
            for &key in keys {
                (least, most, low_bits) = (least.min(key), most.max(key), low_bits | low_half(key));
            }
            if low_bits != 0 {
                return None;
            }
        }
        if self.by_high_half.is_empty() {
            self.by_high_half = vec![0; 1 << 16];
        }
        let table = &mut self.by_high_half[..1 << 16];
        keys.iter().for_each(|&key| table[key as usize >> 16] = 1);
        let (first, mut distinct) = (least as usize >> 16, Vec::new());
        for (index, part) in table[first..=most as usize >> 16].chunks_mut(SCAN).enumerate() {
            if part.iter().fold(0, |any, mark| any | mark) != 0 {
                for (place, mark) in part.iter_mut().enumerate().filter(|(_, mark)| **mark != 0) {
                    *mark = distinct.len() as u16;
                    distinct.push(first + SCAN * index + place);
                }
            }
        }
        keys.iter_mut().for_each(|key| *key = table[*key as usize >> 16].into());
        distinct.iter().for_each(|&half| table[half] = 0);
        Some(distinct.len() as u32 - 1)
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
    fn rank_by_sorting<const RADIX: usize, const DIGITS: usize>(
        &mut self,
        keys: &mut [u32],
    ) -> u32 {
        let entries = radix_sort::<RADIX, DIGITS>(keys, 0, &mut self.entries, &mut self.spare);
        let (mut rank, mut previous) = (0, entries[0] >> 32);
        for &entry in entries {
            rank += u32::from(entry >> 32 != previous);
            previous = entry >> 32;
            keys[entry as u32 as usize] = rank;
        }
        rank
    }
}

/// Replaces each prefix's count by its part, and returns where the parts start and end.
///
/// No part is empty. One with more than `size` keys has a single prefix, and so a narrower range.
fn join_prefixes(counts: &mut [u32], size: usize) -> Vec<usize> {
    let (mut bounds, mut end) = (vec![0], 0);
    for slot in counts {
        let (count, filled) = (*slot as usize, end - bounds[bounds.len() - 1]);
        if count > 0 && filled > 0 && filled + count > size {
            bounds.push(end);
        }
        *slot = bounds.len() as u32 - 1;
        end += count;
    }
    bounds.push(end);
    bounds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::ordered_key;

    #[test]
    fn short_columns_are_ranked_in_order_at_every_level() {
        let mut random = fastrand::Rng::with_seed(0);
        for (level, len) in
            crate::SimdLevel::supported().flat_map(|level| (1..300).map(move |len| (level, len)))
        {
            let keys: Vec<_> = (0..len).map(|_| random.u32(..) & 0xc000_0011).collect();
            let mut ranks = keys.clone();
            let largest = Ranker::default().rank(&Job::with_simd(1, level), &mut ranks);
            assert_eq!(largest.ok(), ranks.iter().copied().max());
            assert!(
                (0..len).all(|a| (0..a).all(|b| keys[a].cmp(&keys[b]) == ranks[a].cmp(&ranks[b])))
            );
        }
    }

    #[test]
    fn long_columns_get_the_ranks_of_a_plain_sort() {
        let shapes: [fn(u32) -> u32; 6] = [
            |bits| if bits % 9 == 0 { 0 } else { ordered_key((bits % 300) as f32 - 150.0) },
            |bits| ordered_key((bits % 200) as f32 + if bits % 100_000 == 0 { 0.001 } else { 0.0 }),
            |bits| bits,
            |bits| if bits % 4 == 0 { bits } else { 1 << 31 },
            |bits| if bits % 1000 == 0 { bits } else { (1 << 31) + bits % 50_000 },
            |bits| bits % 3000,
        ];
        let (mut random, mut ranker) = (fastrand::Rng::with_seed(0), Ranker::default());
        for shape in shapes {
            let keys: Vec<_> = (0..3 * MAX_SORTED_ROWS).map(|_| shape(random.u32(..))).collect();
            let (mut ranks, mut distinct) = (keys.clone(), keys.clone());
            distinct.sort_unstable();
            distinct.dedup();
            assert_eq!(ranker.rank(&Job::new(1), &mut ranks), Ok(distinct.len() as u32 - 1));
            assert!(ranks.iter().map(|&rank| distinct[rank as usize]).eq(keys));
        }
    }
}
