"""Which rows each tree of a forest trains on. With the trees' seeds, this replays every bag."""

import warnings
from dataclasses import dataclass

import numpy as np

from quickwood._core import Bootstrap
from quickwood._types import Array, Floats, Seeds


@dataclass(frozen=True, eq=False)
class Bags:
    """How the rows of a training table were dealt to the trees."""

    n_rows: int
    draws: int | None = None
    """Draws per tree; None if every tree has every row."""
    weights: Floats | None = None
    """Rows are drawn in proportion to these."""
    fingerprint: int | None = None
    """Of the X and y that were drawn from, if known."""
    sample_weight: Floats | None = None
    """How much each row counts in a score: ``weights`` without the class weights."""

    def __eq__(self, other: object) -> bool:
        """Tell whether the same seed draws the same rows of the same table."""
        return self is other or (
            isinstance(other, Bags)
            and all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())
        )

    __hash__ = None  # type: ignore[assignment]

    def bootstrap(self) -> Bootstrap | None:
        """Return the core's sampler, or None if rows are not drawn."""
        return None if self.draws is None else Bootstrap(self.n_rows, self.draws, self.weights)

    def rows(self, seeds: Seeds) -> list[Array]:
        """Return each tree's rows, in the order drawn."""
        if (bootstrap := self.bootstrap()) is None:
            return [np.arange(self.n_rows, dtype=np.int32) for _ in seeds]
        return [bootstrap.rows(seed) for seed in seeds.tolist()]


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
        warnings.warn(
            f"Using the fractional value max_samples={max_samples} on a total of {total} "
            f"results in a low number ({draws}) of bootstrap samples. "
            "Pass an integer if so few draws per tree are meant.",
            stacklevel=2,
        )
    return draws
