"""Notices when another thread writes to X between the steps of a fit."""

from collections.abc import Callable

from scipy.sparse import issparse

from quickwood._core import Dataset
from quickwood._types import Table


def watch(X: Table, n_jobs: int | None) -> Callable[[], None]:
    """Return a function that raises if X, as the core takes it, has changed since this call.

    ``Forest.fit`` watches X itself. This is for work that reads X again afterwards.
    """
    # The core would copy a sparse matrix, so each of its arrays is passed as a table of one column.
    tables = [(X.data,), (X.indices,), (X.indptr,)] if issparse(X) else [X]
    datasets = [Dataset(table, n_jobs) for table in tables]

    def verify() -> None:
        for dataset in datasets:
            dataset.verify(n_jobs)

    return verify
