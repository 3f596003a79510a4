"""The drop-in classes, and small data for the tests of their behaviour."""

import numpy as np
import pandas as pd
import scipy.sparse
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

import quickwood

FORESTS = [
    quickwood.RandomForestClassifier,
    quickwood.RandomForestRegressor,
    quickwood.ExtraTreesClassifier,
    quickwood.ExtraTreesRegressor,
]
TREES = [
    quickwood.DecisionTreeClassifier,
    quickwood.DecisionTreeRegressor,
    quickwood.ExtraTreeClassifier,
    quickwood.ExtraTreeRegressor,
]
PREDICTORS = FORESTS + TREES
ALL = [*PREDICTORS, quickwood.RandomTreesEmbedding]


def twin(cls):
    """scikit-learn's class of the same name."""
    return getattr(sklearn.tree if cls in TREES else sklearn.ensemble, cls.__name__)


def small(cls, **parameters):
    """A seeded estimator with few trees."""
    size = {"n_estimators": 8} if hasattr(cls(), "n_estimators") else {}
    return cls(**{"random_state": 0, **size, **parameters})


def table(n_rows=120, n_features=4, seed=0):
    """Features that float32 holds exactly, and a noisy number that depends on the first two."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    return X, 2.0 * X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.3, n_rows)


def problem(model, n_rows=120, seed=0):
    """A table whose target suits the model: three classes, or numbers."""
    X, y = table(n_rows, seed=seed)
    return X, np.digitize(y, [0.0, 2.0]) if is_classifier(model) else y


def fitted(cls, **parameters):
    """A small fitted estimator, with its X and y."""
    model = small(cls, **parameters)
    X, y = problem(model)
    return model.fit(X, y), X, y


def output(model, X):
    """The model's most detailed prediction, as a dense array."""
    if hasattr(model, "transform"):
        return model.transform(X).toarray()
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def tree_counts(forest, n_rows):
    """How often each tree drew each row."""
    return np.array([np.bincount(rows, minlength=n_rows) for rows in forest.estimators_samples_])


def kinds_of_table(n_rows=200):
    """One target, and its features in each form that takes another path through the engine."""
    X, y = table(n_rows)
    holes = np.where(np.arange(X.size).reshape(X.shape) % 7 == 0, np.nan, X)
    frame = pd.DataFrame(holes, columns=list("abcd")).assign(
        b=[f"level {int(4 * value)}" for value in X[:, 1]],
        c=np.datetime64("2020-01-01") + (100 * X[:, 2]).astype("timedelta64[s]"),
    )
    wide = scipy.sparse.hstack([X * (X > 0), scipy.sparse.eye(n_rows)], format="csr")
    return {"array": X, "nan": holes, "frame": frame, "sparse": wide}, y


def one_tree(cls, x, y):
    """A forest of one tree that sees every row of one column, with its X."""
    X = x if isinstance(x, pd.DataFrame) else np.asarray(x)[:, None]
    return cls(1, bootstrap=False, max_features=None, random_state=0).fit(X, y), X


def assert_separated(x, y, cls=quickwood.RandomForestClassifier):
    """Assert that one tree on the column `x` tells the two classes apart."""
    model, X = one_tree(cls, x, y)
    assert_array_equal(model.predict_proba(X)[:, 1], y)


def stays():
    """The first and last days of some stays, and their lengths: two steep lines that offset."""
    starts, lengths = np.random.default_rng(0).uniform(0, [1000, 30], (300, 2)).T
    return np.c_[starts, starts + lengths], lengths
