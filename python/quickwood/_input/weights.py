"""Sample weights and class weights."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import check_array

from quickwood._core import balancing_factors
from quickwood._input.arrays import unwrap
from quickwood._input.targets import Targets
from quickwood._types import Array, ArrayLike, ClassWeight, Floats, WeightByClass


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    """Return the weights as a new float64 array, which a model may keep."""
    if sample_weight is None:
        return None
    given = unwrap(sample_weight)
    if np.isscalar(given):
        given = np.full(n_rows, given)
    elif not (type(given) is np.ndarray and given.ndim > 0 and given.dtype.kind in "fiub"):
        given = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    weights = np.array(given, dtype=np.float64)
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got shape {weights.shape}.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    _check_range(weights, "sample_weight")
    return weights


def _check_range(weights: Floats, name: str) -> None:
    lowest, highest = weights.min(), weights.max()
    if not np.isfinite(highest):
        raise ValueError(f"Input {name} contains NaN or infinity.")
    if lowest < 0:
        raise ValueError(f"Negative values in data passed to `{name}` are not allowed.")
    if highest == 0:
        raise ValueError(f"Sample weights must contain at least one non-zero number: see `{name}`.")


def with_unit_mean(weights: Floats) -> Floats:
    """Return weights that average 1 over the rows that have any."""
    # Dividing by the greatest first makes equal weights exactly 1.
    scaled: Floats = weights / weights.max()
    scaled /= scaled[scaled > 0].mean()
    return scaled


def apply_class_weight(
    class_weight: ClassWeight,
    targets: Targets,
    sample_weight: Floats | None,
    *,
    balance_by: Floats | None,
) -> Floats | None:
    """Multiply ``sample_weight`` by each row's class weights.

    A preset gives every class the same total of ``balance_by``, or of rows if that is None.
    """
    if class_weight is None or targets.classes is None:
        return sample_weight
    specs = _per_output(class_weight, len(targets.classes))
    weights = np.ones(len(targets.values))
    for spec, classes, codes in zip(specs, targets.classes, targets.values.T, strict=True):
        if isinstance(spec, str):
            totals = np.bincount(codes, balance_by, len(classes))
            by_class = balancing_factors(totals.tolist(), totals.sum())
        else:
            by_class = _look_up(spec, classes)
        weights *= by_class[codes]
    if sample_weight is not None:
        weights *= sample_weight
    _check_range(weights, "class_weight")
    return weights


def _per_output(
    class_weight: str | WeightByClass | list[WeightByClass], n_outputs: int
) -> Sequence[str | WeightByClass]:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    specs = [class_weight] if isinstance(class_weight, dict) else class_weight
    if n_outputs > 1 and isinstance(class_weight, dict):
        raise ValueError("For multi-output, class_weight should be a list of dicts, or 'balanced'.")
    if len(specs) != n_outputs:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs. "
            f"Got {len(specs)} for {n_outputs} outputs."
        )
    if not all(isinstance(spec, dict) for spec in specs):
        raise ValueError(f"A class_weight list must hold one dict per output, got {specs!r}.")
    return specs


def _look_up(weight_of: WeightByClass, classes: Array) -> Floats:
    labels = classes.tolist()
    unlisted = [label for label in labels if label not in weight_of]
    # A key that is no class is harmless (a fold may lack it) unless it looks like a misspelling.
    if unlisted and len(labels) - len(unlisted) != len(weight_of):
        raise ValueError(f"The classes, {unlisted}, are not in class_weight")
    return np.array([weight_of.get(label, 1.0) for label in labels], dtype=np.float64)
