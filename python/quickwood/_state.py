"""An estimator's state, which pickles and model files both hold. See docs/file-format.md.

The names in a state, and the form of their values, are a permanent format. A release may add a
name whose absence has a meaning; any other change needs a new ``STATE_FORMAT``, and code that
still reads the old ones.
"""

import inspect
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

STATE_FORMAT = 2


class NewerFormatError(ValueError):
    """The state is of a later release."""


class Stateful(BaseEstimator):
    """An estimator whose state is plain values, arrays and bytes, and names no private class."""

    _learned: ClassVar[frozenset[str]]
    """The attributes that a fit sets and a refit must clear. A file leaves none of them out."""
    _caches: ClassVar[frozenset[str]] = frozenset()
    """The attributes that are built on demand, and are no part of the state."""

    def _predictor(self) -> Any:
        """Return the estimator whose trees predict, or raise ``NotFittedError``."""
        raise NotImplementedError

    def _check_state(self) -> None:
        """Raise ``ValueError`` unless the attributes are what a fit could have left."""
        own = self._learned | inspect.signature(type(self)).parameters.keys()
        for name in vars(self).keys() - own - self._caches:
            require(type(name) is str and not hasattr(type(self), name), f"attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._caches}
        return state | {"_format": STATE_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["_format"]) > STATE_FORMAT:
            raise NewerFormatError(
                f"This model was saved in format {version} by a newer quickwood; this one "
                f"reads formats up to {STATE_FORMAT}. Upgrade quickwood to load it."
            )
        # Parameters that have been added since, or could not be saved, take their defaults.
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                self.__dict__[name] = parameter.default
        self.__dict__.update({name: state[name] for name in state if name not in self._caches})
        del self.__dict__["_format"]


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
