"""The causal forest as users meet it: its averages, its refusals, and the rest of the package."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood
from frames import messy_table
from quickwood import CausalForest
from quickwood._inference.centring import means_of_others
from reference import causal
from trials import trial

X, Y, TREATMENT = trial()
RNG = np.random.default_rng(1)
WEIGHTS, GROUPS = RNG.lognormal(size=400), RNG.integers(60, size=400)


def fit(X=X, y=Y, treatment=TREATMENT, trees=200, seed=0, **given):
    return CausalForest(trees, random_state=seed).fit(X, y, treatment=treatment, **given)


FOREST = fit()


class AnyTrial(CausalForest):
    """scikit-learn's checks pass no treatment, and too few rows to learn one from."""

    def fit(self, X, y, sample_weight=None):
        n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        given = {"treatment": np.arange(n_rows) % 2, "propensity": 0.5, "baseline": 0}
        return super().fit(X, y, sample_weight=sample_weight, **given)


def expected_failures(_):
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, "a weighted row is one observation, and repeated rows are several")


@parametrize_with_checks([AnyTrial(50, random_state=0)], expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("quickwood._inference.treatment._FEWEST_IN_ARM", 1)
    check(estimator)


def doubly_robust(forest, y=Y, treatment=TREATMENT):
    """Each row's effect, its residual, and its score."""
    effect, chance = forest.oob_prediction_, forest.propensity_
    residual = y - forest.baseline_ - effect * (treatment - chance)
    return effect, residual, effect + (treatment - chance) / (chance * (1 - chance)) * residual


def test_the_average_effect_is_the_mean_of_the_scores():
    average, (*_, scores) = FOREST.average_effect(), doubly_robust(FOREST)
    assert average.estimate == pytest.approx(scores.mean())
    assert average.standard_error == pytest.approx(scores.std(ddof=1) / 20)
    reach = 1.9659 * average.standard_error  # Student's, with 399 degrees of freedom.
    assert_allclose(np.subtract(average.interval, average.estimate), [-reach, reach], rtol=1e-4)


@pytest.mark.parametrize(("weights", "groups"), [(None, None), (WEIGHTS, None), (WEIGHTS, GROUPS)])
def test_standard_errors_are_those_of_leaving_out_each_row_or_group(weights, groups):
    forest = fit(sample_weight=weights, groups=groups)
    effect, _, scores = doubly_robust(forest)
    w, units = np.ones(400) if weights is None else weights, np.arange(400)
    ones, dose, mean = np.ones(400), TREATMENT - forest.propensity_, np.average(effect, weights=w)
    centred = Y - forest.baseline_
    for found, design, target in [
        (forest.average_effect(), [ones], scores),
        (forest.average_effect("overlap"), [ones, dose], centred),
        (forest.best_linear_projection(X[:, :2]), [ones, *X.T[:2]], scores),
        (forest.calibration_test(), [dose * mean, dose * (effect - mean)], centred),
    ]:
        expected = causal.refitted_errors(
            np.transpose(design), target, w, units if groups is None else groups
        )
        shown = np.array(expected)[:, -len(found.names) :]
        assert_allclose([found.estimates, found.standard_errors], shown, rtol=1e-8)


def test_the_effect_on_the_treated_and_its_mirror():
    effect, residual, _ = doubly_robust(FOREST)
    treated, odds = TREATMENT == 1, FOREST.propensity_ / (1 - FOREST.propensity_)
    controls = np.average(residual[~treated], weights=odds[~treated])
    found = FOREST.average_effect("treated")
    assert found.estimate == pytest.approx((effect + residual)[treated].mean() - controls)
    given = {"baseline": FOREST.baseline_, "propensity": 1 - FOREST.propensity_}
    mirror = fit(treatment=1 - TREATMENT, **given).average_effect("control")
    assert_allclose(-mirror.estimate, found.estimate, rtol=0.01)
    assert_allclose(mirror.standard_error, found.standard_error, rtol=0.01)


def test_it_finds_where_the_effect_is_larger():
    X, y, treatment = trial(3000)
    forest, sides = fit(X, y, treatment), np.array([[0, -1, 0], [0, 1, 0]])
    assert_allclose(forest.predict(sides), [0.5, 1.5], atol=0.15)
    line = forest.best_linear_projection(pd.Series(np.where(X[:, 1] > 0, "up", "down"), name="x1"))
    assert line.names == ["intercept", "x1 = up"]
    assert (np.abs(line.estimates - [0.5, 1]) < 3 * line.standard_errors).all()
    assert_allclose(forest.calibration_test().estimates, 1, atol=0.15)
    assert forest.calibration_test().p_values.max() < 1e-6


def confounded(rng, n=600):
    X = rng.normal(size=(n, 4))
    treatment = rng.random(n) < 0.5 + 0.4 * np.tanh(X[:, 0] + X[:, 1])
    return X, 2 * (X[:, 0] + X[:, 1]) + rng.normal(size=n), treatment, {}


def by_category(rng, n=600, n_levels=30):
    level = rng.integers(n_levels, size=n)
    part, X = rng.normal(size=n_levels)[level], pd.DataFrame({"level": pd.Categorical(level)})
    treatment = rng.random(n) < 0.5 + 0.3 * np.tanh(part)
    return X.assign(x=rng.random(n)), 2 * part + rng.normal(size=n), treatment, {}


def by_rare_levels(rng, n=600):
    X, y, treatment, given = by_category(rng, n, n_levels=100)
    return X.join(pd.DataFrame(rng.random((n, 4))).add_prefix("noise")), y, treatment, given


def by_group(rng, n=600):
    groups, X = np.arange(n) // 10, rng.normal(size=(n, 2))
    treatment, y = (rng.random(60) < 0.5)[groups], rng.normal(size=60)[groups] + X[:, 0]
    return X, y + rng.normal(0, 0.3, n), treatment, {"groups": groups}


def by_dose(rng, n=600):
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + rng.normal(size=n), X[:, 0] + rng.normal(size=n), {}


@pytest.mark.parametrize("design", [confounded, by_category, by_rare_levels, by_group, by_dose])
def test_without_an_effect_the_average_is_as_far_from_0_as_its_error_says(design):
    ratios = []
    for seed in range(30):
        X, y, treatment, given = design(np.random.default_rng(seed))
        average = fit(X, y, treatment, 50, seed, **given).average_effect("overlap")
        ratios.append(average.estimate / average.standard_error)
    assert abs(np.mean(ratios)) < 0.8 and 0.65 < np.std(ratios) < 1.35


def test_the_mean_of_a_level_leaves_out_the_row_and_its_group():
    levels, weights = np.arange(400) % 150, WEIGHTS * (np.arange(400) % 7 > 0)
    units = np.arange(400) % 300
    others = weights * (levels[:, None] == levels) * (units[:, None] != units)
    means = others @ Y / np.maximum(others.sum(axis=1), 1e-99)
    assert_allclose(means_of_others(Y, levels, units, weights), means)


def test_a_dose_is_weighed_by_its_conditional_variance():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    noise, dose = np.random.default_rng(1).normal(size=(2, 6000))
    dose *= np.where(X[:, 0] > 0, 3, 1)
    forest = fit(X, dose * (X[:, 0] > 0) + noise, dose, 50)
    assert forest.average_effect().estimate == pytest.approx(0.5, abs=0.04)
    assert forest.average_effect("overlap").estimate == pytest.approx(0.9, abs=0.04)
    with pytest.raises(ValueError, match="treatment of 0 and 1"):
        forest.average_effect("treated")


def test_where_all_are_treated_effects_stay_finite_and_intervals_are_refused():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 3))
    treatment = (rng.random(2000) < 0.5) | (X[:, 0] > 0.8)
    with pytest.warns(UserWarning, match="too little overlap for the effects of single rows"):
        forest = fit(X, 2.0 * treatment, treatment)
    assert np.isfinite(forest.predict(X)).all()
    for call in forest.calibration_test, lambda: forest.predict_interval(X):
        with pytest.raises(ValueError, match="too little overlap"):
            call()
    assert_allclose(forest.predict(X[X[:, 0] < 0.7]), 2, atol=0.1)
    for target in "all", "treated":
        with pytest.raises(ValueError, match=r'too little overlap.*target="overlap"'):
            forest.average_effect(target)
    for target in "overlap", "control":
        assert forest.average_effect(target).estimate == pytest.approx(2, abs=0.02)


