"""Checks parameters, and turns scikit-learn's spellings into the core's counts and names."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state

from quickwood._core import tree_seeds
from quickwood._sklearn_private import InvalidParameterError
from quickwood._types import MaxFeatures, Seed, Seeds

_INTEGERS = (int, np.integer)
_FLOATS = (float, np.floating)
_SEED_LIMIT = 2**31 - 1
_COUNT_LIMIT = 2**31 - 1
"""No tree has more rows, so a larger limit on rows, depth or leaves means the same."""
_MOST_TREES = 1_000_000
"""The core refuses more."""

CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}


class Rule(NamedTuple):
    """The values that a parameter accepts, as a test and in words. Combine rules with ``|``."""

    accepts: Callable[[Any], bool]
    words: str

    def __or__(self, other: "Rule") -> "Rule":
        """Accept what either rule accepts."""
        first, second = self.accepts, other.accepts
        return Rule(lambda value: first(value) or second(value), f"{self.words} or {other.words}")


def options(*names: str) -> Rule:
    """Accept one of these strings."""
    words = f"a str among {{{', '.join(map(repr, names))}}}"
    return Rule(lambda value: isinstance(value, str) and value in names, words)


def integer(low: int, high: float = math.inf) -> Rule:
    """Accept an integer from ``low`` up to but not including ``high``."""
    words = f"an int in the range [{low}, {high})"
    return Rule(lambda value: isinstance(value, _INTEGERS) and bool(low <= value < high), words)


def real(interval: str, kinds: tuple[type, ...] = _FLOATS + _INTEGERS) -> Rule:
    """Accept a number in an interval such as ``"(0, 1]"``."""
    low, high = map(float, interval[1:-1].split(","))
    ends = [end for end, bracket in ((low, interval[0]), (high, interval[-1])) if bracket in "[]"]

    def accepts(value: Any) -> bool:
        return low < value < high or value in ends

    return Rule(lambda v: isinstance(v, kinds) and accepts(v), f"a float in the range {interval}")


def instance(kinds: type | tuple[type, ...], words: str) -> Rule:
    """Accept any value of these types."""
    return Rule(lambda value: isinstance(value, kinds), words)


NONE = instance(type(None), "None")
BOOLEAN = instance((bool, np.bool_), "a bool")
ARRAY_LIKE = Rule(lambda v: not isinstance(v, dict) and np.ndim(v) > 0, "an array-like")
SCORER_NAME = Rule(lambda v: isinstance(v, str) and v in get_scorer_names(), "a scorer's name")
TREE_COUNT = Rule(integer(1, _MOST_TREES + 1).accepts, f"an int in the range [1, {_MOST_TREES}]")
CLASS_WEIGHTS = NONE | instance((dict, list), "a dict or a list of dicts")

TREE_RULES = {
    "max_depth": NONE | integer(1),
    "min_samples_split": integer(2) | real("(0.0, 1.0]", _FLOATS),
    "min_samples_leaf": integer(1) | real("(0.0, 1.0)", _FLOATS),
    "min_weight_fraction_leaf": real("[0.0, 0.5]"),
    "max_features": options("sqrt", "log2") | real("(0.0, 1.0]", _FLOATS) | integer(1) | NONE,
    "max_leaf_nodes": NONE | integer(2),
    "min_impurity_decrease": real("[0.0, inf)"),
    "ccp_alpha": real("[0.0, inf)"),
    "monotonic_cst": NONE | ARRAY_LIKE | instance(dict, "a dict"),
    "random_state": NONE | integer(0, 2**32) | instance(np.random.RandomState, "a RandomState"),
}
COLUMN_RULES = {
    "categorical_features": options("from_dtype") | NONE | ARRAY_LIKE,
    "handle_unknown": options("auto", "ignore", "error"),
}
FOREST_RULES = COLUMN_RULES | {
    "n_estimators": TREE_COUNT | options("auto"),
    "bootstrap": BOOLEAN,
    "max_samples": NONE | integer(1, _COUNT_LIMIT) | real("(0.0, inf)", _FLOATS),
    "oob_score": BOOLEAN | Rule(callable, "a callable") | SCORER_NAME,
    "n_jobs": NONE | integer(-_COUNT_LIMIT, _COUNT_LIMIT),
    "verbose": integer(0) | BOOLEAN,
    "warm_start": BOOLEAN,
}
CLASSIFIER_RULES = {
    "criterion": options("gini", "entropy", "log_loss"),
    "class_weight": CLASS_WEIGHTS | options("balanced"),
}
REGRESSOR_RULES = {
    "criterion": options("squared_error", "absolute_error", "poisson", "friedman_mse"),
}


def check_parameters(estimator: object, rules: Mapping[str, Rule]) -> None:
    """Raise ``InvalidParameterError`` for the first parameter that breaks its rule."""
    for name, (accepts, words) in rules.items():
        if not accepts(value := getattr(estimator, name)):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {words}. "
                f"Got {value!r} instead."
            )


def usable_n_jobs(estimator: object) -> int | None:
    """Return the estimator's ``n_jobs``, or None if it has no valid one.

    This is for copying and saving, which must work whatever the parameters have been set to.
    """
    n_jobs = getattr(estimator, "n_jobs", None)
    return int(n_jobs) if FOREST_RULES["n_jobs"].accepts(n_jobs) and n_jobs else None


def feature_count(max_features: MaxFeatures, n_features: int) -> int:
    """Return how many features each node draws."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        count = math.isqrt(n_features) if max_features == "sqrt" else n_features.bit_length() - 1
    else:
        count = int(max_features * (1 if isinstance(max_features, _INTEGERS) else n_features))
    return max(1, count)


