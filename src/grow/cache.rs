//! Keeps a ranked table from one fit to the next.

use std::fmt;
use std::sync::{Mutex, MutexGuard};

use super::codes::Codes;
use super::{Params, Splitter, Training};
use crate::{Job, Result, fingerprint};

/// Everything that [`Codes`] depend on.
#[derive(Clone, PartialEq)]
struct Key {
    shape: [usize; 2],
    fingerprint: u64,
    splitter: Splitter,
    further_views: Vec<u32>,
    hideable: Vec<bool>,
}

/// The ranks of the latest table. A fit on any other table replaces them, so sharing one between
/// fits never changes a result.
#[derive(Default)]
pub struct RankCache(Mutex<Option<(Key, Codes)>>);

impl RankCache {
    pub(super) fn open(
        &self,
        job: &Job,
        training: &Training,
        params: &Params,
        hideable: &[bool],
    ) -> Result<Loan<'_>> {
        let key = Key {
            shape: [training.x.n_rows(), training.x.n_columns()],
            fingerprint: fingerprint(job, training.x, training.targets, &[])?,
            splitter: params.splitter,
            further_views: params.further_views.clone(),
            hideable: hideable.to_vec(),
        };
        Ok(Loan { cache: self, key })
    }
}

impl fmt::Debug for RankCache {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("RankCache")
    }
}

/// One fit's use of the cache.
pub(super) struct Loan<'a> {
    cache: &'a RankCache,
    key: Key,
}

impl Loan<'_> {
    pub fn take(&self) -> Option<Codes> {
        self.slot().take().filter(|(key, _)| *key == self.key).map(|(_, codes)| codes)
    }

    pub fn put(self, codes: Codes) {
        *self.slot() = Some((self.key.clone(), codes));
    }

    fn slot(&self) -> MutexGuard<'_, Option<(Key, Codes)>> {
        self.cache.0.lock().expect("nothing runs under the lock")
    }
}
