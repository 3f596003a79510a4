"""A table that has been through a CSV file predicts the same, or an error names the column."""

import datetime as dt
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from frames import FAMILIES
from frames import Y as TARGET
from quickwood import RandomForestRegressor

WORDS = st.text('abAB éß,"', min_size=1, max_size=4).filter(str.strip)
NUMERALS = st.one_of(
    st.integers(-50, 50).map(str),
    st.integers(0, 50).map("{:03}".format),
    st.integers(0, 500).map(lambda n: f"{n / 100:.2f}"),
    st.integers(0, 50).map(lambda n: str(n / 10)),
)
MARKS = st.sampled_from(["?", "-", "3+", "<0.1", "True", "false", "n.d."])
DATES = st.dates(dt.date(1990, 1, 1), dt.date(2040, 1, 1))
MOMENTS = st.datetimes(dt.datetime(1990, 1, 1), dt.datetime(2040, 1, 1))
# Each is a strategy for the values of a column, and the types that it may have.
KINDS = [
    (WORDS, [object, "category"]),
    (WORDS | MARKS | NUMERALS, [object, "category"]),
    (NUMERALS, [object, "category"]),
    (st.one_of(*[NUMERALS] * 2, st.integers(0, 10**6).map(str), MARKS), [object]),
    (st.booleans(), ["boolean", object, "category"]),
    (st.integers(-(2**40), 2**40), ["Int64", "category"]),
    (st.integers(-999, 999).map(lambda n: n / 100), [float, "float32", "category"]),
    (DATES, [object, "M8[s]", "category"]),
    (DATES.map(str) | MARKS, [object]),
    (MOMENTS, ["M8[us]", "datetime64[us, Asia/Kolkata]"]),
    (st.times(), [object]),
    (st.timedeltas(dt.timedelta(0), dt.timedelta(9)), ["m8[us]"]),
]


@st.composite
def columns(draw):
    values, dtypes = draw(st.sampled_from(KINDS))
    levels = draw(
        st.lists(values, min_size=2, max_size=draw(st.sampled_from([4, 30])), unique=True)
    )
    # Beside real gaps, a level that pandas reads as one is lost before any model sees it.
    is_text = isinstance(levels[0], str)
    levels += draw(st.sampled_from([[], [None], *[["NA"], ["None"]] * is_text]))
    return pd.Series(levels * 2, dtype=draw(st.sampled_from(dtypes)))


READERS = [
    lambda text: pd.read_csv(io.StringIO(text)),
    lambda text: pd.read_csv(io.StringIO(text), dtype=str),
    lambda text: pl.read_csv(text.encode(), infer_schema_length=None),
    # Looking for dates in other scripts makes older polars panic.
    lambda text: pl.read_csv(
        text.encode(), infer_schema_length=None, try_parse_dates=text.isascii()
    ),
]


def check(model, X, read):
    """Return how many of the table's readings were refused."""
    expected, refused = model.predict(X), 0
    for rows in [slice(None), *(slice(at, at + 1) for at in range(min(len(X), 16)))]:
        try:
            found = model.predict(read(X[rows].to_csv(index=False)))
        except ValueError as error:
            assert "'x'" in str(error)
            refused += 1
        else:
            assert_array_equal(found, expected[rows])
    return refused


@pytest.mark.parametrize("read", READERS)
@given(columns())
def test_any_column_whole_or_a_row_at_a_time(read, column):
    X = pd.DataFrame({"x": column, "row": 0})
    try:
        model = RandomForestRegressor(3, bootstrap=False, random_state=0).fit(X, np.arange(len(X)))
    except ValueError as error:
        assert "Column 'x'" in str(error)
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*taken for the level")
        check(model, X, read)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "family", ["integers", "decimals", "text", "ordered", "dates", "months", "times", "zoned times"]
)
def test_ordinary_columns_are_never_refused(family, read):
    X = FAMILIES[family][0].assign(row=0)
    assert check(RandomForestRegressor(3, random_state=0).fit(X, TARGET), X, read) == 0
