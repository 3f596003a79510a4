"""Each library's way to run a workload. One that cannot raises `UnsupportedError`."""

import importlib
import importlib.metadata
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from harness import onnx_forms
from harness.timing import best_seconds, median_seconds
from harness.workloads import Data, Workload


class UnsupportedError(Exception):
    """The library has no such option, or would hand the work to another library."""


@dataclass(frozen=True)
class Result:
    """Seconds, test accuracy or R2, and leaves in all trees; None where there is no figure."""

    fit: float | None
    predict: float
    score: float
    leaves: int | None


class Library:
    """One library on one workload. `fit` and `predict` include any conversion of the input."""

    distribution: ClassVar[str]
    #: Which of `Workload.needs` the library has; None for all.
    offers: ClassVar[set[str] | None] = None

    def __init__(self, workload: Workload, data: Data, threads: int) -> None:
        self.workload, self.data, self.threads = workload, data, threads
        # The libraries' defaults differ, so each is told what scikit-learn's comes to.
        columns = data.X_train.shape[1]
        root = workload.classification and not workload.single_tree
        drawn = math.isqrt(columns) if root else columns
        self.params = {"max_features": drawn, **workload.forest_params}
        self.model: Any = None
        if self.offers is not None and (lacking := workload.needs(data) - self.offers):
            raise UnsupportedError(f"no {', '.join(sorted(lacking))}")

    @classmethod
    def version(cls) -> str | None:
        """None if the library is not installed."""
        try:
            return importlib.metadata.version(cls.distribution)
        except importlib.metadata.PackageNotFoundError:
            return None

    def fit(self) -> None:
        self.model.fit(self.data.X_train, self.data.y_train, self.data.sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(X)

    def leaves(self) -> int | None:
        return None

    def score(self, predicted: np.ndarray) -> float:
        if self.workload.classification:
            return accuracy_score(self.data.y_test, predicted.astype(int))
        return r2_score(self.data.y_test, predicted)

    def measure(self, budget: float) -> Result:
        return self.result(best_seconds(self.fit, budget), budget)

    def latencies(self, inputs: list[list[Any]], budget: float) -> list[float]:
        """Fits, then gives the median seconds of a prediction for each list of batches."""
        self.fit()
        return [median_seconds(self.predict, batches, budget) for batches in inputs]

    def result(self, fit_seconds: float | None, budget: float) -> Result:
        # The first prediction is left untimed, since some libraries compile their model in it.
        score = self.score(self.predict(self.data.X_test))
        seconds = best_seconds(lambda: self.predict(self.data.X_test), budget / 2)
        return Result(fit_seconds, seconds, score, self.leaves())


class ScikitLearn(Library):
    distribution = "scikit-learn"
    forests, trees = "sklearn.ensemble", "sklearn.tree"
    #: What a frame's categories and its other columns pass through, on the clock. None for a
    #: library that reads frames itself.
    encoder: Any = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    remainder: Any = "passthrough"

    def __init__(self, workload: Workload, data: Data, threads: int) -> None:
        super().__init__(workload, data, threads)
        if workload.single_tree and self.trees:
            kind = getattr(importlib.import_module(self.trees), workload.estimator)
            self.model = kind(**workload.params, random_state=0)
        else:
            name = workload.estimator.replace("DecisionTree", "RandomForest")
            kind = getattr(importlib.import_module(self.forests), name)
            self.model = kind(**workload.forest_params, n_jobs=threads, random_state=0)
        self.pipeline = self.behind_encoder(self.model)

    def behind_encoder(self, model: Any) -> Any:
        if self.encoder is None or not self.data.is_frame:
            return model
        categories = self.encoder, make_column_selector(dtype_include="category")
        return make_pipeline(make_column_transformer(categories, remainder=self.remainder), model)

    def fit(self) -> None:
        self.fit_rows(self.pipeline, self.data.X_train, self.data.y_train, self.data.sample_weight)

    @staticmethod
    def fit_rows(model: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))

    def predict(self, X: Any) -> np.ndarray:
        return self.pipeline.predict(X)

    def leaves(self) -> int:
        members = getattr(self.model, "estimators_", [self.model])
        return sum(member.get_n_leaves() for member in members)


class Quickwood(ScikitLearn):
    distribution = "quickwood"
    forests = trees = "quickwood"
    encoder = None

    def leaves(self) -> int:
        # A model that encodes its columns has no `estimators_`.
        return int(self.model._forest.leaf_mask().sum())

    def measure(self, budget: float) -> Result:
        # A single tree has no `n_jobs`, so its limit comes from the environment.
        with patch.dict(os.environ, OMP_NUM_THREADS=str(self.threads)):
            return super().measure(budget)


class Sklearnex(ScikitLearn):
    distribution = "scikit-learn-intelex"
    forests, trees = "sklearnex.ensemble", ""
    # It leaves a table with NaN to scikit-learn, so whatever is missing becomes -1.
    encoder = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
    )
    remainder = SimpleImputer(strategy="constant", fill_value=-1)

    def __init__(self, workload: Workload, data: Data, threads: int) -> None:
        super().__init__(workload, data, threads)
        rows = slice(1000)
        weights = None if data.sample_weight is None else data.sample_weight[rows]
        probe = clone(self.model).set_params(n_estimators=1)
        self.fit_rows(self.behind_encoder(probe), data.X_train[rows], data.y_train[rows], weights)
        if not hasattr(probe, "_onedal_estimator"):
            raise UnsupportedError("falls back to scikit-learn")


