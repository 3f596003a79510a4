"""The selector of all the columns that matter."""

import math
import sys
from dataclasses import field
from decimal import Decimal
from numbers import Real
from typing import Annotated, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from quickwood._base.forest import BaseForest, scores_oob
from quickwood._base.reader import ForestUser
from quickwood._estimators.public import public_estimator
from quickwood._explain import plots
from quickwood._explain.importance import measure_importances
from quickwood._fit.data import TrainingData, read_table
from quickwood._fit.plan import plan_forest
from quickwood._fit.run import grow_forest, read_forest_data
from quickwood._input.columns import Labels
from quickwood._input.features import check_columns
from quickwood._input.frames import read_series
from quickwood._input.targets import check_targets
from quickwood._kinds.classification import RandomForestClassifier
from quickwood._kinds.regression import RandomForestRegressor
from quickwood._oob.bags import independent_groups
from quickwood._optional import data_frame
from quickwood._parameters import (
    NONE,
    BasicParameters,
    Constraint,
    RunParameters,
    check_parameters,
    draw_seeds,
    integer,
    real,
)
from quickwood._progress import progress_bar
from quickwood._selection.shadows import Shadows
from quickwood._state import is_array, require
from quickwood._types import Array, ArrayLike, Axes, DataFrame, Floats, Table
from quickwood._warn import warn

_MOST_CLASSES = 10
"""Numbers with more distinct values than this are amounts, unless the estimator says otherwise."""
_FOREST = Constraint(scores_oob, "one of quickwood's forests that learn a y")
_IN_ROUNDS = {"bootstrap": True, "oob_score": False, "warm_start": False, "verbose": 0}


