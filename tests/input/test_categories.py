"""Categories help where they carry signal, do no harm elsewhere, and keep OOB figures honest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.inspection import partial_dependence

from estimators import ALL, output, small
from quickwood import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
    oob_importance,
    shap_values,
)
from quickwood._input.schema import join_schemas
from quickwood.core import Bootstrap, Categorical, Forest, tree_seeds


def noise(rng, n):
    return rng.integers(0, 40, (n, 8)), rng.normal(size=n), list(range(8))


def weak_effects(size):
    def make(rng, n):
        X, y, columns = noise(rng, n)
        return X, y + rng.normal(0, size, (8, 40))[columns, X].sum(axis=1), columns

    return make


def flips(levels):
    def make(rng, n):
        level, x = rng.integers(0, levels, n), rng.normal(size=n)
        return np.c_[level, x], np.where(level % 2, x, -x) + rng.normal(0, 0.2, n), [0]

    return make


def lines(levels):
    def make(rng, n):
        level, x = rng.integers(0, levels, n), rng.normal(size=n)
        slope, intercept = rng.normal(size=(2, levels))[:, level]
        return np.c_[level, x], slope * x + intercept + rng.normal(0, 0.2, n), [0]

    return make


def zip_codes(levels, effect):
    def make(rng, n):
        X, y = make_friedman1(n, 6, noise=1, random_state=rng.integers(1000))
        level = rng.integers(0, levels, n)
        return np.c_[level, X], y + effect * rng.normal(size=levels)[level], [0]

    return make


def mean_scores(make, n_rows, seeds, cls=RandomForestRegressor, **parameters):
    """Test and OOB scores, averaged over seeds."""
    scores = []
    for seed in range(seeds):
        X, y, columns = make(np.random.default_rng(seed), n_rows + 6000)
        settings = {"categorical_features": columns, "oob_score": True, "bootstrap": True}
        model = cls(40, random_state=seed, **settings | parameters).fit(X[:n_rows], y[:n_rows])
        scores.append([model.score(X[n_rows:], y[n_rows:]), model.oob_score_])
    return np.mean(scores, axis=0)


# Each floor rules out one of the simpler encodings: codes alone, levels ordered by their means,
# or cross-fitted means alone.
@pytest.mark.parametrize(
    ("make", "n_rows", "seeds", "floor"),
    [
        pytest.param(noise, 1125, 5, -0.10, id="noise"),
        # Sixty rows a level leak little in one column, but eight columns add up.
        pytest.param(noise, 2400, 5, -0.08, id="frequent noise"),
        pytest.param(weak_effects(0.2), 2400, 5, 0.06, id="weak effects"),
        pytest.param(flips(2), 2250, 5, 0.90, id="2 flips"),
        pytest.param(flips(40), 2250, 10, 0.58, id="40 flips"),
        pytest.param(flips(150), 2250, 5, 0.13, id="150 flips"),
        pytest.param(lines(40), 2250, 20, 0.89, id="40 lines"),
        pytest.param(lines(150), 2250, 10, 0.55, id="150 lines"),
    ],
)
def test_interactions_are_found_and_oob_does_not_flatter(make, n_rows, seeds, floor):
    test, oob = mean_scores(make, n_rows, seeds)
    assert test > floor
    assert oob < test + 0.02


@pytest.mark.parametrize(
    ("levels", "effect", "gain"), [(4000, 0, -0.005), (4000, 3, 0.06), (200, 3, 0.08)]
)
def test_zip_codes_beat_their_bare_numbers_or_do_no_harm(levels, effect, gain):
    test, oob = mean_scores(zip_codes(levels, effect), 7500, 2)
    bare, _ = mean_scores(zip_codes(levels, effect), 7500, 2, categorical_features=None)
    assert test > bare + gain
    assert oob < test + 0.02


def many_classes(rng, n):
    level = rng.integers(0, 600, n)
    y = np.where(rng.random(n) < 0.8, rng.integers(0, 4, 600)[level], rng.integers(0, 4, n))
    return np.c_[level, rng.normal(size=(n, 5))], y, [0]


def two_classes(rng, n):
    X, y, columns = many_classes(rng, n)
    return X, y % 2, columns


def opposed_outputs(rng, n):
    """The outputs' sum says nothing about the level."""
    level = rng.integers(0, 600, n)
    y = np.outer(rng.normal(size=600)[level], [1, -1]) + rng.normal(0, 0.3, (n, 2))
    return np.c_[level, rng.normal(size=(n, 5))], y, [0]


