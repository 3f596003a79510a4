//! Finds rows that are copies of each other, as a careless join or oversampling makes them.
//!
//! A copy leaks its row's target: to a tree for which the row seems out of bag, and to the target
//! encoding of its category. But where columns have few values, equal rows are ordinary, and new
//! rows will equal them too. So a *set* of rows that are equal in X and y counts as copies only if
//! chance is unlikely to have made it:
//!
//! ```text
//! n_rows * (product over the columns of the share of rows with that value) < CHANCE
//! ```
//!
//! The left side is how often the row would occur if each column were drawn independently. Columns
//! that depend on each other make equal rows far more often than that, without any copying. Two
//! signs show this: rows that are equal in X differ in y, or the sets have the uneven sizes of
//! random draws.
//!
//! A table is *narrow* if its columns have so few values that chance explains the X of most sets.

use std::cell::OnceCell;
use std::iter::zip;

use super::fingerprint::float_bits;
use crate::error::ensure;
use crate::hash::placed;
use crate::memory::{collect, reserve, zeroed};
use crate::sample::check_row_count;
use crate::{Job, Matrix, Result, Targets};

/// A row is unlikely if independent columns would make it fewer than this many times.
const CHANCE: f64 = 0.01;
/// A column is continuous if at least this share of the rows hold a value that no other does.
const CONTINUOUS: f64 = 0.25;
/// Among rows that share an unlikely X, copies never differ in y. If such rows differ more than
/// this share as often as unrelated rows would, the columns are taken to depend on each other.
const DEPENDENT: f64 = 0.1;
/// In a discrete table (see [`is_discrete`]), most distinct rows occur at least this often. In a
/// narrow table, twice is enough.
const OFTEN: usize = 5;
/// A discrete table that is not narrow must also have this many rows in its average set. Few joins
/// repeat a row so often.
const MEAN_REPEATS: usize = 10;
/// A set is a mode of the data, and not copies, only if it has at least this many rows.
const MODE_ROWS: usize = 10;
/// A mode must also stand out: at most this many sets, itself included, are half its size or more.
const MODES: usize = 5;
/// Values read at a time.
const TILE: usize = 1 << 15;

/// Rows that are equal in X and y.
#[derive(Clone, Copy)]
struct EqualRows<'a> {
    /// In rising order.
    rows: &'a [HashedRow],
    /// How many rows have this X, with any y.
    same_x: usize,
}

/// A row, with the hashes of its features and of its targets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HashedRow {
    x: u64,
    y: u64,
    row: u32,
}

/// See [`Dataset::find_copies`](super::Dataset::find_copies).
pub(super) fn find_copies(job: &Job, x: &Matrix, targets: Targets) -> Result<Option<Vec<u32>>> {
    let (n_rows, y) = (x.n_rows(), TargetTable::new(targets, x.n_rows())?);
    let compared = job.map(0..x.n_columns(), Vec::new, |values, column| {
        holds_ids(x, column, values).map(|ids| !ids)
    })?;
    let hashes = hash_rows(job, x, &compared)?;
    let hashed = |row: u32| HashedRow { x: hashes[row as usize], y: y.hash(row as usize), row };
    let mut suspects = collect(repeated(&hashes)?.into_iter().map(hashed))?;
    job.sort_by(&mut suspects, HashedRow::cmp)?;
    let mut sets = Vec::new();
    for same_x in suspects.chunk_by(|a, b| a.x == b.x) {
        for rows in same_x.chunk_by(|a, b| a.y == b.y).filter(|rows| rows.len() > 1) {
            reserve(&mut sets, 1)?;
            sets.push(EqualRows { rows, same_x: same_x.len() });
        }
    }
    let in_sets: usize = sets.iter().map(|set| set.rows.len()).sum();
    if in_sets >= MEAN_REPEATS * sets.len() && is_discrete(&sets, n_rows, OFTEN)? {
        return Ok(None);
    }
    let repeats_unevenly = is_discrete(&sets, n_rows, 2)?;
    let sets = without_modes(&sets, &y, n_rows)?;
    if sets.is_empty() {
        return Ok(None);
    }

    let by_columns = x.sparse().map(|rows| rows.transposed()).transpose()?;
    let x_logs = log_shares(job, n_rows, x.n_columns(), &sets, |column, cells| {
        let cell = |row: u32, value: f32| (u64::from(float_bits(value)), row);
        match &by_columns {
            _ if !compared[column] => {}
            Some(columns) => {
                let (rows, values) = columns.line(column);
                cells.extend(zip(rows, values).map(|(&row, &value)| cell(row, value)));
            }
            None => x.numbers(0..n_rows, column, |row, value| {
                cells.push(cell(row as u32, value.nearest as f32));
            }),
        }
    })?;
    let y_logs = log_shares(job, n_rows, y.width, &sets, |output, cells| {
        cells.extend((0..n_rows).map(|row| (y.bits(row, output), row as u32)));
    })?;

    let is_unlikely = |rows: usize, log_share: f64| rows as f64 * libm::exp(log_share) < CHANCE;
    // Where chance alone repeats X, a target that follows from X repeats with it.
    let narrow = 2 * x_logs.iter().filter(|&&log| is_unlikely(n_rows, log)).count() < sets.len();
    if narrow && repeats_unevenly {
        return Ok(None);
    }
    let (mut expected, mut differing) = (0.0, 0.0);
    for (set, (&x_log, y_log)) in zip(&sets, zip(&x_logs, &y_logs)) {
        if is_unlikely(n_rows, x_log) {
            expected += 1.0 - libm::exp(y_log * (set.same_x - 1) as f64);
            differing += f64::from(set.same_x > set.rows.len());
        }
    }
    // A town and its coordinates, say, are far likelier together than their shares suggest. The
    // chance of an equal X is then taken as it is found, and only an equal y can be unlikely.
    let dependent = differing > DEPENDENT * expected;
    let (mut firsts, mut found) = (collect(0..n_rows as u32)?, false);
    for (set, (x_log, y_log)) in zip(&sets, zip(x_logs, y_logs)) {
        if is_unlikely(n_rows, x_log + y_log) && (!dependent || is_unlikely(set.same_x, y_log)) {
            set.rows.iter().for_each(|copy| firsts[copy.row as usize] = set.rows[0].row);
            found = true;
        }
    }
    Ok(found.then_some(firsts))
}

