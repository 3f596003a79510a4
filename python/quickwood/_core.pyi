from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, ClassVar, Literal, Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "BUILD_PROFILE",
    "Bootstrap",
    "Categorical",
    "Forest",
    "RankCache",
    "__version__",
    "checksum",
    "draw_order",
    "find_copies",
    "fingerprint",
    "oob_importances",
    "oob_shuffles",
    "predict_spread",
    "proximity",
    "read_sections",
    "save_with_sections",
    "shap_values",
    "simd_level",
    "tally_oob",
    "thread_count",
    "tree_ensemble",
    "tree_seeds",
]

__version__: str
BUILD_PROFILE: Literal["debug", "release"]

def read_sections(data: bytes, names: Sequence[str]) -> list[bytes | None]: ...
def save_with_sections(
    path: str | PathLike[str], data: bytes, sections: Sequence[tuple[str, bytes]]
) -> None: ...
def tree_ensemble(
    forest: Forest, most_splits: int, n_jobs: int | None
) -> dict[str, NDArray[Any]] | None: ...
def simd_level() -> Literal["avx512", "avx2", "sse4.2", "portable"]: ...
def thread_count(n_jobs: int | None = None) -> int: ...
def tree_seeds(random_state: int, count: int) -> NDArray[np.uint32]: ...
def checksum(X: NDArray[Any] | tuple[NDArray[Any], ...], n_jobs: int | None = None) -> int: ...
def fingerprint(
    X: NDArray[Any], y: ArrayLike, n_jobs: int | None = None, precise: Sequence[int] | None = None
) -> int: ...
def find_copies(
    X: NDArray[Any], y: ArrayLike, n_jobs: int | None = None
) -> NDArray[np.uint32] | None: ...
def draw_order(seed: int, path: Sequence[bool], n_features: int) -> list[int]: ...
def shap_values(
    forest: Forest,
    X: NDArray[Any],
    n_jobs: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def oob_importances(
    forest: Forest,
    X: NDArray[Any],
    y: ArrayLike,
    bags: tuple[Bootstrap, ArrayLike],
    feature_groups: ArrayLike,
    *,
    method: str = "permutation",
    sample_weight: ArrayLike | None = None,
    donors: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64], int]: ...
def oob_shuffles(
    forest: Forest,
    X: NDArray[Any],
    y: ArrayLike,
    bags: tuple[Bootstrap, ArrayLike],
    feature_groups: ArrayLike,
    tree: int,
    *,
    sample_weight: ArrayLike | None = None,
    donors: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.uint32], NDArray[np.uint32]]: ...
def proximity(
    forest: Forest,
    X: NDArray[Any],
    Y: NDArray[Any] | None = None,
    top_k: int | None = None,
    n_jobs: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int64]]: ...
def tally_oob(
    forest: Forest,
    X: NDArray[Any],
    bags: tuple[Bootstrap, ArrayLike],
    stages: Sequence[int],
    sums: NDArray[np.float64],
    counts: NDArray[np.uint32],
    *,
    limits: Sequence[tuple[int | None, int]] | None = None,
    squares: tuple[ArrayLike, NDArray[np.float64]] | None = None,
    n_jobs: int | None = None,
) -> None: ...
def predict_spread(
    forest: Forest,
    X: NDArray[Any],
    n_jobs: int | None = None,
) -> NDArray[np.float64]: ...

@final
class Bootstrap:
    LIMIT: ClassVar[int]
    def __new__(
        cls,
        n_rows: int,
        draws: int | Sequence[int] | None = None,
        weights: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        copies: ArrayLike | None = None,
    ) -> Self: ...
    def absences(self, seeds: ArrayLike, n_jobs: int | None = None) -> NDArray[np.uint32]: ...
    def rows(self, seed: int) -> NDArray[np.int32]: ...

@final
class RankCache: ...

@final
class Categorical:
    def __new__(
        cls,
        columns: Sequence[int],
        *,
        companions: Sequence[int] = ...,
        weights: ArrayLike | None = None,
        seed: int = 0,
        supervised: bool = True,
        hide_levels: bool = True,
    ) -> Self: ...

