"""The estimators as scikit-learn sees them: its checks, signatures, tags and routing."""

import dataclasses
import inspect
import re

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.model_selection import cross_validate
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import quickwood
from estimators import ALL, PREDICTORS, fitted, problem, small, table, twin
from quickwood import RandomForestClassifier, RandomForestRegressor


def expected_failures(model):
    """The two checks that scikit-learn's own bootstrapped forests fail too."""
    reason = "a bootstrap of weighted rows is not a bootstrap of repeated rows"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if getattr(model, "bootstrap", False) else {}


@parametrize_with_checks([small(cls) for cls in ALL], expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", ALL)
def test_column_names_are_checked(cls):
    check_dataframe_column_names_consistency(cls.__name__, small(cls))


@pytest.mark.parametrize("cls", ALL)
def test_takes_scikit_learns_parameters_with_their_defaults(cls):
    ours, theirs = (inspect.signature(each).parameters for each in (cls, twin(cls)))
    for name in theirs.keys() - {"categorical_features"}:
        assert (ours[name].default, ours[name].kind) == (theirs[name].default, theirs[name].kind)
    assert cls._rules.keys() == ours.keys()


@pytest.mark.parametrize("cls", ALL)
def test_an_estimator_is_no_dataclass_and_holds_all_its_parameters(cls):
    # Dask and others take a dataclass apart and build it again, which would lose the fit.
    assert not dataclasses.is_dataclass(cls)
    assert vars(cls()) == cls().get_params()


@pytest.mark.parametrize("cls", ALL)
def test_has_scikit_learns_attributes_and_tags(cls):
    ours, theirs = fitted(cls)[0], fitted(twin(cls))[0]
    names = {name for name in dir(theirs) if not name.startswith("_")}
    assert {name for name in names if not hasattr(ours, name)} <= {
        "categorical_features",
        "class_weight",  # Regressors have it, and ignore it.
        "is_categorical_",
    }
    assert isinstance(ours, twin(cls))
    expected = get_tags(theirs)
    expected.input_tags.sparse = True  # scikit-learn 1.6.0 forgot to say so.
    assert get_tags(ours) == expected


@pytest.mark.parametrize("cls", ALL)
def test_nothing_public_is_inherited_from_scikit_learns_trees_or_forests(cls):
    general = {
        base
        for mixin in (BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin)
        for base in mixin.__mro__
    }
    # "param" is a loop variable that scikit-learn leaves behind in a class body.
    for name in set(dir(cls)) - {"param"}:
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if not name.startswith("_") or name in ("__len__", "__iter__", "__getitem__", "__init__"):
            assert owner in general or owner.__module__.startswith("quickwood"), name


@pytest.mark.parametrize("cls", ALL)
def test_every_parameter_and_fitted_attribute_is_documented(cls):
    model = fitted(cls)[0]
    learned = {name for name in dir(model) if re.fullmatch("[a-z].*_", name)}
    assert learned | model.get_params().keys() <= set(re.findall(r"(?m)^(\w+) : ", cls.__doc__))


def test_the_package_lists_its_names():
    assert {cls.__name__ for cls in ALL} <= set(quickwood.__all__) <= set(dir(quickwood))
    assert all(hasattr(quickwood, name) for name in quickwood.__all__)
    assert not hasattr(quickwood, "RandomJungle")


@pytest.mark.parametrize("cls", PREDICTORS)
def test_sample_weight_is_routed(cls):
    X, y = problem(cls())
    weights, split = np.arange(len(y)) % 3, (np.arange(80), np.arange(80, 120))
    with sklearn.config_context(enable_metadata_routing=True):
        model = small(cls).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        assert "check_input" not in str(model.get_metadata_routing())
        result = cross_validate(model, X, y, cv=[split], params={"sample_weight": weights})
    model.fit(X[:80], y[:80], sample_weight=weights[:80])
    assert result["test_score"] == [model.score(X[80:], y[80:], sample_weight=weights[80:])]


@pytest.mark.parametrize(
    "bad",
    [
        {"n_estimators": 0},
        {"n_estimators": 2.0},
        {"criterion": "squared_error"},
        {"criterion": object()},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.0},
        {"min_weight_fraction_leaf": 0.6},
        {"max_features": "auto"},
        {"max_features": 1.5},
        {"max_leaf_nodes": 1},
        {"min_impurity_decrease": -1},
        {"ccp_alpha": np.nan},
        {"monotonic_cst": 1},
        {"bootstrap": "yes"},
        {"max_samples": 0.0},
        {"oob_score": "acuracy"},
        {"n_jobs": 1.5},
        {"n_jobs": 10**30},
        {"random_state": -1},
        {"random_state": np.random.default_rng(0)},
        {"class_weight": "even"},
        {"voting": "loud"},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_parameter_is_named_by_scikit_learns_kind_of_error(bad):
    with pytest.raises(ValueError, match=f"'{next(iter(bad))}' parameter of Random") as caught:
        fitted(RandomForestClassifier, **bad)
    assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize(
    ("spelling", "count"),
    [("sqrt", 5), ("log2", 4), (None, 30), (1, 1), (1.0, 30), (1 / 3, 10), (0.01, 1), (99, 99)],
)
def test_max_features(spelling, count):
    forest = small(RandomForestRegressor, max_features=spelling).fit(*table(20, 30))
    assert forest[0].max_features_ == count


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"criterion": "friedman_mse"}, {}),
        ({"min_samples_leaf": 0.051}, {"min_samples_leaf": np.int8(7)}),
        ({"min_samples_split": np.float32(0.25)}, {"min_samples_split": 30}),
        ({"max_depth": 10**30, "max_features": 10**30}, {}),
    ],
)
def test_spellings_of_one_setting_give_one_model(first, second):
    (a, X, _), (b, _, _) = (fitted(RandomForestRegressor, **each) for each in (first, second))
    assert_array_equal(a.predict(X), b.predict(X))


def test_monotonic_constraints_hold_and_are_left_as_given():
    X, y = table()
    directions = np.array([1, 0, -1, 0], dtype=np.int8)
    forest = small(RandomForestClassifier, monotonic_cst=directions).fit(X, y > 1)
    assert_array_equal(directions, [1, 0, -1, 0])
    rise = forest.predict_proba(X + directions)[:, 1] - forest.predict_proba(X)[:, 1]
    assert rise.min() >= 0 < rise.max()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_samples": 0.01}, "low number"),
        ({"oob_score": True, "n_estimators": 2}, "OOB scores"),
        ({"class_weight": "balanced", "warm_start": True}, "not recommended"),
    ],
)
def test_warnings_point_at_the_callers_line(parameters, message):
    with pytest.warns(UserWarning, match=message) as caught:
        small(RandomForestClassifier, **parameters).fit(*problem(RandomForestClassifier()))
    assert {warning.filename for warning in caught} == {__file__}
