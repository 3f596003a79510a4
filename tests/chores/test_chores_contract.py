"""What the isolation forest, the imputer and the selector owe their users as estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import quickwood
from estimators import table
from frames import messy_table
from quickwood import ForestImputer, ForestSelector, IsolationForest, RandomForestRegressor

FOREST = RandomForestRegressor(8, max_features="sqrt")
MODELS = [
    IsolationForest(n_estimators=8, contamination=0.1, random_state=0),
    ForestImputer(4, max_iter=2, random_state=0),
    ForestSelector(FOREST, n_rounds=3, alpha=0.25, random_state=0),
]
DRAWING = ForestImputer(4, max_iter=2, n_donors=3, random_state=0)
every_model = pytest.mark.parametrize("model", [*MODELS, DRAWING], ids=lambda m: type(m).__name__)
pytestmark = pytest.mark.filterwarnings("ignore:No features were selected")


def expected_failures(model):
    """The checks that scikit-learn's own forests fail too, if they draw rows."""
    reason = "a sample of weighted rows is not a sample of repeated rows"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return {} if isinstance(model, ForestImputer) else dict.fromkeys(names, reason)


@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_model
def test_column_names_are_checked(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


def results(model, X):
    """All that a fitted model says of X, as a frame."""
    if isinstance(model, IsolationForest):
        return pd.DataFrame({"margin": model.decision_function(X)})
    figures = model.oob_errors_ if isinstance(model, ForestImputer) else model.importances_
    return model.transform(X).assign(figures=figures.tobytes().hex())


@every_model
def test_threads_do_not_change_a_bit(model):
    X, y = messy_table(2500)
    one, several = (results(clone(model).set_params(n_jobs=n).fit(X, y), X) for n in (1, 3))
    pd.testing.assert_frame_equal(one, several, check_exact=True)
    assert not one.equals(results(clone(model).set_params(random_state=1).fit(X, y), X))


@every_model
def test_files_and_pickles_keep_the_model(model, tmp_path):
    X, y = messy_table()
    model = clone(model).fit(X, y, np.arange(len(X)) % 3)
    quickwood.save(model, tmp_path / "model.qw")
    for copy in quickwood.load(tmp_path / "model.qw"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(results(copy, X), results(model, X), check_exact=True)
        assert repr(copy) == repr(model)


@every_model
def test_a_fit_that_fails_changes_nothing(model, tmp_path):
    (X, y), model = table(), clone(model)
    broken = np.where(X > 2, np.inf, X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(broken, y)
    with pytest.raises(NotFittedError):
        quickwood.save(model, tmp_path / "model.qw")
    before = dict(vars(model.fit(X[:, :3], y)))
    with pytest.raises(ValueError, match="infinity"):
        model.fit(broken, y)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@every_model
def test_progress_is_shown_on_request(model, capsys):
    X, y = messy_table(60)
    clone(model).fit(X, y)
    assert capsys.readouterr().err == ""
    clone(model).set_params(verbose=1).fit(X, y)
    assert "100%" in capsys.readouterr().err


def test_a_pipeline_is_cross_validated_with_groups():
    X, y = table(300, 6)
    # The third column can stand in for the first, which has gaps.
    X[:, 2] = X[:, 0] + X[:, 2] / 10
    X[::4, 0] = np.nan
    frame, y = pd.DataFrame(X, columns=list("abcdef")), y - X[:, 1] ** 2
    selector = ForestSelector(RandomForestRegressor(20), n_rounds=9, alpha=0.1, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [step.set_fit_request(groups=True) for step in (clone(MODELS[1]), selector)]
        found = cross_validate(
            make_pipeline(*steps, LinearRegression()),
            frame,
            y,
            cv=GroupKFold(3),
            params={"groups": np.arange(300) // 2},
            return_estimator=True,
        )
    assert found["test_score"].min() > 0.9
    for pipeline in found["estimator"]:
        assert pipeline[:-1].get_feature_names_out().tolist() == ["a", "c"]


def test_a_search_tunes_an_isolation_forest_behind_an_imputer():
    X, _ = table(300)
    labels = np.where(np.arange(300) % 10 == 0, -1, 1)
    X[labels < 0] *= 4
    X[::7, 0] = np.nan
    grid = {"isolationforest__max_samples": [2, 64]}
    pipeline = make_pipeline(MODELS[1], IsolationForest(n_estimators=20, random_state=0))
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2).fit(X, labels)
    assert search.best_params_ == {"isolationforest__max_samples": 64}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("model", MODELS[1:])
def test_transformers_can_be_set_to_return_frames(model):
    X, y = table()
    framed = clone(model).set_output(transform="pandas")
    found = framed.fit_transform(X, y)
    assert_array_equal(found.columns, framed.get_feature_names_out())
    assert_array_equal(found, clone(model).fit_transform(X, y))
