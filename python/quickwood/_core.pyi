from collections.abc import Mapping, Sequence
from os import PathLike
from typing import ClassVar, Literal, Self, TypeAlias, Unpack, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quickwood._types import Array, EncodingStep, Floats, Growth, Progress

__all__ = [
    "BUILD_PROFILE",
    "Bootstrap",
    "Categorical",
    "ColumnRanks",
    "Curves",
    "Dataset",
    "Forest",
    "RankCache",
    "__version__",
    "add_oob",
    "balancing_factors",
    "concordance",
    "count_codes",
    "distinct_arrow",
    "distinct_numbers",
    "distinct_objects",
    "draw_order",
    "find_copies",
    "fingerprint",
    "isolate",
    "isolation_scores",
    "jackknife",
    "jackknife_of_invented_rows",
    "look_up",
    "oob_importances",
    "oob_shuffles",
    "partial_dependence",
    "predict_effects",
    "predict_spread",
    "proximity",
    "read_sections",
    "save_with_sections",
    "shap_values",
    "simd_level",
    "smooth_oob",
    "thread_count",
    "tree_ensemble",
    "tree_seeds",
    "usual_path_length",
]

_Features: TypeAlias = Array | tuple[Array, ...] | Dataset

__version__: str
BUILD_PROFILE: Literal["debug", "release"]

