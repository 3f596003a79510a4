"""Which *settings* (values of the parameters) a search tries, and which can share one fit."""

import math
from collections.abc import Hashable, Iterator
from numbers import Number

import numpy as np

from quickwood._base.forest import BaseForest
from quickwood._types import Parameters


def default_grids(
    forest: BaseForest,
    n_features: int,
    weighted: bool,
    settings: list[Parameters],
    scores: list[float],
) -> Iterator[Parameters]:
    """Yield the grids that are searched if none is given, each chosen by the scores before it.

    The caller adds a grid's ``settings`` and their ``scores`` to the lists before it takes another.
    """
    # A score usually has a single peak in max_features, and fewer features fit faster.
    counts = {math.isqrt(n_features), *(round(n_features**power) for power in (2 / 3, 5 / 6, 1))}
    leaf, splits = forest._search_sizes.first
    for count in sorted(counts):
        yield {"max_features": [count], "min_samples_leaf": [leaf], "min_samples_split": splits}
        if np.fmax.reduce(scores[-len(splits) :]) < np.fmax.reduce(scores):
            break
    if np.isnan(scores).all():
        return

    best = settings[int(np.nanargmax(scores))]
    recipe = forest._recipe()
    weighted = weighted or recipe.class_weight is not None or recipe.balance_draws
    sampling = forest.n_estimators, forest.max_samples, recipe.sampling
    if best["min_samples_split"] > 5:
        # Trees cut well short won, so the data is noisy, and larger leaves may do better yet.
        leaf, splits = forest._search_sizes.larger
        yield {
            "max_features": [best["max_features"]],
            "min_samples_leaf": [leaf],
            "min_samples_split": splits,
        }
    elif sampling == (100, None, "uniform") and not weighted:
        # Trees that see 86% of the rows suit data with little noise. So many of them give a row
        # as many out-of-bag trees as the other settings do, which keeps the comparison fair.
        # With such similar rows and all the features, the trees would be too much alike.
        yield {
            "max_features": [min(best["max_features"], round(0.7 * n_features))],
            "min_samples_leaf": [1],
            "min_samples_split": [2],
            "max_samples": [2.0],
            "n_estimators": [270],
        }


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
