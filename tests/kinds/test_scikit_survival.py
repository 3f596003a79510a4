"""A user of scikit-survival changes one import."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import quickwood
from cohorts import cohort
from estimators import small

pytest.importorskip("sksurv", reason="it needs newer packages than the oldest that quickwood takes")
import sksurv.datasets
import sksurv.ensemble
import sksurv.metrics
import sksurv.preprocessing
import sksurv.tree

X, Y = cohort(400)
TWINS = [
    (quickwood.RandomSurvivalForest, sksurv.ensemble.RandomSurvivalForest),
    (quickwood.ExtraSurvivalTrees, sksurv.ensemble.ExtraSurvivalTrees),
    (quickwood.SurvivalTree, sksurv.tree.SurvivalTree),
]


@pytest.mark.parametrize(("ours", "theirs"), TWINS)
def test_the_same_parameters_and_methods(ours, theirs):
    found = inspect.signature(ours).parameters
    for name, parameter in inspect.signature(theirs).parameters.items():
        assert (found[name].default, found[name].kind) == (parameter.default, parameter.kind)
    assert [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)] == []
    for name in filter(re.compile("fit$|predict_|predict$|score|apply").match, dir(theirs)):
        found, expected = (
            inspect.signature(getattr(cls, name)).parameters for cls in (ours, theirs)
        )
        assert list(found)[: len(expected)] == list(expected)


@pytest.mark.parametrize(("ours", "theirs"), TWINS[::2])
@pytest.mark.parametrize("limits", [{"max_depth": 4}, {"max_leaf_nodes": 9}])
def test_the_same_trees_and_curves_where_no_cuts_tie(ours, theirs, limits):
    limits |= {"max_features": None, "min_samples_leaf": 12}
    found, expected = (small(cls, **limits).fit(X, Y) for cls in (ours, theirs))
    new = cohort(seed=9)[0]
    assert_array_equal(found.apply(new), expected.apply(new))
    assert_array_equal(found.unique_times_, expected.unique_times_)
    assert_array_equal(found.is_event_time_, expected.is_event_time_)
    assert_allclose(found.predict(new), expected.predict(new))
    for name in "predict_survival_function", "predict_cumulative_hazard_function":
        assert_allclose(
            getattr(found, name)(new, return_array=True),
            getattr(expected, name)(new, return_array=True),
            atol=1e-14,
        )
    assert found.score(X, Y) == pytest.approx(expected.score(X, Y), abs=1e-12)


@pytest.mark.parametrize(
    "wrapper", ["concordance_index_ipcw", "cumulative_dynamic_auc", "integrated_brier_score"]
)
def test_its_scorers_and_pipelines_work(wrapper):
    table, y = sksurv.datasets.load_gbsg2()
    times = {} if wrapper.endswith("ipcw") else {"times": np.linspace(400, 1500, 5)}
    wrap, scores = getattr(sksurv.metrics, f"as_{wrapper}_scorer"), []
    for cls in TWINS[0]:
        steps = make_pipeline(sksurv.preprocessing.OneHotEncoder(), small(cls, n_estimators=25))
        model = wrap(steps, **times or {"tau": 1500})
        leaves = {"estimator__randomsurvivalforest__min_samples_leaf": [20]}
        train = np.arange(len(y)) % 3 > 0
        train[y["time"].argmax()] = True
        scores.append(GridSearchCV(model, leaves, cv=[(train, ~train)]).fit(table, y).best_score_)
    assert scores[0] == pytest.approx(scores[1], rel=0.05)


def test_quickwood_does_not_import_it():
    code = "import sys, quickwood; quickwood.SurvivalTree; assert 'sksurv' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
