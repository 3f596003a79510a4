//! Which rows each tree trains on, and what they weigh.
//!
//! A [`Sampler`] and a tree's seed decide that, so a model stores no rows: it draws them again when
//! it needs them. The rows of one tree, usually a bootstrap sample, are its *bag*.
//!
//! [`Sampler::draw`] is the one definition of which rows are in the bag, and [`Sampler::seen`] of
//! which are *out of bag*. A row can be neither: a tree that drew a copy of a row has seen that
//! row's target, so it cannot be tested on it. Nor can an *honest* tree be tested on the rows that it
//! held back from its bag to fill its leaves with.

mod bag;
mod bootstrap;
mod population;
mod subsample;
mod twister;

pub use bag::{Bag, RowSet, balancing_factors};
use bootstrap::Bootstrap;
pub use population::Population;
use subsample::{Part, Subsample};

use crate::error::ensure;
use crate::memory::{collect, with_capacity, zeroed};
use crate::{Job, Result};

/// The most rows, and the most draws, that a tree can have.
pub const ROW_LIMIT: usize = i32::MAX as usize;

/// How a bag is drawn.
#[derive(Clone, Debug, PartialEq)]
enum Scheme {
    /// Every tree has every row once.
    AllRows,
    Bootstrap(Bootstrap),
    Subsample(Subsample),
}

/// Rows that are duplicates of each other, so that one gives away the target of the others. They
/// are drawn like any other rows.
#[derive(Clone, Debug, PartialEq)]
struct Copies {
    /// Each row that copies an earlier one, with the first such row.
    pairs: Vec<[u32; 2]>,
    /// For each row, a number that it shares with its copies: the first of them, or that row's
    /// group if whole groups are drawn.
    groups: Vec<u32>,
}

/// The way in which the trees of a forest get their rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampler {
    n_rows: usize,
    scheme: Scheme,
    /// What one draw of each row weighs in a tree, unless that is 1 for all.
    row_weights: Option<Vec<f64>>,
    copies: Option<Copies>,
}

impl Sampler {
    /// Gives every tree each of `n_rows` rows, with these `weights` or equal ones.
    pub fn all_rows(n_rows: usize, weights: Option<&[f64]>) -> Result<Self> {
        check_row_count(n_rows)?;
        let row_weights = checked_copy(weights, n_rows)?;
        Ok(Self { n_rows, scheme: Scheme::AllRows, row_weights, copies: None })
    }

    /// Draws with replacement, `draws[s]` times from stratum `s` of `population`.
    pub fn bootstrap(population: Population, draws: &[usize]) -> Result<Self> {
        let n_rows = population.n_rows;
        check_row_count(n_rows)?;
        let weights = checked_copy(population.weights, n_rows)?;
        let bootstrap =
            Bootstrap::new(Population { weights: weights.as_deref(), ..population }, draws)?;
        // A row's weight makes it likelier to be drawn, unless whole groups are drawn.
        let row_weights = weights.filter(|_| population.groups.is_some());
        Ok(Self { n_rows, scheme: Scheme::Bootstrap(bootstrap), row_weights, copies: None })
    }

    /// Draws `draws` rows or groups of `population` without replacement.
    pub fn subsample(population: Population, draws: usize) -> Result<Self> {
        Self::without_replacement(population, |checked| Subsample::new(checked, draws))
    }

    /// Draws half of `population` without replacement. Half of those are the bag, and the others
    /// are [held back](Self::held_back). Seeds that differ only in their lowest bit share a half.
    pub fn honest(population: Population) -> Result<Self> {
        Self::without_replacement(population, Subsample::honest)
    }

    fn without_replacement(
        population: Population,
        plan: impl FnOnce(Population) -> Result<Subsample>,
    ) -> Result<Self> {
        let n_rows = population.n_rows;
        check_row_count(n_rows)?;
        let weights = checked_copy(population.weights, n_rows)?;
        let sample = plan(Population { weights: weights.as_deref(), ..population })?;
        let row_weights = weights.filter(|_| population.groups.is_some() || sample.is_honest());
        Ok(Self { n_rows, scheme: Scheme::Subsample(sample), row_weights, copies: None })
    }

