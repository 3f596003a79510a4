"""The selector: its arithmetic, its power, and its rate of false alarms."""

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from estimators import table
from quickwood import ForestSelector, RandomForestClassifier, RandomForestRegressor
from quickwood.core import tree_seeds

matplotlib.use("agg")
X, Y = table(300, 5)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(
    a=[f"level {int(2 * value)}" for value in X[:, 0]],
    b=np.datetime64("2024-01-01", "ms") + (1000 * X[:, 1]).astype("m8[s]"),
    c=np.where(np.arange(300) % 5, X[:, 2], np.nan),
    d=[f"id {number}" for number in range(300)],
)


def quick(forest=RandomForestRegressor, seed=0, **parameters):
    """A selector with few trees and rounds."""
    trees = forest(20, **{"max_features": "sqrt", "min_samples_leaf": 5} | parameters)
    return ForestSelector(trees, n_rounds=9, alpha=0.1, random_state=seed, n_jobs=1)


@pytest.mark.parametrize("weights", [None, np.arange(300) % 3])
@pytest.mark.parametrize("forest", [RandomForestRegressor, RandomForestClassifier])
def test_it_equals_a_plain_loop_over_forests(forest, weights):
    y = Y if forest is RandomForestRegressor else np.digitize(Y, [0, 2])
    rows, found = np.where(X > 2, np.nan, X), []
    for seed in tree_seeds(0, 9).tolist():
        doubled = np.c_[rows, rows[np.random.default_rng(seed).permutation(300)]]
        trees = quick(forest, random_state=seed).estimator.fit(doubled, y, weights)
        found.append(quickwood.oob_importance(trees, doubled, y, "impurity").importances_mean)
    medians, best = np.median(found, axis=0)[:5], np.max(np.array(found)[:, 5:], axis=1)
    p_values = np.array([(1 + np.sum(best >= median)) / 10 for median in medians])
    selector = quick(forest).fit(rows, y, weights)
    assert_allclose(selector.importances_, medians, rtol=1e-12)
    assert_allclose(selector.shadow_importances_, best, rtol=1e-12)
    assert_array_equal(selector.p_values_, p_values)
    assert_array_equal(selector.support_, [True, True, False, False, False])


def test_continuous_noise_does_not_beat_binary_columns():
    rng = np.random.default_rng(0)
    binary, noise = rng.integers(2, size=(2000, 15)), rng.normal(size=(2000, 15))
    y = rng.random(2000) < 1 / (1 + np.exp(-0.5 * (binary - 0.5).sum(axis=1)))
    kept = ForestSelector(random_state=0).fit(np.c_[binary, noise], y).support_
    assert kept[:15].sum() >= 6 and not kept[15:].any()


def test_redundant_columns_are_all_kept():
    twins = np.c_[X[:, 0], X[:, 0], X[:, 0] + X[:, 2] / 4, X[:, 3]]
    assert quick().fit(twins, Y).support_.tolist() == [True, True, True, False]


def null_table(name, rng):
    """X, a y that has nothing to do with it, and the groups."""
    if name == "wide":
        return rng.normal(size=(40, 200)) + rng.normal(size=(40, 1)), rng.normal(size=40), None
    if name == "levels":
        codes = {n: pd.Categorical(rng.integers(n, size=200)) for n in (2, 20, 100)}
        return pd.DataFrame(codes), rng.normal(size=200), None
    # Each patient has five rows: exact copies, or visits that differ a little.
    patients = np.arange(200) // 5
    rows, y = rng.normal(size=(40, 4))[patients], rng.normal(size=40)[patients]
    if name == "copies":
        return rows, y, None
    return rows + rng.normal(0, 0.05, (200, 4)), y + rng.normal(0, 0.3, 200), patients


@pytest.mark.parametrize("name", ["wide", "levels", "copies", "groups"])
def test_false_alarms_are_as_rare_as_alpha(name):
    alarms = 0
    for seed in range(20):
        rows, y, groups = null_table(name, np.random.default_rng(seed + 100))
        alarms += quick(seed=seed).fit(rows, y, groups=groups).support_.any()
    # At a rate of alpha = 0.1, more would happen once in a hundred seeds.
    assert alarms <= 5


def test_without_their_groups_patients_seem_to_matter():
    rows, y, _ = null_table("groups", np.random.default_rng(0))
    assert quick().fit(rows, y).support_.any()


