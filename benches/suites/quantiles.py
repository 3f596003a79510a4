"""Quantile forests and their 90% intervals against the quantile-forest package."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import quickwood
import real_data
from harness import report
from harness.run import Run
from harness.timing import best_seconds
from harness.workloads import STANDARD, Data, Workload, split

QUANTILES = [0.05, 0.5, 0.95]
TAILS = np.arange(0.002, 0.15, 0.002)
FLIGHTS = 30_000


def flights() -> Data:
    """A sample, with levels as their codes: the peer takes numbers only, and is slow."""
    frame, target = real_data.read("flights")
    frame = frame.sample(FLIGHTS, random_state=0)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category").cat.codes
    return split(frame.fillna(-1).to_numpy(np.float32), target[frame.index].to_numpy(float))


def variant(name: str, label: str, **params: Any) -> Workload:
    return replace(STANDARD[name], name=label, params={"n_estimators": 100, **params})


SPEED = [
    variant("california", "quantiles/california"),
    variant("california", "quantiles/leaves-of-5", min_samples_leaf=5),
]
INTERVALS = [
    variant("california", "intervals/california"),
    variant("protein", "intervals/protein"),
    replace(variant("protein", "intervals/flights"), load=flights),
]


def models(workload: Workload, threads: int, exact_peer: bool = False) -> dict[str, Any]:
    params = {**workload.params, "n_jobs": threads, "random_state": 0}
    found = {"quickwood": quickwood.RandomForestQuantileRegressor(**params)}
    if find_spec("quantile_forest"):
        from quantile_forest import RandomForestQuantileRegressor

        # By default it keeps one random target per leaf, which is not exact for mixed leaves.
        found["quantile-forest"] = RandomForestQuantileRegressor(**params)
        if exact_peer:
            found["its exact mode"] = RandomForestQuantileRegressor(**params, max_samples_leaf=None)
    return found


def speed(run: Run, threads: int) -> None:
    report.print_row("workload", "library", "fit (s)", "predict (s)", "pinball")
    ratios: dict[str, report.Ratios] = defaultdict(report.Ratios)
    for workload, data in run.select(SPEED):
        times: dict[str, dict[str, float]] = {"fit": {}, "predict": {}}
        for name, model in models(workload, threads, exact_peer=True).items():
            fit = partial(model.fit, data.X_train, data.y_train)
            predict = partial(model.predict, data.X_test, quantiles=QUANTILES)
            times["fit"][name] = best_seconds(fit, run.budget)
            times["predict"][name] = best_seconds(predict, run.budget)
            gaps = data.y_test[:, None] - predict()
            loss = (gaps * (np.array(QUANTILES) - (gaps < 0))).mean()
            cells = (f"{cell:.4f}" for cell in (times["fit"][name], times["predict"][name], loss))
            report.print_row(workload.name, name, *cells)
        for call, seconds in times.items():
            ours = seconds.pop("quickwood")
            for name, theirs in seconds.items():
                ratios[name].add(workload.name, call, ours, {"": theirs})
    for name, table in ratios.items():
        table.print(f"Times faster than {name}")


def intervals(run: Run) -> None:
    print("\nThe peer's quantiles are those whose coverage of the test rows is nearest to ours.")
    report.print_row("workload", "library", "coverage", "mean width")
    for workload, data in run.select(INTERVALS):
        y, ours = data.y_test[:, None], 0.0
        for name, model in models(workload, max(run.threads)).items():
            model.fit(data.X_train, data.y_train)
            if name == "quickwood":
                ends = model.predict_interval(data.X_test)
            else:
                ends = model.predict(data.X_test, quantiles=[*TAILS, *(1 - TAILS)])
            low, high = np.hsplit(ends, 2)
            coverages = ((low <= y) & (y <= high)).mean(axis=0)
            at = np.abs(coverages - ours).argmin()
            ours, width = coverages[at], (high - low)[:, at].mean()
            report.print_row(workload.name, name, f"{coverages[at]:.1%}", f"{width:.4g}")


def large_leaves(run: Run) -> None:
    print("\nLarge leaves: seconds to fit and to predict the training rows.")
    report.print_row("workload", "rows", "fit", "median", "interval")
    for name, depth in [("binary columns", None), ("max_depth=4", 4)]:
        for n_rows in (10_000, 100_000):
            rng = np.random.default_rng(0)
            X = rng.random((n_rows, 4)) if depth else rng.integers(0, 2, (n_rows, 4))
            y = X.sum(axis=1) + rng.normal(size=n_rows)
            model = quickwood.RandomForestQuantileRegressor(
                max_depth=depth, n_jobs=max(run.threads), random_state=0
            )
            calls = (
                partial(model.fit, X, y),
                partial(model.predict, X),
                partial(model.predict_interval, X),
            )
            seconds = (f"{best_seconds(call, run.budget):.4f}" for call in calls)
            report.print_row(name, str(n_rows), *seconds)


def main(run: Run) -> None:
    for threads in run.threads:
        print(f"\nThreads: {threads}")
        speed(run, threads)
    intervals(run)
    large_leaves(run)
