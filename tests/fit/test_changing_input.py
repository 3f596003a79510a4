"""A table that is written to during its fit gives an error, or the model of its first values."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

from estimators import table
from quickwood import GridSearchOOB, RandomForestQuantileRegressor, RandomForestRegressor
from quickwood._fit.plan import FitPlan
from quickwood.core import Dataset, Forest


def fit_while(change, X, y, **arguments):
    """Calls `change` with a count, whenever a fit in the core reports that it is under way."""
    for n_trees in 100, 1000, 10_000:
        calls = []

        def progress(done, calls=calls, n_trees=n_trees):
            if 0 < done < n_trees // 2:
                change(len(calls))
                calls.append(done)

        forest = Forest.fit(X, y, seeds=range(n_trees), n_jobs=1, progress=progress, **arguments)
        if len(calls) > 1:
            return forest
    pytest.fail("every fit ended too soon")


@pytest.mark.parametrize("cells", [np.s_[:], np.s_[:, 2], np.s_[1234, 1]])
def test_a_change_to_x_is_refused(cells):
    X, y = table(4000)

    def change(_):
        X[cells] += 1

    with pytest.raises(ValueError, match="X changed during the fit"):
        fit_while(change, X, y)


def test_a_refill_is_refused_though_it_is_undone():
    X, y = table(4000)
    first = X.copy()

    def change(count):
        X[:] = first if count else 2 * first

    with pytest.raises(ValueError, match="X changed during the fit"):
        fit_while(change, X, y)


@pytest.mark.parametrize(("criterion", "dtype"), [("gini", np.uint32), ("squared_error", float)])
def test_targets_and_weights_count_as_they_were(criterion, dtype):
    X, y = table(4000)
    y, weights = (y > 1).astype(dtype), np.linspace(1, 2, len(y))
    first = y.copy(), weights.copy()
    arguments = {"criterion": criterion, "bootstrap": False}

    def change(count):
        y[:], weights[:] = (7, np.nan) if count else (first[0], first[1])

    forest = fit_while(change, X, y, sample_weight=weights, **arguments)
    last = [forest.n_trees - 1]
    expected = Forest.fit(X, first[0], seeds=last, sample_weight=first[1], **arguments)
    assert_array_equal(forest.select(last).predict(X), expected.predict(X))


@pytest.mark.parametrize("container", [np.asarray, partial(pd.DataFrame, copy=False), csr_array])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(30, oob_score=True, random_state=0),
        RandomForestRegressor("auto", random_state=0),
        RandomForestQuantileRegressor(30, random_state=0),
        RandomForestQuantileRegressor(3, bootstrap=False, random_state=0),
        GridSearchOOB(RandomForestRegressor(30, random_state=0), {"max_features": [1, 2]}),
    ],
)
def test_a_change_after_the_trees_have_grown_never_reaches_the_model(model, container, monkeypatch):
    X, y = table(300)
    model, given, grow = clone(model), container(X), FitPlan.grow
    values = given.data if container is csr_array else X.ravel()

    def grow_and_change(*arguments):
        trees = grow(*arguments)
        values[29] += 1
        return trees

    monkeypatch.setattr(FitPlan, "grow", grow_and_change)
    if container is not csr_array:
        with pytest.raises(ValueError, match="X changed during the fit"):
            model.fit(given, y)
        assert not hasattr(model, "n_features_in_")
        return
    # A sparse matrix is copied once, and the whole fit reads that copy.
    states = []
    for rows in given, csr_array(X):
        model.fit(rows, y)
        states.append(getattr(model, "best_estimator_", model).__getstate__())
        monkeypatch.undo()
    np.testing.assert_equal(*states)


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "part", [np.s_[:], np.s_[::-1, ::-1], np.s_[1:, 1:], np.s_[::2, ::3], np.s_[:, 2:3], np.s_[4:5]]
)
def test_a_dataset_watches_a_view_and_nothing_else(dtype, order, part):
    for shape in (7, 5), (5, 300_000), (300_000, 5):
        whole, inside = np.zeros(shape, dtype, order), np.zeros(shape, bool)
        inside[part] = True
        dataset = Dataset(whole[part])
        for cell in (0, 0), (0, 2), (4, 0), (1, 1), (4, 3), (-1, 2), (4, -1), (-1, -1):
            whole[cell] = 1
            with pytest.raises(ValueError, match="X changed") if inside[cell] else nullcontext():
                dataset.verify()
            whole[cell] = 0