def test_a_rare_treatment_is_no_lack_of_overlap():
    rng = np.random.default_rng(0)
    X, treatment = rng.random((6000, 3)), rng.random(6000) < 0.015
    low, high = fit(X, rng.normal(2.0 * treatment), treatment).predict_interval(X[:200]).T
    assert np.mean((low < 2) & (high > 2)) > 0.8


def test_adding_to_every_effect_changes_nothing_else():
    raised = fit(y=Y + 100 * TREATMENT)
    assert_allclose(raised.predict_interval(X) - 100, FOREST.predict_interval(X), atol=0.05)
    expected = FOREST.average_effect().interval
    assert_allclose(np.subtract(raised.average_effect().interval, 100), expected, atol=0.005)


def test_copies_of_rows_do_not_narrow_the_interval():
    twice = fit(np.r_[X, X], np.r_[Y, Y], np.r_[TREATMENT, TREATMENT]).average_effect()
    assert twice.standard_error == pytest.approx(FOREST.average_effect().standard_error, rel=0.1)


def test_rows_of_no_weight_count_for_nothing():
    weights = 1.0 * (np.arange(400) % 5 > 0)
    plain, wild = (fit(y=np.where(weights, Y, other), sample_weight=weights) for other in (0, 1e6))
    assert_allclose(wild.predict_interval(X), plain.predict_interval(X), rtol=1e-9)
    assert_allclose(wild.average_effect().interval, plain.average_effect().interval, rtol=1e-9)