@pytest.mark.parametrize(
    ("make", "cls"),
    [
        (two_classes, RandomForestClassifier),
        (many_classes, RandomForestClassifier),
        (opposed_outputs, RandomForestRegressor),
        (opposed_outputs, ExtraTreesRegressor),
    ],
)
def test_scores_serve_every_task(make, cls):
    test, oob = mean_scores(make, 3000, 2, cls)
    assert test > mean_scores(make, 3000, 2, cls, categorical_features=None)[0] + 0.15
    assert oob < test + 0.02


def test_a_level_that_is_a_group_does_not_leak_into_its_own_oob_rows():
    rng = np.random.default_rng(0)
    patient = np.arange(60).repeat(60)
    X, y = np.c_[patient, rng.normal(size=3600)], rng.normal(size=60)[patient]
    model = RandomForestRegressor(40, oob_score=True, categorical_features=[0], random_state=0)
    assert model.fit(X, y).oob_score_ > 0.99
    assert model.fit(X, y, groups=patient).oob_score_ < 0.02


def test_scores_are_means_without_one_fold_unless_the_level_is_frequent():
    rng = np.random.default_rng(0)
    level = np.r_[np.zeros(60), 1 + np.arange(40)].astype(int)
    y = rng.normal(size=41)[level]
    weights = np.r_[np.ones(60), rng.uniform(1, 2, 40)]
    forest = Forest.fit(
        level[:, None], y, categorical=Categorical([0], weights=weights, hide_levels=False)
    )
    scores = forest.encoding[1]["values"][1:]
    # Without noise nothing is shrunk. A lone row's own fold is left with the prior, 0.
    centred = (y - np.average(y, weights=weights))[np.unique(level, return_index=True)[1]]
    expected = np.outer(centred * scores[0, 0] / centred[0], np.ones(5))
    assert (scores == 0).sum(axis=1).tolist() == [0] + [1] * 40
    assert_allclose(scores, np.where(scores == 0, 0, expected), rtol=1e-5)
    for tree in range(10):
        assert set(forest.nodes(tree)["feature"]) - {-2, 0} <= {1 + tree % 5}


