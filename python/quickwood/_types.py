"""Names for the types that several modules share."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NewType, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from numpy.typing import ArrayLike as ArrayLike
else:
    # NumPy's is a union of 300 characters, which `help` would spell out for every parameter.
    ArrayLike = NewType("ArrayLike", object)
    ArrayLike.__module__ = "numpy.typing"

# Objects of libraries that have no type annotations, or that need not be installed.
Table: TypeAlias = Any
"""X as users hold it: an array, a data frame, a sparse matrix, nested lists or a Dask table."""
NativeColumn: TypeAlias = Any
"""One column, as NumPy, pandas, polars or PyArrow holds it."""
Cell: TypeAlias = Any
"""One value of a column, which may be of any of those libraries' scalar types."""
Sparse: TypeAlias = Any
DataFrame: TypeAlias = Any
Axes: TypeAlias = Any
SklearnObject: TypeAlias = Any
"""Also one of our estimators, or its result, where only the running program knows the type."""
OnnxObject: TypeAlias = Any
DaskObject: TypeAlias = Any

Parameters: TypeAlias = dict[str, Any]
"""An estimator's parameters by name, as scikit-learn's ``get_params`` returns them."""
State: TypeAlias = dict[str, Any]
"""What a pickle or a model file holds of an object. docs/file-format.md lists the entries."""

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Seeds: TypeAlias = NDArray[np.uint32]

Progress: TypeAlias = Callable[[int], object]
"""The core calls this with the number of trees or rows that it has finished."""

Seed: TypeAlias = int | np.random.RandomState | None
TreeCount: TypeAlias = int | Literal["auto"]
MaxFeatures: TypeAlias = Literal["sqrt", "log2"] | float | None
WeightByClass: TypeAlias = dict[Any, float]
ClassWeight: TypeAlias = str | WeightByClass | list[WeightByClass] | None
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


class EncodingStep(TypedDict, total=False):
    """An entry of ``core.Forest.encoding``. docs/file-format.md says which fields each kind has."""

    kind: Literal["cast", "shift", "stairs", "levels"]
    source: int
    input: int
    needs_integers: bool
    origin: float
    origin_rest: int
    scale: float
    limit: float
    cuts: Floats
    cut_rests: NDArray[np.int16]
    heights: NDArray[np.float32]
    values: NDArray[np.float32]
    unseen: float
