"""Joins forests that were trained apart."""

from collections.abc import Iterable
from copy import copy, deepcopy
from typing import TypeVar

from quickwood._base.estimator import refuse_blend
from quickwood._base.forest import BaseForest
from quickwood._core import Forest
from quickwood._input.schema import check_joinable, join_schemas
from quickwood._oob.bags import seeds_of
from quickwood._types import Array
from quickwood._warn import type_name, warn

_Forest = TypeVar("_Forest", bound=BaseForest)


def merge(forests: Iterable[_Forest]) -> _Forest:
    """Return one forest with all the trees of ``forests``, in order, each with an equal say.

    They must be of one class, and agree in their columns, outputs, classes and voting. They may
    have seen different rows, and different levels of a category. The result has the first one's
    parameters, and no out-of-bag rows. It shares the trees, and leaves ``forests`` as they are.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> even = quickwood.RandomForestClassifier(30, random_state=0).fit(X[::2], y[::2])
    >>> odd = quickwood.RandomForestClassifier(20, random_state=1).fit(X[1::2], y[1::2])
    >>> quickwood.merge([even, odd]).n_estimators
    50
    """
    if isinstance(forests, BaseForest):
        raise TypeError("merge takes a list of forests, not one forest.")
    parts = list(forests)
    if not parts:
        raise ValueError("There are no forests to merge.")
    first = parts[0]
    for index, part in enumerate(parts):
        refuse_blend(part)
        if not isinstance(part, BaseForest):
            raise TypeError(
                f"merge takes quickwood's forests, but item {index} is a {type_name(part)}."
            )
        part._require_mergeable()
        try:
            _check_alike(first, part)
            check_joinable(first._schema, part._schema)
        except ValueError as error:
            raise ValueError(f"Forests 0 and {index} cannot be merged: {error}.") from None
    schema, trees = join_schemas([p._schema for p in parts], [p._fitted() for p in parts])
    _warn_of_repeats(parts)

    merged = type(first)(**deepcopy(first.get_params(deep=False)))
    layout = first._layout()
    merged._set_layout(layout._replace(schema=schema, feature_names=copy(layout.feature_names)))
    merged._set_outputs(first.n_outputs_, deepcopy(first._classes()))
    merged.__dict__.update({n: vars(first)[n] for n in vars(first).keys() & first._shared_scale})
    merged._forest = Forest.concatenate(trees)
    merged._settings = [tree for part in parts for tree in part._settings]
    merged.n_estimators = len(merged)
    return merged


def _traits(forest: BaseForest) -> dict[str, object]:
    return {
        "type": type(forest),
        "number of columns": forest.n_features_in_,
        "column names": forest._layout().given_names(),
        "number of outputs": forest.n_outputs_,
        "classes": [_comparable(labels) for labels in forest._classes() or []],
        **{words: repr(getattr(forest, name)) for name, words in forest._shared_scale.items()},
        "voting": forest._fitted().voting,
    }


def _comparable(labels: Array) -> list[object]:
    # As Python values, times in different units would be of different types.
    return list(labels) if labels.dtype.kind in "Mm" else list(labels.tolist())


def _check_alike(first: BaseForest, other: BaseForest) -> None:
    for (trait, ours), theirs in zip(_traits(first).items(), _traits(other).values(), strict=True):
        if ours != theirs:
            raise ValueError(f"they differ in their {trait}, {ours!s:.300} and {theirs!s:.300}")


def _warn_of_repeats(parts: list[_Forest]) -> None:
    seen: set[tuple[int, int, str]] = set()
    for part in parts:
        if part._bags is None or (table := part._bags.fingerprint) is None:
            continue
        settings = repr(part._settings[0])
        trees = {(table, seed, settings) for seed in seeds_of(part._fitted()).tolist()}
        if 2 * len(trees & seen) > len(trees):
            return warn(
                "Some of these forests grew from the same rows with the same seeds, so merging "
                "repeats their trees. Give each forest its own random_state."
            )
        seen |= trees
