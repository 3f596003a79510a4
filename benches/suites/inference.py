"""Causal forests against grf and econml, and standard errors against redrawn training sets."""

import time
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import make_friedman1

import quickwood
import real_data
from harness import report, rscript
from harness.causal_data import DESIGNS, Trial, simulate, study
from harness.memory import with_peak
from harness.run import Run
from harness.timing import best_seconds

SEEDS, REDRAWS, LEAVES = 20, 20, (1, 5, 20)
SPREADS = [
    ("friedman", quickwood.RandomForestRegressor, 500, 200),
    ("friedman", quickwood.RandomForestRegressor, 500, 2000),
    ("friedman, classes", quickwood.RandomForestClassifier, 4000, 200),
    ("friedman, classes", quickwood.RandomForestClassifier, 4000, 500),
    ("california", quickwood.RandomForestRegressor, 2000, 500),
    ("magic", quickwood.RandomForestClassifier, 2000, 500),
    ("adult", quickwood.RandomForestClassifier, 3000, 500),
    ("adult", quickwood.RandomForestClassifier, 3000, 2000),
    ("covertype", quickwood.RandomForestClassifier, 3000, 500),
    ("ames", quickwood.RandomForestRegressor, 400, 500),
    # These played no part in choosing how the estimate is shrunk.
    ("protein", quickwood.RandomForestRegressor, 2000, 500),
    ("flights", quickwood.RandomForestRegressor, 1000, 500),
    ("mammography", quickwood.RandomForestClassifier, 2000, 500),
]

GRF = """
library(grf)
fit <- best(function() causal_forest(
  X, y, treatment, num.trees = settings[1], num.threads = settings[2], seed = settings[3]))
use <- predict(fit$value, new, estimate.variance = TRUE, num.threads = settings[2])
result <- c(fit$seconds, average_treatment_effect(fit$value), use$predictions,
            sqrt(use$variance.estimates))
"""
RANGER = """
fit <- ranger::ranger(x = X, y = y, num.trees = 500, min.bucket = 5, mtry = ncol(X),
                      keep.inbag = TRUE, num.threads = threads)
result <- best(function() predict(fit, new, type = "se", num.threads = threads))$seconds
"""


class Outcome(NamedTuple):
    """The seconds of a fit, centring included; the average effect; and each new row's effect."""

    seconds: float
    average: float
    average_error: float
    effects: np.ndarray
    errors: np.ndarray


def fit_quickwood(trial: Trial, new: np.ndarray, trees: int, threads: int, seed: int) -> Outcome:
    start, forest = (
        time.perf_counter(),
        quickwood.CausalForest(trees, n_jobs=threads, random_state=seed),
    )
    forest.fit(trial.X, trial.y, treatment=trial.treatment)
    seconds, effects = time.perf_counter() - start, forest.predict(new)
    errors = (
        np.diff(forest.predict_interval(new))[:, 0] / 3.92 if trees >= 200 else effects * np.nan
    )
    try:
        average = forest.average_effect()
    except ValueError:  # Too little overlap.
        return Outcome(seconds, np.nan, np.nan, effects, errors)
    return Outcome(seconds, average.estimate, average.standard_error, effects, errors)


def fit_grf(trial: Trial, new: np.ndarray, trees: int, threads: int, seed: int) -> Outcome:
    arrays = trial._asdict() | {"new": new, "settings": np.array([trees, threads, seed])}
    found = rscript.run(GRF, arrays, budget=0)
    return Outcome(*found[:3], *found[3:].reshape(2, -1))


def fit_econml(trial: Trial, new: np.ndarray, trees: int, threads: int, seed: int) -> Outcome:
    from econml.dml import CausalForestDML

    # Its default would also try linear models, and search their settings.
    models = {"model_y": "forest", "model_t": "forest", "discrete_treatment": True}
    forest = CausalForestDML(**models, n_estimators=trees, n_jobs=threads, random_state=seed)
    start = time.perf_counter()
    forest.fit(trial.y, trial.treatment, X=trial.X)
    seconds, found = time.perf_counter() - start, forest.effect_inference(new)
    average = float(forest.ate_.item()), float(forest.ate_stderr_.item())
    return Outcome(seconds, *average, found.point_estimate, found.stderr)


def compare_design(design: str, fits: dict, threads: int) -> None:
    truth = simulate(design, 10**6, 10**6).effect.mean()
    for name, fit in fits.items():
        rows = []
        for seed in range(SEEDS):
            new = simulate(design, 1000 + seed, 1000)
            found = fit(simulate(design, seed, 2000), new.X, 1000, threads, seed)
            misses, miss = found.effects - new.effect, found.average - truth
            covered = np.mean(np.abs(misses) <= 1.96 * found.errors)
            holds = np.nan if np.isnan(miss) else abs(miss) <= 1.96 * found.average_error
            rows.append([found.seconds, np.sqrt(np.mean(misses**2)), covered, miss, holds])
        refused = str(np.isnan(rows).any(axis=1).sum())
        report.print_row(design, name, *(f"{x:.3f}" for x in np.nanmean(rows, axis=0)), refused)


