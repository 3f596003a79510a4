//! One tree's rows and their weights.

use std::borrow::Cow;
use std::ops::Range;

use crate::Result;
use crate::memory::{collect, zeroed};

/// The rows that one tree trains on, such as its bootstrap sample, and what each weighs in it.
/// [`Sampler::draw`](super::Sampler::draw) fills it.
#[derive(Default)]
pub struct Bag<'a> {
    /// For each row of the table, a whole number that is above 0 if the row is in the bag.
    counts: Vec<u32>,
    /// Each row's weight. If there are none, a row weighs its count.
    weights: Option<Cow<'a, [f64]>>,
    /// Whether each row's count equals its weight.
    counts_are_weights: bool,
}

impl<'a> Bag<'a> {
    fn clear(&mut self, n_rows: usize) -> Result<()> {
        if self.counts.len() == n_rows {
            self.counts.fill(0);
        } else {
            self.counts = zeroed(n_rows)?;
        }
        (self.weights, self.counts_are_weights) = (None, true);
        Ok(())
    }

    /// Takes every row that has any weight.
    pub(super) fn take_all(&mut self, n_rows: usize, weights: Option<&'a [f64]>) -> Result<()> {
        self.clear(n_rows)?;
        let Some(weights) = weights else {
            self.counts.fill(1);
            return Ok(());
        };
        let whole = weights.iter().all(|&weight| f64::from(weight as u16) == weight);
        for (count, &weight) in self.counts.iter_mut().zip(weights) {
            *count = if whole { weight as u32 } else { u32::from(weight > 0.0) };
        }
        (self.weights, self.counts_are_weights) = (Some(Cow::Borrowed(weights)), whole);
        Ok(())
    }

    /// Takes the rows that are drawn. `count` must add each row's number of draws to the zeros that
    /// it is given. One draw of a row weighs its entry of `weights`, or 1.
    pub(super) fn take_draws(
        &mut self,
        n_rows: usize,
        weights: Option<&[f64]>,
        count: impl FnOnce(&mut [u32]) -> Result<()>,
    ) -> Result<()> {
        self.clear(n_rows)?;
        count(&mut self.counts)?;
        weights.map_or(Ok(()), |weights| self.reweigh(|row, count| count * weights[row]))
    }

    /// Replaces each row's weight, and leaves out the rows that then have none.
    fn reweigh(&mut self, new_weight: impl Fn(usize, f64) -> f64) -> Result<()> {
        let weights = collect((0..self.n_rows()).map(|row| new_weight(row, self.weight(row))))?;
        for (count, &weight) in self.counts.iter_mut().zip(&weights) {
            *count *= u32::from(weight > 0.0);
        }
        (self.weights, self.counts_are_weights) = (Some(Cow::Owned(weights)), false);
        Ok(())
    }

    /// Reweights the rows so that every class in the bag has the same total, as scikit-learn's
    /// `class_weight="balanced_subsample"` does. With several outputs, their factors multiply.
    ///
    /// `codes` are the classes by row and output, and `classes` their number in each output.
    pub(crate) fn balance(&mut self, codes: &[u32], classes: &[usize]) -> Result<()> {
        let class = |row: usize, output: usize| codes[row * classes.len() + output] as usize;
        let factors = |(output, &count): (usize, &usize)| {
            let mut totals = vec![0.0; count];
            (0..self.n_rows()).for_each(|row| totals[class(row, output)] += self.weight(row));
            balancing_factors(&totals, totals.iter().sum())
        };
        let factors: Vec<_> = classes.iter().enumerate().map(factors).collect();
        self.reweigh(|row, weight| {
            let outputs = factors.iter().enumerate();
            outputs.fold(weight, |weight, (output, factors)| weight * factors[class(row, output)])
        })
    }

    /// The number of rows in the table, whether they are in the bag or not.
    pub fn n_rows(&self) -> usize {
        self.counts.len()
    }

    /// What a row weighs in the tree; 0 if it is not in the bag.
    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or_else(|| self.counts[row].into(), |weights| weights[row])
    }

    /// For each row of the table, a number that is above 0 if the row is in the bag.
    pub(crate) fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// The rows' weights, or None if [`Self::counts`] can stand for them, since integers are
    /// quicker to add up. Whole-number weights from the caller count as integers only while their
    /// total is at most `most_total`.
    pub(crate) fn real_weights(&self, most_total: f64) -> Option<&[f64]> {
        let are_counts =
            |all: &[f64]| self.counts_are_weights && all.iter().sum::<f64>() <= most_total;
        self.weights.as_deref().filter(|weights| !are_counts(weights))
    }
}

/// For each class, the factor that turns its weight in `totals` into an equal part of `whole`:
/// `whole / (present * total)`, where `present` counts the classes that have any weight. A class
/// without weight gets 0.
pub fn balancing_factors(totals: &[f64], whole: f64) -> Vec<f64> {
    let present = totals.iter().filter(|&&total| total > 0.0).count() as f64;
    totals.iter().map(|&total| if total > 0.0 { whole / (present * total) } else { 0.0 }).collect()
}

/// A set of rows, stored as a bit for each row of the table.
#[derive(Clone, Debug)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    pub(super) fn empty(n_rows: usize) -> Result<Self> {
        Ok(Self(zeroed(n_rows.div_ceil(64))?))
    }

    /// Whether the set holds this row.
    #[inline(always)]
    pub fn holds(&self, row: u32) -> bool {
        self.0[row as usize / 64] >> (row % 64) & 1 == 1
    }

    #[inline(always)]
    pub(super) fn add_if(&mut self, row: u32, condition: bool) {
        self.0[row as usize / 64] |= u64::from(condition) << (row % 64);
    }

    /// Lists those of `rows` that the set lacks, counting from the first of `rows`.
    pub fn list_absent(&self, rows: Range<usize>, absent: &mut Vec<u32>) {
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
