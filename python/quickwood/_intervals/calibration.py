"""Conformal prediction intervals, calibrated on the out-of-bag (OOB) rows.

The core gives each row an *outline*: its median, and a robust centre with a spread below it and a
spread above it. The interval is::

    [centre - k * (below + floor), centre + k * (above + floor)]

stretched, if need be, to hold the median. The *floor* is a share of the usual error of rows with
such a centre, since trees can agree and still be wrong. The multiple ``k`` is the same for every
row: the one that would have covered the wanted share of the training rows, each predicted by the
trees that left it out. No step takes a mean of raw targets or errors, so an outlier moves only the
intervals of the rows beside it.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from quickwood._core import Forest
from quickwood._input.features import CoreTable
from quickwood._oob.rows import TrainingRows
from quickwood._state import is_array
from quickwood._types import Array, Floats

_FENCED_TARGETS = 2
"""This many targets at each end are winsorised: clipped to the next one, the *fence*."""
_ROWS_PER_FENCED = 20
"""At most one target in this many rows is clipped."""
_FLOOR_SHARES = (0.1, 0.3, 1.0)
"""The shares of the usual error that may serve as the floor."""
_ROWS_PER_BIN = 100
_FEWEST_IN_BIN = 25
_MOST_BINS = 20
_ALIKE = 0.1
"""Centres that differ by this share of their spread are not told apart."""
_FEW_TREES = 25
"""OOB rows with fewer trees than this need a clearly different multiple than new rows do."""
_FLATTENING = 0.9
"""Each added tree changes the multiple less, so only this share of its trend is extended."""
_CHANCE_OUTSIDE = 0.1
"""Intervals end at the training targets' range if that adds at most this share to the misses."""


