//! Grades how well other columns can stand in for a category, as a temperature can for a batch.
//!
//! A column is a *stand-in* if rows of the same level have closer values in it than rows of
//! different levels. A sign test decides that. Each comparison takes a row, a *mate* from its level
//! and a *stranger* from another, and is won if the row is nearer to its mate.

use super::blend::Blend;
use super::levels::CategoryColumn;
use crate::hash::placed;
use crate::memory::zeroed;
use crate::{Job, Matrix, Result};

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

/// How good a stand-in each of `columns` has, from 0 to 1. `rows` are those of `x` that count.
pub(super) fn grades(
    job: &Job,
    x: &Matrix,
    rows: &[u32],
    target: impl Fn(usize) -> f64,
    columns: &[CategoryColumn],
    seed: u64,
) -> Result<Vec<f64>> {
    if x.n_columns() > MOST_COMPARED_COLUMNS {
        return Ok(columns.iter().map(|column| column.varies().into()).collect());
    }
    let lot = |row: &u32| placed(*row as usize, seed);
    let limit = (u64::MAX / rows.len() as u64).saturating_mul(PROBED_ROWS);
    let mut probed: Vec<_> = rows.iter().copied().filter(|row| lot(row) <= limit).collect();
    probed.sort_by_cached_key(lot);
    let holds_numbers = |input: &usize| columns.iter().all(|column| column.input != *input);
    let numbers: Vec<_> = (0..x.n_columns()).filter(holds_numbers).collect();
    let blend = Blend::fit(x, &probed, &numbers, target);
    job.map(columns.iter(), || (), |(), column| grade(x, &probed, &blend, column))
}

/// The grade of the best other column of `x`, or of their `blend`. `probed` is in random order.
fn grade(x: &Matrix, probed: &[u32], blend: &Blend, column: &CategoryColumn) -> Result<f64> {
    // The latest row of each level, plus 1, or 0 if it has had none.
    let mut latest: Vec<u32> = zeroed(column.n_slots())?;
    let triples = probed.windows(2).filter_map(|pair| {
        let (stranger, row, slot) = (pair[0], pair[1], column.slot(pair[1]));
        let mate = std::mem::replace(&mut latest[slot], row + 1).checked_sub(1)?;
        (column.slot(stranger) != slot).then_some([row, mate, stranger].map(|row| row as usize))
    });
    let triples: Vec<_> = triples.take(COMPARISONS).collect();
    let (mut values, mut blended, mut best) = (Vec::new(), vec![0.0; 3 * triples.len()], 0.0f64);
    for other in (0..x.n_columns()).filter(|&other| other != column.input) {
        values.clear();
        x.numbers(triples.iter().flatten().copied(), other, |_, value| values.push(value.nearest));
        best = best.max(sign_test(&values));
        if best >= 1.0 {
            return Ok(1.0);
        }
        blend.add(other, &values, &mut blended);
    }
    Ok(best.max(sign_test(&blended)))
}

/// Grades `values`, which come in threes: a row's, one from its own level, and one from another.
/// A comparison is won if the row lies nearer to its own level.
fn sign_test(values: &[f64]) -> f64 {
    let (triples, mut wins, mut losses) = (values.as_chunks().0, 0, 0);
    for &[row, mate, stranger] in triples {
        let (near, far) = (distance(row, mate), distance(row, stranger));
        wins += i32::from(near < far);
        losses += i32::from(near > far);
    }
    let lead = f64::from(wins - losses);
    let is_real = lead > STANDARD_ERRORS * f64::from(wins + losses).sqrt();
    if is_real { (lead / triples.len() as f64 / GOOD_LEAD).min(1.0) } else { 0.0 }
}

/// A missing value is like another missing value, and unlike any number.
fn distance(a: f64, b: f64) -> f64 {
    match (a.is_nan(), b.is_nan()) {
        (false, false) => (a - b).abs(),
        (true, true) => 0.0,
        _ => f64::INFINITY,
    }
}
