"""What every explanation needs to know of an estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from quickwood._core import Forest
from quickwood._estimators.base import Estimator
from quickwood._input.features import name_columns


def trees_of(model: Any) -> Forest:
    """Return the trees of a fitted estimator of ours."""
    if not isinstance(model, Estimator):
        raise TypeError(
            f"This needs one of quickwood's forests or trees, not {type(model).__module__}."
            f"{type(model).__name__}. Convert scikit-learn's with quickwood.from_sklearn; of a "
            "pipeline, pass the last step and the rows as it gets them."
        )
    return model._fitted()


def feature_names(model: Estimator) -> list[str]:
    """Return the names of the columns of X: ``x0``, ``x1`` and so on if it had none."""
    if hasattr(model, "feature_names_in_"):
        return [str(name) for name in model.feature_names_in_]
    return [f"x{index}" for index in range(model.n_features_in_)]


@contextmanager
def naming_columns(model: Estimator) -> Iterator[None]:
    """Add their names to the columns in the core's errors."""
    try:
        yield
    except ValueError as error:
        name_columns(model, error)
        raise
