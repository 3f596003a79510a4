"""Isolation forests, against the paper's definition and scikit-learn's class."""

import inspect

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn.ensemble
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import quickwood
from estimators import kinds_of_table, small, table
from quickwood import IsolationForest
from reference.explain import shapley
from reference.tree import apply, goes_left

TABLES, _ = kinds_of_table()


def usual_path(n_rows):
    if n_rows <= 2:
        return n_rows - 1
    return 2 * (np.log(n_rows - 1) + np.euler_gamma) - 2 * (n_rows - 1) / n_rows


def path_lengths(tree, drawn, may_use_all):
    """Check that `tree` isolates the rows `drawn`, and return the path length of each leaf."""
    deepest, lengths = max(1, np.ceil(np.log2(len(drawn)))), np.full(tree.node_count, np.nan)
    waiting = [(0, 0, drawn)]
    while waiting:
        node, depth, rows = waiting.pop()
        assert 0 < len(rows) == tree.n_node_samples[node] and depth <= deepest
        if tree.children_left[node] < 0:
            are_alike = len(np.unique(np.nan_to_num(rows, nan=1e9), axis=0)) == 1
            assert depth == deepest or are_alike or not may_use_all
            lengths[node] = depth + usual_path(len(rows))
        else:
            left = goes_left(tree, np.full(len(rows), node), rows)
            waiting.append((tree.children_left[node], depth + 1, rows[left]))
            waiting.append((tree.children_right[node], depth + 1, rows[~left]))
    return lengths


@given(
    n_rows=st.integers(2, 400),
    digits=st.integers(0, 3),
    gaps=st.sampled_from([0, 0.2]),
    max_samples=st.sampled_from(["auto", 2, 1.0]),
    max_features=st.integers(1, 4),
    bootstrap=st.booleans(),
)
def test_scores_follow_the_definition(n_rows, digits, gaps, max_samples, max_features, bootstrap):
    both = table(n_rows + 30, seed=n_rows)[0].round(digits)
    both[np.random.default_rng(0).random(both.shape) < gaps] = np.nan
    X, drawing = both[:n_rows], {"max_samples": max_samples, "bootstrap": bootstrap}
    model = small(IsolationForest, n_estimators=3, max_features=max_features, **drawing).fit(X)
    n_draws, paths = {"auto": min(256, n_rows), 2: 2, 1.0: n_rows}[max_samples], []
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        tree = member.tree_
        assert len(rows) == n_draws and (bootstrap or len(set(rows)) == n_draws)
        assert len(set(tree.feature[tree.feature >= 0])) <= max_features
        paths.append(path_lengths(tree, X[rows], max_features == 4)[apply(tree, both)])
    expected = -(2 ** (-np.mean(paths, axis=0) / usual_path(n_draws)))
    assert_allclose(model.score_samples(both), expected, rtol=1e-12)
    assert_array_equal(model.decision_function(both), model.score_samples(both) + 0.5)
    assert_array_equal(model.predict(both), np.where(model.decision_function(both) < 0, -1, 1))


@pytest.mark.parametrize("max_features", [1, 3])
def test_columns_and_cuts_are_uniform(max_features):
    X = np.array([[0, 10, -5], [1, 30, 5], [0.1, 11, 4]], np.float32)
    model = small(IsolationForest, n_estimators=900, max_features=max_features).fit(X)
    columns, cuts = np.transpose([(m.tree_.feature[0], m.tree_.threshold[0]) for m in model])
    columns = columns.astype(int)
    assert scipy.stats.chisquare(np.bincount(columns, minlength=3)).pvalue > 0.001
    shares = (cuts - X[0, columns]) / np.ptp(X, axis=0)[columns]
    assert scipy.stats.kstest(shares, "uniform").pvalue > 0.001


def test_scores_are_level_with_scikit_learns():
    X, _ = table(1000)
    ours = IsolationForest(n_estimators=2000, random_state=0).fit(X).score_samples(X)
    theirs = sklearn.ensemble.IsolationForest(n_estimators=200, random_state=0).fit(X)
    differences = ours - theirs.score_samples(X)
    assert abs(differences.mean()) < 0.006 and differences.std() < 0.01


def test_takes_scikit_learns_parameters_with_their_defaults():
    ours = inspect.signature(IsolationForest).parameters
    for name, theirs in inspect.signature(sklearn.ensemble.IsolationForest).parameters.items():
        assert (ours[name].default, ours[name].kind) == (theirs.default, theirs.kind)
    assert issubclass(IsolationForest, sklearn.ensemble.IsolationForest)


@pytest.mark.parametrize("contamination", ["auto", 0.1])
@pytest.mark.parametrize("n_rows", [1, 2, 100, 1000])
def test_identical_rows_are_inliers(n_rows, contamination):
    model = IsolationForest(contamination=contamination, random_state=0)
    assert (model.fit_predict(np.full((n_rows, 3), 0.1)) == 1).all()


def test_rare_and_unseen_levels_are_odd():
    X, _ = table(2000, 2)
    towns = np.random.default_rng(0).choice(list("abcde"), 2000).astype(object)
    is_rare = np.arange(2000) % 100 == 0
    towns[is_rare] = "c2"
    frame = pd.DataFrame(X, columns=["x", "y"]).assign(town=towns)
    model = IsolationForest(random_state=0, handle_unknown="ignore").fit(frame)
    assert roc_auc_score(is_rare, -model.score_samples(frame)) > 0.9
    rare, unseen = (model.score_samples(frame.assign(town=town)) for town in ("c2", "new"))
    assert_array_equal(unseen, rare)
    parts = quickwood.shap_values(model, frame[is_rare]).values
    assert parts.mean(axis=0).argmin() == 2


