//! The plain search: sort the rows, move them left one by one, score every cut.
//!
//! It defines the right answer for the fast kernels, and refines the buckets that they leave.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, mask64x8, prelude::*};

use super::score::{Best, Candidate, Formula, Left, Scorer};
use super::screen::Screen;
use crate::grow::codes::LANES;
use crate::grow::sort::sort_by_key;
use crate::{Job, Result};

/// A row's key in one view, and its position in the node. Sorts by key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Entry(u64);

impl Entry {
    #[inline(always)]
    pub fn new(key: u32, position: usize) -> Self {
        Self(u64::from(key) << 32 | position as u64)
    }

    #[inline(always)]
    pub fn key(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Sorts by key, and then by position.
pub(super) fn sort_entries(job: &Job, entries: &mut [Entry]) -> Result<()> {
    sort_by_key(job, entries, |entry| entry.0)
}

/// Sorts by key alone, which is quicker where keys repeat.
pub(super) fn sort_keys(job: &Job, entries: &mut [Entry]) -> Result<()> {
    sort_by_key(job, entries, |entry| entry.key())
}

/// The node's lowest keys in order, or with `from_right` its highest.
pub(super) struct End<'a> {
    pub entries: &'a [Entry],
    pub from_right: bool,
}

/// Sorts the `entries` of a node of `n_rows`, and returns those below and above the rows that have
/// none. Those rows have `unlisted_key`.
#[inline(always)]
pub(super) fn sorted_ends<'a>(
    job: &Job,
    entries: &'a mut [Entry],
    n_rows: usize,
    unlisted_key: u32,
) -> Result<impl Iterator<Item = End<'a>> + use<'a>> {
    if !entries.is_sorted_by_key(|entry| entry.key()) {
        sort_entries(job, entries)?;
    }
    let is_below = |entry: &Entry| entries.len() == n_rows || entry.key() < unlisted_key;
    let (below, above) = entries.split_at(entries.partition_point(is_below));
    let ends =
        [End { entries: below, from_right: false }, End { entries: above, from_right: true }];
    Ok(ends.into_iter().filter(|end| !end.entries.is_empty()))
}

/// The left side of one cut.
#[derive(Default)]
pub(super) struct Side {
    pub rows: usize,
    pub weight: f64,
    /// One per channel of the node.
    pub sums: Vec<f64>,
}

/// A moving cut, and the cuts that wait to be scored together.
pub(super) struct Sweep<S: Simd> {
    pub left: Side,
    waiting: usize,
    rows: f64x8<S>,
    weights: f64x8<S>,
    sums: Vec<f64x8<S>>,
    directions: f64x8<S>,
    cuts: [(u32, u32); LANES],
}

