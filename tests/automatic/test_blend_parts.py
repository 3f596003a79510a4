"""Each part of the automatic forest beside plain NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from threadpoolctl import ThreadpoolController, threadpool_info

from estimators import table, tree_counts
from quickwood import AutoForestRegressor, RandomForestRegressor
from quickwood._blend.calibration import Link
from quickwood._core import Curves, smooth_oob
from quickwood._fit.data import read_data, read_table
from quickwood._stacking import additive
from quickwood._stacking.basis import Allowance
from quickwood._stacking.blas import one_blas_thread
from quickwood._stacking.problem import Problem
from quickwood._stacking.weights import Evidence, Stack

SEEDS = st.integers(0, 2**31)


def prepared(X, y, weights=None, groups=None):
    draft = AutoForestRegressor()
    data = read_data(draft, read_table(draft, X), y, weights, groups)
    return Problem.of(data, np.random.RandomState(0))


@given(seed=SEEDS, width=st.integers(1, 3), n_rows=st.sampled_from([1, 50, 3000]))
def test_curves_interpolate_numbers_and_look_up_levels(seed, width, n_rows):
    rng = np.random.default_rng(seed)
    knots, codes = np.sort(rng.normal(size=rng.integers(1, 6))), np.array([-1.0, 2, 3])
    line, levels = rng.normal(size=(len(knots) + 1, width)), rng.normal(size=(4, width))
    X = np.c_[
        rng.choice([*knots, *rng.normal(0, 2, 9), np.nan], n_rows), rng.integers(-2, 6, (n_rows, 2))
    ]
    of_line = np.column_stack([np.interp(X[:, 0], knots, side) for side in line[:-1].T])
    of_line[np.isnan(X[:, 0])] = line[-1]
    of_levels = (X[:, 2:] == codes) @ levels[:-1]

    curves = Curves(np.arange(width), [(0, False, knots, line), (2, True, codes, levels)])
    assert_allclose(curves.effects(X), np.stack([of_line, of_levels], 1), atol=1e-12)
    assert_allclose(
        found := curves.predict(X, 2), np.arange(width) + of_line + of_levels, atol=1e-12
    )
    assert_array_equal(curves.predict(scipy.sparse.csr_array(X[-1:]), 1), found[-1:])


@pytest.mark.parametrize(
    ("knots", "effects"),
    [([], [0]), ([1, 1], [0] * 3), ([0, np.inf], [0] * 3), ([0, 1], [0] * 2), ([0], [0, np.nan])],
)
def test_invalid_curves_are_refused(knots, effects):
    with pytest.raises(ValueError, match="invalid"):
        Curves([0], [(0, False, knots, effects)])


@pytest.mark.parametrize("grouped", [False, True])
def test_smoothing_refills_the_leaves(grouped):
    (X, y), rng = table(200), np.random.default_rng(0)
    groups, weights = (np.arange(200) // 4, rng.random(200)) if grouped else (None, None)
    forest = RandomForestRegressor(5, min_samples_leaf=3, random_state=0).fit(X, y, weights, groups)
    values, sums, counts = rng.normal(size=(200, 3)), np.zeros((200, 3)), np.zeros((200, 1))
    for leaves, drawn in zip(forest.apply(X).T, tree_counts(forest, 200), strict=True):
        shares = (leaves[:, None] == leaves) * drawn * (1 if weights is None else weights)
        sums[drawn == 0] += (shares @ values / shares.sum(axis=1, keepdims=True))[drawn == 0]
        counts[drawn == 0] += 1
    assert_allclose(smooth_oob(forest._forest, X, values), sums / np.maximum(counts, 1), atol=1e-12)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("n_features", [2, 30])
def test_the_additive_member_is_the_best_ridge_refitted_without_each_row(
    n_features, grouped, sampled, monkeypatch
):
    (X, y), rng = table(40, n_features), np.random.default_rng(0)
    X, weights = X.astype(float), rng.integers(0, 4, 40) / 2
    X[::7, 1] = np.nan
    if sampled:
        monkeypatch.setattr(additive, "_MOST_CELLS", 25 * 128)
    problem = prepared(X, y, weights, np.arange(40) // 3 if grouped else None)
    fit = additive.AdditiveFit(problem, np.random.RandomState(0))
    assert (len(fit._rows) < np.count_nonzero(weights)) == sampled

    bases = Allowance.of(problem.data.table.layout).learn(X[fit._rows].T)
    design = np.hstack([basis.evaluate(X[:, basis.column]) for basis in bases])
    w = problem.weights * np.isin(np.arange(40), fit._rows)
    centred = (design - np.average(design, 0, w)) * np.sqrt(w)[:, None]
    unit = np.square(centred).sum() / np.linalg.matrix_rank(centred, tol=1e-6)

    def ridge(penalty, w):
        mean, mean_y = np.average(design, 0, w), np.average(problem.targets, 0, w)
        weighted = (design - mean).T * w
        gram = weighted @ (design - mean) + penalty * np.eye(len(mean))
        return mean_y + (design - mean) @ np.linalg.solve(
            gram, weighted @ (problem.targets - mean_y)
        )

    def held_out(penalty):
        parts, found = problem.folds if grouped else np.arange(40), np.empty((40, 1))
        for part in np.unique(parts):
            found[parts == part] = ridge(penalty, w * (parts != part))[parts == part]
        return found

    best = min(unit * additive._PENALTIES, key=lambda p: w @ (held_out(p) - problem.targets) ** 2)
    assert_allclose(fit.held_out(problem.targets), held_out(best), atol=1e-7)
    assert_allclose(fit.model(1, None).curves.predict(X), ridge(best, w), atol=1e-7)


def test_weights_are_non_negative_least_squares_given_rows_enough():
    rng = np.random.default_rng(0)
    members, weights = rng.normal(size=(20_000, 4)), rng.random(20_000)
    problem = prepared(members, members @ [0.7, 0.3, -0.5, 0.02] + rng.normal(size=20_000), weights)
    members /= problem.scale
    stack = Stack(problem, [Evidence(member[:, None], 0, 0.25) for member in members.T])
    roots = np.sqrt(weights)[:, None]
    expected = nnls(members[:, :2] * roots, (problem.targets * roots).ravel())[0]
    assert_allclose(stack.weights, [*expected, 0, 0], atol=2e-3)


def test_a_known_leak_is_made_up_for():
    signal, noise = np.random.default_rng(0).normal(size=(2, 20_000, 1))
    problem = prepared(signal, 0.3 * signal[:, 0] + noise[:, 0])
    leaky = (0.3 * signal - 0.05 * noise) / problem.scale
    blind, told = (Stack(problem, [Evidence(leaky, leak, 1)]) for leak in (0, 0.05))
    assert blind.weights[0] < 0.6
    assert told.weights[0] == pytest.approx(1, abs=0.07)
    assert problem.loss(told.honest_errors()) == pytest.approx(noise.var(), rel=0.01)


def test_the_link_recovers_the_odds_that_labels_were_drawn_with():
    rng, truth = np.random.default_rng(0), Link(power=2, floor=0.05, slope=1)
    scores = rng.dirichlet([0.5] * 3, 20_000) + rng.normal(0, 0.05, (20_000, 3))
    odds = (scores.clip(0, 1) + 0.05) ** 2 * np.exp(scores)
    assert_allclose(shares := truth.apply(scores), odds / odds.sum(axis=1, keepdims=True))
    codes = (shares.cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    assert np.abs(Link.fit(scores, codes, np.ones(20_000)).apply(scores) - shares).max() < 0.03


def test_blas_has_one_thread_in_each_block_however_they_are_timed():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def inside(_):
        with one_blas_thread():
            return counts()

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    before = [library.num_threads for library in libraries]
    with ThreadPoolExecutor(4) as pool:
        assert set().union(*pool.map(inside, range(12))) <= {1}
    assert [library.num_threads for library in libraries] == before
