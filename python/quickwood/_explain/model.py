"""What every explanation needs to know of an estimator."""

from typing import Any

from quickwood._estimators.base import Estimator
from quickwood._state import Stateful


def explained(model: Any) -> Estimator:
    """Return the fitted forest or tree that ``model`` is, or that a search has chosen."""
    if not isinstance(model, Stateful):
        raise TypeError(
            f"This needs one of quickwood's forests or trees, not {type(model).__module__}."
            f"{type(model).__name__}. Convert scikit-learn's with quickwood.from_sklearn; of a "
            "pipeline, pass the last step and the rows as it gets them."
        )
    estimator: Estimator = model._predictor()
    return estimator
