"""Survival forests, against scikit-survival, rftvc, grf and randomForestSRC."""

import math
import pickle
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import quickwood
from harness import report, rscript
from harness.memory import with_peak
from harness.run import Run
from harness.survival_data import Cohort, study, weibull
from harness.timing import best_seconds
from quickwood._core import concordance
from real_data import MissingDataError

# Each with its number of trees.
COHORTS: dict[str, tuple[Callable[[], Cohort], int]] = {
    "gbsg2": (partial(study, "gbsg2"), 100),
    "flchain": (partial(study, "flchain"), 50),
    "days": (partial(weibull, 20_000), 50),
    "distinct": (partial(weibull, 20_000, whole_days=False), 10),
    "million": (partial(weibull, 1_000_000, whole_days=False), 4),
}
HORIZONS = 5
# Peers that are slow or large grow this many trees, and then have no C-index to compare.
FEW_TREES = {
    "scikit-survival": {"flchain": 10, "days": 2},
    "randomForestSRC": {"flchain": 3, "days": 2},
}
TOO_LARGE = {"distinct": {"scikit-survival", "randomForestSRC"}}

# Both get a bag of as many distinct rows as ours, all cuts of as many features, and leaves of 3.
R_FITS = {
    "grf": """
fit <- best(function() grf::survival_forest(
  X, time, event, num.trees = trees, mtry = features, min.node.size = 3, sample.fraction = 0.632,
  honesty = FALSE, alpha = 0, fast.logrank = TRUE, compute.oob.predictions = FALSE,
  prediction.type = "Nelson-Aalen", num.threads = threads, seed = 1))
use <- best(function() predict(fit$value, new, num.threads = threads)$predictions)
risks <- -rowSums(log(pmax(use$value, 1e-300)))
""",
    "randomForestSRC": """
options(rf.cores = threads)
fit <- best(function() randomForestSRC::rfsrc(
  Surv(time, event) ~ ., data.frame(time, event, X), ntree = trees, mtry = features, nodesize = 3,
  nsplit = 0, ntime = 0, perf.type = "none", seed = -1))
use <- best(function() predict(fit$value, data.frame(new))$predicted)
risks <- use$value
""",
}


class Timing(NamedTuple):
    """Seconds for all the trees, or None for what a peer cannot do."""

    fit: float
    risks: float
    curves: float | None
    horizons: float | None
    bytes: float
    predicted: np.ndarray


def time_python(
    model: Any, data: Cohort, y: np.ndarray, curves: dict[str, Any] | None, budget: float
) -> Timing:
    """`curves` are the keywords that make `predict_survival_function` return an array."""
    fit = best_seconds(partial(model.fit, data.X_train, y), budget)
    risks = best_seconds(partial(model.predict, data.X_test), budget / 2)
    predict = partial(model.predict_survival_function, data.X_test)
    whole = None if curves is None else best_seconds(partial(predict, **curves), budget / 2)
    few = whole
    if not type(model).__module__.startswith("sksurv"):
        times = np.quantile(data.y_train["time"], np.linspace(0.1, 0.7, HORIZONS))
        few = best_seconds(partial(predict, times=times), budget / 2)
    return Timing(fit, risks, whole, few, len(pickle.dumps(model)), model.predict(data.X_test))


def time_library(name: str, data: Cohort, trees: int, threads: int, budget: float) -> Timing:
    shared = {"n_estimators": trees, "n_jobs": threads, "random_state": 0}
    has_few_times = len(np.unique(data.y_train["time"])) < 5000
    as_array = {"return_array": True} if has_few_times else None
    if name == "quickwood":
        model = quickwood.RandomSurvivalForest(**shared)
        return time_python(model, data, data.y_train, as_array, budget)
    if name == "scikit-survival":
        from sksurv.ensemble import RandomSurvivalForest

        return time_python(RandomSurvivalForest(**shared), data, data.y_train, as_array, budget)
    events, times = data.y_train["event"], data.y_train["time"]
    if name == "rftvc":
        import rftvc

        model = rftvc.SurvivalForestTV(**shared, min_ids_leaf=3, min_events_leaf=1, bootstrap=True)
        # It refuses a time of 0.
        y = rftvc.make_survival_y(np.maximum(times, 1e-9), events)
        return time_python(model, data, y, as_array and {}, budget)
    settings = np.array([trees, threads, math.isqrt(data.X_train.shape[1])])
    script = (
        f"library({name}); trees <- settings[1]; threads <- settings[2]; features <- settings[3]"
        f"{R_FITS[name]}size <- length(serialize(fit$value, NULL))\n"
        "result <- c(fit$seconds, use$seconds, size, risks)"
    )
    arrays = {"X": data.X_train, "new": data.X_test, "time": times, "event": events}
    fit, use, size, *risks = rscript.run(script, arrays | {"settings": settings}, budget)
    # One call gives both its risks and its curves.
    return Timing(fit, use, use, None, size, np.array(risks))


def validated_fit(data: Cohort, threads: int) -> int:
    """Fits ten trees with an OOB score, predicts a few horizons, and returns the model's size."""
    model = quickwood.RandomSurvivalForest(10, oob_score=True, n_jobs=threads, random_state=0)
    times = np.quantile(data.y_train["time"], np.linspace(0.1, 0.7, HORIZONS))
    model.fit(data.X_train, data.y_train).predict_survival_function(data.X_train, times=times)
    return len(pickle.dumps(model))


def main(run: Run) -> None:
    modules = {"scikit-survival": "sksurv", "rftvc": "rftvc"}
    peers = [name for name, module in modules.items() if find_spec(module)]
    peers = [*peers, *filter(rscript.version, R_FITS)] if run.peers else []
    for threads in run.threads:
        print(f"\nThreads: {threads}. Milliseconds and kB a tree; predictions of up to 5,000 rows.")
        report.print_row("workload", "library", *Timing._fields[:4], "kB", "C-index")
        ratios = report.Ratios()
        for label, (load, n_trees) in COHORTS.items():
            if not any(fnmatch(label, pattern) for pattern in run.patterns):
                continue
            try:
                data = load()
            except MissingDataError as error:
                print(f"{label:24}skipped: {error}")
                continue
            found = {}
            for name in ["quickwood", *peers * (label != "million")]:
                if name in TOO_LARGE.get(label, ()):
                    continue
                trees = FEW_TREES.get(name, {}).get(label, n_trees)
                *totals, risks = time_library(name, data, trees, threads, run.budget)
                found[name] = [total and total / trees for total in totals]
                y = np.c_[data.y_test["event"], data.y_test["time"]]
                cells = [f"{1e3 * time:.4g}" if time else "-" for time in found[name][:4]]
                score = f"{concordance(y, risks):.4f}" if trees == n_trees else "-"
                report.print_row(label, name, *cells, f"{found[name][4] / 1e3:.1f}", score)
            if label == "distinct":
                size, peak = with_peak(partial(validated_fit, data, threads))
                print(f"{label:24}with an OOB score: {size / 1e6:.1f} MB, at most {peak:.0f} MB")
            for at, ours in enumerate(found.pop("quickwood")[:4]):
                if ours:
                    ratios.add(
                        label, Timing._fields[at], ours, {n: t[at] for n, t in found.items()}
                    )
        ratios.print("Times faster than the fastest peer")
