"""Raw frames: fits against YDF and encoder pipelines, accuracy over seeds, and conversion."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, TargetEncoder

import real_data
from harness.libraries import Library, Quickwood, ScikitLearn, Ydf
from harness.run import Run
from harness.timing import best_seconds
from harness.workloads import Data, Workload
from quickwood._input.features import match_features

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
NUMERIC = [
    table("california", "Regressor", 100, 8),
    table("covertype", "Regressor", 100, 7, 50_000),
]


class Ordinal(ScikitLearn):
    """scikit-learn's forest behind an encoder."""

    encoder: Any = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)

    def fit(self) -> None:
        categories = (self.encoder, make_column_selector(dtype_include="category"))
        encode = make_column_transformer(categories, remainder="passthrough")
        self.pipeline = make_pipeline(encode, self.model).fit(self.data.X_train, self.data.y_train)

    def predict(self, X: Any) -> np.ndarray:
        return self.pipeline.predict(X)


class Target(Ordinal):
    def fit(self) -> None:
        # Whole minutes or dollars would be taken for classes.
        kind = "binary" if self.workload.classification else "continuous"
        self.encoder = TargetEncoder(target_type=kind)
        super().fit()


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
        ("sklearn", "ordinal", Ordinal),
        ("sklearn", "target", Target),
        ("ydf", "ydf", YdfOnFrame),
    ]
    return {label: library for peer, label, library in known if peer in run.peers}


def accuracy(run: Run) -> None:
    print(f"\nMean score over {SEEDS} splits")
    libraries = {"quickwood": Quickwood} | peers(run)
    libraries.pop("ydf", None)
    for workload, _ in run.select(WORKLOADS):
        splits = [workload.load(seed=seed) for seed in range(SEEDS)]
        means = []
        for label, library in libraries.items():
            scores = []
            for data in splits:
                fitted = library(workload, data, max(run.threads))
                fitted.fit()
                scores.append(fitted.score(fitted.predict(data.X_test)))
            means.append(f"{label} {np.mean(scores):.4f}")
        print(f"{workload.name:24}{'   '.join(means)}")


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
                partial(match_features, model, X),
                partial(model.predict, X),
                partial(model.predict, X[:1]),
            )
            read, whole, row = (best_seconds(call, run.budget / 4) for call in calls)
            figures = f"{read / whole:7.2%} of {1e3 * whole:6.1f} ms{1e6 * row:8.0f} us"
            print(f"{workload.name:24}{library:10}{figures}")


def main(run: Run) -> None:
    run.compare(WORKLOADS, peers(run))
    accuracy(run)
    conversion(run)
