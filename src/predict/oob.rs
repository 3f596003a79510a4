//! Predictions for training rows, each from the trees that did not draw it.

use std::ops::Range;

use super::average::Adder;
use super::{BATCH, Block, Forest, Job, Matrix, Report, Result, Voting, ensure};
use crate::bag::Bootstrap;
use crate::memory::zeroed;

/// The most memory that bags take at a time, unless there are too many rows for a bag a thread.
const BAG_BYTES: usize = 32 << 20;

/// A bit for each row, set if a tree drew it.
struct Bag(Vec<u64>);

impl Bag {
    fn new(job: &Job, bootstrap: &Bootstrap, seed: u32) -> Result<Self> {
        let mut words: Vec<u64> = zeroed(bootstrap.n_rows().div_ceil(64))?;
        bootstrap.replay(job, seed, |rows| {
            rows.iter().for_each(|&row| words[row as usize / 64] |= 1 << (row % 64));
        })?;
        Ok(Self(words))
    }

    /// Lists those of `rows` that were not drawn, counting from the first of `rows`.
    fn list_absent(&self, rows: Range<usize>, absent: &mut Vec<u32>) {
        absent.clear();
        let mut row = rows.start;
        while row < rows.end {
            let span = (64 - row % 64).min(rows.end - row);
            let mut word = !self.0[row / 64] >> (row % 64) & u64::MAX >> (64 - span);
            absent.extend((0..word.count_ones()).map(|_| {
                let bit = word.trailing_zeros();
                word &= word - 1;
                (row - rows.start) as u32 + bit
            }));
            row += span;
        }
    }
}

impl Forest {
    /// Writes each training row's mean prediction over the trees that did not draw it, or NaN if
    /// all did. `seeds` are those that the trees were grown from.
    pub fn predict_oob(
        &self,
        job: &Job,
        x: &Matrix,
        bootstrap: &Bootstrap,
        seeds: &[u32],
        voting: Voting,
        out: &mut [f64],
    ) -> Result<()> {
        let (adder, width, n_rows) =
            (Adder::new(self, voting)?, self.task().channels(), x.n_rows());
        self.check_shapes(x, out.len(), width)?;
        ensure!(seeds.len() == self.trees().len(), "there must be a seed for each tree");
        ensure!(n_rows == bootstrap.n_rows(), "X does not have the rows that the trees drew from");
        out.fill(0.0);
        let mut counts: Vec<u32> = zeroed(n_rows)?;
        let block_rows = self.block_rows(job, x);
        let at_once = (BAG_BYTES / n_rows.div_ceil(8)).max(job.threads());
        for (chunk, (trees, seeds)) in
            self.trees().chunks(at_once).zip(seeds.chunks(at_once)).enumerate()
        {
            let bags = job.map(seeds.iter(), || (), |_, &seed| Bag::new(job, bootstrap, seed))?;
            let parts = out.chunks_mut(block_rows * width).zip(counts.chunks_mut(block_rows));
            self.for_blocks(job, x, block_rows, parts, |block, first, (sums, counts)| {
                let (Block { keys, walker, .. }, mut absent) = (block, Vec::new());
                for ((index, tree), bag) in (chunk * at_once..).zip(trees.chunks(1)).zip(&bags) {
                    job.check()?;
                    bag.list_absent(first..first + keys.n_rows(), &mut absent);
                    super::walk::preload(&tree[0], absent.len());
                    for rows in absent.chunks(BATCH) {
                        let payloads =
                            walker.walk((index, tree), keys, rows.iter().copied(), Report::Payload);
                        let rows = rows.iter().map(|&row| row as usize);
                        adder.add(
                            tree[0].table(),
                            rows.clone().zip(payloads.iter().copied()),
                            sums,
                        );
                        rows.for_each(|row| counts[row] += 1);
                    }
                }
                Ok(())
            })?;
        }
        for (sums, &count) in out.chunks_mut(width).zip(&counts) {
            sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
        }
        Ok(())
    }
}
