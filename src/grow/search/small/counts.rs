//! Gini impurity where weights are counts. An entry holds its row's count and class, so every sum is
//! a small whole number that an `f32` holds exactly, and only the last steps of a score are rounded.
//!
//! With weights `L` on the near side, `R` on the far one and `W` in all, of which a class has `l`,
//! `r` and `t`, the score is `Σ (l W - t L)² / (L R)`. For two classes the scan takes one term of
//! that. For more it takes `Σ l² / L + Σ r² / R`, which orders the cuts in the same way, and in which
//! a row changes only its own class's term.

use fearless_simd::{f32x8, i32x8, prelude::*, u8x16, u8x32, u32x8};
use fearless_simd_macros::simd;

use super::{Contenders, CutChoice, EntrySpan, MAX_ROWS, RowList, SmallLabels, SortedGroup};
use crate::grow::codes::QUAD;
use crate::grow::node::TreeLabeller;

const LANES: usize = 2 * QUAD;
/// Up to here, a product of two weights is at most 2^24, which is exact.
const MAX_WEIGHT: u64 = 1 << 12;
/// A score is rounded at most three times, each time by up to 2^-24 of itself. The scores of two cuts
/// together therefore err by under six units in the last place (ULPs), and this covers that.
const MAX_ULPS: i32 = 8;
/// Scores of several classes are fractions of at most `W` with denominators of at most `W² / 4`, so
/// two that differ do so by at least `16 / W⁵` of their size. The score of two classes is `W / 2`
/// times such a fraction, less a positive constant, which can only widen that gap. Up to this weight
/// the gap is above 2^-19, which is more than contenders can differ by. So they all tie.
const MAX_TIED_WEIGHT: u32 = 24;
/// So many classes are counted in the bytes of one word.
const WORD_CLASSES: usize = 4;

pub(in crate::grow) struct ClassCounts {
    position_bits: u32,
    count_bits: u32,
    /// The node's weight, and that of each channel.
    weight: u32,
    totals: [u32; MAX_ROWS + 1],
    channels: usize,
    /// How many of those have any weight.
    classes: usize,
    /// By step and lane: the weight of the entry's class in the node, above that on its near side.
    passed: [[u32; LANES]; MAX_ROWS / 2 + 1],
    /// The same by channel and lane, as far as the scan has come.
    by_lane: [[u32; LANES]; MAX_ROWS + 1],
    /// Room for a number per channel.
    running: [u32; MAX_ROWS + 1],
}

impl ClassCounts {
    pub fn new() -> Self {
        Self {
            position_bits: 0,
            count_bits: 0,
            weight: 0,
            totals: [0; _],
            channels: 0,
            classes: 0,
            passed: [[0; _]; _],
            by_lane: [[0; _]; _],
            running: [0; _],
        }
    }

    /// The count and the channel of an entry. `key_mask` covers whatever lies above those.
    #[inline(always)]
    fn unpack(&self, entry: u32, key_mask: u32) -> (u32, usize) {
        let label = (entry & !key_mask) >> self.position_bits;
        (label & ((1 << self.count_bits) - 1), usize::from((label >> self.count_bits) as u8))
    }

    /// Adds up many channels, and closes the gaps that absent classes leave between them.
    #[inline(never)]
    fn open_many(&mut self, entries: &mut [u32], span: &mut EntrySpan) {
        let channels = usize::from(span.channels);
        self.running[..channels].fill(0);
        for &entry in &*entries {
            let (count, channel) = self.unpack(entry, 0);
            self.running[channel] += count;
        }
        (self.weight, self.classes) = (0, 0);
        for slot in &mut self.running[..channels] {
            let total = std::mem::replace(slot, self.classes as u32);
            self.totals[self.classes % 256] = total;
            self.weight += total;
            self.classes += usize::from(total > 0);
        }
        if self.classes < channels {
            let shift = self.position_bits + self.count_bits;
            for entry in entries {
                *entry = *entry & ((1 << shift) - 1)
                    | self.running[usize::from((*entry >> shift) as u8)] << shift;
            }
        }
        (self.channels, span.channels) = (self.classes, self.classes as u8);
    }

    #[inline(always)]
    fn counts<S: Simd>(&self, entries: u32x8<S>) -> i32x8<S> {
        (entries >> self.position_bits & ((1 << self.count_bits) - 1)).bitcast()
    }

