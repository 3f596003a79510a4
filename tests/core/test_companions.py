"""A feature can be a number and a category at once, with its codes in a column at the end of X."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from quickwood.core import Categorical, Forest, tree_seeds

SEEDS = tree_seeds(0, 10)


def marked(n_rows=1200):
    """Feature 1 is a number, or missing with one of two marks that mean opposite things."""
    rng = np.random.default_rng(0)
    noise, number, mark = rng.normal(size=n_rows), rng.normal(size=n_rows), np.arange(n_rows) % 3
    y = np.choose(mark, [number, 5, -5])
    return np.c_[noise, np.where(mark, np.nan, number), mark - 1], y


def fit(X, y, companions=(1,), columns=(), **settings):
    levels = Categorical(columns, companions=companions)
    return Forest.fit(X, y, seeds=SEEDS, categorical=levels, **settings)


def test_both_columns_serve_one_feature():
    X, y = marked()
    forest = fit(X, y)
    assert (forest.n_features, forest.companions) == (2, [1])
    assert {(step["source"], step["input"]) for step in forest.encoding} == {(0, 0), (1, 1), (1, 2)}
    assert np.abs(forest.predict(X) - y).mean() < 0.1
    levels = Categorical([], companions=[1], hide_levels=False)
    noise, feature = Forest.fit(X, y, seeds=SEEDS, categorical=levels).importances()
    assert feature > 0.9 > 0.1 > noise
    with pytest.raises(ValueError, match=r"has 2 features.*takes 3"):
        forest.predict(X[:, :2])


def test_the_number_may_be_precise():
    offsets = np.arange(200)
    X = np.c_[2**60 + offsets, offsets % 2]
    assert_allclose(fit(X, offsets, [0], bootstrap=False).predict(X), offsets)


def test_a_companion_of_one_level_changes_nothing():
    X, y = marked()
    X[:, 2] = -1
    settings = {"monotonic_cst": [0, 1], "max_features": 1}
    forest = Forest.from_bytes(fit(X, y, **settings).recoded(1, []).to_bytes())
    X[::2, 2] = 7
    plain = Forest.fit(X[:, :2], y, seeds=SEEDS, **settings)
    assert_array_equal(forest.predict(X), plain.predict(X[:, :2]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": [0, 1]}, "monotonic constraints: column 1"),
        ({"companions": [2]}, "companions must be of the 2 features"),
        ({"companions": [0, 0]}, "rising order"),
        ({"companions": [0, 1, 2, 3]}, "companions must be"),
        ({"columns": [1]}, "cannot have a companion"),
        ({"columns": [2]}, "no column 2"),
    ],
)
def test_wrong_companions_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(*marked(), **settings)


def test_forests_with_other_companions_join_recode_and_load():
    X, y = marked()
    both = np.c_[X[:, :2], y > 0, X[:, 2]]
    tables = {(1,): X, (0,): both[:, :3], (): X[:, :2]}
    forests = [fit(table, y, companions) for companions, table in tables.items()]
    expected = np.mean([*map(Forest.predict, forests, tables.values())], axis=0)
    joined = Forest.from_bytes(Forest.concatenate(forests).recoded(1, [1, 0]).to_bytes())
    assert joined.companions == [0, 1]
    both[:, 3] = np.where(X[:, 2] < 0, -1, 1 - X[:, 2])
    assert_allclose(joined.predict(both), expected)
