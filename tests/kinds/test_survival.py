"""Survival estimators as users meet them: their y, their curves, and the rest of the package."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood
from cohorts import cohort, follow_up, records
from estimators import small, tree_counts
from frames import messy_table
from quickwood import ExtraSurvivalTrees, GridSearchOOB, RandomSurvivalForest, SurvivalTree
from reference import survival

CLASSES = [RandomSurvivalForest, ExtraSurvivalTrees, SurvivalTree]
X, Y = cohort()
EVENTS, DAYS = Y["died"], Y["days"]
FOREST = small(RandomSurvivalForest, n_estimators=40, oob_score=True).fit(X, Y)


def as_events(y):
    """scikit-learn's checks pass numbers and classes."""
    if y is None or np.ndim(y := np.asarray(y)) != 1 or y.dtype.kind not in "fiubO":
        return y
    return np.c_[np.arange(len(y)) % 4 < 3, np.abs(y.astype(float))]


class OnAnyTarget:
    def _read_targets(self, y, n_rows):
        return super()._read_targets(as_events(y), n_rows)


class AnyForest(OnAnyTarget, RandomSurvivalForest): ...


class AnyTree(OnAnyTarget, SurvivalTree): ...


def expected_failures(_):
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, "weights are scaled to a mean of 1, so they are no repeated rows")


@parametrize_with_checks(
    [small(AnyForest), small(AnyTree)], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"event": EVENTS, "time": DAYS.astype(int)}),
        pd.DataFrame({"event": pd.array(EVENTS * 1, "Int8"), "time": pd.to_timedelta(DAYS, "D")}),
        pl.DataFrame({"event": EVENTS, "time": (24 * DAYS).astype("m8[h]").astype("m8[ms]")}),
        np.rec.fromarrays([EVENTS, DAYS.astype(">f4")]),
        np.c_[EVENTS, DAYS],
        Y.tolist(),
    ],
)
def test_every_form_of_y_gives_the_same_forest(y):
    forest = clone(FOREST).fit(X, y)
    assert_array_equal(forest.unique_times_, FOREST.unique_times_)
    assert_array_equal(forest.oob_prediction_, FOREST.oob_prediction_)
    assert forest.score(X, y) == FOREST.score(X, Y)


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (records(EVENTS & False, DAYS), "no event"),
        (records(EVENTS, DAYS - 2), "must not be negative, but one is -1"),
        (records(EVENTS, np.where(EVENTS, DAYS, np.nan)), "times in y have missing"),
        (records(EVENTS, np.where(EVENTS, DAYS, np.inf)), "infinite"),
        (Y[["days", "died"]], "wrong order"),
        (pd.DataFrame({"time": DAYS, "event": EVENTS * 1}), "wrong order"),
        (pd.DataFrame({"status": EVENTS + 1, "time": DAYS}), "has the value 2"),
        (pd.DataFrame({"event": pd.array([None, *EVENTS[1:]]), "time": DAYS}), "missing values"),
        (pd.DataFrame({"event": np.where(EVENTS, "dead", "alive"), "time": DAYS}), "categories"),
        (pd.DataFrame({"event": EVENTS, "time": DAYS.astype("M8[D]")}), "Subtract the start"),
        (np.ma.masked_greater(np.c_[EVENTS, DAYS], 50), "masked"),
        (DAYS, "two columns.* It has 1"),
        (np.c_[EVENTS, DAYS, DAYS], "It has 3"),
        (Y[1:], "inconsistent numbers"),
        (None, "requires y"),
    ],
)
def test_bad_targets_name_the_cause_and_leave_the_model_whole(y, words):
    forest = pickle.loads(pickle.dumps(FOREST))
    with pytest.raises(ValueError, match=words):
        forest.fit(X, y)
    assert_array_equal(forest.predict(X), FOREST.predict(X))


