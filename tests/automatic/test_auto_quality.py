"""What the automatic forest promises of its predictions and its score, on drawn tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import log_loss, mean_squared_error

from estimators import stays
from quickwood import (
    AutoForestClassifier,
    AutoForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


def regressor(X, y, n_estimators=40, **keywords):
    return AutoForestRegressor(n_estimators, random_state=0).fit(X, y, **keywords)


def classifier(X, y, n_estimators=40, **keywords):
    return AutoForestClassifier(n_estimators, random_state=0).fit(X, y, **keywords)


def test_it_beats_the_default_regressor():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    models = (
        regressor(X[:1000], y[:1000]),
        RandomForestRegressor(random_state=0).fit(X[:1000], y[:1000]),
    )
    ours, plain = (mean_squared_error(y[1000:], model.predict(X[1000:])) for model in models)
    assert ours < 0.6 * plain


def test_it_beats_the_default_classifier():
    X, y = load_digits(return_X_y=True)
    models = classifier(X[::2], y[::2]), RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    ours, plain = (log_loss(y[1::2], model.predict_proba(X[1::2])) for model in models)
    assert ours < 0.4 * plain


@pytest.mark.parametrize("offset", [0, -6], ids=["even", "rare"])
def test_probabilities_are_near_the_true_ones(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 8))
    truth = 1 / (1 + np.exp(-(offset + X[:, :4].sum(axis=1) + X[:, 4] * X[:, 5])))
    y = rng.random(len(X)) < truth
    found = classifier(X[:6000], y[:6000]).predict_proba(X[6000:])[:, 1]
    for rows in np.array_split(found.argsort(), 10):
        assert found[rows].mean() == pytest.approx(truth[6000:][rows].mean(), abs=0.05)
    assert found.mean() == pytest.approx(truth.mean(), rel=0.15)


def test_the_score_allows_for_the_leak_of_the_corrections():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (24_000, 3))
    y = np.sin(4 * X[:, 0] * X[:, 1]) + X[:, 0] * X[:, 2] + rng.normal(0, 0.1, len(X))

    def pessimism():
        model = regressor(X[:4000], y[:4000], 100)
        return (1 - model.oob_score_) / (1 - model.score(X[4000:], y[4000:]))

    assert pessimism() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("n_rows", [30, 600])
def test_noise_scores_nothing(n_rows):
    rng, scores = np.random.default_rng(0), []
    for _ in range(10):
        X, y = rng.normal(size=(n_rows + 1000, 5)), rng.normal(size=n_rows + 1000)
        model = regressor(X[:n_rows], y[:n_rows], 20)
        scores.append([model.oob_score_, model.score(X[n_rows:], y[n_rows:])])
    claimed, true = np.mean(scores, axis=0)
    assert claimed < 0.01
    assert claimed == pytest.approx(true, abs=3 / n_rows + 0.01)


@pytest.mark.parametrize("fit", [regressor, classifier])
@pytest.mark.parametrize("how", ["groups", "copies"])
def test_rows_that_belong_together_are_left_out_together(fit, how):
    rng, groups = np.random.default_rng(0), np.arange(1600) // 8
    X, y = rng.normal(size=(200, 6))[groups], rng.integers(2, size=200)[groups]
    chance = 0.5 if fit is classifier else 0
    if how == "groups":
        X += rng.normal(0, 0.01, X.shape)
        assert fit(X, y).oob_score_ > 0.9
    assert fit(X, y, groups=groups if how == "groups" else None).oob_score_ < chance + 0.1


def test_copies_that_groups_part_leave_no_score():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 4)), rng.normal(size=100)
    rows = np.r_[np.arange(100), np.tile(np.arange(30), 30)]
    with pytest.warns(UserWarning, match="oob_score_ is NaN.*copies"):
        assert np.isnan(regressor(X[rows], y[rows], groups=np.arange(1000) // 2).oob_score_)


def test_an_unseen_level_is_predicted_from_a_column_that_stands_in_for_it():
    rng = np.random.default_rng(0)
    batch = np.r_[rng.integers(60, size=3000), rng.integers(60, 260, 1000)]
    setting = rng.normal(size=260)[batch]
    X = pd.DataFrame({"batch": pd.Categorical(batch), "reading": rng.normal(setting, 0.1)})
    y = rng.normal(2 * np.sin(2 * setting), 0.5)
    ours, plain = (
        cls(40, random_state=0, handle_unknown="ignore")
        .fit(X[:3000], y[:3000])
        .score(X[3000:], y[3000:])
        for cls in (AutoForestRegressor, RandomForestRegressor)
    )
    assert ours > plain - 0.03 > 0.7


def line(n_rows=1000):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (n_rows, 4))
    steps = 5 * (X[:, 2] > 5) + 3 * np.minimum(X[:, 3], 4)
    return X, 3 * X[:, 0] + steps + rng.normal(size=n_rows)


def change(model, column, start, end):
    rows = np.random.default_rng(1).uniform(0, 10, (2, 50, 4))
    rows[1] = rows[0]
    rows[:, :, column] = [[start], [end]]
    return np.mean(model.predict(rows[1]) - model.predict(rows[0]))


def test_a_line_goes_on_for_one_range_and_nothing_else_does():
    model = regressor(*line())
    assert change(model, 0, 11, 19) == pytest.approx(24, rel=0.03)
    assert change(model, 0, -1, -9) == pytest.approx(-24, rel=0.03)
    assert change(model, 0, 10, 1e30) == pytest.approx(30, rel=0.03)
    # Noise, a step, and a line that levels off at the top.
    assert change(model, 1, 10, 1e30) == change(model, 1, 0, -1e30) == 0
    assert abs(change(model, 2, 10, 1e30)) < 1.5
    assert abs(change(model, 3, 10, 1e30)) < 1.5


def test_a_few_groups_make_no_trend():
    rng, groups = np.random.default_rng(0), np.arange(1000) // 250
    for _ in range(10):
        X = rng.uniform(0, 10, (4, 4))[groups]
        model = regressor(
            X, rng.normal(size=4)[groups] + rng.normal(0, 0.1, 1000), 20, groups=groups
        )
        assert [change(model, column, 10, 1e30) for column in range(4)] == [0] * 4


def test_a_wild_training_value_spoils_nothing():
    X, y = line(2000)
    clean = regressor(X[:1000], y[:1000])
    X[:5, 0] = 1e9
    model = regressor(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > clean.score(X[1000:], y[1000:]) - 0.005
    assert abs(change(model, 0, 10, 1e30)) < 40
    assert change(model, 0, -1, -9) == pytest.approx(-24, rel=0.05)


def test_columns_that_offset_each_other_give_no_wild_prediction():
    X, y = stays()
    model = regressor(X, y, 10)
    for end in np.nan, -999, 0, 1e9:
        wrong = np.c_[X[:50, 0], np.full(50, end)]
        assert np.abs(model.predict(wrong) - y.mean()).max() < 2 * np.ptp(y)
    # Later stays are beyond the range of both columns, and as long as before.
    assert_allclose(model.predict(X + 500), y, atol=3)


def test_a_trending_series_is_forecast():
    days = pd.date_range("2020-01-01", periods=1500)
    X, t = (
        pd.DataFrame({"day": days, "weekday": days.day_name(), "month": days.month}),
        np.arange(1500),
    )
    truth = 100 + 0.1 * t + 8 * (days.day_of_week >= 5) + 10 * np.sin(days.month.to_numpy() / 2)
    y = truth + np.random.default_rng(0).normal(0, 2, 1500)
    assert_allclose(regressor(X[:1100], y[:1100]).predict(X[1100:]), truth[1100:], atol=5)


def test_weights_count_in_the_fit_and_in_the_score():
    X, y = line()
    X, y, weights = np.r_[X, X[::-1] + 0.01], np.r_[y, -y[::-1]], np.repeat([1000, 1], 1000)
    model = regressor(X, y, sample_weight=weights)
    assert model.score(X[:1000], y[:1000]) > 0.95 and model.oob_score_ > 0.8


@pytest.mark.parametrize(
    "form", [np.asarray, csr_array, lambda X: pd.DataFrame(X, dtype="category")]
)
def test_a_table_of_counts_is_learned(form):
    cells = np.indices((4, 4, 4)).reshape(3, -1).T
    truth = 0.1 + 0.8 * cells.mean(axis=1) / 3
    events = np.random.default_rng(0).binomial(200, truth)
    X, y, counts = np.r_[cells, cells], np.repeat([1, 0], 64), np.r_[events, 200 - events]
    model = classifier(form(X), y, sample_weight=counts)
    assert_allclose(model.predict_proba(form(cells))[:, 1], truth, atol=0.1)
    assert model.oob_score_ == pytest.approx(model.score(form(X), y, counts), abs=0.03)


def test_weighted_rows_with_equal_columns_are_no_table_of_counts():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1000, 2))
    y = (X[:, 0] != X[:, 1]) ^ (rng.random(1000) < 0.1)
    model = classifier(X, y, 20, sample_weight=rng.uniform(1, 5, 1000))
    assert model.oob_score_ == pytest.approx(0.9, abs=0.03)


def test_rows_without_weight_do_not_count():
    (X, y), weights = line(300), np.arange(300) % 3
    expected = regressor(X, y, 10, sample_weight=weights)
    model = regressor(X, np.where(weights, y, 1e300), 10, sample_weight=weights * 2.0**-900)
    assert_allclose(model.predict(X), expected.predict(X))
    assert model.oob_score_ == pytest.approx(expected.oob_score_)


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_unit_of_y_does_not_matter(unit):
    X, y = line(200)
    model, expected = regressor(X, y * unit, 10), regressor(X, y, 10)
    assert_allclose(model.predict(X) / unit, expected.predict(X))
    assert model.oob_score_ == pytest.approx(expected.oob_score_)


def test_a_member_without_weight_is_dropped():
    X = np.random.default_rng(0).normal(size=(500, 3))
    model = regressor(X, X @ [1, 2, 3])
    weights = model.summary()["weight"].dropna()
    assert weights["random forest"] == weights["extra trees"] == 0
    assert len(model._blend.forests) == np.count_nonzero(weights.drop("additive model"))
    assert model.oob_score_ > 0.9999


def test_far_more_columns_than_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=260)
    X = rng.normal(size=(260, 3000)) + 0.12 * y[:, None] * rng.normal(0, 2, 3000)
    assert classifier(X[:60], y[:60], 10).score(X[60:], y[60:]) > 0.9


def test_a_hundred_classes_of_which_one_has_a_single_row():
    rng = np.random.default_rng(0)
    y = np.append(100, rng.integers(100, size=2999))
    X = rng.normal(0, 3, (101, 6))[y] + rng.normal(size=(3000, 6))
    model = classifier(X[:2000], y[:2000], 30)
    shares = model.predict_proba(X[2000:])
    assert shares.min() > 0 and model.score(X[2000:], y[2000:]) > 0.8
    assert shares.max(axis=1).mean() == pytest.approx(model.score(X[2000:], y[2000:]), abs=0.06)
