//! Bootstrap samples: rows drawn with replacement.
//!
//! The draws are those of NumPy's `RandomState(seed).randint`, or of `.choice` when rows are
//! weighted, so a tree gets the sample that scikit-learn would give it.
//!
//! What is drawn, a *unit*, is a row or a whole group of rows (the cluster bootstrap). In a
//! stratified bootstrap, the strata are drawn from one after another, each a fixed number of times.

use fearless_simd::prelude::*;

use super::ROW_LIMIT;
use super::population::{Groups, Population};
use super::twister::{STATE_WORDS, Twister};
use crate::error::ensure;
use crate::memory::{collect, reserve, zeroed};
use crate::simd::dispatch;
use crate::{Job, Result};

/// Turns a uniform number into a row drawn by weight, in constant time on average. This is the
/// guide table of Chen and Asau (1974). Unlike the alias method, it picks the same row as NumPy's
/// binary search of the cumulative weights.
#[derive(Clone, Debug, PartialEq)]
struct GuideTable {
    cumulative: Vec<f64>,
    /// [0, 1) is cut into equal slices, a power of two of them. For each slice, this is the first
    /// row that a number in it can pick.
    guide: Vec<u32>,
}

impl GuideTable {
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

/// The units of one stratum, and how often to draw from them.
#[derive(Clone, Debug, PartialEq)]
struct Urn {
    /// None if they are `0..len`.
    units: Option<Vec<u32>>,
    len: usize,
    draws: usize,
    by_weight: Option<GuideTable>,
}

impl Urn {
    fn draw(&self, job: &Job, twister: &mut Twister, mut visit: impl FnMut(&[u32])) -> Result<()> {
        let mut remaining = self.draws;
        while remaining > 0 {
            job.check()?;
            let mut drawn = dispatch!(job.simd(), _simd => twister.next_block());
            let len = if let Some(by_weight) = &self.by_weight {
                let len = STATE_WORDS / 2;
                for i in 0..len {
                    let bits =
                        i64::from(drawn[2 * i] >> 5) << 26 | i64::from(drawn[2 * i + 1] >> 6);
                    drawn[i] = by_weight.row(bits as f64 / (1u64 << 53) as f64);
                }
                len
            } else {
                dispatch!(job.simd(), simd => keep_below(simd, &mut drawn, self.len as u32))
            };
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

/// Turns random words into numbers below `limit`, moves those to the front and counts them.
///
/// As in NumPy, a word is masked to the bits that are needed, and rejected if it is still too large.
#[inline(always)]
fn keep_below<S: Simd>(simd: S, words: &mut [u32; STATE_WORDS], limit: u32) -> usize {
    let (mask, mut len) = (limit.next_power_of_two() - 1, 0);
    for start in (0..STATE_WORDS).step_by(S::u32s::LEN) {
        let numbers = S::u32s::from_slice(simd, &words[start..][..S::u32s::LEN]) & mask;
        let kept = numbers.simd_le(limit - 1);
        numbers.compress(kept).store_slice(&mut words[len..][..S::u32s::LEN]);
        len += kept.to_bitmask().count_ones() as usize;
    }
    len
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bootstrap {
    usual_rows: usize,
    urns: Vec<Urn>,
    groups: Option<Groups>,
}

impl Bootstrap {
    /// A bootstrap that draws `draws[s]` units from stratum `s` of `population`, whose weights have
    /// been checked.
    pub fn new(population: Population, draws: &[usize]) -> Result<Self> {
        let Population { n_rows, weights, strata, .. } = population;
        let groups = population.grouped()?;
        let n_units = groups.as_ref().map_or(n_rows, Groups::len);
        let total: u128 = draws.iter().map(|&draws| draws as u128).sum();
        let usual_rows = total * n_rows as u128 / n_units as u128;
        ensure!(
            (1..=ROW_LIMIT as u128).contains(&usual_rows),
            "max_samples must come to 1 to {ROW_LIMIT} draws per tree, not {usual_rows}"
        );
        let urns = match (strata, &groups, draws) {
            (None, None, &[draws]) => {
                let by_weight = weights.map(GuideTable::new).transpose()?;
                vec![Urn { units: None, len: n_rows, draws, by_weight }]
            }
            _ => fill_urns(population, groups.as_ref(), n_units, draws)?,
        };
        Ok(Self { usual_rows: usual_rows as usize, urns, groups })
    }

    /// The rows that a tree draws, repeats included. With groups, it is an estimate.
    pub fn usual_rows(&self) -> usize {
        self.usual_rows
    }

    /// Each row's group, if whole groups are drawn.
    pub fn groups(&self) -> Option<&[u32]> {
        self.groups.as_ref().map(Groups::of_rows)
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
}

/// An urn for each stratum that is drawn from. Units without any weight are left out.
fn fill_urns(
    population @ Population { weights, strata, .. }: Population,
    groups: Option<&Groups>,
    n_units: usize,
    draws: &[usize],
) -> Result<Vec<Urn>> {
    ensure!(strata.is_none_or(|all| all.len() == n_units), "each row or group needs a stratum");
    let mut members = collect(draws.iter().map(|_| Vec::new()))?;
    for unit in 0..n_units {
        let stratum = strata.map_or(0, |strata| strata[unit] as usize);
        ensure!(stratum < draws.len(), "there is no number of draws for stratum {stratum}");
        if population.has_weight(groups, unit as u32) {
            reserve(&mut members[stratum], 1)?;
            members[stratum].push(unit as u32);
        }
    }
    let weights = weights.filter(|_| groups.is_none());
    let urn = |(units, &draws): (Vec<u32>, &usize)| {
        ensure!(!units.is_empty(), "a stratum without rows or weight cannot be drawn from");
        let by_weight = weights.map(|weights| {
            GuideTable::new(&collect(units.iter().map(|&row| weights[row as usize]))?)
        });
        Ok(Urn { len: units.len(), units: Some(units), draws, by_weight: by_weight.transpose()? })
    };
    members.into_iter().zip(draws).filter(|&(_, &draws)| draws > 0).map(urn).collect()
}
