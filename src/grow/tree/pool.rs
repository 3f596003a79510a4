//! The buffers that growth needs, lent to whichever thread has a subtree to grow.

use std::sync::{Mutex, MutexGuard};

use fearless_simd::Simd;

use super::small::SmallScratch;
use crate::Result;
use crate::grow::node::LabelScratch;
use crate::grow::search::Searcher;
use crate::strategy::Rule;

/// Buffers pass from thread to thread, so in time all would grow to the largest that are kept.
const MAX_POOLED_ROWS: usize = 1 << 19;

/// One thread's buffers.
pub(super) struct ThreadScratch<S: Simd> {
    pub general: GrowScratch<S>,
    pub small: SmallScratch<S>,
}

/// Those for nodes of any size.
pub(super) struct GrowScratch<S: Simd> {
    pub searcher: Searcher<S>,
    pub labeller: LabelScratch,
}

/// Buffers that no thread is using.
pub(in crate::grow) struct ScratchPool<S: Simd> {
    pub simd: S,
    rule: Rule,
    n_features: usize,
    idle: Mutex<Vec<Box<ThreadScratch<S>>>>,
}

impl<S: Simd> ScratchPool<S> {
    pub fn new(simd: S, rule: Rule, n_features: usize) -> Self {
        Self { simd, rule, n_features, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<ThreadScratch<S>>>> {
        self.idle.lock().expect("nothing runs under the lock")
    }

    pub(super) fn lend(&self) -> Result<Box<ThreadScratch<S>>> {
        if let Some(scratch) = self.idle().pop() {
            return Ok(scratch);
        }
        let searcher = Searcher::new(self.simd, self.rule, self.n_features)?;
        let general = GrowScratch { searcher, labeller: LabelScratch::default() };
        Ok(Box::new(ThreadScratch { general, small: SmallScratch::new(self.simd) }))
    }

    /// Takes back buffers that have served a node of `rows` rows, or frees them if that is huge.
    pub(super) fn take_back(&self, scratch: Box<ThreadScratch<S>>, rows: usize) {
        if rows <= MAX_POOLED_ROWS {
            self.idle().push(scratch);
        }
    }
}
