"""The score after each tree, and the forests that stop growing by it."""

import pickle

import matplotlib.figure
import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import train_test_split

from estimators import fitted, kinds_of_table, output, problem, small, table, tree_counts
from quickwood import (
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
    from_sklearn,
    oob_curve,
)
from reference.distribution import error_terms

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
BOTH = [RandomForestClassifier, RandomForestRegressor]
TABLES, NUMBERS = kinds_of_table()
WEIGHTS = np.arange(120) % 4 / 2


@pytest.mark.parametrize("cls", BOTH)
@pytest.mark.parametrize(
    "fit",
    [{}, {"sample_weight": WEIGHTS}, {"sample_weight": WEIGHTS, "groups": np.arange(120) // 3}],
)
def test_the_curve_equals_the_reference(cls, fit):
    X, y = problem(cls())
    forest = small(cls, n_estimators=15, min_samples_leaf=2).fit(X, y, **fit)
    curve = oob_curve(forest, X, y)
    w, absent = fit.get("sample_weight", np.ones(120)), tree_counts(forest, 120) == 0
    guesses = np.array([output(tree, X).reshape(120, -1) for tree in forest])
    truth = np.eye(3)[y] if is_classifier(forest) else y[:, None]
    single, floor = error_terms(guesses - truth, absent, w)
    assert_allclose([curve.tree_error, curve.error_floor], [single, floor])
    assert_allclose(curve.tree_correlation, floor / single)
    assert_array_equal(curve.n_trees, np.arange(1, 16))
    for size, raw in zip(curve.n_trees, curve.raw_score, strict=True):
        rows = absent[:size].any(0)
        means = (guesses * absent[..., None])[:size, rows].sum(0) / absent[:size, rows].sum(0)[
            :, None
        ]
        if is_classifier(forest):
            expected = metrics.accuracy_score(y[rows], means.argmax(1), sample_weight=w[rows])
        else:
            expected = metrics.r2_score(y[rows], means, sample_weight=w[rows])
        assert raw == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "scoring", "power"),
    [
        (NUMBERS, metrics.mean_squared_error, 1),
        (NUMBERS, "neg_root_mean_squared_error", 0.5),
        (np.c_[NUMBERS, NUMBERS**2], "neg_mean_squared_error", 1),
        (NUMBERS > 1, "neg_brier_score", 1),
    ],
)
def test_a_squared_error_follows_the_formula(target, scoring, power):
    cls = RandomForestClassifier if target.dtype == bool else RandomForestRegressor
    curve = oob_curve(small(cls).fit(TABLES["array"], target), TABLES["array"], target, scoring)
    rho, single = curve.tree_correlation, curve.tree_error
    assert_allclose(abs(curve.score), (rho * single + (1 - rho) * single / curve.n_trees) ** power)
    assert_allclose(abs(curve.score_limit), curve.error_floor**power)


@pytest.mark.parametrize(
    ("cls", "scoring"),
    [
        (RandomForestRegressor, "r2"),
        (RandomForestRegressor, "neg_mean_absolute_error"),
        (RandomForestClassifier, "accuracy"),
        (RandomForestClassifier, "roc_auc"),
        (RandomForestClassifier, "neg_log_loss"),
    ],
)
def test_the_correction_removes_most_of_the_pessimism(cls, scoring):
    if cls is RandomForestRegressor:
        X, y = make_friedman1(20_000, noise=1, random_state=0)
    else:
        X, y = make_classification(20_000, 10, n_informative=6, flip_y=0.1, random_state=0)
    forest = small(cls, n_estimators=11, max_features=2).fit(X[::2], y[::2])
    curve = oob_curve(forest, X[::2], y[::2], scoring)
    held_out = metrics.get_scorer(scoring)(forest, X[1::2], y[1::2])
    assert abs(curve.score[-1] - held_out) < (held_out - curve.raw_score[-1]) / 2


@pytest.mark.parametrize("name", ["california", "protein", "magic", "letter"])
@pytest.mark.parametrize("n_trees", [10, 40])
def test_the_curve_tracks_held_out_scores_on_real_data(datasets, name, n_trees):
    X, y = datasets(name)
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.5, random_state=0)
    cls = RandomForestRegressor if y.dtype.kind == "f" else RandomForestClassifier
    forest = small(cls, n_estimators=n_trees).fit(X, y)
    assert oob_curve(forest, X, y).score[-1] == pytest.approx(forest.score(X_new, y_new), abs=0.02)


@pytest.mark.parametrize("kind", TABLES)
def test_raw_scores_are_those_of_smaller_forests(kind, monkeypatch):
    monkeypatch.setattr("quickwood._oob.sums.BUFFER_BYTES", 3 * 8 * len(NUMBERS))
    X, groups = TABLES[kind], np.arange(len(NUMBERS)) // 2
    forest = small(RandomForestRegressor, oob_score=True).fit(X, NUMBERS, groups=groups)
    curve = oob_curve(pickle.loads(pickle.dumps(forest)), X, NUMBERS)
    for size in (1, 4, 8):
        forest.set_params(n_estimators=size).fit(X, NUMBERS, groups=groups)
        assert curve.raw_score[size - 1] == forest.oob_score_


