"""Default parameters on tables as most users have them: mixed columns, as codes and as frames."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

import real_data
from harness.run import Run
from harness.workloads import Data, Workload, real, split

FLIGHTS_ROWS = 50_000


def frame(name: str, rows: int | None = None) -> Data:
    X, target = real_data.read(name)
    y = target.cat.codes.to_numpy(int) if target.dtype == "category" else target.to_numpy(float)
    sizes = {"test_size": 0.2} if rows is None else {"train_size": rows, "test_size": rows // 4}
    return Data(*train_test_split(X, y, random_state=42, **sizes))


def codes(name: str, rows: int | None = None) -> Data:
    """The same rows as numbers, with -1 for whatever is missing, which every peer can take."""
    data = frame(name, rows)
    tables = []
    for part in data.X_train, data.X_test:
        levels = {column: part[column].cat.codes for column in part.select_dtypes("category")}
        tables.append(np.nan_to_num(part.assign(**levels).to_numpy(np.float32), nan=-1))
    return Data(*tables, data.y_train, data.y_test)


def bundled(load: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Data:
    return split(*load(return_X_y=True))


def survey() -> Data:
    """Answers with 2 to 15 choices, of which the first are the commonest, and a yes or no."""
    rng = np.random.default_rng(0)
    choices = [2, 2, 3, 4, 5, 7, 10, 15]
    X = np.column_stack([(count * rng.random(250_000) ** 2).astype(int) for count in choices])
    effects = sum(rng.normal(size=count)[X[:, at]] for at, count in enumerate(choices))
    return split(X, effects - effects.mean() + X[:, 0] * X[:, 4] / 2 > rng.logistic(size=len(X)))


def default(name: str, task: str, load: Callable[[], Data]) -> Workload:
    return Workload(name, load, f"RandomForest{task}", {"n_estimators": 100})


WORKLOADS = [
    *(
        default(f"{name}-{form.__name__}", task, partial(form, name, rows))
        for name, task, rows in [
            ("adult", "Classifier", None),
            ("ames", "Regressor", None),
            ("flights", "Regressor", FLIGHTS_ROWS),
        ]
        for form in (codes, frame)
    ),
    *(
        default(name, "Classifier", partial(real, name, classification=True))
        for name in ("higgs", "mammography", "vehicle")
    ),
    default("diabetes", "Regressor", partial(bundled, datasets.load_diabetes)),
    default("wine", "Classifier", partial(bundled, datasets.load_wine)),
    default("digits", "Classifier", partial(bundled, datasets.load_digits)),
    default("survey", "Classifier", survey),
]


def main(run: Run) -> None:
    run.compare(WORKLOADS)