def read_sections(data: bytes, names: Sequence[str]) -> list[bytes | None]: ...
def save_with_sections(
    path: str | PathLike[str], data: bytes | None, sections: Sequence[tuple[str, bytes]]
) -> None: ...
def tree_ensemble(
    forest: Forest, most_splits: int, n_jobs: int | None
) -> dict[str, Array] | None: ...
def distinct_numbers(
    column: Array | tuple[Array, Array], n_jobs: int | None
) -> tuple[NDArray[np.uintp], NDArray[np.int32]]: ...
def distinct_objects(
    column: NDArray[np.object_], n_jobs: int | None
) -> tuple[NDArray[np.uintp], NDArray[np.int32]] | None: ...
def distinct_arrow(
    column: object, n_jobs: int | None
) -> tuple[list[str], NDArray[np.int32]] | None: ...
def look_up(table: Array, codes: Array, n_jobs: int | None) -> Array: ...
def count_codes(codes: Array, n_codes: int, n_jobs: int | None) -> NDArray[np.int64]: ...
def simd_level() -> Literal["avx512", "avx2", "sse4.2", "portable"]: ...
def thread_count(n_jobs: int | None = None) -> int: ...
def tree_seeds(random_state: int, count: int) -> NDArray[np.uint32]: ...
def balancing_factors(totals: Sequence[float], whole: float) -> Floats: ...
def fingerprint(
    X: _Features, y: ArrayLike, n_jobs: int | None = None, precise: Sequence[int] | None = None
) -> int: ...
def find_copies(
    X: _Features, y: ArrayLike, n_jobs: int | None = None
) -> NDArray[np.uint32] | None: ...
def draw_order(seed: int, path: Sequence[bool], n_features: int) -> list[int]: ...
def shap_values(
    forest: Forest,
    X: _Features,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    *,
    interactions: bool = False,
) -> tuple[Floats, Floats, Floats | None]: ...
def partial_dependence(
    forest: Forest,
    X: _Features,
    points: _Features,
    features: Sequence[int],
    *,
    individual: bool = False,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Floats: ...
def oob_importances(
    forest: Forest,
    X: _Features,
    y: ArrayLike,
    feature_groups: ArrayLike,
    *,
    method: str = "permutation",
    sample_weight: ArrayLike | None = None,
    donors: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> tuple[Floats, Floats, int]: ...
def oob_shuffles(
    forest: Forest,
    X: _Features,
    y: ArrayLike,
    feature_groups: ArrayLike,
    tree: int,
    *,
    sample_weight: ArrayLike | None = None,
    donors: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[Floats, NDArray[np.uint32], NDArray[np.uint32]]: ...
def proximity(
    forest: Forest,
    X: _Features,
    Y: _Features | None = None,
    top_k: int | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> tuple[Floats, NDArray[np.int32], NDArray[np.int64]]: ...
def add_oob(
    forest: Forest,
    X: _Features,
    stages: Sequence[int],
    sums: Floats,
    counts: NDArray[np.uint32],
    *,
    limits: Sequence[tuple[int | None, int]] | None = None,
    squares: tuple[ArrayLike, Floats] | None = None,
    n_jobs: int | None = None,
) -> None: ...
def smooth_oob(
    forest: Forest, X: _Features, values: ArrayLike, n_jobs: int | None = None
) -> Floats: ...
def concordance(
    y: ArrayLike, risks: ArrayLike, sample_weight: ArrayLike | None = None
) -> float: ...
def predict_effects(forest: Forest, X: _Features, n_jobs: int | None = None) -> Floats: ...
def jackknife_of_invented_rows(
    forest: Forest, n_rows: int, triangle: ArrayLike, n_jobs: int | None = None
) -> NDArray[np.float64]: ...
def jackknife(
    forest: Forest, X: _Features, triangle: ArrayLike, n_jobs: int | None = None
) -> Floats: ...
def isolate(
    X: _Features,
    sampler: Bootstrap,
    seeds: ArrayLike,
    max_features: int,
    categorical: Categorical | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Forest: ...
def isolation_scores(
    n_rows: int, forest: Forest, X: _Features, n_jobs: int | None = None
) -> Floats: ...
def usual_path_length(n_rows: int) -> float: ...
def predict_spread(forest: Forest, X: _Features, n_jobs: int | None = None) -> Floats: ...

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
        scheme: str = "bootstrap",
    ) -> Self: ...
    def absences(self, seeds: ArrayLike, n_jobs: int | None = None) -> NDArray[np.uint32]: ...
    def rows(self, seed: int) -> NDArray[np.int32]: ...
    def held_back(self, seed: int) -> NDArray[np.int32]: ...
    def _tally(
        self, seeds: ArrayLike, places: ArrayLike, width: int, n_jobs: int | None = None
    ) -> NDArray[np.uint16]: ...

@final
class ColumnRanks:
    def __new__(cls) -> Self: ...
    @staticmethod
    def taken_from(originals: Sequence[ColumnRanks], rows: ArrayLike) -> list[ColumnRanks]: ...

@final
class Dataset:
    def __new__(cls, X: Array | tuple[Array, ...], n_jobs: int | None = None) -> Self: ...
    @staticmethod
    def _sharing(
        X: Array | tuple[Array, ...], ranks: Sequence[ColumnRanks], n_jobs: int | None = None
    ) -> Dataset: ...
    def verify(self, n_jobs: int | None = None) -> None: ...
    @property
    def shape(self) -> tuple[int, int]: ...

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
class Curves:
    def __new__(
        cls, constant: ArrayLike, curves: Sequence[tuple[int, bool, ArrayLike, ArrayLike]]
    ) -> Self: ...
    def predict(self, X: _Features, n_jobs: int | None = None) -> Floats: ...
    def effects(self, X: _Features, n_jobs: int | None = None) -> Floats: ...

@final
class Forest:
    @staticmethod
    def fit(
        X: _Features,
        y: ArrayLike,
        *,
        kind: str | None = None,
        criterion: str = "squared_error",
        n_classes: Sequence[int] | None = None,
        voting: str = "soft",
        bootstrap: bool | Bootstrap = True,
        sample_weight: ArrayLike | None = None,
        seeds: ArrayLike | None = None,
        categorical: Categorical | None = None,
        first_tree: int = 0,
        ranks: RankCache | None = None,
        n_jobs: int | None = None,
        progress: Progress | None = None,
        **growth: Unpack[Growth],
    ) -> Forest: ...
    def predict(self, X: _Features, n_jobs: int | None = None) -> Floats: ...
    def predict_classes(self, X: _Features, n_jobs: int | None = None) -> NDArray[np.int64]: ...
    def predict_oob(
        self,
        X: _Features,
        bootstrap: Bootstrap | None = None,
        seeds: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Floats: ...
    def with_leaf_targets(
        self,
        X: _Features,
        y: ArrayLike,
        bags: tuple[Bootstrap, ArrayLike] | None = None,
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Forest: ...
    def predict_quantiles(
        self,
        X: _Features,
        quantiles: Sequence[float],
        n_jobs: int | None = None,
        *,
        out_of_bag: bool = False,
        bags: tuple[Bootstrap, ArrayLike] | None = None,
    ) -> Floats: ...
    def _predict_outline(
        self,
        X: _Features,
        limits: Sequence[tuple[Sequence[float], float]],
        out_of_bag: bool = False,
        n_jobs: int | None = None,
    ) -> Floats: ...
    def predict_curves(
        self, X: _Features, curve: str, times: ArrayLike, n_jobs: int | None = None
    ) -> Floats: ...
    @property
    def timeline(self) -> tuple[Floats, NDArray[np.bool_]] | None: ...
    def apply(self, X: _Features, n_jobs: int | None = None) -> NDArray[np.int64]: ...
    def decision_path(
        self, X: _Features, n_jobs: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
    def importances(self, n_jobs: int | None = None) -> Floats: ...
    def encode(self, X: _Features) -> NDArray[np.float32]: ...
    def without_encoding(self) -> Forest: ...
    def recoded(
        self, column: int, codes: Sequence[int], pool: tuple[int, int] | None = None
    ) -> Forest: ...
    @property
    def encoding(self) -> list[EncodingStep] | None: ...
    @property
    def is_encoded(self) -> bool: ...
    @property
    def companions(self) -> list[int]: ...
    def pruning_path(self, tree: int) -> tuple[Floats, Floats]: ...
    def nodes(self, tree: int) -> dict[str, Array]: ...
    @staticmethod
    def from_nodes(
        nodes: Mapping[str, ArrayLike],
        *,
        n_features: int,
        criterion: str = "squared_error",
        n_classes: Sequence[int] | None = None,
    ) -> Forest: ...
    def with_bags(self, bootstrap: Bootstrap | None, seeds: ArrayLike) -> Forest: ...
    @property
    def seeds(self) -> NDArray[np.uint32] | None: ...
    @property
    def bootstrap(self) -> Bootstrap | None: ...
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
