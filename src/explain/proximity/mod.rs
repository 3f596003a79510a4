//! Breiman's proximities: the share of the trees in which two rows *meet*, by reaching the same
//! leaf.
//!
//! A row's *profile* is the list of its leaves, one for each tree. Rows with the same profile have
//! the same proximities, so each profile is handled once. Its meetings are counted from lists of
//! the profiles in its small leaves, and from bit sets of those in its large ones.

mod bits;
mod meetings;
mod profiles;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use meetings::{MeetingCounter, RowsByLeaf};
use profiles::Profiles;

use crate::error::ensure;
use crate::memory::{FreeMemory, ensure_room, zeroed};
use crate::model::Forest;
use crate::{Job, Matrix, Result};

const BLOCK_ROWS: usize = 64;
const ENTRY_BYTES: usize = size_of::<u32>() + size_of::<f64>();
const RESULT: &str = "the proximities (top_k would limit them)";

/// A sparse matrix by rows: the share of trees in which two rows reach the same leaf.
#[derive(Clone, Debug, PartialEq)]
pub struct Proximity {
    /// Where each row starts in `indices` and `shares`, then where the last one ends.
    pub indptr: Vec<i64>,
    /// The rows that each row meets, in rising order.
    pub indices: Vec<u32>,
    /// How often it meets them.
    pub shares: Vec<f64>,
}

impl Forest {
    /// The proximity of each row of `x` to each of `y`, or of `x` itself. Progress counts rows.
    ///
    /// Each row keeps its `top_k` closest; among equals, those that come first.
    pub fn proximity(
        &self,
        job: &Job,
        x: &Matrix,
        y: Option<&Matrix>,
        top_k: usize,
    ) -> Result<Proximity> {
        let (n_trees, n_rows, n_others) = (self.trees().len(), x.n_rows(), y.unwrap_or(x).n_rows());
        ensure!(top_k > 0, "top_k must be at least 1");
        let most = i32::MAX as usize;
        ensure!(n_rows.max(n_others) <= most, "proximities take {most} rows and columns at most");
        let listed = n_rows + n_others + y.map_or(0, Matrix::n_rows);
        ensure_room::<u32>(listed.saturating_mul(n_trees), "the leaves of these rows")?;
        let profiles_of = |rows| Profiles::new(job, self.leaves(job, rows)?, n_trees);
        let (x, y) = (profiles_of(x)?, y.map(profiles_of).transpose()?);
        let others = RowsByLeaf::new(job, self, y.as_ref().unwrap_or(&x), top_k)?;
        fill(job, &x, &others, row_starts(job, &x, &others)?)
    }
}

/// [`Proximity::indptr`], unless the result would not fit in memory.
fn row_starts(job: &Job, x: &Profiles, others: &RowsByLeaf) -> Result<Vec<i64>> {
    let (room, mut lens) = (FreeMemory::default(), zeroed::<usize>(x.len())?);
    let mut measure = |len_of: &(dyn Fn(&mut MeetingCounter, &[u32]) -> Result<usize> + Sync)| {
        let total = AtomicUsize::new(0);
        let blocks = lens.chunks_mut(BLOCK_ROWS).zip((0..).step_by(BLOCK_ROWS));
        let measure_block = |counter: &mut Result<MeetingCounter>,
                             (lens, first): (&mut [usize], u32)| {
            let (counter, mut entries) = (counter.as_mut().map_err(|error| error.clone())?, 0);
            for (len, profile) in lens.iter_mut().zip(first..) {
                job.check()?;
                *len = len_of(counter, x.leaves(profile))?;
                entries += *len * x.rows.of(profile).len();
            }
            let so_far = total.fetch_add(entries, Relaxed) + entries;
            room.ensure(so_far.saturating_mul(ENTRY_BYTES), RESULT)
        };
        job.map(blocks, || MeetingCounter::new(others), measure_block)
    };
    // The lower bound is quick to find, so a result that is far too large is refused before any
    // counting.
    measure(&|_, leaves| Ok(others.fewest_kept(leaves)))?;
    measure(&|counter, leaves| counter.n_kept(job, leaves))?;
    let mut starts: Vec<i64> = zeroed(x.of_row.len() + 1)?;
    for (row, &profile) in x.of_row.iter().enumerate() {
        starts[row + 1] = starts[row] + lens[profile as usize] as i64;
    }
    Ok(starts)
}

/// Works out the first row of each profile, and copies it to the others.
fn fill(job: &Job, x: &Profiles, others: &RowsByLeaf, indptr: Vec<i64>) -> Result<Proximity> {
    let n_rows = x.of_row.len();
    let entries = |row: usize| indptr[row] as usize..indptr[row + 1] as usize;
    let first_alike = |row: usize| x.rows.of(x.of_row[row])[0] as usize;
    let len = indptr[n_rows] as usize;
    let (mut indices, mut shares) = (zeroed::<u32>(len)?, zeroed::<f64>(len)?);
    let mut rest = (indices.as_mut_slice(), shares.as_mut_slice());
    let blocks = (0..n_rows).step_by(BLOCK_ROWS).map(|first| {
        let rows = first..n_rows.min(first + BLOCK_ROWS);
        let len = (indptr[rows.end] - indptr[first]) as usize;
        let part = rest.0.split_off_mut(..len).zip(rest.1.split_off_mut(..len));
        (rows, part.expect("the rows' lengths add up"))
    });
    let scratch = || MeetingCounter::new(others);
    job.map(blocks, scratch, |counter, (rows, (indices, shares))| {
        let counter = counter.as_mut().map_err(|error| error.clone())?;
        let block_start = entries(rows.start).start;
        for row in rows.filter(|&row| first_alike(row) == row) {
            job.check()?;
            let kept = counter.closest_rows(job, x.leaves(x.of_row[row]))?;
            for (meeting, entry) in kept.iter().zip(entries(row)) {
                indices[entry - block_start] = meeting.index();
                shares[entry - block_start] = f64::from(meeting.trees()) / x.n_trees as f64;
            }
            job.advance(1);
        }
        Ok(())
    })?;
    for row in (0..n_rows).filter(|&row| first_alike(row) != row) {
        job.check()?;
        indices.copy_within(entries(first_alike(row)), entries(row).start);
        shares.copy_within(entries(first_alike(row)), entries(row).start);
        job.advance(1);
    }
    Ok(Proximity { indptr, indices, shares })
}
