"""Out-of-bag importances against their definitions, and where the usual ones mislead."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_squared_error

from estimators import fitted, small, table
from quickwood import RandomForestClassifier, RandomForestRegressor, oob_importance
from reference.explain import confirmed_gains, donor_rises

METHODS = ["permutation", "impurity"]


def case(name):
    """A model, a table with NaN, and weights of which some are zero."""
    X, y = table(90)
    labels = np.digitize(y, [0, 2])
    cls, y = {
        "number": (RandomForestRegressor, y),
        "outputs": (RandomForestRegressor, np.c_[y, X[:, 2]]),
        "classes": (RandomForestClassifier, labels),
        "labels": (RandomForestClassifier, np.c_[X[:, 2] > 0, labels]),
    }[name]
    X[::5, 0] = np.nan
    weights = np.arange(len(X)) % 4 * 0.5
    model = small(cls, n_estimators=40, max_features=2, min_samples_leaf=3).fit(X, y, weights)
    return model, X, y, weights


def out_of_bag(model, X, y, weights):
    """Each tree's rows. A row's weight is shared out among the trees that leave it out."""
    absent = [np.setdiff1d(np.flatnonzero(weights), bag) for bag in model.estimators_samples_]
    weights = weights / np.bincount(np.concatenate(absent), minlength=len(X)).clip(1)
    for member, rows in zip(model, absent, strict=True):
        yield member.tree_, X[rows], y.reshape(len(X), -1)[rows], weights[rows]


@pytest.mark.parametrize("name", ["number", "outputs", "classes", "labels"])
def test_impurity_importance_is_its_definition(name):
    model, X, y, weights = case(name)
    parts = list(out_of_bag(model, X, y, weights))
    gains = np.array([confirmed_gains(*part) for part in parts])
    shares = [part[-1].sum() for part in parts]
    result = oob_importance(model, X, y, "impurity")
    assert_allclose(result.importances_mean, np.average(gains, 0, shares), atol=1e-12)
    variances = np.cov(np.c_[gains, gains[:, [1, 3]].sum(axis=1)].T, aweights=shares, ddof=0)
    *alone, together = np.sqrt(variances.diagonal())
    assert_allclose(result.importances_std, alone, atol=1e-12)
    grouped = oob_importance(model, X, y, "impurity", [[3, 1]])
    assert_allclose(grouped.importances_std[1], together, atol=1e-12)


@pytest.mark.parametrize("name", ["number", "outputs", "classes", "labels"])
def test_permutation_importance_is_a_draw_from_all_permutations(name):
    model, X, y, _ = case(name)
    model, weights = model.fit(X, y), np.ones(len(X))
    groups = [[0], [1, 2], [3]]
    result = oob_importance(model, X, y, feature_groups=groups)
    for columns, found in zip(groups, result.importances_mean, strict=True):
        mean = variance = 0
        for tree, rows, truth, _ in out_of_bag(model, X, y, weights):
            terms = donor_rises(tree, rows, truth, columns) / len(rows)
            # Hoeffding's mean and variance of a sum over a random permutation.
            centred = terms - terms.mean(axis=0) - terms.mean(axis=1)[:, None] + terms.mean()
            mean += terms.mean(axis=1).sum() / len(model)
            variance += (centred**2).sum() / (len(rows) - 1) / len(model) ** 2
        assert abs(found - mean) < 4 * np.sqrt(variance)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cls", [RandomForestRegressor, RandomForestClassifier])
def test_noise_scores_about_zero_beside_a_weak_feature(cls, method):
    rng, n = np.random.default_rng(0), 6000
    X = pd.DataFrame({"weak": rng.integers(0, 2, n), "noise": rng.normal(size=n)})
    X["levels"] = pd.Categorical(rng.integers(0, 300, n))
    y = (rng.random(n) < 0.35 + 0.3 * X["weak"]).astype(int)
    model = small(cls, n_estimators=50).fit(X, y)
    assert model.feature_importances_.argmin() == 0
    weak, *noise = oob_importance(model, X, y, method).importances_mean
    assert np.abs(noise).max() < 0.25 * weak


def test_a_noise_category_of_rare_levels_earns_nothing():
    found = []
    for seed in range(20):
        rng, n = np.random.default_rng(seed), 4000
        X, y = np.c_[rng.integers(0, 600, n), rng.normal(size=n)], rng.normal(size=n)
        model = small(RandomForestRegressor, n_estimators=20, categorical_features=[0]).fit(X, y)
        found.append(oob_importance(model, X, y, "impurity").importances_mean[0])
    assert abs(np.mean(found)) < 0.005


def test_all_views_of_a_category_are_shuffled_together():
    rng, n = np.random.default_rng(0), 3000
    codes, effects = rng.integers(0, 20, n), rng.normal(size=20)
    X = pd.DataFrame({"noise": rng.normal(size=n), "town": [f"t{code}" for code in codes]})
    y = effects[codes]
    model = small(RandomForestRegressor, n_estimators=20).fit(X, y)
    shuffled, gained = (oob_importance(model, X, y, method) for method in METHODS)
    assert shuffled.feature_names == ["noise", "town"]
    assert_allclose(shuffled.importances_mean, [0, 2 * y.var()], atol=0.05 * y.var())
    assert_allclose(gained.importances_mean, [0, y.var()], atol=0.05 * y.var())


@pytest.mark.parametrize("method", METHODS)
def test_with_groups_a_feature_that_only_names_the_group_scores_nothing(method):
    rng, groups = np.random.default_rng(0), np.arange(300).repeat(10)
    X = np.c_[rng.choice([-1, 1], 3000), rng.normal(size=300)[groups]]
    y = X[:, 0] + rng.normal(size=300)[groups]
    model = small(RandomForestRegressor, n_estimators=20)
    real, name = oob_importance(model.fit(X, y), X, y, method).importances_mean
    assert name > 0.4 * real
    real, name = oob_importance(model.fit(X, y, groups=groups), X, y, method).importances_mean
    assert abs(name) < 0.2 * real


def test_income_leads_on_california(datasets):
    X, y = datasets("california")
    model = small(RandomForestRegressor).fit(X, y)
    assert oob_importance(model, X, y, "impurity").to_frame().index[0] == "MedInc"


def test_copies_of_a_feature_count_in_full_only_as_a_group():
    X, y = table(1000)
    X = pd.DataFrame(np.c_[X[:, :2], X[:, 0]], columns=["a", "b", "copy"])
    model = small(RandomForestRegressor, n_estimators=20).fit(X, y)
    apart = oob_importance(model, X, y)
    together = oob_importance(model, X, y, feature_groups={"both": ["copy", "a"]})
    assert together.feature_names == ["both", "b"]
    # Shuffling x in y = 2 x adds twice the variance of 2 x.
    assert together.importances_mean[0] == pytest.approx(8 * X["a"].var(), rel=0.1)
    assert apart.importances_mean[[0, 2]].max() < 0.75 * together.importances_mean[0]
    assert oob_importance(model, X, y, feature_groups=[[0, -1]]).feature_names == ["a + copy", "b"]


@pytest.mark.parametrize("method", METHODS)
def test_threads_sparseness_and_offsets_change_nothing(method):
    X, y = table(600, 12)
    X[X < 0], X[::9, 1] = 0, np.nan
    y = y.round(1) * 10 // 1
    model = small(RandomForestRegressor, n_jobs=1).fit(X, y)
    expected = oob_importance(model, X, y, method).importances_mean
    model.set_params(n_jobs=3)
    assert_array_equal(oob_importance(model, X, y, method).importances_mean, expected)
    sparse = scipy.sparse.csr_array(X)
    assert_allclose(
        oob_importance(model.fit(sparse, y), sparse, y, method).importances_mean, expected
    )
    far = oob_importance(model.fit(X, y + 2**30), X, y + 2**30, method).importances_mean
    assert_allclose(far, expected, atol=0.02 * expected.max())


@pytest.mark.parametrize("unit", [2.0**-400, 2.0**400])
@pytest.mark.parametrize("method", METHODS)
def test_importances_follow_the_targets_unit(method, unit):
    X, y = table()
    plain, scaled = (
        oob_importance(small(RandomForestRegressor).fit(X, z), X, z, method) for z in (y, unit * y)
    )
    assert_allclose(scaled.to_frame() / unit**2, plain.to_frame())


@pytest.mark.parametrize("method", METHODS)
def test_features_that_no_tree_tests_score_zero(method):
    X, y = table()
    X[:, 2] = 1
    result = oob_importance(small(RandomForestRegressor).fit(X, y), X, y, method)
    assert result.importances_mean[2] == result.importances_std[2] == 0
    flat = oob_importance(small(RandomForestRegressor).fit(X, 0 * y), X, 0 * y, method)
    assert not flat.importances_mean.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "gini"}, "method must be one of"),
        ({"feature_groups": [[0, 1], [1]]}, "'x1' twice"),
        ({"feature_groups": [["age"]]}, "'age', which is not"),
        ({"feature_groups": [[4]]}, "4, which is not"),
        ({"feature_groups": [[True, False]]}, "True, which is not"),
        ({"feature_groups": ["x0", "x1"]}, "list of columns"),
        ({"feature_groups": {"none": []}}, "list of columns"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        oob_importance(*fitted(RandomForestRegressor), **arguments)


def test_there_must_be_out_of_bag_rows_of_the_same_table():
    model, X, y = fitted(RandomForestRegressor)
    with pytest.raises(ValueError, match="not the table"):
        oob_importance(model, X[::-1], y[::-1])
    with pytest.raises(ValueError, match="bootstrap=False"):
        oob_importance(*fitted(RandomForestRegressor, bootstrap=False))
    with pytest.raises(ValueError, match="No row is ever out of bag"):
        oob_importance(model.fit(X[:1], y[:1]), X[:1], y[:1])


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("leaf", [25, 50])
def test_features_of_a_rare_class_lead_though_no_vote_changes(leaf, voting):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 12))
    y = rng.random(4000) < 1 / (1 + np.exp(3.7 - X[:, 0] - X[:, 1]))
    model = small(RandomForestClassifier, n_estimators=30, min_samples_leaf=leaf, voting=voting)
    found = oob_importance(model.fit(X, y), X, y).importances_mean
    assert found[:2].min() > 3 * found[2:].max()


@pytest.mark.parametrize(
    "options", [{}, {"method": "impurity"}, {"scoring": "neg_mean_squared_error"}]
)
@pytest.mark.parametrize("by_weight", [False, True])
def test_rows_that_are_seldom_out_of_bag_count_in_full(by_weight, options):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    high = X[:, 0] > 1.5
    y, weights = 10 * high + X[:, 1], np.where(high, 3, 1)
    variances = np.cov([10 * high, X[:, 1]], aweights=weights).diagonal()
    if not by_weight:
        X, y, weights = X.repeat(weights, 0), y.repeat(weights), None
    model = small(RandomForestRegressor, n_estimators=80, max_features=None).fit(X, y, weights)
    # A shuffle costs twice the variance that a feature explains.
    expected = variances * (1 if "method" in options else 2)
    assert_allclose(oob_importance(model, X, y, **options).importances_mean, expected, rtol=0.15)


def test_a_weighted_model_of_format_1_keeps_its_importances():
    model, X, y, weights = case("number")
    state = model.__getstate__()
    del state["_bags"]["even_out"]
    model.__setstate__(state | {"_format": 1})
    absent = (np.setdiff1d(np.flatnonzero(weights), bag) for bag in model.estimators_samples_)
    gains = [
        confirmed_gains(member.tree_, X[rows], y[rows, None], weights[rows])
        for member, rows in zip(model, absent, strict=True)
    ]
    found = oob_importance(model, X, y, "impurity").importances_mean
    assert_allclose(found, np.mean(gains, axis=0), atol=1e-12)


def brier(y, y_proba, sample_weight):
    return np.average(((np.eye(3)[y] - y_proba) ** 2).sum(axis=1), weights=sample_weight)


@pytest.mark.parametrize(
    ("name", "scoring"),
    [
        ("number", "neg_mean_squared_error"),
        ("outputs", mean_squared_error),
        ("classes", lambda y, p, sample_weight=None: brier(y, p, sample_weight)),
    ],
)
def test_a_scoring_sees_the_shuffles_of_the_default(name, scoring):
    model, X, y, _ = case(name)
    default, scored = (
        oob_importance(model, X, y, "permutation", [[1, 2]], scoring=s) for s in (None, scoring)
    )
    assert_allclose(scored.importances_mean, default.importances_mean, atol=1e-12)
    assert_allclose(scored.importances_std, default.importances_std, atol=1e-12)


def test_a_scoring_skips_trees_whose_rows_lack_a_class():
    X, _ = table(200)
    y = X[:, 0] >= np.sort(X[:, 0])[-4]
    model = small(RandomForestClassifier, n_estimators=30, max_features=None).fit(X, y)
    found = oob_importance(model, X, y, scoring="neg_log_loss")
    assert 15 < found.n_trees < 30
    assert found.importances_mean.argmax() == 0
    assert oob_importance(model, X, y, scoring="accuracy").n_trees == 30
    with pytest.raises(ValueError, match="scoring is for"):
        oob_importance(model, X, y, "impurity", scoring="accuracy")
