"""The share of a long call on a raw frame that only one thread can run. Linux only."""

import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import quickwood
from harness import report
from harness.run import Run

THREADS, ROWS, TREES = 32, 1_000_000, 100
TEXT_LEVELS = {"country": 40, "product": 2000, "customer": 20_000}
CATEGORY_LEVELS = {"channel": 5, "shop": 300}
LOOK_INTERVAL = 0.002
IDLE_TURN = 0.0001
"""A thread that gives its core back within so many seconds has found no work."""
SHAP_DEPTH = 6
"""Fully grown trees would take days to explain on so many rows, and hide any serial work."""


def draw_table() -> tuple[pd.DataFrame, np.ndarray]:
    """Six columns of numbers, three of text, two categorical and one of times, and two classes."""
    rng = np.random.default_rng(0)
    columns: dict[str, Any] = {f"x{index}": rng.normal(size=ROWS) for index in range(5)}
    columns["count"] = rng.poisson(20, ROWS)
    signal = columns["x0"] + columns["x1"] * columns["x2"] + rng.normal(size=ROWS)
    for name, n_levels in (TEXT_LEVELS | CATEGORY_LEVELS).items():
        codes = (n_levels * rng.random(ROWS) ** 2).astype(int)
        signal += rng.normal(scale=0.5, size=n_levels)[codes]
        levels = np.array([f"{name} {code}" for code in range(n_levels)], object)
        columns[name] = pd.Series(
            levels[codes], dtype="category" if name in CATEGORY_LEVELS else "O"
        )
    columns["time"] = np.datetime64("2020", "us") + rng.integers(10**8, size=ROWS).astype("m8[s]")
    return pd.DataFrame(columns), np.array(["no", "yes"], object)[(signal > 0).astype(int)]


def as_polars(frame: pd.DataFrame) -> Any:
    import polars

    return polars.from_pandas(frame)


FORMS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "pandas-object": lambda frame: frame,
    "pandas-arrow": lambda frame: frame.astype(dict.fromkeys(TEXT_LEVELS, "string[pyarrow]")),
    "polars": as_polars,
}


class ThreadState(NamedTuple):
    is_runnable: bool
    """Whether it is running, or waits only for a core."""
    seconds: float
    """Its CPU time so far."""


Look = dict[int, ThreadState]


def look_at(pid: int) -> Look:
    def read(thread: Path, name: str) -> bytes:
        file = os.open(f"{thread}/{name}", os.O_RDONLY)  # Far quicker than a file object.
        try:
            return os.read(file, 256)
        finally:
            os.close(file)

    look = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError, IndexError):  # The thread has just ended.
            is_runnable = read(thread, "stat").rpartition(b")")[2].startswith(b" R")
            nanoseconds = int(read(thread, "schedstat").split()[0])
            look[int(thread.name)] = ThreadState(is_runnable, nanoseconds / 1e9)
    return look


def seconds_by_busy_threads(looks: list[Look], caller: int) -> dict[int, float]:
    """Books the CPU time between each two looks under the number of threads that were busy."""
    seconds: dict[int, float] = defaultdict(float)
    next_turn: dict[int, float] = {}
    for after, before in pairwise(reversed(looks)):
        used = {
            t: now.seconds - (before[t].seconds if t in before else 0) for t, now in after.items()
        }
        next_turn |= {thread: turn for thread, turn in used.items() if turn > 0}
        runnable = [thread for thread, state in before.items() if state.is_runnable]
        busy = sum(next_turn.get(thread, 0) > IDLE_TURN for thread in runnable)
        seconds[1] += used.pop(caller)
        seconds[min(max(busy, 1), THREADS)] += sum(used.values())
    return seconds


def watch(pid: int, pipe: Connection) -> None:
    """Looks at a process until it says to stop, and sends it the result."""
    with suppress(PermissionError):  # Looks are more regular if they need not queue for a core.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    looks = [look_at(pid)]
    pipe.send(None)
    while not pipe.poll(LOOK_INTERVAL):
        looks.append(look_at(pid))
    pipe.send(seconds_by_busy_threads([*looks, look_at(pid)], caller=pid))


def measure(label: str, name: str, call: Callable[[], object]) -> None:
    """Prints how much of a call's CPU time is serial, and what that leaves of 32 cores.

    The call runs on 32 threads, however few cores there are, while another process looks at their
    states every two milliseconds. A thread is *busy* if it is running or waits only for a core, and
    does real work in its next turn. So one that waits for a lock or for the GIL is not busy, and
    neither is one that spins in search of a task.

    Serial time is that of the calling thread, and any in which a single thread was busy. The last
    column is the speed-up if time with k busy threads took a kth as long. So it also shows work
    that is divided only by column or by tree, but it ignores memory bandwidth. Each change between
    serial and parallel work can be misplaced by a time slice, which is a few milliseconds.
    """
    ours, theirs = multiprocessing.Pipe()
    watcher = multiprocessing.get_context("spawn").Process(target=watch, args=(os.getpid(), theirs))
    watcher.start()
    ours.recv()
    result = call()  # Kept, since freeing it is no part of the call.
    ours.send(None)
    seconds = ours.recv()
    watcher.join()
    del result
    total = sum(seconds.values())
    speed_up = total / sum(spent / busy for busy, spent in seconds.items())
    cells = f"{total:.2f}", f"{seconds[1]:.3f}", f"{seconds[1] / total:.2%}", f"{speed_up:.1f}x"
    report.print_row(label, name, *cells)


def main(run: Run) -> None:
    report.print_row("frame", "call", "CPU (s)", "serial (s)", "share", f"{THREADS} cores")
    table, y = draw_table()
    trees = max(1, round(TREES * run.tree_share))
    forest = partial(quickwood.RandomForestClassifier, trees, n_jobs=THREADS, random_state=0)
    shallow = forest(max_depth=SHAP_DEPTH).fit(table, y)
    for label, convert in FORMS.items():
        if any(fnmatch(label, pattern) for pattern in run.patterns):
            X, model = convert(table), forest()
            measure(label, "fit", partial(model.fit, X, y))
            measure("", "predict", partial(model.predict, X))
            measure("", "SHAP", partial(quickwood.shap_values, shallow, X))
