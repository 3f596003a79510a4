"""Survival trees against the definitions: every split, every curve, and the C-index."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cohorts import cohort, records
from estimators import tree_counts
from quickwood import ExtraSurvivalTrees, RandomSurvivalForest, SurvivalTree
from quickwood._core import concordance, draw_order
from reference import survival


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    n, width = draw(st.integers(2, 30) | st.integers(30, 400)), draw(st.integers(1, 4))
    X = np.floor(rng.random((n, width)) * rng.choice([2, 9, 60, 2**20], width)) - 1
    times = np.floor(rng.exponential(draw(st.sampled_from([2, 20, 1e6])), n) / (1 + X[:, 0] % 7))
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0, 0.2]))] = np.nan
    events = rng.random(n) < draw(st.sampled_from([0.03, 0.5, 1]))
    weights = draw(st.sampled_from([None, rng.integers(0, 4, n) * 7.0, rng.lognormal(size=n)]))
    events[0] = True
    if weights is not None:
        weights[0] = 1
    return X, records(events, times), weights


def audit(tree, X, y, weights, grid):
    """Check each node of `tree`, in which the rows have these `weights`."""
    nodes, pending = tree._fitted().nodes(0), [(0, np.flatnonzero(weights), [])]
    survivals = tree.predict_survival_function(X, return_array=True)
    hazards = tree.predict_cumulative_hazard_function(X, return_array=True)
    least_weight = tree.min_weight_fraction_leaf * weights.sum()
    while pending:
        node, rows, path = pending.pop()
        own = y["died"][rows], y["days"][rows], weights[rows]

        def scores(lefts, own=own):
            sides = np.stack([lefts, ~lefts])
            legal = (sides.sum(2) >= tree.min_samples_leaf) & (sides @ own[2] >= least_weight)
            return np.where(legal.all(axis=0), survival.log_rank(*own, lefts), -1)

        every = [
            survival.cuts(X[rows, at]) for at in draw_order(tree.random_state, path, X.shape[1])
        ]
        drawn = every[: tree.max_features_]
        drawn = drawn if any(map(len, drawn)) else [lefts for lefts in every if len(lefts)][:1]
        best = max((scores(lefts).max(initial=-1) for lefts in drawn), default=-1)
        if nodes["left_child"][node] < 0:
            stops = len(rows) < tree.min_samples_split or tree.splitter == "random"
            assert stops or best < 0
            expected = survival.curves(*own, grid)
            assert_allclose(survivals[rows[0]], expected[0], atol=1e-13)
            assert_allclose(hazards[rows[-1]], expected[1], rtol=1e-13)
            continue
        column = X[rows, nodes["feature"][node]]
        missing_left = bool(nodes["missing_go_to_left"][node])
        left = np.where(np.isnan(column), missing_left, column <= nodes["threshold"][node])
        [score] = scores(left[None])
        assert score >= (0 if tree.splitter == "random" else max(0, best * (1 - 1e-9) - 1e-18))
        pending.append((nodes["left_child"][node], rows[left], [*path, False]))
        pending.append((nodes["right_child"][node], rows[~left], [*path, True]))


@settings(max_examples=4 * settings.default.max_examples)
@given(
    problem=problems(),
    cls=st.sampled_from([RandomSurvivalForest] * 4 + [ExtraSurvivalTrees]),
    bootstrap=st.booleans(),
    leaf=st.sampled_from([1, 3, 10]),
    fraction=st.sampled_from([0, 0, 0.0517]),
    features=st.integers(1, 4),
)
def test_every_split_is_the_best_and_every_leaf_has_its_curves(
    problem, cls, bootstrap, leaf, fraction, features
):
    X, y, weights = problem
    limits = {"min_samples_leaf": leaf, "min_weight_fraction_leaf": fraction}
    forest = cls(2, bootstrap=bootstrap, max_features=min(features, X.shape[1]), **limits)
    forest.set_params(min_samples_split=2, random_state=0).fit(X, y, weights)
    assert_array_equal(forest.unique_times_, grid := np.unique(y["days"]))
    assert_array_equal(forest.is_event_time_, np.isin(grid, y["days"][y["died"]]))
    for tree, counts in zip(forest, tree_counts(forest, len(X)) * 1.0, strict=True):
        if not bootstrap and weights is not None:
            counts = weights / weights[weights > 0].mean()
        audit(tree, X, y, counts, grid)

    hazards = forest.predict_cumulative_hazard_function(X, return_array=True)
    for name in "predict_survival_function", "predict_cumulative_hazard_function":
        of_trees = [getattr(tree, name)(X, return_array=True) for tree in forest]
        assert_allclose(
            getattr(forest, name)(X, return_array=True), np.mean(of_trees, axis=0), atol=1e-13
        )
    assert_allclose(forest.predict(X), hazards[:, forest.is_event_time_].sum(axis=1), rtol=1e-12)


def test_a_worked_example():
    x = np.arange(8.0)[:, None]
    y = records([1, 1, 1, 0, 1, 0, 1, 0], [2, 2, 3, 2, 5, 5, 7, 9])
    scores = survival.log_rank(y["died"], y["days"], np.ones(8), survival.cuts(x[:, 0]))
    assert_allclose(scores, [3, 7, 7.48061, 5.50485, 5.31783, 2.41549, 1.83439], atol=1e-5)
    sides = [scipy.stats.CensoredData.right_censored(p["days"], ~p["died"]) for p in (y[:3], y[3:])]
    assert scipy.stats.logrank(*sides).statistic ** 2 == pytest.approx(scores[2])
    stump = SurvivalTree(min_samples_leaf=1, max_depth=1).fit(x, y)
    assert stump.apply([[2.5], [2.51]]).tolist() == [1, 2]
    root, times = SurvivalTree(min_samples_split=9).fit(x, y), [0, 2, 3, 4.5, 5, 7, 9]
    [alive] = root.predict_survival_function(x[:1], times=times)
    assert_allclose(alive, [1, 3 / 4, 3 / 5, 3 / 5, 9 / 20, 9 / 40, 9 / 40])
    [hazard] = root.predict_cumulative_hazard_function(x[:1])
    assert_allclose(hazard(times), [0, 1 / 4, 9 / 20, 9 / 20, 7 / 10, 6 / 5, 6 / 5])


def test_a_large_node_with_a_strong_signal_gets_its_best_cut():
    X, y = cohort(5000, 2)
    tree = SurvivalTree(max_depth=1, random_state=0).fit(X, y)
    lefts = survival.cuts(X[:, 0])
    scores = survival.log_rank(y["died"], y["days"], np.ones(5000), lefts)
    assert (scores > 0.99 * scores.max()).sum() > 30
    assert_array_equal(tree.apply(X) == 1, lefts[scores.argmax()])


def test_a_bag_without_events_survives_for_ever():
    X, _ = cohort(30)
    forest = RandomSurvivalForest(20, random_state=0).fit(X, records(np.arange(30) == 4, range(30)))
    lacking = [
        tree for tree, drawn in zip(forest, tree_counts(forest, 30), strict=True) if not drawn[4]
    ]
    assert lacking
    for tree in lacking:
        assert (
            tree.predict_survival_function(X, return_array=True) == 1
        ).all() and not tree.predict(X).any()


@pytest.mark.parametrize("cls", [RandomSurvivalForest, ExtraSurvivalTrees])
def test_threads_layout_instruction_set_and_unit_of_weight_change_no_bit(cls, monkeypatch):
    X, y = cohort(1500, 12)
    X, weights = X * (X > 1.1), 1.0 + np.arange(1500) % 3
    forest = cls(3, bootstrap=False, random_state=0, n_jobs=1)
    expected = forest.fit(X, y, weights).predict_survival_function(X, return_array=True)
    monkeypatch.setenv("QUICKWOOD_SIMD", "portable")
    forest.set_params(n_jobs=3).fit(sparse := scipy.sparse.csr_array(X), y, 1e-9 / 2**10 * weights)
    assert_allclose(
        forest.predict_survival_function(sparse, return_array=True), expected, atol=1e-14
    )
    forest.fit(sparse, y, weights / 1024)
    assert_array_equal(forest.predict_survival_function(sparse, return_array=True), expected)
    assert_array_equal(forest.predict_survival_function(X[:1], return_array=True), expected[:1])


@given(problem=problems(), step=st.sampled_from([1, 0.6e-8]))
def test_the_c_index_counts_every_pair(problem, step):
    X, y, weights = problem
    risks, given = np.nan_to_num(X[:, 0]) * step, np.ones(len(y)) if weights is None else weights
    with np.errstate(invalid="ignore"):
        expected = survival.concordance(y["died"], y["days"], risks, given)
    assert_allclose(concordance(np.c_[y["died"], y["days"]], risks, weights), expected, rtol=1e-12)
