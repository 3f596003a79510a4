//! Starts threads, and keeps pools for a moment after their call in case another call follows.
//!
//! A forked child inherits the idle pools without their threads, and perhaps with their lock held.
//! It therefore forgets them, without dropping or touching anything, and starts a list of its own.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use rayon::ThreadPool;

use crate::memory::check_headroom;
use crate::{Error, Result};

/// How long a pool waits for another call. Starting it again takes a tiny part of this.
const IDLE_TIME: Duration = Duration::from_millis(500);
/// More than a thread's stack and local data take.
const THREAD_BYTES: usize = 4 << 20;

#[derive(Default)]
struct IdlePools {
    /// Each pool with the time at which it expires, the earliest first. All have the same number of
    /// threads.
    pools: Vec<(ThreadPool, Instant)>,
    /// Whether a thread is running [`end_idle_pools`].
    has_timer: bool,
}

/// Null until this process needs a list, and then a leaked box.
static IDLE_POOLS: AtomicPtr<Mutex<IdlePools>> = AtomicPtr::new(ptr::null_mut());

/// Calls `start`, which starts `count` threads, if there is memory for them.
pub(crate) fn start_threads<T, E: std::error::Error>(
    count: usize,
    start: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    // A new thread that finds no memory aborts the process.
    check_headroom::<u8>(count.saturating_mul(THREAD_BYTES))?;
    start().map_err(|error| Error::Exhausted(format!("could not start threads: {error}")))
}

/// An idle pool of so many threads, or else a new one.
pub(crate) fn take(threads: usize) -> Result<ThreadPool> {
    let idle = idle_pools().pools.pop_if(|(pool, _)| pool.current_num_threads() == threads);
    if let Some((pool, _)) = idle {
        return Ok(pool);
    }
    let builder = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("quickwood-{index}"));
    start_threads(threads, || builder.build())
}

/// Keeps `pool` for [`IDLE_TIME`], and ends the idle pools of other sizes at once.
pub(crate) fn give_back(pool: ThreadPool) {
    let mut idle = idle_pools();
    if !idle.has_timer {
        let timer = thread::Builder::new().name("quickwood-timer".into());
        idle.has_timer = start_threads(1, || timer.spawn(end_idle_pools)).is_ok();
    }
    if idle.has_timer {
        idle.pools.retain(|(other, _)| other.current_num_threads() == pool.current_num_threads());
        idle.pools.push((pool, Instant::now() + IDLE_TIME));
    }
}

/// Drops each idle pool when its time is up, and returns when none is left.
fn end_idle_pools() {
    loop {
        let (mut idle, now) = (idle_pools(), Instant::now());
        idle.pools.retain(|&(_, end)| end > now);
        let Some(&(_, next_end)) = idle.pools.first() else {
            idle.has_timer = false;
            return;
        };
        drop(idle);
        thread::sleep(next_end - now);
    }
}

fn idle_pools() -> MutexGuard<'static, IdlePools> {
    let mut list = IDLE_POOLS.load(Acquire);
    if list.is_null() {
        forget_at_fork();
        // A `OnceLock` would block for ever in a child that was forked while it was being set.
        let fresh = Box::into_raw(Box::default());
        list = IDLE_POOLS.compare_exchange(list, fresh, AcqRel, Acquire).err().unwrap_or(fresh);
    }
    // SAFETY: the pointer is not null, so it came from a box, and no such box is ever freed.
    unsafe { &*list }.lock().expect("nothing panics under the lock")
}

#[cfg(unix)]
fn forget_at_fork() {
    extern "C" fn forget() {
        IDLE_POOLS.swap(ptr::null_mut(), AcqRel);
    }
    // SAFETY: the handler only writes an atomic, which a child may do straight after a fork.
    // Registering it more than once does no harm.
    unsafe { libc::pthread_atfork(None, None, Some(forget)) };
}

#[cfg(not(unix))]
fn forget_at_fork() {}
