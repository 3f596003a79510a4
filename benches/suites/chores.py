"""Finding outliers, filling gaps and choosing columns, each beside its peers."""

import time
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec

import numpy as np
import sklearn.ensemble
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import roc_auc_score

import quickwood
import real_data
from harness import report, rscript
from harness.memory import with_peak
from harness.run import Run
from harness.timing import best_seconds, median_seconds

NULL_RUNS = 40
MASKS = 3
"""Choices of the cells to remove. In any one, a few extreme values can decide the RMSE."""
SELECTION_SHAPES = {"normal": (2000, 100), "binary": (2000, 30), "long": (20_000, 30)}
MISS_FOREST = """
library(missForest)
fit <- best(function() missForest(X, maxiter = 3, ntree = 10, num.threads = threads)$ximp)
result <- c(fit$seconds, t(fit$value))
"""


def outliers(n_rows: int, dtype: type, run: Run, threads: int) -> list[tuple]:
    """Milliseconds to fit and to score all rows, microseconds for one row, and the AUC."""
    X = np.random.default_rng(0).standard_normal((n_rows, 10), dtype)
    is_odd = np.arange(n_rows) % 100 == 0
    X[is_odd] *= 2
    models = {"quickwood": quickwood.IsolationForest(n_jobs=threads, random_state=0)}
    if run.peers:
        models["scikit-learn"] = sklearn.ensemble.IsolationForest(n_jobs=threads, random_state=0)
    if run.peers and find_spec("coniferest"):
        from coniferest.isoforest import IsolationForest

        models["coniferest"] = IsolationForest(n_jobs=threads, random_seed=0)
    return [
        (
            name,
            1e3 * best_seconds(partial(model.fit, X), run.budget),
            1e3 * best_seconds(partial(model.score_samples, X), run.budget),
            1e6 * median_seconds(model.score_samples, list(X[:200, None]), run.budget / 2),
            roc_auc_score(is_odd, -model.score_samples(X)),
        )
        for name, model in models.items()
    ]


def impute(library: str, X: np.ndarray, threads: int) -> tuple[float, np.ndarray]:
    """The seconds for three rounds of ten trees, and the filled table."""
    warnings.filterwarnings("ignore", ".*Early stopping")
    if library == "missForest":
        found = rscript.run(MISS_FOREST, {"X": X, "threads": np.array([threads])}, budget=0)
        return found[0], found[1:].reshape(X.shape)
    imputer = quickwood.ForestImputer(10, max_iter=3, n_jobs=threads, random_state=0)
    if library != "quickwood":
        module = sklearn.ensemble if library == "scikit-learn" else quickwood
        forest = module.RandomForestRegressor(10, n_jobs=threads, random_state=0)
        imputer = IterativeImputer(forest, max_iter=3)
    start, filled = time.perf_counter(), imputer.fit_transform(X)
    return time.perf_counter() - start, filled


def gaps(table: str, run: Run, threads: int) -> list[tuple]:
    """With a fifth of the cells removed: seconds, RMSE and MAE over those of the mean, and MB."""
    whole = real_data.read(table)[0].to_numpy(float)
    whole = whole[:, np.ptp(whole, axis=0) > 0]
    peers = ["scikit-learn", "iterative, ours", *filter(rscript.version, ["missForest"])]
    rows = []
    for name in ["quickwood", *peers * bool(run.peers)]:
        found = np.array([imputation(name, whole, seed, threads) for seed in range(MASKS)])
        rows.append((name, found[:, 0].min(), *found[:, 1:].mean(axis=0)))
    return rows


def imputation(library: str, whole: np.ndarray, seed: int, threads: int) -> tuple[float, ...]:
    """The figures of `gaps` for one choice of cells."""
    X = np.where(np.random.default_rng(seed).random(whole.shape) < 0.2, np.nan, whole)
    (seconds, filled), peak = with_peak(partial(impute, library, X, threads))
    ours, means = (np.isnan(X) * abs(guess - whole) for guess in (filled, np.nanmean(X, axis=0)))
    rmse = np.sqrt((ours**2).sum(axis=0) / (means**2).sum(axis=0))
    return seconds, rmse.mean(), (ours.sum(axis=0) / means.sum(axis=0)).mean(), peak


def relevant_columns(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows of two classes, in which the first 15 columns matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=SELECTION_SHAPES[name])
    if name == "binary":
        X[:, :15] = X[:, :15] > 0
    signal = (X[:, :15] - X[:, :15].mean(axis=0)).sum(axis=1) * (1 if name == "normal" else 0.5)
    return X, rng.random(len(X)) < 1 / (1 + np.exp(-signal))


def selection(name: str, run: Run, threads: int) -> list[tuple]:
    """Seconds, and how many relevant and other columns are chosen."""
    X, y = relevant_columns(name)
    rounds = {"n_rounds": 29} if name == "normal" else {}
    selectors = {"quickwood": quickwood.ForestSelector(n_jobs=threads, random_state=0, **rounds)}
    if run.peers and find_spec("boruta"):
        from boruta import BorutaPy

        # Its manual recommends this depth.
        forest = sklearn.ensemble.RandomForestClassifier(max_depth=5, n_jobs=threads)
        selectors["BorutaPy"] = BorutaPy(forest, 100, max_iter=30, random_state=0)
    rows = []
    for library, selector in selectors.items():
        seconds = best_seconds(partial(selector.fit, X, y), 0)
        rows.append((library, seconds, selector.support_[:15].sum(), selector.support_[15:].sum()))
    return rows


def false_alarms(table: str, run: Run, threads: int) -> list[tuple]:
    """Of `NULL_RUNS` shuffled targets: the seconds for each, and how many select anything."""
    X, y = (part.to_numpy() for part in real_data.read(table))
    start, alarms = time.perf_counter(), 0
    for seed in range(NULL_RUNS):
        selector = quickwood.ForestSelector(n_jobs=threads, random_state=seed)
        alarms += selector.fit(X, np.random.default_rng(seed).permutation(y)).support_.any()
    return [("quickwood", (time.perf_counter() - start) / NULL_RUNS, alarms, NULL_RUNS)]


WORKLOADS: dict[str, partial[list[tuple]]] = {
    "outliers/float32": partial(outliers, 286_000, np.float32),
    "outliers/float64": partial(outliers, 286_000, np.float64),
    "outliers/small": partial(outliers, 1000, np.float64),
    **{f"gaps/{name}": partial(gaps, name) for name in ("california", "magic", "sonar")},
    **{f"selection/{name}": partial(selection, name) for name in SELECTION_SHAPES},
    **{f"shuffled/{name}": partial(false_alarms, name) for name in ("sonar", "leukemia")},
}


def main(run: Run) -> None:
    described: set[Callable] = set()
    for threads in run.threads:
        print(f"\nThreads: {threads}.")
        for label, measure in WORKLOADS.items():
            if not any(fnmatch(label, pattern) for pattern in run.patterns):
                continue
            if measure.func not in described:
                described.add(measure.func)
                print(measure.func.__doc__)
            try:
                for name, *numbers in measure(run, threads):
                    report.print_row(label, name, *(f"{number:.4g}" for number in numbers))
            except real_data.MissingDataError as error:
                print(f"{label:24}skipped: {error}")
