"""All options at once. The other properties vary one family of them at a time."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import quickwood
from estimators import kinds_of_table, tree_counts
from problems import CRITERIA, constraints, limits, problems
from quickwood._core import draw_order
from reference import forest
from reference.tree import COUNTS, Audit, Rules, assert_same_tree, worth_pruning

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@st.composite
def cases(draw, criterion):
    """An unfitted forest, its problem, and its groups."""
    constrained = draw(st.booleans())
    fixed = {"classes": 2, "outputs": 1} if constrained else {}
    problem = draw(problems(criterion, rows=(8, 200), width=(1, 20), **fixed))
    params = draw(limits()) | {
        "criterion": criterion,
        "random_state": problem.seed,
        "max_features": draw(st.integers(1, problem.width)),
        "monotonic_cst": draw(constraints(problem)) if constrained else None,
        "bootstrap": draw(st.sampled_from([True, True, False])),
        "n_jobs": draw(st.integers(1, 3)),
    }
    groups = None
    if params["bootstrap"]:
        params["max_samples"] = draw(st.none() | st.integers(4, 300))
        if count := draw(st.sampled_from([0, 0, 3, 40])):
            groups = np.arange(problem.rows) % count
    if problem.task == "Classifier":
        samplings = ["uniform"]
        if params["bootstrap"] and problem.outputs == 1:
            samplings += ["stratified", "balanced"] if groups is None else ["stratified"]
        params["sampling"] = draw(st.sampled_from(samplings))
        params["voting"] = draw(st.sampled_from(["soft", "hard"]))
        if params["sampling"] != "balanced":
            params["class_weight"] = draw(st.sampled_from([None, "balanced", "balanced_subsample"]))
    kind = draw(st.sampled_from(["RandomForest", "ExtraTrees"]))
    return getattr(quickwood, kind + problem.task)(**params), problem, groups


def tree_weights(model, problem, groups):
    """The weight of each row in each tree, given the rows that it drew."""
    y, params = problem.y, model.get_params()
    if groups is None and params.get("sampling", "uniform") == "uniform":
        return [forest.row_weights(tree.random_state, y, problem.w, **params) for tree in model]
    weights = tree_counts(model, problem.rows).astype(float)
    if groups is not None:
        fixed = "balanced" if params.get("class_weight") == "balanced" else None
        weights *= forest.row_weights(0, y, problem.w, class_weight=fixed)
    if params.get("class_weight") == "balanced_subsample":
        weights *= [forest.balancing(y, w) for w in weights]
    return weights


def by_channel(model, X):
    if not is_classifier(model):
        return model.predict(X).reshape(X.shape[0], -1)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares


def check_outputs(model, trees, X):
    """Predictions are the means of `trees`, and SHAP values add up to them."""
    means = forest.average(trees, X, hard=getattr(model, "voting", None) == "hard")
    widths = np.ravel(getattr(model, "n_classes_", [1] * model.n_outputs_))
    expected = np.hstack([means[:, output, :width] for output, width in enumerate(widths)])
    size = max(abs(tree.value).max() for tree in trees)
    assert_allclose(by_channel(model, X), expected, rtol=0, atol=1e-13 * size)
    for rows in (slice(-1, None), slice(-20, None)):
        shap = quickwood.shap_values(model, X[rows])
        total = (shap.base_values + shap.values.sum(axis=1)).reshape(expected[rows].shape)
        assert_allclose(total, expected[rows], rtol=0, atol=1e-12 * size)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(data=st.data(), sparse=st.booleans(), in_steps=st.booleans(), pruned=st.booleans())
def test_any_mix_of_options(criterion, data, sparse, in_steps, pruned):
    model, problem, groups = data.draw(cases(criterion))
    X, y = problem.X, problem.y
    table = (scipy.sparse.csr_array(X) if sparse else X, y, problem.w, groups)

    def grow(**params):
        grown = clone(model).set_params(**params)
        if in_steps:
            grown.set_params(n_estimators=1, warm_start=True).fit(*table)
        return pickle.loads(pickle.dumps(grown.set_params(n_estimators=3).fit(*table)))

    # The members of a forest that votes show votes, not shares.
    soft = {"voting": "soft"} if is_classifier(model) else {}
    full = grow(**soft)
    for member, w in zip(full, tree_weights(full, problem, groups), strict=True):
        order = partial(draw_order, member.random_state, n_features=problem.width)
        Audit(member.tree_, X, y, w, Rules.among(member.get_params()), order).run()

    # An irrational share, so that no subtree costs exactly as much as its root.
    alpha = pruned * max(member.tree_.impurity[0] for member in full) * np.e / 100
    trees = [member.tree_ for member in grow(ccp_alpha=alpha, **soft)]
    for tree, member in zip(trees, full, strict=True):
        prune = worth_pruning(member.tree_, alpha) & (alpha > 0)
        assert_same_tree(tree, member.tree_, lambda node, _, at=prune: at[node], COUNTS)
    check_outputs(grow(ccp_alpha=alpha), trees, problem.unseen)


TABLES, NUMBERS = kinds_of_table(150)


@pytest.mark.parametrize("kind", TABLES)
@given(data=st.data(), criterion=st.sampled_from(CRITERIA))
def test_every_way_to_a_forest_agrees(kind, data, criterion, tmp_path_factory):
    """One fit, a warm start, a search, a file and an export, on tables that need encoding too."""
    model, problem, groups = data.draw(cases(criterion))
    X, y = TABLES[kind], np.exp(NUMBERS / 4)
    y = np.digitize(NUMBERS, [0, 2]) if is_classifier(model) else y
    w = None if problem.w is None else np.arange(len(y)) % 5 / 2
    table = (X, y, w, None if groups is None else np.arange(len(y)) % 40)
    params = {"n_estimators": 12, "bootstrap": True, "monotonic_cst": None, "oob_score": True}
    model.set_params(**params, max_samples=data.draw(st.sampled_from([None, 0.5])))
    expected = by_channel(model.fit(*table), X)

    stepwise = clone(model).set_params(n_estimators=5, warm_start=True).fit(*table)
    quickwood.save(stepwise, path := tmp_path_factory.mktemp("model") / "forest.qw")
    stepwise = quickwood.load(path).set_params(n_estimators=12).fit(*table)
    assert_array_equal(by_channel(stepwise, X), expected)
    assert_allclose(by_channel(model.to_sklearn(), X), expected, rtol=1e-12, atol=1e-14)

    grid = {"n_estimators": [12, 15], "max_depth": [model.max_depth, 3, None]}
    search = quickwood.GridSearchOOB(model, grid).fit(*table)
    scores = [
        stepwise.oob_score_,
        search.cv_results_["mean_test_score"][0],
        quickwood.oob_curve(model, X, y).raw_score[-1],
    ]
    assert_allclose(scores, model.oob_score_, rtol=1e-12)
