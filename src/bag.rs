//! Which rows a tree trains on.
//!
//! Draws replay NumPy's `RandomState(seed).randint`, or `.choice` when weighted, so a tree
//! gets the bag that scikit-learn would give it. What is drawn, a unit, is a row or a whole
//! group of rows. Strata are drawn from one after another, each a fixed number of times.
//!
//! A row is out of bag for a tree that drew neither it nor a copy of it: see [`Bootstrap::seen`].

use std::ops::Range;

use crate::error::ensure;
use crate::memory::{collect, reserve, with_capacity, zeroed};
use crate::{Job, Result};

const STATE_WORDS: usize = 624;

/// MT19937, a whole block at a time so that the compiler vectorises it.
struct Twister([u32; STATE_WORDS]);

impl Twister {
    fn new(mut seed: u32) -> Self {
        Self(std::array::from_fn(|index| {
            let word = seed;
            seed = (seed ^ seed >> 30).wrapping_mul(1_812_433_253).wrapping_add(index as u32 + 1);
            word
        }))
    }

    #[inline(always)]
    fn next_block(&mut self) -> [u32; STATE_WORDS] {
        const LAG: usize = 397;
        let twist = |word: u32, next: u32| {
            let joined = word & 1 << 31 | next & !(1 << 31);
            joined >> 1 ^ (next & 1).wrapping_neg() & 0x9908_b0df
        };
        let state = &mut self.0;
        for i in 0..STATE_WORDS - LAG {
            state[i] = state[i + LAG] ^ twist(state[i], state[i + 1]);
        }
        for i in STATE_WORDS - LAG..STATE_WORDS - 1 {
            state[i] = state[i + LAG - STATE_WORDS] ^ twist(state[i], state[i + 1]);
        }
        state[STATE_WORDS - 1] = state[LAG - 1] ^ twist(state[STATE_WORDS - 1], state[0]);
        let mut block = *state;
        for word in &mut block {
            *word ^= *word >> 11;
            *word ^= *word << 7 & 0x9d2c_5680;
            *word ^= *word << 15 & 0xefc6_0000;
            *word ^= *word >> 18;
        }
        block
    }
}

/// Finds the row that a uniform number falls on, in constant time on average.
#[derive(Clone, Debug)]
struct Odds {
    cumulative: Vec<f64>,
    /// The first row that each of a power of two of equal slices of [0, 1) can fall on.
    guide: Vec<u32>,
}

impl Odds {
    fn new(weights: &[f64]) -> Result<Self> {
        let total: f64 = weights.iter().sum();
        let mut cumulative = zeroed(weights.len())?;
        let mut sum = 0.0;
        for (entry, weight) in cumulative.iter_mut().zip(weights) {
            sum += weight / total;
            *entry = sum;
        }
        cumulative.iter_mut().for_each(|entry| *entry /= sum);
        let mut guide = zeroed(weights.len().next_power_of_two())?;
        let (width, mut row) = (1.0 / guide.len() as f64, 0);
        for (slice, first) in guide.iter_mut().enumerate() {
            while cumulative[row] <= slice as f64 * width {
                row += 1;
            }
            *first = row as u32;
        }
        Ok(Self { cumulative, guide })
    }

    #[inline(always)]
    fn row(&self, uniform: f64) -> u32 {
        let mut row = self.guide[(uniform * self.guide.len() as f64) as usize] as usize;
        row += usize::from(self.cumulative[row] <= uniform);
        while self.cumulative[row] <= uniform {
            row += 1;
        }
        row as u32
    }
}

/// The units of one stratum.
#[derive(Clone, Debug)]
struct Urn {
    /// None if they are `0..len`.
    units: Option<Vec<u32>>,
    len: usize,
    draws: usize,
    odds: Option<Odds>,
}

impl Urn {
    fn draw(&self, job: &Job, twister: &mut Twister, mut visit: impl FnMut(&[u32])) -> Result<()> {
        let mask = self.len.next_power_of_two() as u32 - 1;
        let mut remaining = self.draws;
        while remaining > 0 {
            job.check()?;
            let mut drawn = crate::simd::dispatch!(job.simd(), _simd => twister.next_block());
            let mut len = 0;
            if let Some(odds) = &self.odds {
                len = STATE_WORDS / 2;
                for i in 0..len {
                    let bits =
                        i64::from(drawn[2 * i] >> 5) << 26 | i64::from(drawn[2 * i + 1] >> 6);
                    drawn[i] = odds.row(bits as f64 / (1u64 << 53) as f64);
                }
            } else {
                // Up to half the words are rejected, so a branch here would be a coin toss.
                for i in 0..STATE_WORDS {
                    let place = drawn[i] & mask;
                    drawn[len] = place;
                    len += usize::from((place as usize) < self.len);
                }
            }
            let drawn = &mut drawn[..len.min(remaining)];
            if let Some(units) = &self.units {
                drawn.iter_mut().for_each(|place| *place = units[*place as usize]);
            }
            visit(drawn);
            remaining -= drawn.len();
        }
        Ok(())
    }
}

