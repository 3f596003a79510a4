"""Partial dependence equals overwriting a column and predicting."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.inspection
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from estimators import FORESTS, PREDICTORS, fitted, kinds_of_table, output, small
from frames import messy_table
from quickwood import RandomForestClassifier, RandomForestRegressor, partial_dependence

X, Y = messy_table()
FOREST = small(RandomForestRegressor, max_features=2).fit(X, Y)


def overwrite_and_predict(model, X, features, grids):
    """Rows, by an axis for each feature, by whatever the model predicts."""
    found = []
    for values in product(*grids):
        table = X.copy()
        for feature, value in zip(features, values, strict=True):
            if isinstance(table, pd.DataFrame):
                table[feature] = pd.Series([value] * len(table), table.index)
            else:
                table[:, feature] = value
        predicted = output(model, table)
        found.append(np.hstack(predicted) if isinstance(predicted, list) else predicted)
    return np.stack(found, axis=1).reshape(len(X), *map(len, grids), *found[0].shape[1:])


def check(model, X, features, grid=None):
    result = partial_dependence(model, X, features, grid, individual=True)
    grids = result.grid if len(features) > 1 else [result.grid]
    expected = overwrite_and_predict(model, X, features, grids)
    assert_array_equal(result.individual, expected)
    for average in result.average, partial_dependence(model, X, features, grid).average:
        assert_allclose(average, expected.mean(axis=0), rtol=0, atol=1e-12)
    return result


@given(
    seed=st.integers(0, 2**31),
    cls=st.sampled_from(FORESTS),
    shape=st.tuples(st.integers(1, 60), st.integers(2, 4)),
    classes=st.lists(st.integers(1, 7), min_size=1, max_size=2),
    features=st.sampled_from([[0], [1], [1, 0]]),
    hard=st.booleans(),
)
def test_any_forest_on_numbers(seed, cls, shape, classes, features, hard):
    rng = np.random.default_rng(seed)
    X, new = np.where(rng.random((2, *shape)) < 0.2, np.nan, rng.integers(-4, 5, (2, *shape)))
    y = rng.integers(0, classes, (len(X), len(classes)))
    model = small(cls, n_estimators=3, min_samples_leaf=2)
    model.set_params(**{"voting": "hard"} if hard and hasattr(model, "voting") else {})
    model.fit(X, y if len(classes) > 1 else y[:, 0])
    grids = [rng.choice([np.nan, *np.arange(-5, 5, 0.5)], rng.integers(1, 9)) for _ in features]
    check(model, new, features, grids if len(grids) > 1 else grids[0])


@pytest.mark.parametrize("name", X)
def test_every_kind_of_column(name):
    result = check(FOREST, X[:80], [name])
    assert np.ptp(result.average) > 0.01
    assert pd.isna(result.grid[-1]) == X[name][:80].isna().any()
    again = partial_dependence(FOREST, X[:80], name, result.grid)
    assert_allclose(again.average, result.average)


@pytest.mark.parametrize("pair", [["city", "sold"], ["dose", "visit"], ["ticket", "size"]])
def test_pairs_of_columns(pair):
    result = check(FOREST, X[:40], pair, (3, 4))
    frame = result.to_frame()
    assert frame.index.names == pair
    assert frame["average"].iloc[1] == result.average[0, 1]


@pytest.mark.parametrize("cls", PREDICTORS)
def test_scikit_learn_agrees(cls):
    model, X, _ = fitted(cls)
    for features in [0], [1, 0]:
        theirs = sklearn.inspection.partial_dependence(
            model.to_sklearn(), X, features, grid_resolution=5, method="brute"
        )
        grids = theirs.grid_values
        ours = partial_dependence(model, X, features, grids if len(grids) > 1 else grids[0])
        assert_allclose(ours.average, np.moveaxis(theirs.average, 0, -1).squeeze(), atol=1e-12)


def test_the_usual_grid_holds_values_of_the_data_in_their_own_type():
    grids = {name: partial_dependence(FOREST, X, name).grid for name in X}
    assert len(grids["income"]) == 51 and np.isin(grids["income"][:-1], X.income).all()
    assert_allclose(grids["income"][[0, -2]], X.income.quantile([0.01, 0.99]), atol=0.15)
    assert grids["size"].tolist() == [*"SMLXZ", None]
    assert_array_equal(grids["ticket"], np.unique(X.ticket), strict=True)
    assert_array_equal(grids["sold"][:-1], np.unique(X.sold.dropna()))
    assert grids["seen"][0] == X.seen.min()
    assert grids["dose"][-3:].tolist() == ["?", "n.a.", None]
    commonest = X.city.value_counts().index[0]
    assert partial_dependence(FOREST, X, "city", 1).grid.tolist() == [commonest, None]


def test_a_common_value_does_not_use_up_the_grid():
    gains = np.r_[np.zeros(9000), np.arange(1, 1001)][:, None]
    model = small(RandomForestRegressor, max_depth=2).fit(gains, gains[:, 0])
    grid = partial_dependence(model, gains, 0).grid
    assert len(grid) == 50 and grid[0] == 0 and grid[-1] > 950


@pytest.mark.parametrize("container", [pl.from_pandas, pa.table])
@pytest.mark.parametrize("name", ["rooms", "city", "seen", "dose"])
def test_other_frames_give_the_same(container, name):
    found, expected = (partial_dependence(FOREST, table, name) for table in (container(X), X))
    assert_array_equal(found.average, expected.average)
    assert found.to_frame().index.equals(expected.to_frame().index)


def test_a_grid_is_read_as_a_column_is():
    days = ["2005-05-14", None, "2005-05-20"]
    expected = check(FOREST, X[:30], ["sold"], days).average
    for grid in pd.to_datetime(days), np.array(days, "M8[D]"), pl.Series(days).str.to_date():
        assert_allclose(partial_dependence(FOREST, X[:30], "sold", grid).average, expected)
    strict = small(RandomForestRegressor, handle_unknown="error").fit(X, Y)
    with pytest.raises(ValueError, match=r"'city' of grid.*not seen at fit.*Atlantis"):
        partial_dependence(strict, X, "city", ["Atlantis"])


def test_a_mistyped_level_draws_a_warning_even_if_the_column_has_rare_ones():
    rows = pd.DataFrame({"country": ["United States", "Canada"] * 20 + ["Peru", "Laos"]})
    forest = small(RandomForestRegressor).fit(rows, np.arange(42) % 2)
    with pytest.warns(UserWarning, match="'country' of grid.*not seen at fit: 'USA'"):
        partial_dependence(forest, rows, "country", ["USA", "Canada"])


@pytest.mark.parametrize("quantiles", [0.9, [0.1, 0.5], "mean"])
@pytest.mark.parametrize("kind", ["nan", "frame", "sparse"])
def test_a_quantile_forest_describes_what_it_predicts(quantiles, kind):
    tables, y = kinds_of_table(60)
    model = small(quickwood.RandomForestQuantileRegressor, default_quantiles=quantiles)
    model.fit(table := tables[kind], y)
    if kind == "sparse":
        expected = check(model, table.toarray(), [0], 4).average
        assert_allclose(partial_dependence(model, table, 0, 4).average, expected)
    else:
        check(model, table, ["b", "c"] if kind == "frame" else [0], 3)


def test_threads_and_layout_change_no_bit():
    model, rows, _ = fitted(RandomForestClassifier, n_jobs=1, n_estimators=3)
    rows = np.tile(rows * (rows > 0), (600, 1))
    expected = [partial_dependence(model, rows, 0, 4, each).average for each in (False, True)]
    assert_allclose(*expected, atol=1e-12)
    model.set_params(n_jobs=3)
    for table in np.asfortranarray(rows), scipy.sparse.csc_array(rows):
        for each, average in zip((False, True), expected, strict=True):
            assert_array_equal(partial_dependence(model, table, 0, 4, each).average, average)


@pytest.mark.parametrize(
    ("features", "grid", "words"),
    [
        ("incom", None, "not the name or position.*Did you mean 'income'"),
        (12, None, "not the name or position"),
        (True, None, "not the name or position"),
        (["city", "city"], None, "two different ones"),
        (["city", "size", "zone"], None, "one column or two"),
        ("income", [], "list of values"),
        ("income", 2.5, "list of values"),
        ("income", True, "list of values"),
        ("city", "town 1", "list of values"),
        ("income", 0, "grid == 0"),
        ("income", [1, np.inf], "grid contains infinity"),
        ("income", ["high"], "'income' of grid: it held numbers"),
        ("sold", [3], "'sold' of grid: it held times"),
        (["income", "rooms"], [1.0, 2.0, 3.0], "an int or a pair"),
        (["income", "rooms"], [np.arange(2000)] * 2, "4,000,000 points"),
    ],
)
def test_bad_requests_name_the_cause(features, grid, words):
    with pytest.raises(ValueError, match=words):
        partial_dependence(FOREST, X, features, grid)


def test_what_has_no_dependence_is_refused():
    with pytest.raises(ValueError, match="all missing"):
        partial_dependence(FOREST, X.assign(income=np.nan), "income")
    names = pd.DataFrame({"name": [f"person {at}x" for at in range(len(Y))]})
    with pytest.raises(ValueError, match="identifier"):
        partial_dependence(small(RandomForestRegressor).fit(names, Y), names, "name")
    with pytest.raises(TypeError, match="embedding"):
        partial_dependence(small(quickwood.RandomTreesEmbedding).fit(X), X, "income")