/// Whether the table is *discrete*: its rows look like random draws from a short list, so that new
/// rows will repeat them too. Most distinct rows must occur at least `often` times.
///
/// Copying looks different. A join makes small sets, oversampling leaves most distinct rows single,
/// and repeating a whole table makes sets of one size. And if most sets have a target that no other
/// set has, they may be copied measurements, however large they are.
fn is_discrete(sets: &[EqualRows], n_rows: usize, often: usize) -> Result<bool> {
    let sizes = || sets.iter().map(|set| set.rows.len());
    let singles = n_rows - sizes().sum::<usize>();
    let distinct = sets.len() + singles;
    if 2 * sizes().filter(|&size| size >= often).count() <= distinct {
        return Ok(false);
    }
    let mean = n_rows as f64 / distinct as f64;
    let squares = singles as f64 + sizes().map(|size| size as f64 * size as f64).sum::<f64>();
    // Counts of independent draws have a variance of at least their mean.
    let uneven = squares / distinct as f64 - mean * mean >= mean / 2.0;
    let mut targets = collect(sets.iter().map(|set| set.rows[0].y))?;
    targets.sort_unstable();
    let own_targets = targets.chunk_by(|a, b| a == b).filter(|same| same.len() == 1).count();
    Ok(uneven && 2 * own_targets < sets.len())
}

/// The sets other than *modes*: the few rows that are far more frequent than the rest, such as that
/// of an idle account.
fn without_modes<'a>(
    sets: &[EqualRows<'a>],
    y: &TargetTable,
    n_rows: usize,
) -> Result<Vec<EqualRows<'a>>> {
    let mut kept = collect(sets.iter().copied())?;
    let mut sizes = collect(sets.iter().map(|set| set.rows.len()))?;
    sizes.sort_unstable();
    let runner_up = sizes.iter().nth_back(MODES).unwrap_or(&0);
    let is_large = |set: &EqualRows| set.rows.len() >= MODE_ROWS.max(2 * runner_up + 1);
    // Oversampling a tiny class also makes a few large sets, but then they are the whole class.
    let is_oversampled = |set: &EqualRows| {
        let class = set.rows[0].y;
        let large = sets.iter().filter(|set| is_large(set) && set.rows[0].y == class);
        let held: usize = large.map(|set| set.rows.len()).sum();
        y.targets.are_classes()
            && held > set.rows.len()
            && held == (0..n_rows).filter(|&row| y.hash(row) == class).count()
    };
    kept.retain(|set| !is_large(set) || is_oversampled(set));
    Ok(kept)
}

/// The targets, as a table.
struct TargetTable<'a> {
    targets: Targets<'a>,
    width: usize,
}

impl<'a> TargetTable<'a> {
    fn new(targets: Targets<'a>, n_rows: usize) -> Result<Self> {
        let len = targets.len();
        check_row_count(n_rows)?;
        ensure!(len > 0 && len.is_multiple_of(n_rows), "y must have each output of each row");
        Ok(Self { targets, width: len / n_rows })
    }

    fn bits(&self, row: usize, output: usize) -> u64 {
        self.targets.bits(row * self.width + output)
    }

    fn hash(&self, row: usize) -> u64 {
        hash_cells((0..self.width).map(|output| (output, self.bits(row, output))))
    }
}

/// Whether a column holds a different whole number in every row, as a column of ids does.
fn holds_ids(x: &Matrix, column: usize, values: &mut Vec<(u64, i16)>) -> Result<bool> {
    values.clear();
    // Most columns show within a few rows that they do not.
    let mut end = 4;
    while values.len() < x.n_rows() {
        let (rows, mut whole) = (values.len()..x.n_rows().min(end), true);
        reserve(values, rows.len())?;
        x.numbers(rows, column, |_, value| {
            whole &= value.is_integer();
            values.push(((value.nearest + 0.0).to_bits(), value.rest));
        });
        values.sort_unstable();
        if !whole || !values.is_sorted_by(|a, b| a < b) {
            return Ok(false);
        }
        end *= 8;
    }
    Ok(true)
}