def test_raw_frames_come_back_as_they_were():
    columns = {name: FRAME[name].to_numpy() for name in FRAME}
    arrow = pa.table(columns)
    polars = pl.DataFrame(FRAME.to_dict("list"))
    indexed = FRAME.set_axis(np.arange(300) % 7)
    for frame in indexed, polars, arrow, arrow.to_batches()[0]:
        selector = quick().fit(frame, Y)
        assert selector.get_feature_names_out().tolist() == ["a", "b"]
        expected = frame[["a", "b"]] if frame is indexed else frame.select(["a", "b"])
        assert selector.transform(frame).equals(expected)


def test_sparse_columns_are_judged_as_dense_ones():
    dense = X * (X > 0)
    sparse, expected = scipy.sparse.coo_array(dense), quick().fit(dense, Y)
    selector = quick().fit(sparse, Y)
    assert_allclose(selector.importances_, expected.importances_)
    assert_array_equal(selector.transform(sparse).toarray(), expected.transform(dense))


MANY = np.argsort(np.argsort(Y)) // 20


@pytest.mark.parametrize(
    ("y", "forest"),
    [
        (Y > 1, RandomForestClassifier),
        (MANY // 5 * 1.0, RandomForestClassifier),
        (MANY.astype(str), RandomForestClassifier),
        (pd.Series(MANY, dtype="category"), RandomForestClassifier),
        (MANY, RandomForestRegressor),
        (MANY // 5 / 2, RandomForestRegressor),
        (Y.astype(object), RandomForestRegressor),
    ],
)
def test_the_default_forest_suits_the_target(y, forest):
    rounds = {"n_rounds": 1, "alpha": 0.5, "random_state": 0}
    given = ForestSelector(forest(max_features="sqrt", min_samples_leaf=5), **rounds).fit(X, y)
    assert_array_equal(ForestSelector(**rounds).fit(X, y).importances_, given.importances_)


def test_several_outputs_select_what_one_of_them_does():
    selector = quick().fit(X, np.c_[Y, -Y])
    assert_array_equal(selector.support_, quick().fit(X, Y).support_)


def test_a_survival_forest_selects_by_risk():
    times = np.random.default_rng(0).exponential(np.exp(-1.5 * X[:, 2]))
    y = pd.DataFrame({"event": times < 2, "time": times.clip(max=2)})
    selector = quick(quickwood.RandomSurvivalForest).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [2]
    for form in y, y.to_numpy(float), y.to_records(index=False):
        with pytest.raises(ValueError, match="RandomSurvivalForest"):
            ForestSelector().fit(X, form)


def test_the_estimators_view_of_the_columns_holds():
    selector = quick(categorical_features=[2]).fit(X.round(), Y)
    assert selector.is_categorical_.tolist() == [False, False, True, False, False]
    # A column that may only lower the prediction is of no use, if it raises y.
    frame = pd.DataFrame(X, columns=list("abcde"))
    selector = quick(monotonic_cst={"a": -1}).fit(frame, Y)
    assert selector.get_feature_names_out().tolist() == ["b"]


def test_an_empty_selection_is_announced():
    selector = quick().fit(FRAME, np.ones(300))
    assert (selector.p_values_ == 1).all()
    with pytest.warns(UserWarning, match="No features were selected"):
        assert selector.transform(FRAME).shape == (300, 0)


def test_refusals():
    with pytest.raises(ValueError, match="That takes n_rounds=99"):
        ForestSelector(alpha=0.01).fit(X, Y)
    for estimator in quickwood.DecisionTreeRegressor(), quickwood.IsolationForest():
        with pytest.raises(ValueError, match="forests that learn a y"):
            ForestSelector(estimator).fit(X, Y)


def test_the_frame_and_the_plot_show_what_is_kept():
    selector = quick().fit(FRAME, Y)
    frame, ax = selector.to_frame(), selector.plot(max_display=3)
    assert frame["selected"].tolist() == [True, True, False, False, False]
    assert_array_equal(frame.loc[list("abcde"), "p_value"], selector.p_values_)
    assert [label.get_text() for label in ax.get_yticklabels()] == frame.index[:3].tolist()
    bars = ax.containers[-1]
    assert_allclose([bar.get_width() for bar in bars], frame["importance"][:3])
    assert bars[0].get_facecolor() == bars[1].get_facecolor() != bars[2].get_facecolor()