    #[inline(always)]
    fn scan_two<S: Simd>(
        &self,
        simd: S,
        group: SortedGroup<S>,
        scores: &mut [i32x8<S>],
    ) -> [i32x8<S>; 2] {
        let channel = usize::from(self.totals[0] == 0) * (1 + usize::from(self.totals[1] == 0));
        let shift = self.position_bits + self.count_bits;
        let (class_mask, class) = (!group.key_mask & u32::MAX << shift, (channel as u32) << shift);
        let (weight, total) = (self.weight as f32, self.totals[channel] as f32);
        let [mut near, mut own] = [f32x8::splat(simd, 0.0); 2];
        group.scan(
            scores,
            #[inline(always)]
            |_, entries| {
                let counts: f32x8<S> = self.counts(entries).to_float();
                let is_own = (entries & class_mask).simd_eq(class).to_vector();
                near += counts;
                own += (counts.bitcast::<i32x8<S>>() & is_own).bitcast::<f32x8<S>>();
                let (contrast, balance) =
                    (own * weight - near * total, near * (f32x8::splat(simd, weight) - near));
                let score = contrast * contrast / balance;
                [balance, score, score]
            },
        )
    }

    /// `weigh` takes a step, its entries and their counts. It gives the weight of each entry's class
    /// on the near side without that entry, and in the node.
    #[inline(always)]
    fn scan_several<S: Simd>(
        &self,
        simd: S,
        group: SortedGroup<S>,
        scores: &mut [i32x8<S>],
        mut weigh: impl FnMut(usize, u32x8<S>, i32x8<S>) -> [i32x8<S>; 2],
    ) -> [i32x8<S>; 2] {
        let squares: u32 = self.totals[..self.channels].iter().map(|total| total * total).sum();
        let weight = f32x8::splat(simd, self.weight as f32);
        let [mut near, mut near_squares] = [f32x8::splat(simd, 0.0); 2];
        let mut far_squares = f32x8::splat(simd, squares as f32);
        group.scan(
            scores,
            #[inline(always)]
            |step, entries| {
                let counts = self.counts(entries);
                let [before, total] = weigh(step, entries, counts);
                let rise = before + before + counts;
                let counts: f32x8<S> = counts.to_float();
                near += counts;
                near_squares += counts * rise.to_float::<f32x8<S>>();
                far_squares -= counts * (total + total - rise).to_float::<f32x8<S>>();
                let (far, balance) = (weight - near, near * (weight - near));
                let score = (near_squares * far + far_squares * near) / balance;
                [balance, score, score]
            },
        )
    }

    /// Keeps each class's weight on the near side in a byte of one of `WORDS` words.
    #[inline(always)]
    fn scan_words<S: Simd, const WORDS: usize>(
        &self,
        simd: S,
        group: SortedGroup<S>,
        scores: &mut [i32x8<S>],
    ) -> [i32x8<S>; 2] {
        let totals = u8x32::block_splat(u8x16::from_fn(simd, |channel| self.totals[channel] as u8));
        let (mut near, shift) =
            ([i32x8::splat(simd, 0); WORDS], self.position_bits + self.count_bits);
        self.scan_several(
            simd,
            group,
            scores,
            #[inline(always)]
            |_, entries, counts| {
                let channels: i32x8<S> = ((entries & !group.key_mask) >> shift).bitcast();
                let (words, bits) = (channels >> 2, channels << 3 & 31);
                let mut before = i32x8::splat(simd, 0);
                for (word, near) in near.iter_mut().enumerate() {
                    let is_own = if WORDS == 1 {
                        i32x8::splat(simd, -1)
                    } else {
                        words.simd_eq(word as i32).to_vector()
                    };
                    before |= *near & is_own;
                    *near += counts << bits & is_own;
                }
                let totals: i32x8<S> =
                    totals.swizzle_dyn_within_blocks(channels.bitcast::<u8x32<S>>()).bitcast();
                [before >> bits & 255, totals & 255]
            },
        )
    }

    /// For more classes or weight than one word holds. Past four words, the lanes count in memory.
    #[simd]
    #[inline(never)]
    fn scan_many<S: Simd>(
        &mut self,
        simd: S,
        group: SortedGroup<S>,
        scores: &mut [i32x8<S>],
        fits_bytes: bool,
    ) -> [i32x8<S>; 2] {
        match self.channels.div_ceil(WORD_CLASSES) {
            2 if fits_bytes => return self.scan_words::<S, 2>(simd, group, scores),
            3 | 4 if fits_bytes => return self.scan_words::<S, 4>(simd, group, scores),
            _ => {}
        }
        let (shift, entries) = (self.position_bits + self.count_bits, &group.entries[1..]);
        for (running, total) in self.by_lane.iter_mut().zip(&self.totals[..self.channels]) {
            *running = [total << 16; LANES];
        }
        let lanes = u32x8::from_fn(simd, |lane| lane as u32);
        // First each entry's slot goes above its count, so that the loop below need only load them.
        let passed = &mut self.passed[..entries.len()];
        for (passed, &entries) in passed.iter_mut().zip(entries) {
            let slots = (entries & !group.key_mask) >> shift << 3 | lanes;
            *passed = (slots << 16 | entries >> self.position_bits & ((1 << self.count_bits) - 1))
                .to_array();
        }
        let running = self.by_lane.as_flattened_mut();
        for passed in passed.iter_mut().rev() {
            for passed in passed {
                let slot = &mut running[(*passed >> 16) as usize % (LANES * (MAX_ROWS + 1))];
                let count = std::mem::replace(passed, *slot) & 0xffff;
                *slot += count;
            }
        }
        self.scan_several(
            simd,
            group,
            scores,
            #[inline(always)]
            |step, _, _| {
                let passed: i32x8<S> =
                    u32x8::load_array_ref(simd, &self.passed[step % 128]).bitcast();
                [passed & 0xffff, passed >> 16]
            },
        )
    }

