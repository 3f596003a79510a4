"""Rows that are copies of each other must not flatter a figure or a level's score."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import quickwood
from estimators import small, tree_counts
from quickwood import (
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesQuantileRegressor,
    GridSearchOOB,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    oob_curve,
    oob_importance,
)
from quickwood.core import Bootstrap, find_copies

RNG = np.random.default_rng(0)
ONCE, NOISE = RNG.normal(size=(600, 4)), RNG.normal(size=600)
TWICE = np.tile(np.arange(600), 2)
X, Y = ONCE[TWICE], NOISE[TWICE]


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.float32,
        lambda X: scipy.sparse.csr_array(X * (X > -1.5)),
        lambda X: np.c_[X, np.where(np.arange(1200) % 7, 0.0, -0.0)],
        lambda X: np.c_[X, np.where(np.arange(1200) % 7, np.nan, -np.nan)],
        lambda X: np.c_[np.arange(1200), X],
        lambda X: np.c_[X, 1e12 + np.random.default_rng(0).permutation(1200)],
        lambda X: scipy.sparse.csc_array(np.c_[np.arange(1200), X]),
    ],
)
def test_copies_are_found_in_any_layout_and_under_their_own_ids(form):
    assert_array_equal(find_copies(form(X), Y), TWICE)
    assert find_copies(form(X), np.arange(1200.0)) is None


@pytest.mark.parametrize("sparse", [False, True])
def test_copies_are_the_equal_rows_that_chance_would_not_make(sparse):
    rng = np.random.default_rng(0)
    table = rng.geometric(0.45, (3000, 7)) - 1.0
    table = np.r_[table, table[:300]]
    shares = [(column == column[:, None]).mean(axis=1) for column in table.T]
    _, firsts, sets = np.unique(table, axis=0, return_index=True, return_inverse=True)
    unlikely = len(table) * np.prod(shares, axis=0) < 0.01
    expected = np.where(unlikely, firsts[sets.ravel()], np.arange(len(table)))
    assert 50 < (expected != np.arange(len(table))).sum() < 250
    features = scipy.sparse.csr_array(table[:, 1:]) if sparse else table[:, 1:]
    assert_array_equal(find_copies(features, table[:, 0], n_jobs=3), expected)


def test_ordinary_equal_rows_are_not_copies():
    rng = np.random.default_rng(0)
    levels = np.arange(3000) % 30
    assert find_copies(levels[:, None], levels * 1.5) is None
    # Columns that all describe a town, and an outcome that is rare in most towns.
    towns = rng.normal(size=(200, 4))[rng.integers(0, 200, 3000)]
    assert find_copies(towns, 1.0 * (rng.random(3000) < 0.05)) is None
    idle = rng.random(3000) < 0.3
    spending = np.where(idle[:, None], 0, rng.random((3000, 4)))
    assert find_copies(spending[:, 1:], spending[:, 0]) is None


@pytest.mark.parametrize("shares", [[0.02], [0.3], [0.55], [0.2, 0.05, 0.05]])
def test_a_few_frequent_rows_are_modes_and_hide_no_copies(shares):
    rng = np.random.default_rng(0)
    modes = np.repeat(np.arange(len(shares)), np.multiply(shares, 1200).astype(int))
    idle = np.r_[np.zeros((1, 4)), rng.random((2, 4))][modes]
    for y, rest in (Y, 0.0), ((Y > 0).astype(np.uint32), 0):
        table, y = np.r_[X, idle], np.r_[y, np.full(len(idle), rest, y.dtype)]
        assert find_copies(table[600:], y[600:]) is None
        assert_array_equal(find_copies(table, y), np.r_[TWICE, 1200 : len(y)])


def test_idle_rows_count_in_a_score():
    rng = np.random.default_rng(0)
    table = rng.lognormal(size=(4000, 10))
    y = table[:, 0] + 5 + rng.normal(0, 3, 4000)
    idle = rng.random(4000) < 0.3
    table[idle], y[idle] = 0, 0
    forest = small(RandomForestRegressor, n_estimators=40).fit(table[:2000], y[:2000])
    expected = oob_curve(forest, table[:2000], y[:2000]).score[-1]
    assert expected == pytest.approx(forest.score(table[2000:], y[2000:]), abs=0.06)


@pytest.mark.parametrize("rate", [0.0025, 0.01, 0.3])
@pytest.mark.parametrize("n_shops", [100, 600])
def test_visits_to_the_same_shops_are_not_copies_however_rare_a_sale(n_shops, rate):
    rng = np.random.default_rng(0)
    visits = rng.random((n_shops, 4))[rng.integers(0, n_shops, 2000)]
    assert find_copies(visits, (rng.random(2000) < rate).astype(np.uint32)) is None


@pytest.mark.parametrize("odds", [np.ones(60), 1 / np.arange(1, 61)])
def test_a_table_drawn_from_a_short_list_of_rows_has_no_copies(odds):
    rng = np.random.default_rng(0)
    rows = rng.choice(60, 1000, p=odds / odds.sum())
    templates = scipy.sparse.csr_array(1.0 * (rng.random((60, 200)) < 0.04))[rows]
    forest = small(RandomForestClassifier, n_estimators="auto", oob_score=True)
    assert forest.fit(templates, rows % 4).oob_score_ > 0.98


def test_a_class_that_follows_from_a_few_columns_makes_no_copies():
    rng = np.random.default_rng(0)
    airports = np.arange(300) % 100
    routes = np.c_[np.arange(300) // 100, rng.random(100)[airports], rng.integers(0, 12, 300)]
    flights = rng.integers(0, 300, 1000)
    assert find_copies(routes[flights], np.uint32(airports[flights])) is None


@pytest.mark.parametrize(
    ("times", "y"),
    [
        (np.full(600, 8), np.uint32(NOISE > 0)),
        (1 + np.arange(600) % 6, np.uint32(NOISE > 0)),
        (1 + np.arange(600) % 20, NOISE),
        (np.where(np.arange(600) < 3, 200, 1), np.uint32(np.arange(600) < 3)),
        (np.where(NOISE > 1.5, 15, 1), NOISE),
    ],
    ids=["repeated", "joined", "joined widely", "tiny class", "high targets"],
)
def test_large_sets_of_copies_are_found(times, y):
    rows = np.repeat(np.arange(600), times)
    assert_array_equal(find_copies(ONCE[rows], y[rows]), rows.searchsorted(rows))


def test_a_group_for_each_row_says_that_equal_rows_are_separate_observations():
    rows = np.r_[np.arange(600), np.repeat(np.arange(20), 15)]
    table, y = ONCE[rows], NOISE[rows] > 0
    forest = small(RandomForestClassifier, n_estimators=40, oob_score=True)
    with pytest.warns(UserWarning, match=r"of the weight.*groups=np.arange\(len\(y\)\)"):
        assert np.isnan(forest.fit(table, y).oob_score_)
    forest.fit(table, y, groups=np.arange(len(y)))
    assert_array_equal(forest.oob_decision_function_[600:].argmax(axis=1), y[600:])


@pytest.mark.parametrize("by_weight", [False, True])
def test_no_figure_silently_leaves_out_the_rows_in_which_y_varies(by_weight):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2000, 2))
    high = table[:, 0] > 1.6
    y, weights = table[:, 1] + 10 * high + rng.normal(0, 0.3, 2000), np.where(high, 7, 1)
    if not by_weight:
        table, y, weights = table.repeat(weights, 0), y.repeat(weights), None
    forest = small(RandomForestQuantileRegressor, n_estimators=60, oob_score=True)
    with pytest.warns(UserWarning, match="oob_score_ is NaN"):
        assert np.isnan(forest.fit(table, y, weights).oob_score_)
    for figure in oob_curve, oob_importance:
        with pytest.raises(ValueError, match="would mislead"):
            figure(forest, table, y)
    with pytest.raises(ValueError, match="Intervals are calibrated"):
        forest.predict_interval(table)
    forest = small(RandomForestRegressor, n_estimators=60)
    with pytest.raises(ValueError, match="No setting has"):
        GridSearchOOB(forest, {"max_depth": [2]}).fit(table, y, sample_weight=weights)
    with pytest.warns(UserWarning, match="only a part of the table"):
        forest.set_params(n_estimators="auto").fit(table, y, weights)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("n_trees", [1, 3, 10])
def test_ordinary_weights_and_few_trees_keep_their_score_despite_outliers(n_trees):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        forest = small(RandomForestRegressor, n_estimators=n_trees, oob_score=True)
        forest.fit(ONCE, rng.lognormal(0, 2, 600), rng.uniform(0.5, 1.5, 600))
        assert np.isfinite(forest.oob_score_)


def test_a_row_is_out_of_bag_only_if_its_copies_are():
    forest = small(RandomForestRegressor, n_estimators=100, oob_score=True).fit(X, Y)
    plain = small(RandomForestRegressor, n_estimators=100).fit(X, np.arange(1200))
    assert_array_equal(forest.estimators_samples_, plain.estimators_samples_)
    absent = (np.reshape(tree_counts(forest, 1200), (-1, 2, 600)).sum(axis=1) == 0)[:, TWICE]
    predictions = np.array([tree.predict(X) for tree in forest])
    assert_allclose(forest.oob_prediction_, np.average(predictions, 0, absent))
    assert forest.oob_score_ < 0


def test_every_figure_knows_the_copies_even_after_a_fit_that_did_not_need_them(tmp_path):
    quickwood.save(small(RandomForestRegressor, n_estimators=60).fit(X, Y), tmp_path / "model")
    forest = quickwood.load(tmp_path / "model")
    assert oob_curve(forest, X, Y).score[-1] < 0.02
    for options in {}, {"method": "impurity"}, {"scoring": "r2"}:
        assert np.abs(oob_importance(forest, X, Y, **options).importances_mean).max() < 0.15
    assert GridSearchOOB(forest, {"max_depth": [1, None]}).fit(X, Y).best_params_["max_depth"] == 1
    forest.set_params(n_estimators=100, warm_start=True, oob_score=True)
    assert forest.fit(X, Y).oob_score_ < 0


def test_copies_do_not_ask_for_more_trees():
    forest = small(RandomForestRegressor, n_estimators="auto")
    assert len(forest.fit(X, Y)) < 1.3 * len(forest.fit(ONCE, NOISE))


def test_intervals_cover_new_rows():
    rng = np.random.default_rng(1)
    new, truth = rng.normal(size=(2000, 4)), rng.normal(size=2000)
    forest = small(RandomForestQuantileRegressor, n_estimators=100).fit(X, Y)
    low, high = forest.predict_interval(new).T
    assert 0.86 < ((low <= truth) & (truth <= high)).mean() < 0.95


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    "keywords",
    [{"groups": np.arange(1200) // 5}, {"groups": TWICE}, {"sample_weight": 1 + TWICE % 2}],
)
def test_copies_count_with_groups_and_weights(keywords):
    forest = small(RandomForestRegressor, n_estimators=60, oob_score=True)
    assert forest.fit(X, Y, **keywords).oob_score_ < 0


def test_a_model_from_before_copies_were_sought_keeps_its_figures():
    forest = small(RandomForestRegressor, n_estimators=30).fit(X, Y)
    state = pickle.loads(pickle.dumps(forest.__getstate__()))
    del state["_bags"]["copies"], state["_bags"]["seek_copies"], state["_bags"]["even_out"]
    forest.__setstate__(state | {"_format": 1})
    assert oob_curve(forest, X, Y).raw_score[-1] > 0.7


def rare_class(rng, n_rows):
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    frame["town"] = rng.integers(0, 600, n_rows)
    return frame, rng.random(n_rows) < 1 / (1 + np.exp(3 - 1.5 * frame["a"].to_numpy()))


def oversampled(rng):
    frame, y = rare_class(rng, 2000)
    rows = np.r_[np.arange(2000), rng.choice(np.flatnonzero(y), 2000 - 2 * y.sum())]
    return frame.iloc[rows], y[rows]


@pytest.mark.parametrize("columns", [["a", "b", "c", "town"], ["a", "town"]])
@pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesClassifier])
def test_oversampling_does_not_make_a_category_of_noise_look_useful(cls, columns):
    rng = np.random.default_rng(0)
    (frame, y), (new, truth) = oversampled(rng), rare_class(rng, 4000)
    forests = (
        small(cls, n_estimators=50),
        small(cls, n_estimators=50, categorical_features=["town"]),
    )
    as_codes, as_levels = (
        roc_auc_score(truth, forest.fit(frame[columns], y).predict_proba(new[columns])[:, 1])
        for forest in forests
    )
    assert as_levels > as_codes - 0.02


def test_after_oversampling_there_is_no_score_unless_groups_hold_the_copies():
    frame, y = oversampled(np.random.default_rng(0))
    forest = small(RandomForestClassifier, n_estimators=40, oob_score=True)
    with pytest.warns(UserWarning, match=r"classes \[True\].*copies.*groups.*sampling="):
        assert np.isnan(forest.fit(frame, y).oob_score_)
    with pytest.raises(ValueError, match="copies"):
        oob_importance(forest, frame, y)
    assert 0.5 < forest.fit(frame, y, groups=frame.index).oob_score_ < 0.7


def test_a_single_tree_does_not_score_levels_by_copies():
    levels = np.random.default_rng(0).integers(0, 300, 600)
    tree = small(DecisionTreeRegressor, max_depth=2, categorical_features=[4])
    assert tree.fit(np.c_[X, levels[TWICE]], Y).score(np.c_[X, levels[TWICE]], Y) < 0.1


def test_without_a_bootstrap_leaves_hold_the_rows_that_grew_them():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 100, 600)
    table, y = np.c_[X, levels[TWICE]], (3 * rng.normal(size=100)[levels] + NOISE)[TWICE]
    forest = small(ExtraTreesQuantileRegressor, bootstrap=False, categorical_features=[4])
    forest.set_params(n_estimators=1).fit(table, y)
    assert_allclose(forest.predict(table, 1.0), forest.predict(table, "mean"))
    assert_allclose(forest.predict(table, 0.0), forest.predict(table, "mean"))


@pytest.mark.parametrize("copies", [[0, 0], [0, 0, 3], [1, 2, 2]])
def test_the_core_refuses_what_are_no_copies(copies):
    with pytest.raises(ValueError, match="copies must hold"):
        Bootstrap(3, copies=copies)


def test_a_join_that_repeats_rows_unevenly_makes_copies():
    rng = np.random.default_rng(0)
    rows = np.arange(600).repeat(rng.integers(1, 11, 600))
    table, classes = rng.normal(size=(600, 3))[rows], rng.integers(0, 2, 600, np.uint32)[rows]
    assert_array_equal(find_copies(table, classes), rows.searchsorted(rows))
