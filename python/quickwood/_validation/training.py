"""The way back from a fitted forest to its training rows, for all out-of-bag (OOB) work."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quickwood._core import fingerprint
from quickwood._estimators.encoded import precise_columns
from quickwood._estimators.forests import SupervisedForest
from quickwood._input.features import match_features
from quickwood._input.targets import check_targets, encode_labels, encode_numbers
from quickwood._oob.attributes import TrainingRows, check_absences
from quickwood._state import Stateful
from quickwood._types import Table


def bagged_forest(model: Any) -> SupervisedForest:
    """Return the fitted forest that ``model`` is, or that a search has chosen."""
    forest = model._predictor() if isinstance(model, Stateful) else model
    if not isinstance(forest, SupervisedForest):
        raise TypeError(
            "Out-of-bag rows need one of quickwood's forest classifiers or regressors, not "
            f"{type(forest).__module__}.{type(forest).__name__}."
        )
    return forest


def training_rows(forest: SupervisedForest, X: Table, y: ArrayLike) -> TrainingRows:
    """Check that X and y are what ``forest`` was fitted on, and that it has OOB rows."""
    trees, bags = forest._fitted(), forest._known_bags()
    if bags.draws is None:
        raise ValueError(
            "This forest has no out-of-bag rows: with bootstrap=False every tree trains on every "
            "row. Fit it with bootstrap=True."
        )
    X = match_features(forest, X)
    if X.shape[0] != bags.n_rows:
        raise _other_table(f"X has {X.shape[0]} rows, not {bags.n_rows}")
    classes = forest._classes()
    y = check_targets(y, bags.n_rows, type(forest).__name__)
    targets = encode_numbers(y) if classes is None else encode_labels(y)
    labels = zip(targets.classes or [], classes or [], strict=False)
    if not all(np.array_equal(found, fitted) for found, fitted in labels):
        raise _other_table("y has other classes")
    if fingerprint(X, targets.values, forest.n_jobs, precise_columns(trees)) != bags.fingerprint:
        raise _other_table("their fingerprint differs")
    bags = bags.with_copies(X, targets.values, forest.n_jobs)
    bootstrap = bags.bootstrap()
    assert bootstrap is not None
    rows = TrainingRows(trees, X, targets, bags.sample_weight, bags, bootstrap, forest._tree_seeds)
    check_absences(rows, bootstrap.absences(rows.seeds, forest.n_jobs))
    return rows


def _other_table(difference: str) -> ValueError:
    return ValueError(
        f"X and y are not the table that this forest was fitted on: {difference}. Out-of-bag "
        "figures need the training rows, with the same values in the same order."
    )
