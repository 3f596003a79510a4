"""What `oob_score` adds to a fit, and `GridSearchOOB` against cross-validation and defaults."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from time import perf_counter, process_time
from typing import Any

import numpy as np
import sklearn.ensemble
from scipy.stats import gmean
from sklearn import datasets
from sklearn.base import clone
from sklearn.metrics import accuracy_score, get_scorer, r2_score
from sklearn.model_selection import GridSearchCV, KFold, train_test_split

import quickwood
import real_data
from harness import report
from harness.libraries import by_column
from harness.run import Run
from harness.timing import best_seconds
from harness.workloads import STANDARD, Data, Workload

FOLDS = 5
SEARCH_ROWS = 8000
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


def search_table(
    name: str, task: str, load: Callable[[], tuple[Any, Any]] | None = None
) -> Workload:
    def split(seed: int = 0) -> Data:
        X, y = load() if load else real_data.read(name)
        y = np.unique(y, return_inverse=True)[1] if task == "Classifier" else np.asarray(y, float)
        train = min(SEARCH_ROWS, int(0.7 * len(y)))
        sizes = {"train_size": train, "test_size": min(SEARCH_ROWS, len(y) - train)}
        return Data(*train_test_split(X, y, random_state=seed, **sizes))

    return Workload(name, split, f"RandomForest{task}", {"n_estimators": 100})


#: The default search was designed on the first of these, and the second only judged it.
SEARCH_TABLES = {
    "design": [
        *(search_table(name, "Regressor") for name in ("california", "ames")),
        search_table("diabetes", "Regressor", partial(datasets.load_diabetes, return_X_y=True)),
        *(
            search_table(name, "Classifier")
            for name in ("magic", "letter", "adult", "vehicle", "sonar")
        ),
    ],
    "check": [
        *(search_table(name, "Regressor") for name in ("protein", "flights")),
        *(
            search_table(name, "Classifier")
            for name in ("higgs", "covertype", "sensorless", "mammography", "ionosphere", "glass")
        ),
        search_table("digits", "Classifier", partial(datasets.load_digits, return_X_y=True)),
    ],
}


def full_grid(n_features: int) -> list[dict[str, list[Any]]]:
    """Up to 45 settings in twelve fits, whose choices the default search should match."""

    def features(*shares: float) -> dict[str, list[int]]:
        return {"max_features": sorted({max(1, round(share * n_features)) for share in shares})}

    splits, some = {"min_samples_split": [2, 5, 10, 20]}, features(0.2, 0.4, 0.7)
    return [
        features(n_features**-0.5, 0.1, 0.2, 0.4, 0.7, 1.0) | splits,
        some | {"min_samples_leaf": [5], "min_samples_split": [10, 20, 50]},
        some | splits | {"max_samples": [2.0], "n_estimators": [270]},
    ]


def search_trial(workload: Workload, seed: int, threads: int) -> np.ndarray:
    """Processor seconds, test loss and the OOB loss claimed, for a fit and then each search."""
    data = workload.load(seed)
    plain = forest(quickwood, workload, threads, **workload.params).set_params(random_state=seed)
    scoring = "accuracy" if workload.classification else "neg_mean_squared_error"
    perfect = int(workload.classification)
    plain.set_params(handle_unknown="ignore").fit(data.X_train, data.y_train)  # To warm up.
    grids = None, full_grid(data.X_train.shape[1])
    figures = []
    for model in plain, *(quickwood.GridSearchOOB(plain, grid) for grid in grids):
        start = process_time()
        model.fit(data.X_train, data.y_train)
        seconds = process_time() - start
        loss = perfect - get_scorer(scoring)(model, data.X_test, data.y_test)
        unit = 1 if workload.classification else data.y_train.var()
        figures.append((seconds, loss, unit * (1 - getattr(model, "best_score_", np.nan))))
    return np.array(figures)


def default_search(run: Run, threads: int) -> None:
    print("The default search and a full grid. Loss is the test error rate or squared error.")
    print("Time is in default fits. A claim is best_score_ as a loss, over the test loss.")
    columns = "time", "grid time", "loss/grid", "loss/fit", "claim", "grid claim"
    for half, workloads in SEARCH_TABLES.items():
        report.print_row("workload", "", *columns)
        named = [replace(each, name=f"search-{half}/{each.name}") for each in workloads]
        rows = []
        for workload, data in run.select(named):
            # A small table is quick, and its few test rows make a noisy judge.
            seeds = range(3 if len(data.y_train) > 2000 else 30)
            trials = [search_trial(workload, seed, threads) for seed in seeds]
            seconds, loss, claim = np.mean(trials, axis=0).T
            rows.append([*seconds[1:] / seconds[0], *loss[1] / loss[[2, 0]], *(claim / loss)[1:]])
            report.print_row(workload.name.split("/")[1], half, *(f"{x:.3f}" for x in rows[-1]))
        for label, summarise in (("geometric mean", gmean), ("highest", np.max)) if rows else ():
            report.print_row(label, half, *(f"{x:.3f}" for x in summarise(rows, axis=0)))


def main(run: Run) -> None:
    for threads in run.threads:
        for part in (oob_cost, grids, choices, defaults, default_search):
            print(f"\nThreads: {threads}")
            part(run, threads)
