"""Computes the arguments of a fit once, on the cluster, and cuts them all at the same rows."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from dask import delayed, is_dask_collection
from distributed import Client, Future, as_completed

from quickwood.dask._order import check_in_step, plan_together
from quickwood.dask._parts import (
    FitArguments,
    TableSize,
    has_rows,
    known_size,
    measure,
    row_blocks,
    stack,
    take,
)

Span = tuple[FitArguments, slice]
"""A partition, or its future, and some of its rows."""


class Partitions:
    """The arguments of a fit, held by the workers.

    Arguments that have equally many partitions share their futures. If a worker is lost, a
    partition of X and its targets are then made again together, in whatever order they come.
    """

    def __init__(
        self,
        client: Client,
        data: FitArguments,
        send: bool,
        check_size: Callable[[TableSize], object],
    ) -> None:
        """Compute the Dask collections in ``data``, and with ``send`` upload the other tables.

        ``check_size`` is given as much of X as has been read, and may stop the reading by raising.
        """
        self.client = client
        if (size := known_size(data["X"])) is not None:
            check_size(size)
        tables = {name: table for name, table in data.items() if has_rows(table)}
        parts, self.doubtful = plan_together(tables)
        self.lazy = set(parts)
        if send:
            parts |= {n: row_blocks(t) for n, t in tables.items() if not is_dask_collection(t)}
        bundles: dict[tuple[int, int], FitArguments] = defaultdict(dict)
        for name, blocks in parts.items():
            for index, block in enumerate(blocks):
                bundles[len(blocks), index][name] = block
        # One call, so that a step which the arguments share runs once.
        futures = client.compute(
            [delayed(dict)(**b) for b in bundles.values()], optimize_graph=False
        )
        held = dict(zip(bundles, futures, strict=True))
        self.futures = {n: [held[len(p), i] for i in range(len(p))] for n, p in parts.items()}
        measures = {
            name: client.map(_measure_one, futures, name=name, pure=False)
            for name, futures in self.futures.items()
        }
        self.size = TableSize(0, 0)
        """The size of X, if the workers hold it."""
        for future in as_completed(measures.get("X", []), loop=client.loop):
            rows, nbytes = future.result()
            self.size = TableSize(self.size.rows + rows, self.size.nbytes + nbytes)
            check_size(self.size)
        self.bounds = {
            name: np.cumsum([0, *(size.rows for size in client.gather(futures))])
            for name, futures in measures.items()
        }

    def blocks(self) -> list[Future]:
        """Return a block of all the arguments for each partition of X that has rows."""
        lengths = {name: int(bounds[-1]) for name, bounds in self.bounds.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: {lengths}"
            )
        cuts = pairwise(np.unique(self.bounds["X"]).tolist())
        return [self._cut(start, stop, {}) for start, stop in cuts]

    def whole(self, others: FitArguments) -> Future:
        """Return one block of all the rows, joined by the arguments that the workers lack."""
        longest = max(int(bounds[-1]) for bounds in self.bounds.values())
        return self._cut(0, longest, others)

    def gathered(self, others: FitArguments) -> FitArguments:
        """As ``whole``, but in this process, so that ``others`` stay here."""
        parts = {name: self.client.gather(futures) for name, futures in self.futures.items()}
        spans = {name: [(part, slice(None)) for part in parts[name]] for name in parts}
        return _join(spans, others, self.lazy, self.doubtful)

    def _cut(self, start: int, stop: int, others: FitArguments) -> Future:
        spans = {name: self._spans(name, start, stop) for name in self.futures}
        return self.client.submit(_join, spans, others, self.lazy, self.doubtful, pure=False)

    def _spans(self, name: str, start: int, stop: int) -> list[Span]:
        starts = self.bounds[name][:-1]
        first = int(starts.searchsorted(start, "right")) - 1
        spanned = range(first, max(first + 1, int(starts.searchsorted(stop))))
        return [
            (self.futures[name][i], slice(max(0, int(start - starts[i])), int(stop - starts[i])))
            for i in spanned
        ]


def _measure_one(partition: FitArguments, name: str) -> TableSize:
    return measure(partition[name])


def _join(
    spans: dict[str, list[Span]], others: FitArguments, lazy: set[str], doubtful: set[str]
) -> FitArguments:
    block = others | {
        name: stack([take(partition[name], rows) for partition, rows in parts])
        for name, parts in spans.items()
    }
    check_in_step(block, lazy, doubtful)
    return block
