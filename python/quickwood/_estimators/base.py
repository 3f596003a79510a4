"""What every estimator shares, and what classifiers and regressors each add.

The public classes also derive from scikit-learn's, but only so that other libraries recognise
them. The classes here come first in the method order and define all of the behaviour.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags
from sklearn.utils.validation import check_is_fitted

from quickwood._core import Categorical, Forest
from quickwood._estimators.encoded import (
    describe_encoded,
    encoded_sources,
    recursive_dependence,
)
from quickwood._input import batches
from quickwood._input.features import COLUMN_ATTRIBUTES, match_features, name_columns
from quickwood._input.names import NAME_ATTRIBUTES, positions_of
from quickwood._input.schema import (
    Schema,
    category_columns,
    changes_columns,
    companion_columns,
    is_valid_schema,
    schema_from_plain,
    schema_to_plain,
)
from quickwood._input.targets import (
    Targets,
    decode_labels,
    encode_labels,
    encode_numbers,
    split_outputs,
    with_classes,
)
from quickwood._parameters import CRITERION_ALIASES, Rule, check_parameters, usable_n_jobs
from quickwood._sklearn_private import mark_numeric
from quickwood._state import Stateful, is_array, is_count, require
from quickwood._types import Array, Floats, Table

Method = Callable[[Forest, Table, int | None], Any]


class Estimator(Stateful):
    """A scikit-learn estimator around one ``core.Forest``."""

    _rules: ClassVar[Mapping[str, Rule]]
    _attribute_docs: ClassVar[dict[str, str]] = {
        "n_features_in_": "int\nThe number of columns of X.",
        "feature_names_in_": "ndarray\nThe names of those columns, if all were strings.",
        "is_categorical_": "ndarray or None\nWhich columns are categorical, if any is.",
        "categories_": "list\nFor each categorical column, an array of the levels that it knows.",
        "n_outputs_": "int\nThe number of columns of y.",
        "feature_importances_": "ndarray\nEach feature's share of the trees' fall in impurity.",
    }
    _learned: ClassVar[frozenset[str]] = (
        frozenset({"_forest", "n_outputs_", "classes_", "n_classes_"}) | COLUMN_ATTRIBUTES
    )
    _costly: ClassVar[frozenset[str]] = frozenset({"categories_"})
    """The properties that looking an estimator over must not evaluate."""

    _forest: Forest | None = None
    _template: "Estimator | None" = None
    """Has the columns and classes of the whole table, during a fit on a shard of it."""
    _schema: Schema = MappingProxyType({})
    _labels: list[str] | None = None
    criterion: str
    handle_unknown: str
    n_features_in_: int
    feature_names_in_: Array
    n_outputs_: int

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Set an attribute for each of a constructor's ``locals()``."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)

    @contextmanager
    def _refit(self) -> Iterator[Self]:
        """Yield an unfitted copy, whose state replaces this one's only if the block succeeds."""
        check_parameters(self, self._rules)
        stale = self._learned | self._caches
        draft = object.__new__(type(self))
        draft.__dict__ = {name: value for name, value in vars(self).items() if name not in stale}
        try:
            yield draft
        except ValueError as error:
            name_columns(draft, error)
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

    def _run(self, method: Method, X: Table, *, decodes: bool = False) -> Any:
        """Call a method of ``core.Forest`` that returns an array with an entry for each new row.

        ``decodes`` says that ``method`` goes on to make another array of the core's.
        """
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and type(shape[0]) is int and shape[0] > batches.FEW_ROWS:
            forest = self._fitted()
            if changes_columns(self._schema) or not batches.is_borrowed(X):
                step = batches.part_rows(X, sum(forest.n_classes or [forest.n_outputs]))
            else:
                step = batches.MOST_ROWS if decodes else None
            if step is not None and step < shape[0]:
                return batches.in_parts(lambda rows: self._run_at_once(method, rows), X, step)
        return self._run_at_once(method, X)

    def _run_at_once(self, method: Method, X: Table) -> Any:
        """Call any method of ``core.Forest`` on new rows."""
        forest, X = self._fitted(), match_features(self, X)
        try:
            return method(forest, X, getattr(self, "n_jobs", None))
        except ValueError as error:
            name_columns(self, error)
            raise

    def _categorical(self, seed: int, weights: Floats | None) -> Categorical | None:
        """Return what ``Forest.fit`` must know about the categories of X, if it has any."""
        columns, companions = category_columns(self._schema), companion_columns(self._schema)
        if not columns and not companions:
            return None
        return Categorical(
            columns,
            companions=companions,
            weights=weights,
            seed=seed,
            supervised=isinstance(self, Classifier | Regressor),
            # People read a single tree, so it sees the level of every row.
            hide_levels=hasattr(self, "n_estimators"),
        )

    @property
    def is_categorical_(self) -> Array | None:
        """Which columns of X are categorical, with or without an order; None if none is."""
        self._fitted()
        columns = [c for c, field in self._schema.items() if field.levels is not None]
        return np.isin(np.arange(self.n_features_in_), columns) if columns else None

    @property
    def categories_(self) -> list[Array]:
        """For each column that ``is_categorical_`` marks, the levels that the model knows."""
        self._fitted()
        found = (field.levels for field in self._schema.values())
        return [np.array(levels.known(), dtype=object) for levels in found if levels is not None]

    def _directions(self) -> Any:
        """Return ``monotonic_cst`` with an entry for each column, if it is given by name."""
        given: Any = getattr(self, "monotonic_cst", None)
        # A series is a mapping only if its index holds names.
        names = list(given.keys()) if hasattr(given, "keys") else [None]
        if not isinstance(given, Mapping) and not all(isinstance(name, str) for name in names):
            return given
        directions = [0] * self.n_features_in_
        for name, position in zip(names, positions_of(self, names, "monotonic_cst"), strict=True):
            directions[position] = given[name]
        return directions

    def _is_encoded(self) -> bool:
        """Tell whether the trees test anything but the columns of X, cast to float32."""
        return self._fitted().is_encoded or changes_columns(self._schema)

    def _require_raw_trees(self, attribute: str) -> None:
        """Raise unless other libraries would read the trees rightly as tests of X."""
        if self._is_encoded():
            # An AttributeError would be swallowed, and reported as a model that is not fitted.
            raise ValueError(
                f"{attribute} is not available, because the trees test encoded columns: "
                f"{describe_encoded(self)}. On X itself they would give wrong answers. "
                "to_sklearn() returns a Pipeline of the encoding and scikit-learn's own model. "
                "Or fit on float32 numbers, which are never encoded."
            )

    def _on_encoded_columns(self) -> Self:
        """Return a copy that takes the encoded columns as its X."""
        forest = self._fitted().without_encoding()
        dropped = self._caches | NAME_ATTRIBUTES | {"_schema"}
        copy = object.__new__(type(self))
        copy.__dict__ = {name: value for name, value in vars(self).items() if name not in dropped}
        copy.__dict__.update(_forest=forest, n_features_in_=forest.n_features)
        if (directions := self._directions()) is not None:
            copy.monotonic_cst = np.asarray(directions)[encoded_sources(self)]
        return copy

    def _encode_targets(self, y: Array) -> Targets:
        """Return y as the core takes it, and set the attributes that describe it."""
        targets = encode_numbers(y)
        self.n_outputs_ = targets.values.shape[1]
        return targets

    def _classes(self) -> list[Array] | None:
        """Return the labels of each output, or None if there are none."""
        return None

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity, averaged over the trees that split."""
        return self._fitted().importances(getattr(self, "n_jobs", None))

    def to_sklearn(self) -> Any:
        """Return the same fitted model, made of scikit-learn's own objects.

        If columns need encoding, it is a ``Pipeline`` of the steps "encode" and "model".
        """
        if self._is_encoded():
            from quickwood.encoder import Encoder  # It derives from this class.

            model = self._on_encoded_columns().to_sklearn()
            return Pipeline([("encode", Encoder._of(self)), ("model", model)])
        twin = self._twin()
        parameters = self._shared_parameters(self)
        if "monotonic_cst" in parameters:
            parameters["monotonic_cst"] = self._directions()
        if parameters.get("criterion") == "friedman_mse":
            parameters["criterion"] = CRITERION_ALIASES["friedman_mse"]
        model = twin(**parameters)
        vars(model).update(self._shared_attributes(self))
        mark_numeric(model)
        self._export_into(model)
        return model

    @classmethod
    def _from_twin(cls, model: Any) -> Self:
        """Return a fitted instance of scikit-learn's class of the same name as one of ours."""
        check_is_fitted(model)
        if getattr(model, "is_categorical_", None) is not None:
            raise ValueError("A model with scikit-learn's categorical splits cannot be imported.")
        estimator = cls(**cls._shared_parameters(model))
        check_parameters(estimator, cls._rules)
        estimator.__dict__.update(cls._shared_attributes(model))
        estimator._import_from(model)
        return estimator

    @classmethod
    def _twin(cls) -> Any:
        """Return the scikit-learn class that this one stands in for."""
        homes = ("sklearn.tree.", "sklearn.ensemble.")
        return next(base for base in cls.__mro__ if base.__module__.startswith(homes))

    @classmethod
    def _shared_parameters(cls, model: object) -> dict[str, Any]:
        # Since 1.10 the twin has categorical_features too, but with splits of another kind.
        names = inspect.signature(cls._twin()).parameters.keys() - {"categorical_features"}
        return {name: getattr(model, name) for name in names if name in cls._rules}

    @classmethod
    def _shared_attributes(cls, model: object) -> dict[str, Any]:
        names = (name for name in cls._learned & vars(model).keys() if not name.startswith("_"))
        return {name: deepcopy(getattr(model, name)) for name in sorted(names)}

    def _export_into(self, model: Any) -> None:
        """Give scikit-learn's twin of this estimator the trees."""
        raise NotImplementedError

    def _import_from(self, model: Any) -> None:
        """Take the trees of scikit-learn's twin of this estimator."""
        raise NotImplementedError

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

    def __getstate__(self) -> dict[str, Any]:
        forest = None if self._forest is None else self._fitted().to_bytes(usable_n_jobs(self))
        state = super().__getstate__() | {"_forest": forest}
        if self._schema:
            state["_schema"] = schema_to_plain(self._schema)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        forest, schema = state.pop("_forest"), state.pop("_schema", None)
        super().__setstate__(state)
        if forest is not None:
            self._forest = Forest.from_bytes(forest, usable_n_jobs(self))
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
        require((forest.n_classes is not None) == isinstance(self, Classifier), "kind of trees")
        require(is_valid_schema(self._schema, forest), "description of its columns")
        labels = self._labels
        are_labels = labels is None or [str] * width == list(map(type, labels))
        require(are_labels, "list of column labels")
        n_jobs = 1 if state.get("n_jobs") is None else state["n_jobs"]
        require(isinstance(n_jobs, int | np.integer) and abs(int(n_jobs)) < 2**31, "n_jobs")
        if "feature_names_in_" in state:
            names = self.feature_names_in_
            are_names = is_array(names, "OU", width) and all(isinstance(n, str) for n in names)
            require(are_names, "feature_names_in_")


