"""Permutation importance under any score: the core shuffles, and Python calls the scorer."""

import numpy as np

from quickwood._core import oob_shuffles
from quickwood._oob.rows import TrainingRows, lost_classes
from quickwood._oob.scoring import Scorer
from quickwood._types import Array, Floats, Progress


def evened_out(rows: TrainingRows) -> tuple[TrainingRows, Array | None]:
    """Reweight the rows if some are out of bag more often than others. Also return the *donors*.

    Over all trees, each row then counts by its own weight, as in the forest's score. Donors are
    the rows whose values a shuffle hands out; None stands for each tree's own out-of-bag rows.
    """
    bags = rows.bags
    if not bags.even_out or (bags.weights is None and bags.copies is None and bags.strata is None):
        return rows, None
    weights = rows.weights() / rows.weights().max()
    # Evenly spaced points on a line of the weights hit each row in proportion to its own. The line
    # is shuffled, so that a pattern in the table's order cannot fall in step with the points.
    order = np.random.RandomState(0).permutation(bags.n_rows)
    ends = weights[order].cumsum()
    donors = order[ends.searchsorted((np.arange(bags.n_rows) + 0.5) * (ends[-1] / bags.n_rows))]
    absences = np.maximum(rows.absences(), 1)
    return rows._replace(sample_weight=weights / absences), donors.astype(np.uint32)


def score_shuffles(
    rows: TrainingRows,
    donors: Array | None,
    group_of: Array,
    scorer: Scorer,
    progress: Progress | None,
) -> tuple[Floats, Floats, int]:
    """Return the fall in score for each shuffled group, as ``core.oob_importances`` would."""
    falls, weights = [], []
    for tree in range(rows.trees.n_trees):
        found, weight = _score_tree(rows, donors, group_of, scorer, tree)
        if np.isfinite(found).all():
            falls.append(found)
            weights.append(1.0 if donors is None else weight)
        if progress:
            progress(tree + 1)
    if not falls:
        raise ValueError(f"{scorer.name} is undefined on the out-of-bag rows of every tree.")
    mean = np.average(falls, 0, weights)
    return mean, np.sqrt(np.average((falls - mean) ** 2, 0, weights)), len(falls)


def _score_tree(
    rows: TrainingRows, donors: Array | None, group_of: Array, scorer: Scorer, tree: int
) -> tuple[Floats, float]:
    """Return one tree's falls, and the weight of its out-of-bag rows."""
    targets, weights = rows.targets, rows.sample_weight
    values, leaves, moves = oob_shuffles(
        rows.trees, rows.X, targets.values, group_of, tree,
        sample_weight=weights, donors=donors, n_jobs=rows.n_jobs,
    )  # fmt: skip
    own = np.full((len(targets.values), values.shape[1]), np.nan)
    own[leaves[:, 0]] = values[leaves[:, 1]]
    falls = np.zeros(group_of.max() + 1)
    weight = len(leaves) if weights is None else weights[leaves[:, 0]].sum()
    try:
        score = scorer(targets.values, own, weights)
    except ValueError:
        # Scores such as the log loss refuse rows that lack a class, as one tree's may.
        if lost_classes(rows, np.isnan(own[:, 0])):
            return falls + np.nan, weight
        raise
    groups, starts = np.unique(moves[:, 0], return_index=True)
    for group, moved in zip(groups, np.split(moves, starts)[1:], strict=True):
        shuffled = own.copy()
        shuffled[moved[:, 1]] = values[moved[:, 2]]
        falls[group] = score - scorer(targets.values, shuffled, weights)
    return falls if np.isfinite(score) else falls + np.nan, weight
