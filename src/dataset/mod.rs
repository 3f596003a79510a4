//! A training table, and what is found out about it once for any number of fits and targets.

mod copies;
mod fingerprint;
mod ranks;

use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use fingerprint::hash_features;
pub use ranks::RankCache;
use ranks::RankedTables;

use crate::encoding::Step;
use crate::grow::ColumnRanks;
use crate::hash::mix;
use crate::matrix::Snapshot;
use crate::prepare::precise;
use crate::{Job, Matrix, Result, Targets};

/// For each row, the first row that it is a copy of.
type FirstCopies = Arc<Vec<u32>>;

/// A cache of one entry: the latest answer to a question, with the key that it depended on.
struct LatestAnswer<K, V>(Mutex<Option<(K, V)>>);

impl<K, V> Default for LatestAnswer<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K, V> LatestAnswer<K, V> {
    fn slot(&self) -> MutexGuard<'_, Option<(K, V)>> {
        self.0.lock().expect("nothing runs under the lock")
    }
}

impl<K: PartialEq, V: Clone> LatestAnswer<K, V> {
    /// The kept answer if it was for this `key`, or else a new one.
    fn get(&self, key: K, answer: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some((_, kept)) = self.slot().as_ref().filter(|(known, _)| *known == key) {
            return Ok(kept.clone());
        }
        let found = answer()?;
        *self.slot() = Some((key, found.clone()));
        Ok(found)
    }
}

/// What a [`Dataset`] has found out. It borrows nothing, so it can be kept between calls.
#[derive(Default)]
pub struct Findings {
    snapshot: LatestAnswer<(), Snapshot>,
    /// Keyed by the columns that keep their precision.
    features_hash: LatestAnswer<Vec<usize>, u64>,
    /// Keyed by the columns that hold categories.
    precise_steps: LatestAnswer<Vec<usize>, Vec<Step>>,
    /// Keyed by whether y holds classes, its length and its hash.
    copies: LatestAnswer<(bool, usize, u64), Option<FirstCopies>>,
    tables: Arc<RankedTables>,
    /// Empty, or the ranks of each column, which other tables may have found already.
    columns: Vec<Arc<ColumnRanks>>,
}

impl Findings {
    /// Those of a new table that shares the ranks of its `columns` with others.
    pub fn sharing(columns: Vec<Arc<ColumnRanks>>) -> Self {
        Self { columns, ..Self::default() }
    }
}

/// The features that forests are fitted on. Fits that share one rank its columns only once.
///
/// The values are borrowed, so another thread could write to them. The dataset therefore takes a
/// checksum before its first fit, and a fit fails if the values no longer match it.
#[derive(Clone)]
pub struct Dataset<'a> {
    x: Matrix<'a>,
    findings: Arc<Findings>,
}

impl<'a> Dataset<'a> {
    /// A table about which nothing is known yet.
    pub fn new(x: Matrix<'a>) -> Self {
        Self { x, findings: Arc::default() }
    }

    /// The dataset that had these `findings`, with its table borrowed afresh as `x`.
    pub fn resume(x: Matrix<'a>, findings: Arc<Findings>) -> Result<Self> {
        if let Some(((), snapshot)) = *findings.snapshot.slot() {
            snapshot.glance(&x)?;
        }
        Ok(Self { x, findings })
    }

    /// The features. NaN is a missing value.
    pub fn x(&self) -> &Matrix<'a> {
        &self.x
    }

    /// A snapshot of the table, taken the first time that this was called.
    pub(crate) fn watch(&self, job: &Job) -> Result<Snapshot> {
        self.findings.snapshot.get((), || Snapshot::new(job, &self.x))
    }

    /// A hash that recognises this table and `y` again. Features count as cast to `f32`, but
    /// exactly in the `precise` columns.
    pub fn fingerprint(&self, job: &Job, y: Targets, precise: &[usize]) -> Result<u64> {
        Ok(self.features_hash(job, precise)? ^ mix(y.hash()))
    }

    fn features_hash(&self, job: &Job, precise: &[usize]) -> Result<u64> {
        self.findings.features_hash.get(precise.to_vec(), || hash_features(job, &self.x, precise))
    }

    /// For each row, the first row that it is a copy of, or else the row itself. None if the table
    /// has no copies.
    ///
    /// Features count as cast to `f32`. Columns of row ids are ignored, since copies often get
    /// their own.
    pub fn find_copies(&self, job: &Job, y: Targets) -> Result<Option<FirstCopies>> {
        let find = || Ok(copies::find_copies(job, &self.x, y)?.map(Arc::new));
        self.findings.copies.get((y.are_classes(), y.len(), y.hash()), find)
    }

    /// A step for each column that a cast to `f32` would damage, other than the `categorical` ones.
    pub(crate) fn precise_steps(&self, job: &Job, categorical: &[usize]) -> Result<Vec<Step>> {
        let learn = || precise::learn(job, &self.x, categorical);
        self.findings.precise_steps.get(categorical.to_vec(), learn)
    }
}
