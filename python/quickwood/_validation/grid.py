"""Which settings a search tries, and which of them one fit can serve."""

import math
from collections.abc import Hashable
from numbers import Number
from typing import Any

from sklearn.base import clone

from quickwood._estimators.forests import SupervisedForest
from quickwood._oob.tally import Limits
from quickwood._parameters import growth_arguments

Setting = dict[str, Any]


def default_grid(forest: SupervisedForest, n_features: int, weighted: bool) -> list[Setting]:
    """Return the grids that are searched if none is given."""

    def features(*shares: float) -> list[int]:
        return sorted({max(1, round(share * n_features)) for share in shares})

    every = features(1 / math.sqrt(n_features), 0.1, 0.2, 0.4, 0.7, 1.0)
    some = features(0.2, 0.4, 0.7)
    grids: list[Setting] = [
        {"max_features": every, "min_samples_leaf": [1], "min_samples_split": [2, 5, 10, 20]},
        {"max_features": some, "min_samples_leaf": [5], "min_samples_split": [10, 20, 50]},
    ]
    weighted = weighted or getattr(forest, "class_weight", None) is not None
    sampling = forest.n_estimators, forest.max_samples, forest._sampling()
    if sampling == (100, None, "uniform") and not weighted:
        # Trees that see 86% of the rows suit data with little noise. So many of them give a row
        # as many out-of-bag trees as the other settings do, which keeps the comparison fair.
        grids.append(grids[0] | {"max_features": some, "max_samples": [2.0], "n_estimators": [270]})
    return grids


def share_fits(forest: SupervisedForest, settings: list[Setting]) -> list[list[int]]:
    """Sort the positions of ``settings`` into lists that one fit can serve."""
    base, fits = forest.get_params(deep=False), dict[Hashable, list[int]]()
    probe = clone(forest)
    for position, setting in enumerate(settings):
        full = base | setting
        vars(probe).update(full)
        free = free_parameters(full, probe._predicts_mean())
        key = tuple(_identity(value) for name, value in full.items() if name not in free)
        fits.setdefault((free, key), []).append(position)
    return list(fits.values())


def free_parameters(full: Setting, predicts_mean: bool) -> tuple[str, ...]:
    """Return the parameters whose other values need only a part of what ``full`` grows."""
    automatic = isinstance(full["n_estimators"], str)
    # Only leaves keep their targets, so a tree that is cut short has no quantiles.
    if not predicts_mean:
        return ("default_quantiles",) if automatic else ("default_quantiles", "n_estimators")
    if automatic:
        return ()
    # These two weigh a split against others that a limit may have removed.
    if full["max_leaf_nodes"] is not None or full["ccp_alpha"] > 0:
        return ("n_estimators",)
    return ("n_estimators", "max_depth", "min_samples_split")


def limits_of(full: Setting, n_rows: int) -> Limits:
    """Return a setting's depth and split limits as counts."""
    arguments = growth_arguments(full | {"splitter": "best"}, n_rows, 1)
    return arguments["max_depth"], arguments["min_samples_split"]


def _identity(value: Any) -> Hashable:
    # The type tells max_features=1 from 1.0.
    return (type(value), value) if isinstance(value, str | Number) else id(value)
