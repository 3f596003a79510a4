"""The engine itself, on NumPy arrays. It imports neither scikit-learn nor SciPy.

>>> import numpy as np
>>> from quickwood.core import Forest
>>> X = np.arange(20.0).reshape(-1, 1)
>>> forest = Forest.fit(X, X[:, 0] >= 10, criterion="gini")
>>> forest.predict(np.array([[0.0], [19.0]]))
array([[1., 0.],
       [0., 1.]])
"""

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
