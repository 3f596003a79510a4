"""Honest trees against their definition: splits, leaves, effects, variances and honesty itself."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from quickwood import CausalForest
from quickwood._core import draw_order
from quickwood.core import Bootstrap, Forest
from reference import causal
from trials import trial


@st.composite
def problems(draw):
    """X, y, a treatment and weights. Thresholds between these values are exact in float32."""
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    n, width = draw(st.integers(40, 240)), draw(st.integers(1, 3) | st.just(10))
    X = np.floor(rng.random((n, width)) * rng.choice([3, 12, 40], width)) - 1
    y = rng.normal(size=n)
    z = rng.normal(size=n) if draw(st.booleans()) else (rng.random(n) < 0.5) - rng.random(n) / 9
    y += z * (X[:, 0] > 0)
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0, 0.2]))] = np.nan
    weights = draw(st.sampled_from([None, rng.lognormal(size=n), 1.0 * rng.integers(0, 4, n)]))
    return X, y, z, weights


def halves(sampler, seed):
    filling = sampler.held_back(seed)
    return np.setdiff1d(sampler.rows(seed), filling), filling


def terms_of(y, z):
    return np.c_[np.ones(len(y)), y, z, y * z, z * z]


@given(
    problem=problems(),
    seed=st.integers(0, 2**32 - 1),
    leaf=st.sampled_from([2, 5]),
    grouped=st.booleans(),
    sparse=st.booleans(),
)
def test_a_causal_tree_is_that_of_the_definition(problem, seed, leaf, grouped, sparse):
    X, y, z, weights = problem
    (n, width), w = X.shape, np.ones(len(X)) if weights is None else weights
    groups = np.arange(n) // 3 if grouped else None
    sampler = Bootstrap(n, n // 2, weights, groups=groups, scheme="honest")
    tree = Forest.fit(
        scipy.sparse.csr_array(X) if sparse else X,
        np.c_[y, z],
        kind="causal",
        criterion="effect",
        bootstrap=sampler,
        seeds=[seed],
        max_features=width,
        min_samples_leaf=leaf,
    )

    def rule(rows):
        return causal.effect_rule(y[rows], z[rows], w[rows], leaf)

    parts = [rows[w[rows] > 0] for rows in halves(sampler, seed)]
    columns = partial(draw_order, seed, n_features=width)
    expected = causal.honest_tree(X, w, terms_of(y, z), rule, columns, *parts, X)
    assert_allclose(tree.predict(X), expected, rtol=1e-10, atol=1e-12)


@given(problem=problems(), seed=st.integers(0, 2**32 - 1))
def test_an_honest_regression_tree_is_that_of_the_definition(problem, seed):
    X, y, _, weights = problem
    (n, width), w = X.shape, np.ones(len(X)) if weights is None else weights
    sampler = Bootstrap(n, n // 2, weights, scheme="honest")
    kind = {"kind": "honest", "criterion": "honest_squared_error", "max_features": width}
    tree = Forest.fit(X, y, **kind, bootstrap=sampler, seeds=[seed], min_samples_split=6)

    def rule(rows):
        return y[rows], lambda side: len(rows) >= 6

    columns, terms = partial(draw_order, seed, n_features=width), np.c_[np.ones(n), y]
    expected = causal.honest_tree(X, w, terms, rule, columns, *halves(sampler, seed), X)
    assert_allclose(tree.predict(X), expected, rtol=1e-10, atol=1e-12)


def test_a_node_too_large_for_the_sorting_network_gets_its_best_cut():
    rng, n = np.random.default_rng(0), 40_000
    X, (y, z) = np.floor(rng.random((n, 2)) * 30), rng.normal(size=(2, n))
    y += z * X[:, 1] / 300
    sampler, w = Bootstrap(n, n // 2, scheme="honest"), np.ones(n)
    kind = {"kind": "causal", "criterion": "effect", "max_features": 2, "max_depth": 1}
    nodes = Forest.fit(X, np.c_[y, z], **kind, bootstrap=sampler, seeds=[0]).nodes(0)
    rows, _ = halves(sampler, 0)
    labels, is_legal = causal.effect_rule(y[rows], z[rows], w[rows], 1)
    column, threshold, _ = causal.best_split(X[rows], labels, w[rows], is_legal, [0, 1])
    assert (nodes["feature"][0], nodes["threshold"][0]) == (column, threshold)


@pytest.mark.parametrize("groups", [None, np.arange(400) // 4])
def test_a_pair_of_trees_shares_half_of_the_rows_or_groups(groups):
    X, y, treatment = trial()
    trees = CausalForest(50, random_state=0).fit(X, y, treatment=treatment, groups=groups)._fitted()
    parts = [halves(trees.bootstrap, seed) for seed in trees.seeds[:3].tolist()]
    assert {len(rows) for part in parts for rows in part} == {100}
    first, second, third = ({*cutting, *filling} for cutting, filling in parts)
    assert first == second != third and {*parts[0][0]} != {*parts[1][0]}
    assert groups is None or all(len({*groups[rows]}) == 25 for part in parts for rows in part)


@pytest.mark.parametrize("weights", [None, np.random.default_rng(0).lognormal(size=400)])
def test_effects_and_intervals_follow_from_the_leaves(weights):
    X, y, treatment = trial()
    forest = CausalForest(200, random_state=0).fit(X, y, treatment=treatment, sample_weight=weights)
    trees, leaves = forest._fitted(), forest.apply(X)
    terms = terms_of(y - forest.baseline_, treatment - forest.propensity_)
    terms *= 1 if weights is None else weights[:, None]
    filling = [trees.bootstrap.held_back(seed) for seed in trees.seeds.tolist()]
    for row in range(5):
        moments = np.array(
            [
                terms[rows[leaves[rows, tree] == leaves[row, tree]]].mean(axis=0)
                for tree, rows in enumerate(filling)
            ]
        )
        effect, variance = causal.effect_and_variance(moments)
        ends = norm.interval(0.8, effect, np.sqrt(variance))
        assert_allclose(forest.predict(X[[row]]), [effect], rtol=1e-10)
        assert_allclose(forest.predict_interval(X[[row]], 0.8), [ends], rtol=1e-9)
        is_out = np.array([row not in rows for rows in forest.estimators_samples_])
        out_of_bag, _ = causal.effect_and_variance(moments[is_out])
        assert forest.oob_prediction_[row] == pytest.approx(out_of_bag, rel=1e-10)


@given(seed=st.integers(0, 1000), tree=st.integers(0, 49), grouped=st.booleans())
def test_the_rows_that_fill_a_tree_have_no_say_in_its_cuts(seed, tree, grouped):
    X, y, treatment = trial(600, seed)
    rng = np.random.default_rng(seed)
    levels = rng.integers([4, 150], size=(600, 2))
    table = pd.DataFrame({"x": X[:, 1], "few": levels[:, 0], "many": levels[:, 1]})
    table = table.astype({"few": "category", "many": "category"})
    y = y + treatment * (levels % 3).sum(axis=1)
    given = {"propensity": 0.5, "baseline": 0, "groups": np.arange(600) // 2 if grouped else None}

    def fit(y, treatment):
        forest = CausalForest(50, random_state=seed, n_jobs=1)
        return forest.fit(table, y, treatment=treatment, **given)

    before = fit(y, treatment)
    trees = before._fitted()
    cutting, _ = halves(trees.bootstrap, int(trees.seeds[tree]))
    is_kept = np.isin(np.arange(600), cutting)
    after = fit(np.where(is_kept, y, -9 * y[::-1]), np.where(is_kept, treatment, 1 - treatment))
    same = before.apply(table) == after.apply(table)
    assert same[:, tree].all() and not same[:, tree ^ 1].all()
    for name in "feature", "threshold":
        assert_array_equal(after._fitted().nodes(tree)[name], trees.nodes(tree)[name])
