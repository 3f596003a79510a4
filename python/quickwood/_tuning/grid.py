"""Which *settings* (values of the parameters) a search tries, and which can share one fit."""

import math
from collections.abc import Hashable
from numbers import Number

from quickwood._base.forest import BaseForest
from quickwood._types import Parameters


def default_grid(forest: BaseForest, n_features: int, weighted: bool) -> list[Parameters]:
    """Return the grids that are searched if none is given."""

    def features(*shares: float) -> list[int]:
        return sorted({max(1, round(share * n_features)) for share in shares})

    every = features(1 / math.sqrt(n_features), 0.1, 0.2, 0.4, 0.7, 1.0)
    some = features(0.2, 0.4, 0.7)
    grids: list[Parameters] = [
        {"max_features": every, "min_samples_leaf": [1], "min_samples_split": [2, 5, 10, 20]},
        {"max_features": some, "min_samples_leaf": [5], "min_samples_split": [10, 20, 50]},
    ]
    recipe = forest._recipe()
    weighted = weighted or recipe.class_weight is not None or recipe.balance_draws
    sampling = forest.n_estimators, forest.max_samples, recipe.sampling
    if sampling == (100, None, "uniform") and not weighted:
        # Trees that see 86% of the rows suit data with little noise. So many of them give a row
        # as many out-of-bag trees as the other settings do, which keeps the comparison fair.
        grids.append(grids[0] | {"max_features": some, "max_samples": [2.0], "n_estimators": [270]})
    return grids


def share_fits(forests: list[BaseForest]) -> list[list[int]]:
    """Sort the positions of unfitted ``forests`` into lists that one fit can serve."""
    fits: dict[Hashable, list[int]] = {}
    for position, forest in enumerate(forests):
        free = _free_parameters(forest)
        key = tuple(value_key(getattr(forest, name)) for name in forest._rules if name not in free)
        fits.setdefault((free, key), []).append(position)
    return list(fits.values())


def _free_parameters(forest: BaseForest) -> tuple[str, ...]:
    """Return the parameters whose other values need only a part of what ``forest`` grows."""
    size = () if forest.n_estimators == "auto" else ("n_estimators",)
    # A split can stand in for a leaf only where the prediction is a mean.
    if not forest._predicts_mean():
        return *size, *forest._prediction_parameters
    # The last two weigh a split against others that a limit may have removed.
    if not size or forest.max_leaf_nodes is not None or forest.ccp_alpha > 0:
        return size
    return *size, "max_depth", "min_samples_split"


def value_key(value: object) -> Hashable:
    """Return a key that two values of a parameter share only if they mean the same."""
    # The type tells max_features=1 from 1.0.
    return (type(value), value) if isinstance(value, str | Number) else id(value)
