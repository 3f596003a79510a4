"""`GridSearchOOB`."""

import pickle

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, ParameterGrid, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood
from estimators import kinds_of_table, output, problem, small, table
from quickwood import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GridSearchOOB,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
)
from quickwood._fit.data import read_table
from quickwood._fit.plan import FitPlan
from quickwood._tuning.grid import default_grids
from quickwood.core import Forest, RankCache

pytestmark = pytest.mark.filterwarnings(
    "ignore:Some inputs do not have OOB", "ignore:checksum has no", "ignore:A scorer is higher"
)
TABLES, NUMBERS = kinds_of_table()
CLASSES = np.digitize(NUMBERS, [-2, -1, 0, 1, 2, 3])
WEIGHTS = np.arange(200) % 5 / 3
CUTS = {"max_depth": [2, 5, None], "min_samples_split": [2, 0.05], "n_estimators": [9, 14]}


def checksum(model, X, y):
    """A score that changes with the last bit of any prediction."""
    return float(np.ascontiguousarray(output(model, X)).view(np.uint32).sum(dtype=np.uint64))


def assert_equals_separate_fits(forest, grid, X, y, n_fits, **fit):
    search = GridSearchOOB(forest, grid, checksum).fit(X, y, **fit)
    separate = [
        clone(forest).set_params(**setting, oob_score=checksum).fit(X, y, **fit)
        for setting in search.cv_results_["params"]
    ]
    assert_array_equal(search.cv_results_["mean_test_score"], [one.oob_score_ for one in separate])
    assert_array_equal(output(search, X), output(separate[search.best_index_], X))
    assert search.n_fits_ == n_fits


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    "cls",
    [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor],
)
def test_each_entry_has_the_bits_of_a_separate_fit(cls, kind):
    y = CLASSES if is_classifier(cls()) else NUMBERS
    grid = CUTS | {"max_features": [1, 1.0]}
    assert_equals_separate_fits(small(cls, bootstrap=True), grid, TABLES[kind], y, 2)


@pytest.mark.parametrize(
    ("parameters", "y", "fit", "n_fits"),
    [
        ({"criterion": "absolute_error"}, NUMBERS, {}, 1),
        ({"criterion": "poisson"}, abs(NUMBERS), {}, 1),
        ({"monotonic_cst": [1, 0, -1, 0]}, NUMBERS, {}, 1),
        ({"min_impurity_decrease": 0.01, "min_samples_leaf": 3}, np.c_[NUMBERS, CLASSES], {}, 1),
        (
            {"max_samples": 0.5},
            NUMBERS,
            {"sample_weight": WEIGHTS, "groups": np.arange(200) // 4},
            1,
        ),
        ({"ccp_alpha": 0.02}, NUMBERS, {}, 6),
        ({"max_leaf_nodes": 12}, NUMBERS, {}, 6),
        ({"voting": "hard", "criterion": "entropy"}, CLASSES, {"sample_weight": WEIGHTS}, 1),
        ({"class_weight": "balanced_subsample"}, CLASSES, {}, 1),
        ({"sampling": "balanced"}, CLASSES % 2, {}, 1),
    ],
)
def test_so_it_does_under_every_option(parameters, y, fit, n_fits, monkeypatch):
    monkeypatch.setattr("quickwood._tuning.search.BUFFER_BYTES", 4 * 8 * 200)
    cls = RandomForestClassifier if y.dtype.kind == "i" else RandomForestRegressor
    assert_equals_separate_fits(small(cls, **parameters), CUTS, TABLES["array"], y, n_fits, **fit)


def test_several_grids_and_automatic_sizes():
    grids = [{"n_estimators": ["auto", 10], "max_depth": [1, 2]}, {"random_state": [1, 2]}]
    assert_equals_separate_fits(small(RandomForestRegressor), grids, TABLES["array"], NUMBERS, 5)


def test_a_rank_cache_never_serves_another_table():
    (X, y), ranks = table(), RankCache()
    for rows, splitter in [
        (X, "best"),
        (X, "best"),
        (X, "random"),
        (-X, "random"),
        (X[:, :2], "best"),
    ]:
        cached, fresh = (Forest.fit(rows, y, splitter=splitter, ranks=r) for r in (ranks, None))
        assert cached.to_bytes() == fresh.to_bytes()


def test_results_are_laid_out_as_scikit_learns():
    grids = [{"max_depth": [1, None], "max_features": [0.5]}, {"min_samples_leaf": [1, 50]}]
    forest = small(RandomForestClassifier, n_estimators=20)
    X, y = problem(forest)
    ours = GridSearchOOB(forest, grids).fit(X, y)
    theirs = GridSearchCV(forest, grids, cv=[(np.arange(80), np.arange(80, 120))]).fit(X, y)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name in (name for name in theirs.cv_results_ if name.startswith("param")):
        assert repr(ours.cv_results_[name]) == repr(theirs.cv_results_[name])
    scores = ours.cv_results_["mean_test_score"]
    assert_array_equal(ours.cv_results_["rank_test_score"], 1 + (scores > scores[:, None]).sum(1))
    assert ours.best_score_ == scores.max() == ours.to_frame()["score"].iloc[0]
    assert ours.best_params_ == ours.cv_results_["params"][scores.argmax()]


def test_a_loss_is_minimised():
    X, y = table()
    named, bare = (
        GridSearchOOB(small(RandomForestRegressor), {"max_depth": [1, 6]}, scoring).fit(X, y)
        for scoring in ("neg_root_mean_squared_error", metrics.root_mean_squared_error)
    )
    assert bare.best_params_ == {"max_depth": 6}
    assert (bare.best_score_, bare.score(X, y)) == (named.best_score_, named.score(X, y))


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)])
def test_the_best_estimator_is_the_one_that_was_scored(random_state):
    forest = small(RandomForestRegressor, random_state=random_state, oob_score=True)
    search = GridSearchOOB(forest, {"max_features": [1, 2]}).fit(*table())
    assert search.best_estimator_.oob_score_ == search.best_score_


