"""The memory that a call adds, in a fresh process."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil


def _serve(pipe: Connection, call: Callable[[], object]) -> None:
    pipe.send(None)
    pipe.recv()
    pipe.send(call())


def with_peak(call: Callable[[], Any]) -> tuple[Any, float]:
    """The result of a call that can be pickled, and its peak in MB with any subprocesses."""
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    child = context.Process(target=_serve, args=(far_end, call))
    child.start()
    far_end.close()
    pipe.recv()
    process = psutil.Process(child.pid)
    first = peak = process.memory_info().rss
    pipe.send(None)
    while not pipe.poll(0.02):
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
    result = pipe.recv()
    child.join()
    return result, (peak - first) / 1e6
