"""The base class of everything that can be saved."""

import inspect
from collections.abc import Callable, Set
from functools import cache
from typing import TYPE_CHECKING, ClassVar

from sklearn.base import BaseEstimator

from quickwood._state import STATE_FORMAT, NewerFormatError, require
from quickwood._types import SklearnObject, State

if TYPE_CHECKING:
    from quickwood._base.estimator import Estimator


class Stateful(BaseEstimator):
    """A model that can be saved: its state is plain values, and names no private class.

    A class lists only its own names in the three sets below, and inherits those of all its bases.
    """

    _learned: ClassVar[Set[str]]
    """The attributes that a fit sets and a refit must clear. A file leaves none of them out."""
    _caches: ClassVar[Set[str]]
    """The attributes that are built on demand, and are no part of the state."""
    _costly: ClassVar[Set[str]]
    """The properties that ``dir`` hides, so that looking a model over does not evaluate them."""

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        for listing in "_learned", "_caches", "_costly":
            names = {name for base in cls.__mro__ for name in vars(base).get(listing, ())}
            setattr(cls, listing, frozenset(names))

    def to_sklearn(self) -> SklearnObject:
        """Refuse: scikit-learn has no model that predicts what this one does."""
        raise TypeError(
            f"{type(self).__name__} cannot be exported: scikit-learn has no such model. To keep "
            "it, use quickwood.save or pickle."
        )

    def _predictor(self) -> "Estimator":
        """Return the estimator whose trees predict, or raise ``NotFittedError``."""
        raise NotImplementedError

    def _holder_of_trees(self) -> "Stateful | None":
        """Return the estimator whose trees are a model file's own, or raise ``NotFittedError``."""
        return self._predictor()

    def _check_state(self) -> None:
        """Raise ``ValueError`` unless the attributes are what a fit could have left."""
        own = self._learned | self._caches | _signature(type(self)).parameters.keys()
        for name in vars(self).keys() - own:
            require(type(name) is str and not hasattr(type(self), name), f"attribute {name!r}")

    def __getstate__(self) -> State:
        state = {name: value for name, value in vars(self).items() if name not in self._caches}
        return state | {"_format": STATE_FORMAT}

    def __setstate__(self, state: State) -> None:
        if (version := state["_format"]) > STATE_FORMAT:
            raise NewerFormatError(
                f"This model was saved in format {version} by a newer quickwood; this one "
                f"reads formats up to {STATE_FORMAT}. Upgrade quickwood to load it."
            )
        # Parameters that have been added since, or could not be saved, take their defaults.
        for name, parameter in _signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                self.__dict__[name] = parameter.default
        self.__dict__.update({name: state[name] for name in state if name not in self._caches})
        del self.__dict__["_format"]


_signature: Callable[[type], inspect.Signature] = cache(inspect.signature)
