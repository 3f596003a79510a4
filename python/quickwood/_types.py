"""Names for the types that the estimators share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

Table: TypeAlias = Any
"""An array, a data frame, a sparse matrix or nested lists: rows by columns."""

Sparse: TypeAlias = Any
"""A SciPy sparse matrix or array."""

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Seeds: TypeAlias = NDArray[np.uint32]

Seed: TypeAlias = int | np.random.RandomState | None
TreeCount: TypeAlias = int | Literal["auto"]
MaxFeatures: TypeAlias = Literal["sqrt", "log2"] | float | None
ClassWeight: TypeAlias = str | dict[Any, float] | list[dict[Any, float]] | None
OobScore: TypeAlias = bool | str | Callable[..., float]
Scoring: TypeAlias = str | Callable[..., float] | None


class Growth(TypedDict, total=False):
    """The keywords of ``core.Forest.fit`` that say how each tree grows."""

    splitter: str
    max_features: int | None
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_leaf_nodes: int | None
    ccp_alpha: float
    monotonic_cst: Sequence[int] | None
    balance_draws: bool
    summarise_splits: bool
