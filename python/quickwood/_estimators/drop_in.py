"""What only a drop-in replacement for one of scikit-learn's estimators needs.

Such a class also derives from its *twin*, scikit-learn's class of the same name, but only so that
other libraries recognise it. Our classes come first in the method order, and do all the work.
"""

import inspect
from copy import deepcopy
from typing import Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from quickwood._base.estimator import Estimator
from quickwood._encoding import encoded_sources, encoding_steps
from quickwood._parameters import CRITERION_ALIASES, check_parameters
from quickwood._sklearn_private import mark_numeric
from quickwood._types import Parameters, SklearnObject
from quickwood.encoder import Encoder

_COLUMNS_SHOWN = 3


class DropIn(Estimator):
    """An estimator that converts to and from its twin."""

    def to_sklearn(self) -> SklearnObject:
        """Return the same fitted model, made of scikit-learn's own objects.

        If columns need encoding, it is a ``Pipeline`` of the steps "encode" and "model".
        """
        if self._is_encoded():
            model = self._on_encoded_columns().to_sklearn()
            return Pipeline([("encode", Encoder._of(self)), ("model", model)])
        parameters = self._shared_parameters(self)
        if "monotonic_cst" in parameters:
            parameters["monotonic_cst"] = self._directions()
        if parameters.get("criterion") == "friedman_mse":
            parameters["criterion"] = CRITERION_ALIASES["friedman_mse"]
        model = self._twin()(**parameters)
        model.__dict__.update(self._shared_attributes(self))
        mark_numeric(model)
        self._export_into(model)
        return model

    @classmethod
    def _from_twin(cls, model: SklearnObject) -> Self:
        """Return a fitted twin as an instance of this class."""
        check_is_fitted(model)
        if getattr(model, "is_categorical_", None) is not None:
            raise ValueError("A model with scikit-learn's categorical splits cannot be imported.")
        estimator = cls(**cls._shared_parameters(model))
        check_parameters(estimator)
        estimator.__dict__.update(cls._shared_attributes(model))
        estimator._import_from(model)
        return estimator

    @classmethod
    def _twin(cls) -> SklearnObject:
        """Return the scikit-learn class that this one stands in for."""
        homes = ("sklearn.tree.", "sklearn.ensemble.")
        return next(base for base in cls.__mro__ if base.__module__.startswith(homes))

    @classmethod
    def _shared_parameters(cls, model: object) -> Parameters:
        # Since 1.10 the twin has categorical_features too, but with splits of another kind.
        names = inspect.signature(cls._twin()).parameters.keys() - {"categorical_features"}
        return {name: getattr(model, name) for name in names if name in cls._rules}

    @classmethod
    def _shared_attributes(cls, model: object) -> dict[str, object]:
        names = (name for name in cls._learned & vars(model).keys() if not name.startswith("_"))
        return {name: deepcopy(getattr(model, name)) for name in sorted(names)}

    def _export_into(self, model: SklearnObject) -> None:
        """Give scikit-learn's twin of this estimator the trees."""
        raise NotImplementedError

    def _import_from(self, model: SklearnObject) -> None:
        """Take the trees of scikit-learn's twin of this estimator."""
        raise NotImplementedError

    def _on_encoded_columns(self) -> Self:
        """Return a copy that takes the encoded columns as its X."""
        forest = self._fitted()
        copy = self._copy(without=self._caches | {"feature_names_in_", "_labels", "_schema"})
        copy._forest = forest.without_encoding()
        copy.n_features_in_ = copy._forest.n_features
        if (directions := self._directions()) is not None:
            copy.monotonic_cst = np.asarray(directions)[encoded_sources(forest)]
        return copy

    def _require_raw_trees(self, attribute: str) -> None:
        """Raise unless other libraries would read the trees rightly as tests of X."""
        if self._is_encoded():
            # An AttributeError would be swallowed, and reported as a model that is not fitted.
            raise ValueError(
                f"{attribute} is not available, because the trees test encoded columns: "
                f"{self._describe_encoded()}. On X itself they would give wrong answers. "
                "to_sklearn() returns a Pipeline of the encoding and scikit-learn's own model. "
                "Or fit on float32 numbers, which are never encoded."
            )

    def _describe_encoded(self) -> str:
        """Say in a few words which columns are encoded, and why."""
        steps = encoding_steps(self._fitted())
        changed = (step["source"] for step in steps if step["kind"] != "cast")
        kinds = dict.fromkeys(changed, "numbers too fine or too large for float32")
        kinds |= {
            column: f"{field.kind} with marks" if field.has_companion else field.kind
            for column, field in self._schema.items()
            if not field.is_plain
        }
        names = self._layout().names()
        parts = [f"{names[column]!r} holds {kinds[column]}" for column in sorted(kinds)]
        return ", ".join(parts[:_COLUMNS_SHOWN]) + ", and so on" * (len(parts) > _COLUMNS_SHOWN)
