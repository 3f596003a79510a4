"""The entry to both ways of fitting on a cluster."""

from numbers import Integral
from typing import TypeVar

from dask import is_dask_collection
from distributed import Client, get_client

from quickwood._base.estimator import refuse_blend
from quickwood._base.forest import BaseForest
from quickwood._types import Table
from quickwood._warn import type_name
from quickwood.dask._copies import fit_on_copies
from quickwood.dask._shards import fit_on_shards
from quickwood.dask._workers import progress_topic

Model = TypeVar("Model", bound=BaseForest)


def fit(
    estimator: Model,
    X: Table,
    y: Table = None,
    client: Client | None = None,
    shard: bool | int = False,
    *,
    sample_weight: Table = None,
    groups: Table = None,
) -> Model:
    """Fit a forest on a cluster, and return it. If this fails, the estimator stays as it was.

    Parameters
    ----------
    estimator : one of quickwood's forests
        Its ``n_jobs`` does not bind the workers, which use the threads that Dask gave them.
    X, y, sample_weight, groups
        As for ``estimator.fit``. Each may be in memory, or a Dask array, frame or series. Rows
        are matched by position.
    client : distributed.Client, default=None
        None is the current client.
    shard : bool or int, default=False
        If False, every worker gets all the rows, and the forest is the one that ``estimator.fit``
        grows, to the last bit. If True, the rows are dealt at random into shards that fit the
        workers, and each tree sees one shard: that costs accuracy, and leaves no out-of-bag
        figures. A number fixes the shards, and so the forest, whatever the cluster.

    Examples
    --------
    >>> import dask.array as da
    >>> import quickwood.dask
    >>> from distributed import Client
    >>> X = da.arange(100.0, chunks=25)[:, None]
    >>> forest = quickwood.RandomForestClassifier(10, random_state=0)
    >>> local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local):
    ...     forest = quickwood.dask.fit(forest, X, X[:, 0] >= 50)
    >>> forest.predict([[10], [90]])
    array([False,  True])
    """
    refuse_blend(estimator)
    if not isinstance(estimator, BaseForest):
        raise TypeError(
            "quickwood.dask.fit divides the trees of one of quickwood's forests, and cannot fit "
            f"{type_name(estimator)}."
        )
    if not estimator._fits_by_plan:
        raise TypeError(
            f"A fit of {type(estimator).__name__} has steps of its own, which run in one process. "
            "Call its fit method; quickwood.dask.predict takes the result."
        )
    if not isinstance(shard, bool) and not (isinstance(shard, Integral) and shard >= 2):
        raise ValueError(f"shard must be False, True or a number of at least 2, not {shard!r}.")
    client = client or get_client()
    optional = {"sample_weight": sample_weight, "groups": groups}
    data = {"X": X, "y": y} | {name: rows for name, rows in optional.items() if rows is not None}
    for name, rows in data.items():
        if is_dask_collection(rows) and not hasattr(type(rows), "ndim"):
            raise TypeError(
                f"{name} must be a Dask array, frame or series, or in memory, not a "
                f"{type(rows).__name__}."
            )
    with estimator._refit() as draft:
        with progress_topic(client, estimator.verbose) as topic:
            if shard:
                count = None if shard is True else shard
                fitted = fit_on_shards(client, estimator, data, count, topic)
            else:
                fitted = fit_on_copies(client, estimator, data, topic)
        learned = vars(fitted).keys() & draft._learned
        draft.__dict__.update({name: vars(fitted)[name] for name in learned})
    return estimator
