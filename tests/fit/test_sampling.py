"""Drawing whole groups, and drawing each class separately."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer, recall_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_validate, train_test_split

from estimators import output, problem, small, table, tree_counts
from quickwood import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from quickwood.core import Bootstrap

X, NUMBERS = table(120)
LABELS = np.repeat([0, 1, 2], [90, 24, 6])
PURE = np.arange(120) // 3
MIXED = np.arange(120) % 30


def counts(forest):
    return tree_counts(forest, 120)


def test_groups_stop_repeated_measurements_from_flattering_the_score():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.random((40, 3)), 8, axis=0), np.repeat(rng.normal(size=40), 8)
    y += rng.normal(0, 0.01, 320)
    forest = small(RandomForestRegressor, n_estimators=30, oob_score=True)
    assert forest.fit(X, y).oob_score_ > 0.99
    assert forest.fit(X, y, groups=np.arange(320) // 8).oob_score_ < 0.1


@pytest.mark.parametrize(("max_samples", "draws"), [(None, 30), (0.5, 15), (7, 7)])
def test_groups_are_drawn_as_numpy_draws_rows(max_samples, draws):
    forest = small(RandomForestRegressor, max_samples=max_samples).fit(X, NUMBERS, groups=MIXED)
    for tree, found in zip(forest, counts(forest), strict=True):
        drawn = np.random.RandomState(tree.random_state).randint(0, 30, draws)
        assert_array_equal(found, np.bincount(drawn, minlength=30)[MIXED])


@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
def test_with_groups_weights_multiply_the_counts(cls):
    X, y = problem(cls())
    weights = np.arange(120) % 7 / 4 * (MIXED != 3)
    forest = small(cls, max_features=2, max_depth=3).fit(X, y, weights, MIXED)
    assert not counts(forest)[:, MIXED == 3].any()
    assert (counts(forest).sum(axis=1) == 29 * 4).all()
    for member, drawn in zip(forest, counts(forest), strict=True):
        again = clone(member).fit(X, y, sample_weight=drawn * weights)
        assert_allclose(output(again, X), output(member, X))


@pytest.mark.parametrize("groups", [None, MIXED])
def test_balancing_each_sample_evens_out_weighted_classes(groups):
    forest = small(RandomForestClassifier, class_weight="balanced_subsample")
    for tree in forest.fit(X, LABELS > 0, np.where(LABELS > 0, 5, 1), groups):
        assert_allclose(tree.tree_.value[0, 0], [0.5, 0.5])


@pytest.mark.parametrize(
    "spell",
    [
        lambda codes: -1.5 * codes,
        lambda codes: [f"site {code}" for code in codes],
        lambda codes: pd.Series(codes.astype(str), dtype="category"),
        lambda codes: pd.DataFrame({"day": codes.astype("datetime64[D]")}),
    ],
)
def test_the_names_of_groups_do_not_matter(spell):
    first, second = (
        small(RandomForestRegressor).fit(X, NUMBERS, groups=groups)
        for groups in (MIXED, spell(MIXED))
    )
    assert_array_equal(first.predict(X), second.predict(X))


@pytest.mark.parametrize(
    ("parameters", "fit", "expected"),
    [
        ({"sampling": "stratified"}, {}, [90, 24, 6]),
        ({"sampling": "stratified", "max_samples": 0.1}, {}, [9, 2, 1]),
        ({"sampling": "stratified", "max_samples": 4}, {}, [3, 1, 1]),
        ({"sampling": "stratified", "class_weight": "balanced"}, {}, [40, 40, 40]),
        ({"sampling": "stratified"}, {"groups": PURE}, [90, 24, 6]),
        ({"sampling": "balanced"}, {}, [6, 6, 6]),
        ({"sampling": "balanced", "max_samples": 2.0}, {}, [12, 12, 12]),
        ({"sampling": "balanced", "max_samples": 31}, {}, [10, 10, 10]),
        ({"sampling": "balanced"}, {"sample_weight": LABELS != 2}, [24, 24, 0]),
        ({"sampling": "balanced"}, {"sample_weight": np.arange(120) % 2}, [3, 3, 3]),
        ({"sampling": "balanced"}, {"groups": PURE}, [6, 6, 6]),
    ],
)
def test_each_class_gets_its_number_of_draws(parameters, fit, expected):
    forest = small(RandomForestClassifier, **parameters).fit(X, LABELS, **fit)
    drawn = counts(pickle.loads(pickle.dumps(forest)))
    assert_array_equal(drawn @ np.eye(3)[LABELS], [expected] * 8)
    assert not drawn[:, fit.get("sample_weight", np.ones(120)) == 0].any()
    assert_allclose(forest[0].tree_.value[0, 0], np.divide(expected, sum(expected)))


def test_a_mixed_group_is_drawn_with_its_rarest_class():
    forest = small(RandomForestClassifier, sampling="stratified").fit(X, LABELS, groups=MIXED)
    assert (counts(forest)[:, LABELS == 2].sum(axis=1) == 6).all()


def test_rows_are_drawn_by_weight_within_a_stratum():
    bootstrap = Bootstrap(4, [4000, 1000], [1, 1, 3, 9], strata=[0, 1, 0, 1])
    assert_allclose(np.bincount(bootstrap.rows(0)), [1000, 100, 3000, 900], atol=80)


@pytest.mark.parametrize("groups", [None, PURE])
@pytest.mark.parametrize("sampling", ["uniform", "stratified", "balanced"])
def test_oob_predictions_come_from_the_trees_that_left_the_row_out(sampling, groups):
    forest = small(ExtraTreesClassifier, n_estimators=40, bootstrap=True, sampling=sampling)
    forest.set_params(oob_score="roc_auc_ovr").fit(X, LABELS, groups=groups)
    absent = (counts(forest) == 0)[..., None]
    expected = (np.array([tree.predict_proba(X) for tree in forest]) * absent).sum(0)
    assert_allclose(forest.oob_decision_function_, expected / absent.sum(0))
    assert_array_equal(forest._forest.bootstrap.absences(forest._forest.seeds), absent.sum(0)[:, 0])
    score = roc_auc_score(LABELS, forest.oob_decision_function_, multi_class="ovr")
    assert forest.oob_score_ == score
    forest.set_params(oob_score=get_scorer("roc_auc_ovr")).fit(X, LABELS, groups=groups)
    assert forest.oob_score_ == score


@pytest.mark.parametrize(
    ("parameters", "fit", "cause"),
    [
        ({"bootstrap": False}, {"groups": PURE}, "bootstrap=False.*groups"),
        ({"bootstrap": False, "sampling": "balanced"}, {}, "bootstrap=False.*balanced"),
        ({"sampling": "balanced", "class_weight": {0: 2}}, {}, "class_weight"),
        ({"sampling": "balanced"}, {"groups": MIXED}, "several classes"),
        ({"sampling": "stratified"}, {"y": np.c_[LABELS, LABELS]}, "one output"),
        ({}, {"groups": PURE[1:]}, "each of 120 rows"),
        ({}, {"groups": np.zeros(120)}, "single group"),
        ({}, {"groups": np.r_[np.nan, PURE[1:]]}, "missing"),
        ({}, {"groups": np.ma.masked_equal(PURE, 3)}, "missing"),
        ({}, {"groups": ["a", np.nan] * 60}, "missing"),
        ({}, {"groups": pd.array(["a", None] * 60, dtype="string")}, "missing"),
    ],
)
def test_what_has_no_sound_meaning_is_refused(parameters, fit, cause):
    with pytest.raises(ValueError, match=cause):
        small(RandomForestClassifier, **parameters).fit(X, **{"y": LABELS, **fit})


@pytest.mark.parametrize(
    "arguments",
    [
        {"groups": [0, 2, 2]},
        {"groups": [0, 1]},
        {"groups": [0, 1, 2**31]},
        {"strata": [0, 1, 1]},
        {"strata": [0, 0], "draws": [1]},
        {"strata": [0, 0, 0], "draws": [1, 1]},
    ],
)
def test_the_core_checks_groups_and_strata(arguments):
    with pytest.raises(ValueError, match=r"group|strat"):
        Bootstrap(3, **arguments)


@pytest.mark.parametrize("requested", [False, True])
def test_routed_groups_reach_the_forest_only_on_request(requested):
    with sklearn.config_context(enable_metadata_routing=True):
        forest = small(RandomForestRegressor)
        if requested:
            forest.set_fit_request(groups=True)
        result = cross_validate(
            forest, X, NUMBERS, cv=GroupKFold(2), params={"groups": PURE}, return_estimator=True
        )
    rows = result["estimator"][0].estimators_samples_[0]
    assert (np.diff(rows.reshape(-1, 3)) == 1).all() == requested


def test_an_export_does_not_claim_other_bags():
    forest = small(RandomForestClassifier, sampling="balanced").fit(X, LABELS)
    assert_allclose(forest.to_sklearn().predict_proba(X), forest.predict_proba(X))
    assert not hasattr(forest.to_sklearn(), "estimators_samples_")


def test_balanced_sampling_finds_rare_tumours_and_knows_how_many(datasets):
    X, y = datasets("mammography")
    X, X_new, y, y_new = train_test_split(X, y == y.max(), test_size=0.5, random_state=0)
    plain = RandomForestClassifier(random_state=0).fit(X, y)
    balanced = clone(plain).set_params(sampling="balanced", oob_score="recall").fit(X, y)
    recall = recall_score(y_new, balanced.predict(X_new))
    assert recall > recall_score(y_new, plain.predict(X_new)) + 0.2
    # Two standard errors of the difference, with 130 positives on each side.
    assert balanced.oob_score_ == pytest.approx(recall, abs=0.09)