    /// A sampler that makes the same draws, but knows which rows are copies of each other. `firsts`
    /// is the result of [`find_copies`](crate::Dataset::find_copies).
    pub fn with_copies(self, firsts: &[u32]) -> Result<Self> {
        let mut firsts = collect(firsts.iter().copied())?;
        let is_first = |first: &u32| firsts.get(*first as usize) == Some(first);
        ensure!(
            firsts.len() == self.n_rows && firsts.iter().all(is_first),
            "copies must hold, for each row, a row that stands for it and its copies"
        );
        let mut pairs = collect((0..self.n_rows).map(|row| [row as u32, firsts[row]]))?;
        pairs.retain(|[row, first]| row != first);
        pairs.shrink_to_fit();
        if let Some(groups) = self.drawn_groups() {
            firsts.iter_mut().for_each(|first| *first = groups[*first as usize]);
        }
        Ok(Self { copies: Some(Copies { pairs, groups: firsts }), ..self })
    }

    /// The number of rows drawn from.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The rows that a tree draws, repeats included. With groups, it is an estimate.
    pub fn draws(&self) -> usize {
        match &self.scheme {
            Scheme::AllRows => self.n_rows,
            Scheme::Bootstrap(bootstrap) => bootstrap.usual_rows(),
            Scheme::Subsample(sample) => sample.usual_rows(),
        }
    }

    /// Whether a row can be out of bag.
    pub fn leaves_rows_out(&self) -> bool {
        match self.scheme {
            Scheme::AllRows => false,
            Scheme::Bootstrap(_) | Scheme::Subsample(_) => true,
        }
    }

    fn drawn_groups(&self) -> Option<&[u32]> {
        match &self.scheme {
            Scheme::AllRows => None,
            Scheme::Bootstrap(bootstrap) => bootstrap.groups(),
            Scheme::Subsample(sample) => sample.groups(),
        }
    }

    /// A number for each row, shared by the rows of a group and by copies. Target encoding keeps
    /// such rows in one fold, so that none leaks its target to another. None if every row stands
    /// alone.
    pub fn groups(&self) -> Option<&[u32]> {
        self.copies.as_ref().map(|copies| &copies.groups[..]).or(self.drawn_groups())
    }

    /// Passes the rows of the tree with this seed to `visit` in draw order, a batch at a time.
    pub fn replay(&self, job: &Job, seed: u32, mut visit: impl FnMut(&[u32])) -> Result<()> {
        match &self.scheme {
            Scheme::AllRows => {
                (0..self.n_rows as u32).for_each(|row| visit(&[row]));
                Ok(())
            }
            Scheme::Bootstrap(bootstrap) => bootstrap.replay(job, seed, visit),
            Scheme::Subsample(sample) => sample.replay(seed, Part::Whole, visit),
        }
    }

    /// All that [`Self::replay`] passes on.
    pub fn rows(&self, job: &Job, seed: u32) -> Result<Vec<u32>> {
        let mut rows = with_capacity(self.draws())?;
        self.replay(job, seed, |batch| rows.extend_from_slice(batch))?;
        Ok(rows)
    }

    /// Whether trees hold some of their rows back.
    pub fn is_honest(&self) -> bool {
        matches!(&self.scheme, Scheme::Subsample(sample) if sample.is_honest())
    }

    /// The rows of any weight that the tree with this seed holds back to fill its leaves with.
    pub fn held_back(&self, seed: u32) -> Result<Vec<u32>> {
        let mut rows = with_capacity(self.draws() / 2)?;
        if let Scheme::Subsample(sample) = &self.scheme {
            sample.replay(seed, Part::Filling, |batch| rows.extend_from_slice(batch))?;
        }
        if let Some(weights) = self.row_weights() {
            rows.retain(|&row| weights[row as usize] > 0.0);
        }
        Ok(rows)
    }

    /// What one draw of each row weighs in a tree, unless that is 1 for all.
    pub(crate) fn row_weights(&self) -> Option<&[f64]> {
        self.row_weights.as_deref()
    }

