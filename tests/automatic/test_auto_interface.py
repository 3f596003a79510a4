"""The automatic forest with scikit-learn, with any input, and with the rest of the package."""

import copy
import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from threadpoolctl import threadpool_limits

import quickwood
from estimators import kinds_of_table, output, problem, stays, table
from quickwood import AutoForestClassifier, AutoForestRegressor
from quickwood._explain import blends

CLASSES = [AutoForestRegressor, AutoForestClassifier]
TABLES, NUMBERS = kinds_of_table()
TARGETS = {"numbers": NUMBERS, "two": NUMBERS > 1, "three": np.digitize(NUMBERS, [0, 2])}
every_class = pytest.mark.parametrize("cls", CLASSES)
every_target = pytest.mark.parametrize("target", TARGETS)


def unfitted(target, **parameters):
    return CLASSES[target != "numbers"](10, random_state=0, **parameters)


@cache
def fitted(kind, target):
    return unfitted(target).fit(TABLES[kind], TARGETS[target])


def expected_failures(_):
    reason = "a bootstrap of weighted rows is not a bootstrap of repeated rows"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason)


@parametrize_with_checks(
    [cls(10, random_state=0) for cls in CLASSES], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_class
def test_names_are_checked_and_documented(cls):
    check_dataframe_column_names_consistency(cls.__name__, model := cls(10))
    learned = {name for name in dir(model.fit(*problem(model))) if re.fullmatch("[a-z].*_", name)}
    assert learned | model.get_params().keys() <= set(re.findall(r"(?m)^(\w+) : ", cls.__doc__))


@every_target
def test_the_same_bits_on_any_threads_and_in_any_batch(target):
    X, y = table(1500, 20)
    y = {"numbers": y, "two": y > 1, "three": np.digitize(y, [0, 2])}[target]
    with threadpool_limits(1):
        expected = output(unfitted(target).fit(X, y), X)
    with threadpool_limits(3):
        model = unfitted(target, n_jobs=3).fit(X, y)
        assert_array_equal(output(model, X), expected)
    assert_array_equal([output(model, X[[row]])[0] for row in range(20)], expected[:20])


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.float32),
        scipy.sparse.csr_array,
        scipy.sparse.csc_matrix,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Int64"),
        pl.DataFrame,
    ],
)
def test_any_form_of_a_table_gives_the_same_model(form):
    X = np.round(5 * TABLES["array"]).astype(float)
    expected = unfitted("numbers").fit(X, NUMBERS).predict(2 * X)
    assert_array_equal(unfitted("numbers").fit(form(X), NUMBERS).predict(form(2 * X)), expected)


@given(
    seed=st.integers(0, 2**31),
    n_rows=st.integers(4, 40),
    n_values=st.sampled_from([1, 2, 5, 1000]),
    n_labels=st.integers(1, 4),
    unit=st.sampled_from([1e-30, 1, 1e30]),
    cls=st.sampled_from(CLASSES),
    weighted=st.booleans(),
    grouped=st.booleans(),
)
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
def test_any_small_table(seed, n_rows, n_values, n_labels, unit, cls, weighted, grouped):
    rng = np.random.default_rng(seed)
    X, new = unit * rng.choice([*range(n_values), np.nan], (2, n_rows, 3))
    y = rng.integers(n_labels, size=n_rows)
    weights = 10.0 ** rng.integers(-9, 9, n_rows) if weighted else None
    groups = np.arange(n_rows) % 2 if grouped else np.arange(n_rows)
    try:
        model = cls(30, random_state=seed).fit(X, y, weights, groups)
    except ValueError as error:
        assert grouped and "copies" in str(error)
        return
    found = output(model, 3 * new)
    if is_classifier(model):
        assert_allclose(found.sum(axis=1), 1)
    else:
        assert np.abs(found - y.mean()).max() <= 20 * np.ptp(y) + 1e-12


