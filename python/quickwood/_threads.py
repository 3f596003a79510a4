"""What joblib and threadpoolctl ask of our threads. ``core.thread_count`` applies it."""

import sys
import threading

from quickwood._core import __version__, thread_count

_is_threadpoolctl_in_use = "threadpoolctl" in sys.modules

import threadpoolctl  # noqa: E402

_main_limit: int | None = None
"""Set by the main thread, for the whole process."""
_local = threading.local()
"""Has a ``limit`` in any other thread that has set one for itself."""


def in_context(n_jobs: int | None) -> tuple[int, int | None]:
    """Return ``n_jobs`` with None resolved, and the most threads that are allowed, if limited."""
    # Only a program that has imported joblib can have configured it.
    active_backend = getattr(sys.modules.get("joblib.parallel"), "get_active_backend", None)
    if n_jobs is None and active_backend:
        # With a preference for threads, joblib would answer 1 whatever was configured.
        n_jobs = active_backend(prefer=None, require=None)[1]
    limit = getattr(_local, "limit", None) or _main_limit or _earlier_limit()
    return -1 if n_jobs is None else int(n_jobs), limit


class _Unlimited(int):
    """The thread count that is reported while the calling thread has set no limit.

    threadpoolctl lifts a limit by setting the count that it read before. This type tells that
    apart from a new limit, which would go on capping a larger ``n_jobs``.
    """


class _Controller(threadpoolctl.LibController):
    user_api = internal_api = "quickwood"
    filename_prefixes = ("_core",)
    check_symbols = ("quickwood_library",)

    def get_num_threads(self) -> int:
        own_limit = _main_limit if _is_main_thread() else getattr(_local, "limit", None)
        return own_limit or _Unlimited(thread_count(-1))

    def set_num_threads(self, num_threads: int) -> None:
        global _main_limit
        limit = None if isinstance(num_threads, _Unlimited) or num_threads < 1 else num_threads
        # Were the limits of all threads one, blocks that overlap could restore each other's
        # limit, and leave it in force for good.
        if _is_main_thread():
            _main_limit = limit
        else:
            _local.limit = limit

    def get_version(self) -> str:
        return __version__


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _earlier_limit() -> int | None:
    """Return a limit from before this import, for as long as it lasts.

    threadpoolctl could not tell us of it, but it told any OpenMP runtime, such as scikit-learn's.
    """
    for runtime, limit in _limited_runtimes:
        if runtime.num_threads == limit:
            return limit
    return None


_limited_runtimes: list[tuple[threadpoolctl.LibController, int]] = []
if _is_threadpoolctl_in_use:
    _limited_runtimes = [
        (runtime, runtime.num_threads)
        for runtime in threadpoolctl.ThreadpoolController()
        .select(user_api="openmp")
        .lib_controllers
        if runtime.num_threads < thread_count(-1)
    ]
threadpoolctl.register(_Controller)
