"""A few shallow trees on a wide table, which rank only the columns that they can draw."""

import numpy as np
import pytest

from quickwood.core import Dataset, Forest


def wide_table(constant_share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 900))
    X[rng.random(X.shape) < 0.05] = np.nan
    X[:, rng.random(900) < constant_share] = 1
    return X, rng.normal(size=300)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("constant_share", [0, 0.7, 0.98])
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_they_are_the_trees_of_a_fully_ranked_table(depth, constant_share, splitter):
    """Where most columns are constant, some nodes have to draw past their first features."""
    X, y = wide_table(constant_share)
    ranked = Dataset(X)
    Forest.fit(ranked, y, seeds=[0], splitter=splitter, max_features=1)
    for seed in range(8):
        growth = {"seeds": [seed, 99], "splitter": splitter, "max_depth": depth, "max_features": 4}
        assert Forest.fit(X, y, **growth).to_bytes() == Forest.fit(ranked, y, **growth).to_bytes()


def test_infinity_is_refused_in_a_column_that_is_never_drawn():
    X, y = wide_table(0)
    for column in 10, 500, 899:
        spoiled = X.copy()
        spoiled[7, column] = np.inf
        with pytest.raises(ValueError, match=f"row 7, column {column}"):
            Forest.fit(spoiled, y, seeds=[0], max_depth=1, max_features=1)


def test_a_tree_that_is_grown_again_counts_once():
    X, y = wide_table(0.98)
    reports = []
    Forest.fit(X, y, seeds=range(20), max_depth=1, max_features=1, progress=reports.append)
    assert reports[-1] == max(reports) == 20
