"""The transformer that fills gaps."""

import math
from dataclasses import field
from functools import partial
from numbers import Integral
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from quickwood._base.reader import ForestUser
from quickwood._estimators.public import public_estimator
from quickwood._fit.data import read_table
from quickwood._imputation import containers
from quickwood._imputation.fillers import Filler, fill_gaps, predict_rows
from quickwood._imputation.luck import row_keys, told_apart
from quickwood._imputation.rounds import Rounds, Rows, Settings
from quickwood._imputation.scales import Scale, has_value
from quickwood._input.columns import Masked, n_rows_of
from quickwood._input.features import ConvertedFrame, CoreTable
from quickwood._input.fields import NUMBERS, Field
from quickwood._input.levels import UNSEEN
from quickwood._input.weights import check_sample_weight
from quickwood._oob.bags import check_groups
from quickwood._parameters import (
    BOOLEAN,
    FEATURE_COUNT,
    NONE,
    TREE_COUNT,
    BasicParameters,
    RunParameters,
    feature_count,
    integer,
    real,
    single_seed,
)
from quickwood._progress import progress_in_steps
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, ArrayLike, Cell, Floats, Growth, MaxFeatures, State, Table

_ROWS_AT_ONCE = 1 << 14
"""Each gap in a category takes a share for every level while it is filled."""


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

    Examples
    --------
    >>> import pandas as pd
    >>> from quickwood import ForestImputer
    >>> pets = pd.DataFrame({"kind": ["cat", "dog"] * 30, "kilos": [4.0, 20.0] * 30})
    >>> imputer = ForestImputer(random_state=0).fit(pets)
    >>> imputer.transform(pd.DataFrame({"kind": [None, "dog"], "kilos": [4.5, None]}))
      kind  kilos
    0  cat    4.5
    1  dog   20.0
    """

    _parameter_docs: ClassVar[dict[str, str]] = {
        "n_estimators": "int\nThe trees in each column's forest.",
        "max_iter": """int
The most rounds. In each, every column with gaps is fitted to the others as they stand. Once the
out-of-bag error falls by less than 1%, one last round grows the full forests.""",
        "n_donors": """int
If positive, gaps keep their column's spread, and seeds give multiple imputations. A number is
copied from one of so many training rows with the nearest predictions. Levels are drawn too.""",
        "skip_complete": """bool
Whether columns without gaps at fit get no forest. A later gap in one then takes its median or its
commonest level.""",
        "min_samples_split": "int\nThe fewest distinct rows that a node needs to be split.",
        "min_samples_leaf": "int\nThe fewest distinct rows in a leaf.",
        "max_samples": """int, float or None
