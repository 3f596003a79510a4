"""Tables of censored times."""

from typing import NamedTuple

import numpy as np

from real_data import MissingDataError


class Cohort(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def _records(events: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.rec.fromarrays([events, times], names="event,time").view(np.ndarray)


def weibull(n_rows: int, whole_days: bool = True, columns: int = 20) -> Cohort:
    """Five years of follow-up. The true risk has a C-index of 0.739."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + 5000, columns), np.float32)
    x0, x1, x2, x3, x4 = X.T[:5].astype(float)
    hazard = np.exp(0.8 * x0 + 0.5 * x1 * x2 + 0.7 * (x3 > 0) + 0.5 * abs(x4) - 0.75)
    events = 1000 * (rng.exponential(size=len(X)) / hazard) ** (1 / 1.5)
    ends = np.minimum(rng.exponential(3000, len(X)), 1825)
    times = np.minimum(events, ends)
    y = _records(events <= ends, np.ceil(times) if whole_days else times)
    return Cohort(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def study(name: str) -> Cohort:
    """One that comes with scikit-survival, with codes for levels and medians for gaps.

    All rows are fitted, as the peers' published figures do, so the score is on training rows.
    """
    try:
        from sksurv import datasets
    except ImportError as error:
        raise MissingDataError("it comes with scikit-survival") from error
    X, y = getattr(datasets, f"load_{name}")()
    # flchain's cause of death gives the event away.
    X = X.drop(columns="chapter", errors="ignore")
    X = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    X, y = X.fillna(X.median()).to_numpy(np.float32), _records(*(y[n] for n in y.dtype.names))
    return Cohort(X, y, X[:5000], y[:5000])
