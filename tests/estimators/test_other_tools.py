"""Every cell of the table of other tools in docs/scikit-learn.md.

This checks which tools run. test_consumers.py checks what they compute.
"""

import builtins
from contextlib import nullcontext

import numpy as np
import pytest
import sklearn
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel, SequentialFeatureSelector
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import export_text, plot_tree

import manual
import quickwood
from estimators import kinds_of_table, small

pytestmark = pytest.mark.filterwarnings("ignore")

ROW_OF = {
    name: row
    for row in manual.table("docs/scikit-learn.md", "Tool")
    for name in manual.names_in(row["Tool"])
}
TABLES, Y = kinds_of_table(100)
COLUMNS = {"On numbers": TABLES["nan"], "On a raw frame": TABLES["frame"]}
FOREST = "quickwood.RandomForestRegressor"
SCIKIT_LEARN = tuple(map(int, sklearn.__version__.split(".")[:2]))
GRID = {"max_depth": [1, 2]}


def regressor():
    return small(quickwood.RandomForestRegressor, max_depth=2, n_jobs=1)


def classifier():
    return small(quickwood.RandomForestClassifier, max_depth=2, n_jobs=1)


def fitted(X):
    return regressor().fit(X, Y)


def package(name):
    # Some are absent beside our oldest dependencies, and skl2onnx 1.20 fails on scikit-learn 1.10.
    return pytest.importorskip(name, exc_type=ImportError)


def impute_first(X):
    imputer = SimpleImputer(strategy="most_frequent")
    make_pipeline(imputer, regressor()).fit(X, Y).predict(X)


def convert_with_skl2onnx(X):
    skl2onnx = package("skl2onnx")
    quickwood.register_skl2onnx()
    skl2onnx.to_onnx(fitted(X), np.zeros((1, X.shape[1]), np.float32))


def conformalise_with_mapie(X):
    numbers, classes = package("mapie.regression"), package("mapie.classification")
    split = numbers.SplitConformalRegressor(fitted(X))
    split.conformalize(X, Y).predict_interval(X)
    cross = numbers.CrossConformalRegressor(regressor(), cv=2)
    cross.fit_conformalize(X, Y).predict_interval(X)
    split = classes.SplitConformalClassifier(classifier().fit(X, Y > 1))
    split.conformalize(X, Y > 1).predict_set(X)
    cross = classes.CrossConformalClassifier(classifier(), cv=2)
    cross.fit_conformalize(X, Y > 1).predict_set(X)


def log_with_mlflow(X):
    mlflow = package("mlflow")

    def logged(model):
        with mlflow.start_run() as run:
            model.fit(X, Y)
        return mlflow.get_run(run.info.run_id).data

    mlflow.sklearn.autolog(log_models=False, log_datasets=False, log_post_training_metrics=False)
    try:
        alone, in_pipeline = logged(regressor()), logged(make_pipeline(regressor()))
    finally:
        mlflow.sklearn.autolog(disable=True)
    assert in_pipeline.params["randomforestregressor__max_depth"] == "2" and in_pipeline.metrics
    assert not alone.params and not alone.metrics


def save_with_mlflow(X):
    flavour, forest = package("mlflow.sklearn"), fitted(X)
    flavour.save_model(forest, "model", pip_requirements=[], skops_trusted_types=[FOREST])
    assert_array_equal(flavour.load_model("model").predict(X), forest.predict(X))


def save_with_skops(X):
    skops, forest = package("skops.io"), fitted(X)
    loaded = skops.loads(skops.dumps(forest), trusted=[FOREST])
    assert_array_equal(loaded.predict(X), forest.predict(X))


def axes():
    return FigureCanvasAgg(Figure()).figure.gca()


USES = {
    "Pipeline": lambda X: make_pipeline(regressor()).fit(X, Y).predict(X),
    "GridSearchCV": lambda X: GridSearchCV(regressor(), GRID, cv=2).fit(X, Y),
    "RandomizedSearchCV": lambda X: RandomizedSearchCV(regressor(), GRID, n_iter=1).fit(X, Y),
    "cross_val_score": lambda X: cross_val_score(regressor(), X, Y, cv=2, error_score="raise"),
    "CalibratedClassifierCV": lambda X: CalibratedClassifierCV(classifier(), cv=2).fit(X, Y > 1),
    "permutation_importance": lambda X: permutation_importance(fitted(X), X, Y, n_repeats=1),
    "SelectFromModel": lambda X: SelectFromModel(regressor()).fit_transform(X, Y),
    "SimpleImputer": impute_first,
    "RFE": lambda X: RFE(regressor()).fit(X, Y),
    "SequentialFeatureSelector": lambda X: SequentialFeatureSelector(regressor(), cv=2).fit(X, Y),
    "IterativeImputer": lambda X: IterativeImputer(regressor(), max_iter=1).fit(X),
    "partial_dependence": lambda X: partial_dependence(fitted(X), X, [2], grid_resolution=3),
    "plot_tree": lambda X: plot_tree(fitted(X)[0], max_depth=0, ax=axes()),
    "export_text": lambda X: export_text(fitted(X)[0]),
    "shap.TreeExplainer": lambda X: package("shap").TreeExplainer(fitted(X))(X),
    "treelite": lambda X: package("treelite").sklearn.import_model(fitted(X)),
    "skl2onnx": convert_with_skl2onnx,
    "mapie": conformalise_with_mapie,
    "forestci": lambda X: package("forestci").random_forest_error(fitted(X), X.shape, X[:5]),
    "mlflow.sklearn.autolog": log_with_mlflow,
    "mlflow.sklearn.save_model": save_with_mlflow,
    "skops": save_with_skops,
}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Keeps MLflow's records in a folder of the test's own, and its telemetry off."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("tool", sorted(ROW_OF.keys() | USES.keys()))
def test_a_tool_works_or_raises_as_the_table_says(tool, column, offline):
    cell = ROW_OF[tool][column]
    if (tool, column) == ("RFE", "On a raw frame") and SCIKIT_LEARN < (1, 10):
        cell = "`ValueError`"
    with nullcontext() if cell == "✓" else pytest.raises(getattr(builtins, cell.strip("`"))):
        USES[tool](COLUMNS[column])
