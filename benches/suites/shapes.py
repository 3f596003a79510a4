"""Shapes and distributions far from the standard workloads, to find cliffs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.run import Run
from harness.workloads import Data, Workload, split

Rng = np.random.Generator
Columns = Callable[[Rng, tuple[int, int]], np.ndarray]
Target = Callable[[Rng, np.ndarray], np.ndarray]


def normal(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


COLUMNS: dict[str, Columns] = {
    "binary": lambda rng, shape: rng.random(shape) < 0.3,
    "one-hot": lambda rng, shape: rng.integers(shape[1], size=(shape[0], 1)) == np.arange(shape[1]),
    "tied": lambda rng, shape: np.round(3 * normal(rng, shape)),
    "zero-heavy": lambda rng, shape: normal(rng, shape) * (rng.random(shape) < 0.2),
    "skewed": lambda rng, shape: np.exp(4 * normal(rng, shape)),
    "correlated": lambda rng, shape: normal(rng, (shape[0], 1)) + normal(rng, shape) / 100,
    "duplicated": lambda rng, shape: normal(rng, (500, shape[1]))[rng.integers(500, size=shape[0])],
}


def signal(rng: Rng, X: np.ndarray) -> np.ndarray:
    """A noisy sum of the first few columns' ranks, with mean 0 and deviation 1."""
    ranks = [np.unique(column, return_inverse=True)[1] for column in X.T[:8]]
    total = sum(rng.normal() * (rank - rank.mean()) / rank.std() for rank in ranks)
    total = total / np.std(total) + rng.normal(scale=0.3, size=len(X))
    return total / total.std()


def classes(count: int) -> Target:
    return lambda rng, X: signal(rng, X).argsort().argsort() * count // len(X)


def many_outputs(rng: Rng, X: np.ndarray) -> np.ndarray:
    return np.column_stack([signal(rng, X) for _ in range(100)])


TARGETS: dict[str, Target] = {
    "zero-heavy": lambda rng, X: np.maximum(signal(rng, X) - 1.5, 0),
    "heavy-tailed": lambda rng, X: np.exp(3 * signal(rng, X)),
    "noise": lambda rng, X: rng.normal(size=len(X)),
}


def case(
    name: str,
    shape: tuple[int, int],
    trees: int,
    columns: Columns = normal,
    target: Target | None = None,
    task: str = "Classifier",
    sort: bool = False,
    family: str = "RandomForest",
    **params: Any,
) -> Workload:
    """A forest with default features per split, on ``shape`` training rows and columns."""
    target = target or (classes(2) if task == "Classifier" else signal)

    def load() -> Data:
        rng = np.random.default_rng(0)
        X = columns(rng, (shape[0] * 5 // 4, shape[1]))
        data = split(X, target(rng, X))
        order = np.argsort(data.y_train, kind="stable") if sort else slice(None)
        return Data(data.X_train[order], data.X_test, data.y_train[order], data.y_test)

    features = int(shape[1] ** 0.5) if task == "Classifier" else shape[1]
    params = {"n_estimators": trees, "max_features": features, **params}
    return Workload(name, load, family + task, params)


MEDIUM = (40_000, 16)
WORKLOADS = [
    case("rows/50", (50, 10), 100),
    case("rows/50-values", (50, 10), 100, task="Regressor"),
    case("rows/5m", (5_000_000, 8), 2),
    case("columns/1", (100_000, 1), 10),
    case("columns/1-values", (100_000, 1), 10, task="Regressor"),
    case("columns/1-extra", (100_000, 1), 10, task="Regressor", family="ExtraTrees"),
    case("columns/2-values", (100_000, 2), 10, task="Regressor"),
    case("columns/2000", (10_000, 2000), 10),
    case("columns/500-values", (3000, 500), 4, task="Regressor"),
    case("columns/50000", (400, 50_000), 50),
    case("classes/100", MEDIUM, 10, target=classes(100)),
    case("classes/1000", (20_000, 16), 4, target=classes(1000)),
    case("classes/rare", MEDIUM, 20, target=lambda rng, X: signal(rng, X) > 2.5),
    case("classes/noise", MEDIUM, 10, target=lambda rng, X: rng.integers(2, size=len(X))),
    *(case(f"x/{name}", (40_000, 36), 10, columns) for name, columns in COLUMNS.items()),
    *(
        case(f"x/{name}-values", MEDIUM, 4, columns, task="Regressor")
        for name, columns in COLUMNS.items()
    ),
    case("x/sorted", MEDIUM, 20, sort=True),
    *(case(f"y/{name}", MEDIUM, 4, normal, y, "Regressor") for name, y in TARGETS.items()),
    case("y/100-outputs", (5000, 10), 4, normal, many_outputs, "Regressor"),
    case("trees/stumps", (200_000, 16), 50, max_depth=1),
    case("trees/stumps-values", (200_000, 16), 20, task="Regressor", max_depth=1),
    case("trees/stumps-wide", (5000, 4000), 5, max_depth=1),
    case("trees/extra-large", (200_000, 100), 4, family="ExtraTrees"),
    case("trees/large-leaves", (200_000, 16), 10, min_samples_leaf=2000),
    case("trees/one-feature", MEDIUM, 20, max_features=1),
    case("trees/5000", (500, 10), 5000),
]


def main(run: Run) -> None:
    run.compare(WORKLOADS)