    /// The true score of the cut whose near side is `near`, rounded once.
    fn exact_score(&mut self, near: impl Iterator<Item = u32>, key_mask: u32) -> f64 {
        self.running[..self.channels].fill(0);
        let mut passed = 0;
        for entry in near {
            let (count, channel) = self.unpack(entry, key_mask);
            self.running[channel] += count;
            passed += i64::from(count);
        }
        let weight = i64::from(self.weight);
        let contrast =
            |(&near, total): (&u32, u32)| i64::from(near) * weight - i64::from(total) * passed;
        let contrasts =
            self.running[..self.channels].iter().zip(self.totals.iter().copied()).map(contrast);
        contrasts.map(|contrast| contrast * contrast).sum::<i64>() as f64
            / (passed * (weight - passed)) as f64
    }
}

impl<S: Simd> SmallLabels<S> for ClassCounts {
    const ALLOWS_PRELOADING: bool = false;

    #[inline(always)]
    fn load(&mut self, _: &TreeLabeller, list: &mut RowList, channels: u32) -> Option<u32> {
        let bits_for = |most: u64| u64::BITS - most.leading_zeros();
        let rows = &list.rows[1..=list.len];
        let (weight, any) =
            rows.iter().fold((0, 0), |(sum, any), row| (sum + row.count(), any | row.count()));
        if weight > MAX_WEIGHT || channels as usize > MAX_ROWS {
            return None;
        }
        (self.position_bits, self.count_bits) = (bits_for(list.len as u64), bits_for(any));
        list.position_mask = (1 << self.position_bits) - 1;
        for ((entry, row), position) in list.entries[1..].iter_mut().zip(rows).zip(1..) {
            let label = (row.channel() as u32) << self.count_bits | row.count() as u32;
            *entry = label << self.position_bits | position;
        }
        Some(self.position_bits + self.count_bits + bits_for(u64::from(channels) - 1))
    }

    fn refresh(&mut self, _: &TreeLabeller, _: &RowList, _: EntrySpan) {}

    #[inline(always)]
    fn open(&mut self, rows: &mut RowList, span: &mut EntrySpan) -> bool {
        if usize::from(span.channels) > WORD_CLASSES {
            self.totals[..WORD_CLASSES].fill(0);
            self.open_many(rows.of_mut(*span), span);
            return self.classes > 1;
        }
        let mut packed = 0u64;
        for &entry in rows.of(*span) {
            let (count, channel) = self.unpack(entry, 0);
            packed += u64::from(count) << (16 * channel % 64);
        }
        (self.weight, self.channels, self.classes) = (0, WORD_CLASSES, 0);
        for channel in 0..WORD_CLASSES {
            self.totals[channel] = u32::from((packed >> (16 * channel)) as u16);
            self.weight += self.totals[channel];
            self.classes += usize::from(self.totals[channel] > 0);
        }
        self.classes > 1
    }

    #[inline(always)]
    fn weight(&self) -> f32 {
        self.weight as f32
    }

    #[inline(always)]
    fn scan(&mut self, simd: S, group: SortedGroup<S>, scores: &mut [i32x8<S>]) -> [i32x8<S>; 2] {
        if self.classes == 2 {
            return self.scan_two(simd, group, scores);
        }
        let fits_bytes =
            self.weight < 256 || self.totals[..self.channels].iter().all(|&total| total < 256);
        match self.channels.div_ceil(WORD_CLASSES) {
            1 if fits_bytes => self.scan_words::<S, 1>(simd, group, scores),
            _ => self.scan_many(simd, group, scores, fits_bytes),
        }
    }

    #[inline(always)]
    fn floor(&self, top: i32) -> i32 {
        top - MAX_ULPS
    }

    #[inline(always)]
    fn decide(
        &mut self,
        _: S,
        contenders: &mut Contenders<S>,
        first: CutChoice,
    ) -> Option<CutChoice> {
        if self.weight <= MAX_TIED_WEIGHT {
            return Some(first);
        }
        let mut best = (-1.0, first);
        let key_mask = contenders.key_mask;
        contenders.for_each(
            #[inline(always)]
            |group, step, lane| {
                let near =
                    contenders.group(group).0[step..].iter().map(|entries| entries[lane % 8]);
                let score = self.exact_score(near, key_mask);
                let choice =
                    CutChoice::new(QUAD * group + lane % QUAD, contenders.left(lane, step));
                if score > best.0 || score == best.0 && choice < best.1 {
                    best = (score, choice);
                }
            },
        );
        Some(best.1)
    }
}