    /// Writes, for each of `seeds`, how often its tree drew the rows that have each place. A row
    /// whose entry of `places` is past the end of the tree's part of `out` is not counted.
    pub fn tally(&self, job: &Job, seeds: &[u32], places: &[u32], out: &mut [u16]) -> Result<()> {
        let width = out.len() / seeds.len().max(1);
        ensure!(places.len() == self.n_rows && width > 0, "each row needs a place");
        let count = |(): &mut (), (&seed, counts): (&u32, &mut [u16])| {
            self.replay(job, seed, |rows| {
                for &row in rows {
                    if let Some(count) = counts.get_mut(places[row as usize] as usize) {
                        *count = count.saturating_add(1);
                    }
                }
            })?;
            ensure!(!counts.contains(&u16::MAX), "a tree drew one row over 65,000 times");
            Ok(())
        };
        job.map(seeds.iter().zip(out.chunks_mut(width)), || (), count).map(drop)
    }

    /// Fills `bag` with the rows of the tree with this seed, reusing its buffers.
    pub fn draw<'a>(&'a self, job: &Job, seed: u32, bag: &mut Bag<'a>) -> Result<()> {
        let weights = self.row_weights();
        match &self.scheme {
            Scheme::AllRows => bag.take_all(self.n_rows, weights),
            Scheme::Bootstrap(bootstrap) => bag.take_draws(self.n_rows, weights, |counts| {
                bootstrap.replay(job, seed, |rows| {
                    rows.iter().for_each(|&row| counts[row as usize] += 1);
                })
            }),
            Scheme::Subsample(sample) => bag.take_draws(self.n_rows, weights, |counts| {
                sample.replay(seed, Part::Cutting, |rows| {
                    rows.iter().for_each(|&row| counts[row as usize] = 1);
                })
            }),
        }
    }

    /// The rows that the tree with this seed drew, and their copies. All others are out of bag.
    pub fn seen(&self, job: &Job, seed: u32) -> Result<RowSet> {
        let mut seen = RowSet::empty(self.n_rows)?;
        self.replay(job, seed, |rows| rows.iter().for_each(|&row| seen.add_if(row, true)))?;
        if let Some(Copies { pairs, .. }) = &self.copies {
            pairs.iter().for_each(|&[row, first]| seen.add_if(first, seen.holds(row)));
            pairs.iter().for_each(|&[row, first]| seen.add_if(row, seen.holds(first)));
        }
        Ok(seen)
    }

    /// For each row, how many of the trees with these seeds leave it out.
    pub fn absences(&self, job: &Job, seeds: &[u32]) -> Result<Vec<u32>> {
        let shares = seeds.chunks(seeds.len().div_ceil(job.threads()).max(1));
        let count = |_: &mut (), seeds: &[u32]| {
            let (mut rows, mut absences) =
                (with_capacity(self.n_rows)?, zeroed::<u32>(self.n_rows)?);
            for &seed in seeds {
                self.seen(job, seed)?.list_absent(0..self.n_rows, &mut rows);
                rows.iter().for_each(|&row| absences[row as usize] += 1);
            }
            Ok(absences)
        };
        let mut absences: Vec<u32> = zeroed(self.n_rows)?;
        for part in job.map(shares, || (), count)? {
            absences.iter_mut().zip(part).for_each(|(sum, more)| *sum += more);
        }
        Ok(absences)
    }
}

pub(crate) fn check_row_count(n_rows: usize) -> Result<()> {
    ensure!((1..=ROW_LIMIT).contains(&n_rows), "X must have 1 to {ROW_LIMIT} rows, not {n_rows}");
    Ok(())
}

/// Weights must be finite and not negative, with a positive, finite sum.
pub(crate) fn check_weights(weights: &[f64], n_rows: usize) -> Result<()> {
    ensure!(weights.len() == n_rows, "{} sample weights for {n_rows} rows", weights.len());
    let total: f64 = weights.iter().sum();
    ensure!(total.is_finite(), "Input sample_weight contains NaN or infinity, or its sum does.");
    ensure!(weights.iter().all(|&w| w >= 0.0), "Negative values in sample_weight are not allowed.");
    ensure!(total > 0.0, "Sample weights must contain at least one non-zero number.");
    Ok(())
}

/// The copy is what is checked, since another thread could write to the caller's weights.
fn checked_copy(weights: Option<&[f64]>, n_rows: usize) -> Result<Option<Vec<f64>>> {
    let Some(weights) = weights else { return Ok(None) };
    let copy = collect(weights.iter().copied())?;
    check_weights(&copy, n_rows)?;
    Ok(Some(copy))
}
