"""Extra trees, the other criteria, weights, NaN, sparse input, limits and single trees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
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


def word_counts(classification: bool, documents: int = 25_000) -> Data:
    """Documents of 60 words, from a vocabulary of 20,000 that follows Zipf's law."""
    rng = np.random.default_rng(0)
    length, vocabulary = 60, 20_000
    odds = 1 / np.arange(10, vocabulary + 10)
    words = rng.choice(vocabulary, documents * length, p=odds / odds.sum()).astype(np.int32)
    rows = np.arange(documents, dtype=np.int32).repeat(length)
    X = scipy.sparse.csr_array((np.ones(len(words)), (rows, words)), (documents, vocabulary))
    tone = X[:, :500] @ rng.normal(size=500)
    return split(X, tone > np.median(tone) if classification else tone)


def scattered(classification: bool, rows: int, columns: int, density: float) -> Data:
    """Uniform values in random cells; the target is linear in a fifth of the columns."""
    rng = np.random.default_rng(0)
    cells = rng.choice(rows * columns, round(density * rows * columns), replace=False)
    places = tuple(index.astype(np.int32) for index in np.divmod(cells, columns))
    X = scipy.sparse.csr_array((rng.random(len(cells)), places), (rows, columns))
    level = X[:, : columns // 5] @ rng.normal(size=columns // 5)
    return split(X, level > np.median(level) if classification else level)


def sparse(name: str, load: Callable[[], Data], estimator: str, trees: int, drawn: int) -> Workload:
    params = {"n_estimators": trees, "max_features": drawn}
    return Workload(f"sparse/{name}", load, estimator, params)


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
    sparse("topics", partial(word_counts, True), "RandomForestClassifier", 20, 141),
    sparse("topics-extra", partial(word_counts, True), "ExtraTreesClassifier", 10, 141),
    sparse("tone", partial(word_counts, False), "RandomForestRegressor", 2, 2000),
    sparse("tone-all", partial(word_counts, False, 4000), "RandomForestRegressor", 6, 20_000),
    sparse("1%", partial(scattered, True, 25_000, 1000, 0.01), "RandomForestClassifier", 20, 31),
    sparse("1%-all", partial(scattered, False, 6000, 1000, 0.01), "RandomForestRegressor", 6, 1000),
    sparse("10%", partial(scattered, True, 25_000, 300, 0.1), "RandomForestClassifier", 10, 17),
    sparse("10%-extra", partial(scattered, False, 6000, 300, 0.1), "ExtraTreesRegressor", 4, 300),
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