@pytest.mark.parametrize(("y_unit", "dose_unit"), [(2.0**-60, 1), (2.0**40, 2.0**-30)])
def test_units_only_scale_the_answers(y_unit, dose_unit):
    dose = TREATMENT + X[:, 2] / 4
    plain, scaled = fit(treatment=dose), fit(y=Y * y_unit, treatment=dose * dose_unit)
    factor = y_unit / dose_unit
    assert_allclose(scaled.predict_interval(X), factor * plain.predict_interval(X), rtol=1e-9)
    expected = factor * np.array(plain.average_effect().interval)
    assert_allclose(scaled.average_effect().interval, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "treatment",
    [
        TREATMENT == 1,
        TREATMENT.astype(np.int8)[:, None],
        TREATMENT.tolist(),
        pd.Series(TREATMENT, dtype="boolean"),
        pd.DataFrame({"w": pd.array(TREATMENT, "Int64")}),
        pl.Series(TREATMENT == 1),
    ],
)
def test_every_form_of_treatment_gives_the_same_forest(treatment):
    assert_array_equal(fit(treatment=treatment).oob_prediction_, FOREST.oob_prediction_)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"treatment": np.ones(400)}, "treatment is constant"),
        ({"treatment": np.arange(400) < 9}, "only 9 rows have the higher"),
        ({"treatment": GROUPS < 5, "groups": GROUPS}, "only 5 groups"),
        ({"treatment": X[:, 0] > 0}, "no overlap"),
        ({"treatment": np.where(TREATMENT, "drug", "placebo")}, "numbers or booleans"),
        ({"treatment": np.where(TREATMENT, 1, np.nan)}, "treatment contains NaN"),
        ({"treatment": np.ma.masked_equal(TREATMENT, 0)}, "treatment contains NaN"),
        ({"treatment": TREATMENT[1:]}, "treatment has 399"),
        ({"treatment": np.c_[TREATMENT, TREATMENT]}, "one value for each row"),
        ({"treatment": pd.Categorical(np.arange(400) % 3)}, "Of several arms"),
        ({"treatment": "drug"}, "the column itself"),
        ({"propensity": 50}, "between 0 and 1"),
        ({"propensity": 1}, "gives no chance"),
        ({"propensity": 0.8}, "mean of 0.8, but the treatment of 0.47"),
        ({"propensity": 0.5, "treatment": TREATMENT + 1}, "must be the expected treatment"),
        ({"baseline": np.inf}, "baseline contains NaN or infinity"),
        ({"y": np.where(TREATMENT, Y, np.nan)}, "y contains NaN"),
    ],
)
def test_bad_arguments_name_the_cause_and_leave_the_model_whole(given, words):
    forest = pickle.loads(pickle.dumps(FOREST))
    with pytest.raises(ValueError, match=words):
        forest.fit(X, **{"y": Y, "treatment": TREATMENT} | given)
    assert forest.average_effect().interval == FOREST.average_effect().interval


