"""Turns the X that users hold into one that the core can borrow, and checks it against the fit.

Plain arrays go straight through: scikit-learn's checks cost more than predicting a few rows.
The core casts values as it reads them, and finds infinities itself.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from quickwood._types import Array, Sparse, Table

# Anything else is converted to the first.
_BORROWED_DTYPES = [np.dtype(code) for code in "dfg?" + np.typecodes["AllInteger"]]


def learn_features(estimator: BaseEstimator, X: Table) -> Table:
    """Return X for the core, and set ``n_features_in_`` and ``feature_names_in_`` from it."""
    if _is_plain(X):
        estimator.n_features_in_ = X.shape[1]
        return X
    return _convert(estimator, X, reset=True)


def match_features(estimator: BaseEstimator, X: Table) -> Table:
    """Return X for the core, if its columns are those that ``estimator`` was fitted on."""
    if (
        _is_plain(X)
        and X.shape[1] == estimator.n_features_in_
        and not hasattr(estimator, "feature_names_in_")
    ):
        return X
    return _convert(estimator, X, reset=False)


def _is_plain(X: Table) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _convert(estimator: BaseEstimator, X: Table, *, reset: bool) -> Table:
    return validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse=("csc", "csr") if reset else ("csr", "csc"),
        dtype=_BORROWED_DTYPES,
        ensure_all_finite=False,
    )


def indicator_matrix(indices: Array, indptr: Array, n_columns: int, dtype: type[Any]) -> Sparse:
    """Return a CSR matrix of ones, in the container that scikit-learn is set to return."""
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    ones = np.ones(len(indices), dtype)
    return container((ones, indices, indptr), shape=(len(indptr) - 1, n_columns))
