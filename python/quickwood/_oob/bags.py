"""How the trees of a forest draw their rows. A tree's *bag* is its bootstrap sample.

No bag is stored: ``Bags`` and a tree's seed are enough to draw it again.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from quickwood._core import Bootstrap, Dataset, Forest, find_copies
from quickwood._input.arrays import unwrap
from quickwood._input.columns import is_null
from quickwood._state import is_array, is_count, require
from quickwood._types import Array, ArrayLike, Floats, Seeds, State
from quickwood._warn import warn


@dataclass(frozen=True, eq=False)
class Bags:
    """The description of a sampler and its table, in the form that a model file stores."""

    n_rows: int
    draws: int | list[int] | None = None
    """Draws per tree, or per tree and stratum; None if every tree has every row."""
    weights: Floats | None = None
    """Rows are drawn in proportion to these. With groups, they multiply the rows' counts."""
    fingerprint: int | None = None
    """A hash of the X and y that were drawn from, if known."""
    sample_weight: Floats | None = None
    """How much each row counts in a score: ``weights`` without the class weights."""
    groups: Array | None = None
    """Each row's group, as a code from 0, if whole groups are drawn."""
    strata: Array | None = None
    """The class of each row or group, if classes are drawn from separately."""
    copies: Array | None = None
    """For each row, the first row that it is a copy of, or itself, if the table has copies."""
    seek_copies: bool = False
    """Whether ``copies`` are yet to be looked for. A fit that has no use for them does not look."""
    even_out: bool = False
    """Whether importances make up for rows that are seldom out of bag. Format 1 did not."""
    scheme: str = "bootstrap"
    """As ``core.Bootstrap`` takes it."""

    def __eq__(self, other: object) -> bool:
        """Tell whether the same seed draws the same rows of the same table."""
        names = vars(self).keys() - {"copies", "seek_copies", "even_out"}
        return self is other or (
            isinstance(other, Bags)
            and all(np.array_equal(vars(self)[name], vars(other)[name]) for name in names)
        )

    __hash__ = None  # type: ignore[assignment]

    @classmethod
    def from_state(cls, state: State) -> "Bags":
        """Return the bags that were saved, or raise unless a fit could have made them."""
        bags = cls(**state)
        require(is_count(bags.n_rows) and 0 < bags.n_rows <= Bootstrap.LIMIT, "number of rows")
        require(bags.fingerprint is None or is_count(bags.fingerprint), "fingerprint")
        for weights in bags.weights, bags.sample_weight:
            require(weights is None or is_array(weights, "f", bags.n_rows), "list of weights")
        require(bags.groups is None or is_array(bags.groups, "u", bags.n_rows), "list of groups")
        require(bags.strata is None or is_array(bags.strata, "u", None), "list of strata")
        require(bags.copies is None or is_array(bags.copies, "u", bags.n_rows), "list of copies")
        require(isinstance(bags.seek_copies, bool), "seek_copies")
        require(isinstance(bags.even_out, bool), "even_out")
        return bags

    def with_copies(self, X: Dataset, y: Array, n_jobs: int | None) -> "Bags":
        """Return these bags, aware of the copies in their table. ``y`` is ``Targets.values``."""
        if not self.seek_copies:
            return self
        return replace(self, copies=find_copies(X, y, n_jobs), seek_copies=False)

    def favours_some_rows(self) -> bool:
        """Tell whether weights or copies make some rows out of bag less often than others."""
        if self.weights is None or self.groups is not None:
            return self.copies is not None
        return self.copies is not None or bool(np.ptp(self.weights[self.weights > 0]))

    def usual_share(self, n_trees: int) -> float:
        """Return the share of rows that some tree would leave out, if none were favoured."""
        n_units = self.n_rows if self.groups is None else int(self.groups.max()) + 1
        drawn = 1 - math.exp(-np.sum(self.draws or 0) / n_units)
        return 1 - drawn**n_trees

    def bootstrap(self) -> Bootstrap | None:
        """Return the core's sampler, or None if rows are not drawn."""
        if self.draws is None:
            return None
        return Bootstrap(
            self.n_rows,
            self.draws,
            self.weights,
            groups=self.groups,
            strata=self.strata,
            copies=self.copies,
            scheme=self.scheme,
        )

    def put_into(self, trees: Forest) -> Forest:
        """Return the same trees, with the sampler that these bags describe."""
        return trees.with_bags(self.bootstrap(), seeds_of(trees))


def seeds_of(trees: Forest) -> Seeds:
    """Return the seed of each tree. The trees of a forest estimator always know theirs."""
    seeds = trees.seeds
    assert seeds is not None
    return seeds