@pytest.mark.parametrize(
    "explain",
    [
        lambda model, X, y: quickwood.oob_curve(model, X, y).score,
        lambda model, X, y: quickwood.oob_importance(model, X, y).importances_mean,
        lambda model, X, y: quickwood.shap_values(model, X).values,
        lambda model, X, y: quickwood.proximity(model, X).toarray(),
    ],
)
def test_a_fitted_search_stands_for_its_best_forest(explain):
    (X, y), search = table(), GridSearchOOB(small(RandomForestRegressor), {"max_depth": [1, 4]})
    with pytest.raises(NotFittedError):
        explain(search, X, y)
    assert_array_equal(explain(search.fit(X, y), X, y), explain(search.best_estimator_, X, y))


def test_groups_change_the_choice():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.random((40, 3)), 8, axis=0), np.repeat(rng.normal(size=40), 8)
    y += rng.normal(0, 0.01, 320)
    search = GridSearchOOB(small(RandomForestRegressor, n_estimators=30), {"max_depth": [1, None]})
    assert search.fit(X, y).best_params_ == {"max_depth": None}
    assert search.fit(X, y, groups=np.arange(320) // 8).best_params_ == {"max_depth": 1}


def test_the_default_grid_adapts_to_the_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 12))
    search = GridSearchOOB(small(RandomForestRegressor, n_estimators=40))
    clean, noisy = (
        clone(search).fit(X, X[:, 0] + noise * rng.normal(size=500)) for noise in (0, 3)
    )
    assert clean.best_params_["max_features"] >= 8
    assert len(clean.best_estimator_) == 40
    assert noisy.best_estimator_[0].get_n_leaves() < clean.best_estimator_[0].get_n_leaves() / 2


@pytest.mark.parametrize(
    ("peak", "split", "weighted", "climbed", "last"),
    [
        (8, 2, False, [8, 16], {"max_features": 8, "max_samples": 2.0, "n_estimators": 270}),
        (64, 5, False, [8, 16, 32, 64], {"max_features": 45, "max_samples": 2.0}),
        (16, 20, False, [8, 16, 32], {"max_features": 16, "min_samples_leaf": 5}),
        (8, 2, True, [8, 16], {"max_features": 16, "min_samples_leaf": 1}),
    ],
)
def test_the_default_search_climbs_past_the_peak_and_then_tries_what_suits(
    peak, split, weighted, climbed, last
):
    settings, scores = [], []
    for grid in default_grids(RandomForestRegressor(), 64, weighted, settings, scores):
        for setting in ParameterGrid(grid):
            settings.append(setting)
            scores.append(
                -abs(setting["max_features"] - peak) - abs(setting["min_samples_split"] - split)
            )
    assert [one["max_features"] for one in settings if one["min_samples_split"] == 5] == climbed
    assert last.items() <= settings[-1].items()


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    "cls", [RandomForestClassifier, RandomForestRegressor, RandomForestQuantileRegressor]
)
def test_the_default_search_equals_a_search_of_what_it_tried_at_any_thread_count(cls, kind):
    X, y = TABLES[kind], CLASSES if is_classifier(cls()) else NUMBERS
    search = GridSearchOOB(cls(random_state=0, n_jobs=1), verbose=1).fit(X, y)
    grids = [{name: [one[name]] for name in one} for one in search.cv_results_["params"]]
    listed = GridSearchOOB(cls(random_state=0, n_jobs=3), grids).fit(X, y)
    assert list(search.cv_results_) == list(listed.cv_results_)
    assert {len(column) for column in search.cv_results_.values()} == {len(grids)}
    assert_array_equal(search.cv_results_["mean_test_score"], listed.cv_results_["mean_test_score"])
    assert (search.best_index_, search.n_fits_) == (listed.best_index_, listed.n_fits_)
    assert_array_equal(output(search, X), output(listed, X))


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("sizes", [[20], [20, 40], ["auto"]])
@pytest.mark.parametrize("cls", [RandomForestRegressor, RandomForestQuantileRegressor])
def test_a_winner_grown_last_keeps_its_trees_and_equals_a_plain_fit(cls, sizes, kind, monkeypatch):
    rows = np.r_[:200, :20]  # The search looks for copies of rows, and a plain fit need not.
    X, y = _safe_indexing(TABLES[kind], rows), NUMBERS[rows]
    grown, grow = [], FitPlan.grow

    def grow_and_count(plan, trees, *arguments):
        grown.extend(trees)
        return grow(plan, trees, *arguments)

    monkeypatch.setattr(FitPlan, "grow", grow_and_count)
    search = GridSearchOOB(small(cls), {"n_estimators": sizes}, lambda model, X, y: 0.0).fit(X, y)
    assert len(grown) == len(set(grown))
    plain = small(cls, n_estimators=sizes[0]).fit(X, y)
    assert search.best_estimator_._forest.to_bytes() == plain._forest.to_bytes()
    assert search.best_estimator_._bags == plain._bags
    assert_array_equal(*(quickwood.oob_curve(model, X, y).score for model in (search, plain)))


