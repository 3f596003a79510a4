"""What a fit learns of the columns of X, and the check that later tables have the same labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from quickwood._input.schema import Schema
from quickwood._input.text import reading
from quickwood._input.values import as_level
from quickwood._types import Array, ArrayLike
from quickwood._warn import warn

_NAMES_SHOWN = 5

Feature: TypeAlias = str | int
"""The name or the position of a column."""


class TableLayout(NamedTuple):
    """The columns of a training table: how many, what they mean, and what they are called."""

    n_features: int
    schema: Schema
    feature_names: Array | None = None
    """The labels of a frame, if they are text."""
    labels: list[str] | None = None
    """Any other labels, as text: years, dates, tuples, or pandas' default positions."""

    @classmethod
    def of_numbers(cls, n_features: int, labels: Sequence[object] | None) -> Self:
        """Return the layout of plain numbers that have these labels."""
        if labels is None:
            return cls(n_features, {})
        if _are_names(labels):
            return cls(n_features, {}, feature_names=np.array(labels, dtype=object))
        return cls(n_features, {}, labels=_as_text(labels))

    def given_names(self) -> list[str] | None:
        """Return the labels that the user gave the columns, as text, if there were any."""
        if self.feature_names is not None:
            return [str(name) for name in self.feature_names]
        return None if self.labels is None or _are_positions(self.labels) else self.labels

    def names(self) -> list[str]:
        """Return a name for each column: ``x0``, ``x1`` and so on if it had no labels."""
        return self.given_names() or [f"x{index}" for index in range(self.n_features)]

    def positions_of(self, names: Sequence[object], parameter: str) -> list[int]:
        """Return where the columns are that ``parameter`` names."""
        if (known := self.given_names() or self.labels) is None:
            raise ValueError(f"{parameter} holds names, but the columns of X have none.")
        position_of, wanted = {name: index for index, name in enumerate(known)}, _as_text(names)
        if unknown := sorted(set(wanted) - position_of.keys()):
            raise ValueError(f"{parameter} names columns that X lacks: {unknown}.")
        return [position_of[name] for name in wanted]

    def categorical_mask(self, given: ArrayLike | None) -> Array | None:
        """Return which columns ``categorical_features`` selects, or None if their types decide."""
        if isinstance(given, str):
            return None
        chosen = np.asarray([] if given is None else given)
        if chosen.dtype.kind == "O":
            chosen = np.asarray(chosen.tolist())
        if chosen.size == 0:
            return np.zeros(self.n_features, bool)
        if chosen.ndim != 1 or chosen.dtype.kind not in "biuUT":
            raise ValueError(
                "categorical_features must be an array-like of bool, int or str, but got "
                f"{given!r}."
            )
        if chosen.dtype.kind == "b":
            if len(chosen) != self.n_features:
                raise ValueError(
                    f"categorical_features as a boolean mask must have shape ({self.n_features},), "
                    f"not {chosen.shape}."
                )
            return chosen
        if chosen.dtype.kind in "UT":
            chosen = np.array(self.positions_of(chosen.tolist(), "categorical_features"))
        if chosen.min() < 0 or chosen.max() >= self.n_features:
            raise ValueError(
                "categorical_features as positions must be in [0, n_features - 1], with "
                f"n_features = {self.n_features}, but got {chosen.tolist()}."
            )
        return np.isin(np.arange(self.n_features), chosen)

    def check_labels(self, labels: Sequence[object] | None, owner: str) -> None:
        """Raise if the labels show that these are other columns, or in another order, than at fit.

        Where they cannot be compared, warn in scikit-learn's words, which users' filters rely on.
        """
        names = self.feature_names
        fitted = self.labels if names is None else names.tolist()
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
        if has_names:
            warn(f"X has feature names, but {owner} was fitted without feature names")
        elif names is not None:
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names")

    def locate(self, error: ValueError, first_row: int = 0) -> None:
        """If the core blames a cell of X, name its column and count its row from ``first_row``."""
        if not (place := vars(error)).get("template"):
            return
        row, column = first_row + (place["row"] or 0), place["column"]
        if (names := self.given_names()) is not None:
            column = f"{column} ({names[column % len(names)]!r})"
        error.args = (place["template"].format(row=row, column=column),)


def feature_finder(names: list[str], parameter: str) -> Callable[[object], int]:
    """Return a function that gives the position of a feature which ``parameter`` names."""
    position_of = {name: index for index, name in enumerate(names)}

    def find(feature: object) -> int:
        if isinstance(feature, str) and feature in position_of:
            return position_of[feature]
        if (
            isinstance(feature, Integral)
            and not isinstance(feature, bool)
            and -len(names) <= int(feature) < len(names)
        ):
            return int(feature) % len(names)
        hints = [f" Did you mean {name!r}?" for name in get_close_matches(str(feature), names, 1)]
        raise ValueError(
            f"{parameter} holds {feature!r}, which is not the name or position of a column of X."
            + "".join(hints)
        )

    return find


def one_or_two_features(names: list[str], features: object, parameter: str) -> list[int]:
    """Return the position of a feature, or those of a pair."""
    given = np.ravel(np.array(features, object)).tolist()
    positions = list(map(feature_finder(names, parameter), given))
    if len(set(positions)) != len(positions) or not 1 <= len(positions) <= 2:
        raise ValueError(f"{parameter} must be one column or two different ones, not {features!r}.")
    return positions


def _are_names(labels: Sequence[object]) -> bool:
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


def _as_text(labels: Sequence[object]) -> list[str]:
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
