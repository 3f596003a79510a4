"""What every explanation needs to know of an estimator."""

from quickwood._base.estimator import Estimator, Stateful
from quickwood._warn import type_name


def explained(model: object) -> Estimator:
    """Return the fitted forest or tree that ``model`` is, or that a search has chosen."""
    if not isinstance(model, Stateful):
        raise TypeError(
            f"This needs one of quickwood's forests or trees, not {type_name(model)}. Convert "
            "scikit-learn's with quickwood.from_sklearn; of a pipeline, pass the last step and the "
            "rows as it gets them."
        )
    return model._predictor()
