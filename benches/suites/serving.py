"""File size, loading, memory, and the time to predict 1 to 10,000 rows."""

import multiprocessing
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import make_blobs

import quickwood
from harness import report
from harness.libraries import Quickwood, UnsupportedError
from harness.run import PEERS, Run
from harness.timing import best_seconds, median_seconds
from harness.workloads import STANDARD, Data, Workload, forest, split

BATCHES = (1, 10, 100, 10_000)
RASTER_ROWS = 50_000_000
MANY_CLASSES = forest(
    "300 classes",
    "Classifier",
    10,
    4,
    lambda: split(*make_blobs(15_000, 16, centers=300, cluster_std=4, random_state=0)),
)
WORKLOADS = [STANDARD["california"], STANDARD["letter"], MANY_CLASSES]


def main(run: Run) -> None:
    for workload, data in run.select(WORKLOADS):
        ours = Quickwood(workload, data, max(run.threads))
        ours.fit()
        files(workload.name, ours.model, run.budget)
        frames(workload, data, run.budget)
        for threads in run.threads:
            batches(workload, data, threads, run)
    if any(fnmatch("raster", pattern) for pattern in run.patterns):
        rasters(max(run.threads))


def files(name: str, model: Any, budget: float) -> None:
    """Against a pickle of the same trees as scikit-learn's objects."""
    print()
    report.print_row(name, "library", "file (MB)", "load (s)", "memory (MB)")
    with TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "model.qw"), Path(folder, "model.pickle")
        quickwood.save(model, ours)
        theirs.write_bytes(pickle.dumps(model.to_sklearn()))
        figures = []
        for library, path, load in (
            ("quickwood", ours, quickwood.load),
            ("sklearn", theirs, unpickle),
        ):
            seconds = best_seconds(partial(load, path), budget)
            figures.append((path.stat().st_size, seconds, in_new_process(kept_bytes, load, path)))
            size, _, kept = figures[-1]
            report.print_row(
                "", library, f"{size / 1e6:.2f}", f"{seconds:.4f}", f"{kept / 1e6:.1f}"
            )
    report.print_row("", "ratio", *(f"{b / a:.1f}x" for a, b in zip(*figures, strict=True)))


def unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Memory that this process has freed would hide what a call takes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def resident_bytes() -> int:
    import psutil

    return psutil.Process().memory_info().rss


def kept_bytes(load: Callable[[Path], Any], path: Path) -> int:
    quickwood.RandomForestRegressor(2).fit([[0], [1]], [0, 1])
    before = resident_bytes()
    model = load(path)
    model.predict(np.zeros((1, model.n_features_in_)))
    return resident_bytes() - before


def frames(workload: Workload, data: Data, budget: float) -> None:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    print()
    report.print_row(workload.name, "one-row frame", "time (us)")
    names = [f"x{column}" for column in range(data.X_train.shape[1])]
    model = Quickwood(workload, data, 1).model
    model.fit(pd.DataFrame(data.X_train, columns=names), data.y_train)
    rows = [dict(zip(names, row[:, None], strict=True)) for row in data.X_test[:500]]
    for library, make in ("pandas", pd.DataFrame), ("polars", pl.DataFrame), ("pyarrow", pa.table):
        seconds = median_seconds(model.predict, list(map(make, rows)), budget / 2)
        report.print_row("", library, f"{seconds * 1e6:.1f}")


def batches(workload: Workload, data: Data, threads: int, run: Run) -> None:
    """Successive calls get different rows, so no path through the trees stays in the cache."""
    print(f"\nMedian microseconds a call. Threads: {threads}")
    report.print_row(workload.name, "rows", *(f"{size:,}" for size in BATCHES))
    rows = np.resize(data.X_test, (max(len(data.X_test), *BATCHES), data.X_test.shape[1]))
    inputs = [
        [rows[at : at + size] for at in range(0, len(rows) - size + 1, size)] for size in BATCHES
    ]
    times = {}
    for name, library in {"quickwood": Quickwood, **{p: PEERS[p] for p in run.peers}}.items():
        try:
            times[name] = library(workload, data, threads).latencies(inputs, run.budget / 2)
        except UnsupportedError as reason:
            report.print_row("", name, f"  ({reason})")
        else:
            report.print_row("", name, *(f"{seconds * 1e6:,.1f}" for seconds in times[name]))
    ours = times.pop("quickwood")
    if times:
        ratios = np.min(list(times.values()), axis=0) / ours
        report.print_row("", "over fastest", *(f"{ratio:.1f}x" for ratio in ratios))
    if run.against:
        ours, earlier = run.against.latencies(workload, data, threads, inputs, run.budget)
        gains = np.divide(earlier, ours)
        report.print_row("", f"over {run.against.name}", *(f"{gain:.2f}x" for gain in gains))


def rasters(threads: int) -> None:
    print(f"\nA memory-mapped raster of {RASTER_ROWS:,} rows by 4, and 10 trees")
    report.print_row("raster", "method", "time (s)", "result (MB)", "extra (MB)")
    for dtype, method in ("uint8", "predict_proba"), ("uint8", "predict"), ("float16", "predict"):
        seconds, result, extra = in_new_process(raster, dtype, method, threads)
        report.print_row(
            dtype, method, f"{seconds:.2f}", f"{result / 1e6:.0f}", f"{extra / 1e6:.0f}"
        )


def raster(dtype: str, method: str, threads: int) -> tuple[float, int, int]:
    """Seconds, the result's bytes, and the most bytes besides it and the mapped file."""
    tile = np.random.default_rng(0).integers(256, size=(10_000, 4))
    model = quickwood.RandomForestClassifier(10, n_jobs=threads, random_state=0)
    model.fit(tile, (tile[:, 0] > tile[:, 1]).astype(np.uint8))
    with TemporaryDirectory() as folder:
        X = np.memmap(Path(folder, "raster"), dtype, "w+", shape=(RASTER_ROWS, 4))
        X.reshape(-1, *tile.shape)[:] = tile.astype(dtype)
        sizes, done = [resident_bytes()], threading.Event()

        def watch() -> None:
            while not done.wait(0.002):
                sizes.append(resident_bytes())

        watcher = threading.Thread(target=watch)
        watcher.start()
        start = time.perf_counter()
        result = getattr(model, method)(X)
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
        del X
    return seconds, result.nbytes, max(0, max(sizes) - sizes[0] - result.nbytes)