def test_a_time_stands_out_by_seconds():
    seconds = np.r_[np.arange(200) % 10, 60]
    frame = pd.DataFrame({"when": (1_700_000_000 + seconds).astype("M8[s]")})
    for X in frame, 1_700_000_000.0 + seconds[:, None]:
        scores = small(IsolationForest, n_estimators=30).fit(X).score_samples(X)
        assert scores[-1] < scores[:-1].min() - 0.1


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(300_000, 4), (300, 5000)])
def test_an_infinity_is_refused_in_a_row_that_no_tree_draws(shape, order):
    X, (row, column) = np.zeros(shape, np.float32, order), np.subtract(shape, 1)
    X[row, column] = -np.inf
    with pytest.raises(ValueError, match=f"infinity.*row {row}, column {column}"):
        small(IsolationForest, n_estimators=1, max_samples=2).fit(X)


def test_every_form_of_a_table_gives_the_same_scores():
    X = (10 * table()[0]).round().clip(0)
    expected = small(IsolationForest).fit(X).score_samples(X)
    forms = X.astype(np.uint8), np.asfortranarray(X, float), pd.DataFrame(X), X.tolist()
    for form in (*forms, scipy.sparse.csr_array(X), scipy.sparse.csc_matrix(X)):
        assert_array_equal(small(IsolationForest).fit(form).score_samples(form), expected)


def test_contamination_is_a_share_of_the_weight():
    X, weights = table(1000)[0], np.arange(1000) % 4
    plain = small(IsolationForest, n_estimators=30, contamination=0.2).fit(X)
    assert plain.offset_ == np.quantile(plain.score_samples(X), 0.2)
    weights[plain.predict(X) < 0] *= 3
    labels = plain.fit_predict(X, sample_weight=weights)
    assert np.average(labels < 0, weights=weights) == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_are_drawn_by_their_weight(bootstrap):
    weights = np.array([0, 1, 3] * 400)
    model = small(IsolationForest, n_estimators=100, max_samples=20, bootstrap=bootstrap)
    drawn = weights[np.ravel(model.fit(table(1200)[0], None, weights).estimators_samples_)]
    assert drawn.min() == 1 and np.mean(drawn == 3) == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("kind", TABLES)
def test_a_warm_start_grows_the_forest_of_one_fit(kind):
    X = TABLES[kind]
    model = small(IsolationForest, n_estimators=3, warm_start=True, contamination=0.1).fit(X)
    first = model[0]
    expected = small(IsolationForest, contamination=0.1).fit(X).decision_function(X)
    assert_array_equal(model.set_params(n_estimators=8).fit(X).decision_function(X), expected)
    assert model[0] is first
    with pytest.raises(ValueError, match="drew 200 rows each"):
        model.set_params(n_estimators=9).fit(X[:150])


def test_only_forests_of_one_scale_are_merged():
    X, _ = table(600)
    first, second = (small(IsolationForest).fit(X[at::2]) for at in (0, 1))
    mean = -np.sqrt(first.score_samples(X) * second.score_samples(X))
    assert_allclose(quickwood.merge([first, second]).score_samples(X), mean)
    with pytest.raises(ValueError, match="rows per tree"):
        quickwood.merge([first, small(IsolationForest).fit(X[:100])])


@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_features": 2}, {"bootstrap": True, "contamination": 0.1}, {"max_samples": 1}],
)
def test_scikit_learns_forest_comes_in_and_goes_back(parameters):
    X = TABLES["nan"]
    theirs = small(sklearn.ensemble.IsolationForest, **parameters).fit(X)
    ours = quickwood.from_sklearn(theirs)
    assert type(ours) is IsolationForest
    for model in ours, ours.to_sklearn():
        assert_allclose(model.decision_function(X), theirs.decision_function(X), atol=1e-14)


@pytest.mark.parametrize("kind", TABLES)
def test_to_sklearn_scores_alike(kind):
    X = TABLES[kind]
    model = small(IsolationForest, max_features=3, contamination=0.1).fit(X)
    assert_allclose(model.to_sklearn().decision_function(X), model.decision_function(X), atol=1e-14)


@pytest.mark.parametrize("kind", ["nan", "frame", "identical"])
def test_onnx_gives_labels_and_scores(kind):
    X = TABLES.get(kind, np.ones((50, 2), np.float32))
    feed = {"X": X}
    if kind == "frame":
        X = X.drop(columns="c")
        feed = {name: X[name].to_numpy(object if name == "b" else float) for name in X}
    model = small(IsolationForest, contamination=0.1).fit(X)
    session = onnxruntime.InferenceSession(quickwood.to_onnx(model).SerializeToString())
    labels, scores = session.run(None, feed)
    assert_allclose(scores, model.score_samples(X), rtol=1e-12)
    assert_array_equal(labels, model.predict(X))


def test_shap_values_share_out_the_path_length():
    X = TABLES["nan"]
    model = small(IsolationForest, n_estimators=3).fit(X)
    shap = quickwood.shap_values(model, X[:20])
    expected = np.mean([shapley(member.tree_, X[:20]) for member in model], axis=0)
    assert_allclose(shap.values, expected[..., 0], atol=1e-12)
    paths = shap.base_values + shap.values.sum(axis=1)
    assert_allclose(-(2 ** (-paths / usual_path(200))), model.score_samples(X[:20]))
