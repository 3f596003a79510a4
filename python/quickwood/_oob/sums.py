"""Running sums of out-of-bag (OOB) predictions, and what they say of a forest of any size.

For squared error, T trees have an expected error of ``floor + (single - floor) / T``, where
``single`` is the mean square of one tree's residual and ``floor`` the mean product of two trees'.
Both can be measured on any row that two trees left out, however few trees that is.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from quickwood._core import Forest, add_oob
from quickwood._input.targets import Targets
from quickwood._oob.rows import TrainingRows
from quickwood._parameters import GrowthLimits
from quickwood._types import Array, Floats

BUFFER_BYTES = 64 << 20
"""The most that sums take at a time, unless one set of them is larger."""

FEWEST_TREES = 50
MOST_TREES = 2000
_TOLERANCE = 0.005
"""``n_estimators="auto"`` stops when endless trees would cut the error by less than this share."""
_NEGLIGIBLE = 0.01
"""This share of the targets' variance is added to the floor, which can be next to nothing."""


class OOBSums:
    """For each training row, the sum of the predictions of the trees that left it out.

    With ``limits`` there is a set of sums for each, as if the trees had stopped growing there.
    """

    def __init__(self, rows: TrainingRows, limits: Sequence[GrowthLimits] | None = None) -> None:
        self._X, self._n_jobs, self._limits = rows.X, rows.n_jobs, limits
        n_rows = rows.bags.n_rows
        self.sums = np.zeros((len(limits) if limits else 1, n_rows, channel_count(rows.trees)))
        self.counts = np.zeros(n_rows, np.uint32)
        self._squares: tuple[Floats, Floats] | None = None

    def add(self, trees: Forest, stages: Sequence[int]) -> Iterator[int]:
        """Add trees, and pause after each of the rising numbers of them in ``stages``."""
        at_once, start = max(1, BUFFER_BYTES // self.sums.nbytes), 0
        for first in range(0, len(stages), at_once):
            ends = stages[first : first + at_once]
            sums = np.empty((len(ends), *self.sums.shape))
            counts = np.empty((len(ends), len(self.counts)), np.uint32)
            sums[0], counts[0] = self.sums, self.counts
            add_oob(
                trees.select(range(start, ends[-1])),
                self._X,
                [end - start for end in ends],
                sums,
                counts,
                limits=self._limits,
                squares=self._squares,
                n_jobs=self._n_jobs,
            )
            for stage, start in enumerate(ends):
                self.sums, self.counts = sums[stage], counts[stage]
                yield start

    def predictions(self, limit: int = 0) -> Floats:
        """Return the OOB predictions so far, rows by channels; NaN where there are none."""
        means: Floats = self.sums[limit] / np.where(self.counts, self.counts, np.nan)[:, None]
        return means


class ErrorTerms(NamedTuple):
    """The squared error of one tree, and that of endless trees."""

    single: float
    floor: float

    def error(self, n_trees: Array) -> Floats:
        """Return the expected error of forests of these sizes."""
        errors: Floats = self.floor + (self.single - self.floor) / n_trees
        return errors


class OOBErrors(OOBSums):
    """Also sums squared errors. For classes they make the Brier score, halved if there are two."""

    def __init__(self, rows: TrainingRows) -> None:
        super().__init__(rows)
        self.truth, self._scale = self._truth(rows)
        self._tree_errors = np.zeros(self.truth.shape)
        self._squares = self.truth, self._tree_errors
        self._weights = rows.weights()

    def _truth(self, rows: TrainingRows) -> tuple[Floats, Floats]:
        return _as_predictions(rows.targets)

    def _allowed_error(self, floor: float) -> float:
        """Return how far above the ``floor`` an error may stay. 0 if the targets are constant."""
        variance = self.mean(self._norms(self.truth - np.average(self.truth, 0, self._weights)), 0)
        return variance and _TOLERANCE * (floor + _NEGLIGIBLE * variance)

    def mean(self, values: Floats, least_trees: int) -> float:
        """Return the weighted mean over the rows that at least so many trees left out."""
        rows = self.counts >= least_trees
        weights = self._weights[rows]
        return float((weights * values[rows]).sum() / weights.sum()) if weights.any() else math.nan

    def error(self, predictions: Floats, least_trees: int) -> float:
        """Return the mean squared error of OOB ``predictions``."""
        return self.mean(self._norms(predictions - self.truth), least_trees)

    def terms(self) -> ErrorTerms:
        """Return the terms, once ``add`` has finished. They are NaN if no row has two trees."""
        counts = np.maximum(self.counts, 2.0)
        squares = np.einsum("ij,j->i", self._tree_errors, self._scale)
        products = self._norms(self.sums[0] - counts[:, None] * self.truth) - squares
        single = self.mean(squares / counts, least_trees=2)
        floor = self.mean(products / (counts * (counts - 1)), least_trees=2)
        return ErrorTerms(single, float(np.clip(floor, 0, single)))

    def trees_needed(self) -> int:
        """Return the size of forest, in tens, past which more trees barely lower the error."""
        single, floor = self.terms()
        if math.isnan(single):
            raise ValueError(
                'n_estimators="auto" needs out-of-bag rows, and the trees leave none. If X and y '
                "hold copies of rows, pass groups that keep those together, or "
                "groups=np.arange(len(y)) if equal rows are separate observations."
            )
        # Constant targets have errors of rounding alone.
        if single == 0 or (allowed := self._allowed_error(floor)) == 0:
            return FEWEST_TREES
        return 10 * math.ceil(min((single - floor) / allowed, MOST_TREES) / 10)

    def _norms(self, residuals: Floats) -> Floats:
        norms: Floats = np.einsum("ij,ij,j->i", residuals, residuals, self._scale)
        return norms


def channel_count(trees: Forest) -> int:
    """Return the number of *channels* in a prediction: one for each class, or each output."""
    return sum(trees.n_classes or [trees.n_outputs])


def _as_predictions(targets: Targets) -> tuple[Floats, Floats]:
    """Return the perfect predictions, and the factor on each channel's squared error."""
    n_rows, n_outputs = targets.values.shape
    if targets.classes is None:
        return targets.values, np.full(n_outputs, 1 / n_outputs)
    widths = np.array([len(labels) for labels in targets.classes])
    truth = np.zeros((n_rows, widths.sum()))
    np.put_along_axis(truth, targets.values + (widths.cumsum() - widths), 1.0, axis=1)
    return truth, np.repeat(np.where(widths == 2, 0.5, 1.0) / n_outputs, widths)
