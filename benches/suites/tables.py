"""Raw frames: fits against YDF and encoder pipelines, accuracy, unseen levels, and conversion."""

import warnings
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.model_selection import GroupKFold, train_test_split
from sklearn.preprocessing import TargetEncoder

import real_data
from harness.libraries import Library, Quickwood, ScikitLearn, Ydf
from harness.run import Run
from harness.timing import best_seconds
from harness.workloads import Data, Workload
from quickwood.core import Categorical, Forest, tree_seeds

SEEDS = 5


def raw(name: str, rows: int | None = None, seed: int = 0) -> Data:
    frame, target = real_data.read(name)
    y = target.cat.codes.to_numpy(int) if target.dtype == "category" else target.to_numpy(float)
    sizes = {"test_size": 0.2} if rows is None else {"train_size": rows, "test_size": rows // 4}
    return Data(*train_test_split(frame, y, random_state=seed, **sizes))


def table(name: str, task: str, trees: int, drawn: int, rows: int | None = None) -> Workload:
    params = {"n_estimators": trees, "max_features": drawn}
    return Workload(f"raw/{name}", partial(raw, name, rows), f"RandomForest{task}", params)


WORKLOADS = [
    table("adult", "Classifier", 100, 3),
    table("ames", "Regressor", 100, 79),
    table("flights", "Regressor", 40, 19, rows=100_000),
]
#: The category by which each table is split, so that every level of the test rows is new.
SPLIT_BY = {"raw/ames": "Neighborhood", "raw/flights": "carrier"}
NUMERIC = [
    table("california", "Regressor", 100, 8),
    table("covertype", "Regressor", 100, 7, 50_000),
]


class Target(ScikitLearn):
    def __init__(self, workload: Workload, data: Data, threads: int) -> None:
        # Whole minutes or dollars would be taken for classes.
        kind = "binary" if workload.classification else "continuous"
        self.encoder = TargetEncoder(target_type=kind)
        super().__init__(workload, data, threads)


class YdfOnFrame(Ydf):
    offers: ClassVar = None

    @staticmethod
    def columns(X: pd.DataFrame) -> dict[str, np.ndarray]:
        return {
            name: column.astype(object).fillna("").to_numpy(str)
            if column.dtype == "category"
            else column.to_numpy()
            for name, column in X.items()
        }


def peers(run: Run) -> dict[str, type[Library]]:
    known = [
        ("sklearn", "ordinal", ScikitLearn),
        ("sklearn", "target", Target),
        ("ydf", "ydf", YdfOnFrame),
    ]
    return {label: library for peer, label, library in known if peer in run.peers}


def mean_score(run: Run, library: type[Library], workload: Workload, splits: list[Data]) -> str:
    scores = []
    for data in splits:
        fitted = library(workload, data, max(run.threads))
        fitted.fit()
        scores.append(fitted.score(fitted.predict(data.X_test)))
    return f"{np.mean(scores):.4f}"


def mean_scores(run: Run, workload: Workload, splits: list[Data]) -> str:
    libraries = {"quickwood": Quickwood} | peers(run)
    libraries.pop("ydf", None)
    return "   ".join(
        f"{label} {mean_score(run, library, workload, splits)}"
        for label, library in libraries.items()
    )


def accuracy(run: Run) -> None:
    print(f"\nMean score over {SEEDS} splits")
    for workload, _ in run.select(WORKLOADS):
        splits = [workload.load(seed=seed) for seed in range(SEEDS)]
        print(f"{workload.name:24}{mean_scores(run, workload, splits)}")


def split_by(column: str, X: pd.DataFrame, y: np.ndarray, keep: bool) -> list[Data]:
    """Folds that share no level of `column`, which stays in X only if `keep`."""
    folds = GroupKFold(SEEDS).split(X, groups=X[column].cat.codes)
    X = X if keep else X.drop(columns=column)
    return [Data(X.iloc[train], X.iloc[test], y[train], y[test]) for train, test in folds]


def unseen_levels(run: Run) -> None:
    print(f"\nMean score over {SEEDS} folds whose test rows all have a new level of one column")
    for workload, data in run.select([w for w in WORKLOADS if w.name in SPLIT_BY]):
        column = SPLIT_BY[workload.name]
        folds = partial(split_by, column, data.X_train, data.y_train)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            scores = mean_scores(run, workload, folds(keep=True))
            without = mean_score(run, Quickwood, workload, folds(keep=False))
        print(f"{workload.name:24}{scores}   quickwood without {column} {without}")


def price_of_hiding() -> None:
    print(f"\nRMSE on known levels: 50 levels, 3,000 rows, noise of 0.1; mean of {SEEDS} tables")
    for label, blur in (("no stand-in", 1e3), ("a rough stand-in", 3), ("a close stand-in", 0.3)):
        errors = np.zeros(2)
        for seed in range(SEEDS):
            rng = np.random.default_rng(seed)
            level, x = rng.integers(0, 50, 6000), rng.normal(size=6000)
            effect = rng.normal(0, 3, 50)[level]
            X, y = np.c_[level, x, rng.normal(effect, blur)], rng.normal(effect + x, 0.1)
            for hides in (False, True):
                levels, seeds = Categorical([0], hide_levels=hides), tree_seeds(seed, 50)
                forest = Forest.fit(X[:3000], y[:3000], seeds=seeds, categorical=levels)
                error = np.mean((forest.predict(X[3000:]) - y[3000:]) ** 2) ** 0.5
                errors[int(hides)] += error / SEEDS
        print(f"{label:24}nothing hidden {errors[0]:.3f}   some levels hidden {errors[1]:.3f}")


def conversion(run: Run) -> None:
    print("\nReading a frame, as a share of predicting it, and one row in all; one thread")
    for workload, data in run.select([*NUMERIC, WORKLOADS[0]]):
        fitted = Quickwood(workload, data, 1)
        fitted.fit()
        model, frame = fitted.model, data.X_test.reset_index(drop=True)
        for library, X in (
            ("pandas", frame),
            ("polars", pl.from_pandas(frame)),
            ("pyarrow", pa.table(frame)),
        ):
            calls = (
                partial(model._read_rows, X),
                partial(model.predict, X),
                partial(model.predict, X[:1]),
            )
            read, whole, row = (best_seconds(call, run.budget / 4) for call in calls)
            figures = f"{read / whole:7.2%} of {1e3 * whole:6.1f} ms{1e6 * row:8.0f} us"
            print(f"{workload.name:24}{library:10}{figures}")


def main(run: Run) -> None:
    run.compare(WORKLOADS, peers(run))
    accuracy(run)
    unseen_levels(run)
    price_of_hiding()
    conversion(run)
