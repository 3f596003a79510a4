//! Passes over a node's sorted entries, and picks out the cuts that could be the best.
//!
//! Four candidates are scanned at once, each in two lanes. Lane `i` has the lower half of its sorted
//! entries and lane `i + 4` the upper half, and the scan runs from both ends to the middle. The side
//! that a lane has passed is its *near* side. A cut's score is the same whichever side is the left.

use fearless_simd::{f32x8, i32x8, prelude::*, u32x8};

use crate::grow::codes::QUAD;
use crate::grow::search::set_bits;

/// A cut, as its candidate times 256 plus the rows on its left. The least wins a tie.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::grow) struct CutChoice(u32);

impl CutChoice {
    #[inline(always)]
    pub(super) fn new(candidate: usize, left: usize) -> Self {
        Self((candidate << 8 | left) as u32)
    }

    #[inline(always)]
    pub(super) fn candidate(self) -> usize {
        (self.0 >> 8) as usize
    }

    #[inline(always)]
    pub(super) fn left(self) -> usize {
        (self.0 & 255) as usize
    }
}

/// A node's entries in the order of four candidates.
#[derive(Clone, Copy)]
pub(in crate::grow) struct SortedGroup<'a, S: Simd> {
    /// From the middle outwards, after the first entries of the opposite halves. With an odd number
    /// of rows, the lower half ends with the filler.
    pub(super) entries: &'a [u32x8<S>],
    /// For the cut on the inner side of each entry, the least product of its two sides' weights.
    /// That is infinite where a side would have too few rows.
    pub(super) min_balances: &'a [f32x8<S>],
    pub(super) key_mask: u32,
}

impl<S: Simd> SortedGroup<'_, S> {
    /// Calls `pass` with the place and the entries of each step, from the ends inwards. It returns
    /// the cuts' *balances*, which are the products of their two sides' weights, and an upper and a
    /// lower bound on their scores. Those may be NaN where a balance is 0.
    ///
    /// Scores are kept as their bits, which for a float that is not negative sort as it does. A cut
    /// that is not allowed gets -1. The upper bounds go to `scores`, and each lane's greatest upper
    /// and lower bound are returned.
    #[inline(always)]
    pub(super) fn scan(
        self,
        scores: &mut [i32x8<S>],
        mut pass: impl FnMut(usize, u32x8<S>) -> [f32x8<S>; 3],
    ) -> [i32x8<S>; 2] {
        let steps = self.entries.len() - 1;
        let (scores, min_balances) = (&mut scores[..steps], &self.min_balances[..steps]);
        let [mut top, mut best_lower] = [i32x8::splat(self.entries[0].token(), -1); 2];
        for step in (0..steps).rev() {
            let (entries, next) = (self.entries[step + 1], self.entries[step]);
            let [balance, upper, lower] = pass(step, entries);
            let tied = ((entries ^ next) & self.key_mask).simd_eq(0);
            let illegal = (tied | balance.simd_lt(min_balances[step])).to_vector();
            scores[step] = upper.bitcast::<i32x8<S>>() | illegal;
            top = top.max(scores[step]);
            best_lower = best_lower.max(lower.bitcast::<i32x8<S>>() | illegal);
        }
        [top, best_lower]
    }
}

/// All the groups of a node once they have been scanned.
pub(in crate::grow) struct Contenders<'a, S: Simd> {
    /// The [`SortedGroup::entries`] of one group after another: `steps + 1` vectors each.
    pub(super) sorted: &'a [u32x8<S>],
    /// For each group, its scores by step, and then the highest in each lane.
    pub(super) scores: &'a [i32x8<S>],
    pub(super) n_rows: usize,
    pub(super) steps: usize,
    pub(super) key_mask: u32,
    /// The score that makes a cut a contender, and how many reach it.
    pub(super) floor: i32,
    pub(super) count: u32,
    /// For each group, the lanes with the best cut, if the labels list them.
    pub(super) ties: &'a mut [u8],
}

impl<'a, S: Simd> Contenders<'a, S> {
    /// A group's entries and scores, by step.
    #[inline(always)]
    pub(super) fn group(&self, group: usize) -> (&'a [u32x8<S>], &'a [i32x8<S>]) {
        let (first, steps) = (group * (self.steps + 1), self.steps);
        (&self.sorted[first + 1..][..steps], &self.scores[first..][..steps])
    }

    #[inline(always)]
    fn has_any(&self, group: usize) -> bool {
        self.scores[group * (self.steps + 1) + self.steps].simd_ge(self.floor).any_true()
    }

    /// The rows on the left of the cut at `step` in `lane`.
    #[inline(always)]
    pub(super) fn left(&self, lane: usize, step: usize) -> usize {
        if lane < QUAD { self.n_rows / 2 - step } else { self.n_rows / 2 + step }
    }

    /// Counts the contenders, and returns the one that would win a tie.
    #[inline(always)]
    pub(super) fn find(&mut self, simd: S) -> CutChoice {
        let outwards = i32x8::load_array(simd, [-1, -1, -1, -1, 1, 1, 1, 1]);
        let candidates = i32x8::load_array(simd, [0, 256, 512, 768, 0, 256, 512, 768]);
        let (mut least, mut count) = (u32x8::splat(simd, u32::MAX), i32x8::splat(simd, 0));
        for group in 0..self.ties.len() {
            if self.steps > 8 && !self.has_any(group) {
                continue;
            }
            let mut choices = candidates + CutChoice::new(QUAD * group, self.n_rows / 2).0 as i32;
            for &scores in self.group(group).1 {
                let out = scores.simd_lt(self.floor).to_vector();
                least = least.min((choices | out).bitcast::<u32x8<S>>());
                count += out + 1;
                choices += outwards;
            }
        }
        self.count = count.reduce_sum() as u32;
        CutChoice(least.reduce_min())
    }

    /// Calls `visit` with the group, the step and the lane of each contender.
    #[inline(always)]
    pub(super) fn for_each(&self, mut visit: impl FnMut(usize, usize, usize)) {
        for group in 0..self.ties.len() {
            if !self.has_any(group) {
                continue;
            }
            for (step, scores) in self.group(group).1.iter().enumerate() {
                set_bits(scores.simd_ge(self.floor).to_bitmask())
                    .for_each(|lane| visit(group, step, lane));
            }
        }
    }
}
