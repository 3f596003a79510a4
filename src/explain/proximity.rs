//! How often rows meet in a leaf.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::ensure;
use crate::memory::{Room, ensure_room, zeroed};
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

/// The rows in each leaf of one tree.
struct Members {
    starts: Vec<u32>,
    rows: Vec<u32>,
}

impl Members {
    fn new(n_nodes: usize, leaves: impl ExactSizeIterator<Item = u32> + Clone) -> Result<Self> {
        // Shifted by one, so that filling the leaves puts each start in its place.
        let (mut starts, mut rows) = (zeroed::<u32>(n_nodes + 2)?, zeroed::<u32>(leaves.len())?);
        leaves.clone().for_each(|leaf| starts[leaf as usize + 2] += 1);
        (1..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        for (leaf, row) in leaves.zip(0..) {
            let next = &mut starts[leaf as usize + 1];
            rows[*next as usize] = row;
            *next += 1;
        }
        Ok(Self { starts, rows })
    }

    #[inline]
    fn of(&self, leaf: u32) -> &[u32] {
        &self.rows[self.starts[leaf as usize] as usize..self.starts[leaf as usize + 1] as usize]
    }
}

/// Counts one row's meetings, in time that does not grow with the rows that it never meets.
struct Tally {
    counts: Vec<u32>,
    met: Vec<u32>,
    len: usize,
}

impl Tally {
    fn new(n_rows: usize) -> Result<Self> {
        Ok(Self { counts: zeroed(n_rows)?, met: zeroed(n_rows + 1)?, len: 0 })
    }

    /// Lists the rows that share any of `leaves`, and how many. Stops once it has found `enough`.
    fn count(&mut self, trees: &[Members], leaves: &[u32], enough: usize) -> (&mut [u32], &[u32]) {
        let (counts, met, mut len) = (&mut self.counts[..], &mut self.met[..], 0);
        met[..self.len].iter().for_each(|&row| counts[row as usize] = 0);
        for (members, &leaf) in trees.iter().zip(leaves) {
            for &row in members.of(leaf) {
                met[len] = row;
                len += usize::from(counts[row as usize] == 0);
                counts[row as usize] += 1;
            }
            if len >= enough {
                break;
            }
        }
        self.len = len;
        (&mut met[..len], counts)
    }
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
        ensure!(n_others <= i32::MAX as usize, "proximities take {} columns at most", i32::MAX);
        let listed = n_rows + n_others + y.map_or(0, Matrix::n_rows);
        ensure_room::<u32>(listed.saturating_mul(n_trees), "the leaves of these rows")?;
        let leaves = self.leaves(job, x)?;
        let trees = match y {
            Some(y) => self.members(job, &self.leaves(job, y)?)?,
            None => self.members(job, &leaves)?,
        };
        let blocks = || leaves.chunks(BLOCK_ROWS * n_trees);
        let new_tally = || Tally::new(n_others);

        // A row meets at least those in its largest leaf, which settles hopeless requests at once.
        let largest = |leaves: &[u32]| {
            let sizes = trees.iter().zip(leaves).map(|(members, &leaf)| members.of(leaf).len());
            sizes.max().unwrap_or(0).min(top_k)
        };
        let (room, total) = (Room::default(), AtomicUsize::new(0));
        let reserve = |entries: usize| {
            let so_far = total.fetch_add(entries, Relaxed) + entries;
            room.ensure(so_far.saturating_mul(ENTRY_BYTES), RESULT)
        };
        job.map(blocks(), || (), |_, block| reserve(block.chunks(n_trees).map(largest).sum()))?;
        total.store(0, Relaxed);
        let mut indptr: Vec<i64> = zeroed(n_rows + 1)?;
        job.map(
            blocks().zip(indptr[1..].chunks_mut(BLOCK_ROWS)),
            new_tally,
            |tally, (block, lens)| {
                let (tally, most) =
                    (tally.as_mut().map_err(|error| error.clone())?, top_k.min(n_others));
                for (leaves, len) in block.chunks(n_trees).zip(lens.iter_mut()) {
                    job.check()?;
                    *len = tally.count(&trees, leaves, most).0.len().min(most) as i64;
                }
                reserve(lens.iter().sum::<i64>() as usize)
            },
        )?;
        (1..indptr.len()).for_each(|row| indptr[row] += indptr[row - 1]);

        let len = total.into_inner();
        let (mut indices, mut shares) = (zeroed::<u32>(len)?, zeroed::<f64>(len)?);
        let mut rest = (indices.as_mut_slice(), shares.as_mut_slice());
        let parts = blocks().enumerate().map(|(index, block)| {
            let first = index * BLOCK_ROWS;
            let len = (indptr[first + block.len() / n_trees] - indptr[first]) as usize;
            let part = rest.0.split_off_mut(..len).zip(rest.1.split_off_mut(..len));
            (block, part.expect("the rows' lengths add up"))
        });
        job.map(parts, new_tally, |tally, (block, (indices, shares))| {
            let tally = tally.as_mut().map_err(|error| error.clone())?;
            let mut entries = indices.iter_mut().zip(shares);
            for leaves in block.chunks(n_trees) {
                job.check()?;
                let (mut met, counts) = tally.count(&trees, leaves, usize::MAX);
                if met.len() > top_k {
                    met = met
                        .select_nth_unstable_by_key(top_k, |&row| (!counts[row as usize], row))
                        .0;
                }
                met.sort_unstable();
                for (&row, (index, share)) in met.iter().zip(&mut entries) {
                    (*index, *share) = (row, f64::from(counts[row as usize]) / n_trees as f64);
                }
                job.advance(1);
            }
            Ok(())
        })?;
        Ok(Proximity { indptr, indices, shares })
    }

    /// Sorts rows into each tree's leaves, from a table of rows by trees.
    fn members(&self, job: &Job, leaves: &[u32]) -> Result<Vec<Members>> {
        let trees = self.trees();
        job.map(
            trees.iter().enumerate(),
            || (),
            |_, (index, tree)| {
                Members::new(tree.n_nodes(), leaves.chunks(trees.len()).map(|row| row[index]))
            },
        )
    }
}
