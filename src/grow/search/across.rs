//! Squared error of many outputs. The lanes hold outputs here, and not candidates.
//!
//! Scoring a cut exactly costs a dozen steps for each output, so the cuts are screened first. Let
//! the left side have weight `L` of `W` in all, and a vector of sums `l` out of `t`. The score is
//! `|W l - L t|² / (L (W - L))`. Since `L ≤ W`, the triangle inequality puts that at no more than
//! `W² (|l| + |t|)² / (L (W - L))`. Targets are centred, so `t` is next to nothing and this
//! *ceiling* is tight. The sums are exact, and `|l|²` adds only squares, so nothing cancels.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::score::{Best, Candidate, Formula, Scorer};
use super::sweep::{Entry, Sweep};
use crate::grow::codes::{Codes, LANES};
use crate::memory::lengthen;
use crate::{Job, Result};

/// One node's amounts, row by row, and the state of a sweep over them.
pub(super) struct AcrossOutputs<S: Simd> {
    /// `width` vectors for each position. Spare lanes hold 0.
    amounts: Vec<f64x8<S>>,
    width: usize,
    left: Vec<f64x8<S>>,
    /// For the cut after each entry; below 0 if there is none.
    ceilings: Vec<f64>,
}

/// Whether this is the quickest kernel. It takes many outputs to repay sorting every candidate, and
/// more if columns have so few values that buckets would leave nothing to sort.
#[inline(always)]
pub(super) fn suits<S: Simd, F: Formula>(scorer: &Scorer<S, F>, codes: &Codes) -> bool {
    F::HAS_MANY_SQUARES && scorer.outputs() >= if codes.widest() <= 5 { 64 } else { 32 }
}

impl<S: Simd> AcrossOutputs<S> {
    pub fn new() -> Self {
        Self { amounts: Vec::new(), width: 0, left: Vec::new(), ceilings: Vec::new() }
    }

    /// Must be called for a node before [`Self::search`].
    #[simd]
    #[inline(never)]
    pub fn open<F: Formula>(&mut self, simd: S, scorer: &Scorer<S, F>) -> Result<()> {
        let (node, zero) = (scorer.node, f64x8::splat(simd, 0.0));
        self.width = node.outputs.div_ceil(LANES);
        lengthen(&mut self.amounts, node.rows.len() * self.width, zero)?;
        lengthen(&mut self.left, self.width, zero)?;
        lengthen(&mut self.ceilings, node.rows.len(), 0.0)?;
        for part in 0..self.width {
            let outputs = LANES * part..node.outputs.min(LANES * (part + 1));
            let is_used = f64x8::from_fn(simd, |lane| lane as f64).simd_lt(outputs.len() as f64);
            let runs: [_; LANES] = std::array::from_fn(|lane| {
                node.samples((outputs.start + lane).min(outputs.end - 1))
            });
            for (position, row) in
                self.amounts.chunks_exact_mut(self.width).take(node.rows.len()).enumerate()
            {
                row[part] = is_used
                    .select(f64x8::from_fn(simd, |lane| runs[lane][position].amount()), zero);
            }
        }
        Ok(())
    }

    /// Offers the best cut of a candidate, given the sorted `entries` of all the node's rows.
    #[simd]
    #[inline(never)]
    pub fn search<F: Formula>(
        &mut self,
        simd: S,
        job: &Job,
        scorer: &Scorer<S, F>,
        (candidate, entries): (Candidate, &[Entry]),
        sweep: &mut Sweep<S>,
        best: &mut Best,
    ) -> Result<()> {
        self.find_ceilings(simd, job, scorer, entries)?;
        // The highest ceiling nearly always belongs to the best cut, whose score then rules out
        // the other cuts. So it goes first.
        let highest = self.ceilings[..entries.len()].iter().copied().fold(-1.0, f64::max);
        for is_first_round in [true, false] {
            let floor = best.score.max(0.0);
            let is_wanted =
                |ceiling: f64| ceiling >= floor && (ceiling == highest) == is_first_round;
            let Some(last) =
                self.ceilings[..entries.len()].iter().rposition(|&ceiling| is_wanted(ceiling))
            else {
                continue;
            };
            sweep.restart(scorer);
            self.left.fill(scorer.splat(0.0));
            for (index, entry) in entries[..=last].iter().enumerate() {
                job.check()?;
                self.add(entry.position(), |_| {});
                sweep.left.weight += scorer.node.samples[entry.position()].weight(false);
                if is_wanted(self.ceilings[index]) {
                    sweep.left.rows = index + 1;
                    for (sums, left) in sweep.left.sums.chunks_mut(LANES).zip(&self.left) {
                        sums.copy_from_slice(&left.as_slice()[..sums.len()]);
                    }
                    sweep.consider(scorer, candidate, entry.key(), true, best);
                }
            }
            sweep.flush(scorer, best);
        }
        Ok(())
    }

    #[inline(always)]
    fn find_ceilings<F: Formula>(
        &mut self,
        simd: S,
        job: &Job,
        scorer: &Scorer<S, F>,
        entries: &[Entry],
    ) -> Result<()> {
        let (node, min_rows) = (scorer.node, scorer.limits.min_rows);
        let total_size = node.channels.iter().map(|output| output.total.abs()).sum::<f64>();
        // This form and the true score each round a few times for every output.
        let rounding = 1.0 + 8.0 * f64::EPSILON * (node.outputs + 16) as f64;
        self.left.fill(scorer.splat(0.0));
        let mut weight = 0.0;
        for (index, pair) in entries.windows(2).enumerate() {
            job.check()?;
            let mut squares = f64x8::splat(simd, 0.0);
            self.add(pair[0].position(), |left| squares += left * left);
            weight += node.samples[pair[0].position()].weight(false);
            let is_legal = pair[0].key() != pair[1].key()
                && (index + 1).min(entries.len() - index - 1) >= min_rows
                && weight.min(node.weight - weight) >= scorer.min_weight;
            self.ceilings[index] = if is_legal {
                let contrast = node.weight * (squares.reduce_sum().sqrt() + total_size);
                contrast * contrast / (weight * (node.weight - weight)) * rounding
            } else {
                -1.0
            };
        }
        self.ceilings[entries.len() - 1] = -1.0;
        Ok(())
    }

    /// Moves the row at `position` to the left side, and shows `visit` each vector of the new sums.
    #[inline(always)]
    fn add(&mut self, position: usize, mut visit: impl FnMut(f64x8<S>)) {
        let amounts = &self.amounts[position * self.width..][..self.width];
        for (left, &amounts) in self.left.iter_mut().zip(amounts) {
            *left += amounts;
            visit(*left);
        }
    }
}
