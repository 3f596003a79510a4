"""Durations and times as y."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
)

X = np.arange(4.0)[:, None]
VALUES = {
    "duration": [dt.timedelta(hours=n) for n in range(4)],
    "instant": [dt.datetime(2024, 1, 1, n) for n in range(4)],
    "zoned": [dt.datetime(2024, 1, 1, n, tzinfo=dt.UTC) for n in range(4)],
    "date": [dt.date(2024, 1, 1 + n) for n in range(4)],
    "clock": [dt.time(n) for n in range(4)],
}
CONTAINERS = {
    "list": list,
    "objects": np.array,
    "numpy": lambda values: pd.Series(values).to_numpy(),
    "numpy scalars": lambda values: list(pd.Series(values).to_numpy()),
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "pandas frame": lambda values: pd.DataFrame({"n": range(4), "t": values}),
    "pandas floats": lambda values: pd.DataFrame({"x": X[:, 0], "t": values}),
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"n": range(4), "t": values}),
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([values]),
    "arrow table": lambda values: pa.table({"x": X[:, 0], "t": values}),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", VALUES)
def test_a_regressor_asks_for_a_unit(kind, container):
    for model in (
        RandomForestRegressor(2),
        RandomForestQuantileRegressor(2),
        DecisionTreeRegressor(),
    ):
        with pytest.raises(ValueError, match=r"durations or times.*Choose a unit"):
            model.fit(X, CONTAINERS[container](VALUES[kind]))


def test_the_cures_work():
    durations = VALUES["duration"]
    hours = pd.Series(durations) / np.timedelta64(1, "h")
    for y in hours, pl.Series(durations).dt.total_seconds() / 3600:
        assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(X), range(4))


def test_durations_can_be_classes():
    y = np.array(VALUES["duration"], "m8[s]")
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)
