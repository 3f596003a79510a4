"""Every cell of the table in docs/compatibility.md, tried on every class of its column."""

import inspect
import pickle
from functools import cache

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from matplotlib.figure import Figure
from sklearn.base import clone, is_classifier

import manual
import quickwood
import quickwood.dask
from estimators import table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PAGE = "docs/compatibility.md"
COLUMN_OF = {
    name: row["Column"]
    for row in manual.table(PAGE, "Column")
    for name in manual.names_in(row["Classes"])
}
ROW_OF = {
    name: row for row in manual.table(PAGE, "Function") for name in manual.names_in(row["Function"])
}
X, NUMBERS = table(80, 3)


@cache
def fitted(name):
    """A small fitted estimator of this class, and its y."""
    if name == "GridSearchOOB":
        forest, y = fitted("RandomForestRegressor")
        return quickwood.GridSearchOOB(forest, {"max_depth": [1, 2]}).fit(X, y), y
    model = getattr(quickwood, name)()
    # standard_error takes no fewer trees.
    small = {"n_estimators": 200, "max_depth": 2, "bootstrap": True, "random_state": 0, "n_jobs": 1}
    model.set_params(**{key: small[key] for key in small.keys() & model.get_params().keys()})
    y = NUMBERS > 1 if is_classifier(model) else NUMBERS
    if "Survival" in name:
        y = np.column_stack([X[:, 2] > -1, np.exp(NUMBERS)])
    extra = {"treatment": np.arange(len(X)) % 2} if name == "CausalForest" else {}
    return model.fit(X, y, **extra), y


def one_tree_of(model):
    """What the page says to pass to the functions that show a tree."""
    forest = getattr(model, "best_estimator_", model)
    return getattr(forest, "estimators_", [model])[0]


def save_and_load(model, y):
    quickwood.save(model, "model.qw")
    return quickwood.load("model.qw")


USES = {
    "save": save_and_load,
    "pickle": lambda model, y: pickle.loads(pickle.dumps(model)),
    "merge": lambda model, y: quickwood.merge([model, model]),
    "to_onnx": lambda model, y: quickwood.to_onnx(model),
    "to_sklearn": lambda model, y: model.to_sklearn(),
    "shap_values": lambda model, y: quickwood.shap_values(model, X[:2]),
    "partial_dependence": lambda model, y: quickwood.partial_dependence(model, X[:5], 0),
    "proximity": lambda model, y: quickwood.proximity(model, X[:2]),
    "export_text": lambda model, y: quickwood.export_text(one_tree_of(model)),
    "plot_tree": lambda model, y: quickwood.plot_tree(one_tree_of(model), 0, ax=Figure().gca()),
    "oob_importance": lambda model, y: quickwood.oob_importance(model, X, y),
    "oob_curve": lambda model, y: quickwood.oob_curve(model, X, y),
    "standard_error": lambda model, y: quickwood.standard_error(model, X[:2]),
    "GridSearchOOB": lambda model, y: quickwood.GridSearchOOB(model, {"max_depth": [1]}).fit(X, y),
    "ForestSelector": lambda model, y: quickwood.ForestSelector(model, n_jobs=1).fit(X, y),
    "dask.fit": lambda model, y: quickwood.dask.fit(clone(model), X, y),
    "dask.predict": lambda model, y: quickwood.dask.predict(model, da.from_array(X)).compute(),
}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **local):
        yield


def test_the_table_has_every_estimator_and_every_function_that_takes_one():
    classes = {name for name in quickwood.__all__ if inspect.isclass(getattr(quickwood, name))}
    functions = {*quickwood.__all__, *(f"dask.{name}" for name in quickwood.dask.__all__)} - classes
    assert COLUMN_OF.keys() == classes
    assert functions - ROW_OF.keys() == {"load", "from_sklearn", "register_skl2onnx"}
    assert ROW_OF.keys() == USES.keys()


@pytest.mark.parametrize("name", COLUMN_OF)
def test_each_function_works_or_says_why_not(name, tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    for function, row in ROW_OF.items():
        with subtests.test(function):
            if row[COLUMN_OF[name]] == "✓":
                assert USES[function](*fitted(name)) is not None
                continue
            with pytest.raises(TypeError) as refusal:
                USES[function](*fitted(name))
            # Python's own complaints, such as one about an argument, end without a full stop.
            assert str(refusal.value).endswith(".")