def test_what_would_give_a_wrong_interval_is_refused():
    for trees in 48, 201:
        with pytest.raises(ValueError, match="even int in the range"):
            fit(trees=trees)
    with pytest.raises(ValueError, match="100 trees are too few"):
        fit(trees=100).predict_interval(X)
    with pytest.raises(ValueError, match="12 groups are too few"):
        fit(groups=GROUPS % 12).average_effect()
    with pytest.raises(ValueError, match=r"Series.*best_linear_projection"):
        FOREST.average_effect(pd.Series(TREATMENT == 1))
    for A, words in [
        (X[1:], "400 training rows"),
        (np.c_[X, X[:, 0]], "follows from the terms before"),
        (np.where(X > 2, np.nan, X), "missing"),
        (np.arange(400) == 7, "single row"),
    ]:
        with pytest.raises(ValueError, match=words):
            FOREST.best_linear_projection(A)


def test_threads_batches_and_instruction_set_change_no_bit(monkeypatch):
    expected = FOREST.predict_interval(X)
    monkeypatch.setenv("QUICKWOOD_SIMD", "portable")
    forest = clone(FOREST).set_params(n_jobs=3).fit(X, Y, treatment=TREATMENT)
    assert_array_equal(forest.predict_interval(X), expected)
    assert_array_equal(forest.predict_interval(X[7:8]), expected[7:8])
    assert forest.average_effect().interval == FOREST.average_effect().interval


def test_a_raw_frame_is_explained_and_saved(tmp_path):
    table, signal = messy_table(400)
    y = signal / 4 + 3 * TREATMENT * table["flag"]
    quickwood.save(forest := fit(table, y, groups=GROUPS), tmp_path / "model.qw")
    dependence = quickwood.partial_dependence(forest, table, "flag")
    assert dependence.average[1] == pytest.approx(forest.predict(table.assign(flag=True)).mean())
    assert np.diff(dependence.average) == pytest.approx(3, abs=0.6)
    for copy in quickwood.load(tmp_path / "model.qw"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(copy.predict_interval(table), forest.predict_interval(table))
        assert copy.average_effect().interval == forest.average_effect().interval


def test_results_have_a_frame_a_plot_and_a_short_repr():
    matplotlib.use("agg")
    days = pd.to_timedelta(np.arange(400), "D")
    line = FOREST.best_linear_projection(pd.DataFrame({"$a$": X[:, 1], "wait": days}))
    by_number = FOREST.best_linear_projection(np.c_[X[:, 1], np.arange(400)])
    assert_allclose(line.to_frame()["estimate"], by_number.estimates)
    assert list(line.to_frame().index) == ["intercept", "$a$", "wait (days)"]
    assert len(line.plot().get_yticklabels()) == 3
    assert repr(FOREST.average_effect()).startswith("<Average effect, with 95% intervals: all 0.9")


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_hands_on_the_treatment(routing):
    pipeline = make_pipeline(FunctionTransformer(), clone(FOREST))
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline.fit(X, Y, **{"treatment" if routing else "causalforest__treatment": TREATMENT})
    assert_array_equal(pipeline.predict(X), FOREST.predict(X))
