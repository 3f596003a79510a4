"""Small tables with a treatment."""

import numpy as np


def trial(n_rows=400, seed=0):
    """X, y and a treatment, which the first column confounds. The effect is 1 + sign(x1) / 2."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    treatment = 1.0 * (rng.random(n_rows) < 0.5 + 0.25 * np.tanh(X[:, 0]))
    y = X[:, 0] + treatment * (1 + np.sign(X[:, 1]) / 2) + rng.normal(0, 0.5, n_rows)
    return X, y, treatment
