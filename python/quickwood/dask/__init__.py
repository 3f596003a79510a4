"""Fits forests on a ``dask.distributed`` cluster, and predicts on Dask collections."""

from quickwood._optional import import_extra

import_extra("distributed", "dask")

from quickwood.dask._fit import fit  # noqa: E402
from quickwood.dask._predict import predict  # noqa: E402

__all__ = ["fit", "predict"]
