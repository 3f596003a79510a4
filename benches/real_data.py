"""Reads the real data sets of the benchmarks and tests, which are not part of the repository."""

import os
from pathlib import Path

import pandas as pd

CHECKOUT = Path(__file__).resolve().parents[1]
FOLDER = Path(os.environ.get("QUICKWOOD_DATA", CHECKOUT.parent / "shared" / "data"))


class MissingDataError(Exception):
    """A data set is not on this machine."""


def read(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The columns and the target of `<name>.parquet`, in file order."""
    path = FOLDER / f"{name}.parquet"
    if not path.exists():
        raise MissingDataError(f"{path} not found; set QUICKWOOD_DATA to the folder that holds it")
    frame = pd.read_parquet(path)
    return frame.drop(columns="target"), frame["target"]
