"""Least squares with robust standard errors, and the results that it gives."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from quickwood._explain import plots
from quickwood._explain.spelling import shorten
from quickwood._optional import data_frame
from quickwood._types import Array, Axes, DataFrame, Floats

_NAMES_SHOWN = 4
_HELD_CELLS = 1 << 22
_NEARLY_SINGULAR = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Some coefficients, with what it takes to judge them."""

    names: list[str]
    """The name of each coefficient."""
    estimates: Floats
    """The value of each."""
    standard_errors: Floats
    """The standard error of each."""
    intervals: Floats
    """A row for each, with the ends of its 95% confidence interval."""
    p_values: Floats
    """Of the hypothesis that each is 0."""
    subject: str

    @classmethod
    def of(
        cls,
        names: list[str],
        estimates: Floats,
        errors: Floats,
        freedom: int,
        subject: str,
        *,
        one_sided: bool = False,
    ) -> "Estimates":
        """Add intervals and p-values from Student's distribution."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(estimates == 0, 0, estimates / errors)
        p_values = stdtr(freedom, -ratios) if one_sided else 2 * stdtr(freedom, -np.abs(ratios))
        intervals = estimates[:, None] + np.outer(errors, stdtrit(freedom, [0.025, 0.975]))
        return cls(names, estimates, errors, intervals, p_values, subject)

    def __repr__(self) -> str:
        rows = zip(self.names[:_NAMES_SHOWN], self.estimates, self.intervals, strict=False)
        parts = [
            f"{shorten(n, 24)} {at:.4g} ({low:.4g} to {high:.4g})" for n, at, (low, high) in rows
        ]
        parts += ["..."] * (len(self.names) > _NAMES_SHOWN)
        return f"<{self.subject}, with 95% intervals: {', '.join(parts)}>"

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with a row for each estimate."""
        columns = {"estimate": self.estimates, "standard_error": self.standard_errors}
        columns |= {"low": self.intervals[:, 0], "high": self.intervals[:, 1]}
        return data_frame(columns | {"p_value": self.p_values}, self.names)

    def plot(self, ax: Axes = None) -> Axes:
        """Draw each estimate with its 95% interval, and return the axes."""
        ax = plots.lines(ax, self.names, f"{self.subject}, with 95% intervals")
        ax.hlines(range(len(self.names)), *self.intervals.T, color=plots.BLUE)
        ax.plot(self.estimates, range(len(self.names)), "o", color=plots.BLUE)
        ax.axvline(0, color=plots.INK, linewidth=0.8)
        return ax


class AverageEffect(Estimates):
    """The result of ``average_effect``: one estimate."""

    @property
    def estimate(self) -> float:
        """The average effect, in units of y for each unit of treatment."""
        return float(self.estimates[0])

    @property
    def standard_error(self) -> float:
        """Its standard error."""
        return float(self.standard_errors[0])

    @property
    def interval(self) -> tuple[float, float]:
        """The ends of its 95% confidence interval."""
        return float(self.intervals[0, 0]), float(self.intervals[0, 1])


def robust_least_squares(
    names: list[str], design: Floats, target: Floats, weights: Floats, units: Array
) -> tuple[Floats, Floats]:
    """Return the coefficients and their standard errors, from leaving out each unit in turn.

    That jackknife is known as HC3. ``units`` numbers each row's group from 0, without gaps.
    """
    roots = np.sqrt(weights / weights.max())
    design = design * roots[:, None]
    sizes = np.maximum(np.linalg.norm(design, axis=0), np.finfo(float).tiny)
    basis, triangle = np.linalg.qr(design / sizes)
    if len(spanned := np.flatnonzero(np.abs(triangle.diagonal()) < _NEARLY_SINGULAR)):
        raise ValueError(f"{names[spanned[0]]!r} is constant, or follows from the terms before it.")
    projected = basis.T @ (roots * target)
    pulls = basis * (roots * target - basis @ projected)[:, None]
    back, squares = np.linalg.inv(triangle) / sizes[:, None], np.zeros(len(names))
    order, counts = units.argsort(kind="stable"), np.bincount(units)
    # Units of one size are left out together, as many at a time as memory allows.
    for size in np.unique(counts).tolist():
        members = order[counts[units[order]] == size].reshape(-1, size)
        step = max(1, _HELD_CELLS // (len(names) * max(size, len(names))))
        for rows in np.split(members, range(step, len(members), step)):
            moves = _moves(basis[rows], pulls[rows].sum(axis=1))
            squares += np.square(moves @ back.T).sum(axis=0)
    return back @ projected, np.sqrt(squares * (len(counts) - 1) / len(counts))


def _moves(bases: Floats, pulls: Floats) -> Floats:
    """Return how far the coefficients of an orthonormal basis move if each unit is left out."""
    if bases.shape[1] == 1:
        left = 1 - np.square(bases).sum(axis=2)
        if left.min() > _NEARLY_SINGULAR:
            return pulls / left  # type: ignore[no-any-return]
    elif (
        np.linalg.eigvalsh(left := np.eye(bases.shape[2]) - bases.swapaxes(1, 2) @ bases).min()
        > _NEARLY_SINGULAR
    ):
        return np.asarray(np.linalg.solve(left, pulls[..., None])[..., 0], np.float64)
    raise ValueError(
        "A coefficient rests on a single row or group, so it has no standard error. Pool rare "
        "levels, or leave the column out."
    )
