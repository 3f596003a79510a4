"""The base class of all trees and forests.

A *kind* of forest, such as classification, is a module of ``quickwood._kinds``. It answers the
questions that ``Estimator`` and ``BaseForest`` list under "The kind", and the rest of the package
asks those, and never which class a model has.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import cache, partial
from types import MappingProxyType
from typing import ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import InputTags, Tags, TargetTags

from quickwood._blend.model import Blend
from quickwood._core import Forest
from quickwood._input import batches
from quickwood._input.features import CoreTable, is_plain_matrix, match_features
from quickwood._input.layout import TableLayout
from quickwood._input.long import read_on
from quickwood._input.schema import (
    Schema,
    changes_columns,
    is_valid_schema,
    schema_from_plain,
    schema_to_plain,
)
from quickwood._input.targets import Targets
from quickwood._oob.rows import TrainingRows
from quickwood._parameters import N_JOBS, TREE_PARAMETERS, Constraint, check_parameters
from quickwood._state import STATE_FORMAT, NewerFormatError, is_array, is_count, require
from quickwood._types import Array, ArrayLike, ClassWeight, Floats, Parameters, Seed, State, Table
from quickwood._warn import type_name

Result = TypeVar("Result")
Method = Callable[[Forest, CoreTable, int | None], Result]
"""Takes the trees, some rows and ``n_jobs``, as most methods of ``core.Forest`` do."""


class Recipe(NamedTuple):
    """What a kind of forest asks of a fit."""

    kind: str
    """Its name in the core."""
    voting: str = "soft"
    sampling: str = "uniform"
    class_weight: ClassWeight = None
    """Applied to the rows before any are drawn."""
    balance_draws: bool = False
    """Whether each tree weights its own draws so that all classes weigh the same."""
    counts_weights: bool = False
    """Whether the criterion takes weights for numbers of rows, so that they need a mean of 1."""
    learn_from_oob: Callable[[TrainingRows, CoreTable], None] | None = None
    """Called with the out-of-bag rows and X, once the trees have grown."""


class OtherPrediction(NamedTuple):
    """What a model predicts, where that is not the mean of a row's leaves."""

    method: Method[Array]
    subject: str
    """Words for it, such as "predicted quantile"."""
    output_names: list[object] | None
    """A label for each number that ``method`` returns for a row, unless it returns just one."""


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

    def _predictor(self) -> "Estimator":
        """Return the estimator whose trees predict, or raise ``NotFittedError``."""
        raise NotImplementedError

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