@pytest.mark.parametrize("name", ["survival", "cumulative_hazard"])
@pytest.mark.parametrize("n_rows", [1, 200])
def test_all_forms_of_a_curve_agree(name, n_rows):
    predict, times = getattr(FOREST, f"predict_{name}_function"), [90, 0, 17.5, 90, DAYS.max()]
    table, functions = predict(X[:n_rows], return_array=True), predict(X[:n_rows])
    assert_array_equal([function.y for function in functions], table)
    assert_array_equal(functions[0].x, FOREST.unique_times_)
    assert functions[0].domain == (0, DAYS.max())
    chosen = predict(X[:n_rows], times=times)
    assert_allclose(chosen, [function(times) for function in functions], atol=1e-14)
    assert_array_equal(predict(X[:1], times=times), chosen[:1])
    assert (chosen[:, 1] == (name == "survival")).all()
    assert_array_equal(predict(X[:n_rows], times=90).shape, [n_rows])
    assert_allclose(predict(X[:n_rows], times=90), chosen[:, 0], atol=1e-14)


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, lambda y: pd.DataFrame(y).to_records(False)]
)
def test_a_column_that_marks_the_censored_rows_draws_a_warning(form):
    with pytest.warns(UserWarning, match="'is_censored'.*invert it"):
        SurvivalTree(max_depth=1).fit(X, form({"is_censored": ~EVENTS, "days": DAYS}))


@pytest.mark.parametrize("name", ["survival", "cumulative_hazard"])
@pytest.mark.parametrize("times", [[30, 90], 90, np.array([1])], ids=str)
def test_times_are_not_taken_for_a_flag(name, times):
    for model in FOREST, FOREST[0]:
        with pytest.raises(TypeError, match="as times="):
            getattr(model, f"predict_{name}_function")(X, times)


def test_times_are_in_the_unit_of_y(tmp_path):
    y = pd.DataFrame({"event": EVENTS, "time": pd.to_timedelta(DAYS, "D")})
    quickwood.save(clone(FOREST).fit(X, y), tmp_path / "model.qw")
    forest, weeks = quickwood.load(tmp_path / "model.qw"), pd.to_timedelta([1, 2], "W")
    expected = FOREST.predict_survival_function(X, times=[7, 14])
    assert_array_equal(forest.predict_survival_function(X, times=weeks), expected)
    assert_array_equal(forest.predict_survival_function(X, times=list(weeks)), expected)
    assert forest[0].predict_survival_function(X)[0](weeks[0]) <= 1
    for times, words in [(weeks, "no known unit"), ([1e6], "last training time"), (-1, "negative")]:
        with pytest.raises(ValueError, match=words):
            FOREST.predict_survival_function(X, times=times)
    with pytest.raises(ValueError, match="unit of time"):
        quickwood.merge([forest, FOREST])
    with pytest.raises(ValueError, match="numbers or durations"):
        forest.set_params(warm_start=True, n_estimators=41, oob_score=False).fit(X, Y)


def test_the_oob_score_is_that_of_the_trees_that_left_each_row_out():
    absent = tree_counts(FOREST, len(X)) == 0
    risks = np.average([tree.predict(X) for tree in FOREST], axis=0, weights=absent)
    assert_allclose(FOREST.oob_prediction_, risks)
    assert FOREST.oob_score_ == pytest.approx(
        survival.concordance(EVENTS, DAYS, risks, np.ones(200))
    )
    assert FOREST.oob_score_ == pytest.approx(cross_val_score(FOREST, X, Y).mean(), abs=0.03)


def test_groups_keep_the_oob_score_honest():
    rng, patients = np.random.default_rng(0), np.arange(150).repeat(4)
    visits = rng.normal(size=(150, 4))[patients] + rng.normal(0, 0.01, (600, 4))
    y = follow_up(rng.normal(size=150))[patients]
    assert clone(FOREST).fit(visits, y).oob_score_ > 0.8
    assert clone(FOREST).fit(visits, y, groups=patients).oob_score_ == pytest.approx(0.5, abs=0.08)


def test_levels_are_ordered_by_their_hazard_without_a_leak():
    rng = np.random.default_rng(0)
    sites, noise = rng.integers(150, size=(2, 3000))
    table = pd.DataFrame({"site": sites, "noise": noise}).astype("category")
    y, forest = follow_up(rng.normal(size=150)[sites]), clone(FOREST).set_params(max_depth=2)
    score = forest.fit(table[:2000], y[:2000]).score(table[2000:], y[2000:])
    assert 0.66 < forest.oob_score_ < score + 0.01


def test_a_raw_frame_is_explained_in_terms_of_its_risk():
    table, signal = messy_table()
    y = follow_up(signal + 6 * (table["size"] > "L").to_numpy())
    forest = clone(FOREST).fit(table, y)
    shap = quickwood.shap_values(forest, table)
    assert shap.explains == "risk"
    assert_allclose(shap.base_values + shap.values.sum(axis=1), forest.predict(table))
    dependence = quickwood.partial_dependence(forest, table, "size", ["S", "Z"])
    assert dependence.average[1] == pytest.approx(forest.predict(table.assign(size="Z")).mean())
    importance = quickwood.oob_importance(forest, table, y)
    assert importance.to_frame().index[0] == "size" and "C-index" in importance.measure
    assert "size in {" in "".join(map(quickwood.export_text, forest))
    assert quickwood.proximity(forest, table[:5]).diagonal().tolist() == [1] * 5


