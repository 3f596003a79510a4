//! Finds the distinct values of a long column, and works with the codes that stand for them.
//!
//! Text and categories are read in this way, so that Python looks only at each distinct value and
//! all work on rows is spread over the threads. No result depends on the number of threads.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;

use crate::error::ensure;
use crate::memory::{collect, reserve, zeroed};
use crate::{Job, Matrix, Result};

/// The code of a row that has no value.
const MISSING: i32 = -1;
/// The rows of a task: enough to repay waking a thread.
const TASK_ROWS: usize = 1 << 14;

/// A column as its distinct values, and which of them each row has.
#[derive(Debug, PartialEq)]
pub struct Distinct<K> {
    /// Each value with the first row that has it, in the order of those rows.
    pub values: Vec<(K, usize)>,
    /// Each row's place in `values`, or -1 if it has no value.
    pub codes: Vec<i32>,
}

/// Gives values their codes, in the order in which they are first seen.
struct CodeBook<K> {
    code_of: HashMap<K, i32>,
    values: Vec<(K, usize)>,
}

impl<K: Copy + Hash + Eq> CodeBook<K> {
    fn new() -> Self {
        Self { code_of: HashMap::default(), values: Vec::new() }
    }

    #[inline(always)]
    fn code(&mut self, value: K, row: usize) -> Result<i32> {
        self.code_of.get(&value).copied().map_or_else(|| self.add(value, row), Ok)
    }

    #[inline(never)]
    fn add(&mut self, value: K, row: usize) -> Result<i32> {
        let code = self.values.len();
        ensure!(code < i32::MAX as usize, "a column has too many distinct values");
        reserve(&mut self.values, 1)?;
        self.code_of.try_reserve(1)?;
        self.values.push((value, row));
        self.code_of.insert(value, code as i32);
        Ok(code as i32)
    }
}

impl<K: Copy + Hash + Eq + Send + Sync> Distinct<K> {
    /// The column of `n_rows` rows of which `read` gives any short range.
    pub fn find<I: IntoIterator<Item = Option<K>>>(
        job: &Job,
        n_rows: usize,
        read: impl Fn(Range<usize>) -> I + Sync,
    ) -> Result<Self> {
        // Each thread numbers one part of the rows. More parts would only leave more to merge.
        let (mut codes, part_rows) =
            (zeroed(n_rows)?, n_rows.div_ceil(job.threads()).max(TASK_ROWS));
        let number = |(): &mut (), (part, codes): (usize, &mut [i32])| {
            let mut book = CodeBook::new();
            for (first, codes) in
                (part * part_rows..).step_by(TASK_ROWS).zip(codes.chunks_mut(TASK_ROWS))
            {
                job.check()?;
                let values = read(first..first + codes.len());
                for ((code, value), row) in codes.iter_mut().zip(values).zip(first..) {
                    *code = value.map_or(Ok(MISSING), |value| book.code(value, row))?;
                }
            }
            Ok(book)
        };
        let mut parts =
            job.map(codes.chunks_mut(part_rows).enumerate(), || (), number)?.into_iter();
        let mut whole = parts.next().unwrap_or_else(CodeBook::new);
        let parts: Vec<_> = parts.collect();

        // The later parts join the first in waves that double in size. Most of a wave's values are
        // known by then, and all threads can look those up. One thread adds the rest, in order.
        let mut new_codes: Vec<Vec<i32>> = Vec::new();
        while new_codes.len() < parts.len() {
            let wave = &parts[new_codes.len()..parts.len().min(2 * new_codes.len() + 1)];
            let look_up = |(): &mut (), part: &CodeBook<K>| {
                let known = |(value, _): &(K, usize)| whole.code_of.get(value).copied();
                collect(part.values.iter().map(|value| known(value).unwrap_or(MISSING)))
            };
            for (part, mut codes) in wave.iter().zip(job.map(wave.iter(), || (), look_up)?) {
                job.check()?;
                for (code, &(value, row)) in codes.iter_mut().zip(&part.values) {
                    if *code == MISSING {
                        *code = whole.code(value, row)?;
                    }
                }
                new_codes.push(codes);
            }
        }
        let renumber = |(): &mut (), (codes, new_codes): (&mut [i32], Vec<i32>)| {
            for code in codes {
                *code = new_codes.get(*code as usize).copied().unwrap_or(MISSING);
            }
            Ok(())
        };
        job.map(codes.chunks_mut(part_rows).skip(1).zip(new_codes), || (), renumber)?;
        Ok(Self { values: whole.values, codes })
    }
}

/// The distinct numbers in the first column of `x`. NaN is no value.
pub fn distinct_numbers(job: &Job, x: &Matrix) -> Result<Distinct<(u64, i16)>> {
    Distinct::find(job, x.n_rows(), |rows| {
        let mut keys = Vec::with_capacity(rows.len());
        x.numbers(rows, 0, |_, value| {
            keys.push((!value.nearest.is_nan()).then_some((value.nearest.to_bits(), value.rest)));
        });
        keys
    })
}

/// Calls `visit` with each of `rows` and its code, as a place among `len` in which -1 is the last.
#[inline(always)]
fn places(
    codes: &Matrix,
    rows: Range<usize>,
    len: usize,
    mut visit: impl FnMut(usize, usize),
) -> Result<()> {
    let mut are_valid = true;
    codes.numbers(rows, 0, |row, code| match code.nearest as i64 {
        -1 if len > 0 => visit(row, len - 1),
        code if (code as u64) < len as u64 => visit(row, code as usize),
        _ => are_valid = false,
    });
    ensure!(are_valid, "codes must be from -1 and below {len}");
    Ok(())
}

/// The entry of `table` for each of a column of `codes`. The last entry is that of -1.
pub fn look_up<T: bytemuck::Pod + Send + Sync>(
    job: &Job,
    table: &[T],
    codes: &Matrix,
) -> Result<Vec<T>> {
    let mut entries = zeroed(codes.n_rows())?;
    let fill = |(): &mut (), (task, entries): (usize, &mut [T])| {
        let first = task * TASK_ROWS;
        places(codes, first..first + entries.len(), table.len(), |row, place| {
            entries[row - first] = table[place];
        })
    };
    job.map(entries.chunks_mut(TASK_ROWS).enumerate(), || (), fill)?;
    Ok(entries)
}

/// How many rows of a column of `codes` have each code below `len`.
pub fn count_codes(job: &Job, codes: &Matrix, len: usize) -> Result<Vec<i64>> {
    // A part has far more rows than counts, since one thread adds up the counts of all.
    let (n_rows, slots) = (codes.n_rows(), len.saturating_add(1));
    let part_rows = n_rows.div_ceil(job.threads()).max(TASK_ROWS).max(slots.saturating_mul(4));
    let count = |(): &mut (), first: usize| {
        let mut counts: Vec<i64> = zeroed(slots)?;
        let rows = first..n_rows.min(first.saturating_add(part_rows));
        places(codes, rows, slots, |_, place| counts[place] += 1).map(|()| counts)
    };
    let mut totals: Vec<i64> = zeroed(len)?;
    for counts in job.map((0..n_rows).step_by(part_rows), || (), count)? {
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    Ok(totals)
}