def redrawn(source: str, n_rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """New rows of Friedman's first problem, or a sample of a real table."""
    if source.startswith("friedman"):
        X, y = make_friedman1(n_rows, noise=3, random_state=seed)
        return X, y > 14 if source.endswith("classes") else y
    X, y = real_data.read(source)
    rows = np.random.default_rng(seed).choice(len(y), n_rows, replace=False)
    return X.iloc[rows], y.to_numpy()[rows]


def compare_spread(threads: int) -> None:
    print("The mean standard error over the deviation between refits; its own deviation, likewise")
    report.print_row("table", "rows, trees", *(f"leaf {leaf}" for leaf in LEAVES * 2))
    for source, cls, n_rows, trees in SPREADS:
        new, found = redrawn(source, 200, REDRAWS)[0], []
        for leaf in LEAVES:
            forest = cls(trees, min_samples_leaf=leaf, n_jobs=threads, handle_unknown="ignore")
            predict, predictions, errors = getattr(forest, "predict_proba", forest.predict), [], []
            for seed in range(REDRAWS):
                forest.set_params(random_state=seed).fit(*redrawn(source, n_rows, seed))
                predictions.append(predict(new))
                errors.append(quickwood.standard_error(forest, new).mean())
            spread = np.std(predictions, axis=0, ddof=1).mean()
            found.append([np.mean(errors) / spread, np.std(errors) / spread])
        ratios = (f"{ratio:.2f}" for ratio in np.transpose(found).ravel())
        report.print_row(source, f"{n_rows}, {trees}", *ratios)


def measure_large_errors(threads: int) -> None:
    X, y = make_friedman1(1_000_000, noise=3, random_state=0)
    limits = {"max_samples": 0.02, "min_samples_leaf": 5, "max_features": 3}
    forest = quickwood.RandomForestRegressor(1000, n_jobs=threads, random_state=0, **limits)
    call = partial(quickwood.standard_error, forest.fit(X, y), X[:2000])
    seconds, peak = with_peak(partial(best_seconds, call, 0))
    report.print_row("errors/large", "quickwood", f"{seconds:.3f}", f"{peak:.0f} MB")


def time_standard_errors(run: Run, threads: int) -> None:
    X, y = (part.to_numpy(np.float32) for part in real_data.read("california"))
    order = np.random.default_rng(0).permutation(len(y))
    new, X, y = X[order[:2000]], X[order[2000:12000]], y[order[2000:12000]]
    forest = quickwood.RandomForestRegressor(
        500, min_samples_leaf=5, n_jobs=threads, random_state=0
    )
    forest.fit(X, y)
    start = time.perf_counter()
    quickwood.standard_error(forest, new)
    times = {"quickwood": time.perf_counter() - start}
    times["again"] = best_seconds(partial(quickwood.standard_error, forest, new), run.budget)
    if run.peers and find_spec("forestci"):
        from forestci import random_forest_error

        times["forestci"] = best_seconds(
            partial(random_forest_error, forest.to_sklearn(), X.shape, new), 0
        )
    if run.peers and rscript.version("ranger"):
        arrays = {"X": X, "y": y, "new": new, "threads": np.array([threads])}
        [times["ranger"]] = rscript.run(RANGER, arrays, budget=0)
    for name, seconds in times.items():
        report.print_row("errors/speed", name, f"{seconds:.3f}")


def main(run: Run) -> None:
    fits = {"quickwood": fit_quickwood}
    fits |= {"grf": fit_grf} if run.peers and rscript.version("grf") else {}
    fits |= {"econml": fit_econml} if run.peers and find_spec("econml") else {}

    def is_chosen(label: str) -> bool:
        return any(fnmatch(label, pattern) for pattern in run.patterns)

    for threads in run.threads:
        print(
            f"\nThreads: {threads}. Means of {SEEDS} seeds; bias and coverage are of the average."
        )
        report.print_row(
            "workload", "library", "fit (s)", "RMSE", "coverage", "bias", "covered", "refused"
        )
        for design in filter(is_chosen, DESIGNS):
            compare_design(design, fits, threads)
        for name, fit in fits.items():
            for label in filter(is_chosen, ["nsw", "nhefs"]):
                trial = study(label)
                found = fit(trial, trial.X, 2000, threads, 0)
                report.print_row(
                    label,
                    name,
                    f"{found.seconds:.3f}",
                    f"{found.average:.4g}",
                    f"+-{found.average_error:.3g}",
                )
            if is_chosen("large"):
                trial = simulate(DESIGNS[0], 0, 20_000, 20)
                found, peak = with_peak(partial(fit, trial, trial.X[:100], 100, threads, 0))
                report.print_row("large", name, f"{found.seconds:.3f}", f"{peak:.0f} MB")
        if is_chosen("errors/spread"):
            compare_spread(threads)
        if is_chosen("errors/speed"):
            time_standard_errors(run, threads)
        if is_chosen("errors/large"):
            measure_large_errors(threads)
