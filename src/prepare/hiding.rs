//! How many of a category's levels to hide from the trees. See [`crate::encoding::Hiding`].
//!
//! Where another column can stand in for the category, as a temperature can for a batch, trees need
//! many hidden rows to learn its use, and lose little by them. Where none can, they need only a few
//! to learn the average over the levels, and each one costs them accuracy.

use super::levels::Column;
use crate::encoding::HiddenLevels;
use crate::hash::placed;
use crate::memory::zeroed;
use crate::{Job, Matrix, Result};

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

/// About this many rows are looked at for a stand-in.
const PROBED_ROWS: u64 = 1 << 14;
/// The most comparisons that are made in each column.
const COMPARISONS: usize = 512;
/// A stand-in wins this many standard errors more comparisons than it loses.
const STANDARD_ERRORS: f64 = 3.0;
/// In a good stand-in, wins exceed losses by this share of the comparisons.
const GOOD_LEAD: f64 = 0.4;
/// In a wider table, comparing every category with every column would be slow. Among so many
/// columns, a good stand-in is taken for granted.
const MOST_COMPARED_COLUMNS: usize = 128;

/// What to hide of each of `columns`. `rows` are those of `x` that have any weight.
pub(super) fn plan(
    job: &Job,
    (x, rows): (&Matrix, &[u32]),
    columns: &[Column],
    seed: u64,
) -> Result<Vec<Option<HiddenLevels>>> {
    let lot = |row: &u32| placed(*row as usize, seed);
    let limit = (u64::MAX / rows.len() as u64).saturating_mul(PROBED_ROWS);
    let mut probed: Vec<_> = rows.iter().copied().filter(|row| lot(row) <= limit).collect();
    probed.sort_by_cached_key(lot);
    let stand_ins = job.map(columns.iter(), || (), |(), column| stand_in(x, &probed, column))?;

    let for_size = LARGEST_SHARE * (SMALL_TABLE / rows.len() as f64).min(1.0).sqrt().sqrt();
    let for_number = (FEW_CATEGORIES / stand_ins.iter().sum::<f64>().max(FEW_CATEGORIES)).sqrt();
    let plan = |(): &mut (), (column, stand_in): (&Column, f64)| {
        let share = for_size * (stand_in * for_number).max(LEAST_PART);
        let mut met: Vec<bool> = zeroed(column.n_slots())?;
        let is_first = |row: &u32| !std::mem::replace(&mut met[column.slot(*row)], true);
        let mut spared: Vec<_> = rows.iter().copied().filter(is_first).collect();
        spared.sort_unstable();
        let hides = column.varies() && share * (rows.len() - spared.len()) as f64 >= FEWEST_HIDDEN;
        Ok(hides.then(|| HiddenLevels { share, seed: placed(column.source, !seed), spared }))
    };
    job.map(columns.iter().zip(stand_ins), || (), plan)
}

/// How well the best other column of `x` can stand in for a category, from 0 to 1.
///
/// This is a sign test on rows in random order. A column wins a comparison if a row's value lies
/// nearer to that of a row of its own level than to that of a row of another level.
fn stand_in(x: &Matrix, probed: &[u32], column: &Column) -> Result<f64> {
    if x.n_columns() > MOST_COMPARED_COLUMNS {
        return Ok(column.varies().into());
    }
    // The latest row of each level, plus 1, or 0 if it has had none.
    let mut latest: Vec<u32> = zeroed(column.n_slots())?;
    let triples = probed.windows(2).filter_map(|pair| {
        let (stranger, row, slot) = (pair[0], pair[1], column.slot(pair[1]));
        let mate = std::mem::replace(&mut latest[slot], row + 1).checked_sub(1)?;
        (column.slot(stranger) != slot).then_some([row, mate, stranger].map(|row| row as usize))
    });
    let triples: Vec<_> = triples.take(COMPARISONS).collect();
    let (mut values, mut best) = (Vec::new(), 0.0f64);
    for other in (0..x.n_columns()).filter(|&other| other != column.input) {
        values.clear();
        x.numbers(triples.iter().flatten().copied(), other, |_, value| values.push(value.nearest));
        let (mut wins, mut losses) = (0, 0);
        for &[row, mate, stranger] in values.as_chunks().0 {
            let (near, far) = (distance(row, mate), distance(row, stranger));
            wins += i32::from(near < far);
            losses += i32::from(near > far);
        }
        let lead = f64::from(wins - losses);
        if lead > STANDARD_ERRORS * f64::from(wins + losses).sqrt() {
            best = best.max(lead / triples.len() as f64 / GOOD_LEAD);
        }
        if best >= 1.0 {
            return Ok(1.0);
        }
    }
    Ok(best)
}

/// A missing value is like another missing value, and unlike any number.
fn distance(a: f64, b: f64) -> f64 {
    match (a.is_nan(), b.is_nan()) {
        (false, false) => (a - b).abs(),
        (true, true) => 0.0,
        _ => f64::INFINITY,
    }
}
