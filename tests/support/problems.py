"""Tables and parameters for the properties.

Hypothesis picks shapes, kinds of column and a seed, and NumPy fills in the numbers, so that
an example of hundreds of rows is cheap to draw and short to print.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from hypothesis import strategies as st

from reference.criteria import CLASSIFICATION, REGRESSION

CRITERIA = CLASSIFICATION + REGRESSION


def with_nan(rng, values, share):
    return np.where(rng.random(len(values)) < share, np.nan, values)


#: Columns on which scikit-learn's semantics are ours.
PLAIN_COLUMNS = {
    "uniform": lambda rng, n: rng.permutation(n) + rng.uniform(0, 0.5, n),
    "few values": lambda rng, n: rng.integers(-2, 3, n),
    "two values": lambda rng, n: rng.random(n) < rng.uniform(0.02, 0.5),
    "many ties": lambda rng, n: rng.integers(0, n // 3 + 2, n),
    "constant": lambda rng, n: np.full(n, 7.0),
    "mostly zero": lambda rng, n: rng.integers(-300, 900, n) * (rng.random(n) < 0.2),
}
NAN_COLUMNS = {
    "some NaN": lambda rng, n: with_nan(rng, rng.permutation(n), 0.15),
    "ties and NaN": lambda rng, n: with_nan(rng, rng.integers(0, 4, n), 0.5),
    "one value and NaN": lambda rng, n: with_nan(rng, np.ones(n), 0.3),
    "all NaN": lambda rng, n: np.full(n, np.nan),
}
EXTREME_COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "subnormal": lambda rng, n: rng.integers(-20, 20, n) * 2.0**-149,
    "huge": lambda rng, n: rng.uniform(-3.4e38, 3.4e38, n),
    "adjacent floats": lambda rng, n: 1 + rng.integers(0, 30, n) * 2.0**-23,
    "every magnitude": lambda rng, n: rng.normal(size=n) * 10 ** rng.uniform(-30, 30, n),
    "signed zeros": lambda rng, n: rng.choice([-0.0, 0.0, 1.0], n),
}
COLUMNS = PLAIN_COLUMNS | NAN_COLUMNS | EXTREME_COLUMNS

PLAIN_TARGETS = {
    "smooth": lambda rng, signal: np.exp(signal / 2),
    "counts": lambda rng, signal: rng.poisson(np.exp(signal / 2)) + (signal == signal.max()),
}
TARGETS = PLAIN_TARGETS | {
    "tiny": lambda rng, signal: np.exp(signal) * 1e-100,
    "huge": lambda rng, signal: np.exp(signal) * 1e100,
    "outliers": lambda rng, signal: np.exp(signal) * 1e7 ** (rng.random(len(signal)) < 0.03),
    "offset": lambda rng, signal: signal + 1e9,
    "two offsets": lambda rng, signal: signal + np.where(signal > 0, 1e8, -1e8),
    "near ties": lambda rng, signal: (signal > 0) + rng.uniform(1, 1 + 1e-6, len(signal)),
}
OFFSET_TARGETS = {"offset", "two offsets", "near ties"}

PLAIN_WEIGHTS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: np.r_[1.0, rng.integers(0, 4, n - 1)],
    "real": lambda rng, n: rng.uniform(0.1, 3, n),
}
WEIGHTS = PLAIN_WEIGHTS | {
    "tiny": lambda rng, n: rng.uniform(0.1, 3, n) * 1e-30,
    "huge": lambda rng, n: rng.uniform(0.1, 3, n) * 1e30,
    "uneven": lambda rng, n: 10 ** rng.uniform(-4, 4, n),
    "a few heavy": lambda rng, n: 1e6 ** (rng.random(n) < 0.03),
    "large counts": lambda rng, n: rng.integers(1, 10**7, n).astype(float),
    # These turn ties into gains that differ by less than float32 can tell.
    "nearly equal": lambda rng, n: 1 + rng.uniform(0, 1e-6, n),
}


@dataclass(frozen=True)
class Problem:
    """`columns` are repeated to fill `width`. The target depends on the first few."""

    criterion: str
    rows: int
    width: int
    columns: tuple = ("uniform",)
    target: str = "smooth"
    classes: int = 2
    outputs: int = 1
    weights: str = "none"
    repeated_rows: bool = False
    seed: int = 0

    @property
    def task(self):
        return "Classifier" if self.criterion in CLASSIFICATION else "Regressor"

    def table(self, stream):
        rng = np.random.default_rng([self.seed, stream])
        kinds = (self.columns[index % len(self.columns)] for index in range(self.width))
        X = np.column_stack([COLUMNS[kind](rng, self.rows) for kind in kinds]).astype(np.float32)
        return X[rng.integers(0, self.rows, self.rows)] if self.repeated_rows else X

    @cached_property
    def X(self):
        return self.table(0)

    @cached_property
    def unseen(self):
        """The training rows, new rows, and rows with NaN where there was none."""
        new = self.table(1)
        holes = np.random.default_rng(self.seed).random(new.shape) < 0.3
        return np.vstack([self.X, new, np.where(holes, np.float32("nan"), new)])

    @cached_property
    def y(self):
        rng = np.random.default_rng([self.seed, 2])
        ranks = np.column_stack([np.searchsorted(np.sort(x), x) for x in self.X.T[:4]]) / self.rows
        outputs = []
        for output in range(self.outputs):
            signal = np.sin(5 * ranks) @ rng.normal(size=ranks.shape[1])
            signal += rng.normal(scale=0.5, size=self.rows)
            if self.task == "Regressor":
                outputs.append(TARGETS[self.target](rng, signal).astype(float))
            else:
                edges = np.quantile(
                    signal, np.sort(rng.uniform(0.1, 0.9, self.classes + output - 1))
                )
                outputs.append(np.searchsorted(edges, signal) * 3 - 4)
        return np.column_stack(outputs) if self.outputs > 1 else outputs[0]

    @cached_property
    def w(self):
        return WEIGHTS[self.weights](np.random.default_rng([self.seed, 3]), self.rows)

    def fit(self, library, kind, X=None, **params):
        """Fits `library`'s estimator of this `kind`, such as "RandomForest"."""
        params = {"criterion": self.criterion, "random_state": self.seed, **params}
        model = getattr(library, kind + self.task)(**params)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            return model.fit(self.X if X is None else X, self.y, sample_weight=self.w)