def check_groups(groups: ArrayLike | None, n_rows: int) -> Array | None:
    """Return a code for each row's group, in order of first appearance: names do not matter."""
    if groups is None:
        return None
    # NumPy would turn a NaN among strings into text.
    labels = np.asarray(unwrap(groups), dtype=object if isinstance(groups, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups needs a label for each of {n_rows} rows, not {labels.shape}.")
    labels = labels.ravel()
    if labels.dtype.kind in "OT":
        code_of: dict[object, int] = {}
        codes = np.array([code_of.setdefault(label, len(code_of)) for label in labels.tolist()])
        missing = any(map(is_null, code_of))
    else:
        _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
        codes, missing = firsts.argsort().argsort()[codes], (labels != labels).any()
    if missing:
        raise ValueError("groups holds missing values. Give each such row a group, or its own.")
    if codes.max() == 0:
        raise ValueError("groups holds a single group, so every tree would draw the same rows.")
    return codes.astype(np.uint32)


def independent_groups(
    X: Dataset, y: Array, groups: Array | None, n_jobs: int | None
) -> Array | None:
    """Return ``groups``, or without any a group for each row and its copies, if it has some."""
    if groups is not None or (copies := find_copies(X, y, n_jobs)) is None or not copies.any():
        return groups
    codes: Array = np.unique(copies, return_inverse=True)[1].astype(np.uint32)
    return codes


def plan_draws(
    sampling: str,
    max_samples: float | None,
    labels: Array,
    weights: Floats | None,
    groups: Array | None,
) -> tuple[int | list[int], Array | None]:
    """Return ``Bags.draws`` and ``Bags.strata``. ``labels`` are ``Targets.values``."""
    n_units, odds = len(labels), weights
    if groups is not None:
        odds = (np.bincount(groups, weights) > 0).astype(np.float64)
        n_units = int(odds.sum())
    if sampling == "uniform":
        return draw_count(max_samples, n_units, odds), None
    if labels.shape[1] > 1:
        raise ValueError(f'sampling="{sampling}" needs one output, but y has {labels.shape[1]}.')
    strata = labels[:, 0]
    if groups is not None:
        strata = _group_strata(strata, groups, weights, must_be_pure=sampling == "balanced")
    if sampling == "balanced":
        sizes = np.bincount(strata, None if odds is None else odds > 0)
        shares = (sizes > 0).astype(np.float64)
        total = draw_count(max_samples, int(sizes[sizes > 0].min() * shares.sum()), None)
        draws = shares * max(1, total // shares.sum())
    else:
        draws = _apportion(draw_count(max_samples, n_units, odds), np.bincount(strata, odds))
    return [int(count) for count in draws], strata.astype(np.min_scalar_type(len(draws)))


def _group_strata(
    codes: Array, groups: Array, weights: Floats | None, *, must_be_pure: bool
) -> Array:
    """Return the rarest class in each group."""
    n_groups = int(groups.max()) + 1
    if weights is not None:
        codes, groups = codes[weights > 0], groups[weights > 0]
    by_rarity = np.bincount(codes).argsort(kind="stable")
    ranks = by_rarity.argsort()[codes]
    rarest = np.full(n_groups, len(by_rarity) - 1)
    np.minimum.at(rarest, groups, ranks)
    if must_be_pure and (rarest[groups] != ranks).any():
        raise ValueError(
            'sampling="balanced" cannot balance classes by drawing whole groups that hold several '
            'classes. Use class_weight="balanced", with or without sampling="stratified".'
        )
    strata: Array = by_rarity[rarest]
    return strata


def _apportion(total: int, weights: Array) -> Array:
    """Share out by largest remainders. Whatever has weight gets at least one, on top if need be."""
    exact = weights / weights.sum() * total
    counts: Array = np.floor(exact)
    counts[np.argsort(counts - exact, kind="stable")[: total - int(counts.sum())]] += 1
    return np.where(weights > 0, np.maximum(counts, 1), 0)


def draw_count(max_samples: float | None, n_rows: int, weights: Floats | None) -> int:
    """Return how many rows each tree draws."""
    if max_samples is None:
        return n_rows
    if isinstance(max_samples, int | np.integer):
        return int(max_samples)
    # Weights may be counts of repeated rows, or be scaled to any small sum.
    total = n_rows if weights is None else max(float(weights.sum()), int(np.count_nonzero(weights)))
    if max_samples * total > Bootstrap.LIMIT:
        raise ValueError(
            f"max_samples={max_samples} of a total weight of {total} is more than "
            f"{Bootstrap.LIMIT} draws per tree. Pass the number of draws as an integer."
        )
    draws = max(1, int(max_samples * total))
    if draws < max(10, n_rows ** (1 / 3)):
        warn(
            f"Using the fractional value max_samples={max_samples} on a total of {total} "
            f"results in a low number ({draws}) of bootstrap samples. "
            "Pass an integer if so few draws per tree are meant."
        )
    return draws
