//! The buffers that growth needs, lent to whichever thread has a subtree to grow.

use std::sync::{Mutex, MutexGuard};

use fearless_simd::Simd;

use crate::Result;
use crate::grow::node::TallyScratch;
use crate::grow::search::Searcher;
use crate::model::Criterion;

/// Buffers pass from thread to thread, so in time all would grow to the largest that are kept.
const MAX_POOLED_ROWS: usize = 1 << 19;

/// One thread's buffers.
pub(super) struct Scratch<S: Simd> {
    pub searcher: Searcher<S>,
    pub tally: TallyScratch,
}

/// Buffers that no thread is using.
pub(in crate::grow) struct Spares<S: Simd> {
    pub simd: S,
    criterion: Criterion,
    n_features: usize,
    idle: Mutex<Vec<Box<Scratch<S>>>>,
}

impl<S: Simd> Spares<S> {
    pub fn new(simd: S, criterion: Criterion, n_features: usize) -> Self {
        Self { simd, criterion, n_features, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<Scratch<S>>>> {
        self.idle.lock().expect("nothing runs under the lock")
    }

    pub(super) fn lend(&self) -> Result<Box<Scratch<S>>> {
        if let Some(scratch) = self.idle().pop() {
            return Ok(scratch);
        }
        let searcher = Searcher::new(self.simd, self.criterion, self.n_features)?;
        Ok(Box::new(Scratch { searcher, tally: TallyScratch::default() }))
    }

    /// Takes back buffers that have served a node of `rows` rows, or frees them if that is huge.
    pub(super) fn take_back(&self, scratch: Box<Scratch<S>>, rows: usize) {
        if rows <= MAX_POOLED_ROWS {
            self.idle().push(scratch);
        }
    }
}
