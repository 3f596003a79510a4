"""Keeps every worker busy with one task, and brings its progress and warnings home.

A task takes all the threads of its worker, which share one ranked table and one memory budget.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import wraps
from threading import Event
from typing import Any, TypeVar
from uuid import uuid4

from distributed import Client, Future, as_completed, get_worker

from quickwood._progress import progress_in_steps

Job = TypeVar("Job")
Model = TypeVar("Model")

_LOSSES_ALLOWED = 3


def worker_threads(client: Client) -> dict[str, int]:
    """Return the threads of each worker by its address, once there is a worker."""
    while not (threads := client.nthreads()):
        # An adaptive cluster starts workers only for tasks.
        client.submit(int, pure=False).result()
    return dict(threads)


def own_threads() -> int:
    """Return the threads of the worker that runs this task."""
    return int(get_worker().state.nthreads)


def submit_to(client: Client, worker: str, function: Callable[..., Any], *arguments: Any) -> Future:
    """Run a function on ``worker``, or elsewhere if that is lost."""
    return client.submit(function, *arguments, workers=worker, allow_other_workers=True, pure=False)


def run_each(
    client: Client, jobs: Iterable[Job], submit: Callable[[Job, str], Future]
) -> dict[Job, Any]:
    """Return the result of each job, which ``submit`` is to start on the next idle worker.

    Dask repeats a task whose worker is lost. It cancels one whose input it cannot make again, and
    such a job is submitted anew.
    """
    waiting = deque(jobs)
    losses = dict.fromkeys(waiting, 0)
    running: dict[Future, tuple[Job, str]] = {}
    finished, results = as_completed(loop=client.loop), {}

    def start_more() -> None:
        busy = {worker for _, worker in running.values()}
        for worker in worker_threads(client) if waiting else ():
            if waiting and worker not in busy:
                job = waiting.popleft()
                running[future := submit(job, worker)] = job, worker
                finished.add(future)

    try:
        start_more()
        for future in finished:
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
        client.cancel(list(running))
    return results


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


def reporter(topic: str | None, task: int) -> Callable[[int], None]:
    """Return the core's ``progress`` callback for a task. A repeated task must keep its number."""
    latest = 0

    def report(trees: int) -> None:
        nonlocal latest
        stop_if_cancelled()
        if topic is not None and trees != latest:
            latest = trees
            get_worker().log_event(topic, {"task": task, "trees": trees})

    return report


def keeping_warnings(function: Callable[..., Any]) -> Callable[..., tuple[Any, list[UserWarning]]]:
    """Make a task return its result with its warnings, which a worker would only log."""

    @wraps(function)
    def task(*arguments: Any) -> tuple[Any, list[UserWarning]]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            result = function(*arguments)
        return result, [w.message for w in caught if isinstance(w.message, UserWarning)]

    return task


def repeat_warnings(outcomes: Iterable[tuple[Any, list[UserWarning]]]) -> list[Any]:
    """Return the results in what ``keeping_warnings`` made, and issue each warning once."""
    results, caught = zip(*outcomes, strict=True)
    for warning in {str(warning): warning for some in caught for warning in some}.values():
        warnings.warn(warning, stacklevel=2)
    return list(results)


def altered(model: Model, **attributes: Any) -> Model:
    """Return a copy with other attributes. Unlike ``copy.copy``, it shares the trees."""
    twin = object.__new__(type(model))
    twin.__dict__ = vars(model) | attributes
    return twin
