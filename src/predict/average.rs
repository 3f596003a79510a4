//! Mean values, probabilities and classes.

use std::hint::select_unpredictable;

use super::block::Block;
use super::walk::LeafReport;
use crate::error::ensure;
use crate::memory::lengthen;
use crate::model::table::LeafTable;
use crate::model::{Forest, Voting, votes};
use crate::simd::dispatch;
use crate::{Job, Matrix, Result};

/// Adds the leaves that rows have reached to their sums.
#[derive(Clone, Copy)]
pub(super) struct LeafAdder<'a> {
    classes: &'a [usize],
    /// The number of sums in a row: one for each channel.
    pub width: usize,
    voting: Voting,
}

impl<'a> LeafAdder<'a> {
    pub fn new(forest: &'a Forest) -> Self {
        let layout = forest.leaf_layout();
        Self { classes: layout.classes(), width: layout.channels(), voting: forest.voting() }
    }

    /// Adds a prediction from `table` to `sums` for each of `leaves`, which yields a row of `sums`
    /// and the payload of the leaf that it reached.
    #[inline(always)]
    pub fn add(
        self,
        table: &LeafTable,
        leaves: impl Iterator<Item = (usize, u32)>,
        sums: &mut [f64],
    ) {
        let width = self.width;
        match (table, self.voting, width) {
            (LeafTable::Dense(numbers), Voting::Soft, 1) => add_rows::<1>(numbers, leaves, sums),
            (LeafTable::Dense(numbers), Voting::Soft, 2) => add_rows::<2>(numbers, leaves, sums),
            (LeafTable::Dense(numbers), Voting::Soft, 3) => add_rows::<3>(numbers, leaves, sums),
            (LeafTable::Dense(numbers), Voting::Soft, 4) => add_rows::<4>(numbers, leaves, sums),
            (LeafTable::Dense(numbers), Voting::Soft, _) => leaves.for_each(|(row, payload)| {
                let leaf = &numbers[payload as usize * width..][..width];
                sums[row * width..][..width].iter_mut().zip(leaf).for_each(|(sum, n)| *sum += n);
            }),
            (LeafTable::Sparse(_), Voting::Soft, _) | (_, Voting::Hard, _) => {
                leaves.for_each(|(row, payload)| {
                    if (payload as usize) < width {
                        sums[row * width + payload as usize] += 1.0;
                    } else {
                        self.add_mixed(table, payload, &mut sums[row * width..][..width]);
                    }
                })
            }
        }
    }

    fn add_mixed(self, table: &LeafTable, payload: u32, sums: &mut [f64]) {
        let shares = table.shares(payload, self.width);
        match self.voting {
            Voting::Soft => shares.for_each(|(channel, share)| sums[channel as usize] += share),
            Voting::Hard => votes(shares, self.classes).for_each(|vote| sums[vote as usize] += 1.0),
        }
    }
}

#[inline(always)]
fn add_rows<const N: usize>(
    numbers: &[f64],
    leaves: impl Iterator<Item = (usize, u32)>,
    sums: &mut [f64],
) {
    let (numbers, sums) = (numbers.as_chunks::<N>().0, sums.as_chunks_mut::<N>().0);
    for (row, payload) in leaves {
        let (sum, leaf) = (&mut sums[row], numbers[payload as usize]);
        *sum = std::array::from_fn(|channel| sum[channel] + leaf[channel]);
    }
}

/// The place of the first of the largest shares.
#[inline(always)]
fn first_largest(shares: &[f64]) -> i64 {
    const RUN: usize = 16;
    let mut span = 0..shares.len();
    if shares.len() > 2 * RUN {
        // Positive numbers sort as their bits do, which vectors can compare.
        let most = shares.iter().fold(0, |most, share| most.max(share.to_bits() as i64));
        let has_most = |run: &[f64; RUN]| {
            run.iter().fold(false, |found, share| found | (share.to_bits() as i64 == most))
        };
        if let Some(run) = shares.as_chunks().0.iter().position(has_most) {
            span = run * RUN..(run + 1) * RUN;
        }
    }
    let larger = |best: (i64, f64), (class, &share)| {
        (select_unpredictable(share > best.1, class, best.0), best.1.max(share))
    };
    (span.start as i64..).zip(&shares[span]).fold((0, f64::NEG_INFINITY), larger).0
}

impl Forest {
    /// Writes each row's mean prediction, a number per channel.
    pub fn predict(&self, job: &Job, x: &Matrix, out: &mut [f64]) -> Result<()> {
        let adder = LeafAdder::new(self);
        self.fill(job, x, out, adder.width, |block, means| self.average(job, block, adder, means))
    }

    /// Writes each row's most probable class for each output. The first wins a tie.
    pub fn predict_classes(&self, job: &Job, x: &Matrix, out: &mut [i64]) -> Result<()> {
        let adder = LeafAdder::new(self);
        ensure!(!adder.classes.is_empty(), "a regressor has no classes");
        self.fill(job, x, out, adder.classes.len(), |block, codes| {
            let len = block.keys.n_rows() * adder.width;
            let mut shares = std::mem::take(&mut block.shares);
            lengthen(&mut shares, len, 0.0)?;
            self.average(job, block, adder, &mut shares[..len])?;
            let mut rest = shares.as_slice();
            dispatch!(job.simd(), _simd => {
                for (code, &count) in codes.iter_mut().zip(adder.classes.iter().cycle()) {
                    *code = first_largest(rest.split_off(..count).expect("a share per class"));
                }
            });
            block.shares = shares;
            Ok(())
        })
    }

    fn average(
        &self,
        job: &Job,
        block: &mut Block,
        adder: LeafAdder,
        means: &mut [f64],
    ) -> Result<()> {
        let trees = self.trees();
        means.fill(0.0);
        block.walk_all(job, trees, LeafReport::Payload, |tree, rows, payloads| {
            let sums = &mut means[rows.start * adder.width..][..payloads.len() * adder.width];
            adder.add(trees[tree].table(), payloads.iter().copied().enumerate(), sums);
        })?;
        let count = trees.len() as f64;
        dispatch!(job.simd(), _simd => means.iter_mut().for_each(|sum| *sum /= count));
        Ok(())
    }
}
