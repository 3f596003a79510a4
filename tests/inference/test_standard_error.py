"""Standard errors against their formula, and against the spread that new training sets show."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quickwood
from estimators import table, tree_counts
from frames import messy_table
from quickwood import RandomForestClassifier, RandomForestRegressor, standard_error
from quickwood._inference.jackknife import _jackknife_of
from reference import causal

X, Y = table(150)
NEW = table(40, seed=1)[0]
FOREST = RandomForestRegressor(300, min_samples_leaf=5, random_state=0).fit(X, Y)


def measured_shares(counts, predictions):
    raw, noise = causal.jackknife_variance(counts, predictions)
    return (raw - noise) / predictions.var(axis=0, ddof=1)


def by_formula(counts, predictions, usual):
    """A normal prior on the share of the trees' variance, times its normal likelihood."""
    n, centred = len(counts), counts - counts.mean(axis=0)
    overlaps, mean = centred @ centred.T, (centred**2).sum() / (n - 1)
    freedom = (mean * (n - 1)) ** 2 / ((overlaps - mean * (np.eye(n) - 1 / n)) ** 2).sum()
    precisions = usual**-2, freedom / 2 / (usual + mean / (n - 1)) ** 2
    shares = measured_shares(counts, predictions.reshape(n, -1)).reshape(predictions.shape[1:])
    centre = (precisions[0] * usual + precisions[1] * shares) / sum(precisions)
    share = causal.mean_if_positive(centre, sum(precisions) ** -0.5)
    return predictions.std(axis=0, ddof=1) * np.sqrt(share + 1 / n)


@pytest.mark.parametrize(
    ("cls", "y", "method"),
    [
        (RandomForestRegressor, Y, "predict"),
        (RandomForestRegressor, np.c_[Y, X[:, 3]], "predict"),
        (RandomForestClassifier, np.arange(150) % 3, "predict_proba"),
    ],
)
@pytest.mark.parametrize("size", [1, 3])
def test_it_is_the_jackknife_of_the_rows_or_groups(cls, y, method, size):
    groups = np.arange(150) // size if size > 1 else None
    forest = cls(200, min_samples_leaf=3, random_state=0).fit(X, y, groups=groups)
    predictions = np.array([getattr(tree, method)(NEW) for tree in forest])
    usual = _jackknife_of(forest).usual_share
    expected = by_formula(tree_counts(forest, 150)[:, ::size], predictions, usual)
    assert_allclose(standard_error(forest, NEW), expected, rtol=1e-5)


@pytest.mark.parametrize("features", [1, 4])
def test_made_up_rows_show_the_share_that_real_ones_do(features):
    rows, y = table(1400)
    forest = RandomForestRegressor(600, min_samples_leaf=5, max_features=features, random_state=0)
    predictions = np.array([tree.predict(rows[400:]) for tree in forest.fit(rows[:400], y[:400])])
    real = measured_shares(tree_counts(forest, 400), predictions).mean()
    assert _jackknife_of(forest).usual_share == pytest.approx(real, rel=0.25)


def test_without_splits_it_is_the_standard_error_of_the_mean():
    y, x = np.random.default_rng(0).normal(size=200), np.zeros((200, 1))
    forest = RandomForestRegressor(2000, random_state=0)
    [error] = standard_error(forest.fit(x, y), x[:1])
    assert error == pytest.approx(y.std() / np.sqrt(200), rel=0.15)
    for unit in 1e-140, 1e140:
        assert_allclose(standard_error(forest.fit(x, unit * y), x[:1]), unit * error, rtol=1e-6)
    assert_array_equal(standard_error(forest.fit(x, np.full(200, 0.1)), x[:1]), [0])


@pytest.mark.parametrize(
    ("n", "size", "gaps"), [(200, 1, 0), (200, 4, 0), (1500, 1, 0), (400, 1, 0.2)]
)
def test_it_matches_the_spread_over_new_training_sets(n, size, gaps):
    def with_gaps(rows):
        return np.where(np.random.default_rng(0).random(rows.shape) < gaps, np.nan, rows)

    predictions, errors, groups = [], [], np.arange(n * size) // size
    for seed in range(16):
        rows, y = (part[groups] for part in table(n, seed=2 + seed))
        y += np.random.default_rng(99 + seed).normal(size=n)[groups]
        forest = RandomForestRegressor(200, min_samples_leaf=5, max_features=2, random_state=seed)
        forest.fit(with_gaps(rows) + np.arange(len(y))[:, None] % size / 99, y, groups=groups)
        predictions.append(forest.predict(with_gaps(NEW)))
        errors.append(standard_error(forest, with_gaps(NEW)))
    assert np.mean(errors) == pytest.approx(np.std(predictions, axis=0, ddof=1).mean(), rel=0.25)


@pytest.mark.parametrize("leaf", [5, 30])
def test_it_allows_for_the_chance_in_the_scores_of_rare_levels(leaf):
    effects = np.random.default_rng(0).normal(size=60)
    new = np.c_[np.arange(60), np.random.default_rng(1).normal(size=(60, 3))]
    forest = RandomForestRegressor(203, min_samples_leaf=leaf, categorical_features=[0])
    predictions, errors = [], []
    for seed in range(2, 14):
        rng, levels = np.random.default_rng(seed), np.arange(600) % 60
        rows, y = np.c_[levels, rng.normal(size=(600, 3))], rng.normal(effects[levels])
        predictions.append(forest.set_params(random_state=seed).fit(rows, y).predict(new))
        errors.append(standard_error(forest, new))
    assert np.mean(errors) == pytest.approx(np.std(predictions, axis=0, ddof=1).mean(), rel=0.25)
    assert_array_equal(standard_error(forest, new[7:8]), errors[-1][7:8])


def test_a_row_gets_the_same_bits_in_any_batch_on_any_threads(monkeypatch):
    expected = standard_error(FOREST, NEW)
    assert (expected > 0).all()
    monkeypatch.setenv("QUICKWOOD_SIMD", "portable")
    forest = pickle.loads(pickle.dumps(FOREST)).set_params(n_jobs=3)
    assert_array_equal(standard_error(forest, np.tile(NEW, (99, 1)))[-40:], expected)
    assert_array_equal(standard_error(forest, NEW[33:34]), expected[33:34])


def test_a_refit_or_a_warm_start_is_not_judged_by_the_old_bags():
    forest = RandomForestRegressor(200, min_samples_leaf=5, random_state=0, warm_start=True)
    standard_error(forest.fit(X, Y), NEW)
    forest.set_params(n_estimators=300).fit(X, Y)
    assert_array_equal(standard_error(forest, NEW), standard_error(FOREST, NEW))


def test_it_reads_a_raw_frame():
    frame, y = messy_table()
    errors = standard_error(RandomForestRegressor(250, random_state=0).fit(frame, y), frame)
    assert errors.shape == y.shape and (errors > 0).all() and errors.max() < y.std()


def test_what_it_cannot_judge_is_refused():
    for n_rows, trees, fewest in (150, 100, 200), (62_500, 200, 250):
        forest = RandomForestRegressor(trees, max_samples=9).fit(*table(n_rows))
        with pytest.raises(ValueError, match=rf"{trees} trees are too few.*least {fewest} trees"):
            standard_error(forest, NEW)
    with pytest.raises(ValueError, match="bootstrap=True"):
        standard_error(quickwood.ExtraTreesRegressor().fit(X, Y), NEW)
    with pytest.raises(ValueError, match="are not known"):
        standard_error(quickwood.merge([FOREST, RandomForestRegressor(5).fit(X, Y)]), NEW)