class Classifier(Estimator):
    """Labels and probabilities."""

    _criterion_doc = """{"gini", "entropy", "log_loss"}
The impurity that splits reduce. The last two are the same: entropy in bits."""
    _attribute_docs: ClassVar[dict[str, str]] = {
        "classes_": "ndarray or list\nThe sorted labels; with several outputs, a list of them.",
        "n_classes_": "int or list\nHow many labels there are, likewise.",
    }

    classes_: Any
    n_classes_: Any

    def _encode_targets(self, y: Array) -> Targets:
        targets = encode_labels(y)
        if self._template is not None:
            targets = with_classes(targets, self._template._classes() or [])
        self._set_classes(targets.classes or [])
        return targets

    def _set_classes(self, classes: list[Array]) -> None:
        self.n_outputs_ = len(classes)
        self.classes_ = classes[0] if len(classes) == 1 else classes
        self.n_classes_ = len(classes[0]) if len(classes) == 1 else [len(c) for c in classes]

    def _classes(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def _predict_labels(self, X: Table) -> Array:
        labels: Array = self._run(self._labels_of, X, decodes=True)
        return labels

    def _labels_of(self, forest: Forest, X: Table, n_jobs: int | None) -> Array:
        return decode_labels(forest.predict_classes(X, n_jobs), self._classes())

    def _check_fitted_state(self, forest: Forest) -> None:
        super()._check_fitted_state(forest)
        counts, classes = forest.n_classes or [], self._classes()
        fit = (is_array(labels, "biufUSTMmO", n) for labels, n in zip(classes, counts, strict=True))
        require(len(classes) == len(counts) and all(fit), "classes_")
        require(np.array_equal(np.ravel(self.n_classes_), counts), "n_classes_")

    def _predict_shares(self, X: Table) -> Any:
        return split_outputs(self._run(Forest.predict, X), self._classes())

    def predict_log_proba(self, X: Table) -> Any:
        """Return the natural logarithm of ``predict_proba(X)``."""
        shares = self.predict_proba(X)
        if self.n_outputs_ == 1:
            return np.log(shares, out=shares)
        return [np.log(part, out=part) for part in shares]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_label=True)
        tags.target_tags.required = True
        return tags


class Regressor(Estimator):
    """Numbers."""

    _criterion_doc = """{"squared_error", "absolute_error", "poisson"}
The impurity that splits reduce. Leaves predict medians under ``"absolute_error"``, otherwise
means. ``"poisson"`` needs y >= 0. ``"friedman_mse"`` is another name for ``"squared_error"``."""

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Array) -> Floats:
        """Serve ``sklearn.inspection.partial_dependence``, which calls this by name."""
        return recursive_dependence(self, grid, target_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor"
        tags.regressor_tags = RegressorTags()
        tags.target_tags.required = True
        return tags
