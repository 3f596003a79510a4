"""The transformer that fills gaps."""

from dataclasses import field
from functools import partial
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from quickwood._base.reader import ForestUser
from quickwood._core import Dataset
from quickwood._estimators.public import public_estimator
from quickwood._fit.data import read_table
from quickwood._imputation import containers, rounds
from quickwood._imputation.fillers import Filler, fill_gaps, predict_rows, row_keys
from quickwood._imputation.scales import Scale
from quickwood._input.columns import Labels, Masked
from quickwood._input.features import ConvertedFrame, CoreTable, naming_column, open_columns
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.values import kind_of_value
from quickwood._input.weights import check_sample_weight
from quickwood._oob.bags import check_groups, independent_groups
from quickwood._parameters import (
    BOOLEAN,
    FEATURE_COUNT,
    TREE_COUNT,
    BasicParameters,
    RunParameters,
    feature_count,
    integer,
    single_seed,
)
from quickwood._progress import progress_bar
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, ArrayLike, Cell, Floats, Growth, MaxFeatures, State, Table

_KINDS = {"ordered categories": rounds.ORDERED, "categories": rounds.UNORDERED}


class UsedColumn(NamedTuple):
    """A column of X that has a place in the working matrix."""

    position: int
    scale: Scale
    levels: list[Cell] | None
    """Of a category, a training cell for each class of its filler."""