class Calibration(NamedTuple):
    """What the OOB rows showed. The last axis of each array is the outputs."""

    target_range: Floats
    """The least and the greatest training target."""
    fences: Floats
    """The least and the greatest value that a target counts as in an outline."""
    centres: Floats
    """Rising: the centres at which ``floors`` are known."""
    floors: Floats
    multiples: Floats
    """Rising: the multiple that each row needed."""
    coverages: Floats
    """The share of new rows that each of ``multiples`` is expected to cover."""
    n_independent: int
    """The number of OOB rows, or of their groups."""

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        """Calibrate on the OOB rows. None if there are none."""
        y, n_trees = rows.targets.values, rows.trees.n_trees
        targets = np.sort(y[rows.weights() > 0], axis=0)
        fenced = min(_FENCED_TARGETS, len(targets) // _ROWS_PER_FENCED)
        fences = targets[[fenced, -1 - fenced]]
        samples = _samples(rows, fences)
        if not (kept := samples[0].rows).any():
            return None
        half = (n_trees + 1) // 2
        is_few = half < n_trees and samples[0].tree_noise() > 1 / _FEW_TREES
        halved = _samples(rows.first(half), fences) if is_few else None
        outputs = []
        for output, sample in enumerate(samples):
            centres, floors = sample.floors(fences[:, output])
            multiples, coverages = sample.ranked_multiples(centres, floors)
            if halved is not None and halved[output].rows.any():
                factors = _to_all_trees(sample, halved[output], n_trees, centres, floors)
                multiples = np.maximum.accumulate(multiples * np.interp(coverages, *factors))
            outputs.append((centres, floors, multiples, coverages))
        centres, floors, multiples, coverages = map(_side_by_side, zip(*outputs, strict=True))
        groups = rows.bags.groups
        count = int(kept.sum()) if groups is None else len(np.unique(groups[kept]))
        return cls(targets[[0, -1]], fences, centres, floors, multiples, coverages, count)

    def is_valid(self, n_outputs: int) -> bool:
        """Tell whether the fields are such as a fit gives."""
        n_bins, n_rows = len(self.centres), len(self.multiples)
        sizes = zip(self, [2, 2, n_bins, n_bins, n_rows, n_rows], strict=False)
        fit = all(size and is_array(field, "f", size, n_outputs) for field, size in sizes)
        return fit and type(self.n_independent) is int and self.n_independent > 0

    def intervals(
        self, forest: Forest, X: CoreTable, n_jobs: int | None, coverage: float
    ) -> Floats:
        """Return the two ends: rows by outputs by 2."""
        multiples = multiples_for(coverage, self.multiples, self.coverages)
        limits = list(zip(self.fences.T.tolist(), multiples.tolist(), strict=True))
        outlines = forest._predict_outline(X, limits, n_jobs=n_jobs)
        ends = np.empty((*outlines.shape[:2], 2))
        for output, multiple in enumerate(multiples):
            median, centre, below, above, _ = outlines[:, output].T
            floor = np.interp(centre, self.centres[:, output], self.floors[:, output])
            ends[:, output, 0] = np.minimum(median, centre - multiple * (below + floor))
            ends[:, output, 1] = np.maximum(median, centre + multiple * (above + floor))
        return within_range(ends, self.target_range, coverage, self.n_independent)


def _side_by_side(outputs: Sequence[Floats]) -> Floats:
    """Return a column for each output. One that has fewer bins than another repeats its last."""
    longest = max(map(len, outputs))
    return np.column_stack([values.take(np.arange(longest), mode="clip") for values in outputs])


def multiples_for(coverage: float, multiples: Floats, coverages: Floats) -> Floats:
    """Return each output's least multiple that reaches ``coverage``."""
    n_rows, n_outputs = multiples.shape
    places = [column.searchsorted(coverage - 1e-12) for column in coverages.T]
    if max(places) == n_rows:
        raise ValueError(
            f"coverage={coverage} cannot be calibrated on {n_rows} out-of-bag rows, which "
            f"support at most {coverages[-1, 0]:.6g}."
        )
    return multiples[places, range(n_outputs)]


def within_range(ends: Floats, target_range: Floats, coverage: float, n_rows: int) -> Floats:
    """Clip intervals to the range of ``n_rows`` targets, if a new one is seldom outside it."""
    is_seldom = 2 / (n_rows + 1) <= _CHANCE_OUTSIDE * (1 - coverage)
    return ends.clip(*target_range[..., None]) if is_seldom else ends


class _OutputSample:
    """One output's targets and OOB outlines, in the ``rows`` that have an outline and a weight."""

    def __init__(self, outlines: Floats, y: Floats, weights: Floats, rows: Array) -> None:
        self.rows, self.y, self.weights = rows, y[rows], weights[rows]
        median, self.centre, self.below, self.above, self.n_trees = outlines[rows].T
        self.side = np.where(self.y < self.centre, self.below, self.above)
        # Discrete targets tie, so rounding must not leave an end just short of all that tie.
        rounding = 4 * np.spacing(np.maximum(np.abs(self.y), np.abs(self.centre)))
        # Every interval holds what lies from the median to the centre.
        held = np.sign(self.y - median) * np.sign(self.y - self.centre) <= 0
        self.distance = np.where(held, 0, np.abs(self.y - self.centre) * (1 + 1e-9) + rounding)

    def tree_noise(self) -> float:
        """Return the mean of one over the number of trees, which the forest's noise follows."""
        return float(np.average(1 / self.n_trees, weights=self.weights))

    def floors(self, fences: Floats) -> tuple[Floats, Floats]:
        """Return some centres and the floor at each."""
        centres, errors = self._usual_errors(fences)
        if not errors.any():
            return centres, errors
        usual = np.interp(self.centre, centres, errors)

        def misfit(share: float) -> float:
            # The negative log-likelihood of Laplace errors, with the worst hundredth pulled in.
            multiples = self.distance / (self.side + share * usual)
            worst = len(multiples) - 1 - len(multiples) // 100
            scale = multiples.clip(None, np.partition(multiples, worst)[worst]).mean()
            widths = self.below + self.above + 2 * share * usual
            return float(np.log(widths).mean() + np.log(scale)) if scale else 0.0

        return centres, min(_FLOOR_SHARES, key=misfit) * errors

    def _usual_errors(self, fences: Floats) -> tuple[Floats, Floats]:
        """Sort the rows into bins by centre, and return each bin's middle and usual error.

        That is the median of the errors that are not 0, times their share of the bin. So it is
        robust, and stays positive where most predictions are exact.
        """
        errors = np.abs(self.y.clip(*fences) - self.centre)
        if not errors.any():
            errors = np.abs(self.y - self.centre)
        bins = self._bins()
        overall = _middle(errors[errors > 0])
        usual = []
        for rows in bins:
            wrong = errors[rows][errors[rows] > 0]
            usual.append((len(wrong) * _middle(wrong) or overall) / len(rows))
        return self.centre[[rows[len(rows) // 2] for rows in bins]], np.array(usual)

    def _bins(self) -> list[Array]:
        """Return the rows of each bin. Rows whose centres differ only by noise stay together."""
        order = self.centre.argsort(kind="stable")
        firsts = order[_bin_starts(len(order))]
        alike = _ALIKE * (self.below[firsts] + self.above[firsts])
        starts = [0]
        for start in np.sort(self.centre[order].searchsorted(self.centre[firsts] - alike)):
            if start >= starts[-1] + _FEWEST_IN_BIN:
                starts.append(start)
        return np.split(order, starts[1:])

    def ranked_multiples(self, centres: Floats, floors: Floats) -> tuple[Floats, Floats]:
        """Return the rows' multiples in rising order, and the coverage of each."""
        reach = self.side + np.interp(self.centre, centres, floors)
        multiples = np.divide(self.distance, reach, out=np.zeros(len(reach)), where=reach > 0)
        order, weights = multiples.argsort(kind="stable"), self.weights
        # A new row is one more among these, and may be the worst.
        return multiples[order], weights[order].cumsum() / (weights.sum() + weights.mean())


def _samples(rows: TrainingRows, fences: Floats) -> list[_OutputSample]:
    """Return each output's sample."""
    limits = [(pair, 0.0) for pair in fences.T.tolist()]
    outlines = rows.trees._predict_outline(rows.X, limits, out_of_bag=True, n_jobs=rows.n_jobs)
    weights = rows.weights() / rows.weights().max()
    kept = (weights > 0) & (outlines[:, 0, -1] > 0)
    return [
        _OutputSample(outlines[:, at], y, weights, kept)
        for at, y in enumerate(rows.targets.values.T)
    ]


def _bin_starts(n_rows: int) -> list[int]:
    """Return where each bin but the first starts. The outermost are halved, to follow a tail."""
    n_bins = min(max(n_rows // _ROWS_PER_BIN, 1), _MOST_BINS)
    starts, size = {n_rows * at // n_bins for at in range(1, n_bins)}, n_rows // n_bins
    while n_bins > 2 and (size := size // 2) >= _FEWEST_IN_BIN:
        starts |= {size, n_rows - size}
    return sorted(starts)


def _middle(values: Floats) -> float:
    """Return the lower median, or 0 of no values."""
    rank = (len(values) - 1) // 2
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def _to_all_trees(
    sample: _OutputSample, halved: _OutputSample, n_trees: int, centres: Floats, floors: Floats
) -> tuple[Floats, Floats]:
    """Return some coverages, and at each the factor from an OOB row's multiple to a new row's.

    An OOB row has about 37% of the trees, and a new row has all. The change in the multiple from
    half of the trees to all of them, both out of bag, is extended to the new row's ``n_trees``.
    """
    # Further out, the multiples are too noisy to extend.
    levels = np.array([0.5, 0.8, 0.95])
    ranked = (part.ranked_multiples(centres, floors) for part in (sample, halved))
    whole, half = (np.interp(levels, coverages, multiples) for multiples, coverages in ranked)
    ratios = np.divide(whole, half, out=np.ones(len(levels)), where=(whole > 0) & (half > 0))
    to_go, gone = sample.tree_noise() - 1 / n_trees, halved.tree_noise() - sample.tree_noise()
    # With two or three trees the step that was seen is small, and its noise would be magnified.
    steps = _FLATTENING * to_go / max(gone, to_go / 5) if to_go > 0 else 0
    return levels, (ratios.clip(0.5, 2) ** steps).clip(0.5, 2)
