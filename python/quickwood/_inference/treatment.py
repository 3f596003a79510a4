"""Reads the arguments of a causal fit, and refuses those from which no effect can be learned."""

import numpy as np

from quickwood._input.columns import Labels, Masked, from_array, n_rows_of
from quickwood._input.frames import open_frame, read_series
from quickwood._input.values import interpret, kind_of_column
from quickwood._types import Array, ArrayLike, Floats

_LEAST_OPEN = 0.05
"""The share of the treatment's variance that X must leave unexplained."""
_CLOSED, _MOST_CLOSED = 0.08, 0.1
"""A row's treatment is closed if it has under this share of the usual variance, given X. So many
of the rows may be such."""
_FEWEST_IN_ARM = 10
_WIDEST_GAP, _STANDARD_ERRORS = 0.1, 5
"""The mean of a given propensity is wrong if it misses the treatment's by both this share of the
treatment's deviation, and by so many standard errors."""


def read_column(given: ArrayLike, name: str, n_rows: int, *, takes_scalar: bool = False) -> Floats:
    """Return a new array of a finite number for each row."""
    if (frame := open_frame(given)) is not None and frame.shape[1] == 1:
        column = frame.read(frame.columns[0], True)
    elif (series := read_series(given)) is not None:
        column = series
    else:
        array: np.ma.MaskedArray = np.ma.asanyarray(given)
        array = np.ma.repeat(array, n_rows) if takes_scalar and not array.ndim else array
        if isinstance(given, str):
            raise ValueError(f"{name} must be the column itself, and not its name {given!r}.")
        if array.shape[1:] not in ((), (1,)) or not array.ndim:
            raise ValueError(f"{name} must have one value for each row, not shape {array.shape}.")
        column = from_array(
            np.ravel(np.nan * np.ones(len(array)) if np.ma.is_masked(array) else array.data)
        )
    if n_rows_of(column) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {n_rows_of(column)}.")
    # The numbers of more than two levels may be mere names, and no dose.
    if not (isinstance(column, Labels) and column.declared and len(column.used().values) > 2):
        column = interpret(column)
    if (kind := kind_of_column(column)) != "numbers":
        cure = "Choose a unit of time, and convert it to numbers."
        if kind.endswith("categories"):
            cure = 'Compare it with the label that counts as 1, as in column == "yes".'
            cure += " Of several arms, fit each with the control rows alone."
        raise ValueError(f"{name} must hold numbers or booleans, not {kind}. {cure}")
    if isinstance(column, Masked) or not np.isfinite(values := np.array(column, np.float64)).all():
        raise ValueError(f"Input {name} contains NaN or infinity. Drop or fill those rows.")
    return values


def check_arms(doses: Floats, weights: Floats | None, units: Array | None) -> bool:
    """Refuse a treatment that hardly varies. Return whether it is 0 or 1."""
    if weights is not None:
        doses, units = doses[weights > 0], None if units is None else units[weights > 0]
    if not np.ptp(doses):
        raise ValueError(
            f"The treatment is constant: {len(doses)} sample(s) all have {doses[0]:g}, so there is "
            "nothing to compare."
        )
    is_high = doses >= doses.mean()
    for side, words in (is_high, "higher"), (~is_high, "lower"):
        count = int(side.sum()) if units is None else len(np.unique(units[side]))
        if count < _FEWEST_IN_ARM:
            raise ValueError(
                f"Too few rows are in one arm: only {count} {'rows' if units is None else 'groups'}"
                f" have the {words} treatment, and it takes at least {_FEWEST_IN_ARM}."
            )
    return bool(np.isin(doses, (0, 1)).all())


def check_propensity(
    chances: Floats, doses: Floats, weights: Floats | None, units: Array | None, is_binary: bool
) -> None:
    """Refuse a given propensity that the treatment proves wrong."""
    kept = slice(None) if weights is None else weights > 0
    if is_binary and (chances.min() < 0 or chances.max() > 1):
        raise ValueError("The propensity of a treatment of 0 and 1 must lie between 0 and 1.")
    if is_binary and (np.abs(doses - chances)[kept] == 1).any():
        raise ValueError("Some rows got a treatment to which their propensity gives no chance.")
    shares = np.full(len(doses), 1 / len(doses)) if weights is None else weights / weights.sum()
    gap = (shares * (doses - chances)).sum()
    pulls = shares * (doses - chances - gap)
    error = np.linalg.norm(pulls if units is None else np.bincount(units, pulls))
    if abs(gap) > max(_WIDEST_GAP * doses[kept].std(), _STANDARD_ERRORS * error):
        raise ValueError(
            f"The propensity has a mean of {shares @ chances:.3g}, but the treatment of "
            f"{shares @ doses:.3g}. It must be the expected treatment: for 0 and 1, the chance of "
            "a 1."
        )
    check_overlap(chances, doses, weights)


def check_overlap(expected: Floats, doses: Floats, weights: Floats | None) -> None:
    """Refuse a treatment that X decides."""
    scale = np.ptp(doses)
    total, left = (
        np.cov(values / scale, aweights=weights, ddof=0) for values in (doses, doses - expected)
    )
    if left < _LEAST_OPEN * total:
        raise ValueError(
            f"There is no overlap: X explains {1 - left / total:.0%} of the treatment, so alike "
            "rows never differ in it. Is the treatment, or something that it caused, among X?"
        )


def lack_of_comparisons(variance: Floats, weights: Floats | None) -> str:
    """Say if many rows have none like them with another treatment. ``variance`` is given X."""
    is_closed = variance < _CLOSED * np.average(variance, weights=weights)
    if (share := np.average(is_closed, weights=weights)) <= _MOST_CLOSED:
        return ""
    return (
        f"There is too little overlap for the effects of single rows: X all but decides the "
        f"treatment of {share:.0%} of the rows, so theirs are borrowed from rows unlike them. "
        "Fit again without the rows whose treatment propensity_ predicts almost exactly."
    )
