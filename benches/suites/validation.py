"""What `oob_score` adds to a fit, and `GridSearchOOB` against cross-validation and defaults."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import sklearn.ensemble
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold

import quickwood
from harness import report
from harness.libraries import by_column
from harness.run import Run
from harness.timing import best_seconds
from harness.workloads import STANDARD, Data, Workload

FOLDS = 5
# scikit-learn would take a quarter of an hour, so it grows this many trees on one fold.
PEER_TREES = 2
GRIDS = {
    # The best case: three fits serve all 60 settings.
    "depths": {
        "max_features": [0.3, 0.6, 1.0],
        "max_depth": [8, 12, 16, 24, None],
        "min_samples_split": [2, 5, 10, 20],
    },
    # Leaf sizes cost a fit each, so these 60 settings take twelve.
    "leaves": {
        "max_features": [0.3, 0.6, 1.0],
        "max_depth": [8, 12, 16, 24, None],
        "min_samples_leaf": [1, 2, 5, 10],
    },
}


def renamed(prefix: str, *names: str) -> list[Workload]:
    return [replace(STANDARD[name], name=f"{prefix}/{name}") for name in names]


def forest(library: Any, workload: Workload, threads: int, **params: Any) -> Any:
    return getattr(library, workload.estimator)(**params, n_jobs=threads, random_state=0)


def oob_cost(run: Run, threads: int) -> None:
    report.print_row("workload", "", "fit (s)", "with OOB", "added")
    for workload, data in run.select(renamed("oob", *STANDARD)):
        plain, scored = (
            best_seconds(partial(model.fit, data.X_train, data.y_train), run.budget)
            for oob_score in (False, True)
            for model in [
                forest(quickwood, workload, threads, **workload.params, oob_score=oob_score)
            ]
        )
        added = f"{scored / plain - 1:.1%}"
        report.print_row(workload.name, "", f"{plain:.4f}", f"{scored:.4f}", added)


def print_search(label: str, name: str, seconds: float, model: Any, data: Data) -> None:
    score = "-" if model is None else f"{model.score(data.X_test, data.y_test):.4f}"
    report.print_row(label, name, f"{seconds:.2f}", score)


def grids(run: Run, threads: int) -> None:
    report.print_row("workload", "search", "fit (s)", "test score")
    ratios = report.Ratios()
    for name, grid in GRIDS.items():
        for workload, data in run.select(renamed(f"grid-{name}", "california", "magic")):
            table, trees = (data.X_train, data.y_train), workload.params["n_estimators"]
            search = quickwood.GridSearchOOB(
                forest(quickwood, workload, threads, n_estimators=trees), grid
            )
            ours = best_seconds(partial(search.fit, *table), run.budget)
            print_search(workload.name, "GridSearchOOB", ours, search, data)
            if "sklearn" in run.peers:
                few = forest(sklearn.ensemble, workload, 1, n_estimators=PEER_TREES)
                fold = [next(KFold(FOLDS).split(data.X_train))]
                results = GridSearchCV(few, grid, cv=fold, refit=False).fit(*table).cv_results_
                # Scoring and the refit are left out, and threads are taken to scale perfectly.
                theirs = results["mean_fit_time"].sum() * FOLDS * trees / PEER_TREES / threads
                print_search("", "sklearn, scaled", theirs, None, data)
                ratios.add(workload.name, "search", ours, {"sklearn, scaled": theirs})
    ratios.print("Times faster than GridSearchCV")


def choices(run: Run, threads: int) -> None:
    """Both searches run on quickwood's forests, so only their choices differ."""
    report.print_row("workload", "search", "fit (s)", "test score")
    for workload, data in run.select(renamed("choice", "california", "magic")):
        model = forest(quickwood, workload, threads, n_estimators=workload.params["n_estimators"])
        for kind in (quickwood.GridSearchOOB, partial(GridSearchCV, cv=FOLDS)):
            search = kind(clone(model), GRIDS["depths"])
            seconds = best_seconds(partial(search.fit, data.X_train, data.y_train), 0)
            print_search(workload.name, type(search).__name__, seconds, search, data)
            print(f"{'':24}{search.best_params_}")


def default_learners(
    run: Run, workload: Workload, data: Data, threads: int
) -> dict[str, Callable[[], Any]]:
    """For each library, a function that trains with no choices made and returns the predictor."""
    table = data.X_train, data.y_train

    def ydf() -> Any:
        import ydf

        task = ydf.Task.CLASSIFICATION if workload.classification else ydf.Task.REGRESSION
        learner = ydf.RandomForestLearner(label="y", task=task, num_threads=threads)
        model = learner.train({**by_column(data.X_train), "y": data.y_train}, verbose=0)
        predict = model.predict_class if workload.classification else model.predict
        return lambda X: predict(by_column(X)).astype(data.y_train.dtype)

    def fastforest() -> Any:
        import fastforest

        kind = fastforest.FastForestClassifier if workload.classification else fastforest.FastForest
        return kind(seed=0).fit(*table).predict

    ours, theirs = (forest(library, workload, threads) for library in (quickwood, sklearn.ensemble))
    learners = {
        "GridSearchOOB": lambda: quickwood.GridSearchOOB(ours).fit(*table).predict,
        "quickwood": lambda: ours.fit(*table).predict,
    }
    peers = {"sklearn": lambda: theirs.fit(*table).predict, "ydf": ydf}
    learners |= {name: learn for name, learn in peers.items() if name in run.peers}
    return learners | ({"fastforest": fastforest} if find_spec("fastforest") else {})


def defaults(run: Run, threads: int) -> None:
    print("fastforest uses every core, unless RAYON_NUM_THREADS is set.")
    report.print_row("workload", "library", "fit (s)", "test score")
    names = "breast_cancer", "california", "magic", "protein", "letter", "synth100k"
    for workload, data in run.select(renamed("defaults", *names)):
        metric = accuracy_score if workload.classification else r2_score
        for name, learn in default_learners(run, workload, data, threads).items():
            start = perf_counter()
            predict, seconds = learn(), perf_counter() - start
            score = metric(data.y_test, predict(data.X_test))
            report.print_row(workload.name, name, f"{seconds:.2f}", f"{score:.4f}")


def main(run: Run) -> None:
    for threads in run.threads:
        for part in (oob_cost, grids, choices, defaults):
            print(f"\nThreads: {threads}")
            part(run, threads)
