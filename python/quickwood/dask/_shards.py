"""Deals the rows at random into shards, each of which grows its share of the trees."""

import math
from bisect import bisect_left
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future

from quickwood._core import Forest
from quickwood._estimators.base import Classifier
from quickwood._estimators.ensemble import BaseForest
from quickwood._exchange.merge import merge
from quickwood._input.arrays import unwrap
from quickwood._input.targets import check_targets, factorize
from quickwood._parameters import draw_seeds
from quickwood._types import Array
from quickwood.dask._columns import ColumnSurvey, adopt_columns, survey_columns
from quickwood.dask._memory import Room, check_room, guess_saved_tree, measure_rooms
from quickwood.dask._parts import Block, Extent, has_rows, stack, take, total
from quickwood.dask._read import Partitions
from quickwood.dask._workers import (
    altered,
    keeping_warnings,
    own_threads,
    repeat_warnings,
    reporter,
    run_each,
    start_progress,
    submit_to,
    worker_threads,
)

# The rest holds the pieces that a shard is joined from, and those of shards that wait.
_MEMORY_SHARE = 0.5


def fit_on_shards(
    client: Client, estimator: BaseForest, data: Block, count: int | None, topic: str | None
) -> BaseForest:
    """Return a copy of ``estimator`` that is fitted on ``count`` shards, or as many as suit."""
    _check_combinations(estimator)
    blank = altered(estimator, verbose=0)
    for name in blank._learned | blank._caches:
        blank.__dict__.pop(name, None)
    rooms = measure_rooms(client)
    count_for = partial(_shard_count, estimator, count, rooms, len(worker_threads(client)))
    partitions = Partitions(client, data, True, count_for)
    extent, blocks = total(partitions.extents["X"]), partitions.blocks()
    # The workers may now drop each partition as soon as it is cut.
    del partitions
    count = count_for(extent)
    if extent.rows < count:
        raise ValueError(f"Each of {count} shards needs a row, but X has {extent.rows} rows.")
    surveys = [client.submit(_survey, blank, block, pure=False) for block in blocks]
    template = _template(blank, repeat_warnings(client.gather(surveys)))

    deal_seed, *seeds = draw_seeds(estimator.random_state, 1 + count).tolist()
    classifies = isinstance(estimator, Classifier)
    dealt = [
        client.submit(_deal, block, count, classifies, (deal_seed, index), pure=False)
        for index, block in enumerate(blocks)
    ]
    pieces = [client.map(getitem, dealt, [shard] * len(dealt)) for shard in range(count)]
    del blocks, dealt, surveys
    constants = {name: value for name, value in data.items() if not has_rows(value)}

    def submit(shard: int, worker: str) -> Future:
        trees = len(range(shard, estimator.n_estimators, count))
        model = altered(blank, n_estimators=trees, random_state=seeds[shard], _template=template)
        return submit_to(client, worker, _fit_shard, model, pieces[shard], constants, topic, shard)

    start_progress(client, topic, estimator.n_estimators)
    outcomes = run_each(client, range(count), submit)
    models: list[BaseForest] = repeat_warnings(outcomes[shard] for shard in range(count))
    return merge(models)


def _check_combinations(estimator: BaseForest) -> None:
    if estimator.oob_score or estimator.n_estimators == "auto":
        asked = "oob_score" if estimator.oob_score else 'n_estimators="auto"'
        raise ValueError(
            f"{asked} needs out-of-bag rows, which a sharded forest lacks: no process holds all "
            "the rows. Score on rows that were held out."
        )
    if estimator._earlier() is not None:
        raise ValueError(
            "warm_start cannot add sharded trees to a fitted forest. Fit another forest, and join "
            "the two with quickwood.merge."
        )


def _shard_count(
    forest: BaseForest, count: int | None, rooms: list[Room], n_workers: int, extent: Extent
) -> int:
    """Return ``count`` if the workers have room for its shards, or choose a count if it is None."""
    n_trees = forest.n_estimators

    def load(count: int) -> tuple[Extent, float]:
        shard = Extent(extent.rows // count, extent.nbytes // count)
        return shard, math.ceil(n_trees / count) * guess_saved_tree(forest, shard.rows)

    def suits(count: int) -> bool:
        return all(r.needed(*load(count)) <= min(r.free, _MEMORY_SHARE * r.limit) for r in rooms)

    if count is None:
        # Even the smallest shard fails if a worker is full already.
        check_room(rooms, *load(max(1, extent.rows)), "A shard", "Give the workers more memory.")
        fewest = bisect_left(range(extent.rows), True, lo=2, key=suits)
        count = max(fewest, min(math.ceil(fewest / n_workers) * n_workers, n_trees))
    else:
        cure = "Pass shard=True to have enough shards."
        check_room(rooms, *load(count), f"One of {count} shards", cure)
    if n_trees < count:
        raise ValueError(f"Each of {count} shards needs a tree, but n_estimators={n_trees}.")
    return count


class _Survey(NamedTuple):
    """What one block shows of the columns and the classes."""

    columns: ColumnSurvey
    classes: list[Array] | None


@keeping_warnings
def _survey(blank: BaseForest, block: Block) -> _Survey:
    probe, classes = altered(blank), None
    columns, n_rows = survey_columns(probe, block["X"]), block["X"].shape[0]
    if isinstance(probe, Classifier):
        probe._encode_targets(check_targets(block.get("y"), n_rows, type(probe).__name__))
        classes = probe._classes()
    return _Survey(columns, classes)


def _template(blank: BaseForest, surveys: list[_Survey]) -> BaseForest:
    """Return an estimator without trees that has the columns and classes of all the blocks."""
    template = altered(blank)
    adopt_columns(template, [survey.columns for survey in surveys])
    if isinstance(template, Classifier):
        outputs = zip(*(survey.classes or [] for survey in surveys), strict=True)
        template._set_classes([factorize(np.concatenate(found))[0] for found in outputs])
    return template


def _deal(block: Block, count: int, classifies: bool, seed: tuple[int, int]) -> list[Block]:
    """Deal a block's rows to ``count`` shards, at random but evenly within each class."""
    random = np.random.default_rng(seed)
    order = random.permutation(block["X"].shape[0])
    if classifies:
        _, codes = factorize(unwrap(block["y"]).reshape(len(order), -1)[:, 0])
        order = order[codes[order].argsort(kind="stable")]
    hands = (np.sort(order[first::count]) for first in random.permutation(count))
    return [{name: take(part, rows) for name, part in block.items()} for rows in hands]


@keeping_warnings
def _fit_shard(
    model: BaseForest, pieces: list[Block], constants: Block, topic: str | None, shard: int
) -> BaseForest:
    model = altered(model, n_jobs=own_threads(), _grow_elsewhere=partial(_grow, topic, shard))
    model.fit(**constants, **{name: stack([piece[name] for piece in pieces]) for name in pieces[0]})
    return altered(model, _bags=None, _template=None, _grow_elsewhere=None)


def _grow(topic: str | None, shard: int, model: BaseForest, *data: Any, **options: Any) -> Forest:
    options["progress"] = reporter(topic, shard)
    if (classes := model._classes()) is not None:
        # The core would count only as far as the last class that this shard has.
        options["n_classes"] = [len(labels) for labels in classes]
    return model._grow_trees(*data, **options)
