"""One column of each kind, in every form that the frame libraries have for it."""

import datetime as dt
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

RNG = np.random.default_rng(0)
N = 120
K = RNG.integers(0, 12, N).tolist()
GAPS = (np.arange(N) % 7 == 1).tolist()
Y = RNG.normal(size=12)[K] + 3 * np.array(GAPS) + RNG.normal(0, 0.1, N)
NOON = dt.datetime(2024, 3, 30, 12)


def column(make, null=None, gaps=True):
    return [null if gap and gaps else make(k) for k, gap in zip(K, GAPS, strict=True)]


def in_pandas(values, dtype):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def in_polars(values, dtype):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


def in_arrow(values, kind):
    return pa.table(
        {"x": pa.chunked_array([pa.array(values[:50], kind), pa.array(values[50:], kind)])}
    )


def everywhere(values, pandas_types, polars_types, arrow_types):
    return [
        *(in_pandas(values, dtype) for dtype in pandas_types),
        *(in_pandas(values, pd.ArrowDtype(kind)) for kind in arrow_types[:1]),
        *(in_polars(values, dtype) for dtype in polars_types),
        *(in_arrow(values, kind) for kind in arrow_types),
    ]


def text(k):
    return f"level {k}"


def instant(k):
    return NOON + dt.timedelta(seconds=k * k)


WORDS = pa.dictionary(pa.int8(), pa.string())
LEVELS = [text(k) for k in range(12)]
ARROW_UUIDS = [pa.uuid()] if hasattr(pa, "uuid") else []  # Since PyArrow 18.
BIG = 2**62
ZONED = column(lambda k: instant(k).replace(tzinfo=dt.UTC))
# Each family holds the same data in many forms.
FAMILIES = {
    "integers": [
        *everywhere(
            column(int),
            ["float64", "float32", "Int8", "UInt64", "Float32", object, "Sparse[float]"],
            [pl.Int16, pl.Float32, pl.Int128, pl.Decimal(9, 0)],
            [pa.int32(), pa.float64(), pa.decimal128(9, 0)],
        ),
        *(in_pandas(column(int, null), object) for null in (np.nan, pd.NA, pd.NaT)),
        *(in_pandas(column(str, null), "string") for null in (None, "", " ", "NaN", "NA", "null")),
    ],
    "decimals": [
        in_pandas(column(lambda k: k / 4), float),
        in_pandas(column(lambda k: Decimal(k) / 4, Decimal("NaN")), object),
        *everywhere(
            column(lambda k: Decimal(k) / 4), [], [pl.Decimal(9, 2)], [pa.decimal128(9, 2)]
        ),
    ],
    "booleans": everywhere(
        column(lambda k: k > 5), [float, "boolean", object], [pl.Boolean], [pa.bool_()]
    ),
    "ids": [
        *everywhere(
            column(lambda k: BIG + k),
            ["Int64", "UInt64", object],
            [pl.Int64, pl.UInt64, pl.Decimal(20, 0)],
            [pa.int64(), pa.decimal128(20, 0)],
        ),
        in_polars(column(lambda k: str(BIG + k)), pl.String),
    ],
    "unsigned ids": everywhere(
        column(lambda k: 2 * BIG + k),
        ["UInt64"],
        [pl.Int128, pl.Decimal(20, 0)],
        [pa.decimal128(20, 0)],
    ),
    "nanoseconds": [
        in_pandas(column(lambda k: np.datetime64(NOON, "ns") + np.timedelta64(k, "ns")), dtype)
        for dtype in ("M8[ns]", object)
    ]
    + [in_pandas(column(lambda k: pd.Timestamp(NOON) + pd.Timedelta(k, "ns")), object)],
    "uuids": [
        in_pandas(column(lambda k: UUID(int=k)), object),
        *everywhere(column(lambda k: UUID(int=k).bytes), [], [], ARROW_UUIDS),
    ],
    "text": [
        *everywhere(
            column(text),
            [
                object,
                "string",
                "string[pyarrow]",
                "category",
                pd.CategoricalDtype(["unused", *LEVELS[::-1]]),
            ],
            [pl.String, pl.Categorical],
            [pa.string(), pa.large_string(), pa.string_view(), WORDS],
        ),
        in_pandas(column(text), pd.ArrowDtype(WORDS)),
        in_arrow(column(text), pa.string()).combine_chunks().to_batches()[0],
        *(in_pandas(column(text, null), object) for null in (np.nan, pd.NA, pd.NaT, "")),
    ],
    "ordered": [
        in_pandas(column(text), pd.CategoricalDtype(LEVELS, ordered=True)),
        in_polars(column(text), pl.Enum(LEVELS)),
        pa.table(in_pandas(column(text), pd.CategoricalDtype(LEVELS, ordered=True))),
    ],
    "dates": [
        *everywhere(
            column(lambda k: dt.date(2024, 1, 1 + k)),
            [object, "M8[s]"],
            [pl.Date],
            [pa.date32(), pa.date64()],
        ),
        *everywhere(
            column(lambda k: f"2024-01-{1 + k:02}"), ["period[D]", object], [pl.String], []
        ),
    ],
    "months": [
        in_pandas(column(lambda k: dt.date(2024, 1 + k, 1)), object),
        *everywhere(column(lambda k: f"2024-{1 + k:02}"), ["period[M]", object], [], []),
    ],
    "times": everywhere(
        column(instant),
        ["M8[s]", "M8[ms]", "M8[ns]", object],
        [pl.Datetime("ms"), pl.Datetime("ns")],
        [pa.timestamp("s"), pa.timestamp("ns")],
    ),
    "zoned times": everywhere(
        ZONED,
        ["datetime64[s, UTC]", "datetime64[ns, Asia/Tokyo]", object],
        [pl.Datetime("us", "Europe/Oslo")],
        [pa.timestamp("ms", "America/Lima")],
    ),
    "durations": [
        *everywhere(
            column(lambda k: dt.timedelta(minutes=k)),
            ["m8[s]", "m8[ns]", object],
            [pl.Duration("ms")],
            [pa.duration("us")],
        ),
        *everywhere(
            column(lambda k: dt.time(0, k)), [object], [pl.Time], [pa.time32("s"), pa.time64("us")]
        ),
    ],
}
FORMS = [(family, form) for family, frames in FAMILIES.items() for form in range(len(frames))]


