//! How many threads a call uses. Every call that is worth more than one asks [`thread_count`].

use std::cell::Cell;
use std::env;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// More threads than this only exhaust the system, unless it has as many cores.
const THREAD_LIMIT: usize = 256;

/// threadpoolctl tells this library from others that are called `_core` by this symbol.
#[unsafe(no_mangle)]
extern "C" fn quickwood_library() {}

/// The number of threads that `n_jobs` stands for.
///
/// None is the `n_jobs` of a surrounding `joblib.parallel_config`, or else -1. That is every core
/// that the process may use, -2 all but one, and so on. It follows the CPU affinity, the cgroup
/// quota and `OMP_NUM_THREADS`, which joblib sets in its workers. A limit from
/// `threadpoolctl.threadpool_limits` caps the result, whatever `n_jobs` is.
///
/// Examples
/// --------
/// >>> from joblib import parallel_config
/// >>> from quickwood.core import thread_count
/// >>> with parallel_config(n_jobs=1):
/// ...     thread_count()
/// 1
#[pyfunction]
#[pyo3(signature = (n_jobs=None))]
pub(super) fn thread_count(py: Python<'_>, n_jobs: Option<isize>) -> PyResult<usize> {
    static IN_CONTEXT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let in_context = IN_CONTEXT.import(py, "quickwood._threads", "in_context")?;
    let (n_jobs, limit): (isize, Option<usize>) = in_context.call1((n_jobs,))?.extract()?;
    let count = match n_jobs.unsigned_abs() {
        0 => {
            let message = "n_jobs == 0 has no meaning: use None for all cores, or a count";
            return Err(PyValueError::new_err(message));
        }
        count if n_jobs < 0 => cores().min(openmp_variable()).saturating_sub(count - 1),
        count if count > THREAD_LIMIT => count.min(cores().max(THREAD_LIMIT)),
        count => count,
    };
    Ok(count.min(limit.unwrap_or(usize::MAX)).max(1))
}

/// What `OMP_NUM_THREADS` allows. It may be a list, with an entry for each level of nesting.
fn openmp_variable() -> usize {
    let levels = env::var("OMP_NUM_THREADS").unwrap_or_default();
    let outermost = levels.split(',').next().and_then(|level| level.trim().parse().ok());
    outermost.filter(|&limit| limit > 0).unwrap_or(usize::MAX)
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
