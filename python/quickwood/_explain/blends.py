"""SHAP values and partial dependence of an automatic forest, put together from its parts'.

Both are linear in the model, so each is the weighted sum of the forests' and the additive model's.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from quickwood import _core
from quickwood._base.estimator import Estimator
from quickwood._blend.model import Additive, Blend, add_part
from quickwood._explain.grid import Blocks, among_gaps
from quickwood._input.features import CoreTable, take_rows
from quickwood._progress import progress_bar
from quickwood._types import Floats, Progress

_PART_CELLS = 1 << 22
"""The most scores that are held at a time on the way to their mean."""


def shap_of_blend(
    model: Estimator, rows: CoreTable, interactions: bool, progress: Progress | None
) -> tuple[Floats, Floats, Floats | None]:
    """Return what ``_core.shap_values`` does of a forest, for the scores before any link."""
    blend, n_jobs, n_rows = _checked(model, rows), model._n_jobs(), rows.shape[0]
    additive, width = blend.additive, len(blend.additive.constant)
    means = np.array([term.mean for term in additive.terms]).reshape(-1, width)
    base, columns = additive.constant + means.sum(axis=0), [term.column for term in additive.terms]
    values, pairs = np.zeros((n_rows, model.n_features_in_, width)), None
    effects = additive.curves.effects(rows, n_jobs) - means
    # Where a limit holds the additive model back, all its curves give way in proportion.
    scores = base + effects.sum(axis=1)
    excess, moves = scores - blend.limited(scores), scores - base
    kept = 1 - np.divide(excess, moves, out=np.zeros_like(excess), where=moves != 0)
    values[:, columns] = effects * kept[:, None]
    if interactions:
        # A curve acts alone, so all of it lies on the diagonal.
        pairs = np.zeros((n_rows, model.n_features_in_, *values.shape[1:]))
        pairs[:, columns, columns] = values[:, columns]
    for trees, weight, report in _forests(blend, progress, 0, n_rows):
        parts = _core.shap_values(trees, rows, n_jobs, report, interactions=interactions)
        for total, part in zip((values, base, pairs), parts, strict=True):
            if total is not None and part is not None:
                add_part(total, part, weight)
    pairs = None if pairs is None else blend.by_class(pairs, 0)
    return blend.by_class(values, 0), blend.by_class(base), pairs


def dependence_of_blend(
    model: Estimator, rows: CoreTable, points: Blocks, n_points: int, individual: bool, verbose: int
) -> Floats:
    """Return the mean prediction by point and channel, and if ``individual`` first by row."""
    blend, n_jobs, n_rows = _checked(model, rows), model._n_jobs(), rows.shape[0]
    constant, terms = blend.additive.constant, blend.additive.terms
    chosen = Additive(constant, [term for term in terms if term.column in points]).curves
    rest = Additive(0 * constant, [term for term in terms if term.column not in points]).curves
    of_points = chosen.predict(table := among_gaps(model._layout(), points, n_points), n_jobs)
    walk = partial(_core.partial_dependence, points=table, features=list(points), n_jobs=n_jobs)
    # The link is not linear, so it must see each row's scores before they are averaged.
    by_row = individual or blend.link is not None
    step = max(1, _PART_CELLS // (n_points * blend.n_channels))
    found = np.zeros((n_rows if individual else 1, n_points, blend.n_channels))
    with progress_bar(verbose, n_rows, "row") as progress:
        for first in range(0, n_rows, step):
            part = take_rows(rows, slice(first, first + step))
            of_rows, size = rest.predict(part, n_jobs), part.shape[0]
            scores = blend.limited(of_rows[:, None] + of_points)
            scores = scores if by_row else scores.mean(axis=0)
            for trees, weight, report in _forests(blend, progress, first, size):
                add_part(scores, walk(trees, part, individual=by_row, progress=report), weight)
            if individual:
                found[first : first + step] = blend.finish(scores)
            else:
                means = blend.finish(scores).mean(axis=0) if by_row else scores
                found += means * (size / n_rows)
    return found if individual else found[0]


def _checked(model: Estimator, rows: CoreTable) -> Blend:
    """Return the model's blend, once trees have checked the values of all ``rows``."""
    assert model._blend is not None
    model._fitted().predict(rows, model._n_jobs())
    return model._blend


def _forests(
    blend: Blend, progress: Progress | None, first: int, n_rows: int
) -> Iterator[tuple[_core.Forest, float, Progress | None]]:
    """Yield each forest, its weight, and a callback that moves a bar of rows by its share."""
    count = len(blend.forests)
    for index, (trees, weight) in enumerate(blend.forests):

        def report(done: int, index: int = index, n_trees: int = trees.n_trees) -> object:
            return progress and progress(first + (index * n_rows + done // n_trees) // count)

        yield trees, weight, None if progress is None else report
