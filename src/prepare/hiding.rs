//! Which rows of a category to hide from the trees. See [`crate::encoding::Hiding`].
//!
//! A *stand-in* is another column that carries a category's information, as a temperature may for a
//! batch. Where there is one, trees need many hidden rows to learn to use it, and lose little by
//! them. Where there is none, they need only a few to learn the average over the levels, and each
//! one costs them accuracy.

use super::levels::CategoryColumn;
use crate::encoding::HiddenLevels;
use crate::hash::{mix, placed};
use crate::memory::{collect, zeroed};
use crate::{Job, Result};

/// The share that is hidden given a good stand-in, in a table of up to `SMALL_TABLE` rows.
const LARGEST_SHARE: f64 = 0.4;
/// Beyond this many rows, the share halves each time that the table grows sixteenfold.
const SMALL_TABLE: f64 = 300.0;
/// The part of that share which is hidden even if the category has no stand-in.
const LEAST_PART: f64 = 1.0 / 6.0;
/// If more categories than this have stand-ins, their costs add up, and each is hidden less.
const FEW_CATEGORIES: f64 = 3.0;
/// Fewer hidden rows than this would teach a tree nothing, so none are hidden.
const FEWEST_HIDDEN: f64 = 16.0;
/// A target that so few levels decide is a lookup table, even if the category has a stand-in.
const LOOKUP_LEVELS: usize = 10;
/// A level of at most this many rows is rare.
const RARE_LEVEL: f64 = 10.0;
/// The highest chance that a row is hidden, so that most trees still learn its level.
const HIGHEST_CHANCE: f64 = 0.5;

/// What to hide of each of `columns`, given the grades of their `stand_ins`. `rows` are those of
/// the table's `n_rows` that have any weight, and `target` gives a row's target as one number.
pub(super) fn plan(
    job: &Job,
    n_rows: usize,
    rows: &[u32],
    columns: &[CategoryColumn],
    stand_ins: &[f64],
    target: impl Fn(usize) -> f64 + Sync,
    seed: u64,
) -> Result<Vec<Option<HiddenLevels>>> {
    let for_size = LARGEST_SHARE * (SMALL_TABLE / rows.len() as f64).min(1.0).sqrt().sqrt();
    let for_number = (FEW_CATEGORIES / stand_ins.iter().sum::<f64>().max(FEW_CATEGORIES)).sqrt();
    let plan = |(): &mut (), (column, stand_in): (&CategoryColumn, &f64)| {
        let share = for_size * (stand_in * for_number).max(LEAST_PART);
        // No tree can lean on a level of one row, so only the further rows of a level count here.
        let repeats = rows.len() - column.n_levels();
        if !column.varies() || share * (repeats as f64) < FEWEST_HIDDEN {
            return Ok(None);
        }
        // Here the level alone decides the target. Users try a forest on such lookup tables and
        // expect exact answers, which hidden rows would blur.
        if (*stand_in == 0.0 || column.n_levels() <= LOOKUP_LEVELS)
            && decides(column, rows, &target)?
        {
            return Ok(None);
        }
        let chances = chances(column, rows, share)?;
        let seeds = [placed(column.source, !seed), mix(seed)];
        HiddenLevels::draw(n_rows, seeds, |row| chances[column.slot(row as u32)]).map(Some)
    };
    job.map(columns.iter().zip(stand_ins), || (), plan)
}

/// Whether the level decides the target: within each level, all rows have the same one.
fn decides(column: &CategoryColumn, rows: &[u32], target: impl Fn(usize) -> f64) -> Result<bool> {
    let mut by_slot = collect(std::iter::repeat_n(None, column.n_slots()))?;
    Ok(rows.iter().all(|&row| {
        let own = target(row as usize);
        *by_slot[column.slot(row)].get_or_insert(own) == own
    }))
}

/// The chance that a row is hidden, for each slot of `column`. At most `share` of `rows` are.
///
/// Hidden rows must look like those of a new level. Where most levels are rare, new ones turn up
/// all the time and are like the rare ones: a new referrer is not like "direct". So each level up
/// to the median size gives the same number of hidden rows, and a larger one gives far fewer.
/// Elsewhere a new level is a change in the data, and any row is as good an example as another.
fn chances(column: &CategoryColumn, rows: &[u32], share: f64) -> Result<Vec<f64>> {
    let mut by_slot: Vec<f64> = zeroed(column.n_slots())?;
    rows.iter().for_each(|&row| by_slot[column.slot(row)] += 1.0);
    let mut sizes: Vec<_> = by_slot.iter().copied().filter(|&size| size > 0.0).collect();
    sizes.sort_unstable_by(f64::total_cmp);
    let median = sizes[sizes.len() / 2];
    if median > RARE_LEVEL {
        by_slot.fill(share);
        return Ok(by_slot);
    }
    let part = |size: f64| (median * median / (size * size)).min(1.0);
    let quota = share * rows.len() as f64 / sizes.into_iter().map(part).sum::<f64>();
    for slot in by_slot.iter_mut().filter(|size| **size > 0.0) {
        *slot = (quota * part(*slot) / *slot).min(HIGHEST_CHANCE);
    }
    Ok(by_slot)
}
