"""What a causal forest has found out about its training rows, and the averages that follow."""

from typing import NamedTuple

import numpy as np

from quickwood._inference.estimates import AverageEffect, Estimates, robust_least_squares
from quickwood._input.columns import Masked
from quickwood._input.features import ConvertedFrame, learn_features
from quickwood._types import Array, Floats, Table
from quickwood._warn import type_name

TARGETS = ("all", "treated", "control", "overlap")
_EDGE = 0.02
"""A propensity this near 0 or 1 is extreme, and this share of the rows may have one."""
_MOST_TERMS = 1000
_DAY = {"us": 86_400e6, "ns": 86_400e9}


class Study(NamedTuple):
    """An entry for each training row of any weight. Predictions are out of bag."""

    outcome: Floats
    treatment: Floats
    baseline: Floats
    propensity: Floats
    effect: Floats
    variance: Floats | None
    """That of the treatment, given X. None if the treatment is 0 or 1."""
    weights: Floats
    units: Array
    """Its group, from 0 and without gaps. Rows of different groups are independent."""

    def average_effect(self, target: str) -> AverageEffect:
        """Return the doubly robust mean of the effects in one of ``TARGETS``."""
        if not isinstance(target, str) or target not in TARGETS:
            given = repr(target) if isinstance(target, str) else f"a {type_name(target)}"
            raise ValueError(
                f"target must be one of {TARGETS}, not {given}. For the effects in parts of the "
                "table, pass each row's part to best_linear_projection."
            )
        ones = np.ones(len(self.outcome))
        if target == "all":
            estimate, error = self._regress(["mean"], [ones], self._scores())
        elif target == "overlap":
            terms = [ones, self.treatment - self.propensity]
            found = self._regress(["mean", "treatment"], terms, self.outcome - self.baseline)
            estimate, error = found[0][1:], found[1][1:]
        else:
            estimate, error = self._effect_in_arm(target)
        result = AverageEffect.of([target], estimate, error, self._freedom(1), "Average effect")
        assert isinstance(result, AverageEffect)
        return result

    def projection(self, names: list[str], columns: list[Floats]) -> Estimates:
        """Return the line through these columns that lies nearest to the effects."""
        names, terms = ["intercept", *names], [np.ones(len(self.outcome)), *columns]
        found = self._regress(names, terms, self._scores())
        return Estimates.of(names, *found, self._freedom(len(names)), "Best linear projection")

    def calibration(self) -> Estimates:
        """Return the factors that the mean effect and the differences from it would best have."""
        mean, dose = np.average(self.effect, weights=self.weights), self.treatment - self.propensity
        names, terms = (
            ["mean effect", "differences in effect"],
            [dose * mean, dose * (self.effect - mean)],
        )
        found = self._regress(names, terms, self.outcome - self.baseline)
        return Estimates.of(names, *found, self._freedom(2), "Calibration", one_sided=True)

    def _regress(self, names: list[str], terms: list[Floats], y: Floats) -> tuple[Floats, Floats]:
        if len(names) > self.units.max():
            raise ValueError(f"{len(names)} coefficients need more rows or groups than that.")
        return robust_least_squares(names, np.column_stack(terms), y, self.weights, self.units)

    def _freedom(self, n_terms: int) -> int:
        return int(self.units.max()) + 1 - n_terms

    def _residuals(self) -> Floats:
        return self.outcome - self.baseline - self.effect * (self.treatment - self.propensity)

    def _scores(self) -> Floats:
        """Return noisy but unbiased stand-ins for the rows' effects."""
        if self.variance is None:
            self._require_overlap("all", np.minimum(self.propensity, 1 - self.propensity))
            factors = 1 / (self.propensity + self.treatment - 1)
        else:
            # The variance of a treatment of 0 or 1 is at most a quarter.
            self._require_overlap("all", self.variance / (4 * self.variance.mean()))
            factors = (self.treatment - self.propensity) / self.variance
        return self.effect + factors * self._residuals()

    def _effect_in_arm(self, target: str) -> tuple[Floats, Floats]:
        if self.variance is not None:
            raise ValueError(
                f'target="{target}" needs a treatment of 0 and 1. If yours has two other values, '
                "compare it with the one that means treated."
            )
        sign, is_own = (
            (1, self.treatment == 1) if target == "treated" else (-1, self.treatment == 0)
        )
        chance = self.propensity if sign > 0 else 1 - self.propensity
        self._require_overlap(target, 1 - chance)
        odds = np.divide(chance, 1 - chance, out=np.zeros(len(chance)), where=~is_own)
        residuals, estimate, pulls = sign * self._residuals(), 0.0, np.zeros(len(chance))
        # The rows of the other arm stand in for this one's, as far as they are like them.
        for shares, values in (is_own, self.effect + residuals), (odds, -residuals):
            shares = self.weights * shares / (self.weights * shares).sum()
            estimate += (mean := float((shares * values).sum()))
            pulls += shares * (values - mean)
        squares, freedom = np.square(np.bincount(self.units, pulls)).sum(), self._freedom(1)
        return np.array([estimate]), np.sqrt([squares * (freedom + 1) / freedom])

    def _require_overlap(self, target: str, divisors: Floats) -> None:
        share = float(np.average(divisors < _EDGE, weights=self.weights))
        is_impossible = np.abs(self.treatment - self.propensity) == 1
        has_zero = (
            is_impossible & (divisors == 0) if self.variance is None else divisors == 0
        ).any()
        if share > _EDGE or has_zero:
            raise ValueError(
                f"There is too little overlap for the effect on {target} rows: X all but decides "
                f"the treatment of {share:.1%} of the rows, so they have none to be compared with. "
                'Leave those rows out. Or use average_effect(target="overlap"), which weights '
                "each row by the variance of its treatment given X, and is the plain average if "
                'all had the same chance. One of "treated" and "control" may work too.'
            )


