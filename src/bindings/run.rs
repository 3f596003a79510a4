//! The only place that releases the GIL: it picks a call's threads and watches for Ctrl-C.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, io};

use pyo3::prelude::*;

use crate::error::ensure;
use crate::{Job, Result, SimdLevel};

/// Work that takes fewer nanoseconds than waking a thread, or winning the GIL back, is worth.
const BRIEF: usize = 100_000;
/// Work that ends before anyone would wait on Ctrl-C, even if its estimate is far too low.
const SHORT: usize = 10_000_000;
/// More threads than this only exhaust the system, unless it has as many cores.
const THREAD_LIMIT: usize = 256;

/// How to run one call.
pub(super) struct Call<'py> {
    /// Roughly how long the work takes one thread, in nanoseconds.
    pub work: usize,
    /// As scikit-learn spells it.
    pub n_jobs: Option<isize>,
    /// Called with the units of work done so far.
    pub progress: Option<Bound<'py, PyAny>>,
}

impl Call<'_> {
    pub fn new(work: usize, n_jobs: Option<isize>) -> Self {
        Self { work, n_jobs, progress: None }
    }

    /// Runs `task`. An exception from a signal handler or from `progress` cancels it.
    pub fn run<T: Send>(
        self,
        py: Python<'_>,
        task: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let brief = self.work < BRIEF;
        // An invalid `n_jobs` is an error however small the work is.
        let threads = if brief && self.n_jobs != Some(0) { 1 } else { thread_count(self.n_jobs)? };
        let job = Job::with_simd(threads, simd()?);
        let progress = self.progress.map(Bound::unbind);
        let report = |py: Python<'_>| match &progress {
            Some(progress) => progress.call1(py, (job.progress(),)).map(drop),
            None => Ok(()),
        };
        let result = if brief {
            task(&job)
        } else if self.work < SHORT {
            py.detach(|| task(&job))
        } else {
            let mut outcome = Ok(());
            let poll = || {
                if outcome.is_ok() {
                    outcome = Python::attach(|py| py.check_signals().and_then(|()| report(py)));
                }
                if outcome.is_err() {
                    job.cancel();
                }
            };
            let result = py.detach(|| job.supervise(|| task(&job), poll));
            outcome?;
            result
        }?;
        report(py)?;
        Ok(result)
    }
}

/// Reads or writes a file, and names it in any `OSError`.
pub(super) fn file_call<T: Send>(
    py: Python<'_>,
    path: &Path,
    task: impl FnOnce() -> io::Result<T> + Send,
) -> PyResult<T> {
    py.detach(task).map_err(|error| {
        io::Error::new(error.kind(), format!("{error}: {}", path.display())).into()
    })
}

/// The number of threads that `n_jobs` stands for.
///
/// None and -1 are every core that the process may use, -2 all but one, and so on. That follows
/// its CPU affinity, its cgroup quota and `OMP_NUM_THREADS`, which joblib sets in its workers.
#[pyfunction]
#[pyo3(signature = (n_jobs=None))]
pub(super) fn thread_count(n_jobs: Option<isize>) -> Result<usize> {
    let n_jobs = n_jobs.unwrap_or(-1);
    ensure!(n_jobs != 0, "n_jobs == 0 has no meaning: use None for all cores, or a count");
    let count = n_jobs.unsigned_abs();
    if n_jobs > 0 {
        return Ok(if count > THREAD_LIMIT { count.min(cores().max(THREAD_LIMIT)) } else { count });
    }
    // OpenMP allows a list, with an entry for each level of nesting.
    let limit = env::var("OMP_NUM_THREADS").ok().and_then(|levels| {
        levels.split(',').next()?.trim().parse().ok().filter(|&limit: &usize| limit > 0)
    });
    Ok(cores().min(limit.unwrap_or(usize::MAX)).saturating_sub(count - 1).max(1))
}

/// Asking the system reads several files, so the answer is kept for a moment.
fn cores() -> usize {
    thread_local!(static LATEST: Cell<Option<(Instant, usize)>> = const { Cell::new(None) });
    let fresh = LATEST.get().filter(|(when, _)| when.elapsed() < Duration::from_secs(1));
    let latest = fresh.unwrap_or_else(|| {
        (Instant::now(), std::thread::available_parallelism().map_or(1, usize::from))
    });
    LATEST.set(Some(latest));
    latest.1
}

fn simd() -> Result<SimdLevel> {
    match env::var_os("QUICKWOOD_SIMD") {
        Some(name) if !name.is_empty() => name.to_string_lossy().parse(),
        _ => Ok(SimdLevel::default()),
    }
}

/// The instruction set in use: "avx512", "avx2", "sse4.2" or "portable".
///
/// It is the fastest that the processor has, unless the environment variable `QUICKWOOD_SIMD`
/// names another. Every level gives the same results.
#[pyfunction]
pub(super) fn simd_level() -> Result<&'static str> {
    Ok(simd()?.name())
}
