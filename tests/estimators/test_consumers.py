"""Other people's tools, run on our estimators."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel, SequentialFeatureSelector
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import export_graphviz, export_text, plot_tree

import quickwood
from estimators import ALL, FORESTS, PREDICTORS, fitted, output, problem, small, table
from quickwood import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.core import thread_count

NUMBERS = table(300)[0].astype(np.float64)
RAW = pd.DataFrame(
    {
        "x": NUMBERS[:, 0],
        "job": np.where(NUMBERS[:, 1] > 0, "pilot", "cook"),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(100 * NUMBERS[:, 2]), "D"),
        "noise": np.where(NUMBERS[:, 3] > -1, NUMBERS[:, 3], np.nan),
    }
)
PAY = NUMBERS[:, 0] + 2 * (NUMBERS[:, 1] > 0) + NUMBERS[:, 2]


def test_a_parallel_search_over_a_pipeline_shares_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pipeline = make_pipeline(StandardScaler(), small(RandomForestRegressor))
    scoring = {"r2": "r2", "threads": lambda model, X, y: thread_count(model[-1].n_jobs)}
    grid = {"randomforestregressor__max_depth": [1, None]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="r2", cv=2, n_jobs=2).fit(*table())
    assert search.best_estimator_[-1].max_depth is None
    assert search.cv_results_["mean_test_threads"].max() <= max(1, thread_count() // 2)


@pytest.mark.parametrize(
    "selector",
    [
        SelectFromModel(small(RandomForestRegressor), max_features=2, threshold=-np.inf),
        RFE(small(RandomForestRegressor), n_features_to_select=2),
    ],
)
def test_selectors_find_the_informative_features(selector):
    assert_array_equal(selector.fit(*table(300, 6)).get_support(indices=True), [0, 1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Since version 1.10")
def test_iterative_imputer():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    full = np.column_stack(table(400))
    holed = full.copy()
    holed[:40, -1] = np.nan
    filled = IterativeImputer(small(RandomForestRegressor), max_iter=2).fit_transform(holed)
    assert np.std(filled[:40, -1] - full[:40, -1]) < 0.5 * np.std(full[:, -1])


def test_calibration():
    forest = small(RandomForestClassifier)
    calibrated = CalibratedClassifierCV(forest, cv=3).fit(*problem(forest, 400))
    X, y = problem(forest, 1000, seed=1)
    assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)
    assert calibrated.score(X, y) >= forest.fit(*problem(forest, 400)).score(X, y) - 0.02


@pytest.mark.parametrize("cls", [RandomForestRegressor, DecisionTreeRegressor])
@pytest.mark.parametrize("method", ["auto", "recursion", "brute"])
def test_partial_dependence(cls, method):
    model, X, _ = fitted(cls)
    ours, theirs = (
        partial_dependence(each, X, [0], method=method, grid_resolution=5)["average"][0]
        for each in (model, model.to_sklearn())
    )
    assert_allclose(ours, theirs)
    assert ours[-1] - ours[0] > 3


def test_trees_can_be_drawn_and_printed():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    forest = fitted(RandomForestClassifier, max_depth=2)[0]
    for tree in fitted(DecisionTreeRegressor, max_depth=2)[0], forest[0]:
        root = plot_tree(tree, ax=figure.add_subplot(), filled=True)[0]
        assert root.get_text().startswith(f"x[{tree.tree_.feature[0]}] <=")
        assert export_text(tree) == export_text(tree.to_sklearn())
        assert export_graphviz(tree) == export_graphviz(tree.to_sklearn())


@pytest.mark.parametrize("cls", PREDICTORS)
def test_shap_values_add_up_to_the_prediction(cls):
    shap = pytest.importorskip("shap")
    model, X, _ = fitted(cls)
    explanation = shap.TreeExplainer(model)(X[:10])
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, output(model, X[:10]), atol=1e-9)


@pytest.mark.parametrize("cls", FORESTS)
def test_treelite(cls):
    treelite = pytest.importorskip("treelite")
    model, X, _ = fitted(cls)
    X[::5, 0] = np.nan
    predicted = treelite.gtil.predict(treelite.sklearn.import_model(model), X)
    assert_allclose(predicted.squeeze(), output(model, X), atol=1e-5)


def through_skl2onnx(model, X, classifier=None):
    """Return the last output of the converted model: its probabilities, if it has any."""
    # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    quickwood.register_skl2onnx()
    options = None if classifier is None else {id(classifier): {"zipmap": False}}
    graph = skl2onnx.to_onnx(model, X[:1], options=options, target_opset={"": 18, "ai.onnx.ml": 3})
    return runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})[-1].squeeze()


@pytest.mark.parametrize("cls", [cls for cls in PREDICTORS if is_classifier(cls())])
@pytest.mark.parametrize("binary", [False, True])
def test_skl2onnx_converts_a_calibrated_classifier(cls, binary):
    X, y = problem(cls())
    model = CalibratedClassifierCV(small(cls), cv=2).fit(X, y == y[0] if binary else y)
    assert_allclose(through_skl2onnx(model, X, model), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("cls", ALL)
def test_skl2onnx_converts_a_pipeline(cls):
    model = small(cls) if cls in PREDICTORS else small(cls, sparse_output=False)
    X, y = problem(model)
    pipeline = make_pipeline(SimpleImputer(), model).fit(X, y)
    converted = through_skl2onnx(pipeline, X, model if is_classifier(model) else None)
    expected = output(model, X) if cls in PREDICTORS else model.transform(X)
    assert_allclose(converted, expected, atol=1e-5)


def test_skl2onnx_sends_gaps_where_it_does_in_scikit_learns_trees():
    model, X, _ = fitted(RandomForestRegressor)
    X[::5, 0] = np.nan
    assert_allclose(through_skl2onnx(model, X), through_skl2onnx(model.to_sklearn(), X))


@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("X", [NUMBERS, RAW], ids=["numbers", "raw"])
def test_forestci_gives_what_it_gives_for_the_twin(monkeypatch, X, calibrate):
    forestci = pytest.importorskip("forestci")

    def variances(model, rows):
        monkeypatch.setattr(np.random, "permutation", np.random.default_rng(0).permutation)
        return forestci.random_forest_error(model, rows.shape, rows[:50], calibrate=calibrate)

    forest = small(RandomForestRegressor, n_estimators=40).fit(X, PAY)
    twin = forest.to_sklearn()
    expected = variances(twin[-1], twin[0].transform(X)) if X is RAW else variances(twin, X)
    assert_allclose(variances(forest, X), expected)


def test_a_raw_frame_goes_through_a_selector_a_search_and_calibration():
    selector = SelectFromModel(small(RandomForestRegressor), max_features=3, threshold=-np.inf)
    pipeline = make_pipeline(selector, small(RandomForestRegressor)).set_output(transform="pandas")
    grid = {"randomforestregressor__max_depth": [1, None]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(RAW, PAY)
    assert search.best_estimator_[-1].feature_names_in_.tolist() == ["x", "job", "day"]
    assert search.best_score_ > 0.8
    calibrated = CalibratedClassifierCV(small(RandomForestClassifier), cv=2)
    assert calibrated.fit(RAW[:200], PAY[:200] > 1).score(RAW[200:], PAY[200:] > 1) > 0.8


def test_inspection_of_a_raw_frame():
    forest = small(RandomForestRegressor).fit(RAW, PAY)
    falls = permutation_importance(forest, RAW, PAY, n_repeats=2, random_state=0).importances_mean
    assert falls[:3].min() > 10 * falls[3]
    jobs = partial_dependence(forest, RAW, ["job"], categorical_features=["job"])
    assert jobs["grid_values"][0].tolist() == ["cook", "pilot"]
    assert np.diff(jobs["average"][0]) == pytest.approx(2, abs=0.4)


@pytest.mark.skipif(
    "custom_values" not in inspect.signature(partial_dependence).parameters,
    reason="custom_values came with scikit-learn 1.7",
)
@pytest.mark.parametrize("method", ["recursion", "brute"])
def test_partial_dependence_on_times_and_gaps_takes_a_grid(method):
    forest = small(RandomForestRegressor).fit(RAW, PAY)
    days = np.array(["2023-09-23", "2024-04-10"], "M8[us]")
    for name, grid, rise in ("day", days, 2), ("noise", [-0.5, 1.0], 0):
        result = partial_dependence(forest, RAW, [name], custom_values={name: grid}, method=method)
        assert np.diff(result["average"][0]) == pytest.approx(rise, abs=0.4)


def test_a_tool_that_casts_to_numbers_refuses_text():
    with pytest.raises(ValueError, match="could not convert string to float"):
        SequentialFeatureSelector(small(RandomForestRegressor)).fit(RAW[["x", "job"]], PAY)


READERS = {
    "export_text": lambda model: export_text(getattr(model, "estimators_", [model])[0]),
    "shap": lambda model: pytest.importorskip("shap").TreeExplainer(model),
    "treelite": lambda model: pytest.importorskip("treelite").sklearn.import_model(model),
    "skl2onnx": lambda model: through_skl2onnx(model, NUMBERS.astype(np.float32)),
}


@pytest.mark.parametrize("X", [RAW, 1e12 + np.round(100 * NUMBERS)], ids=["raw", "precise"])
@pytest.mark.parametrize(
    ("reader", "cls"),
    [(r, cls) for r in READERS for cls in (FORESTS if r == "treelite" else PREDICTORS)],
)
def test_no_reader_of_nodes_takes_trees_on_encoded_columns(reader, cls, X):
    model = small(cls).fit(X, PAY > 1)
    with pytest.raises(ValueError, match="the trees test encoded columns"):
        READERS[reader](model)


def test_the_row_of_zeros_with_which_mapie_tests_a_model_is_predicted():
    forest = small(RandomForestClassifier).fit(RAW, NUMBERS[:, 0] > 0)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert hasattr(forest, "estimators_") and len(forest.predict(np.zeros((1, 4)))) == 1
        with pytest.raises(ValueError, match="text at fit"):
            forest.predict(np.ones((1, 4)))
