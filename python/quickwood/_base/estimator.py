"""The base class of all trees and forests.

A *kind* of forest, such as classification, is a module of ``quickwood._kinds``. It answers the
questions that ``Estimator`` and ``BaseForest`` list under "The kind", and the rest of the package
asks those, and never which class a model has.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar, NamedTuple, Self, TypeVar, cast

from sklearn.utils import InputTags, Tags, TargetTags

from quickwood._base.reader import TableReader
from quickwood._base.stateful import Stateful
from quickwood._blend.model import Blend
from quickwood._core import Forest
from quickwood._input import batches
from quickwood._input.features import CoreTable
from quickwood._input.layout import TableLayout
from quickwood._input.schema import (
    changes_columns,
    companion_columns,
)
from quickwood._input.targets import Targets
from quickwood._oob.rows import TrainingRows
from quickwood._parameters import TREE_PARAMETERS
from quickwood._state import is_count, require
from quickwood._types import Array, ArrayLike, ClassWeight, Floats, Parameters, State, Table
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


class Estimator(TableReader):
    """A scikit-learn estimator around one ``core.Forest``."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "n_outputs_": "int\nThe number of columns of y.",
    }
    _learned = frozenset({"_forest", "n_outputs_", "_target_unit"})

    criterion: str

    _forest: Forest | None = None
    _blend: Blend | None = None
    """What predicts in place of ``_forest``, if the model is more than one forest."""
    _target_unit = ""
    n_outputs_: int

    # The kind.

    _has_classes: ClassVar[bool] = False
    _exports_to_onnx: ClassVar[bool] = False
    """Whether the prediction is the mean of a row's leaves, which is all that ONNX can compute."""

    _shared_scale: ClassVar[Mapping[str, str]] = {"_target_unit": "unit of time"}
    """The attributes in which forests must agree to be merged, each with words for it."""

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

    def _n_outputs_of(self, forest: Forest) -> int:
        """Return the ``n_outputs_`` that goes with these trees."""
        return forest.n_outputs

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

    def _outlier_scale(self) -> tuple[float, float] | None:
        """If the trees' mean is a path length, return the usual one and the least normal score."""
        return None

    def _user_terms(self) -> tuple[TableLayout, list[Array] | None]:
        """Return the columns and the classes under the names that the user gave them."""
        return self._layout(), self._classes()

    # Parameters.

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

    def _fitted(self) -> Forest:
        """Return the trees, or raise ``NotFittedError``."""
        if self._forest is None:
            raise self._not_fitted()
        return self._forest

    def _predictor(self) -> Self:
        self._fitted()
        return self

    def _is_encoded(self) -> bool:
        """Tell whether the trees test anything but the columns of X, cast to float32."""
        return self._fitted().is_encoded or changes_columns(self._schema)

    @property
    def feature_importances_(self) -> Floats:
        """ndarray: Each feature's share of the fall in impurity, averaged over trees that split."""
        return self._fitted().importances(self._n_jobs())

    # New rows.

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

    def __getstate__(self) -> State:
        forest = None if self._forest is None else self._fitted().to_bytes(self._usable_n_jobs())
        return super().__getstate__() | {"_forest": forest}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        forest = state.pop("_forest")
        super().__setstate__(state)
        if forest is not None:
            self._forest = Forest.from_bytes(forest, self._usable_n_jobs())

    def _check_state(self) -> None:
        super()._check_state()
        if (forest := self._forest) is not None:
            self._check_fitted_state(forest)

    def _check_fitted_state(self, forest: Forest) -> None:
        self._check_layout(forest.n_features)
        require(is_count(vars(self).get("n_outputs_"), self._n_outputs_of(forest)), "n_outputs_")
        require((forest.n_classes is not None) == self._has_classes, "kind of trees")
        require(companion_columns(self._schema) == forest.companions, "description of its columns")
        require(self._target_unit in ("", "days"), "unit of time")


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
