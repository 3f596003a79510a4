"""A dataset that is shared between fits, and the bags that a fitted forest knows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from quickwood.core import Bootstrap, Categorical, Dataset, Forest, RankCache, find_copies

SEEDS = [3, 1, 4, 1, 5, 9]


def mixed_table(n_rows=900):
    """Numbers with gaps, two categories, and integers that are too fine for float32."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    X[:, 1], X[:, 4] = rng.integers(0, 40, n_rows), rng.integers(0, 5, n_rows)
    X[:, 5] = np.arange(n_rows) % 7  # These can be the codes of a companion.
    X[:, 3] = 2**40 + rng.integers(0, 50, n_rows)
    X[rng.random(n_rows) < 0.1, 2] = np.nan
    effects = rng.normal(size=(2, 40))[:, X[:, 1].astype(int)]
    return X, effects + X[:, 0] + rng.normal(size=(2, n_rows))


def fits(targets):
    """Fits that need the same ranks, other ranks for some columns, or none of the same."""
    first, second = targets
    return [
        (first, {}),
        (second > 0, {"criterion": "gini"}),
        (first, {"categorical": Categorical([1, 4])}),
        (first, {"categorical": Categorical([1, 4]), "max_features": 2}),
        (second, {"categorical": Categorical([1, 4])}),
        (second, {"categorical": Categorical([1], seed=1, hide_levels=False)}),
        (first, {"splitter": "random", "categorical": Categorical([1, 4])}),
        (first, {"splitter": "random"}),
        (first, {"categorical": Categorical([1], companions=[0]), "kind": "quantile"}),
        (second, {}),
    ]


def grown(X, y, arguments, **more):
    return Forest.fit(X, y, seeds=SEEDS, **arguments, **more).to_bytes()


@pytest.mark.parametrize("threads", [1, 4])
def test_fits_on_one_dataset_give_the_trees_of_separate_fits(threads):
    X, targets = mixed_table()
    cases = fits(targets) * 2
    dataset, ranks = Dataset(X), RankCache()
    expected = [grown(X, *case) for case in cases]
    with ThreadPoolExecutor(threads) as pool:
        assert list(pool.map(lambda case: grown(dataset, *case), cases)) == expected
        assert list(pool.map(lambda case: grown(X, *case, ranks=ranks), cases)) == expected


def test_a_companion_that_drops_out_does_not_pass_for_a_feature():
    X, (y, _) = mixed_table()
    X[:, 3], X[:, 5] = X[:, 0] ** 2, 0
    dataset, plain = Dataset(X), {"max_features": 1}
    for arguments in plain, plain | {"categorical": Categorical([], companions=[0])}, plain:
        assert grown(dataset, y, arguments) == grown(X, y, arguments)


@pytest.mark.parametrize("density", [0.05, 0.6])
def test_a_sparse_dataset_is_a_copy_that_serves_any_fit(density):
    X, targets = mixed_table()
    X = csr_array(X * (np.random.default_rng(1).random(X.shape) < density))
    cases = [case for case in fits(targets) if "categorical" not in case[1]] * 2
    dataset, expected = Dataset(X), [grown(X, *case) for case in cases]
    X.data[:] = 0
    assert [grown(dataset, *case) for case in cases] == expected


def test_a_fit_that_fails_leaves_the_dataset_usable():
    X, (y, _) = mixed_table(20_000)
    dataset, arguments = Dataset(X), {"categorical": Categorical([1, 4])}

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Forest.fit(dataset, y, seeds=range(5000), progress=interrupt, **arguments)
    assert grown(dataset, y, arguments) == grown(X, y, arguments)


@pytest.mark.parametrize("change", ["value", "shape"])
def test_a_dataset_refuses_a_table_that_has_changed(change):
    X, (y, _) = mixed_table()
    dataset = Dataset(X)
    Forest.fit(dataset, y, seeds=[0])
    if change == "value":
        X[17, 5] += 1e-12
    else:
        X.resize((450, 12))
    with pytest.raises(ValueError, match="X changed"):
        Forest.fit(dataset, y[: len(X)], seeds=[0])


def test_copies_are_found_for_each_target():
    X, (y, other) = mixed_table()
    X, same, differing = np.tile(X, (2, 1)), np.tile(y, 2), np.concatenate([y, other])
    dataset = Dataset(X)
    for _ in range(2):
        assert_array_equal(find_copies(dataset, same), np.tile(np.arange(len(y)), 2))
        assert find_copies(dataset, differing) is None


def test_a_forest_keeps_its_bags_when_it_is_cut_up_and_joined():
    X, (y, _) = mixed_table()
    bootstrap = Bootstrap(len(X), groups=np.arange(len(X)) // 3)
    forest = Forest.fit(X, y, seeds=SEEDS, bootstrap=bootstrap, categorical=Categorical([1]))
    loaded = pickle.loads(pickle.dumps(forest))
    expected = loaded.predict_oob(X, bootstrap, SEEDS)
    joined = Forest.concatenate([forest.select([0, 1]), forest.select([2, 3, 4, 5])])
    for knows in forest, joined, loaded.with_bags(bootstrap, SEEDS):
        assert knows.seeds.tolist() == SEEDS
        assert_array_equal(knows.predict_oob(X), expected)


def test_bags_that_are_not_known_are_refused():
    X, (y, _) = mixed_table()
    forest, other = (Forest.fit(X, y, seeds=[0], bootstrap=Bootstrap(len(X), n)) for n in (99, 98))
    joined = Forest.concatenate([forest, other])
    assert (joined.seeds.tolist(), joined.bootstrap) == ([0, 0], None)
    for unknown in joined, Forest.from_bytes(forest.to_bytes()):
        with pytest.raises(ValueError, match="not known"):
            unknown.predict_oob(X)
    with pytest.raises(ValueError, match="a seed for each tree"):
        forest.with_bags(forest.bootstrap, [1, 2])


@pytest.mark.parametrize("bootstrap", [False, True])
def test_the_quantile_kind_fills_its_leaves_as_a_later_step_would(bootstrap):
    X, (y, _) = mixed_table()
    bootstrap = bootstrap and Bootstrap(len(X))
    arguments = {"bootstrap": bootstrap, "min_samples_leaf": 5, "categorical": Categorical([1])}
    plain = Forest.fit(X, y, seeds=SEEDS, **arguments)
    later = plain.with_leaf_targets(X, y, (bootstrap, SEEDS) if bootstrap else None)
    assert grown(X, y, arguments, kind="quantile") == later.to_bytes() != plain.to_bytes()


def test_an_error_in_the_table_carries_its_place():
    X, (y, _) = mixed_table()
    X = X.astype(np.float32)
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="row 7, column 2") as caught:
        Forest.fit(X, y)
    error = caught.value
    assert error.template.format(row=error.row, column=error.column) == str(error)