/// A hash of a row's columns and values that is wide enough to stand for the row. Zero adds
/// nothing, so sparse rows need not visit it.
fn hash_cells(cells: impl Iterator<Item = (usize, u64)>) -> u64 {
    let term = |(column, bits)| placed(column, bits) * u64::from(bits != 0);
    cells.map(term).fold(0, u64::wrapping_add)
}

fn hash_rows(job: &Job, x: &Matrix, compared: &[bool]) -> Result<Vec<u64>> {
    let (mut hashes, width) = (zeroed::<u64>(x.n_rows())?, x.n_columns().max(1));
    let height = TILE.div_ceil(width);
    let cell =
        |column: usize, value| (column, u64::from(float_bits(value) * u32::from(compared[column])));
    job.map(hashes.chunks_mut(height).enumerate(), Vec::new, |tile, (block, hashes)| {
        let rows = block * height..block * height + hashes.len();
        if let Some(sparse) = x.sparse() {
            for (hash, (columns, values)) in zip(hashes, rows.map(|row| sparse.line(row))) {
                *hash = hash_cells(zip(columns, values).map(|(&at, &v)| cell(at as usize, v)));
            }
            return Ok(());
        }
        tile.resize(rows.len() * width, 0.0);
        x.read(rows, 0..x.n_columns(), tile, [width, 1]);
        for (hash, row) in zip(hashes, tile.chunks(width)) {
            *hash = hash_cells(zip(0..x.n_columns(), row).map(|(at, &value)| cell(at, value)));
        }
        Ok(())
    })?;
    Ok(hashes)
}

/// The rows that share their hash with another row, and a few false positives. A filter of two bits
/// a slot finds them, so that only they need sorting.
fn repeated(hashes: &[u64]) -> Result<Vec<u32>> {
    // Each slot is a bit that is set by its first hash, and a bit that is set by its second.
    let mut words: Vec<[u32; 2]> = zeroed(hashes.len().next_power_of_two())?;
    let mask = words.len() - 1;
    let slot = |hash: u64| ((hash >> 5) as usize & mask, 1u32 << (hash % 32));
    for (word, bit) in hashes.iter().copied().map(slot) {
        let [once, twice] = &mut words[word];
        *twice |= *once & bit;
        *once |= bit;
    }
    let mut rows = Vec::new();
    for (row, (word, bit)) in zip(0.., hashes.iter().copied().map(slot)) {
        if words[word][1] & bit != 0 {
            reserve(&mut rows, 1)?;
            rows.push(row);
        }
    }
    Ok(rows)
}

/// For each set, the sum over the columns of `ln(share of the rows that have the set's value)`.
/// That is the logarithm of the chance that independent columns make its row.
///
/// `read` lists a column's cells as their bits and their row, and may leave out zeros.
fn log_shares(
    job: &Job,
    n_rows: usize,
    n_columns: usize,
    sets: &[EqualRows],
    read: impl Fn(usize, &mut Vec<(u64, u32)>) + Sync,
) -> Result<Vec<f64>> {
    let mut set_of: Vec<Option<u32>> = collect(std::iter::repeat_n(None, n_rows))?;
    zip(0.., sets).for_each(|(index, set)| set_of[set.rows[0].row as usize] = Some(index));
    let share = |count: usize| count as f64 / n_rows as f64;
    // Every set starts from the share of zeros, and those with another value correct that.
    let measure = |cells: &mut Vec<(u64, u32)>, column: usize| {
        cells.clear();
        reserve(cells, n_rows)?;
        read(column, cells);
        cells.retain(|&(bits, _)| bits != 0);
        cells.sort_unstable_by_key(|&(bits, _)| bits);
        let values = || cells.chunk_by(|a, b| a.0 == b.0);
        let continuous = share(values().filter(|rows| rows.len() == 1).count()) >= CONTINUOUS;
        let zero = libm::log(share((n_rows - cells.len()).max(1)));
        let mut changes = Vec::new();
        for holders in values() {
            let (count, log) = (holders.len(), OnceCell::new());
            for set in holders.iter().filter_map(|&(_, row)| set_of[row as usize]) {
                // However often a measurement was copied, it is no likelier for that.
                let copied = count == sets[set as usize].rows.len();
                let count = if continuous && copied { 2 } else { count };
                reserve(&mut changes, 1)?;
                changes.push((set, log.get_or_init(|| libm::log(share(count))) - zero));
            }
        }
        Ok((zero, changes))
    };
    let (mut zeros, mut logs) = (0.0, zeroed::<f64>(sets.len())?);
    job.in_order(n_columns, Vec::new, measure, |_, (zero, changes)| {
        zeros += zero;
        changes.into_iter().for_each(|(set, change)| logs[set as usize] += change);
    })?;
    logs.iter_mut().for_each(|log| *log += zeros);
    Ok(logs)
}