class Estimator(Stateful):
    """A scikit-learn estimator around one ``core.Forest``."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "n_features_in_": "int\nThe number of columns of X.",
        "feature_names_in_": "ndarray\nThe names of those columns, if all were strings.",
        "n_outputs_": "int\nThe number of columns of y.",
    }
    _learned = frozenset(
        {
            "_forest",
            "n_features_in_",
            "feature_names_in_",
            "_labels",
            "_schema",
            "n_outputs_",
            "_target_unit",
        }
    )
    _costly = frozenset({"categories_"})

    _rules: ClassVar[Mapping[str, Constraint]]
    """What each parameter accepts."""
    _fixed: ClassVar[Set[str]] = frozenset()
    """The parameters of its bases that this class does not offer. They keep their defaults."""
    criterion: str
    random_state: Seed
    categorical_features: ArrayLike | None
    handle_unknown: str

    _forest: Forest | None = None
    _blend: Blend | None = None
    """What predicts in place of ``_forest``, if the model is more than one forest."""
    _schema: Schema = MappingProxyType({})
    _labels: list[str] | None = None
    _target_unit = ""
    n_features_in_: int
    n_outputs_: int

    # The kind.

    _has_classes: ClassVar[bool] = False
    _exports_to_onnx: ClassVar[bool] = False
    """Whether the prediction is the mean of a row's leaves, which is all that ONNX can compute."""

    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def _splitter(self) -> str:
        raise NotImplementedError

    def _read_targets(self, y: ArrayLike | None, n_rows: int) -> Targets:
        """Check y, and return it as the core takes it."""
        raise NotImplementedError

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        """Set the attributes that describe y."""
        self.n_outputs_ = n_outputs

    def _classes(self) -> list[Array] | None:
        """Return the labels of each output, or None if there are none."""
        return None

    def _prediction_columns(self) -> list[object] | None:
        """Return a label for each column of ``predict``'s result, or None if that is a vector."""
        return list(range(self.n_outputs_)) if self.n_outputs_ > 1 else None

    def _shap_subject(self) -> str:
        """Say what SHAP values add up to, or raise ``TypeError`` if they would mean nothing."""
        return "prediction"

    def _other_prediction(self) -> OtherPrediction | None:
        """Return how to predict, unless that is the mean of a row's leaves."""
        return None

    def _user_terms(self) -> tuple[TableLayout, list[Array] | None]:
        """Return the columns and the classes under the names that the user gave them."""
        return self._layout(), self._classes()

    # Parameters.

    def _n_jobs(self) -> int | None:
        """Return ``n_jobs``. A single tree has none, unless it was taken from a forest."""
        return getattr(self, "n_jobs", None)

    def _usable_n_jobs(self) -> int | None:
        """Return ``n_jobs`` if it is valid. Copying and saving must work even if it is not."""
        n_jobs = self._n_jobs()
        return int(n_jobs) if N_JOBS.accepts(n_jobs) and n_jobs else None

    def _tree_parameters(self) -> Parameters:
        """Return the parameters of one tree, apart from its seed."""
        resolved = {"splitter": self._splitter(), "monotonic_cst": self._directions()}
        return {name: getattr(self, name) for name in TREE_PARAMETERS} | resolved

    def _directions(self) -> ArrayLike | None:
        """Return ``monotonic_cst`` with an entry for each column, even if it is given by name."""
        given = self.monotonic_cst
        # A series is a mapping only if its index holds names.
        names = list(given.keys()) if hasattr(given, "keys") else [None]
        if not isinstance(given, Mapping) and not all(isinstance(name, str) for name in names):
            return cast("ArrayLike | None", given)
        directions = [0] * self.n_features_in_
        positions = self._layout().positions_of(names, "monotonic_cst")
        for name, position in zip(names, positions, strict=True):
            directions[position] = given[name]
        return directions

    # The fitted state.

    def _copy(self, without: Set[str] = frozenset()) -> Self:
        """Return a copy that lacks some attributes. Unlike ``copy.copy``, it shares the trees."""
        copy = object.__new__(type(self))
        copy.__dict__ = {name: value for name, value in vars(self).items() if name not in without}
        return copy

    @contextmanager
    def _refit(self) -> Iterator[Self]:
        """Yield a *draft*: an unfitted copy, whose state replaces ours if the block succeeds."""
        check_parameters(self)
        draft = self._copy(without=self._learned | self._caches)
        try:
            yield draft
        except ValueError as error:
            if hasattr(draft, "n_features_in_"):
                draft._layout().locate(error)
            raise
        self.__dict__ = draft.__dict__

    def _fitted(self) -> Forest:
        """Return the trees, or raise ``NotFittedError``."""
        if self._forest is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return self._forest

    def _predictor(self) -> Self:
        self._fitted()
        return self

    def _layout(self) -> TableLayout:
        names = getattr(self, "feature_names_in_", None)
        return TableLayout(self.n_features_in_, self._schema, names, self._labels)

    def _set_layout(self, layout: TableLayout) -> None:
        """Set the attributes that describe X. Those that do not apply stay absent."""
        self.n_features_in_ = layout.n_features
        if layout.schema:
            self._schema = layout.schema
        if layout.feature_names is not None:
            self.feature_names_in_ = layout.feature_names
        if layout.labels is not None:
            self._labels = layout.labels

    def _is_encoded(self) -> bool:
        """Tell whether the trees test anything but the columns of X, cast to float32."""
        return self._fitted().is_encoded or changes_columns(self._schema)

    @property
    def is_categorical_(self) -> Array | None:
        """ndarray or None: Which columns of X are categorical, ordered or not; None if none is."""
        self._fitted()
        columns = [c for c, field in self._schema.items() if field.levels is not None]
        return np.isin(np.arange(self.n_features_in_), columns) if columns else None

    @property
    def categories_(self) -> list[Array]:
        """list: For each categorical column, an array of the levels that the model knows."""
        self._fitted()
        found = (field.levels for field in self._schema.values())
        return [np.array(levels.known(), dtype=object) for levels in found if levels is not None]

    @property
    def feature_importances_(self) -> Floats:
        """ndarray: Each feature's share of the fall in impurity, averaged over trees that split."""
        return self._fitted().importances(self._n_jobs())

    # New rows.

    def _read_rows(self, X: Table) -> CoreTable:
        """Return X for the core, if its columns are those of the fit."""
        if (
            is_plain_matrix(X)
            and X.shape[1] == self.n_features_in_
            and not self._schema
            and not hasattr(self, "feature_names_in_")
        ):
            return X
        layout, owner = self._layout(), type(self).__name__
        return read_on(self._n_jobs(), match_features, X, layout, self.handle_unknown, owner)

    def _run(self, method: Method[Array], X: Table, *, copies_result: bool = False) -> Array:
        """Call a method that returns an array with an entry for each row.

        A long table is taken in parts if it must be converted, or if ``method`` copies the core's
        result into another array. So neither copy is ever held whole.
        """
        shape = getattr(X, "shape", (0,))
        if len(shape) == 2 and type(shape[0]) is int and shape[0] > batches.FEW_ROWS:
            forest = self._fitted()
            if changes_columns(self._schema) or not batches.is_borrowed(X):
                step = batches.part_rows(X, sum(forest.n_classes or [forest.n_outputs]))
            else:
                step = batches.MOST_ROWS if copies_result else None
            if step is not None and step < shape[0]:
                return batches.in_parts(partial(self._run_at_once, method), X, step)
        return self._run_at_once(method, X)

    def _run_at_once(self, method: Method[Result], X: Table, first_row: int = 0) -> Result:
        """Call any method on rows that start at ``first_row`` of the user's table."""
        forest, rows = self._fitted(), self._read_rows(X)
        try:
            return method(forest, rows, self._n_jobs())
        except ValueError as error:
            self._layout().locate(error, first_row)
            raise

    # scikit-learn's protocols, and pickling.

    def __sklearn_is_fitted__(self) -> bool:
        return self._forest is not None

    def __sklearn_tags__(self) -> Tags:
        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False, multi_output=True),
            input_tags=InputTags(sparse=True, allow_nan=True),
        )

    def __dir__(self) -> list[str]:
        # scikit-learn's `__dir__` and its notebook display evaluate every name that is listed.
        names = set(object.__dir__(self)) - self._costly
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> State:
        forest = None if self._forest is None else self._fitted().to_bytes(self._usable_n_jobs())
        state = super().__getstate__() | {"_forest": forest}
        if self._schema:
            state["_schema"] = schema_to_plain(self._schema)
        return state

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        forest, schema = state.pop("_forest"), state.pop("_schema", None)
        super().__setstate__(state)
        if forest is not None:
            self._forest = Forest.from_bytes(forest, self._usable_n_jobs())
        if schema is not None:
            self._schema = schema_from_plain(schema, state["_format"])

    def _check_state(self) -> None:
        super()._check_state()
        if (forest := self._forest) is not None:
            self._check_fitted_state(forest)

    def _check_fitted_state(self, forest: Forest) -> None:
        state, width = vars(self), forest.n_features
        require(is_count(state.get("n_features_in_"), width), "n_features_in_")
        require(is_count(state.get("n_outputs_"), forest.n_outputs), "n_outputs_")
        require((forest.n_classes is not None) == self._has_classes, "kind of trees")
        require(is_valid_schema(self._schema, forest), "description of its columns")
        require(self._target_unit in ("", "days"), "unit of time")
        labels = self._labels
        are_labels = labels is None or [str] * width == list(map(type, labels))
        require(are_labels, "list of column labels")
        n_jobs = 1 if state.get("n_jobs") is None else state["n_jobs"]
        require(isinstance(n_jobs, int | np.integer) and abs(int(n_jobs)) < 2**31, "n_jobs")
        if "feature_names_in_" in state:
            names = self.feature_names_in_
            are_names = is_array(names, "OU", width) and all(isinstance(n, str) for n in names)
            require(are_names, "feature_names_in_")


def predictor_of(model: object, *, takes_blends: bool = False) -> Estimator:
    """Return the fitted forest or tree that ``model`` is, or that a search has chosen.

    Only a caller that looks at ``_blend`` may say that it ``takes_blends``.
    """
    if not isinstance(model, Stateful):
        raise TypeError(
            f"This needs one of quickwood's forests or trees, not {type_name(model)}. Convert "
            "scikit-learn's with quickwood.from_sklearn; of a pipeline, pass the last step and the "
            "rows as it gets them."
        )
    predictor = model._predictor()
    if not takes_blends:
        refuse_blend(predictor)
    return predictor


def refuse_blend(model: object) -> None:
    """Raise if the model is a blend, fitted or not, for work that needs a single forest."""
    if isinstance(model, Stateful) and "_blend" in model._learned:
        raise TypeError(
            f"This needs a single forest or tree, and an {type(model).__name__} is a weighted "
            "blend of several forests and an additive model. Use a plain forest here."
        )
