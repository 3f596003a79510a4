"""The memory that a call adds."""

import multiprocessing
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil


def _serve(pipe: Connection, call: Callable[..., object], load: Callable[[], Sequence]) -> None:
    arguments = load()
    pipe.send("ready")
    pipe.recv()
    pipe.send(call(*arguments))


def with_peak(call: Callable[..., Any], load: Callable[[], Sequence] = tuple) -> tuple[Any, float]:
    """The result of `call(*load())`, and the most MB that the call and its subprocesses add.

    It runs in a fresh process, which has little freed memory to reuse, and is watched from this
    one, since a library that keeps the GIL would stop a thread from watching.
    """
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    child = context.Process(target=_serve, args=(far_end, call, load))
    child.start()
    far_end.close()
    pipe.recv()
    process = psutil.Process(child.pid)
    first = peak = process.memory_info().rss
    pipe.send("start")
    while not pipe.poll(0.01):
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
    result = pipe.recv()
    child.join()
    return result, (peak - first) / 1e6