def test_what_has_no_meaning_is_refused():
    assert not hasattr(FOREST, "feature_importances_")
    with pytest.raises(NotImplementedError, match="oob_importance"):
        _ = FOREST.feature_importances_
    with pytest.raises(TypeError, match="risks have none"):
        quickwood.oob_curve(FOREST, X, Y)
    with pytest.raises(ValueError, match="only method"):
        quickwood.oob_importance(FOREST, X, Y, "impurity")
    with pytest.raises(ValueError, match="cannot judge censored times"):
        RandomSurvivalForest(oob_score="r2").fit(X, Y)
    with pytest.raises(ValueError, match="no two rows"):
        FOREST.score(X[:2], records([True, True], [3, 3]))


def discordance(y, risks):
    return 1 - survival.concordance(y["event"], y["time"], risks, np.ones(len(y)))


def test_a_search_scores_each_setting_as_a_fit_would():
    grid = {"min_samples_split": [6, 40], "max_depth": [2, None], "n_estimators": [30, 40]}
    search = GridSearchOOB(FOREST, grid).fit(X, Y)
    expected = [
        clone(FOREST).set_params(**p).fit(X, Y).oob_score_ for p in search.cv_results_["params"]
    ]
    assert search.n_fits_ == 1
    assert_array_equal(search.cv_results_["mean_test_score"], expected)
    assert search.predict_survival_function(X, times=[9]).shape == (200, 1)
    by_loss = GridSearchOOB(FOREST, grid, discordance).fit(X, Y)
    assert_allclose(by_loss.cv_results_["mean_test_score"], np.subtract(expected, 1))
    assert GridSearchOOB(FOREST).fit(X, Y).best_params_["min_samples_leaf"] in (5, 20)


def test_auto_grows_until_the_risks_have_settled():
    forest = RandomSurvivalForest("auto", random_state=0).fit(X, Y)
    new = cohort(seed=5)[0]
    endless = RandomSurvivalForest(4000, random_state=1).fit(X, Y).predict(new)
    assert 50 < len(forest) < 2000
    assert np.var(forest.predict(new) - endless) / np.var(endless) == pytest.approx(0.01, rel=0.6)


@pytest.mark.parametrize("cls", CLASSES)
def test_files_pickles_and_onnx_predict_the_same(cls, tmp_path):
    model = small(cls).fit(X, Y, 0.1 + np.abs(X[:, 2]))
    quickwood.save(model, tmp_path / "model.qw")
    expected = model.predict_survival_function(X, return_array=True)
    for copy in quickwood.load(tmp_path / "model.qw"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_survival_function(X, return_array=True), expected)
        assert_array_equal(copy.predict(X), model.predict(X))
    session = onnxruntime.InferenceSession(quickwood.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0], model.predict(X), rtol=1e-13)


def test_size_does_not_grow_as_rows_times_times():
    def size(n_rows):
        X, y = cohort(n_rows)
        y["days"] += np.random.default_rng(0).random(n_rows)
        return len(pickle.dumps(small(RandomSurvivalForest, n_estimators=2).fit(X, y)))

    assert size(8000) < 4.5 * size(2000) < 4.5 * 25 * 2000


def test_trees_from_other_tables_share_one_timeline():
    parts = [small(RandomSurvivalForest).fit(X[at::2], Y[at::2]) for at in (0, 1)]
    warm = pickle.loads(pickle.dumps(parts[0])).set_params(warm_start=True, n_estimators=16)
    merged, times = quickwood.merge(parts), [5, 20, 100]
    expected = np.mean([part.predict_survival_function(X, times=times) for part in parts], axis=0)
    assert_allclose(merged.predict_survival_function(X, times=times), expected, atol=1e-14)
    for forest in merged, warm.fit(X[1::2], Y[1::2]):
        assert_array_equal(forest.is_event_time_, FOREST.is_event_time_)
        hazards = forest.predict_cumulative_hazard_function(X, return_array=True)
        assert_allclose(forest.predict(X), hazards[:, forest.is_event_time_].sum(axis=1))
