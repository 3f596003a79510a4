"""The reference must accept scikit-learn's trees where the semantics agree, and reject bad ones."""

from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import ensemble, tree
from sklearn.utils.fixes import parse_version

from problems import CRITERIA, PLAIN_COLUMNS, Problem, columns_among, constraints, limits, problems
from reference import forest
from reference.tree import ARRAYS, Audit, Rules, apply, assert_same_tree, worth_pruning

pytestmark = pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"),
    reason="the reference has the semantics of scikit-learn 1.9",
)


def audit(fitted, problem, w=None, **rules):
    w = forest.row_weights(0, problem.y, problem.w) if w is None else w
    rules = Rules(problem.criterion, **rules)
    Audit(fitted, problem.X, problem.y, w, rules, lambda path: range(problem.width), 1e-11).run()


class ExactlySummed(Problem):
    """With weights of 30 binary places, whose products with counts add up without rounding."""

    @property
    def w(self):
        return None if super().w is None else np.round(super().w * 2**30) / 2**30


def sound_in_scikit_learn(problem):
    """Avoids the two cases in which its Poisson trees stop early.

    Its impurity is infinite if an output is 0 in every row with weight. And rounding can give
    a child of zeros a positive sum, so that it picks that illegal cut and then makes a leaf.
    """
    if problem.criterion != "poisson":
        return problem
    assume(np.average(problem.y, 0, problem.w).all())
    return ExactlySummed(**asdict(problem))


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
@given(data=st.data(), params=limits())
def test_accepts_scikit_learn_trees(criterion, splitter, data, params):
    # Its random splitter may waste a feature's draw by sending NaN and all values the same way.
    fixed = {"columns": columns_among(PLAIN_COLUMNS)} if splitter == "random" else {}
    problem = data.draw(problems(criterion, rows=(2, 80), plain=True, **fixed))
    problem = sound_in_scikit_learn(problem)
    model = problem.fit(tree, "DecisionTree", splitter=splitter, **params)
    audit(model.tree_, problem, splitter=splitter, **params)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(data=st.data())
def test_accepts_scikit_learn_monotonic_trees(criterion, data):
    problem = data.draw(problems(criterion, rows=(10, 80), plain=True, classes=2, outputs=1))
    problem = sound_in_scikit_learn(problem)
    signs = data.draw(constraints(problem))
    model = problem.fit(tree, "DecisionTree", monotonic_cst=signs)
    audit(model.tree_, problem, monotonic_cst=signs)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_prunes_as_scikit_learn_does(criterion):
    problem = Problem(criterion, 200, 4, weights="real")
    full, pruned = (problem.fit(tree, "DecisionTree", ccp_alpha=a).tree_ for a in (0, 0.004))
    assert 1 < pruned.node_count < full.node_count
    prune = worth_pruning(full, 0.004)
    assert_same_tree(pruned, full, lambda node, depth: prune[node])


@pytest.mark.parametrize("weights", ["none", "real"])
@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
def test_reproduces_a_scikit_learn_forest(weights, class_weight):
    problem = Problem("gini", 60, 3, ("uniform", "some NaN"), classes=3, weights=weights)
    params = {"bootstrap": True, "max_samples": 20, "class_weight": class_weight}
    model = problem.fit(
        ensemble, "RandomForest", n_estimators=30, max_features=None, oob_score=True, **params
    )
    trees, X = [member.tree_ for member in model], problem.unseen
    bags = [forest.row_weights(m.random_state, problem.y, problem.w, **params) for m in model]
    for fitted, bag in zip(trees, bags, strict=True):
        audit(fitted, problem, bag)
    oob = forest.average(trees, problem.X, counted=np.equal(bags, 0))
    np.testing.assert_array_equal(np.transpose([apply(t, X) for t in trees]), model.apply(X))
    np.testing.assert_allclose(forest.average(trees, X)[:, 0], model.predict_proba(X))
    np.testing.assert_allclose(oob[:, 0], model.oob_decision_function_)
    np.testing.assert_allclose(forest.importances(trees, 3), model.feature_importances_)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("grown", "claimed", "complaint"),
    [
        ({"max_features": 1}, {}, "short of the best gain"),
        ({"min_samples_leaf": 9}, {}, "short of the best gain|should have been split"),
        ({"splitter": "random"}, {}, "is not"),
        ({}, {"max_features": 1}, "not drawn"),
        ({"max_depth": 2}, {}, "should have been split"),
        ({"min_impurity_decrease": 0.01}, {}, "should have been split"),
        ({"max_leaf_nodes": 5}, {"max_leaf_nodes": 6}, "should have been split"),
        ({"max_leaf_nodes": 6}, {"max_leaf_nodes": 5}, "too many leaves"),
        ({"max_leaf_nodes": 8, "max_depth": 3}, {"max_leaf_nodes": 8}, "out of turn"),
        ({}, {"max_depth": 2}, "at a limit"),
        ({}, {"min_samples_leaf": 9}, "breaks a limit"),
        ({}, {"min_weight_fraction_leaf": 0.1}, "breaks a limit"),
        ({}, {"min_impurity_decrease": 0.01}, "below min_impurity_decrease"),
        ({}, {"monotonic_cst": [1, 1, 1, 1]}, "breaks a limit"),
    ],
)
def test_rejects_a_tree_grown_by_other_rules(criterion, grown, claimed, complaint):
    problem = Problem(criterion, 200, 4)
    with pytest.raises(AssertionError, match=complaint):
        audit(problem.fit(tree, "DecisionTree", **grown).tree_, problem, **claimed)


@pytest.mark.parametrize(
    ("array", "change", "complaint"),
    [
        ("value", 1e-9, "wrong value"),
        ("impurity", 1e-7, "impurity is"),
        ("threshold", 1e-3, "is not"),
        ("n_node_samples", 1, "wrong row count"),
        ("weighted_n_node_samples", 1e-6, "wrong weight"),
        ("missing_go_to_left", 2, "unseen NaN"),
    ],
)
def test_rejects_a_slightly_damaged_tree(array, change, complaint):
    problem = Problem("squared_error", 50, 3)
    fitted = problem.fit(tree, "DecisionTree").tree_
    copy = SimpleNamespace(**{name: np.copy(getattr(fitted, name)) for name in ARRAYS})
    getattr(copy, array)[1] += change
    with pytest.raises(AssertionError, match=complaint):
        audit(copy, problem)
