"""Checks y, and turns labels into class codes and back."""

from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.multiclass import check_classification_targets

from quickwood._input.arrays import as_given, unwrap
from quickwood._input.columns import is_null
from quickwood._input.long import distinct_objects, look_up
from quickwood._types import Array, ArrayLike
from quickwood._warn import warn

_LABEL_SAMPLE = 1024
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
_MISSING_LABELS = "Input y contains NaN: it has missing labels."
_CHOOSE_A_UNIT = (
    'Choose a unit: divide durations by it, as in y / np.timedelta64(1, "h"), or call '
    "y.dt.total_seconds(). From times, first subtract an origin."
)


class Targets(NamedTuple):
    """y as the core takes it."""

    values: Array
    """Rows by outputs: float64 numbers, or uint32 class codes."""
    classes: list[Array] | None
    """The sorted labels of each output; None in regression."""
    came_as_column: bool = False
    """Whether y had the shape (n, 1), of which scikit-learn's forests warn."""
    unit: str = ""
    """What durations have been counted in, if y had any."""


def check_targets(y: ArrayLike | None, n_rows: int, owner: str) -> Array:
    """Return y as a finite array of one or two dimensions with ``n_rows`` rows."""
    if y is None:
        raise ValueError(
            f"This {owner} estimator requires y to be passed, but the target y is None."
        )
    try:
        y = unwrap(y)
    except np.exceptions.DTypePromotionError as error:
        raise ValueError(f"y mixes numbers with durations or times. {_CHOOSE_A_UNIT}") from error
    if type(y) is np.ndarray and y.ndim in (1, 2) and y.size > 0 and y.dtype.kind in "fiubU":
        array: Array = y
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            assert_all_finite(y, input_name="y")
    elif issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported.")
    else:
        try:
            array = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        except TypeError as error:
            # scikit-learn's test for NaN fails on pandas' NA, with a message that names no cause.
            if any(map(is_null, np.asarray(y, object).flat)):
                raise ValueError(_MISSING_LABELS) from error
            raise
        given = as_given(array, y)
        if array.dtype.kind not in "US":
            array = given
        # As in scikit-learn, a number among text becomes text. A NaN must not.
        elif given is not array and any(map(is_null, given.flat)):
            raise ValueError(_MISSING_LABELS)
    if array.dtype.kind in "Mm" and np.isnat(array).any():
        raise ValueError("Input y contains NaT.")
    if len(array) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[n_rows, len(array)]}"
        )
    return array


def encode_numbers(y: Array) -> Targets:
    """Return the targets of a regression, as a copy that no other thread can change."""
    kinds = set(map(type, y.flat)) if y.dtype.kind == "O" else {y.dtype.type}
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise ValueError(
            "A regressor needs numbers in y, not durations or times, whose unit its predictions "
            f"would not show. {_CHOOSE_A_UNIT}"
        )
    try:
        values = np.array(y, dtype=np.float64, order="C").reshape(len(y), -1)
    except ValueError as error:
        raise ValueError(f"A regressor needs numbers in y: {error}") from error
    return Targets(values, None, y.shape[1:] == (1,))


def encode_labels(y: Array) -> Targets:
    """Return the targets of a classification."""
    outputs = y.reshape(len(y), -1).T
    codes = np.empty(outputs.shape[::-1], dtype=np.uint32)
    classes = []
    for output, labels in enumerate(outputs):
        distinct, codes[:, output] = factorize(labels)
        classes.append(distinct)
    if not all(map(_look_like_classes, classes)):
        check_classification_targets(y)
    elif len(classes) == 1 and len(y) > 20 and len(classes[0]) > round(len(y) / 2):
        # The words are scikit-learn's, which users' warning filters rely on.
        warn(
            "The number of unique classes is greater than 50% of the number of samples. `y` could "
            "represent a regression problem, not a classification problem."
        )
    return Targets(codes, classes, y.shape[1:] == (1,))


def with_classes(targets: Targets, classes: list[Array]) -> Targets:
    """Return the same targets, coded by sorted ``classes`` that include their own."""
    outputs = zip(classes, targets.classes or [], targets.values.T, strict=True)
    codes = [factorize(np.concatenate([own, labels]))[1][old] for labels, own, old in outputs]
    return targets._replace(values=np.column_stack(codes).astype(np.uint32), classes=classes)


def factorize(labels: Array) -> tuple[Array, Array]:
    """Return the sorted classes of one output, and the code of each row."""
    if found := distinct_objects(labels):
        classes, codes = _factorize_objects(labels[found[0]])
        return classes, look_up(codes, found[1])
    if labels.dtype.kind == "O":
        return _factorize_objects(labels)
    # A sample holds all but the rare classes, so only their rows are ever sorted.
    step = 1 + len(labels) // _LABEL_SAMPLE
    classes = np.unique(labels[::step])
    codes = classes.searchsorted(labels)
    if step > 1 and (missed := classes.take(codes, mode="clip") != labels).any():
        classes = np.union1d(classes, labels[missed])
        codes = classes.searchsorted(labels)
    return classes, codes


def _factorize_objects(labels: Array) -> tuple[Array, Array]:
    items = labels.tolist()
    if isinstance(items[0], Number | list | np.ndarray):
        check_classification_targets(labels)
    try:
        classes = sorted(set(items), key=attrgetter("name") if isinstance(items[0], Enum) else None)
    except (TypeError, AttributeError) as error:
        kinds = sorted({type(item).__name__ for item in items})
        raise ValueError(f"y holds missing labels, or labels of several types: {kinds}") from error
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.uint32, len(items))
    return np.fromiter(classes, object), codes


def _look_like_classes(classes: Array) -> bool:
    if classes.dtype.kind in "MmS" or (
        classes.dtype.kind == "O" and not isinstance(classes[0], str)
    ):
        return True
    if classes.dtype.kind == "f":
        return bool((classes == np.trunc(classes)).all())
    return classes.dtype.kind in "iubUO"


def decode_labels(codes: Array, classes: list[Array]) -> Array:
    """Return the labels of class codes, which are rows by outputs."""
    if len(classes) == 1:
        return classes[0].take(codes[:, 0])
    return np.column_stack(
        [labels.take(column) for labels, column in zip(classes, codes.T, strict=True)]
    )


def split_outputs(shares: Array, classes: list[Array]) -> Array | list[Array]:
    """Cut the core's class shares into a list with an array per output, if there are several."""
    if len(classes) == 1:
        return shares
    return np.split(shares, np.cumsum([len(labels) for labels in classes[:-1]]), axis=1)