@public_estimator
class ForestImputer(
    RunParameters, BasicParameters, OneToOneFeatureMixin, TransformerMixin, ForestUser
):
    """Fills each gap with a forest's prediction from the other columns, as missForest does.

    It takes numbers, categories and times, and returns the container and types that it was given.
    A column that had no value at fit, or that is an identifier, keeps its gaps.
    """

    _parameter_docs: ClassVar[dict[str, str]] = {
        "n_estimators": "int\nThe trees in each column's forest.",
        "max_iter": """int
The most rounds. In each, every column with gaps is fitted to the others as they stand. Rounds stop
once the out-of-bag error falls by less than 1%.""",
        "n_donors": """int
If positive, gaps keep their column's spread, and seeds give multiple imputations. A number is
copied from one of so many training rows with the nearest predictions. Levels are drawn too.""",
        "skip_complete": """bool
Whether columns without gaps at fit get no forest. A later gap in one then takes its median or its
commonest level.""",
        "min_samples_leaf": "int\nThe fewest distinct rows in a leaf.",
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_errors_": """ndarray
For each column, the share of wrong levels, or the root mean squared error over the standard
deviation: 0 is perfect, and 1 is no better than the mean. NaN if it has no forest.""",
        "n_iter_": "int\nThe rounds that were run.",
    }
    _learned = frozenset({"oob_errors_", "n_iter_", "_columns", "_fillers", "_draws"})

    n_estimators: Annotated[int, TREE_COUNT] = field(default=100, kw_only=False)
    max_iter: Annotated[int, integer(1)] = 10
    n_donors: Annotated[int, integer(0, 2**31)] = 0
    skip_complete: Annotated[bool, BOOLEAN] = False
    max_features: Annotated[MaxFeatures, FEATURE_COUNT] = 0.5
    min_samples_leaf: Annotated[int, integer(1, 2**31)] = 5

    _columns: list[UsedColumn]
    _fillers: list[Filler]
    """From the column with the fewest gaps to that with the most."""
    _draws: tuple[int, int]
    """The ``n_donors`` and the seed of the fit."""

    # Code that routes groups to a splitter must not have to tell the imputer to ignore them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def fit(
        self,
        X: Table,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit a forest for each column. y is ignored; weights and ``groups`` act as in a forest."""
        with self._refit() as draft:
            table = read_table(draft, X := containers.as_container(X))
            draft._set_layout(table.layout)
            n_rows, blocks = table.values.shape[0], _blocks(table.values)
            weights = check_sample_weight(sample_weight, n_rows)
            draft._columns = draft._usable_columns(X, blocks, weights)
            draft._fillers, draft.n_iter_ = [], 0
            draft._draws = int(self.n_donors), int(single_seed(self.random_state)[0])
            draft.oob_errors_ = np.full(draft.n_features_in_, np.nan)
            if draft._columns:
                draft._run_rounds(X, draft._working(blocks), weights, check_groups(groups, n_rows))
        return self

    def _field(self, position: int) -> Field:
        return self._schema.get(position, NUMBERS)

    def _usable_columns(
        self, X: Table, blocks: list[Array | Masked], weights: Floats | None
    ) -> list[UsedColumn]:
        columns = []
        for position, block in enumerate(blocks):
            meaning = self._field(position)
            is_known = ~np.isnan(Scale(0, 1.0, None, False).values(block, meaning))
            rows = np.flatnonzero(is_known if weights is None else is_known & (weights > 0))
            is_identifier = (
                meaning.kind == "categories" and meaning.levels and None in meaning.levels.values
            )
            if len(rows) and not is_identifier:
                [example] = containers.cells(X, position, [int(rows[0])])
                columns.append(UsedColumn(position, Scale.of(block, meaning, example), None))
        return columns

    def _working(self, blocks: list[Array | Masked]) -> Floats:
        """Return the used columns as one matrix of working values."""
        table = np.empty(
            (len(blocks[0][0] if isinstance(blocks[0], Masked) else blocks[0]), len(self._columns)),
            order="F",
        )
        for values, (position, scale, _) in zip(table.T, self._columns, strict=True):
            values[:] = scale.values(blocks[position], self._field(position))
            if np.isinf(values).any():
                raise ValueError(
                    f"Column {self._layout().names()[position]!r} of X contains infinity."
                )
        return table

    def _run_rounds(
        self, X: Table, table: Floats, weights: Floats | None, groups: Array | None
    ) -> None:
        kinds = [
            _KINDS.get(self._field(used.position).kind, rounds.NUMBERS) for used in self._columns
        ]
        n_jobs, n_features = self.n_jobs, feature_count(self.max_features, len(kinds) - 1 or 1)
        groups = independent_groups(Dataset(table, n_jobs), np.zeros(len(table)), groups, n_jobs)
        growth = Growth(max_features=n_features, min_samples_leaf=self.min_samples_leaf)
        settings = rounds.Settings(self.n_estimators, growth, *self._draws, weights, groups, n_jobs)
        fit = rounds.Rounds(table, np.array(kinds), settings)
        with progress_bar(self.verbose, self.max_iter, "round") as progress:
            self.n_iter_ = fit.run(self.max_iter, self.skip_complete, progress)
        self._fillers = list(fit.fillers.values())
        for column, used in enumerate(self._columns):
            self.oob_errors_[used.position] = fit.honest_error(column)
            if (classes := fit.fillers[column].classes) is not None:
                codes, firsts = np.unique(table[:, column], return_index=True)
                rows = firsts[codes.searchsorted(classes)].tolist()
                self._columns[column] = used._replace(
                    levels=containers.cells(X, used.position, rows)
                )

    def transform(self, X: Table) -> Table:
        """Return a copy of X with its gaps filled. A row gets the same values in any batch."""
        self._require_fit()
        blocks = _blocks(self._read_rows(X := containers.as_container(X)))
        gaps = np.isnan(table := self._working(blocks))
        n_donors, seed = self._draws
        keys = row_keys(table, seed) if n_donors else None
        fill_gaps(table, self._fillers, keys, n_donors, partial(predict_rows, self.n_jobs))
        fills, names = {}, self._layout().names()
        for filler in self._fillers:
            used, is_gap = self._columns[filler.column], gaps[:, filler.column]
            if not is_gap.any() or not len(
                rows := np.flatnonzero(is_gap & self._is_blank(X, used.position))
            ):
                continue
            values = table[rows, filler.column]
            if filler.classes is not None:
                cells = np.fromiter(used.levels or [], object)[filler.classes.searchsorted(values)]
            else:
                shown = np.flatnonzero(~is_gap)[:1].tolist()
                [example] = containers.cells(X, used.position, shown) or [used.scale.example]
                needs_whole = isinstance(blocks[used.position], Masked)
                with naming_column(names[used.position]):
                    cells = used.scale.cells(
                        values, self._field(used.position), example, needs_whole
                    )
            fills[used.position] = rows, cells
        return containers.filled(X, fills)

    def _is_blank(self, X: Table, position: int) -> Array | bool:
        """Tell which cells hold nothing, and not a mark or a level that the forests cannot use."""
        if not (meaning := self._field(position)).takes_marks and meaning.order is None:
            return True
        frame = open_columns(X)
        if not isinstance(column := frame.read(frame.columns[position], True), Labels):
            return (
                column.missing
                if isinstance(column, Masked)
                else np.isnan(column if isinstance(column, np.ndarray) else column.times)
            )
        return column.spread(
            np.array([kind_of_value(value) is None for value in column.values], bool), True
        )

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__():
            state["_columns"] = [
                [position, list(scale), levels] for position, scale, levels in self._columns
            ]
            state["_fillers"] = [filler.to_plain(self._usable_n_jobs()) for filler in self._fillers]
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._columns = [
                UsedColumn(at, Scale(*scale), levels) for at, scale, levels in state["_columns"]
            ]
            width, n_jobs = len(self._columns), self._usable_n_jobs()
            self._fillers = [
                Filler.from_plain(filler, width, n_jobs) for filler in state["_fillers"]
            ]

    def _check_state(self) -> None:
        super()._check_state()
        if not self.__sklearn_is_fitted__():
            return
        require(is_array(self.oob_errors_, "f", None), "oob_errors_")
        self._check_layout(width := len(self.oob_errors_))
        require(len(self._draws) == 2 and all(map(is_count, self._draws)), "number of donors")
        require(
            sorted(f.column for f in self._fillers) == list(range(len(self._columns))),
            "list of forests",
        )
        for filler in self._fillers:
            position, (origin, step, _, _), levels = self._columns[filler.column]
            is_scale = isinstance(origin, int) and isinstance(step, float) and step > 0
            n_classes = 0 if filler.classes is None else len(filler.classes)
            require(
                is_count(position)
                and position < width
                and is_scale
                and len(levels or []) == n_classes,
                "column",
            )

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        assert tags.transformer_tags is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _blocks(table: CoreTable) -> list[Array | Masked]:
    """Return each column of a converted table, without any companions."""
    return list(table[: table.shape[1]] if isinstance(table, ConvertedFrame) else table.T)
