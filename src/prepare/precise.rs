//! Finds the columns that a cast to `f32` would damage, and gives each value an `f32` of its own.
//!
//! The cast *merges* two values if it gives them the same `f32`. Timestamps and large ids must not
//! be merged. But harmless merges are common, and must not count as damage: among a million uniform
//! `f64` values, three in a hundred share their `f32` with another. The same goes for one city's
//! latitudes, for probabilities close to 1, and for the rounding errors left in a difference.
//! docs/input-data.md states the exact rule.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::encoding::{Precision, Shift, Stairs, Step, Transform};
use crate::hash::placed;
use crate::matrix::{Dtype, Number};
use crate::memory::check_headroom;
use crate::model::Tree;
use crate::{Job, Matrix, Result};

/// The rows that are searched for merged values.
const SAMPLE_ROWS: usize = 4096;
/// Up to here, `f32` holds every integer.
const EXACT_INTEGERS: f32 = (1 << 24) as f32;
/// Values closer than this, relative to their size, differ by the rounding of arithmetic.
const NOISE: f64 = 1.0 / (1u64 << 44) as f64;
/// So do values closer than this relative to the column's spread, because a difference keeps the
/// rounding errors of the larger numbers that it came from.
const CANCELLATION: f64 = 1.0 / (1u64 << 32) as f64;
/// A sample that keeps this many values apart has all the resolution that trees can use.
const AMPLE_VALUES: usize = 1024;
/// Whole numbers from here are times or ids more often than amounts.
const LARGEST_AMOUNT: f32 = 1e9;
/// Columns read together, since rows are usually contiguous.
const TILE_COLUMNS: usize = 16;
const TILE_ROWS: usize = 256;

/// A step for each damaged column that is not among the sorted `categorical`.
pub(crate) fn learn(job: &Job, x: &Matrix, categorical: &[usize]) -> Result<Vec<Step>> {
    learn_knowing(job, x, categorical, false)
}

/// As [`learn`], which need not look for large values if the table [`is_modest`].
pub(crate) fn learn_knowing(
    job: &Job,
    x: &Matrix,
    categorical: &[usize],
    is_modest: bool,
) -> Result<Vec<Step>> {
    let suspect = |&column: &usize| {
        !matches!(x.dtype(column), Dtype::F32)
            && x.dtype(column).size() >= 4
            && categorical.binary_search(&column).is_err()
    };
    let n_rows = x.n_rows();
    let steps = if let Some(rows) = x.sparse() {
        if rows.originals.is_none() {
            return Ok(Vec::new());
        }
        let columns = rows.transposed_exactly()?;
        let stored = |column: usize| columns.starts[column]..columns.starts[column + 1];
        let tiles = (0..x.n_columns()).step_by(TILE_COLUMNS);
        job.map(tiles, MergeFinder::default, |finder, first| {
            let tile = (first..x.n_columns().min(first + TILE_COLUMNS)).filter(suspect);
            let examine = |column| {
                let (rows, values) = columns.line(column);
                let number = |place| columns.number_at(place);
                let places = stored(column).zip(rows);
                let sampled =
                    places.filter(|&(_, &row)| (row as usize).is_multiple_of(sample_step(n_rows)));
                let merges = finder.merges(rows.len(), sampled.map(|(place, _)| number(place)));
                let zero = (rows.len() < n_rows).then_some(0.0.into());
                let all = || stored(column).map(number).chain(zero).collect();
                step_for(job, column, rows.len(), has_large(values), merges, all).transpose()
            };
            tile.filter_map(examine).collect::<Result<Vec<_>>>()
        })?
    } else {
        let suspects: Vec<_> = (0..x.n_columns()).filter(suspect).collect();
        let runs = suspects.chunk_by(|a, b| a + 1 == *b);
        job.map(
            runs.flat_map(|run| run.chunks(TILE_COLUMNS)),
            MergeFinder::default,
            |finder, tile| {
                let are_large = match is_modest {
                    true => [false; TILE_COLUMNS],
                    false => large_columns(job, x, tile[0]..tile[0] + tile.len())?,
                };
                let examine = |(&column, is_large)| {
                    let numbers = |step| {
                        let mut numbers = Vec::with_capacity(n_rows.div_ceil(step));
                        x.numbers((0..n_rows).step_by(step), column, |_, value| {
                            numbers.push(value)
                        });
                        numbers
                    };
                    // Integers are judged by all their values, and only if some are large.
                    let merges = x.dtype(column) == Dtype::F64
                        && finder.merges(n_rows, numbers(sample_step(n_rows)).into_iter());
                    step_for(job, column, n_rows, is_large, merges, || numbers(1)).transpose()
                };
                tile.iter().zip(are_large).filter_map(examine).collect()
            },
        )?
    };
    Ok(steps.into_iter().flatten().collect())
}

