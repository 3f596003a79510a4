"""The same trees as scikit-learn where no tie decides, and the same accuracy where chance does."""

import numpy as np
import pytest
import sklearn
from sklearn import ensemble, tree
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.utils.fixes import parse_version

import quickwood
from problems import CRITERIA, Problem
from reference.tree import assert_same_tree

same_semantics = pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"),
    reason="quickwood has the semantics of scikit-learn 1.9",
)


def untied(criterion, columns=("uniform",), outputs=1, classes=3, weights="real"):
    """Real weights keep cuts from tying in the criteria that count rows."""
    return Problem(criterion, 1500, 4, columns, classes=classes, outputs=outputs, weights=weights)


@same_semantics
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("table", "params"),
    [
        ({}, {}),
        ({"outputs": 2}, {}),
        ({"columns": ("some NaN", "many ties")}, {}),
        ({}, {"max_depth": 3}),
        ({}, {"min_samples_split": 0.2}),
        ({}, {"min_samples_leaf": 0.07}),
        ({}, {"min_weight_fraction_leaf": 0.08}),
        ({}, {"min_impurity_decrease": 0.003}),
        ({}, {"max_leaf_nodes": 9}),
        ({}, {"max_leaf_nodes": 9, "max_depth": 3}),
        ({}, {"ccp_alpha": 0.003}),
        ({"classes": 2}, {"monotonic_cst": [1, -1, 0, 0]}),
    ],
    ids=str,
)
def test_same_tree(criterion, table, params):
    problem = untied(criterion, **table)
    # Splits that gain nothing all tie, so they are ruled out too.
    params = {"min_samples_leaf": 40, "min_impurity_decrease": 1e-9, **params}
    ours, theirs = (problem.fit(each, "DecisionTree", **params) for each in (quickwood, tree))
    assert theirs.get_n_leaves() > 3
    assert_same_tree(ours.tree_, theirs.tree_)
    np.testing.assert_array_equal(ours.apply(problem.X), theirs.apply(problem.X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@same_semantics
@pytest.mark.parametrize("criterion", CRITERIA)
def test_same_pruning_path(criterion):
    problem = untied(criterion)
    params = {"criterion": criterion, "min_samples_leaf": 40, "min_impurity_decrease": 1e-9}
    kinds = (getattr(each, "DecisionTree" + problem.task) for each in (quickwood, tree))
    ours, theirs = (
        kind(**params).cost_complexity_pruning_path(problem.X, problem.y, problem.w)
        for kind in kinds
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(ours.impurities, theirs.impurities, atol=1e-12)


@same_semantics
@pytest.mark.parametrize("weights", ["none", "real"])
@pytest.mark.parametrize("max_samples", [None, 0.6, 2000])
def test_same_forest(weights, max_samples):
    problem = untied("squared_error", weights=weights)
    params = {"n_estimators": 5, "min_samples_leaf": 30, "max_samples": max_samples}
    ours, theirs = (problem.fit(each, "RandomForest", **params) for each in (quickwood, ensemble))
    for actual, expected in zip(ours, theirs, strict=True):
        assert_same_tree(actual.tree_, expected.tree_)
    np.testing.assert_allclose(ours.predict(problem.X), theirs.predict(problem.X))


@pytest.mark.parametrize(
    ("model", "rmse", "r2", "seed_deviation"),
    [
        (quickwood.DecisionTreeRegressor(), 0.703, 0.623, 0.006),
        (
            quickwood.RandomForestRegressor(max_features="sqrt", oob_score=True),
            0.499,
            0.810,
            0.0025,
        ),
        (quickwood.RandomForestRegressor(max_features=0.5), 0.500, 0.809, 0.0025),
        (quickwood.RandomForestRegressor(max_features=1.0), 0.506, 0.805, 0.0025),
    ],
    ids=["one tree", "sqrt", "half", "all"],
)
def test_known_values_on_california(datasets, model, rmse, r2, seed_deviation):
    """The figures are scikit-learn 1.9.1's for one seed, and are set against our mean of three."""
    X, y = (part.to_numpy() for part in datasets("california"))
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
    seeded = (sklearn.clone(model).set_params(random_state=seed) for seed in (42, 43, 44))
    models = [each.fit(X_train, y_train) for each in seeded]
    predictions = [each.predict(X_test) for each in models]

    def assert_level(scores, known):
        assert np.mean(scores) == pytest.approx(known, abs=3 * seed_deviation * np.sqrt(1 + 1 / 3))

    assert_level([root_mean_squared_error(y_test, each) for each in predictions], rmse)
    assert_level([r2_score(y_test, each) for each in predictions], r2)
    if getattr(model, "oob_score", False):
        assert_level([each.oob_score_ for each in models], 0.812)


REGRESSION_SETS = ["california", "protein"]
CLASSIFICATION_SETS = [
    *("covertype", "glass", "higgs", "ionosphere", "letter", "leukemia", "magic"),
    *("mammography", "sensorless", "sonar", "vehicle"),
]


@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("name", REGRESSION_SETS + CLASSIFICATION_SETS)
def test_accuracy_is_level(datasets, name, kind):
    """Mean scores over several seeds differ by under four standard errors, either way."""
    frame, target = datasets(name)
    rows = np.random.default_rng(0).permutation(len(target))[:3000]
    X, y = frame.iloc[rows].to_numpy(np.float32), target.iloc[rows].to_numpy()
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    kind += "Regressor" if name in REGRESSION_SETS else "Classifier"

    def scores(library):
        models = (getattr(library, kind)(10, random_state=seed) for seed in range(8))
        return np.array([model.fit(X_train, y_train).score(X_test, y_test) for model in models])

    ours, theirs = scores(quickwood), scores(ensemble)
    standard_error = np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / len(ours))
    assert abs(ours.mean() - theirs.mean()) <= 4 * standard_error
