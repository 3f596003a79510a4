"""An estimator's state, which pickles and model files both hold. See docs/file-format.md.

The names in a state, and the form of their values, are a permanent format. A release may add a
name whose absence has a meaning; any other change needs a new ``STATE_FORMAT``, and code that
still reads the old ones.
"""

import numpy as np

STATE_FORMAT = 2


class NewerFormatError(ValueError):
    """The state is of a later release."""


def require(holds: object, what: str) -> None:
    """Raise unless a part of the state is as it should be."""
    if not holds:
        raise ValueError(f"the estimator has an invalid {what}")


def is_array(value: object, kinds: str, *shape: int | None) -> bool:
    """Tell whether this is an array of one of NumPy's ``kinds``. None in ``shape`` is any size."""
    return (
        isinstance(value, np.ndarray)
        and value.dtype.kind in kinds
        and value.ndim == len(shape)
        and all(size in (found, None) for found, size in zip(value.shape, shape, strict=True))
    )


def is_count(value: object, expected: int | None = None) -> bool:
    """Tell whether this is an integer from 0, and if given the ``expected`` one."""
    return isinstance(value, int | np.integer) and int(value) >= 0 and expected in (None, value)
