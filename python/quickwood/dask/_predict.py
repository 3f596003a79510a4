"""Lazy prediction, a partition at a time."""

from typing import Literal

import numpy as np
from dask import is_dask_collection
from distributed import get_client
from numpy.typing import DTypeLike

from quickwood._base.estimator import Estimator
from quickwood._base.stateful import Stateful
from quickwood._types import Array, DaskObject, NativeColumn, Table
from quickwood._warn import type_name
from quickwood.dask._parts import is_dask_array, whole_rows
from quickwood.dask._workers import worker_threads


def predict(
    model: Stateful, X: Table, *, method: Literal["predict", "predict_proba"] = "predict"
) -> Table:
    """Return a model's predictions for a Dask array or frame, without computing them yet.

    An array gives an array with the same blocks of rows. A frame gives a series with the same
    index, or a frame if there is a column for each class, output or quantile. The model is sent
    to the current client's cluster once, however many partitions there are and however often they
    are computed. Without a client, any of Dask's schedulers will do.

    Examples
    --------
    >>> import dask.array as da
    >>> import quickwood.dask
    >>> tree = quickwood.DecisionTreeRegressor().fit([[0], [3]], [10, 20])
    >>> quickwood.dask.predict(tree, da.arange(4, chunks=2)[:, None]).compute()
    array([10., 10., 20., 20.])
    """
    model = model._predictor() if isinstance(model, Stateful) else model
    if not (isinstance(model, Estimator) and hasattr(model, "predict")):
        raise TypeError(
            "quickwood.dask.predict takes one of quickwood's classifiers or regressors, not "
            f"{type_name(model)}."
        )
    if not is_dask_collection(X) or X.ndim != 2:
        raise TypeError(
            f"X must be a Dask frame or a two-dimensional Dask array, not {type(X).__name__}. "
            "For rows in memory, call model.predict."
        )
    dtype, columns = _outputs(model, method)
    empty = np.empty((0,) if columns is None else (0, len(columns)), dtype)
    serial = model._copy()
    serial.n_jobs = 1  # Dask runs a partition on each of its threads already.
    shared = _share(serial)
    if not is_dask_array(X):
        meta = _label(empty, X._meta.index, columns)
        return X.map_partitions(_predict_frame, shared, method, empty, columns, meta=meta)
    X = whole_rows(X)
    shape = {"drop_axis": 1} if columns is None else {"chunks": (X.chunks[0], (len(columns),))}
    return X.map_blocks(_predict_block, shared, method, empty.shape, dtype, meta=empty, **shape)


def _outputs(model: Estimator, method: str) -> tuple[DTypeLike, list[object] | None]:
    """Return the type of the predictions, and the names of their columns if they have any."""
    classes = model._classes()
    if method == "predict":
        numbers = np.float64 if model._outlier_scale() is None else np.int64
        return np.result_type(*classes) if classes else numbers, model._prediction_columns()
    if method != "predict_proba" or classes is None or len(classes) > 1:
        raise ValueError(
            'method must be "predict", or "predict_proba" for a classifier with one output, not '
            f"{method!r}."
        )
    return np.float64, classes[0].tolist()


def _share(model: Estimator) -> DaskObject:
    try:
        client = get_client()
    except ValueError:
        return model
    # Scattering does not make an adaptive cluster start a worker.
    worker_threads(client)
    return client.scatter([model], hash=False)[0]


def _predict_block(
    X: Table, model: Estimator, method: str, no_rows: tuple[int, ...], dtype: DTypeLike
) -> Table:
    return getattr(model, method)(X) if X.shape[0] else np.empty(no_rows, dtype)


def _predict_frame(
    X: Table, model: Estimator, method: str, empty: Array, columns: list[object] | None
) -> Table:
    return _label(_predict_block(X, model, method, empty.shape, empty.dtype), X.index, columns)


def _label(values: Array, index: NativeColumn, columns: list[object] | None) -> Table:
    import pandas as pd  # Whoever has a Dask frame has it.

    dtype = object if values.dtype.kind in "OU" else None
    if columns is None:
        return pd.Series(values, index, dtype)
    return pd.DataFrame(values, index, columns, dtype)