def problems(criterion, rows=(2, 150), width=(1, 6), plain=False, **fixed):
    """With `plain`, only what scikit-learn gets right too."""
    columns = PLAIN_COLUMNS | NAN_COLUMNS if plain else COLUMNS
    targets = list(PLAIN_TARGETS if plain else TARGETS)
    if criterion == "poisson":
        # The reference's own deviance is too coarse where targets are nearly equal.
        targets = [name for name in targets if name not in OFFSET_TARGETS]
    choices = {
        "rows": st.sampled_from(range(rows[0], rows[1] + 1)),
        "width": st.sampled_from(range(width[0], width[1] + 1)),
        "columns": columns_among(columns),
        "target": st.sampled_from(targets),
        "classes": st.sampled_from([2, 3, 7, 20, 70]),
        "outputs": st.sampled_from([1, 1, 1, 2, 3]),
        "weights": st.sampled_from(list(PLAIN_WEIGHTS if plain else WEIGHTS)),
        "repeated_rows": st.booleans(),
        "seed": st.integers(0, 2**31 - 1),
    }
    for name, choice in fixed.items():
        choices[name] = choice if isinstance(choice, st.SearchStrategy) else st.just(choice)
    return st.builds(Problem, st.just(criterion), **choices)


def columns_among(kinds):
    return st.lists(st.sampled_from(list(kinds)), min_size=2, max_size=6).map(tuple)


def limits():
    """Any mix of the parameters that stop growth, apart from pruning."""
    return st.fixed_dictionaries(
        {},
        optional={
            "max_depth": st.integers(1, 8),
            "min_samples_split": st.integers(2, 30),
            "min_samples_leaf": st.integers(1, 12),
            "min_weight_fraction_leaf": st.sampled_from([0.01, 0.0625, 0.25, 0.5]),
            "min_impurity_decrease": st.sampled_from([1e-4, 1e-3, 1e-2]),
            "max_leaf_nodes": st.integers(2, 40),
        },
    )


def constraints(problem):
    return st.lists(st.sampled_from([1, -1, 0]), min_size=problem.width, max_size=problem.width)