Draws per tree: a count, or a share of the rows in which the column is known. None is all, which is
also the limit. With ``groups`` it counts groups. Time and the model's size fall with it.""",
    }
    _attribute_docs: ClassVar[dict[str, str]] = {
        "oob_errors_": """ndarray
For each column, the share of wrong levels, or the root mean squared error over the standard
deviation: 0 is perfect, and 1 is no better than the mean. NaN if it has no forest, or no row was
out of bag.""",
        "n_iter_": "int\nThe rounds that were run.",
    }
    _learned = frozenset({"oob_errors_", "n_iter_", "_columns", "_fillers", "_draws"})

    n_estimators: Annotated[int, TREE_COUNT] = field(default=100, kw_only=False)
    max_iter: Annotated[int, integer(1)] = 10
    n_donors: Annotated[int, integer(0, 2**31)] = 0
    skip_complete: Annotated[bool, BOOLEAN] = False
    max_features: Annotated[MaxFeatures, FEATURE_COUNT] = 0.5
    min_samples_split: Annotated[int, integer(2, 2**31)] = 10
    min_samples_leaf: Annotated[int, integer(1, 2**31)] = 1
    max_samples: Annotated[float | None, NONE | integer(1) | real("(0.0, 1.0]")] = None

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
            group_codes = check_groups(groups, n_rows)
            if draft._columns:
                draft._run_rounds(X, draft._working(blocks), weights, group_codes)
        return self

    def transform(self, X: Table) -> Table:
        """Return a copy of X with its gaps filled. A row gets the same values in any batch."""
        return self._filled(X, draws_apart=False)

    def fit_transform(
        self,
        X: Table,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Table:
        """Fit and then transform X. With ``n_donors``, here even equal rows draw separately."""
        with self._refit() as draft:
            filled = draft.fit(X, y, sample_weight, groups)._filled(X, draws_apart=True)
        return filled

    def _field(self, position: int) -> Field:
        return self._schema.get(position, NUMBERS)

    def _usable_columns(
        self, X: Table, blocks: list[Array | Masked], weights: Floats | None
    ) -> list[UsedColumn]:
        columns = []
        for position, block in enumerate(blocks):
            meaning = self._field(position)
            is_known = has_value(block, meaning) & (True if weights is None else weights > 0)
            if is_known.any() and not _is_identifier(meaning):
                # If numerals are padded with zeros, the least shows it.
                rows = np.flatnonzero(is_known)
                least = rows[(block.values if isinstance(block, Masked) else block)[rows].argmin()]
                [example] = containers.cells(X, position, [int(least)])
                columns.append(UsedColumn(position, Scale.of(block, meaning, example), None))
        return columns

    def _working(self, blocks: list[Array | Masked]) -> Floats:
        """Return the used columns as one matrix of working values."""
        table = np.empty((n_rows_of(blocks[0]), len(self._columns)), order="F")
        for values, (position, scale, _) in zip(table.T, self._columns, strict=True):
            values[:] = scale.values(blocks[position], self._field(position))
            if np.isinf(values).any():
                name = self._layout().names()[position]
                raise ValueError(f"Column {name!r} of X contains infinity.")
        return table

    def _n_draws(self, n_units: int) -> int:
        if isinstance(self.max_samples, Integral):
            return min(int(self.max_samples), n_units)
        return math.ceil((self.max_samples or 1) * n_units)

    def _run_rounds(
        self, X: Table, table: Floats, weights: Floats | None, groups: Array | None
    ) -> None:
        kinds = [self._field(used.position).kind for used in self._columns]
        (n_donors, seed), n_jobs = self._draws, self.n_jobs
        keys = told_apart(row_keys(table, seed)) if n_donors else None
        n_features = feature_count(self.max_features, max(len(kinds) - 1, 1))
        growth = Growth(
            max_features=n_features,
            min_samples_split=self.min_samples_split,
            min_samples_leaf=self.min_samples_leaf,
        )
        settings = Settings(self.n_estimators, growth, self._n_draws, n_donors, seed, n_jobs)
        rounds = Rounds(table, kinds, Rows(weights, groups, keys), settings)
        with progress_in_steps(self.verbose, "column") as step:
            self.n_iter_ = rounds.run(self.max_iter, self.skip_complete, step)
        self.oob_errors_[[used.position for used in self._columns]] = rounds.honest_errors()
        self._fillers = list(rounds.fillers.values())
        for column, used in enumerate(self._columns):
            if (classes := rounds.fillers[column].classes) is not None:
                codes, first_rows = np.unique(table[:, column], return_index=True)
                rows = first_rows[codes.searchsorted(classes)].tolist()
                levels = containers.cells(X, used.position, rows)
                self._columns[column] = used._replace(levels=levels)

    def _filled(self, X: Table, *, draws_apart: bool) -> Table:
        self._require_fit()
        blocks = _blocks(self._read_rows(X := containers.as_container(X)))
        gaps = np.isnan(table := self._working(blocks))
        self._fill(table, np.flatnonzero(gaps.any(axis=1)), draws_apart)
        fills = {}
        for filler in self._fillers:
            position, scale, levels = self._columns[filler.column]
            meaning, is_gap = self._field(position), gaps[:, filler.column]
            is_wanted = is_gap
            # To the forests a mark or a new ordered level is a gap too, but it must stay.
            if (meaning.takes_marks or meaning.order is not None) and is_gap.any():
                is_wanted = is_gap & containers.empty_cells(X, position)
            if not len(rows := np.flatnonzero(is_wanted)):
                continue
            values = table[rows, filler.column]
            if filler.classes is not None:
                cells = np.fromiter(levels or [], object)[filler.classes.searchsorted(values)]
            else:
                first_known = np.flatnonzero(~is_gap)[:1].tolist()
                [beside] = containers.cells(X, position, first_known) or [None]
                cells = scale.cells(values, meaning, beside, isinstance(blocks[position], Masked))
            fills[position] = rows, cells
        return containers.filled(X, fills, self._layout().names())

    def _fill(self, table: Floats, rows: Array, draws_apart: bool) -> None:
        """Fill the gaps in these ``rows`` of a working matrix."""
        n_donors, seed = self._draws
        keys = row_keys(table, seed) if n_donors else None
        if keys is not None and draws_apart:
            keys = told_apart(keys)
        predict = partial(predict_rows, self.n_jobs)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            part, own_keys = table[some], None if keys is None else keys[some]
            fill_gaps(part, self._fillers, own_keys, n_donors, predict)
            table[some] = part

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
        filled = sorted(filler.column for filler in self._fillers)
        require(filled == list(range(len(self._columns))), "list of forests")
        for filler in self._fillers:
            position, (origin, step, _, decimals), levels = self._columns[filler.column]
            require(is_count(position) and position < width, "column")
            require(isinstance(origin, int) and isinstance(step, float) and step > 0, "scale")
            require(decimals is None or (is_count(decimals) and decimals < 100), "scale")
            n_classes = 0 if filler.classes is None else len(filler.classes)
            require(len(levels or []) == n_classes, "list of levels")

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        assert tags.transformer_tags is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _is_identifier(meaning: Field) -> bool:
    levels = meaning.levels
    return meaning.kind == "categories" and levels is not None and levels.other != UNSEEN


def _blocks(table: CoreTable) -> list[Array | Masked]:
    """Return each column of a converted table, without any companions."""
    return list(table[: table.shape[1]] if isinstance(table, ConvertedFrame) else table.T)