NOISES = {
    "normal": lambda rng, n: {"y": rng.normal(size=n)},
    "heavy tails": lambda rng, n: {"y": rng.lognormal(0, 2, n)},
    "outputs": lambda rng, n: {"y": rng.normal(size=(n, 6))},
    "classes": lambda rng, n: {"y": rng.integers(0, 10, n), "criterion": "gini"},
    "a rare class": lambda rng, n: {"y": rng.random(n) < 0.03, "criterion": "gini"},
    "weights": lambda rng, n: {"y": rng.normal(size=n), "weights": rng.lognormal(0, 1.5, n)},
    "groups": lambda rng, n: {
        "y": rng.normal(size=n // 4).repeat(4),
        "bootstrap": Bootstrap(n, groups=np.arange(n) // 4),
    },
}


@pytest.mark.parametrize("levels", [10, 300])
@pytest.mark.parametrize("noise", NOISES)
def test_levels_that_differ_by_chance_are_seldom_scored(noise, levels):
    rng, n, columns = np.random.default_rng(0), 2000, 200
    table = NOISES[noise](rng, n)
    X = rng.integers(0, levels, (n // 4, columns)).repeat(4, axis=0)
    weights = table.pop("weights", None)
    categorical = Categorical(range(columns), weights=weights, hide_levels=False)
    forest = Forest.fit(X, **table, categorical=categorical, seeds=[0], max_depth=1)
    # Where nothing is hidden, an unseen level has the score 0, but no code.
    assert sum(step["unseen"] == 0 for step in forest.encoding) < 0.08 * columns


def test_rows_of_no_weight_teach_nothing():
    X, y, columns = zip_codes(50, 3)(np.random.default_rng(0), 400)
    weights = np.arange(400) % 2
    model = small(RandomForestRegressor, categorical_features=columns)
    expected = model.fit(X, y, weights).predict(X)
    assert_array_equal(model.fit(X, np.where(weights, y, 1e6), weights).predict(X), expected)


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-400, 0), (2.0**400, 0), (1, 2.0**40)])
def test_the_targets_unit_and_offset_do_not_matter(scale, offset):
    X, y, columns = zip_codes(50, 3)(np.random.default_rng(0), 400)
    y = np.round(64 * y) / 64
    model = small(RandomForestRegressor, categorical_features=columns, max_depth=4)
    assert_array_equal(model.fit(X, y).apply(X), model.fit(X, scale * y + offset).apply(X))


@pytest.mark.parametrize("levels", [["clay", "loam", "sand"], [10, 20, 30]])
@pytest.mark.parametrize("copies", [1, 2, 4, 30])
def test_a_clean_table_comes_out_right_even_row_by_row(levels, copies):
    X = pd.DataFrame({"soil": pd.Categorical(levels * copies)})
    for seed in range(10):
        model = RandomForestRegressor(1, bootstrap=False, random_state=seed)
        model.fit(X, [1, 9, 5] * copies)
        alone = [pd.DataFrame({"soil": pd.Categorical([level])}) for level in levels]
        assert [model.predict(row)[0] for row in alone] == [1, 9, 5]


def test_an_unseen_level_follows_the_majority_and_missing_is_a_level():
    X = pd.DataFrame({"n": pd.Categorical([10] * 2 + [20] * 8 + [30] * 2 + [None] * 2)})
    for seed in range(10):
        tree = DecisionTreeRegressor(random_state=seed).fit(
            X, [1] * 2 + [5] * 8 + [9] * 2 + [0] * 2
        )
        assert tree.predict(pd.DataFrame({"n": [99, 15, np.nan, 30]})).tolist() == [5, 5, 0, 9]


def test_ordered_levels_keep_their_order_even_those_without_rows():
    sizes = pd.CategoricalDtype(["XS", "S", "M", "L", "XL"], ordered=True)
    X = pd.DataFrame({"size": pd.Series(["S", "M", "L"], dtype=sizes)})
    tree = DecisionTreeRegressor(monotonic_cst=[1]).fit(X, [1, 2, 3])
    assert tree.predict(pd.DataFrame({"size": ["XL", "M", "XS"]})).tolist() == [3, 2, 1]
    with pytest.raises(ValueError, match=r"monotonic.*'size'"):
        tree.fit(X.astype(str), [1, 2, 3])


def towns(n_rows=300, seed=0, names="abcdefghijklmnop"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "town": rng.choice(list(names), n_rows)})
    X["stamp"] = 1_750_000_000_000 + rng.integers(0, 2, n_rows) * 10**10 + rng.permutation(n_rows)
    return X, X["town"].map(ord).to_numpy(float) % 5 + X["x"].to_numpy() + rng.normal(
        0, 0.1, n_rows
    )