def messy_table(n_rows=300, seed=0):
    """A frame with a column of every kind, most with gaps, and a number that depends on all."""
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=(12, n_rows))
    steps = np.round(3 * parts).astype(int)

    def gaps(values):
        return pd.Series(values).mask(rng.random(n_rows) < 0.1)

    start = pd.Timestamp("2005-05-16")
    marked = np.where(rng.random(n_rows) < 0.2, rng.choice(["?", "n.a."], n_rows), steps[7] / 2)
    frame = pd.DataFrame(
        {
            "income": gaps(parts[0]),
            "rooms": gaps(pd.array(steps[1], "Int64")),
            "city": gaps([f"town {step}" for step in steps[2]]),
            "size": gaps(pd.Categorical.from_codes(steps[3].clip(-2, 2) + 2, list("SMLXZ"), True)),
            "sold": gaps(start + pd.to_timedelta(steps[4], "D")),
            "seen": gaps(start.tz_localize("US/Central") + pd.to_timedelta(steps[5] * 977, "s")),
            "wait": gaps(pd.to_timedelta(steps[6] * 45, "min")),
            "dose": gaps(marked),
            "flag": parts[8] > 0,
            "ticket": 2**60 + steps[9] + 2**40 * (steps[9] > 0),
            "zone": pd.Categorical(steps[10]),
            "visit": np.where(
                steps[11] > 3, "never", (start + pd.to_timedelta(steps[11], "D")).astype(str)
            ),
        }
    )
    return frame, parts.sum(axis=0)
