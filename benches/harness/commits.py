"""Times the checkout and an earlier commit in turns, so that the machine's noise hits both alike.

Each runs in a worker process of its own. Had one stayed in this process, it would meet another
state of the allocator and of the caches than its rival.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from harness.libraries import Quickwood, Result, UnsupportedError
from harness.workloads import Data, Workload

BENCHES = Path(__file__).resolve().parents[1]
#: A turn gets this share of the budget.
TURN = 0.1
FEWEST_TURNS = 3


def git(*arguments: str | Path) -> str:
    command = ["git", "-C", BENCHES.parent, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def build(revision: str) -> Path:
    """The folder that holds the package at `revision`. All worktrees share one cache of these."""
    commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    repository = Path(git("rev-parse", "--path-format=absolute", "--git-common-dir"))
    folder = repository.parent / "target" / "commits" / commit
    if not folder.exists():
        print(f"Building {revision} into {folder}", flush=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The folder gets its name last, so that a build cut short is not taken for a whole one.
        with TemporaryDirectory(dir=folder.parent) as scratch:
            source, package = Path(scratch, "source.tar"), Path(scratch, "package")
            git("archive", "--prefix=source/", "--output", source, commit)
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*install, "--target", package, source], check=True)
            package.rename(folder)
    return folder


@dataclass(frozen=True)
class Worker:
    """A process that runs `serve`."""

    process: subprocess.Popen

    def call(self, method: str, *arguments: Any) -> Any:
        pickle.dump((method, arguments), self.process.stdin, pickle.HIGHEST_PROTOCOL)
        self.process.stdin.flush()
        reply = pickle.load(self.process.stdout)
        if isinstance(reply, UnsupportedError):
            raise reply
        return reply


@contextmanager
def worker(folder: Path) -> Iterator[Worker]:
    """A worker that imports quickwood from `folder`. It inherits the forced SIMD level."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (folder, BENCHES)))}
    command = [sys.executable, "-P", "-c", "from harness.commits import serve; serve()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        yield Worker(process)


def serve() -> None:
    """Answers calls to the methods of a `Quickwood`, which "open" makes, until the input ends."""
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    library = None
    while requests.peek(1):
        method, arguments = pickle.load(requests)
        try:
            if method == "open":
                library, reply = Quickwood(*arguments), None
            else:
                reply = getattr(library, method)(*arguments)
        except Exception as error:
            # An earlier commit may lack the estimator or an option, and the run should go on.
            reply = UnsupportedError(f"{type(error).__name__}: {error}")
        pickle.dump(reply, replies)
        replies.flush()


@dataclass(frozen=True)
class Pair:
    """The checkout and an earlier commit. Each method gives their figures in that order."""

    name: str
    checkout: Worker
    earlier: Worker

    def measure(self, workload: Workload, data: Data, threads: int, budget: float) -> list[Result]:
        return [
            replace(
                turns[0],
                fit=min(turn.fit for turn in turns),
                predict=min(turn.predict for turn in turns),
            )
            for turns in self._take_turns(workload, data, threads, budget, "measure")
        ]

    def latencies(
        self, workload: Workload, data: Data, threads: int, inputs: list[list[Any]], budget: float
    ) -> list[list[float]]:
        sides = self._take_turns(workload, data, threads, budget, "latencies", inputs)
        return np.min(sides, axis=1).tolist()

    def _take_turns(
        self, workload: Workload, data: Data, threads: int, budget: float, method: str, *inputs: Any
    ) -> list[list[Any]]:
        workers, replies = (self.checkout, self.earlier), [[], []]
        for side in workers:
            # `load` may be a lambda, which cannot be pickled.
            side.call("open", replace(workload, load=None), data, threads)
        deadline = perf_counter() + 3 * budget
        while len(replies[0]) < FEWEST_TURNS or perf_counter() < deadline:
            for side, turns in zip(workers, replies, strict=True):
                turns.append(side.call(method, *inputs, budget * TURN))
        return replies


@contextmanager
def against(revision: str) -> Iterator[Pair]:
    import quickwood

    folder = build(revision)
    with worker(Path(quickwood.__file__).parents[1]) as checkout, worker(folder) as earlier:
        yield Pair(folder.name[:7], checkout, earlier)
