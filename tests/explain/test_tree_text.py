"""A printed tree, read as a person would read it, sends every row where the tree does."""

import operator
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import quickwood
from estimators import fitted, small
from frames import messy_table
from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    export_text,
)

SIGNS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


def conditions(tree, **options):
    """Each node's depth and condition, in the order of the node ids."""
    lines = export_text(tree, **options).splitlines()
    return [(line.count("|"), line.rpartition(" -> ")[0].lstrip("|- ")) for line in lines]


def compare(column, sign, text):
    if column.name in ("sold", "visit", "seen"):
        return sign(pd.to_datetime(column.replace("never", None)), pd.Timestamp(text))
    if column.name == "wait":
        size = pd.Timedelta(re.sub(r"(?<![:\d])(\d\d:\d\d)$", r"\1:00", text.lstrip("-")))
        return sign(column, -size if text.startswith("-") else size)
    if column.name == "ticket":
        return column.map(lambda number: sign(int(number), Fraction(text)))
    return sign(pd.to_numeric(column, errors="coerce").astype(np.float32), np.float32(text))


def holds(condition, X, known):
    """Which rows of X meet a condition. `known` has the levels of the fit."""
    name, rest = condition.split(" ", 1)
    column, met = X[name], np.zeros(len(X), bool)
    is_new = column.notna() & ~column.isin(known[name])
    for test in rest.removeprefix("is ").split(" or "):
        sign, _, text = test.partition(" ")
        if sign in SIGNS:
            met |= compare(column, SIGNS[sign], text)
        elif sign == "in":
            met |= column.notna() & column.astype(str).isin(text[1:-1].split(", "))
        else:
            is_read = column.notna() & ~column.isin(["?", "n.a.", "never"])
            cases = {"missing": column.isna(), "not missing": column.notna(), "unseen": is_new}
            met |= (cases | {"a number": is_read, "a time": is_read})[test]
    return np.asarray(met)


def assert_reads_right(tree, X, known):
    paths, above = tree.decision_path(X).toarray().T, {0: np.ones(len(X), bool)}
    for node, (depth, condition) in enumerate(conditions(tree, max_levels=None)[1:], 1):
        above[depth] = above[depth - 1] & holds(condition, X, known)
        assert_array_equal(above[depth], paths[node], condition)


