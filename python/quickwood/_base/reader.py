"""The base class of every model that learns the columns of a table, and reads new rows by them."""

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from types import MappingProxyType
from typing import ClassVar, NoReturn, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from quickwood._base.stateful import Stateful
from quickwood._input.features import CoreTable, is_plain_matrix, match_features
from quickwood._input.layout import TableLayout
from quickwood._input.long import read_on
from quickwood._input.schema import Schema, is_valid_schema, schema_from_plain, schema_to_plain
from quickwood._parameters import N_JOBS, Constraint, check_parameters
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, ArrayLike, Seed, State, Table


class TableReader(Stateful):
    """It has declared parameters, and a fit that either succeeds or changes nothing."""

    _attribute_docs: ClassVar[dict[str, str]] = {
        "n_features_in_": "int\nThe number of columns of X.",
        "feature_names_in_": "ndarray\nThe names of those columns, if all were strings.",
    }
    _learned = frozenset({"n_features_in_", "feature_names_in_", "_labels", "_schema"})
    _costly = frozenset({"categories_"})

    _rules: ClassVar[Mapping[str, Constraint]]
    """What each parameter accepts."""
    _fixed: ClassVar[Set[str]] = frozenset()
    """The parameters of its bases that this class does not offer. They keep their defaults."""
    random_state: Seed
    categorical_features: ArrayLike | None
    handle_unknown: str

    _schema: Schema = MappingProxyType({})
    _labels: list[str] | None = None
    n_features_in_: int

    def _n_jobs(self) -> int | None:
        """Return ``n_jobs``. A single tree has none, unless it was taken from a forest."""
        return getattr(self, "n_jobs", None)

    def _usable_n_jobs(self) -> int | None:
        """Return ``n_jobs`` if it is valid. Copying and saving must work even if it is not."""
        n_jobs = self._n_jobs()
        return int(n_jobs) if N_JOBS.accepts(n_jobs) and n_jobs else None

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

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()

    def _not_fitted(self) -> Exception:
        error: Exception = NotFittedError(
            f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
            "appropriate arguments before using this estimator."
        )
        return error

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

    @property
    def is_categorical_(self) -> Array | None:
        """ndarray or None: Which columns of X are categorical, ordered or not; None if none is."""
        self._require_fit()
        columns = [c for c, field in self._schema.items() if field.levels is not None]
        return np.isin(np.arange(self.n_features_in_), columns) if columns else None

    @property
    def categories_(self) -> list[Array]:
        """list: For each categorical column, an array of the levels that the model knows."""
        self._require_fit()
        found = (field.levels for field in self._schema.values())
        return [np.array(levels.known(), dtype=object) for levels in found if levels is not None]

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

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def __dir__(self) -> list[str]:
        # scikit-learn's `__dir__` and its notebook display evaluate every name that is listed.
        names = set(object.__dir__(self)) - self._costly
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if self._schema:
            state["_schema"] = schema_to_plain(self._schema)
        return state

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        schema = state.pop("_schema", None)
        super().__setstate__(state)
        if schema is not None:
            self._schema = schema_from_plain(schema, state["_format"])

    def _check_layout(self, width: int) -> None:
        """Raise unless the attributes that describe X are those of so many columns."""
        state = vars(self)
        require(is_count(state.get("n_features_in_"), width), "n_features_in_")
        require(is_valid_schema(self._schema, width), "description of its columns")
        labels = self._labels
        are_labels = labels is None or [str] * width == list(map(type, labels))
        require(are_labels, "list of column labels")
        n_jobs = 1 if state.get("n_jobs") is None else state["n_jobs"]
        require(isinstance(n_jobs, int | np.integer) and abs(int(n_jobs)) < 2**31, "n_jobs")
        if "feature_names_in_" in state:
            names = self.feature_names_in_
            are_names = is_array(names, "OU", width) and all(isinstance(n, str) for n in names)
            require(are_names, "feature_names_in_")


class ForestUser(TableReader):
    """A model that fits forests to do its job, but is none itself."""

    def _predictor(self) -> NoReturn:
        raise TypeError(
            f"This needs a forest or tree that predicts, and a {type(self).__name__} only "
            "transforms a table. Pass the model that comes after it."
        )

    def _holder_of_trees(self) -> None:
        self._require_fit()