@every_target
@pytest.mark.parametrize("kind", TABLES)
def test_files_and_pickles(kind, target, tmp_path):
    model, X = fitted(kind, target), TABLES[kind]
    quickwood.save(model, tmp_path / "model.qw")
    for other in quickwood.load(tmp_path / "model.qw"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(output(other, X), output(model, X))
        assert other.summary().equals(model.summary()) and other.oob_score_ == model.oob_score_
        assert_array_equal(*(quickwood.shap_values(m, X[:3]).values for m in (other, model)))


@pytest.mark.parametrize(
    "damage",
    [
        lambda blend: blend.update(weights=blend["weights"][1:]),
        lambda blend: blend.update(weights=[np.nan] * len(blend["weights"])),
        lambda blend: blend.update(link=None),
        lambda blend: blend.update(limits=np.array([0, np.nan])),
        lambda blend: blend.update(link=[1, 0, 1]),
        lambda blend: blend["additive"].update(columns=blend["additive"]["columns"] + 9),
        lambda blend: blend["additive"].update(knots=blend["additive"]["knots"][::-1]),
        lambda blend: blend["additive"].update(constant=np.zeros(2)),
        lambda blend: blend["forests"].__setitem__(
            0, fitted("sparse", "two").__getstate__()["_blend"]["forests"][0]
        ),
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = copy.deepcopy(fitted("array", "two").__getstate__())
    damage(state["_blend"])
    with pytest.raises(ValueError, match="invalid"):
        AutoForestClassifier().__setstate__(state)


@every_target
@pytest.mark.parametrize("kind", ["nan", "frame"])
def test_shap_values_add_up(kind, target):
    model, X = fitted(kind, target), TABLES[kind][:20]
    X = 3 * X if kind == "nan" else X
    shap = quickwood.shap_values(model, X, interactions=True, verbose=1)
    total = shap.base_values + shap.values.sum(axis=1)
    if is_classifier(model):
        assert shap.explains == "uncalibrated score"
        assert_allclose(total.sum(axis=1), 1)
        total = model._blend.link.apply(total)
    assert_allclose(total, output(model, X), atol=1e-12)
    assert_allclose(shap.interaction_values.sum(axis=2), shap.values, atol=1e-12)


def test_shap_values_of_a_line_are_its_centred_terms():
    X = np.random.default_rng(0).uniform(5, 9, (500, 3))
    shap = quickwood.shap_values(unfitted("numbers").fit(X, X @ [1, 0, -3]), X)
    assert_allclose(shap.values, (X - X.mean(axis=0)) * [1, 0, -3], atol=0.02)


@every_target
@pytest.mark.parametrize("features", ["a", "b", ["b", "c"]], ids=str)
def test_partial_dependence_is_that_of_overwriting_columns(features, target, monkeypatch):
    monkeypatch.setattr(blends, "_PART_CELLS", 200)
    model, X = fitted("frame", target), TABLES["frame"][:30]
    grid = [-9, 0, np.nan, 4] if features == "a" else 3
    found = quickwood.partial_dependence(model, X, features, grid, individual=True, verbose=1)
    assert found.explains == ("prediction" if target == "numbers" else "probability")
    grids = found.grid if isinstance(features, list) else [found.grid]
    for place in np.ndindex(*map(len, grids)):
        cells = {name: values[at] for name, values, at in zip(features, grids, place, strict=True)}
        assert_allclose(found.individual[:, *place], output(model, X.assign(**cells)), atol=1e-12)
    average = quickwood.partial_dependence(model, X, features, grid).average
    assert_allclose(average, found.average, atol=1e-12)


def test_the_limits_hold_in_files_and_explanations():
    X, y = stays()
    model, wrong = unfitted("numbers").fit(X, y), np.c_[X[:20, 0], np.full(20, 500.0)]
    expected = model.predict(wrong)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(wrong), expected)
    shap = quickwood.shap_values(model, wrong, interactions=True)
    assert_allclose(shap.base_values + shap.interaction_values.sum(axis=(1, 2)), expected)
    assert_allclose(quickwood.partial_dependence(model, X[:20], 1, [500]).average, expected.mean())


X, Y = TABLES["array"], NUMBERS
REFUSALS = {
    "export_text": (quickwood.export_text, "weighted blend"),
    "plot_tree": (quickwood.plot_tree, "weighted blend"),
    "proximity": (lambda model: quickwood.proximity(model, X), "weighted blend"),
    "oob_curve": (lambda model: quickwood.oob_curve(model, X, Y), "weighted blend"),
    "oob_importance": (lambda model: quickwood.oob_importance(model, X, Y), "weighted blend"),
    "merge": (lambda model: quickwood.merge([model, model]), "weighted blend"),
    "GridSearchOOB": (lambda model: quickwood.GridSearchOOB(model).fit(X, Y), "weighted blend"),
    "from_sklearn": (quickwood.from_sklearn, "Expected a scikit-learn forest"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_needs_one_forest_says_so(name):
    call, reason = REFUSALS[name]
    with pytest.raises(TypeError, match=reason):
        call(fitted("array", "numbers"))


def test_impurity_importances_point_elsewhere():
    with pytest.raises(AttributeError, match="shap_values"):
        _ = fitted("array", "numbers").feature_importances_


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X, np.c_[Y, Y]), "one output"),
        ((X, Y, np.arange(200) == 0), "two rows or groups"),
        ((X, Y, None, np.zeros(200)), "single group"),
        ((np.where(X > 2, np.inf, X), Y), "infinity"),
    ],
)
def test_a_refused_fit_changes_nothing(arguments, cause):
    model = copy.copy(fitted("frame", "numbers"))
    before = dict(vars(model))
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    with pytest.raises(NotFittedError):
        clone(model).summary()


def test_a_model_without_forests_still_checks_its_rows():
    model = unfitted("numbers").fit(X, np.full(200, 7.0))
    assert model._blend.forests == [] and (model.predict(X) == 7).all()
    for call in model.predict, lambda rows: quickwood.shap_values(model, rows):
        with pytest.raises(ValueError, match="infinity"):
            call(np.full((1, 4), np.inf))


def test_one_bar_counts_all_the_trees(capsys):
    unfitted("numbers", verbose=1).fit(X, Y)
    assert "50/50" in capsys.readouterr().err
