"""The engine itself, on NumPy arrays. It imports neither scikit-learn nor SciPy."""

from quickwood._core import (
    BUILD_PROFILE,
    Bootstrap,
    Categorical,
    Dataset,
    Forest,
    RankCache,
    find_copies,
    simd_level,
    thread_count,
    tree_seeds,
)

__all__ = [
    "BUILD_PROFILE",
    "Bootstrap",
    "Categorical",
    "Dataset",
    "Forest",
    "RankCache",
    "find_copies",
    "simd_level",
    "thread_count",
    "tree_seeds",
]