@pytest.mark.parametrize("chosen", [["town"], [1], [False, True, False], pd.Index(["town"])])
def test_columns_are_chosen_by_name_position_or_mask(chosen):
    X, y = towns()
    expected = small(RandomForestRegressor).fit(X, y).predict(X)
    numbered = X.assign(town=X["town"].map(ord).astype(float) - 100.5)
    model = small(RandomForestRegressor, categorical_features=chosen).fit(numbered, y)
    assert_array_equal(model.predict(numbered), expected)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [(None, "'town'.* not among"), (["x"], "'town'.* not among"), (["city"], "lacks.*'city'")],
)
def test_a_wrong_choice_of_columns_is_refused(chosen, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(categorical_features=chosen).fit(*towns())


def test_max_features_counts_columns_not_views():
    X, y = towns()
    X = X.assign(x=X["x"].round().astype(str) + "!")[["x", "town"]]
    forest = RandomForestRegressor(20, max_features=2, max_depth=1, bootstrap=False).fit(X, y)
    assert np.count_nonzero(forest.feature_importances_) == 1
    assert np.count_nonzero(forest.set_params(max_features=1).fit(X, y).feature_importances_) == 2


def test_the_embedding_uses_codes_alone():
    encoder = small(RandomTreesEmbedding).fit(towns()[0]).to_sklearn()["encode"]
    assert encoder.get_feature_names_out().tolist() == ["x", "town", "stamp"]


def test_threads_and_warm_starts_give_the_same_model():
    X, y = towns(3000, names=map(chr, range(200, 400)))
    whole = RandomForestRegressor(12, max_depth=6, random_state=0, oob_score=False, n_jobs=1).fit(
        X, y
    )
    parts = RandomForestRegressor(3, max_depth=6, random_state=0, warm_start=True, n_jobs=3).fit(
        X, y
    )
    parts.set_params(n_estimators=12).fit(X, y)
    assert parts._forest.to_bytes() == whole._forest.to_bytes()


def test_a_warm_start_on_other_levels_leaves_the_first_trees_alone():
    (X, y), (other, z) = towns(), towns(seed=1, names="ZYXabc")
    model = RandomForestRegressor(4, random_state=0, warm_start=True).fit(X, y)
    both = pd.concat([X[:40], other[:40]])
    before = model.apply(both)
    model.set_params(n_estimators=100).fit(other, z)
    assert_array_equal(model.apply(both)[:, :4], before)
    assert model.score(other, z) > 0.9
    with pytest.raises(ValueError, match=r"'town'.* text at fit"):
        model.set_params(n_estimators=101).fit(other.assign(town=1), z)


def test_forests_from_other_frames_join_into_their_mean():
    tables = [towns(), towns(seed=1, names="ZYXabc")]
    first, second = (small(RandomForestRegressor).fit(*table) for table in tables)
    both = pd.concat([X[:40] for X, _ in tables])
    expected = (first.predict(both) + second.predict(both)) / 2
    schemas, forests = [first._schema, second._schema], [first._forest, second._forest]
    first._schema, moved = join_schemas(schemas, forests)
    first._forest = Forest.concatenate(moved)
    assert_allclose(first.predict(both), expected)


def test_the_core_grows_tree_ranges_and_loads_them():
    X, y, _ = zip_codes(50, 3)(np.random.default_rng(0), 400)
    seeds, levels = tree_seeds(0, 7), Categorical([0], seed=1)
    whole = Forest.fit(X, y, seeds=seeds, categorical=levels)
    parts = [
        Forest.fit(X, y, seeds=seeds[a:b], categorical=levels, first_tree=a)
        for a, b in [(0, 3), (3, 7)]
    ]
    loaded = Forest.from_bytes(Forest.concatenate(parts).to_bytes())
    assert_array_equal(loaded.predict(X), whole.predict(X))
    with pytest.raises(ValueError, match="column 1 of X is categorical"):
        Forest.fit(X, y, categorical=Categorical([1]))


@pytest.mark.parametrize("cls", ALL)
def test_encoded_trees_are_exported_only_behind_their_encoder(cls):
    X, y = towns()
    model = small(cls).fit(X, y > 2)
    with pytest.raises(ValueError, match=r"'town' holds categories.*to_sklearn"):
        _ = getattr(model, "estimators_", [model])[0].tree_
    pipeline = model.to_sklearn()
    assert type(pipeline["model"]).__module__.startswith("sklearn.")
    new = towns(seed=1, names="abcdefZ")[0]
    assert_allclose(output(pipeline, new), output(model, new))


def test_partial_dependence_sees_the_original_columns():
    X, y = towns(1000)
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    for feature in ("x", "town"):
        settings = {"categorical_features": ["town"], "grid_resolution": 10}
        quick = partial_dependence(model, X, [feature], **settings)
        brute = partial_dependence(model, X, [feature], method="brute", **settings)
        assert np.ptp(brute["average"]) > 3
        assert_allclose(quick["average"], brute["average"], atol=0.3)


def test_explanations_are_by_column_and_a_noise_category_earns_nothing():
    X, y = towns(1500)
    X["zip"] = pd.Categorical(np.random.default_rng(1).integers(0, 500, 1500))
    model = RandomForestRegressor(30, random_state=0).fit(X, y)
    shap = shap_values(model, X[:20])
    assert shap.values.shape == (20, 4)
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, model.predict(X[:20]))
    x, town, stamp, noise = oob_importance(model, X, y).importances_mean
    assert max(abs(stamp), abs(noise)) < 0.01 * min(x, town)
