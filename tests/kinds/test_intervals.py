"""Prediction intervals on awkward targets, and on rows beyond the training range."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from quickwood import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor

pytestmark = pytest.mark.filterwarnings("error")

NEW = 5000
seeds = pytest.mark.parametrize("seed", [0, 1])


def forest(**parameters):
    return RandomForestQuantileRegressor(random_state=0, **parameters)


def inside(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


def assert_covers(model, X, y):
    for coverage, slack in [(0.5, 0.045), (0.9, 0.03), (0.99, 0.012)]:
        share = inside(model.predict_interval(X, coverage), y).mean(axis=0)
        assert_allclose(share, coverage, atol=slack)


@seeds
@pytest.mark.parametrize("outlier", [9999, -9999])
def test_an_outlier_does_not_widen_the_intervals_of_quiet_rows(seed, outlier):
    rng = np.random.default_rng(seed)
    X = rng.random((2000 + NEW, 5))
    y = 2 * X[:, 1] + np.where(X[:, 0] > 0.5, 5, 0.2) * rng.normal(size=len(X))
    y[0] = outlier
    model = forest().fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    assert_covers(model, X, y)
    widths = np.diff(model.predict_interval(X))[X[:, 0] <= 0.5]
    assert np.median(widths) < 1.5 * (2 * 1.645 * 0.2)


@seeds
@pytest.mark.parametrize("n_columns", [1, 5])
@pytest.mark.parametrize("cls", [RandomForestQuantileRegressor, ExtraTreesQuantileRegressor])
def test_an_outlier_does_not_spoil_coverage(seed, n_columns, cls):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000 + NEW, n_columns))
    y = X[:, 0] + rng.normal(0, 0.5, len(X))
    y[0] = 1e6
    assert_covers(cls(random_state=0).fit(X[:1000], y[:1000]), X[1000:], y[1000:])


@seeds
@pytest.mark.parametrize(("n_columns", "leaf", "sign"), [(1, 1, 1), (5, 1, 1), (5, 20, -1)])
def test_small_and_large_predictions_are_covered_alike(seed, n_columns, leaf, sign):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000 + NEW, n_columns))
    y = sign * np.exp(2 * X[:, 0] + rng.normal(0, 0.5, len(X)))
    model = forest(min_samples_leaf=leaf).fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    assert_covers(model, X, y)
    tenths = inside(model.predict_interval(X), y)[model.predict(X).argsort()].reshape(10, -1)
    assert 0.8 <= tenths.mean(axis=1).min() <= tenths.mean(axis=1).max() <= 0.97


@pytest.mark.parametrize("leaf", [1, 20, 200])
@pytest.mark.parametrize("share", [0.02, 0.21, 0.7])
def test_intervals_of_mostly_zero_targets_are_nested_around_the_median(leaf, share):
    rng = np.random.default_rng(0)
    X = rng.random((2000 + NEW, 3))
    y = (rng.random(len(X)) < 2 * share * X[:, 0]) * rng.lognormal(size=len(X))
    model = forest(min_samples_leaf=leaf).fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    low = high = model.predict(X)
    for coverage in (0.01, 0.5, 0.9, 0.99):
        ends = model.predict_interval(X, coverage)
        assert (ends[:, 0] <= low).all() and (high <= ends[:, 1]).all()
        assert inside(ends, y).mean() > coverage - 0.1 * np.sqrt(1 - coverage)
        low, high = ends.T


def test_targets_that_tie_are_covered():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (3000, 1))
    for unit in (0.1, 0.3, 0.7, 1 / 3, 1.1):
        y = unit * (X[:, 0] + rng.choice([0, 1, 2, 9], 3000, p=[0.2, 0.4, 0.38, 0.02]))
        assert inside(forest(n_estimators=80).fit(X, y).predict_interval(X), y).mean() > 0.89


def test_intervals_reach_further_on_the_side_of_a_long_tail():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    model = forest(min_samples_leaf=20).fit(X, 50 * (X[:, 0] > 0.5) + rng.lognormal(size=2000))
    rows = X[X[:, 0] > 0.6]
    (low, high), median = model.predict_interval(rows).T, model.predict(rows)
    assert (high - median).mean() > 1.5 * (median - low).mean()


def test_each_output_is_calibrated_alone_and_by_weight():
    rng = np.random.default_rng(0)
    X, noise = rng.random((3000 + NEW, 3)), rng.standard_t(1.5, (3000 + NEW, 2))
    y = X[:, :2] * [3, 3000] + noise * [1, 100]
    y[0, 1] = 1e12
    model = forest().fit(X[:3000], y[:3000], rng.uniform(0.5, 2, 3000))
    assert_covers(model, X[3000:], y[3000:])


def test_few_rows_are_covered_on_average():
    shares = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 4, (330, 3))
        y = X[:, 0] + rng.normal(size=330)
        with warnings.catch_warnings(action="ignore"):
            ends = forest().fit(X[:30], y[:30]).predict_interval(X[30:])
        shares.append(inside(ends, y[30:]).mean())
    assert np.mean(shares) == pytest.approx(0.9, abs=0.035)


DAYS = pd.date_range("2020-01-01", periods=600)
CLOCKS = {
    "times": DAYS,
    "dates": DAYS.date,
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "gaps": DAYS.where(np.arange(600) % 7 > 0),
    "text": DAYS.strftime("%Y-%m-%d"),
    "numbers": np.arange(600),
    "seconds": 1_700_000_000 + 86_400 * np.arange(600),
    "years": 2015 + np.arange(600) // 100,
}


def trend(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(600), "shop": list("abc") * 200, "day": CLOCKS[kind]})
    return X, np.arange(600) + rng.normal(size=600)


@pytest.mark.parametrize("kind", CLOCKS)
def test_rows_beyond_the_training_range_draw_a_warning(kind):
    X, y = trend(kind)
    model = pickle.loads(pickle.dumps(forest(n_estimators=10).fit(X[100:500], y[100:500])))
    for rows in (X[500:], X[:100], X[-1:]):
        with pytest.warns(UserWarning, match="beyond the training range in column 'day' ") as seen:
            model.predict_interval(rows)
        assert [warning.filename for warning in seen] == [__file__]
    model.predict_interval(X[100:500])
    model.predict(X)


def test_one_late_time_or_a_run_of_them_draws_a_warning():
    X, y = trend("times")
    model = forest(n_estimators=10).fit(X[:500], y[:500])
    for rows, count in [(X.iloc[[*range(500), 599]], "1 of 501"), (X[500:505], "5 of 5")]:
        with pytest.warns(UserWarning, match=count):
            model.predict_interval(rows)


@pytest.mark.parametrize("seed", range(5))
def test_rows_like_the_training_rows_draw_no_warning(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "when": DAYS[0] + pd.to_timedelta(rng.integers(0, 10**8, 2000), "s"),
            "tailed": rng.standard_cauchy(2000),
            "tenths": rng.integers(1, 4, 2000) / 10,
        }
    )
    model = forest(n_estimators=10).fit(X[:500], rng.normal(size=500))
    model.predict_interval(X[500:])
    model.predict_interval(X[500:].astype({"tenths": np.float32}))


def test_new_levels_draw_a_warning_unless_the_calibration_had_them():
    rng = np.random.default_rng(0)
    day = np.arange(200).repeat(15)
    X = pd.DataFrame({"x": rng.normal(size=3000), "batch": [f"b{n}" for n in day]})
    y = 2 * rng.normal(size=200)[day] + X["x"].to_numpy() + rng.normal(0, 0.5, 3000)
    model = forest().fit(X[:2250], y[:2250])
    model.predict_interval(X[:2250])
    for rows in X[2250:], X[-1:]:
        with pytest.warns(UserWarning, match="'batch' of X has unseen levels.*groups"):
            model.predict_interval(rows)
    model.fit(X[:2250], y[:2250], groups=X["batch"][:2250])
    assert inside(model.predict_interval(X[2250:]), y[2250:]).mean() > 0.84
    # Many levels are seen once, so out-of-bag rows had unseen ones too.
    X["batch"] = [f"b{n}" for n in rng.integers(0, 2500, 3000)]
    model.fit(X[:2250], y[:2250]).predict_interval(X[2250:])


def test_numerals_with_a_mark_have_a_range_too():
    X = pd.DataFrame({"lab": [*map(str, range(199)), "?"], "z": 0})
    model = forest().fit(X, np.arange(200))
    model.predict_interval(X)
    with pytest.warns(UserWarning, match="range in column 'lab'"):
        model.predict_interval(X[:1].assign(lab="900"))


def test_outputs_may_have_different_numbers_of_bins():
    rng = np.random.default_rng(0)
    X = rng.random((1000 + NEW, 3))
    # The second output has two centres, and so far fewer bins than the first.
    y = np.c_[5 * X[:, 0] + rng.normal(0, 0.3, len(X)), X[:, 1] > 0.5]
    model = forest(min_samples_leaf=4).fit(X[:1000], y[:1000])
    n_bins = [len(set(centres)) for centres in model.__getstate__()["_calibration"]["centres"].T]
    assert n_bins[1] < n_bins[0]
    ends = pickle.loads(pickle.dumps(model)).predict_interval(X[1000:])
    smooth, two_valued = inside(ends, y[1000:]).mean(axis=0)
    assert_allclose(smooth, 0.9, atol=0.03)
    assert two_valued > 0.87


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        pd.DataFrame,
        lambda X: pd.DataFrame(X, dtype="Int64"),
        lambda X: pd.DataFrame(X, dtype="category"),
    ],
)
def test_more_gaps_than_at_fit_draw_a_warning(convert):
    X = np.random.default_rng(0).integers(5, size=(600, 2)).astype(float)
    y = np.random.default_rng(1).normal(X.sum(axis=1))
    X[::4, 1] = np.nan
    model = pickle.loads(pickle.dumps(forest().fit(convert(X), y)))
    for usual in X, X[:1]:
        model.predict_interval(convert(usual))
    for gapped, words in [([np.nan, 1], "1 of 1 rows, against 0%"), ([1, np.nan], "against 25%")]:
        rows = np.tile(gapped, (1 if np.isnan(gapped[0]) else 30, 1))
        with pytest.warns(UserWarning, match=words):
            model.predict_interval(convert(rows))