def linear_terms(A: Table, kept: Array) -> tuple[list[str], list[Floats]]:
    """Return the ``kept`` rows of A as named numbers. Each level but the first is a 0 or 1."""
    if hasattr(A, "to_frame"):
        A = A.to_frame()
    elif len(A.shape if hasattr(A, "shape") else np.shape(A)) == 1:
        A = np.reshape(A, (-1, 1))
    table, layout = learn_features(A, "from_dtype", "CausalForest")
    if table.shape[0] != len(kept):
        raise ValueError(
            f"A must have the {len(kept)} training rows, not {table.shape[0]}. Pass the columns "
            "themselves, and not their names."
        )
    if not isinstance(table, ConvertedFrame):
        table = ConvertedFrame((table.toarray() if hasattr(table, "toarray") else table).T)
    names: list[str] = []
    columns: list[Floats] = []
    for at, (name, block) in enumerate(zip(layout.names(), table, strict=False)):
        numbers = (
            np.where(block.missing, np.nan, block.values) if isinstance(block, Masked) else block
        )
        numbers, field = np.asarray(numbers, np.float64)[kept], layout.schema.get(at)
        levels = field.levels if field and field.kind.endswith("categories") else None
        if not np.isfinite(numbers).all() or (levels and numbers.min() < 0):
            raise ValueError(
                f"Column {name!r} of A has missing or infinite values. Fill them, or make them a "
                "level of their own."
            )
        codes = np.unique(numbers)[1:].astype(int).tolist() if levels else []
        if len(names) + len(codes) > _MOST_TERMS:
            raise ValueError(f"Column {name!r} of A brings the terms to over {_MOST_TERMS}.")
        if levels:
            names += [f"{name} = {levels.values[code]}" for code in codes]
            columns += [1.0 * (numbers == code) for code in codes]
        else:
            unit = field.unit if field else ""
            names.append(f"{name} (days)" if unit else name)
            columns.append(numbers / _DAY.get(unit, 1))
    return names, columns