@final
class Forest:
    @staticmethod
    def fit(
        X: NDArray[Any],
        y: ArrayLike,
        *,
        criterion: str = "squared_error",
        n_classes: Sequence[int] | None = None,
        sample_weight: ArrayLike | None = None,
        seeds: ArrayLike | None = None,
        bootstrap: bool | Bootstrap = ...,
        balance_draws: bool = False,
        splitter: str = "best",
        max_features: int | None = None,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Sequence[int] | None = None,
        voting: str = "soft",
        categorical: Categorical | None = None,
        first_tree: int = 0,
        n_jobs: int | None = None,
        progress: Callable[[int], object] | None = None,
        ranks: RankCache | None = None,
        summarise_splits: bool = False,
    ) -> Forest: ...
    def predict(self, X: NDArray[Any], n_jobs: int | None = None) -> NDArray[np.float64]: ...
    def predict_classes(self, X: NDArray[Any], n_jobs: int | None = None) -> NDArray[np.int64]: ...
    def predict_oob(
        self, X: NDArray[Any], bootstrap: Bootstrap, seeds: ArrayLike, n_jobs: int | None = None
    ) -> NDArray[np.float64]: ...
    def with_leaf_targets(
        self,
        X: NDArray[Any],
        y: ArrayLike,
        bags: tuple[Bootstrap, ArrayLike] | None = None,
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Forest: ...
    def predict_quantiles(
        self,
        X: NDArray[Any],
        quantiles: Sequence[float],
        n_jobs: int | None = None,
        *,
        bags: tuple[Bootstrap, ArrayLike] | None = None,
    ) -> NDArray[np.float64]: ...
    def _predict_outline(
        self,
        X: NDArray[Any],
        limits: Sequence[tuple[Sequence[float], float]],
        bags: tuple[Bootstrap, ArrayLike] | None = None,
        n_jobs: int | None = None,
    ) -> NDArray[np.float64]: ...
    def apply(self, X: NDArray[Any], n_jobs: int | None = None) -> NDArray[np.int64]: ...
    def decision_path(
        self, X: NDArray[Any], n_jobs: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
    def importances(self, n_jobs: int | None = None) -> NDArray[np.float64]: ...
    def encode(self, X: NDArray[Any]) -> NDArray[np.float32]: ...
    def without_encoding(self) -> Forest: ...
    def recoded(
        self, column: int, codes: Sequence[int], pool: tuple[int, int] | None = None
    ) -> Forest: ...
    @property
    def encoding(self) -> list[dict[str, Any]] | None: ...
    @property
    def is_encoded(self) -> bool: ...
    @property
    def companions(self) -> list[int]: ...
    def pruning_path(self, tree: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
    def nodes(self, tree: int) -> dict[str, NDArray[Any]]: ...
    @staticmethod
    def from_nodes(
        nodes: Mapping[str, ArrayLike],
        *,
        n_features: int,
        criterion: str = "squared_error",
        n_classes: Sequence[int] | None = None,
    ) -> Forest: ...
    def leaf_mask(self) -> NDArray[np.bool_]: ...
    def select(self, trees: Sequence[int]) -> Forest: ...
    @staticmethod
    def concatenate(forests: Sequence[Forest], voting: str | None = None) -> Forest: ...
    def to_bytes(self, n_jobs: int | None = None) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes, n_jobs: int | None = None) -> Forest: ...
    def save(self, path: str | PathLike[str], n_jobs: int | None = None) -> None: ...
    @staticmethod
    def load(path: str | PathLike[str], n_jobs: int | None = None) -> Forest: ...
    @property
    def n_trees(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def n_classes(self) -> list[int] | None: ...
    @property
    def criterion(self) -> str: ...
    @property
    def voting(self) -> Literal["soft", "hard"]: ...
    @property
    def node_counts(self) -> NDArray[np.int64]: ...
    @property
    def depths(self) -> NDArray[np.int64]: ...
