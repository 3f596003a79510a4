//! The threads, instruction set, cancel flag and progress count of one call.
//!
//! All parallelism goes through [`Job`]. Rayon's global pool is never started, because a
//! forked child would inherit it without its threads.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;
use std::{panic, thread};

use rayon::ThreadPool;
use rayon::slice::ParallelSliceMut;

use crate::{Error, Result, SimdLevel, pool};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The context of one call. It has a pool to itself, so a short call never queues behind
/// a long one.
pub struct Job {
    threads: usize,
    simd: SimdLevel,
    pool: OnceLock<Result<ThreadPool>>,
    cancelled: AtomicBool,
    progress: AtomicUsize,
}

impl Job {
    /// A job on `threads` threads at the fastest SIMD level. With one thread, work stays on
    /// the calling thread.
    pub fn new(threads: usize) -> Self {
        Self::with_simd(threads, SimdLevel::default())
    }

    /// A job at a chosen SIMD level.
    pub fn with_simd(threads: usize, simd: SimdLevel) -> Self {
        Self {
            threads: threads.max(1),
            simd,
            pool: OnceLock::new(),
            cancelled: AtomicBool::new(false),
            progress: AtomicUsize::new(0),
        }
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The instruction set.
    pub fn simd(&self) -> SimdLevel {
        self.simd
    }

    /// Makes the work return [`Error::Cancelled`] soon.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Units of work finished so far: trees, when growing.
    pub fn progress(&self) -> usize {
        self.progress.load(Relaxed)
    }

    /// Runs `work` on another thread, while the calling thread calls `poll` twenty times a second.
    pub fn supervise<T: Send>(
        &self,
        work: impl FnOnce() -> Result<T> + Send,
        mut poll: impl FnMut(),
    ) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let work = move || drop(sender.send(work()));
        let mut wait = || loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) => poll(),
                outcome => break outcome,
            }
        };
        let outcome = if self.threads > 1 {
            self.pool()?.in_place_scope(|scope| {
                scope.spawn(|_| work());
                wait()
            })
        } else {
            // A pool's threads would outlive the call, and a caller who asks for one thread may be
            // about to fork. So this thread is joined before we return.
            thread::scope(|scope| {
                let builder = thread::Builder::new().name("quickwood-0".into());
                let worker = pool::start_threads(1, || builder.spawn_scoped(scope, work))?;
                let outcome = wait();
                worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
                Ok::<_, Error>(outcome)
            })?
        };
        outcome.expect("any panic of the work has been resumed")
    }

    pub(crate) fn advance(&self, units: usize) {
        self.progress.fetch_add(units, Relaxed);
    }

    /// Undoes [`Self::advance`] for work that has to be done again.
    pub(crate) fn take_back(&self, units: usize) {
        self.progress.fetch_sub(units, Relaxed);
    }

    /// Fails if the job was cancelled. Long loops call this at least every few milliseconds.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Runs `task` on every item and returns the results in order, or the earliest error.
    ///
    /// Each thread takes the next item when it is free, and keeps one `scratch` throughout.
    pub(crate) fn map<I, S, T: Send>(
        &self,
        items: impl Iterator<Item = I> + Send,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.map_few(self.threads, items, scratch, task)
    }

    /// [`Self::map`] with at most `limit` tasks at a time, for tasks that hold much memory.
    pub(crate) fn map_few<I, S, T: Send>(
        &self,
        limit: usize,
        items: impl Iterator<Item = I> + Send,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let workers = items.size_hint().1.map_or(limit, |most| most.min(limit));
        let queue = Mutex::new(Some(items.enumerate()));
        let finished = Mutex::new(Vec::new());
        let lock_queue = || queue.lock().expect("no task runs under the lock");
        let next = || lock_queue().as_mut()?.next();
        let work = || {
            let (mut state, mut results) = (None, Vec::new());
            while let Some((index, item)) = next() {
                let state = state.get_or_insert_with(&scratch);
                let result = self.check().and_then(|()| task(state, item));
                if result.is_err() {
                    *lock_queue() = None;
                }
                results.push((index, result));
            }
            finished.lock().expect("no task runs under the lock").append(&mut results);
        };
        if workers > 1 {
            self.pool()?.scope(|scope| {
                (1..workers).for_each(|_| scope.spawn(|_| work()));
                work();
            });
        } else {
            work();
        }
        // Items were taken in order, so no index is missing. A sort would be compiled for each caller.
        let results = finished.into_inner().expect("no task runs under the lock");
        let mut ordered: Vec<_> = results.iter().map(|_| None).collect();
        results.into_iter().for_each(|(index, result)| ordered[index] = Some(result));
        ordered.into_iter().flatten().collect()
    }

    /// Runs `task` on each index below `count`, and hands the results to `collect` in order.
    ///
    /// A result is held only until all earlier ones are collected, so few are in memory at once.
    /// The fixed order makes sums of floats the same on any number of threads.
    pub(crate) fn in_order<S, T: Send>(
        &self,
        count: usize,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, usize) -> Result<T> + Sync,
        collect: impl FnMut(usize, T) + Send,
    ) -> Result<()> {
        // However long one task takes, the others run no further ahead than this.
        let wave = 64 * self.threads;
        let line = Mutex::new((0, BTreeMap::new(), collect));
        for first in (0..count).step_by(wave) {
            self.map(first..count.min(first + wave), &scratch, |state, index| {
                let result = task(state, index)?;
                let (next, waiting, collect) = &mut *line.lock().expect("collecting cannot fail");
                waiting.insert(index, result);
                while let Some(result) = waiting.remove(next) {
                    collect(*next, result);
                    *next += 1;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Runs both closures, at the same time if a thread is free.
    pub(crate) fn join<A: Send, B: Send>(
        &self,
        a: impl FnOnce() -> Result<A> + Send,
        b: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        let (a, b) = if self.threads > 1 { self.pool()?.join(a, b) } else { (a(), b()) };
        Ok((a?, b?))
    }

    /// Sorts `items`, on all threads if there are many. Equal items may end up in any order.
    pub(crate) fn sort_by<T: Send>(
        &self,
        items: &mut [T],
        compare: impl Fn(&T, &T) -> Ordering + Sync,
    ) -> Result<()> {
        const FEW_ITEMS: usize = 1 << 15;
        if self.threads > 1 && items.len() > FEW_ITEMS {
            self.pool()?.install(|| items.par_sort_unstable_by(&compare));
        } else {
            items.sort_unstable_by(compare);
        }
        Ok(())
    }

    fn pool(&self) -> Result<&ThreadPool> {
        self.pool.get_or_init(|| pool::take(self.threads)).as_ref().map_err(Error::clone)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(Ok(pool)) = self.pool.take() {
            pool::give_back(pool);
        }
    }
}
