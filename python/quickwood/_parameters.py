"""Declares and checks parameters, and turns their values into the core's counts and names."""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Annotated, NamedTuple, TypeAlias, TypeVar, cast, dataclass_transform

import numpy as np
from sklearn.utils import check_random_state

from quickwood._core import tree_seeds
from quickwood._sklearn_private import InvalidParameterError
from quickwood._types import ArrayLike, Growth, MaxFeatures, Parameters, Seed, Seeds, SklearnObject

_INTEGERS = (int, np.integer)
_FLOATS = (float, np.floating)
_SEED_LIMIT = 2**31 - 1
_COUNT_LIMIT = 2**31 - 1
"""No tree has more rows, so a larger limit on rows, depth or leaves means the same."""
_MOST_TREES = 1_000_000
"""The core refuses more."""

CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}

TREE_PARAMETERS = (
    "criterion", "max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf",
    "max_features", "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha", "monotonic_cst",
)  # fmt: skip
"""The parameters that a forest hands on to its trees."""

Class = TypeVar("Class", bound=type)
GrowthLimits: TypeAlias = tuple[int | None, int]
"""A ``max_depth`` and a ``min_samples_split``, as counts."""


class Constraint(NamedTuple):
    """The values that a parameter accepts, as a test and in words. Combine them with ``|``."""

    accepts: Callable[[object], bool]
    words: str

    def __or__(self, other: "Constraint") -> "Constraint":
        """Accept what either constraint accepts."""
        first, second = self.accepts, other.accepts
        return Constraint(
            lambda value: first(value) or second(value), f"{self.words} or {other.words}"
        )


def options(*names: str) -> Constraint:
    """Accept one of these strings."""
    words = f"a str among {{{', '.join(map(repr, names))}}}"
    return Constraint(lambda value: isinstance(value, str) and value in names, words)


def integer(low: int, high: float = math.inf) -> Constraint:
    """Accept an integer from ``low`` up to but not including ``high``."""
    words = f"an int in the range [{low}, {high})"
    return Constraint(
        lambda value: isinstance(value, _INTEGERS) and bool(low <= value < high), words
    )


def real(interval: str, *, takes_integers: bool = False) -> Constraint:
    """Accept a float in an interval such as ``"(0, 1]"``."""
    low, high = map(float, interval[1:-1].split(","))
    ends = [end for end, bracket in ((low, interval[0]), (high, interval[-1])) if bracket in "[]"]

    def accepts(value: object) -> bool:
        if isinstance(value, _FLOATS) or (takes_integers and isinstance(value, _INTEGERS)):
            return bool(low < value < high) or value in ends
        return False

    return Constraint(accepts, f"a float in the range {interval}")


def instance(kinds: type | tuple[type, ...], words: str) -> Constraint:
    """Accept any value of these types."""
    return Constraint(lambda value: isinstance(value, kinds), words)


NONE = instance(type(None), "None")
BOOLEAN = instance((bool, np.bool_), "a bool")
ARRAY_LIKE = Constraint(
    lambda v: not isinstance(v, dict) and np.ndim(cast(ArrayLike, v)) > 0, "an array-like"
)
TREE_COUNT = Constraint(
    integer(1, _MOST_TREES + 1).accepts, f"an int in the range [1, {_MOST_TREES}]"
)
N_JOBS = NONE | integer(-_COUNT_LIMIT, _COUNT_LIMIT)
MAX_SAMPLES = NONE | integer(1, _COUNT_LIMIT) | real("(0.0, inf)")
FEATURE_COUNT = options("sqrt", "log2") | real("(0.0, 1.0]") | integer(1) | NONE
_PRICE = real("[0.0, inf)", takes_integers=True)
_SEED = NONE | integer(0, 2**32) | instance(np.random.RandomState, "a RandomState")
_COLUMNS = options("from_dtype") | NONE | ARRAY_LIKE
_DIRECTIONS = NONE | ARRAY_LIKE | instance(dict, "a dict")


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def declares_parameters(cls: Class) -> Class:
    """Tell type checkers that a class's annotated attributes are keywords of its constructor.

    A parameter is declared once, as ``name: Annotated[type, constraint] = default``, and a subclass
    may give it another default. ``public_estimator`` writes the constructor.
    """
    return cls


