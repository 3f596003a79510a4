"""A row with an unseen level is predicted about as well as by a forest that lacks the column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from estimators import one_tree
from quickwood import (
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
)
from quickwood._core import RankCache
from quickwood.core import Categorical, Forest, tree_seeds

NEW_ROWS = 1000


def batches(seed, levels=150, rows=15, columns=1, colours=0):
    """Each batch has a heat, which a temperature measures. The last rows are of new batches.

    The batches come first in X. A colour, if any, is next: it matters, and is never new.
    """
    rng, n_rows = np.random.default_rng(seed), levels * rows + NEW_ROWS
    old, new = np.arange(levels).repeat(rows), levels + np.arange(NEW_ROWS) // 4
    batch = np.array([np.r_[rng.permutation(old), rng.permutation(new)] for _ in range(columns)])
    heat = np.array([rng.normal(size=levels + NEW_ROWS)[codes] for codes in batch])
    x, colour = rng.normal(size=n_rows), rng.integers(0, max(colours, 1), n_rows)
    y = 2 * heat.sum(axis=0) / columns**0.5 + x + rng.normal(0, 0.5, n_rows)
    y += colour * 4 / max(colours, 1)
    return np.c_[batch.T, colour, (heat + rng.normal(0, 0.3, heat.shape)).T, x], y


def shortfall(cls, grouped=False, missing=False, columns=1, **table):
    """How far the score on new batches is below that of a forest without them, over seeds."""
    gaps = []
    for seed in range(4):
        X, y = batches(seed, columns=columns, **table)
        y = y > np.median(y) if "Classifier" in cls.__name__ else y
        groups = {"groups": X[:-NEW_ROWS, 0]} if grouped else {}
        if missing:
            X[-NEW_ROWS:, 0] = np.nan
        scores = []
        for first in (columns, 0):
            model = cls(40, categorical_features=list(range(columns + 1 - first)), random_state=0)
            model.fit(X[:-NEW_ROWS, first:], y[:-NEW_ROWS], **groups)
            scores.append(model.score(X[-NEW_ROWS:, first:], y[-NEW_ROWS:]))
        gaps.append(scores[0] - scores[1])
    return np.mean(gaps)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("levels", "rows"), [(150, 15), (12, 190), (20, 10)])
@pytest.mark.parametrize(
    "cls",
    [
        RandomForestRegressor,
        RandomForestClassifier,
        ExtraTreesRegressor,
        ExtraTreesClassifier,
        RandomForestQuantileRegressor,
    ],
)
def test_every_forest_falls_back_on_the_other_columns(cls, levels, rows):
    assert shortfall(cls, levels=levels, rows=rows) < 0.02


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "table",
    [
        {"missing": True},
        {"grouped": True, "levels": 12, "rows": 190},
        {"levels": 2, "rows": 300},
        {"levels": 100, "rows": 100},
        {"columns": 3},
        {"colours": 8},
        {"columns": 2, "colours": 8},
    ],
    ids=str,
)
def test_so_it_does_on_other_tables(table):
    assert shortfall(RandomForestRegressor, **table) < 0.02


def score_on_second_half(X, y):
    half = len(y) // 2
    model = RandomForestRegressor(30, categorical_features=[0], random_state=0)
    return model.fit(X[:half], y[:half]).score(X[half:], y[half:])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("stand_in", [False, True])
@pytest.mark.parametrize(("common", "effect"), [(0, 10), (0, -10), (np.nan, 10)])
@pytest.mark.parametrize(("share", "codes"), [(0.5, 500), (0.5, 5000), (0.9, 500)])
def test_a_new_level_is_like_the_rare_ones(share, codes, common, effect, stand_in):
    rng = np.random.default_rng(0)
    is_rare, x = rng.random(4000) > share, rng.normal(size=4000)
    level = np.where(is_rare, 1 + rng.integers(0, codes, 4000), common)
    X = np.c_[level, x, rng.normal(is_rare * stand_in, 0.5)]
    assert score_on_second_half(X, effect * is_rare + x) > 0.98


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("exponent", [1.0, 1.5])
def test_so_it_is_where_levels_have_every_size(exponent):
    rng, odds = np.random.default_rng(0), np.arange(1, 5001) ** -exponent
    level, x = rng.choice(5000, 4000, p=odds / odds.sum()), rng.normal(size=4000)
    assert score_on_second_half(np.c_[level, x], rng.normal(np.log1p(level) + x, 0.3)) > 0.91


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("messy", [False, True])
def test_two_columns_can_stand_in_together(messy):
    rng, batch = np.random.default_rng(0), np.arange(300).repeat(15)
    heat, outside = rng.normal(size=300)[batch], rng.normal(0, 5, 4500)
    X = np.c_[batch, outside + heat, outside]
    if messy:
        X = np.c_[X * [1, 1000, 0.001], np.ones(4500), np.where(outside > 0, np.nan, outside)]
    # Either column alone shows next to nothing. A forest without the batches scores about 0.9.
    assert score_on_second_half(X, rng.normal(2 * heat, 0.5)) > 0.78


def fit(X, y, hide_levels=True, **settings):
    levels = Categorical([0], hide_levels=hide_levels)
    return Forest.fit(X, y, categorical=levels, **{"seeds": tree_seeds(0, 12)} | settings)


def test_a_category_without_a_stand_in_pays_little():
    rng = np.random.default_rng(0)
    level, x = rng.integers(0, 50, 6000), rng.normal(size=6000)
    X, y = np.c_[level, x], rng.normal(0, 3, 50)[level] + x + rng.normal(0, 0.1, 6000)
    forests = (fit(X[:3000], y[:3000], hides, seeds=tree_seeds(0, 40)) for hides in (True, False))
    hidden, plain = (np.std(forest.predict(X[3000:]) - y[3000:]) for forest in forests)
    assert hidden < 1.05 * plain


@pytest.mark.parametrize(("levels", "copies"), [(3, 4), (3, 200), (10, 60), (300, 1)])
def test_a_lookup_table_comes_out_right(levels, copies):
    X = np.arange(levels).repeat(copies)[:, None]
    y = np.random.default_rng(0).normal(size=levels).repeat(copies)
    assert_allclose(fit(X, y, bootstrap=False).predict(X), y)


@pytest.mark.parametrize(("levels", "blur"), [(3, 1e6), (10, 1), (30, 1e6)])
def test_so_it_does_beside_another_column(levels, blur):
    rng = np.random.default_rng(0)
    level = np.arange(1200) % levels
    X = np.c_[level, rng.normal(level, blur)]
    forest = RandomForestRegressor(20, categorical_features=[0], random_state=0)
    forest.fit(X[:600], 10 * level[:600])
    assert np.abs(forest.predict(X[600:]) - 10 * level[600:]).mean() < 0.01 * (levels > 10) + 1e-9
    assert forest.feature_importances_[0] > 0.99


def test_a_single_tree_sees_every_level():
    X, y = batches(0)
    X[:, 0] = X[:, 3] > 0
    assert_allclose(DecisionTreeRegressor(categorical_features=[0]).fit(X, y).predict(X), y)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_leaf_has_the_targets_that_it_grew_from(splitter):
    X, y = batches(0)
    forest = fit(X, y, bootstrap=False, min_samples_leaf=8, splitter=splitter, first_tree=3)
    X[::2, 0] = 10_000
    levels = (np.arange(1000) + 0.5) / 1000
    quantiles = forest.with_leaf_targets(*batches(0)).predict_quantiles(X[:200], levels)
    assert_allclose(quantiles.mean(axis=(1, 2)), forest.predict(X[:200]), atol=0.01)


def test_leaf_targets_may_come_from_more_rows_than_were_fitted():
    X, y = batches(0)
    forest = fit(X[:1000], y[:1000], bootstrap=False).with_leaf_targets(X, y)
    assert np.corrcoef(forest.predict_quantiles(X, np.array([0.5])).ravel(), y)[0, 1] > 0.9


def test_shared_ranks_threads_and_ranges_change_nothing():
    (X, y), ranks = batches(0), RankCache()
    for hides in (True, True, False, True):
        expected = fit(X, y, hides, n_jobs=1).to_bytes()
        assert fit(X, y, hides, n_jobs=3, ranks=ranks).to_bytes() == expected
    part = fit(X, y, seeds=tree_seeds(0, 12)[3:7], first_tree=3)
    assert_array_equal(part.predict(X), fit(X, y).select([3, 4, 5, 6]).predict(X))


@pytest.mark.parametrize(
    ("levels", "new"), [(["clay", "loam", "sand"], "silt"), ([10, 20, 30], 99)]
)
def test_levels_do_not_depend_on_the_batch(levels, new):
    def soils(values):
        return pd.DataFrame({"x": pd.Categorical(values)})

    model, _ = one_tree(RandomForestRegressor, soils(levels * 4), [1, 5, 9] * 4)
    assert model.predict(soils(levels[2:])).tolist() == [9]
    # An unseen level follows most of the rows, not its neighbour in value.
    model, _ = one_tree(RandomForestRegressor, soils(levels + levels[1:2] * 9), [1, 5, 9] + [5] * 9)
    assert model.predict(soils([new])).tolist() == [5]
