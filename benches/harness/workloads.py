"""The tables that the benchmarks run on, and the forests grown on them."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import datasets
from sklearn.model_selection import train_test_split

import real_data

FASHION_MNIST = Path(os.environ.get("QUICKWOOD_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


@dataclass(frozen=True)
class Data:
    """Rows to fit on and rows to predict."""

    X_train: Any
    X_test: Any
    y_train: np.ndarray
    y_test: np.ndarray
    sample_weight: np.ndarray | None = None

    @property
    def is_frame(self) -> bool:
        return isinstance(self.X_train, pd.DataFrame)


@dataclass(frozen=True)
class Workload:
    """One fit, described in scikit-learn's terms."""

    name: str
    load: Callable[[], Data]
    estimator: str
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def classification(self) -> bool:
        return self.estimator.endswith("Classifier")

    @property
    def task(self) -> str:
        return "Classifier" if self.classification else "Regressor"

    @property
    def single_tree(self) -> bool:
        return self.estimator.startswith("DecisionTree")

    @property
    def random_splits(self) -> bool:
        return self.estimator.startswith("ExtraTrees")

    @property
    def forest_params(self) -> dict[str, Any]:
        """The parameters, with a single tree put as a forest of one."""
        one_tree = {"n_estimators": 1, "bootstrap": False}
        return {**one_tree, **self.params} if self.single_tree else self.params

    def needs(self, data: Data) -> set[str]:
        """What a library must offer beyond a plain random forest."""
        params = dict(self.forest_params)
        criterion = params.pop("criterion", None)
        sparse = scipy.sparse.issparse(data.X_train)
        present = {
            criterion: criterion is not None,
            "random splits": self.random_splits,
            "weights": data.sample_weight is not None,
            "multi-output": data.y_train.ndim > 1,
            "sparse": sparse,
            "frames": data.is_frame,
            "NaN": not sparse and np.asarray(pd.isna(data.X_train)).any(),
        }
        needs = {*params, *(name for name, needed in present.items() if needed)}
        return needs - {"n_estimators", "max_features"}


def split(X: Any, y: np.ndarray) -> Data:
    # Some peers give labels back as text, and only that of a number can be read again.
    y = y.astype(int) if y.dtype == bool else y
    return Data(*train_test_split(X.astype(np.float32), y, test_size=0.2, random_state=42))


def real(name: str, classification: bool) -> Data:
    frame, target = real_data.read(name)
    y = np.unique(target, return_inverse=True)[1] if classification else target.to_numpy(float)
    return split(frame.to_numpy(np.float32), y)


def fashion_mnist() -> Data:
    def read(name: str, header: int) -> np.ndarray:
        path = FASHION_MNIST / f"train-{name}-ubyte.gz"
        if not path.exists():
            raise real_data.MissingDataError(f"{path} not found; set QUICKWOOD_FASHION_MNIST")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    return split(read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).astype(int))


def breast_cancer() -> Data:
    return split(*datasets.load_breast_cancer(return_X_y=True))


def friedman() -> Data:
    return split(*datasets.make_friedman1(125_000, 20, noise=1, random_state=0))


def synthetic(rows: int, columns: int, informative: int, redundant: int, flipped: float) -> Data:
    X, y = datasets.make_classification(
        rows,
        columns,
        n_informative=informative,
        n_redundant=redundant,
        flip_y=flipped,
        random_state=0,
    )
    return split(X, y)


def forest(
    name: str, task: str, trees: int, max_features: int, load: Callable[[], Data] | None = None
) -> Workload:
    load = load or partial(real, name, task == "Classifier")
    params = {"n_estimators": trees, "max_features": max_features}
    return Workload(name, load, f"RandomForest{task}", params)


STANDARD = {
    workload.name: workload
    for workload in [
        forest("breast_cancer", "Classifier", 100, 5, breast_cancer),
        forest("california", "Regressor", 100, 8),
        forest("magic", "Classifier", 100, 3),
        forest("protein", "Regressor", 30, 9),
        forest("letter", "Classifier", 100, 4),
        forest("sensorless", "Classifier", 30, 6),
        forest("leukemia", "Classifier", 300, 112),
        forest("covertype", "Classifier", 10, 7),
        forest("fashion_mnist", "Classifier", 10, 28, fashion_mnist),
        forest("synth100k", "Classifier", 20, 7, partial(synthetic, 125_000, 50, 20, 5, 0.02)),
        forest("friedman", "Regressor", 10, 20, friedman),
        forest("synth1m", "Classifier", 6, 5, partial(synthetic, 1_250_000, 28, 14, 4, 0.1)),
    ]
}