@declares_parameters
class BasicParameters:
    """The parameters of every estimator."""

    random_state: Annotated[Seed, _SEED] = None
    categorical_features: Annotated[ArrayLike | None, _COLUMNS] = "from_dtype"
    handle_unknown: Annotated[str, options("auto", "ignore", "error")] = "auto"


@declares_parameters
class RunParameters:
    """Those of every estimator that grows many trees."""

    n_jobs: Annotated[int | None, N_JOBS] = None
    verbose: Annotated[int, integer(0) | BOOLEAN] = 0


@declares_parameters
class CommonParameters(BasicParameters):
    """Those of every tree and forest."""

    max_depth: Annotated[int | None, NONE | integer(1)] = None
    min_samples_split: Annotated[float, integer(2) | real("(0.0, 1.0]")] = 2
    min_samples_leaf: Annotated[float, integer(1) | real("(0.0, 1.0)")] = 1
    min_weight_fraction_leaf: Annotated[float, real("[0.0, 0.5]", takes_integers=True)] = 0.0
    max_leaf_nodes: Annotated[int | None, NONE | integer(2)] = None
    min_impurity_decrease: Annotated[float, _PRICE] = 0.0


@declares_parameters
class SupervisedParameters(CommonParameters):
    """Those of trees and forests that learn a y."""

    max_features: Annotated[MaxFeatures, FEATURE_COUNT] = None
    ccp_alpha: Annotated[float, _PRICE] = 0.0
    monotonic_cst: Annotated[ArrayLike | None, _DIRECTIONS] = None


@declares_parameters
class ForestParameters(RunParameters, CommonParameters):
    """Those of every forest."""

    warm_start: Annotated[bool, BOOLEAN] = False


def check_parameters(estimator: SklearnObject) -> None:
    """Raise ``InvalidParameterError`` for the first parameter that breaks its constraint."""
    for name, (accepts, words) in estimator._rules.items():
        if not accepts(value := getattr(estimator, name)):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {words}. "
                f"Got {value!r} instead."
            )


def feature_count(max_features: MaxFeatures, n_features: int) -> int:
    """Return how many features each node draws."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        count = math.isqrt(n_features) if max_features == "sqrt" else n_features.bit_length() - 1
    else:
        count = int(max_features * (1 if isinstance(max_features, _INTEGERS) else n_features))
    return max(1, count)


def growth_limits(tree: Parameters, n_rows: int) -> GrowthLimits:
    """Return a tree's ``max_depth`` and ``min_samples_split`` as the core takes them."""
    depth = None if tree["max_depth"] is None else _count(tree["max_depth"], n_rows)
    return depth, max(2, _count(tree["min_samples_split"], n_rows))


def growth_arguments(tree: Parameters, n_rows: int, n_features: int) -> Growth:
    """Translate a tree's parameters into keywords of ``core.Forest.fit``."""
    max_depth, min_samples_split = growth_limits(tree, n_rows)
    most_leaves = tree["max_leaf_nodes"]
    return Growth(
        splitter=tree["splitter"],
        max_features=min(feature_count(tree["max_features"], n_features), n_features),
        max_depth=max_depth,
        min_samples_split=min_samples_split,
        min_samples_leaf=_count(tree["min_samples_leaf"], n_rows),
        min_weight_fraction_leaf=tree["min_weight_fraction_leaf"],
        min_impurity_decrease=tree["min_impurity_decrease"],
        max_leaf_nodes=None if most_leaves is None else _count(most_leaves, n_rows),
        ccp_alpha=tree["ccp_alpha"],
        monotonic_cst=_directions(tree["monotonic_cst"]),
    )


def _count(value: float, n_rows: int) -> int:
    """An integer is a count already, and a float is a share of the rows."""
    count = int(value) if isinstance(value, _INTEGERS) else math.ceil(value * n_rows)
    return min(count, _COUNT_LIMIT)


def _directions(monotonic_cst: ArrayLike | None) -> list[int] | None:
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
