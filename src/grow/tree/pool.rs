//! The buffers that growth needs, lent to whichever thread has a subtree to grow.

use std::sync::{Mutex, MutexGuard};

use fearless_simd::Simd;

use crate::Result;
use crate::grow::node::LabelScratch;
use crate::grow::search::Searcher;
use crate::strategy::Rule;

/// Buffers pass from thread to thread, so in time all would grow to the largest that are kept.
const MAX_POOLED_ROWS: usize = 1 << 19;

/// One thread's buffers.
pub(super) struct GrowScratch<S: Simd> {
    pub searcher: Searcher<S>,
    pub labeller: LabelScratch,
}

/// Buffers that no thread is using.
pub(in crate::grow) struct ScratchPool<S: Simd> {
    pub simd: S,
    rule: Rule,
    n_features: usize,
    idle: Mutex<Vec<Box<GrowScratch<S>>>>,
}

impl<S: Simd> ScratchPool<S> {
    pub fn new(simd: S, rule: Rule, n_features: usize) -> Self {
        Self { simd, rule, n_features, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<GrowScratch<S>>>> {
        self.idle.lock().expect("nothing runs under the lock")
    }

    pub(super) fn lend(&self) -> Result<Box<GrowScratch<S>>> {
        if let Some(scratch) = self.idle().pop() {
            return Ok(scratch);
        }
        let searcher = Searcher::new(self.simd, self.rule, self.n_features)?;
        Ok(Box::new(GrowScratch { searcher, labeller: LabelScratch::default() }))
    }

    /// Takes back buffers that have served a node of `rows` rows, or frees them if that is huge.
    pub(super) fn take_back(&self, scratch: Box<GrowScratch<S>>, rows: usize) {
        if rows <= MAX_POOLED_ROWS {
            self.idle().push(scratch);
        }
    }
}