fn sample_step(n_rows: usize) -> usize {
    n_rows.div_ceil(SAMPLE_ROWS).max(1)
}

/// Whether a dense table has no value that is infinite, or too large for `f32` to count up to it.
/// It is read once, in the order in which it is stored.
pub(crate) fn is_modest(job: &Job, x: &Matrix) -> Result<bool> {
    const PIECE: usize = 4096;
    const TASK_CELLS: usize = 1 << 20;
    if x.sparse().is_some() {
        return Ok(false);
    }
    let (n_rows, n_columns) = (x.n_rows(), x.n_columns());
    let width = if x.lies_by_rows() { n_columns.min(PIECE) } else { 1 };
    let height = PIECE / width;
    let task_rows = (TASK_CELLS / n_columns.max(1)).max(1).next_multiple_of(height);
    let examine = |(): &mut (), start: usize| {
        let (mut piece, end) = ([0.0; PIECE], n_rows.min(start + task_rows));
        for left in (0..n_columns).step_by(width) {
            job.check()?;
            let columns = left..n_columns.min(left + width);
            for top in (start..end).step_by(height) {
                let rows = top..end.min(top + height);
                let values = &mut piece[..rows.len() * columns.len()];
                x.read(rows, columns.clone(), values, [columns.len(), 1]);
                if has_large(values) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    };
    Ok(!job.map((0..n_rows).step_by(task_rows), || (), examine)?.contains(&false))
}

/// Whether any value lies where `f32` no longer holds every integer.
fn has_large(values: &[f32]) -> bool {
    // Without an early exit, the loop is vectorised.
    values.iter().fold(false, |found, value| found | (value.abs() >= EXACT_INTEGERS))
}

/// [`has_large`] for each of a few columns, as cast.
fn large_columns(
    job: &Job,
    x: &Matrix,
    columns: std::ops::Range<usize>,
) -> Result<[bool; TILE_COLUMNS]> {
    let (mut tile, mut found) = ([0.0; TILE_COLUMNS * TILE_ROWS], [false; TILE_COLUMNS]);
    for first in (0..x.n_rows()).step_by(TILE_ROWS) {
        job.check()?;
        let height = TILE_ROWS.min(x.n_rows() - first);
        x.read(first..first + height, columns.clone(), &mut tile, [1, height]);
        for (found, values) in found.iter_mut().zip(tile.chunks(height)).take(columns.len()) {
            *found |= has_large(values);
        }
    }
    Ok(found)
}

/// A hash table from an `f32` to the first value that was cast to it.
#[derive(Default)]
struct MergeFinder {
    /// Places in `kept`, from 1. Narrow and mostly 0, so that clearing and probing are quick.
    places: Vec<u16>,
    /// Those first values, and all that differ from theirs.
    kept: Vec<f64>,
}

impl MergeFinder {
    /// Whether the cast damages a sample of at most `len` values. The hash table counts merges
    /// cheaply, so only the few samples that have enough of them are sorted and examined.
    fn merges(&mut self, len: usize, sample: impl Iterator<Item = Number>) -> bool {
        let Self { places, kept } = self;
        let size = (16 * len.clamp(1, SAMPLE_ROWS)).next_power_of_two();
        places.clear();
        places.resize(size, 0);
        kept.clear();
        let mut merged = 0;
        for value in sample.map(|value| value.nearest).filter(|value| value.abs() > 0.0) {
            let cast = value as f32;
            let mut slot =
                (cast.to_bits().wrapping_mul(0x9e37_79b1) >> (32 - size.ilog2())) as usize;
            let first = loop {
                match usize::from(places[slot]).checked_sub(1).map(|place| kept[place]) {
                    Some(other) if other as f32 != cast => slot = (slot + 1) & (size - 1),
                    found => break found,
                }
            };
            if first != Some(value) {
                kept.push(value);
                merged += usize::from(first.is_some() || cast == 0.0);
            }
            if first.is_none() {
                places[slot] = kept.len() as u16;
            }
        }
        (merged > 2 || merged > 0 && 8 * merged >= kept.len()) && fractions_merge(kept)
    }
}

/// Whether the cast merges more of a sample of non-zero values than chance and rounding would.
fn fractions_merge(sample: &mut Vec<f64>) -> bool {
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup();
    let last = sample.len() - 1;
    let floor = (CANCELLATION * (sample[last - last / 4] - sample[last / 4])).min(0.5);
    sample.retain(|value| value.abs() > floor);
    sample.dedup_by(|high, low| *high - *low <= floor.max(NOISE * high.abs()));
    let merging = || sample.windows(2).filter(|pair| pair[0] as f32 == pair[1] as f32);
    let merged = merging().count() + usize::from(sample.iter().any(|&value| value as f32 == 0.0));
    let merged_units = merging().filter(|pair| pair[1] - pair[0] >= 1.0).count();
    let odds = if sample.len() - merged < AMPLE_VALUES { 8 } else { 2 };
    merged > 0 && odds * merged >= sample.len()
        || merged_units > 2 && 500 * merged_units > sample.len()
}

/// Whether the cast merges rising whole numbers, other than a few amounts that meet by chance.
fn integers_merge(values: &[Number]) -> bool {
    let (mut merged, mut near) = (0, 0);
    for pair in values.windows(2) {
        let [low, high] = [pair[0], pair[1]].map(|value| value.nearest as f32);
        if low == high && high.abs() >= LARGEST_AMOUNT {
            return true;
        }
        let steps = low.to_bits().abs_diff(high.to_bits());
        merged += usize::from(steps == 0);
        near += usize::from(high.abs() >= EXACT_INTEGERS && (1..=64).contains(&steps));
    }
    // Values that merge by chance are few, and come with many more pairs that only just stay apart.
    // So it is damage if over 1 in 100 values merge, or if there are fewer than 8 near misses for
    // each merge.
    100 * merged > values.len() || 8 * merged > near
}

/// The step that protects a column of `len` values, or None if the cast does it no harm.
///
/// `merges` is the verdict on a sample, and `is_large` that of [`has_large`] on the column. Only
/// if one of them gives cause is `all` called to read the whole column.
fn step_for(
    job: &Job,
    source: usize,
    len: usize,
    is_large: bool,
    merges: bool,
    all: impl FnOnce() -> Vec<Number>,
) -> Result<Option<Step>> {
    if !merges && !is_large {
        return Ok(None);
    }
    // The values, and at most as many cuts and heights.
    check_headroom::<[Number; 3]>(len)?;
    let mut values = all();
    values.retain(|value| value.nearest.is_finite());
    let cast = |value: &Number| value.nearest as f32;
    let overflows = values.iter().any(|value| cast(value).is_infinite());
    if !(merges || overflows || values.iter().all(|value| value.is_integer())) {
        return Ok(None);
    }
    let inexact = values.iter().any(|value| value.rest != 0);
    job.sort_by(&mut values, |a, b| a.nearest.total_cmp(&b.nearest).then(a.rest.cmp(&b.rest)))?;
    values.dedup();
    let collides = values.windows(2).any(|pair| cast(&pair[0]) == cast(&pair[1]))
        && (merges || integers_merge(&values));
    let underflows = values.iter().any(|value| cast(value) == 0.0 && value.nearest != 0.0);
    Ok((overflows || collides || underflows).then(|| Step {
        precision: if inexact { Precision::Integer } else { Precision::Double },
        ..Step::new(source, transform(&values))
    }))
}

/// A transform that keeps rising `values` apart, and as nearly in proportion as that allows:
/// random cuts and midpoints then fall as they would on the values themselves.
fn transform(values: &[Number]) -> Transform {
    let last = values.len() - 1;
    // Zero stays zero, which keeps sparse columns sparse.
    let centre = values.iter().position(|value| value.nearest == 0.0).unwrap_or(last / 2);
    let (low, high) = (values[last / 4], values[last - last / 4]);
    let spread = (high.nearest / 2.0 - low.nearest / 2.0) + f64::from(high.rest - low.rest) / 2.0;
    let unit = if spread > 0.0 { spread } else { high.nearest.abs() };
    let scale = libm::scalbn(1.0, -libm::ilogb(unit).clamp(-1000, 1000));
    let shift = Shift { origin: values[centre], scale };
    let mut heights: Vec<_> = values.iter().map(|&value| shift.apply(value)).collect();
    // A shift is enough if it leaves an unused `f32` between all neighbours, so that a threshold
    // can lie strictly between them.
    if heights.windows(2).all(|pair| pair[0].next_up() < pair[1]) {
        return Transform::Shift(shift);
    }
    for index in centre + 1..=last {
        heights[index] = heights[index].max(heights[index - 1].next_up());
    }
    for index in (0..centre).rev() {
        heights[index] = heights[index].min(heights[index + 1].next_down());
    }
    let cuts = values.windows(2).map(|pair| pair[0].towards(pair[1])).collect();
    let add = |hash, value: &Number| {
        placed(value.rest as u16 as usize, hash ^ (value.nearest + 0.0).to_bits())
    };
    Transform::Stairs(Stairs { cuts, heights, training_hash: values.iter().fold(0, add) }.into())
}

/// `steps` with only the cuts that `trees` use, which test one column for each step.
pub(crate) fn keep_used_cuts(job: &Job, steps: &[Step], trees: &[Arc<Tree>]) -> Result<Vec<Step>> {
    // The cut just above zero is always kept. Zero then stays zero, and a sparse column stays
    // sparse.
    let flags = |step: &Step| match &step.transform {
        Transform::Stairs(stairs) => stairs.heights.iter().map(|&h| (h == 0.0).into()).collect(),
        _ => Vec::new(),
    };
    let used: Vec<Vec<AtomicBool>> = steps.iter().map(flags).collect();
    let mark = |(): &mut (), tree: &Arc<Tree>| {
        for node in tree.plain_nodes().iter().filter(|node| !node.is_leaf()) {
            if let Transform::Stairs(stairs) = &steps[node.column as usize].transform {
                let left = stairs.heights.partition_point(|&height| height <= node.threshold);
                used[node.column as usize][left.saturating_sub(1)].store(true, Ordering::Relaxed);
            }
        }
        Ok(())
    };
    if used.iter().any(|flags| !flags.is_empty()) {
        job.map(trees.iter(), || (), mark)?;
    }
    let mut steps = steps.to_vec();
    for (step, used) in steps.iter_mut().zip(used) {
        if let Transform::Stairs(stairs) = &mut step.transform {
            let kept = stairs.edges().zip(used).filter(|(_, used)| used.load(Ordering::Relaxed));
            *stairs = stairs.with_cuts(kept.map(|(edge, _)| edge)).into();
        }
    }
    Ok(steps)
}