@public_estimator
class ForestSelector(RunParameters, BasicParameters, SelectorMixin, ForestUser):
    """Keeps every column that says more about y than chance would, redundant ones too.

    As in Boruta (Kursa and Rudnicki, 2010), each round fits a forest on the columns and their
    *shadows*, which are copies with the rows shuffled. A column's p-value is the share of rounds
    in which the best shadow reaches its median importance, counting one more round that does.

    Examples
    --------
    >>> import numpy as np
    >>> from quickwood import ForestSelector
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> selector = ForestSelector(random_state=0).fit(X, X[:, 0] + X[:, 2] > 0)
    >>> selector.support_.tolist()
    [True, False, True, False]
    """

    _parameter_docs: ClassVar[dict[str, str]] = {
        "estimator": """forest or None
The forest of each round, which always draws a bootstrap. By default it is a classifier if y holds
labels, has a categorical type or has up to ten distinct whole numbers; else a regressor.""",
        "n_rounds": "int\nHow many forests to fit. The least p-value is ``1 / (1 + n_rounds)``.",
        "alpha": """float
The greatest p-value that is kept. If no column matters, it is the most chance of keeping any.""",
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "support_": "ndarray\nWhich columns are kept.",
        "p_values_": "ndarray\nEach column's p-value, which allows for the number of columns.",
        "importances_": "ndarray\nEach column's out-of-bag importance: its median over the rounds.",
        "shadow_importances_": "ndarray\nThat of the best shadow, in each round.",
    }
    _learned = frozenset({"support_", "p_values_", "importances_", "shadow_importances_"})
    _fixed = frozenset({"handle_unknown"})

    estimator: Annotated[BaseForest | None, NONE | _FOREST] = field(default=None, kw_only=False)
    n_rounds: Annotated[int, integer(1, 1_000_001)] = 39
    alpha: Annotated[float, real("(0.0, 1.0)")] = 0.05

    # Code that routes groups to a splitter must not have to tell the selector to ignore them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Test the columns. The arguments are those of a forest's ``fit``.

        Pass ``groups`` if rows are not independent, as when a patient has several. Otherwise any
        column that tells patients apart seems to matter.
        """
        with self._refit() as draft:
            if self.alpha < 1 / (1 + self.n_rounds):
                raise ValueError(
                    f"No p-value from {self.n_rounds} rounds can be as low as alpha={self.alpha}. "
                    f"That takes n_rounds={math.ceil(1 / self.alpha) - 1}."
                )
            table = read_table(self._reader(), X)
            draft._set_layout(table.layout)
            if (n_rows := table.values.shape[0]) == 1:
                raise ValueError("X has 1 sample, which no shadow can differ from.")
            forest = self._forest_for(y, n_rows)
            with forest._copy()._refit() as reader:
                data = read_forest_data(reader, table, y, sample_weight, groups)
            if (directions := reader._directions()) is not None:
                forest.set_params(monotonic_cst=np.tile(directions, 2))
            found = self._run_rounds(forest, data)
            draft.importances_ = np.median(found[:, 0], axis=0)
            draft.shadow_importances_ = found[:, 1].max(axis=1)
            reached = draft.shadow_importances_[:, None] >= draft.importances_
            draft.p_values_ = (1 + reached.sum(axis=0)) / (1 + self.n_rounds)
            draft.support_ = draft.p_values_ <= self.alpha
        return self

    def _reader(self) -> Self:
        """Return what reads X: by the estimator's ``categorical_features``, unless ours are set."""
        reader = self._copy()
        if self.estimator is not None and isinstance(self.categorical_features, str):
            check_parameters(self.estimator)
            reader.categorical_features = self.estimator.categorical_features
        return reader

    def _forest_for(self, y: ArrayLike, n_rows: int) -> BaseForest:
        forest: BaseForest
        if self.estimator is not None:
            forest = clone(self.estimator)
        else:
            has_classes = _holds_classes(y, n_rows, type(self).__name__)
            kind = RandomForestClassifier if has_classes else RandomForestRegressor
            forest = kind(max_features="sqrt", min_samples_leaf=5)
        n_jobs = forest.n_jobs if self.n_jobs is None else self.n_jobs
        forest.set_params(**_IN_ROUNDS, n_jobs=n_jobs)
        return forest

    def _run_rounds(self, forest: BaseForest, data: TrainingData) -> Floats:
        """Return the importances by round, by columns and then shadows, and by column."""
        groups = independent_groups(data.X, data.targets.values, data.groups, data.n_jobs)
        # The warning about a column vector has been given.
        data = data._replace(groups=groups, targets=data.targets._replace(came_as_column=False))
        shadows, found = Shadows(data.table, groups, data.n_jobs), []
        given = forest.random_state if self.random_state is None else self.random_state
        with progress_bar(self.verbose, self.n_rounds, "round") as progress:
            for seed in draw_seeds(given, self.n_rounds).tolist():
                table = shadows.draw(np.random.default_rng(seed))
                forest.set_params(random_state=seed)
                found.append(_importances(forest, data._replace(table=table)))
                if progress is not None:
                    progress(len(found))
        return np.reshape(found, (self.n_rounds, 2, -1))

    def transform(self, X: Table) -> Table:
        """Return the kept columns of X as they are, in the same kind of container."""
        kept = np.flatnonzero(self._get_support_mask())
        X = check_columns(X, self._layout(), type(self).__name__)
        if not len(kept):
            warn("No features were selected: no column says more about y than its shadows do.")
        return _take_columns(X, kept)

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with a row for each column, the most important first."""
        columns = {"selected": self._get_support_mask(), "p_value": self.p_values_}
        frame = data_frame(columns | {"importance": self.importances_}, self._layout().names())
        ranked = frame.sort_values("importance", ascending=False, kind="stable")
        return ranked.rename_axis("feature")

    def plot(self, ax: Axes = None, *, max_display: int = 20) -> Axes:
        """Draw the most important columns beside the range of the best shadows. Return the axes."""
        kept, shown = self._get_support_mask(), plots.largest(self.importances_, max_display)
        label = "Out-of-bag importance (median of the rounds)"
        ax = plots.bars(ax, self._layout().names(), self.importances_, None, label, max_display)
        for bar, is_kept in zip(ax.containers[-1], kept[shown], strict=True):
            bar.set_color(plots.BLUE if is_kept else plots.PURPLE)
        shadows = self.shadow_importances_
        ax.axvspan(shadows.min(), shadows.max(), color=plots.GREY, alpha=0.35, linewidth=0)
        names = ["selected", "not selected", "range of best shadows"]
        plots.legend(ax, names, colours=[plots.BLUE, plots.PURPLE, plots.GREY])
        return ax

    def _get_support_mask(self) -> Array:
        self._require_fit()
        mask: Array = self.support_
        return mask

    def _check_state(self) -> None:
        super()._check_state()
        if self.__sklearn_is_fitted__():
            require(is_array(self.support_, "b", None), "support_")
            self._check_layout(width := len(self.support_))
            require(is_array(self.p_values_, "f", width), "p_values_")
            require(is_array(self.importances_, "f", width), "importances_")
            require(is_array(self.shadow_importances_, "f", None), "shadow_importances_")

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _holds_classes(y: ArrayLike, n_rows: int, owner: str) -> bool:
    has_fields = getattr(getattr(y, "dtype", None), "names", None)
    if has_fields or math.prod((y.shape if hasattr(y, "shape") else np.shape(y))[1:]) > 1:
        raise ValueError(
            "y has several columns, so say what they are by passing an estimator: a "
            "RandomSurvivalForest for events and times, or a regressor or classifier for outputs."
        )
    values = check_targets(y, n_rows, owner)
    if isinstance(column := read_series(y), Labels) and column.declared:
        return True
    if values.dtype.kind == "O" and all(isinstance(v, Real | Decimal) for v in values.flat):
        values = values.astype(np.float64)
    if values.dtype.kind not in "fiuMm":
        return True
    distinct = np.unique(values)
    return len(distinct) <= _MOST_CLASSES and not (
        values.dtype.kind == "f" and (distinct % 1).any()
    )


def _importances(forest: BaseForest, data: TrainingData) -> Floats:
    """Fit a copy of the forest, and return each column's out-of-bag importance."""
    with forest._copy()._refit() as draft:
        data = read_forest_data(draft, data.table, data.targets, data.sample_weight, data.groups)
        plan = plan_forest(draft, data, seeks_copies=False)
        # Hidden levels would lend a category's importance to its stand-ins.
        rows = grow_forest(draft, plan._replace(hide_levels=False))
    assert rows is not None
    method = "impurity" if forest._has_squared_error else "permutation"
    columns = np.arange(draft.n_features_in_)
    return measure_importances(draft, rows, method, [], columns).importances_mean


def _take_columns(X: Table, positions: Array) -> Table:
    if hasattr(X, "iloc"):
        return X.iloc[:, positions]
    if (pa := sys.modules.get("pyarrow")) and isinstance(X, pa.Table | pa.RecordBatch):
        return X.select(positions.tolist())
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return frame.select([frame.columns[at] for at in positions]).to_native()
    return X[:, positions]
