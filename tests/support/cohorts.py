"""Small tables of censored times."""

import numpy as np


def records(events, times):
    y = np.empty(len(times), [("died", bool), ("days", float)])
    y["died"], y["days"] = events, times
    return y


def follow_up(signal, seed=0):
    """Whole days, of which a third or so are censored. A higher signal is an earlier event."""
    rng = np.random.default_rng(seed)
    events = rng.exponential(50 * np.exp(-signal / signal.std()))
    ends = rng.exponential(120, len(signal))
    return records(events <= ends, np.ceil(np.minimum(events, ends)))


def cohort(n_rows=200, n_features=4, seed=0):
    X = np.random.default_rng(seed + 1).normal(size=(n_rows, n_features)).astype(np.float32)
    return X, follow_up(X[:, 0] + X[:, 1] / 2, seed)
