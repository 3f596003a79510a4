//! Counts meetings in large leaves, for hundreds of profiles at a time.
//!
//! A large leaf is a set with a bit for each profile. The counts are bit-sliced: one set holds the
//! lowest bit of every profile's count, the next set the second bit, and so on. Sets are added
//! with carry-save adders, as in the Harley-Seal population count.

use std::array::from_fn;

use crate::Result;
use crate::memory::{lengthen, reserve, zeroed};

const LINE_WORDS: usize = 8;
const LINE_BITS: usize = 64 * LINE_WORDS;
/// Sets that are added in one step. Their sum fills the three lowest bits, and carries once.
const GROUP: usize = 8;

type BitLine = [u64; LINE_WORDS];

/// A set of profiles.
pub(super) struct ProfileSet(Vec<BitLine>);

impl ProfileSet {
    pub fn new(n_profiles: usize, members: &[u32]) -> Result<Self> {
        let mut lines: Vec<BitLine> = zeroed(n_profiles.div_ceil(LINE_BITS))?;
        let words = lines.as_flattened_mut();
        members.iter().for_each(|&member| words[member as usize / 64] |= 1 << (member % 64));
        Ok(Self(lines))
    }
}

/// Adds `a` and `b` to `sum` bit by bit, and returns the carries.
#[inline(always)]
fn add(sum: &mut BitLine, a: BitLine, b: BitLine) -> BitLine {
    let mut carry = [0; LINE_WORDS];
    for word in 0..LINE_WORDS {
        let odd = a[word] ^ b[word];
        carry[word] = a[word] & b[word] | odd & sum[word];
        sum[word] ^= odd;
    }
    carry
}

/// For each profile, the number of sets that hold it.
#[derive(Default)]
pub(super) struct SlicedCounts {
    /// For each line of profiles, `depth` lines with the bits of their counts, the lowest first.
    slices: Vec<BitLine>,
    depth: usize,
    /// While the highest counts are sought: the profiles that are sure to be among them, and
    /// those that still may be.
    sure: Vec<BitLine>,
    tied: Vec<BitLine>,
}

impl SlicedCounts {
    /// Counts afresh. There must be at least one set.
    #[inline(always)]
    pub fn count(&mut self, sets: &[&ProfileSet]) -> Result<()> {
        let n_lines = sets[0].0.len();
        self.depth = sets.len().max(GROUP).ilog2() as usize + 1;
        for (lines, len) in [
            (&mut self.slices, n_lines * self.depth),
            (&mut self.sure, n_lines),
            (&mut self.tied, n_lines),
        ] {
            lines.clear();
            lengthen(lines, len, BitLine::default())?;
        }
        for group in sets.chunks(GROUP) {
            // `sure` is still empty, so it can fill up the last group.
            let sets: [&[BitLine]; GROUP] =
                from_fn(|index| group.get(index).map_or(&self.sure[..], |set| &set.0[..n_lines]));
            for (line, bits) in self.slices.chunks_exact_mut(self.depth).enumerate() {
                let [ones, twos, fours, higher @ ..] = bits else { unreachable!() };
                let (mut one, mut two) = (*ones, *twos);
                let a = add(&mut one, sets[0][line], sets[1][line]);
                let b = add(&mut one, sets[2][line], sets[3][line]);
                let c = add(&mut one, sets[4][line], sets[5][line]);
                let d = add(&mut one, sets[6][line], sets[7][line]);
                let mut carry = add(fours, add(&mut two, a, b), add(&mut two, c, d));
                (*ones, *twos) = (one, two);
                for bit in higher {
                    carry = add(bit, carry, BitLine::default());
                }
            }
        }
        Ok(())
    }

    /// One profile's count.
    #[inline(always)]
    pub fn of(&self, profile: u32) -> u32 {
        let (line, place) = (profile as usize / LINE_BITS, profile as usize % LINE_BITS);
        let bits = self.slices[line * self.depth..][..self.depth].iter().rev();
        bits.fold(0, |count, bits| count << 1 | (bits[place / 64] >> (place % 64)) as u32 & 1)
    }

    /// Sets `out` to the `wanted` profiles with the highest counts, and among equals the earliest.
    /// None has a count of 0.
    #[inline(always)]
    pub fn highest(&mut self, mut wanted: usize, out: &mut Vec<u32>) -> Result<()> {
        out.clear();
        reserve(out, wanted.min(self.sure.len() * LINE_BITS))?;
        self.tied.fill([u64::MAX; LINE_WORDS]);
        let mut tied_at_zero = true;
        // A radix selection, from the highest bit of the counts down.
        for bit in (0..self.depth).rev() {
            let mut ahead = 0;
            for (tied, bits) in self.tied.iter().zip(self.slices.chunks_exact(self.depth)) {
                for word in 0..LINE_WORDS {
                    ahead += (tied[word] & bits[bit][word]).count_ones();
                }
            }
            // The tied profiles that have this bit either all get a place, or compete for the rest.
            let all_fit = ahead as usize <= wanted;
            let mask = if all_fit { u64::MAX } else { 0 };
            for (line, bits) in self.slices.chunks_exact(self.depth).enumerate() {
                let (sure, tied, bits) = (&mut self.sure[line], &mut self.tied[line], bits[bit]);
                for word in 0..LINE_WORDS {
                    sure[word] |= tied[word] & bits[word] & mask;
                    tied[word] &= bits[word] ^ mask;
                }
            }
            wanted -= if all_fit { ahead as usize } else { 0 };
            tied_at_zero &= all_fit;
        }
        out.extend(members(&self.sure));
        out.extend(members(&self.tied).take(if tied_at_zero { 0 } else { wanted }));
        Ok(())
    }
}

fn members(lines: &[BitLine]) -> impl Iterator<Item = u32> {
    let words = lines.as_flattened().iter().zip(0u32..).filter(|&(&word, _)| word != 0);
    words.flat_map(|(&word, index)| {
        let without_lowest = |&rest: &u64| Some(rest & (rest - 1)).filter(|&rest| rest != 0);
        let rests = std::iter::successors(Some(word), without_lowest);
        rests.map(move |rest| 64 * index + rest.trailing_zeros())
    })
}