@pytest.mark.filterwarnings("error")
def test_degenerate_curves():
    X, y = table()
    one = oob_curve(small(RandomForestRegressor, n_estimators=1).fit(X, y), X, y)
    assert one.score == pytest.approx(one.raw_score)
    assert np.isnan([one.error_floor, one.score_limit]).all()
    labels = np.arange(120) % 2
    perfect = oob_curve(
        small(RandomForestClassifier).fit(labels[:, None], labels), labels[:, None], labels
    )
    assert_array_equal([*perfect.score, perfect.score_limit], 1)
    counts = np.maximum(np.round(y), 0)
    forest = small(RandomForestRegressor, criterion="poisson").fit(X, counts)
    assert (oob_curve(forest, X, counts, "neg_mean_poisson_deviance").score < 0).all()


def test_what_has_no_out_of_bag_rows_is_refused():
    forest, X, y = fitted(RandomForestClassifier)
    rare = np.arange(120) < 2
    theirs = sklearn.ensemble.RandomForestClassifier(3).fit(X, y)
    for cause, model, *data in [
        ("fingerprint", forest, X[::-1], y[::-1]),
        ("fingerprint", forest, X, np.roll(y, 1)),
        ("119 rows", forest, X[1:], y[1:]),
        ("other classes", forest, X, y + 1),
        ("bootstrap=False", clone(forest).set_params(bootstrap=False).fit(X, y), X, y),
        ("imported", from_sklearn(theirs), X, y),
        ("not fitted", clone(forest), X, y),
        (
            r"\[True\] are never",
            clone(forest).set_params(class_weight="balanced").fit(X, rare),
            X,
            rare,
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            oob_curve(model, *data)
    with pytest.raises(TypeError, match="sklearn"):
        oob_curve(theirs, X, y)


def test_the_frame_and_the_plot_show_the_scores():
    curve = oob_curve(*fitted(RandomForestRegressor))
    assert_array_equal(curve.to_frame(), np.c_[curve.n_trees, curve.score, curve.raw_score])
    ax = matplotlib.figure.Figure().subplots()
    assert curve.plot(ax) is ax
    assert_array_equal(ax.lines[0].get_xydata(), np.c_[curve.n_trees, curve.score])
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("cls", BOTH)
@pytest.mark.parametrize("kind", TABLES)
def test_an_automatic_forest_is_the_fixed_one_of_its_size(cls, kind):
    X, y = TABLES[kind], NUMBERS > 1 if cls is RandomForestClassifier else NUMBERS
    auto = small(cls, n_estimators="auto", max_features="sqrt", oob_score=True, n_jobs=2).fit(X, y)
    assert auto.n_estimators == "auto"
    assert clone(auto).set_params(n_jobs=1).fit(X, y).n_estimators_ == auto.n_estimators_ > 50
    fixed = clone(auto).set_params(n_estimators=auto.n_estimators_).fit(X, y)
    assert_array_equal(output(auto, X), output(fixed, X))
    assert auto.oob_score_ == fixed.oob_score_


def test_growth_stops_once_more_trees_would_barely_help():
    X, y = table(1000)
    forest = small(RandomForestRegressor, n_estimators="auto").fit(X, y)
    curve = oob_curve(forest, X, y)
    left = (curve.tree_error - curve.error_floor) / len(forest)
    assert 0.004 < left / (curve.error_floor + 0.01 * y.var()) <= 0.005
    assert clone(forest).set_params(max_depth=1).fit(X, y).n_estimators_ == 50
    assert clone(forest).fit(X, np.full(1000, 0.1)).n_estimators_ == 50


def test_a_warm_start_can_finish_automatically():
    forest, X, y = fitted(RandomForestRegressor, warm_start=True)
    cold = small(RandomForestRegressor, n_estimators="auto").fit(X, y)
    for _ in range(2):
        assert_array_equal(
            forest.set_params(n_estimators="auto").fit(X, y).predict(X), cold.predict(X)
        )
    with pytest.raises(ValueError, match="warm_start"):
        forest.fit(X, -y)


def test_automatic_growth_needs_out_of_bag_rows():
    with pytest.raises(ValueError, match="bootstrap=True"):
        fitted(RandomForestRegressor, n_estimators="auto", bootstrap=False)
    with pytest.raises(ValueError, match="leave none"):
        RandomForestRegressor("auto").fit([[0]], [0])
    with pytest.raises(ValueError, match="n_estimators"):
        fitted(RandomTreesEmbedding, n_estimators="auto")
