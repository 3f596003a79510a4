//! Samples without replacement. Saved models draw their rows again, so these draws must never change.
//!
//! What is drawn, a *unit*, is a row or a whole group of rows.

use super::RowSet;
use super::population::{Groups, Population};
use crate::Result;
use crate::error::ensure;
use crate::hash::{mix, placed};
use crate::memory::{collect, reserve};

/// An honest tree needs a unit in each half of a half.
const FEWEST_HONEST_UNITS: usize = 4;

/// A part of a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    /// The rows that choose a tree's cuts: all of them, unless it is honest.
    Cutting,
    /// The rows that an honest tree holds back, to fill its leaves with.
    Filling,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Subsample {
    /// Those that have any weight; None if they are `0..n_units`.
    units: Option<Vec<u32>>,
    n_units: usize,
    draws: usize,
    /// By row, if rows are not equally likely.
    odds: Option<Vec<f64>>,
    groups: Option<Groups>,
    is_honest: bool,
}

impl Subsample {
    /// Draws `draws` units. Single rows are drawn one after another in proportion to their weights.
    pub fn new(population: Population, draws: usize) -> Result<Self> {
        let odds = population.weights.filter(|_| population.groups.is_none());
        let odds = odds.map(|odds| collect(odds.iter().copied())).transpose()?;
        let sample = Self { draws, odds, is_honest: false, ..Self::of_halves(population)? };
        let most = sample.n_units;
        ensure!((1..=most).contains(&draws), "{draws} of {most} rows or groups cannot be drawn");
        Ok(sample)
    }

    /// Draws half of the units, all equally likely, and divides them between cutting and filling.
    /// Two seeds that differ only in their lowest bit draw the same half, but divide it differently.
    pub fn honest(population: Population) -> Result<Self> {
        let sample = Self::of_halves(population)?;
        ensure!(
            sample.n_units >= FEWEST_HONEST_UNITS,
            "honest trees need at least {FEWEST_HONEST_UNITS} rows or groups that have any weight"
        );
        Ok(sample)
    }

    fn of_halves(population: Population) -> Result<Self> {
        ensure!(population.strata.is_none(), "strata can only be drawn from with replacement");
        let groups = population.grouped()?;
        let all = groups.as_ref().map_or(population.n_rows, Groups::len);
        let mut units = population.weights.map(|_| collect(0..all as u32)).transpose()?;
        if let Some(units) = &mut units {
            units.retain(|&unit| population.has_weight(groups.as_ref(), unit));
        }
        let n_units = units.as_ref().map_or(all, Vec::len);
        Ok(Self { units, n_units, draws: n_units / 2, odds: None, groups, is_honest: true })
    }

    pub fn is_honest(&self) -> bool {
        self.is_honest
    }

    /// The rows that a tree draws. With groups, it is an estimate.
    pub fn usual_rows(&self) -> usize {
        self.groups()
            .map_or(self.draws, |rows| self.draws.saturating_mul(rows.len()) / self.n_units)
    }

    /// Each row's group, if whole groups are drawn.
    pub fn groups(&self) -> Option<&[u32]> {
        self.groups.as_ref().map(Groups::of_rows)
    }

    /// Passes the rows in a `part` of the sample of this seed to `visit`, a batch at a time.
    pub fn replay(&self, seed: u32, part: Part, mut visit: impl FnMut(&[u32])) -> Result<()> {
        let stream = mix((if self.is_honest { seed & !1 } else { seed }).into());
        let mut drawn = match &self.odds {
            None => choose(self.n_units, self.draws, stream)?.0,
            Some(odds) => self.choose_by_odds(odds, stream)?,
        };
        if self.is_honest && part != Part::Whole {
            let (_, cutting) = choose(drawn.len(), drawn.len() / 2, mix(!u64::from(seed)))?;
            let mut len = 0;
            for place in 0..drawn.len() {
                drawn[len] = drawn[place];
                len += usize::from(cutting.holds(place as u32) == (part == Part::Cutting));
            }
            drawn.truncate(len);
        } else if part == Part::Filling {
            drawn.clear();
        }
        if let Some(units) = &self.units {
            drawn.iter_mut().for_each(|place| *place = units[*place as usize]);
        }
        match &self.groups {
            None => visit(&drawn),
            Some(groups) => drawn.iter().for_each(|&group| visit(groups.rows(group))),
        }
        Ok(())
    }

    /// Each unit waits for an exponential time whose rate is its odds, and the first to arrive are
    /// drawn (Efraimidis and Spirakis, 2006). Returns their places among the units.
    fn choose_by_odds(&self, odds: &[f64], stream: u64) -> Result<Vec<u32>> {
        let wait = |(place, &row): (usize, &u32)| {
            let uniform = ((placed(place, stream) >> 11) + 1) as f64 / (1u64 << 53) as f64;
            ((libm::log(uniform).abs() / odds[row as usize]).to_bits(), place as u32)
        };
        let mut waits = collect(self.units.as_deref().unwrap_or(&[]).iter().enumerate().map(wait))?;
        waits.select_nth_unstable(self.draws - 1);
        waits[..self.draws].sort_unstable();
        collect(waits[..self.draws].iter().map(|&(_, place)| place))
    }
}

/// `count` distinct numbers below `limit`, as a list and as a set. Floyd's method takes one random
/// number for each.
fn choose(limit: usize, count: usize, stream: u64) -> Result<(Vec<u32>, RowSet)> {
    let (mut list, mut set) = (Vec::new(), RowSet::empty(limit)?);
    reserve(&mut list, count)?;
    list.extend((limit - count..limit).map(|last| {
        let tried = ((u128::from(placed(last, stream)) * (last as u128 + 1)) >> 64) as u32;
        let chosen = std::hint::select_unpredictable(set.holds(tried), last as u32, tried);
        set.add_if(chosen, true);
        chosen
    }));
    Ok((list, set))
}
