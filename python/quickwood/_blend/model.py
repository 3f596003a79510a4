"""A fitted blend: an additive model plus a weighted sum of forests, and for classes a link."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from quickwood._blend.calibration import Link
from quickwood._core import Curves, Forest
from quickwood._input.features import CoreTable
from quickwood._state import is_array, require
from quickwood._types import Floats, State

NO_LIMITS = -np.inf, np.inf


class Curve(NamedTuple):
    """The effect of one column, as ``core.Curves`` takes it, and its mean on the training rows."""

    column: int
    has_levels: bool
    knots: Floats
    effects: Floats
    """Knots by channels, with a last row for a missing value."""
    mean: Floats

    def times(self, factor: float) -> "Curve":
        """Return the curve with all its effects multiplied."""
        return self._replace(effects=factor * self.effects, mean=factor * self.mean)


class Additive:
    """A constant for each channel, plus a curve for each of some columns."""

    def __init__(self, constant: Floats, terms: Sequence[Curve]) -> None:
        self.constant, self.terms = constant, terms
        self.curves = Curves(constant, [term[:4] for term in terms])

    def to_plain(self) -> State:
        """Return a few flat arrays, however many curves there are."""
        state = {"constant": self.constant}
        state["columns"] = np.array([term.column for term in self.terms], np.uint32)
        state["has_levels"] = np.array([term.has_levels for term in self.terms], bool)
        state["sizes"] = np.array([len(term.knots) for term in self.terms], np.uint32)
        for name in "knots", "effects", "mean":
            state[name] = np.concatenate([[], *(getattr(t, name).ravel() for t in self.terms)])
        return state

    @classmethod
    def from_plain(cls, state: State) -> Self:
        """Undo ``to_plain``, or raise ``ValueError``."""
        constant, sizes = state["constant"], state["sizes"]
        require(is_array(constant, "f", None) and is_array(sizes, "u", None), "additive model")
        count, total, width = len(sizes), int(sizes.sum()), len(constant)
        lengths = {"knots": total, "effects": (total + count) * width, "mean": count * width}
        require(
            is_array(state["columns"], "u", count)
            and is_array(state["has_levels"], "b", count)
            and all(is_array(state[name], "f", length) for name, length in lengths.items()),
            "additive model",
        )
        knots = np.split(state["knots"], sizes.cumsum(dtype=int)[:-1])
        effects = np.split(state["effects"].reshape(-1, width), (sizes + 1).cumsum(dtype=int)[:-1])
        columns, has_levels = state["columns"].tolist(), state["has_levels"].tolist()
        means = state["mean"].reshape(-1, width)
        return cls(constant, list(map(Curve, columns, has_levels, knots, effects, means)))


class Blend(NamedTuple):
    """Its *score* is ``additive`` plus each forest's prediction times its weight.

    A score has one channel for a number, one for the second of two classes, or else one a class.
    """

    additive: Additive
    forests: list[tuple[Forest, float]]
    link: Link | None
    """Turns the scores of classes into probabilities."""
    n_channels: int
    """Those of a prediction: 1, or the number of classes."""
    limits: tuple[float, float] = NO_LIMITS
    """The least and the greatest score of the additive model. Steep curves that offset each other
    on real rows, as those of a start and an end do, would give any number on a wrong one."""

    def predict(self, rows: CoreTable, n_jobs: int | None) -> Floats:
        """Return the numbers or the probabilities, rows by channels."""
        scores = self.limited(self.additive.curves.predict(rows, n_jobs))
        for trees, weight in self.forests:
            add_part(scores, trees.predict(rows, n_jobs).reshape(len(scores), -1), weight)
        return self.finish(scores)

    def limited(self, scores: Floats) -> Floats:
        """Return scores of the additive model, held within ``limits``."""
        # On one row, `clip` takes several times as long.
        return np.minimum(np.maximum(scores, self.limits[0]), self.limits[1])

    def by_class(self, scores: Floats, total: float = 1) -> Floats:
        """Return scores with a channel for each class. Those of two classes add up to ``total``."""
        return with_first_class(scores, total) if self.n_channels == 2 else scores

    def finish(self, scores: Floats) -> Floats:
        """Return the predictions that these scores stand for."""
        return scores if self.link is None else self.link.apply(self.by_class(scores))

    def to_plain(self, n_jobs: int | None) -> State:
        """Return arrays, lists and numbers."""
        return {
            "additive": self.additive.to_plain(),
            "forests": [
                np.frombuffer(trees.to_bytes(n_jobs), np.uint8) for trees, _ in self.forests
            ],
            "weights": [weight for _, weight in self.forests],
            "link": None if self.link is None else list(self.link),
            "limits": np.array(self.limits),
        }

    @classmethod
    def from_plain(cls, state: State, like: Forest, n_jobs: int | None) -> Self:
        """Undo ``to_plain``, or raise unless the blend reads and predicts what ``like`` does."""
        additive = Additive.from_plain(state["additive"])
        forests = [Forest.from_bytes(data.tobytes(), n_jobs) for data in state["forests"]]
        n_channels, weights, link = sum(like.n_classes or [1]), state["weights"], state["link"]
        width = 1 if n_channels == 2 else n_channels
        require(len(additive.constant) == width, "additive model")
        require(all(term.column < like.n_features for term in additive.terms), "additive model")
        for trees in forests:
            predicts = (
                trees.n_classes == like.n_classes if trees.n_classes else trees.n_outputs == width
            )
            reads = (trees.n_features, trees.companions) == (like.n_features, like.companions)
            require(predicts and reads, "member")
        require(
            is_array(np.array(weights), "f", len(forests)) and np.isfinite(weights).all(),
            "list of weights",
        )
        require((link is None) == (like.n_classes is None), "calibration")
        link = None if link is None else Link.from_plain(link)
        limits = state.get("limits", np.array(NO_LIMITS))
        require(is_array(limits, "f", 2) and limits[0] <= limits[1], "pair of limits")
        members = list(zip(forests, weights, strict=True))
        return cls(additive, members, link, n_channels, tuple(limits.tolist()))


def add_part(scores: Floats, part: Floats, weight: float) -> None:
    """Add a forest's weighted ``part``, which is used up. The last axis of both is the channels."""
    part *= weight
    # A forest of two classes has both, and the score only the second.
    scores += part[..., -scores.shape[-1] :]


def with_first_class(scores: Floats, total: float = 1) -> Floats:
    """Put before the channel of the second of two classes that of the first."""
    return np.concatenate([total - scores, scores], axis=-1)
