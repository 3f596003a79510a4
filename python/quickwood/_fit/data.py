"""Reads and checks the arguments of a fit, and reads them again for later out-of-bag work."""

from typing import NamedTuple

import numpy as np

from quickwood._base.estimator import Estimator, refuse_blend
from quickwood._base.forest import SCORED_FORESTS, BaseForest, scores_oob
from quickwood._base.reader import TableReader
from quickwood._base.stateful import Stateful
from quickwood._core import Dataset, fingerprint
from quickwood._encoding import precise_columns
from quickwood._input.features import CoreTable, extend_features, learn_features
from quickwood._input.layout import TableLayout
from quickwood._input.long import read_on
from quickwood._input.targets import Targets
from quickwood._input.weights import check_sample_weight
from quickwood._oob.bags import check_groups
from quickwood._oob.rows import TrainingRows, unfairness
from quickwood._types import Array, ArrayLike, Floats, Table
from quickwood._warn import type_name


class TrainingTable:
    """X, converted for the core. All the fits that share one rank its columns only once."""

    def __init__(
        self, values: CoreTable, layout: TableLayout, dataset: Dataset | None = None
    ) -> None:
        self.values, self.layout, self._dataset = values, layout, dataset

    def dataset(self, n_jobs: int | None) -> Dataset:
        """Return the core's ``Dataset``, which keeps the ranks and notices any change to X."""
        if self._dataset is None:
            self._dataset = Dataset(self.values, n_jobs)
        return self._dataset

    def __reduce__(self) -> tuple[object, ...]:
        # Ranks never travel: each process makes its own.
        return TrainingTable, (self.values, self.layout._replace(schema=dict(self.layout.schema)))


class TrainingData(NamedTuple):
    """The arguments of a fit, checked."""

    table: TrainingTable
    targets: Targets
    sample_weight: Floats | None
    groups: Array | None
    n_jobs: int | None

    @property
    def X(self) -> Dataset:
        return self.table.dataset(self.n_jobs)


def read_table(model: TableReader, X: Table, known: TableLayout | None = None) -> TrainingTable:
    """Convert X. Its columns keep any meaning that is ``known``, and may only gain levels."""
    owner, n_jobs = type(model).__name__, model._n_jobs()
    if known is None:
        return TrainingTable(*read_on(n_jobs, learn_features, X, model.categorical_features, owner))
    return TrainingTable(*read_on(n_jobs, extend_features, X, known, model.handle_unknown, owner))


def read_data(
    draft: Estimator,
    table: TrainingTable,
    y: ArrayLike | Targets | None,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None = None,
) -> TrainingData:
    """Check the other arguments against X, and give ``draft`` the attributes that describe them."""
    n_rows, n_jobs = table.values.shape[0], draft._n_jobs()
    targets = y if isinstance(y, Targets) else read_on(n_jobs, draft._read_targets, y, n_rows)
    draft._set_layout(table.layout)
    draft._set_outputs(targets.values.shape[1], targets.classes)
    if targets.unit:
        draft._target_unit = targets.unit
    weights = check_sample_weight(sample_weight, n_rows)
    return TrainingData(table, targets, weights, check_groups(groups, n_rows), n_jobs)


def bagged_forest(model: object) -> BaseForest:
    """Return the fitted forest that ``model`` is or has chosen, if it can be scored out of bag."""
    forest = model._predictor() if isinstance(model, Stateful) else model
    refuse_blend(forest)
    if not scores_oob(forest):
        raise TypeError(f"Out-of-bag scores need {SCORED_FORESTS}, not {type_name(forest)}.")
    return forest


def training_rows(forest: BaseForest, X: Table, y: ArrayLike) -> TrainingRows:
    """Check that X and y are what ``forest`` was fitted on, and that its OOB rows are fair."""
    trees, bags = forest._fitted(), forest._known_bags()
    if bags.draws is None:
        raise ValueError(
            "This forest has no out-of-bag rows: with bootstrap=False every tree trains on every "
            "row. Fit it with bootstrap=True."
        )
    X, n_jobs = Dataset(forest._read_rows(X), forest.n_jobs), forest.n_jobs
    if X.shape[0] != bags.n_rows:
        raise _other_table(f"X has {X.shape[0]} rows, not {bags.n_rows}")
    targets = forest._read_targets(y, bags.n_rows)
    labels = zip(targets.classes or [], forest._classes() or [], strict=False)
    if not all(np.array_equal(found, fitted) for found, fitted in labels):
        raise _other_table("y has other classes")
    if fingerprint(X, targets.values, n_jobs, precise_columns(trees)) != bags.fingerprint:
        raise _other_table("their fingerprint differs")
    if bags.seek_copies:
        bags = bags.with_copies(X, targets.values, n_jobs)
        trees = bags.put_into(trees)
    rows = TrainingRows(trees, X, targets, bags.sample_weight, bags, n_jobs)
    missing = rows.absences() == 0
    if flaw := unfairness(rows, missing, keep=(1 - missing[rows.weights() > 0].mean()) / 2):
        raise ValueError(f"Out-of-bag figures would mislead. {flaw}")
    return rows


def _other_table(difference: str) -> ValueError:
    return ValueError(
        f"X and y are not the table that this forest was fitted on: {difference}. Out-of-bag "
        "figures need the training rows, with the same values in the same order."
    )