def growth_arguments(tree: Mapping[str, Any], n_rows: int, n_features: int) -> dict[str, Any]:
    """Translate a tree's parameters into keywords of ``core.Forest.fit``."""

    def count(name: str) -> int:
        value = _COUNT_LIMIT if tree[name] is None else tree[name]
        rows = int(value) if isinstance(value, _INTEGERS) else math.ceil(value * n_rows)
        return min(rows, _COUNT_LIMIT)

    return {
        "criterion": CRITERION_ALIASES.get(tree["criterion"], tree["criterion"]),
        "splitter": tree["splitter"],
        "max_features": min(feature_count(tree["max_features"], n_features), n_features),
        "max_depth": None if tree["max_depth"] is None else count("max_depth"),
        "min_samples_split": max(2, count("min_samples_split")),
        "min_samples_leaf": count("min_samples_leaf"),
        "min_weight_fraction_leaf": tree["min_weight_fraction_leaf"],
        "min_impurity_decrease": tree["min_impurity_decrease"],
        "max_leaf_nodes": None if tree["max_leaf_nodes"] is None else count("max_leaf_nodes"),
        "ccp_alpha": tree["ccp_alpha"],
        "monotonic_cst": _directions(tree["monotonic_cst"]),
    }


def _directions(monotonic_cst: Any) -> list[int] | None:
    if monotonic_cst is None:
        return None
    directions = np.asarray(monotonic_cst)
    if directions.ndim != 1 or directions.size == 0:
        raise ValueError(f"monotonic_cst needs an entry per feature, not shape {directions.shape}.")
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, "
            f"but got {np.unique(directions)}"
        )
    return [int(direction) for direction in directions.tolist()]


def draw_seeds(random_state: Seed, count: int) -> Seeds:
    """Return the seeds that scikit-learn would give the first ``count`` trees of a forest."""
    if isinstance(random_state, _INTEGERS):
        # Making a RandomState takes as long as growing ten small trees.
        return tree_seeds(int(random_state), count)
    seeds: Seeds = check_random_state(random_state).randint(_SEED_LIMIT, size=count)
    return seeds.astype(np.uint32)


def single_seed(random_state: Seed) -> Seeds:
    """Return the seed of a lone tree. An integer is the seed itself, as in a forest's members."""
    if isinstance(random_state, _INTEGERS):
        return np.array([random_state], dtype=np.uint32)
    return draw_seeds(random_state, 1)
