"""Forests that were trained apart, as one."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from estimators import FORESTS, fitted, output, problem, small, table
from quickwood import (
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    RandomTreesEmbedding,
    merge,
)
from quickwood.core import Categorical, Forest

X, Y = table()
LABELS = np.digitize(Y, [0.0, 2.0])


@pytest.mark.parametrize("cls", FORESTS)
def test_every_tree_has_an_equal_say(cls):
    parts = [small(cls, n_estimators=n, max_depth=n, random_state=n) for n in (2, 3, 7)]
    parts = [part.fit(*problem(part, seed=seed)) for seed, part in enumerate(parts)]
    merged = merge(iter(parts))
    assert type(merged) is cls
    assert len(merged) == merged.n_estimators == 12
    assert [len(part) for part in parts] == [2, 3, 7]
    assert [tree.max_depth for tree in merged] == [2] * 2 + [3] * 3 + [7] * 7
    expected = sum(len(part) * output(part, X) for part in parts) / 12
    assert_allclose(output(merged, X), expected, atol=1e-12)


def test_embeddings_stand_side_by_side():
    parts = [fitted(RandomTreesEmbedding, random_state=seed)[0] for seed in (1, 2)]
    assert_array_equal(output(merge(parts), X), np.hstack([output(part, X) for part in parts]))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_quantile_forests_pool_their_leaves(criterion):
    options = {"n_estimators": 1, "min_samples_split": 1000, "bootstrap": False}
    low = small(RandomForestQuantileRegressor, **options).fit(X, Y)
    high = small(RandomForestQuantileRegressor, criterion=criterion, **options).fit(X, Y + 100)
    merged = merge([low, high])
    assert_array_equal(merged.predict(X[:1], [0, 0.499, 1]), [[Y.min(), Y.max(), Y.max() + 100]])
    with pytest.raises(ValueError, match="merged"):
        merged.predict_interval(X)


def test_quantile_trees_of_another_criterion_keep_their_targets():
    criteria = "poisson", "squared_error"
    first, second = (
        small(RandomForestQuantileRegressor, max_depth=3, criterion=criterion).fit(X, X[:, :2] ** 2)
        for criterion in criteria
    )
    trees = merge([first, second])._forest.select(range(8, 16))
    assert_array_equal(trees.predict_quantiles(X, [0.13, 0.9]), second.predict(X, [0.13, 0.9]))


def test_shards_may_have_their_own_levels_and_encodings():
    def shard(levels, seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"town": rng.choice(list(levels), 200), "x": rng.normal(size=200)})
        frame["id"] = rng.integers(1000, size=200) + (2**55 if seed else 0)
        return frame, frame["x"] + frame["town"].map(ord) + frame["id"] % 1000 / 100

    shards = [shard(levels, seed) for seed, levels in enumerate(["cde", "abcz", "ez"])]
    parts = [small(RandomForestRegressor).fit(*rows) for rows in shards]
    new = pd.concat([frame[:20] for frame, _ in shards] + [shard("ay", 5)[0][:20]])
    expected = np.mean([part.predict(new) for part in parts], axis=0)
    assert_allclose(merge(parts).predict(new), expected, rtol=1e-12)
    assert_allclose(merge([parts[2], merge(parts[:2])]).predict(new), expected, rtol=1e-12)


def test_forests_that_each_bring_new_levels_take_linear_room():
    levels, n_forests = 20, 200
    codes = np.arange(levels).repeat(4)[:, None]
    own = Forest.fit(codes, codes[:, 0] ** 2.0, seeds=[0], categorical=Categorical([0]))
    moved = [np.arange(levels)[::-1] + place * levels for place in range(n_forests)]
    saved = Forest.concatenate([own.recoded(0, new.tolist()) for new in moved]).to_bytes()
    assert len(saved) < 1.2 * n_forests * len(own.to_bytes())

    merged = Forest.from_bytes(saved)
    expected = own.predict(np.r_[np.arange(levels), levels, -1][:, None])
    for place in (0, 3, n_forests - 1):
        rows = np.r_[moved[place], moved[place - 1][0], -1][:, None]
        assert_array_equal(merged.select([place]).predict(rows), expected)
    shifted = merged.recoded(0, range(1, levels * n_forests + 1))
    assert_array_equal(shifted.predict(rows[:-1] + 1), merged.predict(rows[:-1]))
    # The description has a row for every code, whichever way the table is kept.
    step, unmoved = merged.encoding[-1], own.encoding[-1]
    assert_array_equal(step["values"][moved[-1] + 1], unmoved["values"][1:])
    assert_array_equal(step["values"][1:-levels], step["unseen"])


def test_a_merged_forest_has_no_bags_but_can_grow():
    options = {"n_estimators": 30, "oob_score": True}
    merged = merge(fitted(RandomForestRegressor, random_state=s, **options)[0] for s in (1, 2))
    assert not hasattr(merged, "oob_score_")
    with pytest.raises(ValueError, match="merged"):
        _ = merged.estimators_samples_
    merged.set_params(warm_start=True, oob_score=False, n_estimators=65)
    assert len(merged.fit(X, Y)) == 65


def test_repeated_trees_are_warned_of():
    with pytest.warns(UserWarning, match="its own random_state"):
        merge([fitted(RandomForestRegressor)[0] for _ in range(2)])


@pytest.mark.parametrize(
    ("other", "rows", "labels", "cause"),
    [
        (ExtraTreesClassifier(2), X, LABELS, "type"),
        (RandomForestClassifier(2), X[:, :3], LABELS, "number of columns, 4 and 3"),
        (RandomForestClassifier(2), pd.DataFrame(X, columns=list("abcd")), LABELS, "column names"),
        (RandomForestClassifier(2), X, LABELS + 1, "classes"),
        (RandomForestClassifier(2), X, LABELS % 2, "classes"),
        (RandomForestClassifier(2), X, np.c_[LABELS, LABELS], "outputs"),
        (RandomForestClassifier(2, voting="hard"), X, LABELS, "voting"),
        (RandomForestClassifier(2, categorical_features=[1]), X.round(), LABELS, "column 1 holds"),
    ],
)
def test_forests_that_differ_are_refused(other, rows, labels, cause):
    with pytest.raises(ValueError, match=f"Forests 0 and 1 cannot be merged: .*{cause}"):
        merge([small(RandomForestClassifier).fit(X, LABELS), other.fit(rows, labels)])


def test_what_is_no_list_of_fitted_forests_is_refused():
    forest = fitted(RandomForestRegressor)[0]
    with pytest.raises(ValueError, match="no forests"):
        merge([])
    with pytest.raises(TypeError, match="not one forest"):
        merge(forest)
    with pytest.raises(NotFittedError):
        merge([forest, RandomForestRegressor()])
    for other in DecisionTreeRegressor(), sklearn.ensemble.RandomForestRegressor(2):
        with pytest.raises(TypeError, match="item 1 is a"):
            merge([forest, other.fit(X, Y)])


def test_an_identifiers_trees_answer_as_before_once_other_levels_are_known():
    mails = [f"{n}@a.org" for n in range(100)] + ["none"] * 100
    tables = [pd.DataFrame({"mail": m}) for m in (mails, ["r@b.org", "none"] * 100)]
    first, second = (
        RandomForestRegressor(8, random_state=0, warm_start=True).fit(X, X["mail"] != "none")
        for X in tables
    )
    row = tables[1][:1]
    leaves = first.apply(row)
    assert merge([first, second]).predict(row) == merge([second, first]).predict(row) == 1
    first.set_params(n_estimators=9).fit(tables[1], tables[1]["mail"] != "none")
    assert_array_equal(first.apply(row)[:, :8], leaves)