impl<S: Simd> Sweep<S> {
    pub fn new(simd: S) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        Self {
            left: Side::default(),
            waiting: 0,
            rows: zero,
            weights: zero,
            sums: Vec::new(),
            directions: zero,
            cuts: [(0, 0); LANES],
        }
    }

    /// Empties the left side.
    #[inline(always)]
    pub fn restart<F: Formula>(&mut self, scorer: &Scorer<S, F>) {
        (self.left.rows, self.left.weight) = (0, 0.0);
        self.left.sums.clear();
        self.left.sums.resize(scorer.channels().len(), 0.0);
        self.sums.resize(scorer.channels().len(), scorer.splat(0.0));
    }

    /// Moves the row at `position` to the left side.
    #[inline(always)]
    pub fn add<F: Formula>(&mut self, scorer: &Scorer<S, F>, position: usize) {
        let weight = scorer.node.samples[position].weight(F::CLASSES);
        self.left.rows += 1;
        self.left.weight += weight;
        for output in 0..scorer.outputs() {
            let sample = scorer.node.samples[output * scorer.node.rows.len() + position];
            match (F::CLASSES, F::SINGLE) {
                (true, true) => self.left.sums[0] += weight * f64::from(sample.channel() == 0),
                (true, false) => self.left.sums[sample.channel()] += weight,
                (false, _) => self.left.sums[output] += sample.amount(),
            }
        }
    }

    /// Makes the rows on the right the left side.
    #[inline(always)]
    pub fn swap_sides<F: Formula>(&mut self, scorer: &Scorer<S, F>) {
        self.left.rows = scorer.node.rows.len() - self.left.rows;
        self.left.weight = scorer.node.weight - self.left.weight;
        for (sum, channel) in self.left.sums.iter_mut().zip(scorer.channels()) {
            *sum = channel.total - *sum;
        }
    }

    /// Moves `entries`, which are sorted, to the left, and considers the cut after each key,
    /// unless `screen` rules it out.
    #[inline(always)]
    pub fn advance<F: Formula>(
        &mut self,
        job: &Job,
        scorer: &Scorer<S, F>,
        candidate: Candidate,
        entries: &[Entry],
        mut screen: Option<Screen>,
        best: &mut Best,
    ) -> Result<()> {
        for (index, entry) in entries.iter().enumerate() {
            // A cut costs a step per channel, so one sweep can take many seconds.
            job.check()?;
            self.add(scorer, entry.position());
            let mut wanted = entries.get(index + 1).is_none_or(|next| next.key() != entry.key());
            if let Some(screen) = &mut screen {
                screen.add(scorer, &self.left, entry.position());
                wanted &= screen.may_reach(scorer, &self.left, best.score);
            }
            // With few channels, storing a cut in vain is cheaper than a mispredicted branch.
            if F::SINGLE || wanted {
                self.consider(scorer, candidate, entry.key(), wanted, best);
            }
        }
        Ok(())
    }

    /// Queues the present cut, if it is `real`. Cuts must come in the order that breaks ties.
    #[inline(always)]
    pub fn consider<F: Formula>(
        &mut self,
        scorer: &Scorer<S, F>,
        candidate: Candidate,
        cut: u32,
        real: bool,
        best: &mut Best,
    ) {
        let lane = self.waiting % LANES;
        self.rows[lane] = self.left.rows as i64 as f64;
        self.weights[lane] = self.left.weight;
        self.directions[lane] = candidate.direction;
        self.cuts[lane] = (candidate.index, cut);
        for (sums, &sum) in self.sums[..scorer.channels().len()].iter_mut().zip(&self.left.sums) {
            sums[lane] = sum;
        }
        self.waiting += usize::from(real);
        if self.waiting == LANES {
            self.flush(scorer, best);
        }
    }

    /// Scores the cuts that still wait.
    #[inline(always)]
    pub fn flush<F: Formula>(&mut self, scorer: &Scorer<S, F>, best: &mut Best) {
        if self.waiting == 0 {
            return;
        }
        let filled = mask64x8::from_bitmask(scorer.simd, (1 << self.waiting) - 1);
        let left = Left { weight: self.weights, sums: &self.sums };
        let scores = scorer.score(left, filled & scorer.has_rows(self.rows), self.directions);
        if scores.simd_ge(best.score.max(0.0)).any_true() {
            best.offer_lanes(scores, |lane| self.cuts[lane]);
        }
        self.waiting = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;
    use crate::grow::node::{Channel, OpenNode, Row, Sample};
    use crate::grow::search::score::{ChildLimits, FormulaOf};
    use crate::simd::dispatch;

    #[test]
    fn a_cancelled_job_stops_a_sweep() {
        let node = OpenNode {
            rows: &[<Row as bytemuck::Zeroable>::zeroed(); 2],
            samples: &[Sample::ONE_ROW; 2],
            channels: &[Channel { total: 2.0, ..Channel::default() }],
            outputs: 1,
            weight: 2.0,
            weight_exponent: 0,
            target_scale: 1.0,
            centre: 0.0,
            weight_bits: None,
        };
        let limits =
            ChildLimits { min_rows: 1, min_weight: 0.0, directions: &[], bounds: [0.0, 1.0] };
        let (job, entries) = (Job::new(1), [Entry::new(0, 0), Entry::new(1, 1)]);
        job.cancel();
        dispatch!(job.simd(), simd => {
            let scorer = Scorer::<_, FormulaOf<true, true, false>>::new(simd, node, limits);
            let (mut sweep, mut best) = (Sweep::new(simd), Best::NONE);
            sweep.restart(&scorer);
            let swept = sweep.advance(&job, &scorer, scorer.candidate(0, 0), &entries, None, &mut best);
            assert_eq!((swept, sweep.left.rows), (Err(Error::Cancelled), 0));
        });
    }
}
