"""How alike two rows are in the eyes of a forest."""

import sys
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from quickwood import _core
from quickwood._base.estimator import predictor_of
from quickwood._base.stateful import Stateful
from quickwood._input.features import CoreTable, sparse_rows
from quickwood._progress import progress_bar
from quickwood._types import Sparse, Table


def proximity(
    forest: Stateful,
    X: Table,
    Y: Table | None = None,
    top_k: int | None = None,
    *,
    verbose: int = 0,
) -> Sparse:
    """Return the share of trees in which two rows reach the same leaf.

    Parameters
    ----------
    forest : estimator
        A fitted forest, tree, embedding or search. Its ``n_jobs`` sets the threads.
    X : table
        The rows of the result.
    Y : table, optional
        Its columns. By default they are the rows of X, so each row is among its own neighbours.
    top_k : int, optional
        Keep only each row's this many closest; among equals, those that come first.
    verbose : int
        1 shows a progress bar.

    Returns
    -------
    CSR matrix
        Pairs that never meet take no memory. A result that would not fit raises ``MemoryError``.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = quickwood.RandomForestClassifier(random_state=0).fit(X, y)
    >>> quickwood.proximity(forest, X.iloc[[0, 1, 100]]).toarray().round(1)
    array([[1., 1., 0.],
           [1., 1., 0.],
           [0., 0., 1.]])
    """
    model = predictor_of(forest)
    if top_k is not None:
        top_k = min(int(check_scalar(top_k, "top_k", Integral, min_val=1)), sys.maxsize)

    def meet(trees: _core.Forest, rows: CoreTable, n_jobs: int | None) -> Sparse:
        others = None if Y is None else model._read_rows(Y)
        with progress_bar(verbose, rows.shape[0], "row") as progress:
            shares, indices, indptr = _core.proximity(trees, rows, others, top_k, n_jobs, progress)
        # SciPy would otherwise copy the indices into the wider type.
        starts = indptr.astype(np.int32) if len(shares) <= np.iinfo(np.int32).max else indptr
        return sparse_rows(shares, indices, starts, (rows if others is None else others).shape[0])

    return model._run_at_once(meet, X)
