"""Permutation importance under any score: the core shuffles, and Python calls the scorer."""

from collections.abc import Callable

import numpy as np

from quickwood._core import oob_shuffles
from quickwood._oob.attributes import TrainingRows, counted_rows, lost_classes
from quickwood._oob.scoring import Scorer
from quickwood._types import Array, Floats


def score_shuffles(
    rows: TrainingRows,
    group_of: Array,
    scorer: Scorer,
    n_jobs: int | None,
    progress: Callable[[int], object] | None,
) -> Floats:
    """Return the fall in score when each group is shuffled, for each tree that has a score."""
    falls = []
    for tree in range(rows.trees.n_trees):
        if np.isfinite(found := _score_tree(rows, group_of, scorer, tree, n_jobs)).all():
            falls.append(found)
        if progress:
            progress(tree + 1)
    if not falls:
        raise ValueError(f"{scorer.name} is undefined on the out-of-bag rows of every tree.")
    return np.array(falls)


def _score_tree(
    rows: TrainingRows, group_of: Array, scorer: Scorer, tree: int, n_jobs: int | None
) -> Floats:
    targets, weights, bags = rows.targets, rows.sample_weight, (rows.bootstrap, rows.seeds)
    values, leaves, moves = oob_shuffles(
        rows.trees, rows.X, targets.values, bags, group_of, tree,
        sample_weight=weights, n_jobs=n_jobs,
    )  # fmt: skip
    own = np.full((len(targets.values), values.shape[1]), np.nan)
    own[leaves[:, 0]] = values[leaves[:, 1]]
    falls = np.zeros(group_of.max() + 1)
    try:
        score = scorer(targets.values, own, weights)
    except ValueError:
        # Scores such as the log loss refuse rows that lack a class, as one tree's may.
        if lost_classes(np.isnan(own[:, 0]), counted_rows(targets, weights), targets, 1e-12):
            return falls + np.nan
        raise
    groups, starts = np.unique(moves[:, 0], return_index=True)
    for group, moved in zip(groups, np.split(moves, starts)[1:], strict=True):
        shuffled = own.copy()
        shuffled[moved[:, 1]] = values[moved[:, 2]]
        falls[group] = score - scorer(targets.values, shuffled, weights)
    return falls if np.isfinite(score) else falls + np.nan
