"""Keeps every worker busy with one task, and brings its progress and warnings home.

A task takes all the threads of its worker, which share one ranked table and one memory budget.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import wraps
from queue import Empty, SimpleQueue
from threading import Event
from typing import TypeVar
from uuid import uuid4

from dask.utils import key_split
from distributed import Client, Future, get_worker

from quickwood._core import Forest
from quickwood._fit.plan import FitPlan
from quickwood._progress import progress_in_steps
from quickwood._types import DaskObject
from quickwood._warn import holding_warnings, warn

Job = TypeVar("Job")
Result = TypeVar("Result")

_LOSSES_ALLOWED = 3
_SECONDS_BETWEEN_LOOKS_FOR_WORKERS = 0.5


def worker_threads(client: Client) -> dict[str, int]:
    """Return the threads of each worker by its address, once there is a worker."""
    while not (threads := client.nthreads()):
        # An adaptive cluster starts workers only for tasks.
        client.submit(int, pure=False).result()
    return dict(threads)


def own_threads() -> int:
    """Return the threads of the worker that runs this task."""
    return int(get_worker().state.nthreads)


def submit_to(
    client: Client, worker: str, function: Callable[..., object], *arguments: object
) -> Future:
    """Run a function on ``worker``, or elsewhere if that is lost."""
    return client.submit(function, *arguments, workers=worker, allow_other_workers=True, pure=False)


def run_each(
    client: Client, jobs: Iterable[Job], submit: Callable[[Job, str], Future]
) -> dict[Job, DaskObject]:
    """Return the result of each job, which ``submit`` is to start on the next idle worker.

    Dask repeats a task whose worker is lost. It cancels one whose input it cannot make again, and
    such a job is submitted anew.
    """
    waiting = deque(jobs)
    losses = dict.fromkeys(waiting, 0)
    running: dict[Future, tuple[Job, str]] = {}
    finished: SimpleQueue[Future] = SimpleQueue()
    results: dict[Job, DaskObject] = {}
    demand: list[Future] = []

    def start_more() -> None:
        threads = worker_threads(client) if waiting else {}
        busy = {worker for _, worker in running.values()}
        for worker in threads:
            if waiting and worker not in busy:
                job = waiting.popleft()
                running[future := submit(job, worker)] = job, worker
                future.add_done_callback(finished.put)
        wanted = len(waiting) * max(threads.values(), default=0)
        del demand[wanted:]
        if len(demand) < wanted:
            demand.extend(_ask_for_threads(client, wanted - len(demand), next(iter(running))))

    try:
        start_more()
        while running:
            try:
                future = finished.get(timeout=_SECONDS_BETWEEN_LOOKS_FOR_WORKERS)
            except Empty:
                start_more()
                continue
            job, _ = running.pop(future)
            start_more()
            try:
                results[job] = future.result()
            except CancelledError:
                losses[job] += 1
                if losses[job] > _LOSSES_ALLOWED:
                    raise
                waiting.append(job)
                start_more()
    finally:
        client.cancel([*running, *demand])
    return results


def _ask_for_threads(client: Client, count: int, like: Future) -> list[Future]:
    """Show an adaptive cluster the jobs that wait here, as tasks that no worker can run.

    The scheduler sizes the cluster by its backlog. It expects a task to use one thread, and to last
    as long as others of its name, so these take the name of a real job.
    """
    keys = [f"{key_split(like.key)}-{uuid4().hex}" for _ in range(count)]
    return list(client.map(int, range(count), key=keys, resources={"quickwood-placeholder": 1}))


@contextmanager
def progress_topic(client: Client, verbose: int) -> Iterator[str | None]:
    """Yield the topic of the events that a bar shows, if ``verbose``."""
    if not verbose:
        yield None
        return
    topic, ended = f"quickwood-{uuid4().hex}", Event()
    with progress_in_steps(verbose, "tree") as step:
        progress = step(1)
        done: dict[int, int] = {}

        def show(event: tuple[float, dict[str, int]]) -> None:
            nonlocal progress
            match event[1]:
                case {"total": total}:
                    progress = step(total)
                    done.clear()
                case {"task": task, "trees": trees} if progress:
                    done[task] = trees
                    progress(sum(done.values()))
                case _:
                    ended.set()

        client.subscribe_topic(topic, show)
        try:
            yield topic
            # Events trail results, and the bar should not close before its last one.
            client.log_event(topic, {})
            ended.wait(timeout=1)
        finally:
            client.unsubscribe_topic(topic)


def start_progress(client: Client, topic: str | None, total: int) -> None:
    """Start the bar on so many trees."""
    if topic is not None:
        client.log_event(topic, {"total": total})


def stop_if_cancelled() -> None:
    """Raise if nobody waits for the running task any more. Dask would let it run on."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled":
        raise CancelledError


def grow_on_worker(topic: str | None, task: int, plan: FitPlan, trees: range) -> Forest:
    """Grow trees on this worker, and report to the bar. A repeated task must keep its number."""
    latest = 0

    def report(done: int) -> None:
        nonlocal latest
        stop_if_cancelled()
        if topic is not None and done != latest:
            latest = done
            get_worker().log_event(topic, {"task": task, "trees": done})

    return plan.grow(trees, own_threads(), report)


def keeping_warnings(
    function: Callable[..., Result],
) -> Callable[..., tuple[Result, list[Warning]]]:
    """Make a task return its result with its warnings, which a worker would only log."""

    @wraps(function)
    def task(*arguments: object) -> tuple[Result, list[Warning]]:
        with holding_warnings() as held:
            return function(*arguments), held

    return task


def repeat_warnings(outcomes: Iterable[tuple[Result, list[Warning]]]) -> list[Result]:
    """Return the results in what ``keeping_warnings`` made, and issue each warning once."""
    results, caught = zip(*outcomes, strict=True)
    for warning in {str(warning): warning for some in caught for warning in some}.values():
        warn(str(warning), type(warning))
    return list(results)