def test_it_nests_in_pipelines_and_cross_validation_and_pickles():
    search = GridSearchOOB(small(RandomForestClassifier, n_estimators=20), {"max_depth": [1, 8]})
    X, y = problem(search)
    pipeline = make_pipeline(StandardScaler(), search)
    assert cross_val_score(pipeline, X, y, cv=3, scoring="roc_auc_ovr").min() > 0.85
    again = pickle.loads(pickle.dumps(pipeline.fit(X, y)))
    assert_array_equal(again.predict_proba(X), pipeline.predict_proba(X))
    assert not hasattr(GridSearchOOB(RandomForestRegressor()), "predict_proba")


@parametrize_with_checks(
    [
        GridSearchOOB(small(cls, n_estimators=20), {"max_depth": [3, None]})
        for cls in (RandomForestClassifier, RandomForestRegressor)
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "a weighted draw is not a repeated row"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("forest", "grid", "scoring", "cause"),
    [
        (ExtraTreesRegressor(), None, None, "bootstrap=True"),
        (RandomForestRegressor(), {"depth": [1]}, None, "Invalid parameter 'depth'"),
        (RandomForestRegressor(), {"max_depth": [3, 0]}, None, "'max_depth' parameter"),
        (RandomForestRegressor(), [], None, "no setting"),
        (RandomForestRegressor(), None, "rmse", "rmse"),
        (RandomForestRegressor(3), {"max_samples": [10_000]}, None, "No setting has"),
        (RandomForestRegressor(3, max_samples=10_000), None, None, "No setting has"),
        (sklearn.ensemble.RandomForestRegressor(), None, None, "needs one of quickwood's"),
    ],
)
def test_a_search_that_cannot_work_says_why_and_stays_unfitted(forest, grid, scoring, cause):
    search = GridSearchOOB(forest, grid, scoring)
    with pytest.raises((ValueError, TypeError), match=cause):
        search.fit(*table())
    assert not [name for name in vars(search) if name.endswith("_")]


def test_a_setting_that_hides_a_class_cannot_win():
    X, _ = table(400)
    search = GridSearchOOB(small(RandomForestClassifier), {"class_weight": ["balanced", None]})
    with pytest.warns(UserWarning, match="1 of 2 settings score NaN"):
        search.fit(X, np.arange(400) < 8)
    assert_array_equal(search.cv_results_["rank_test_score"], [2, 1])


@pytest.mark.parametrize(
    "grid", [{}, {"max_depth": [1, None, 3]}, CUTS, [CUTS, {"ccp_alpha": [0.1]}]]
)
def test_the_plot_peaks_at_the_best_setting(grid):
    search = GridSearchOOB(small(RandomForestRegressor), grid).fit(*table())
    ax = search.plot(matplotlib.figure.Figure().subplots())
    ax.figure.draw_without_rendering()
    (ringed,) = ax.collections[0].get_offsets()
    points = [tuple(point) for line in ax.lines for point in line.get_xydata()]
    assert ringed[1] == search.best_score_
    assert not grid or tuple(ringed) in points


def test_a_table_is_read_again_only_for_other_categorical_features(monkeypatch):
    X, y = table()
    X[:, 3] = np.arange(len(X)) % 5
    grid = {"categorical_features": ["from_dtype", [3]], "max_features": [1, 2, 3]}
    assert_equals_separate_fits(small(RandomForestRegressor), grid, X, y, 6)
    readings = []

    def read_and_count(forest, X):
        readings.append(forest.categorical_features)
        return read_table(forest, X)

    monkeypatch.setattr("quickwood._tuning.search.read_table", read_and_count)
    search = GridSearchOOB(small(RandomForestRegressor), grid).fit(X, y)
    back_for_the_best = ["from_dtype"] * (search.best_params_["categorical_features"] != [3])
    assert readings == ["from_dtype", [3], *back_for_the_best]


def test_monotonic_constraints_may_be_given_by_name():
    X, y = table()
    forest = small(RandomForestRegressor, monotonic_cst={"a": 1})
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert_equals_separate_fits(forest, {"max_depth": [2, 4]}, frame, y, 1)
