"""Extra trees, the other criteria, weights, NaN, sparse input, limits and single trees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from harness.run import Run
from harness.workloads import STANDARD, Data, Workload, split


def weighted(data: Data) -> Data:
    return replace(data, sample_weight=np.random.default_rng(0).uniform(0.2, 2, len(data.y_train)))


def tenth_missing(data: Data) -> Data:
    rng = np.random.default_rng(0)
    X_train, X_test = (
        np.where(rng.random(X.shape) < 0.1, np.float32("nan"), X)
        for X in (data.X_train, data.X_test)
    )
    return replace(data, X_train=X_train, X_test=X_test)


def last_columns_as_targets(data: Data) -> Data:
    """The target and the last two columns, standardised, become three outputs."""
    train = np.column_stack([data.y_train, data.X_train[:, -2:]])
    test = np.column_stack([data.y_test, data.X_test[:, -2:]])
    y_train, y_test = ((y - train.mean(0)) / train.std(0) for y in (train, test))
    return Data(data.X_train[:, :-2].copy(), data.X_test[:, :-2].copy(), y_train, y_test)


def three_labels(data: Data) -> Data:
    """The low bits of the class become three labels."""
    bits = np.arange(3)
    y_train, y_test = (y[:, None] >> bits & 1 for y in (data.y_train, data.y_test))
    return replace(data, y_train=y_train, y_test=y_test)


def word_counts(classification: bool) -> Data:
    """25,000 documents of 60 words, from a vocabulary of 20,000 that follows Zipf's law."""
    rng = np.random.default_rng(0)
    documents, length, vocabulary = 25_000, 60, 20_000
    odds = 1 / np.arange(10, vocabulary + 10)
    words = rng.choice(vocabulary, documents * length, p=odds / odds.sum()).astype(np.int32)
    rows = np.arange(documents, dtype=np.int32).repeat(length)
    X = scipy.sparse.csr_array((np.ones(len(words)), (rows, words)), (documents, vocabulary))
    tone = X[:, :500] @ rng.normal(size=500)
    return split(X, (tone > np.median(tone)).astype(int) if classification else tone)


def vary(
    label: str,
    table: str,
    change: Callable[[Data], Data] = lambda data: data,
    kind: str = "RandomForest",
    **params: Any,
) -> Workload:
    """A standard workload with other data, another estimator or other parameters."""
    base = STANDARD[table]
    params = {**base.params, **params}
    if kind == "DecisionTree":
        del params["n_estimators"]
    return Workload(f"{label}/{table}", lambda: change(base.load()), kind + base.task, params)


WORKLOADS = [
    vary("extra", "magic", kind="ExtraTrees"),
    vary("extra", "letter", kind="ExtraTrees"),
    vary("extra", "california", kind="ExtraTrees", n_estimators=50),
    vary("entropy", "magic", criterion="entropy", n_estimators=50),
    vary("entropy", "letter", criterion="entropy"),
    vary("poisson", "california", criterion="poisson", n_estimators=20),
    vary("absolute", "california", criterion="absolute_error", n_estimators=10),
    vary("weights", "magic", weighted),
    vary("weights", "california", weighted, n_estimators=30),
    vary("fixed-weights", "magic", weighted, bootstrap=False, n_estimators=50),
    vary("nan", "magic", tenth_missing, n_estimators=50),
    vary("nan", "california", tenth_missing, n_estimators=20),
    Workload(
        "sparse/topics",
        lambda: word_counts(classification=True),
        "RandomForestClassifier",
        {"n_estimators": 10, "max_features": 141},
    ),
    Workload(
        "sparse/tone",
        lambda: word_counts(classification=False),
        "RandomForestRegressor",
        {"n_estimators": 2, "max_features": 2000},
    ),
    vary("outputs", "california", last_columns_as_targets, max_features=6, n_estimators=30),
    vary("outputs", "letter", three_labels, n_estimators=50),
    vary("depth-8", "synth100k", max_depth=8),
    vary("depth-8", "california", max_depth=8),
    vary("leaf-20", "synth100k", min_samples_leaf=20),
    vary("leaf-5", "california", min_samples_leaf=5),
    vary("256-leaves", "magic", max_leaf_nodes=256),
    vary("256-leaves", "california", max_leaf_nodes=256),
    vary("one-tree", "synth100k", kind="DecisionTree", max_features=50),
    vary("one-tree", "california", kind="DecisionTree"),
]


def main(run: Run) -> None:
    run.compare(WORKLOADS)
