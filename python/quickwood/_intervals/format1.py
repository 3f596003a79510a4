"""The intervals of models that were saved in format 1. No fit calibrates by this rule any more.

An interval is ``[mean - k * below, mean + k * above]``, from the moments of the row's distribution.
"""

from typing import NamedTuple

import numpy as np

from quickwood._core import Forest, predict_spread
from quickwood._input.features import CoreTable
from quickwood._intervals.calibration import multiples_for, within_range
from quickwood._state import is_array
from quickwood._types import Floats

_LEAST_SPREAD = 0.1
"""This share of the usual error is added to every spread."""


class Format1Calibration(NamedTuple):
    """What the out-of-bag rows showed. The last axis of each field is the outputs."""

    error_floor: Floats
    """The mean squared error of endless trees."""
    tree_variance: Floats
    """The mean variance between the predictions of single trees."""
    target_range: Floats
    multiples: Floats
    coverages: Floats

    def is_valid(self, n_outputs: int) -> bool:
        """Tell whether the fields have the shapes that a fit gave them."""
        n_rows = len(self.multiples)
        shapes = zip(self, [(), (), (2,), (n_rows,), (n_rows,)], strict=True)
        return n_rows > 0 and all(is_array(part, "f", *shape, n_outputs) for part, shape in shapes)

    def intervals(
        self, forest: Forest, X: CoreTable, n_jobs: int | None, coverage: float
    ) -> Floats:
        """Return the two ends: rows by outputs by 2."""
        multiple = multiples_for(coverage, self.multiples, self.coverages)
        mean, below, above, n_trees = np.moveaxis(predict_spread(forest, X, n_jobs=n_jobs), -1, 0)
        noise = self.tree_variance / n_trees
        error, single = self.error_floor + noise, self.error_floor + self.tree_variance
        growth = np.sqrt(np.divide(error, single, out=np.ones(error.shape), where=single > 0))
        least = _LEAST_SPREAD * np.sqrt(error)
        down, up = (growth * (np.sqrt(side + noise / 2) + least) for side in (below, above))
        ends = np.stack([mean - multiple * down, mean + multiple * up], -1)
        return within_range(ends, self.target_range, coverage, len(self.multiples))