class SnapML(Library):
    distribution = "snapml"
    offers: ClassVar = {"weights", "bootstrap", "max_depth", "min_samples_leaf"}
    binned = False

    def __init__(self, workload: Workload, data: Data, threads: int) -> None:
        import snapml

        super().__init__(workload, data, threads)
        if "bootstrap" in workload.params:
            raise UnsupportedError("grows the same forest whatever `bootstrap` says")
        kind = getattr(snapml, workload.estimator)
        params = {"max_features": self.params["max_features"], **workload.params}
        self.model = kind(**params, n_jobs=threads, random_state=0, use_histograms=self.binned)


class SnapMLBinned(SnapML):
    binned = True


class Ydf(Library):
    """Its classifiers always split by entropy, and it imputes NaN."""

    distribution = "ydf"
    offers: ClassVar = {*SnapML.offers, "entropy", "NaN", "max_leaf_nodes"}
    huge = False
    """Whether its fast engine has refused the trees for their size."""
    binned = False

    @staticmethod
    def columns(X: Any) -> dict[str, np.ndarray]:
        return by_column(X)

    def fit(self) -> None:
        import ydf

        params, data = self.params, self.data
        table = {**self.columns(data.X_train), "y": data.y_train}
        options: dict[str, Any] = {"task": ydf.Task.REGRESSION}
        if self.workload.classification:
            options = {"task": ydf.Task.CLASSIFICATION, "winner_take_all": False}
        if data.sample_weight is not None:
            table["weight"], options["weights"] = data.sample_weight, "weight"
        if "max_leaf_nodes" in params:
            options["growing_strategy"] = "BEST_FIRST_GLOBAL"
            options["max_num_nodes"] = params["max_leaf_nodes"]
        self.model = ydf.RandomForestLearner(
            label="y",
            num_trees=params["n_estimators"],
            num_candidate_attributes=params["max_features"],
            max_depth=params["max_depth"] + 1 if "max_depth" in params else -1,
            min_examples=params.get("min_samples_leaf", 1),
            bootstrap_training_dataset=params.get("bootstrap", True),
            discretize_numerical_columns=self.binned,
            compute_oob_performances=False,
            num_threads=self.threads,
            **options,
        ).train(table, verbose=0)

    def predict(self, X: Any) -> np.ndarray:
        predict = self.model.predict_class if self.workload.classification else self.model.predict
        try:
            return predict(self.columns(X), num_threads=self.threads, use_slow_engine=self.huge)
        except ValueError:
            if self.huge:
                raise
            self.huge = True
            return self.predict(X)

    def leaves(self) -> int:
        return (self.model.num_nodes() + self.model.num_trees()) // 2


class YdfBinned(Ydf):
    binned = True


class Pyfru(Library):
    """Its regression trees stop at nodes of four rows, which can only flatter its times."""

    distribution = "pyfru"
    offers: ClassVar = set()

    def fit(self) -> None:
        import pyarrow as pa
        import pyfru

        y = pa.chunked_array([self.data.y_train])
        if self.workload.classification:
            y = y.cast(pa.string()).dictionary_encode()
        kind = getattr(pyfru, f"RandomForest{self.workload.task}")
        trees, tries = self.params["n_estimators"], self.params["max_features"]
        self.model = kind(trees, tries, seed=0, threads=self.threads)
        self.model.fit(pa.table(by_column(self.data.X_train)), y)

    def predict(self, X: Any) -> np.ndarray:
        import pyarrow as pa

        return self.model.predict(pa.table(by_column(X)))


class OnnxRuntime(Quickwood):
    """Prediction only, from the trees that quickwood grows."""

    distribution = "onnxruntime"

    def sessions(self) -> Iterator[None]:
        """Fits, then makes each form of the graph the one that predicts."""
        import onnxruntime

        if needs := self.workload.needs(self.data) & {"sparse", "NaN", "frames"}:
            raise UnsupportedError(f"no {', '.join(sorted(needs))}")
        self.fit()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = self.threads
        for graph in onnx_forms.forms(self.model):
            self.session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
            self.outputs = [graph.graph.output[0].name]
            yield

    def measure(self, budget: float) -> Result:
        results = [self.result(None, budget) for _ in self.sessions()]
        return min(results, key=lambda result: result.predict)

    def latencies(self, inputs: list[list[Any]], budget: float) -> list[float]:
        times = [
            [median_seconds(self.predict, batches, budget) for batches in inputs]
            for _ in self.sessions()
        ]
        return np.min(times, axis=0).tolist()

    def predict(self, X: Any) -> np.ndarray:
        return self.session.run(self.outputs, {"X": X})[0]


def by_column(X: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{index}": column for index, column in enumerate(np.asfortranarray(X).T)}
