//! Runs the engine for Python: releases the GIL, reports progress and watches for Ctrl-C.

use std::env;

use pyo3::prelude::*;

use super::threads::thread_count;
use crate::{Job, Result, SimdLevel};

/// Work of fewer nanoseconds than this stays on the calling thread and keeps the GIL. Waking a
/// thread, or winning the GIL back, would cost more than it saves.
const BRIEF: usize = 100_000;
/// Work of fewer nanoseconds than this is not watched for Ctrl-C. It ends before anyone would
/// notice the delay, even if its estimate is far too low.
const SHORT: usize = 10_000_000;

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

    /// The job for this work. Only work that must keep the GIL needs it apart from [`Self::run`].
    pub fn job(&self, py: Python<'_>) -> PyResult<Job> {
        // An invalid `n_jobs` is an error however small the work is.
        let is_alone = self.work < BRIEF && self.n_jobs != Some(0);
        let threads = if is_alone { 1 } else { thread_count(py, self.n_jobs)? };
        Ok(Job::with_simd(threads, simd()?))
    }

    /// Runs `task`. An exception from a signal handler or from `progress` cancels it.
    pub fn run<T: Send>(
        self,
        py: Python<'_>,
        task: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let job = self.job(py)?;
        let progress = self.progress.map(Bound::unbind);
        let report = |py: Python<'_>| match &progress {
            Some(progress) => progress.call1(py, (job.progress(),)).map(drop),
            None => Ok(()),
        };
        let result = if self.work < BRIEF {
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
///
/// Examples
/// --------
/// >>> from quickwood.core import simd_level
/// >>> simd_level() in ("avx512", "avx2", "sse4.2", "portable")
/// True
#[pyfunction]
pub(super) fn simd_level() -> Result<&'static str> {
    Ok(simd()?.name())
}
