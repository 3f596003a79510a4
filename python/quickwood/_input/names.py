"""The labels of a table's columns, and the check that later tables have the same ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from quickwood._input.text import reading
from quickwood._input.values import as_level
from quickwood._warn import warn

NAME_ATTRIBUTES = frozenset({"feature_names_in_", "_labels"})
"""A fitted estimator has the first if its columns were labelled by text, and the second if they
were labelled by anything else: years, dates, tuples, or pandas' default positions."""

_NAMES_SHOWN = 5


def learn_names(estimator: Any, labels: list[Any] | None) -> None:
    """Set the attribute that records a frame's column labels."""
    if labels is None:
        return
    if _are_names(labels):
        estimator.feature_names_in_ = np.array(labels, dtype=object)
    else:
        estimator._labels = _as_text(labels)


def given_names(estimator: Any) -> list[str] | None:
    """Return the labels that the user gave the columns, as text, if there were any."""
    if hasattr(estimator, "feature_names_in_"):
        return [str(name) for name in estimator.feature_names_in_]
    labels: list[str] | None = estimator._labels
    return None if labels is None or _are_positions(labels) else labels


def column_names(estimator: Any) -> list[str]:
    """Return a name for each column of X: ``x0``, ``x1`` and so on if it had no labels."""
    return given_names(estimator) or [f"x{index}" for index in range(estimator.n_features_in_)]


def positions_of(estimator: Any, names: Sequence[Any], parameter: str) -> list[int]:
    """Return where the columns are that ``parameter`` names."""
    if (known := given_names(estimator) or estimator._labels) is None:
        raise ValueError(f"{parameter} holds names, but the columns of X have none.")
    position_of, wanted = {name: index for index, name in enumerate(known)}, _as_text(names)
    if unknown := sorted(set(wanted) - position_of.keys()):
        raise ValueError(f"{parameter} names columns that X lacks: {unknown}.")
    return [position_of[name] for name in wanted]


def check_names(estimator: Any, labels: list[Any] | None) -> None:
    """Raise if the labels show that these are other columns, or in another order, than at fit.

    Where they cannot be compared, warn as scikit-learn does: users' filters rely on its wording.
    """
    names = getattr(estimator, "feature_names_in_", None)
    fitted = estimator._labels if names is None else names.tolist()
    if labels == fitted:
        return
    has_names = labels is not None and _are_names(labels)
    if labels is not None and fitted is not None:
        found = ours = _as_text(labels)
        theirs = fitted
        if has_names != (names is not None):
            # A file gives labels back as text, in its own spelling of a number or a date.
            ours, theirs = (
                [str(as_level(reading(text))) for text in side] for side in (found, fitted)
            )
        if ours == theirs:
            return
        are_given = not _are_positions(found) and not _are_positions(fitted)
        are_alike = has_names == (names is not None) and (has_names or are_given)
        if are_alike or sorted(ours) == sorted(theirs):
            raise _mismatch(fitted, found)
    owner = type(estimator).__name__
    if has_names:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    elif names is not None:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")


def _are_names(labels: list[Any]) -> bool:
    """Tell whether the labels are text, which scikit-learn calls feature names."""
    kinds = set(map(type, labels))
    texts = {issubclass(kind, str) for kind in kinds}
    if len(texts) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but the "
            f"columns of X are labelled by {sorted(kind.__name__ for kind in kinds)}. Convert "
            "them, as with X.columns = X.columns.astype(str)."
        )
    if texts == {True} and len(set(labels)) < len(labels):
        repeated = [name for name, count in Counter(labels).items() if count > 1]
        raise ValueError(f"X has several columns with the same name: {repeated}.")
    return texts == {True}


def _are_positions(labels: list[str]) -> bool:
    return labels == list(map(str, range(len(labels))))


def _as_text(labels: Sequence[Any]) -> list[str]:
    """Return labels as text, which is the same whichever type of number or date they are."""
    if set(map(type, labels)) <= {str, int}:
        return list(map(str, labels))
    return [
        f"({', '.join(_as_text(label))})"
        if isinstance(label, tuple)
        else str(as_level(label)).removesuffix(".000000").removesuffix("T00:00:00")
        for label in labels
    ]


def _mismatch(fitted: list[str], found: list[str]) -> ValueError:
    lines = ["The feature names should match those that were passed during fit."]
    for title, listed in (
        ("Feature names unseen at fit time:", sorted(set(found) - set(fitted))),
        ("Feature names seen at fit time, yet now missing:", sorted(set(fitted) - set(found))),
    ):
        if listed:
            shown = listed[:_NAMES_SHOWN] + ["..."] * (len(listed) > _NAMES_SHOWN)
            lines += [title, *(f"- {name}" for name in shown)]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
        moved = [pair for pair in zip(found, fitted, strict=False) if pair[0] != pair[1]]
        lines += [f"- {label} is in the place of {wanted}" for label, wanted in moved[:1]]
    lines.append("Select the training columns in their order, as with X[X_train.columns].")
    return ValueError("\n".join(lines) + "\n")
