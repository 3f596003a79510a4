"""How a fit's time and memory grow with the rows, the widest table, and a Dask cluster."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import clone

from harness import report
from harness.libraries import Library, Quickwood
from harness.memory import with_peak
from harness.run import PEERS, Run
from harness.workloads import STANDARD, Data, Workload, forest

TEST_ROWS = 20_000


def tall(rows: int) -> Data:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((TEST_ROWS + rows, 28), dtype=np.float32)
    signal = X[:, :8] @ np.linspace(-1, 1, 8, dtype=np.float32) + X[:, 8] * X[:, 9]
    y = signal > rng.standard_normal(len(X), dtype=np.float32) / 2
    return Data(X[TEST_ROWS:], X[:TEST_ROWS], y[TEST_ROWS:], y[:TEST_ROWS])


def genotypes() -> Data:
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(2200, 500_000), dtype=np.int8)
    y = X[:, :5].sum(axis=1) > 5
    return Data(X[200:], X[:200], y[200:], y[:200])


CURVE = [
    forest(f"rows/{rows / 1e6:g}m", "Classifier", 4, 5, partial(tall, rows))
    for rows in (100_000, 300_000, 1_000_000, 3_000_000, 10_000_000, 20_000_000)
]
WIDE = forest("genotypes", "Classifier", 100, 707, genotypes)
MEMORY = replace(STANDARD["synth1m"], name="memory/synth1m")
CLUSTER = forest("dask/synth1m", "Classifier", 100, 5, MEMORY.load)
SHARDS = forest("dask/covertype", "Classifier", 64, 7, STANDARD["covertype"].load)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def unfitted(library: type[Library], workload: Workload, threads: int) -> tuple[Library, int]:
    data = workload.load()
    return library(workload, data, threads), len(data.X_train)


def timed_fit(model: Library, rows: int) -> tuple[int, float]:
    return rows, seconds(model.fit)


def watch_fit(library: type[Library], workload: Workload, threads: int) -> tuple[int, float, float]:
    """A fit's rows, its seconds, and the most bytes that it adds to the resident memory."""
    (rows, taken), extra = with_peak(timed_fit, partial(unfitted, library, workload, threads))
    return rows, taken, 1e6 * extra


def print_fit(name: str, library: type[Library], workload: Workload, threads: int) -> None:
    rows, taken, extra = watch_fit(library, workload, threads)
    per_step = 1e9 * taken / (workload.params["n_estimators"] * rows * math.log2(rows))
    cells = f"{taken:.3f}", f"{per_step:.1f}", f"{extra / 1e6:.0f}", f"{extra / rows:.0f}"
    report.print_row(workload.name, name, *cells)


def one_machine(run: Run, threads: int) -> None:
    print(f"\nThreads: {threads}")
    report.print_row("workload", "library", "fit (s)", "ns/(n lg n)", "extra MB", "bytes/row")
    for workload in run.choose([*CURVE, WIDE, MEMORY]):
        print_fit("quickwood", Quickwood, workload, threads)
        for peer in ("sklearn", "sklearnex") if workload.name == MEMORY.name else ():
            if peer in run.peers:
                print_fit(peer, PEERS[peer], workload, threads)


def cluster(run: Run) -> None:
    if not list(run.choose([CLUSTER, SHARDS])):
        return
    import dask.array
    from distributed import Client, LocalCluster

    import quickwood.dask

    print("\nTwo workers with a thread each")
    report.print_row("workload", "mode", "fit (s)", "of local", "score")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers, Client(workers):
        for workload, data in run.select([CLUSTER, SHARDS]):
            X, y, model = data.X_train, data.y_train, Quickwood(workload, data, 2).model
            # Workers import the libraries once in their lives.
            quickwood.dask.fit(clone(model), X[:100], y[:100])
            fits = {"local": partial(model.fit, X, y)}
            if workload.name == CLUSTER.name:
                fits["copies"] = partial(quickwood.dask.fit, model, X, y)
            else:
                order = y.argsort(kind="stable")
                lazy = [dask.array.from_array(a[order], {0: 50_000}).persist() for a in (X, y)]
                for count in 2, 4, 16, 64:
                    fits[f"{count} shards"] = partial(quickwood.dask.fit, model, *lazy, shard=count)
            times = {}
            for mode, fit in fits.items():
                times[mode] = seconds(fit)
                ratio, score = times[mode] / times["local"], model.score(data.X_test, data.y_test)
                cells = f"{times[mode]:.2f}", f"{ratio:.2f}", f"{score:.4f}"
                report.print_row(workload.name, mode, *cells)


def main(run: Run) -> None:
    for threads in run.threads:
        one_machine(run, threads)
    cluster(run)
