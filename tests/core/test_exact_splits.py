"""Every node of every tree against an exhaustive search in NumPy."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import quickwood
from estimators import assert_separated, one_tree
from problems import (
    COLUMNS,
    CRITERIA,
    OFFSET_TARGETS,
    Problem,
    columns_among,
    constraints,
    limits,
    problems,
)
from quickwood._core import draw_order
from reference.criteria import CLASSIFICATION
from reference.forest import row_weights
from reference.tree import COUNTS, SUMMARIES, Audit, Rules, assert_same_tree, worth_pruning

every_criterion = pytest.mark.parametrize("criterion", CRITERIA)
# The reference's search for medians is quadratic in the rows.
fast_criteria = pytest.mark.parametrize("criterion", [c for c in CRITERIA if c != "absolute_error"])
fewer_examples = settings(max_examples=settings().max_examples // 3)


def fit_and_audit(problem, kind, **params):
    def order(seed, path):
        return draw_order(seed, list(path), problem.width)

    model = problem.fit(quickwood, kind, **params)
    for member in getattr(model, "estimators_", [model]):
        seed = member.random_state
        w = row_weights(seed, problem.y, problem.w, **model.get_params())
        splitter = "random" if kind.startswith("Extra") else "best"
        rules = Rules.among({"criterion": problem.criterion, "splitter": splitter, **params})
        Audit(member.tree_, problem.X, problem.y, w, rules, partial(order, seed)).run()
    return model


def audit_forest(data, problem, kind="RandomForest", drawn=None, **params):
    features = data.draw(st.integers(*drawn or (1, problem.width)), label="max_features")
    params |= {"max_features": features, "bootstrap": data.draw(st.booleans(), label="bootstrap")}
    fit_and_audit(problem, kind, n_estimators=2, **params)


@every_criterion
@given(data=st.data())
def test_small_tables(criterion, data):
    audit_forest(data, data.draw(problems(criterion, rows=(1, 70))))


@every_criterion
@fewer_examples
@given(data=st.data())
def test_hundreds_of_rows(criterion, data):
    most = 250 if criterion == "absolute_error" else 900
    audit_forest(data, data.draw(problems(criterion, rows=(65, most))))


@fast_criteria
@fewer_examples
@given(data=st.data())
def test_thousands_of_rows(criterion, data):
    problem = data.draw(problems(criterion, (2000, 9000), classes=st.sampled_from([2, 3, 9])))
    audit_forest(data, problem, min_samples_split=400, max_depth=8)


@pytest.mark.parametrize(
    "problem",
    [
        Problem("gini", 140_000, 4, ("normal", "many ties", "few values", "some NaN")),
        Problem("entropy", 110_000, 2, ("normal", "two values"), classes=3),
        Problem("squared_error", 140_000, 3, ("normal", "some NaN"), "offset", weights="real"),
    ],
    ids=lambda problem: problem.criterion,
)
def test_more_rows_than_sixteen_bits_count(problem):
    fit_and_audit(problem, "DecisionTree", max_depth=4)


@every_criterion
@pytest.mark.parametrize("drawn", [(9, 16), (17, 40)], ids=str)
@fewer_examples
@given(data=st.data())
def test_many_drawn_features(criterion, drawn, data):
    problem = data.draw(problems(criterion, rows=(20, 100), width=(40, 48)))
    audit_forest(data, problem, drawn=drawn)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(
    ("width", "columns", "max_features"),
    [
        (3000, tuple(COLUMNS), 54),
        (300, ("two values", "uniform", *["constant"] * 40), 3),
        (70_000, ("few values", "normal"), 264),
    ],
)
def test_wide_tables(criterion, width, columns, max_features):
    problem = Problem(criterion, 90 if width < 10_000 else 12, width, columns, classes=4)
    fit_and_audit(problem, "RandomForest", n_estimators=2, max_features=max_features)


@pytest.mark.parametrize("criterion", CLASSIFICATION)
def test_hundreds_of_classes(criterion):
    problem = Problem(criterion, 900, 2, classes=500)
    assert len(fit_and_audit(problem, "DecisionTree", max_depth=12).classes_) > 256


@every_criterion
@given(data=st.data(), params=limits())
def test_limits(criterion, data, params):
    audit_forest(data, data.draw(problems(criterion, rows=(2, 250))), **params)


@every_criterion
@given(data=st.data(), params=st.just({}) | limits())
def test_monotonic_constraints(criterion, data, params):
    problem = data.draw(problems(criterion, rows=(10, 200), classes=2, outputs=1))
    kind = data.draw(st.sampled_from(["RandomForest", "ExtraTrees"]))
    audit_forest(data, problem, kind, monotonic_cst=data.draw(constraints(problem)), **params)


@every_criterion
@given(data=st.data(), params=st.just({}) | limits())
def test_random_splitter(criterion, data, params):
    audit_forest(data, data.draw(problems(criterion)), "ExtraTrees", **params)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
@given(data=st.data(), max_samples=st.none() | st.integers(20, 400))
def test_class_weights_and_bag_sizes(class_weight, data, max_samples):
    weights = st.sampled_from(["none", "real"])
    problem = data.draw(problems("gini", rows=(20, 200), weights=weights, outputs=1))
    params = {"class_weight": class_weight, "max_samples": max_samples, "max_features": 1}
    fit_and_audit(problem, "RandomForest", n_estimators=2, **params)


@every_criterion
@given(data=st.data())
def test_pruning_keeps_the_cheapest_subtree(criterion, data):
    problem = data.draw(problems(criterion, rows=(10, 200), plain=True))
    full = problem.fit(quickwood, "DecisionTree").tree_
    # An irrational share, so that no subtree costs exactly as much as its root.
    alpha = full.impurity[0] * data.draw(st.sampled_from([1e-3, 3e-3, 1e-2, 0.1])) * np.e
    prune = worth_pruning(full, alpha)
    pruned = problem.fit(quickwood, "DecisionTree", ccp_alpha=alpha).tree_
    assert_same_tree(pruned, full, lambda node, depth: alpha > 0 and prune[node])


@every_criterion
@pytest.mark.parametrize("kind", ["DecisionTree", "ExtraTree"])
@fewer_examples
@given(data=st.data(), max_depth=st.integers(1, 9), min_samples_split=st.integers(2, 80))
def test_a_limited_tree_is_the_full_tree_cut_short(
    criterion, kind, data, max_depth, min_samples_split
):
    problem = data.draw(problems(criterion, rows=(2, 1500)))
    fit = partial(problem.fit, quickwood, kind, max_features=2)
    full, short = fit().tree_, fit(max_depth=max_depth, min_samples_split=min_samples_split).tree_
    rows = full.n_node_samples

    def stop(node, depth):
        return depth == max_depth or rows[node] < min_samples_split

    # An inner value is rebuilt from the leaves' values, which a large offset has rounded.
    compared = COUNTS if problem.target in OFFSET_TARGETS else SUMMARIES
    assert_same_tree(short, full, stop, compared)


@every_criterion
@pytest.mark.parametrize("rows", [2, 8, 60, 300, 5000])
def test_ties_go_to_the_first_feature_drawn_then_the_lowest_cut(criterion, rows):
    x = np.arange(rows)
    ends = max(1, rows // 4)
    # Cutting off either end gains the same, and all twenty features are alike.
    y = (x < ends) | (x >= max(2, rows - ends))
    kind = getattr(quickwood, "DecisionTree" + Problem(criterion, rows, 20).task)
    for seed in range(5):
        model = kind(criterion=criterion, max_depth=1, random_state=seed)
        tree = model.fit(np.tile(x[:, None], 20), y + 1).tree_
        assert tree.feature[0] == draw_order(seed, [], 20)[0]
        assert tree.threshold[0] == ends - 0.5


@every_criterion
@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees"])
@fewer_examples
@given(data=st.data(), layout=st.sampled_from([scipy.sparse.csr_array, scipy.sparse.csc_matrix]))
def test_sparse_input_gives_the_dense_model(criterion, kind, data, layout):
    columns = columns_among(["mostly zero", "two values", "few values", "signed zeros", "normal"])
    problem = data.draw(problems(criterion, rows=(2, 600), width=(1, 30), columns=columns))
    dense, sparse = (
        problem.fit(quickwood, kind, X, n_estimators=2, max_features=0.4)
        for X in (problem.X, layout(problem.X))
    )
    for actual, expected in zip(sparse, dense, strict=True):
        assert_same_tree(actual.tree_, expected.tree_)
    X = problem.table(1)
    np.testing.assert_array_equal(sparse.predict(layout(X)), dense.predict(X))


def test_poisson_tells_a_tiny_target_from_zero():
    X, y = [[0], [1], [2]], [0, 1e-20, 1]
    tree = quickwood.DecisionTreeRegressor(criterion="poisson").fit(X, y)
    np.testing.assert_array_equal(tree.predict(X), [5e-21, 5e-21, 1])


def test_poisson_takes_no_rounding_error_for_a_positive_sum():
    # The total less the left sum is not 0 here for a right child that holds only zeros.
    columns = ("two values", "uniform")
    drawn = {"target": "counts", "weights": "real", "repeated_rows": True, "seed": 47150719}
    fit_and_audit(Problem("poisson", 14, 4, columns, **drawn), "DecisionTree")


def test_nan_goes_right_on_a_tie():
    X, y = [[0], [1], [np.nan], [np.nan]], [0, 1, 0, 1]
    tree = quickwood.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
    assert (tree.threshold[0], tree.missing_go_to_left[0]) == (0.5, False)


def test_feature_draws_are_uniform_and_independent_of_the_parent():
    paths = ([], [False], [True], [True, False])
    firsts = np.array([[draw_order(s, path, 3)[0] for path in paths] for s in range(4000)])
    assert stats.chisquare(np.bincount(firsts @ 3 ** np.arange(4), minlength=81)).pvalue > 1e-3
    orders = np.unique([draw_order(s, [], 4) for s in range(2000)], axis=0, return_counts=True)[1]
    assert len(orders) == 24
    assert stats.chisquare(orders).pvalue > 1e-3


def test_random_cuts_are_uniform_in_value_and_send_nan_either_way():
    x = np.r_[np.geomspace(2, 1002, 50), np.nan]
    model = quickwood.ExtraTreesRegressor(600, max_depth=1, random_state=0)
    roots = [member.tree_ for member in model.fit(x[:, None], np.arange(51))]
    assert stats.kstest([t.threshold[0] for t in roots], "uniform", (2, 1000)).pvalue > 1e-3
    assert stats.binomtest(sum(int(t.missing_go_to_left[0]) for t in roots), 600).pvalue > 1e-3


@pytest.mark.parametrize(
    ("counts", "column", "threshold", "means"),
    [
        ((2, 0, 1, 1, 1, 1), 0, 1250, (640 / 3, 380)),
        ((0, 1, 1, 1, 1, 2), 0, 1250, (250, 392.5)),
        ((1, 1, 2, 0, 2, 0), 1, 3.5, (240, 370)),
    ],
)
def test_stumps_on_six_houses(counts, column, threshold, means):
    X = np.array([[650, 2], [850, 2], [1100, 3], [1400, 3], [1600, 4], [1900, 4]])
    y = [180, 220, 280, 340, 370, 430]
    stump = quickwood.DecisionTreeRegressor(max_depth=1).fit(X[:, [column]], y, counts)
    assert stump.tree_.threshold[0] == threshold
    assert stump.predict([[threshold], [threshold + 0.25]]) == pytest.approx(means)


@pytest.mark.parametrize("cls", [quickwood.RandomForestClassifier, quickwood.ExtraTreesClassifier])
def test_one_value_and_missing_ones(cls):
    assert_separated([7, 7, np.nan, np.nan, np.nan, 7], [0, 0, 1, 1, 1, 0], cls)


@pytest.mark.parametrize("n_rows", [20_000, 80_000])
def test_many_repeats_of_few_values(n_rows):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 3, n_rows), rng.integers(0, 2, n_rows)
    model, _ = one_tree(quickwood.RandomForestClassifier, x, y)
    assert model.estimators_[0].get_n_leaves() == 3
    shares = np.bincount(x, y) / np.bincount(x)
    assert_allclose(model.predict_proba([[0], [1], [2]])[:, 1], shares)
