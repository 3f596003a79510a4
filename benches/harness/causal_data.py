"""Tables with a treatment: the designs of Wager and Athey and of Nie and Wager, and two studies."""

from typing import NamedTuple

import numpy as np

from harness.real_tables import from_r

DESIGNS = ("wager-athey", "nie-wager-a", "nie-wager-b", "nie-wager-c")


class Trial(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effect: np.ndarray | None = None


def simulate(design: str, seed: int, n_rows: int, columns: int = 10) -> Trial:
    rng, is_uniform = np.random.default_rng(seed), design in DESIGNS[:2]
    X = (rng.random if is_uniform else rng.standard_normal)((n_rows, columns), np.float32)
    x0, x1, x2, x3, x4 = X.T[:5].astype(float)
    if design == "wager-athey":
        steps = 1 + 1 / (1 + np.exp(-20 * (np.array([x0, x1]) - 1 / 3)))
        baseline, chance, effect = 2 * x2 - 1, (1 + 20 * x2 * (1 - x2) ** 3) / 4, steps.prod(0)
    elif design == "nie-wager-a":
        wave = np.sin(np.pi * x0 * x1)
        baseline = wave + 2 * (x2 - 0.5) ** 2 + x3 + x4 / 2
        chance, effect = wave.clip(0.1, 0.9), (x0 + x1) / 2
    elif design == "nie-wager-b":
        baseline = np.maximum(x0 + x1, x2).clip(0) + (x3 + x4).clip(0)
        chance, effect = np.full(n_rows, 0.5), x0 + np.logaddexp(0, x1)
    else:
        baseline = 2 * np.logaddexp(0, x0 + x1 + x2)
        chance, effect = 1 / (1 + np.exp(x1 + x2)), np.ones(n_rows)
    treatment = 1.0 * (rng.random(n_rows) < chance)
    y = baseline + (treatment - 0.5) * effect + rng.normal(size=n_rows)
    return Trial(X, y, treatment, effect)


def study(name: str) -> Trial:
    """The National Supported Work experiment, or smoking and weight in NHEFS."""
    if name == "nsw":
        table, outcome, treatment = from_r("causaldata/nsw_mixtape"), "re78", "treat"
        columns = "age educ black hisp marr nodegree re74 re75"
    else:
        table, outcome, treatment = from_r("causaldata/nhefs_complete"), "wt82_71", "qsmk"
        columns = "sex race age education smokeintensity smokeyrs exercise active wt71"
    return Trial(*(table[part].to_numpy(float) for part in (columns.split(), outcome, treatment)))