/// Rows that are drawn together.
#[derive(Clone, Debug)]
struct Groups {
    of_row: Vec<u32>,
    /// The rows, one group after another.
    rows: Vec<u32>,
    /// Where each group starts in `rows`, and then their number.
    starts: Vec<u32>,
    weights: Option<Vec<f64>>,
}

impl Groups {
    fn new(of_row: &[u32], weights: Option<&[f64]>) -> Result<Self> {
        let of_row = collect(of_row.iter().copied())?;
        let weights = weights.map(|weights| collect(weights.iter().copied())).transpose()?;
        let count = of_row.iter().max().map_or(0, |&last| last as usize + 1);
        ensure!(count <= of_row.len(), "groups must be coded from 0, without gaps");
        let mut starts: Vec<u32> = zeroed(count + 1)?;
        of_row.iter().for_each(|&group| starts[group as usize] += 1);
        ensure!(!starts[..count].contains(&0), "groups must be coded from 0, without gaps");
        (0..count).for_each(|group| starts[group + 1] += starts[group]);
        let mut rows = zeroed(of_row.len())?;
        for (row, &group) in of_row.iter().enumerate().rev() {
            starts[group as usize] -= 1;
            rows[starts[group as usize] as usize] = row as u32;
        }
        Ok(Self { of_row, rows, starts, weights })
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn rows(&self, group: u32) -> &[u32] {
        &self.rows[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }

    fn has_weight(&self, group: u32) -> bool {
        let rows = self.rows(group);
        self.weights.as_ref().is_none_or(|all| rows.iter().any(|&row| all[row as usize] > 0.0))
    }
}

/// Rows that give each other's targets away. They are drawn like any others.
#[derive(Clone, Debug)]
struct Copies {
    /// Each row that copies an earlier one, with the first such row.
    pairs: Vec<[u32; 2]>,
    /// For each row, that first row or itself; if groups are drawn, the group of that.
    groups: Vec<u32>,
}

impl Copies {
    fn new(firsts: &[u32], n_rows: usize, groups: Option<&[u32]>) -> Result<Self> {
        let mut firsts = collect(firsts.iter().copied())?;
        let is_first = |first: &u32| firsts.get(*first as usize) == Some(first);
        ensure!(
            firsts.len() == n_rows && firsts.iter().all(is_first),
            "copies must hold, for each row, a row that stands for it and its copies"
        );
        let mut pairs = collect((0..n_rows).map(|row| [row as u32, firsts[row]]))?;
        pairs.retain(|[row, first]| row != first);
        if let Some(groups) = groups {
            firsts.iter_mut().for_each(|first| *first = groups[*first as usize]);
        }
        Ok(Self { pairs, groups: firsts })
    }
}

/// A bit for each row.
#[derive(Clone, Debug)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    /// Whether the set holds this row.
    #[inline(always)]
    pub fn holds(&self, row: u32) -> bool {
        self.0[row as usize / 64] >> (row % 64) & 1 == 1
    }

    #[inline(always)]
    fn add_if(&mut self, row: u32, condition: bool) {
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

/// What a [`Bootstrap`] draws from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Population<'a> {
    /// The number of rows.
    pub n_rows: usize,
    /// Rows are drawn in proportion to these. Groups that have any weight are equally likely, and
    /// their rows take their weights into the tree.
    pub weights: Option<&'a [f64]>,
    /// Each row's group, from 0. Groups are then drawn in place of rows.
    pub groups: Option<&'a [u32]>,
    /// The stratum, from 0, of each row, or of each group if there are groups.
    pub strata: Option<&'a [u32]>,
    /// The result of [`find_copies`](crate::find_copies).
    pub copies: Option<&'a [u32]>,
}

/// Draws with replacement.
#[derive(Clone, Debug)]
pub struct Bootstrap {
    n_rows: usize,
    usual_rows: usize,
    urns: Vec<Urn>,
    groups: Option<Groups>,
    copies: Option<Copies>,
}

impl Bootstrap {
    /// The most rows, and the most draws, that a tree can have.
    pub const LIMIT: usize = i32::MAX as usize;

    /// `draws` draws from `n_rows` rows, in proportion to `weights` if given.
    pub fn new(n_rows: usize, draws: usize, weights: Option<&[f64]>) -> Result<Self> {
        Self::from_population(Population { n_rows, weights, ..Population::default() }, &[draws])
    }

    /// So many `draws` from each stratum of `population`.
    pub fn from_population(population: Population, draws: &[usize]) -> Result<Self> {
        let (Population { n_rows, weights, groups, strata, copies }, limit) =
            (population, Self::LIMIT);
        ensure!((1..=limit).contains(&n_rows), "X must have 1 to {limit} rows, not {n_rows}");
        weights.map_or(Ok(()), |weights| check_weights(weights, n_rows))?;
        ensure!(groups.is_none_or(|groups| groups.len() == n_rows), "each row needs a group");
        let groups = groups.map(|groups| Groups::new(groups, weights)).transpose()?;
        let n_units = groups.as_ref().map_or(n_rows, Groups::len);
        let total: u128 = draws.iter().map(|&draws| draws as u128).sum();
        let usual_rows = total * n_rows as u128 / n_units as u128;
        ensure!(
            (1..=limit as u128).contains(&usual_rows),
            "max_samples must come to 1 to {limit} draws per tree, not {usual_rows}"
        );
        let urns = match (strata, &groups, draws) {
            (None, None, &[draws]) => {
                let odds = weights.map(Odds::new).transpose()?;
                vec![Urn { units: None, len: n_rows, draws, odds }]
            }
            _ => fill_urns(population, groups.as_ref(), n_units, draws)?,
        };
        let copies = copies.map(|all| Copies::new(all, n_rows, population.groups)).transpose()?;
        Ok(Self { n_rows, usual_rows: usual_rows as usize, urns, groups, copies })
    }

    /// The number of rows drawn from.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The rows that a tree draws, repeats included. With groups, it is an estimate.
    pub fn draws(&self) -> usize {
        self.usual_rows
    }

    /// A number for each row, shared by rows that must not score each other's levels: those of a
    /// group, and copies. None if every row stands alone.
    pub fn groups(&self) -> Option<&[u32]> {
        let drawn = self.groups.as_ref().map(|groups| &groups.of_row[..]);
        self.copies.as_ref().map(|copies| &copies.groups[..]).or(drawn)
    }

    /// What one draw of each row weighs in a tree, unless that is 1 for all.
    pub fn row_weights(&self) -> Option<&[f64]> {
        self.groups.as_ref()?.weights.as_deref()
    }

    /// Passes the rows of the tree with this seed to `visit` in draw order, a batch at a time.
    pub fn replay(&self, job: &Job, seed: u32, mut visit: impl FnMut(&[u32])) -> Result<()> {
        let mut twister = Twister::new(seed);
        self.urns.iter().try_for_each(|urn| {
            urn.draw(job, &mut twister, |units| match &self.groups {
                None => visit(units),
                Some(groups) => units.iter().for_each(|&group| visit(groups.rows(group))),
            })
        })
    }

    /// Sets `counts` to how often the tree with this seed draws each row.
    pub fn count(&self, job: &Job, seed: u32, counts: &mut [u32]) -> Result<()> {
        counts.fill(0);
        self.replay(job, seed, |rows| rows.iter().for_each(|&row| counts[row as usize] += 1))
    }

    /// The rows that the tree with this seed drew, and their copies. All others are out of bag.
    pub fn seen(&self, job: &Job, seed: u32) -> Result<RowSet> {
        let mut seen = RowSet(zeroed(self.n_rows.div_ceil(64))?);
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
        let tally = |_: &mut (), seeds: &[u32]| {
            let (mut rows, mut absences) =
                (with_capacity(self.n_rows)?, zeroed::<u32>(self.n_rows)?);
            for &seed in seeds {
                self.seen(job, seed)?.list_absent(0..self.n_rows, &mut rows);
                rows.iter().for_each(|&row| absences[row as usize] += 1);
            }
            Ok(absences)
        };
        let mut absences: Vec<u32> = zeroed(self.n_rows)?;
        for part in job.map(shares, || (), tally)? {
            absences.iter_mut().zip(part).for_each(|(sum, more)| *sum += more);
        }
        Ok(absences)
    }
}

fn fill_urns(
    Population { weights, strata, .. }: Population,
    groups: Option<&Groups>,
    n_units: usize,
    draws: &[usize],
) -> Result<Vec<Urn>> {
    ensure!(strata.is_none_or(|all| all.len() == n_units), "each row or group needs a stratum");
    let weights = weights.filter(|_| groups.is_none());
    let mut members = collect(draws.iter().map(|_| Vec::new()))?;
    for unit in 0..n_units {
        let stratum = strata.map_or(0, |strata| strata[unit] as usize);
        ensure!(stratum < draws.len(), "there is no number of draws for stratum {stratum}");
        if groups.is_none_or(|groups| groups.has_weight(unit as u32))
            && weights.is_none_or(|weights| weights[unit] > 0.0)
        {
            reserve(&mut members[stratum], 1)?;
            members[stratum].push(unit as u32);
        }
    }
    let urn = |(units, &draws): (Vec<u32>, &usize)| {
        ensure!(!units.is_empty(), "a stratum without rows or weight cannot be drawn from");
        let odds = weights
            .map(|weights| Odds::new(&collect(units.iter().map(|&row| weights[row as usize]))?));
        Ok(Urn { len: units.len(), units: Some(units), draws, odds: odds.transpose()? })
    };
    members.into_iter().zip(draws).filter(|&(_, &draws)| draws > 0).map(urn).collect()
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