@pytest.mark.parametrize("cls", [DecisionTreeRegressor, RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("seed", range(2))
def test_conditions_on_every_kind_of_column(cls, seed):
    X, y = messy_table(seed=seed)
    model = small(cls, max_features=2, min_samples_leaf=2, handle_unknown="ignore").fit(X, y)
    rows = X.apply(lambda column: column.sample(frac=1, random_state=len(column.name)).array)
    rows.loc[::9, "city"] = "Atlantis"
    for tree in getattr(model, "estimators_", [model])[:2]:
        assert_reads_right(tree, pd.concat([X, rows], ignore_index=True), X)


@given(
    st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=2, max_size=12),
    st.sampled_from([DecisionTreeRegressor, ExtraTreeRegressor]),
)
def test_thresholds_are_exact_for_any_float32(values, cls):
    X = pd.DataFrame({"x": np.array(values, np.float32)})
    tree = cls(random_state=0).fit(X, np.arange(len(X)))
    cuts = tree.tree_.threshold[tree.tree_.feature == 0].astype(np.float32)
    near = np.r_[X.x, cuts, np.nextafter(cuts, np.float32(np.inf)), np.float32(np.nan)]
    assert_reads_right(tree, pd.DataFrame({"x": near}), X)


def test_the_structure_is_scikit_learns():
    tree, _, _ = fitted(DecisionTreeRegressor, max_depth=4)
    theirs = sklearn.tree.export_text(tree.to_sklearn(), decimals=9)
    expected = re.findall(r"feature_(\d) ([<>])=? +(\S+)", theirs)
    found = [re.match(r"x(\d) ([<>])=? (\S+)", text).groups() for _, text in conditions(tree)[1:]]
    assert [test[:2] for test in found] == [test[:2] for test in expected]
    assert [float(test[2]) for test in found] == pytest.approx([float(t[2]) for t in expected])


def stump(values, **options):
    """The two conditions of a tree that parts the first half of `values` from the second."""
    y = np.arange(len(values)) >= len(values) / 2
    tree = DecisionTreeRegressor(max_depth=1).fit(pd.DataFrame({"v": values}), y)
    return [text.removesuffix(" or missing") for _, text in conditions(tree, **options)[1:]]


@pytest.mark.parametrize(
    ("values", "left"),
    [
        ([0.3, 0.4], "v <= 0.35"),
        ([0.2, 0.5], "v <= 0.35"),
        ([1999, 2000], "v <= 1999.5"),
        ([2**62, 2**62 + 1, 2**62 + 2, 2**62 + 3], f"v <= {2**62 + 1}.5"),
        (pd.to_datetime(["2005-05-16", "2005-05-17"]), "v <= 2005-05-16"),
        (pd.to_datetime(["1905-05-16", "1905-05-17"]), "v <= 1905-05-16"),
        (pd.to_datetime(["2005-05-16 06:00", "2005-05-16 06:01"]), "v <= 2005-05-16 06:00"),
        (pd.to_timedelta([1, 2], "D"), "v <= 1 day"),
        (pd.to_timedelta([1, 2], "h"), "v <= 01:30"),
    ],
)
def test_thresholds_are_written_simply(values, left):
    assert stump(values)[0].replace(" < ", " <= ") == left


def test_dates_stay_dates_in_a_file_and_times_stay_times_after_a_warm_start(tmp_path):
    days = pd.DataFrame({"v": pd.to_datetime(["2005-05-16", "2005-05-17"] * 9)})
    model = RandomForestRegressor(1, warm_start=True, random_state=0).fit(days, [0, 1] * 9)
    quickwood.save(model, tmp_path / "model.qw")
    assert "v > 2005-05-16 " in export_text(quickwood.load(tmp_path / "model.qw")[0])
    hours = pd.DataFrame({"v": pd.to_datetime(["2005-05-16 06:00", "2005-05-16 18:00"] * 9)})
    model.set_params(n_estimators=2).fit(hours, [0, 1] * 9)
    assert re.search(r"v > 2005-05-16 1\d:\d\d ", export_text(model[1]))


def test_long_lists_of_levels_are_shortened():
    levels = np.repeat([f"L{at:02}" for at in range(40)], 5)
    assert "v in {L00, L01, L02, ... 17 more}" in " ".join(stump(levels, max_levels=3))
    ordered = pd.Categorical(levels, ordered=True)
    assert stump(ordered, max_levels=3)[0] == "v in {L00, L01, ..., L19}"


def test_text_that_could_be_misread_is_quoted():
    X = pd.DataFrame({"a\nb": ["x, y", "z"] * 5})
    text = export_text(DecisionTreeClassifier().fit(X, ["no\nway", "yes"] * 5))
    assert len(text.splitlines()) == 3
    assert "'a\\nb' in {'x, y'}" in text and "-> 'no\\nway' 100% (5 rows)" in text


def test_a_member_speaks_in_the_names_of_its_forest():
    X = pd.DataFrame({"age": np.arange(40.0)})
    forest = small(RandomForestClassifier).fit(X, np.where(X.age < 20, "young", "old"))
    assert re.search(r"age <= .* -> young 100%", export_text(forest[0]))


def test_a_rare_class_and_small_numbers_are_not_rounded_away():
    X = np.repeat([0, 1, 2], 5000)[:, None]
    is_fraud = np.isin(np.arange(15_000), [0, *range(5000, 5020)])
    text = export_text(DecisionTreeClassifier().fit(X, is_fraud))
    assert {"99.86%", "99.980%", "99.60%", "100%"} <= set(text.split())
    y = np.array([0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 1e6])
    assert "-> 0.0300 (1 row)" in export_text(DecisionTreeRegressor().fit(np.arange(7)[:, None], y))


def test_depth_is_limited_or_not():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    tree = DecisionTreeRegressor().fit(X, y)
    assert tree.get_depth() > 1000
    assert len(export_text(tree).splitlines()) == tree.tree_.node_count
    assert export_text(tree, 0) == "all rows -> 0.500 (1,500 rows) ..."
    with pytest.raises(ValueError, match="Lower max_depth"):
        quickwood.plot_tree(tree, None)
    with pytest.raises(ValueError, match="max_depth"):
        export_text(tree, -1)


def test_a_forest_is_not_one_tree():
    with pytest.raises(TypeError, match=r"estimators_\[0\]"):
        export_text(fitted(RandomForestRegressor)[0])
