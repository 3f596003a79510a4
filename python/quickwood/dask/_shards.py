"""Deals the rows at random into shards, each of which grows its share of the trees."""

import math
from bisect import bisect_left
from functools import partial
from operator import getitem

import numpy as np
from distributed import Client, Future

from quickwood._base.forest import BaseForest
from quickwood._exchange.merge import merge
from quickwood._fit.data import read_table
from quickwood._fit.plan import Executor
from quickwood._fit.run import fit_forest
from quickwood._input.arrays import unwrap
from quickwood._input.layout import TableLayout
from quickwood._input.targets import factorize, with_classes
from quickwood._parameters import draw_seeds
from quickwood._types import Array
from quickwood.dask import _workers as workers
from quickwood.dask._columns import ColumnSurvey, common_layout, survey_columns
from quickwood.dask._memory import WorkerMemory, check_room, guess_saved_tree, measure_memory
from quickwood.dask._parts import FitArguments, TableSize, has_rows, stack, take
from quickwood.dask._read import Partitions

# The rest holds the pieces that a shard is joined from, and those of shards that wait.
_MEMORY_SHARE = 0.5


def fit_on_shards(
    client: Client, estimator: BaseForest, data: FitArguments, count: int | None, topic: str | None
) -> BaseForest:
    """Return a copy of ``estimator`` that is fitted on ``count`` shards, or as many as suit."""
    _check_combinations(estimator)
    blank = estimator._copy(without=estimator._learned | estimator._caches)
    memories, n_workers = measure_memory(client), len(workers.worker_threads(client))
    count_for = partial(_shard_count, estimator, count, memories, n_workers)
    partitions = Partitions(client, data, True, count_for)
    size, blocks = partitions.size, partitions.blocks()
    # The workers may now drop each partition as soon as it is cut.
    del partitions
    count = count_for(size)
    if size.rows < count:
        raise ValueError(f"Each of {count} shards needs a row, but X has {size.rows} rows.")
    surveys = [client.submit(_survey, blank, block, pure=False) for block in blocks]
    # All shards must agree on the columns and the classes, though each sees only some of the rows.
    columns, found = zip(*workers.repeat_warnings(client.gather(surveys)), strict=True)
    classes = [factorize(np.concatenate(labels))[0] for labels in zip(*found, strict=True)]
    layout = common_layout(blank, list(columns))

    deal_seed, *seeds = draw_seeds(estimator.random_state, 1 + count).tolist()
    dealt = [
        client.submit(_deal, block, count, blank._has_classes, (deal_seed, index), pure=False)
        for index, block in enumerate(blocks)
    ]
    pieces = [client.map(getitem, dealt, [shard] * len(dealt)) for shard in range(count)]
    del blocks, dealt, surveys
    constants = {name: value for name, value in data.items() if not has_rows(value)}
    n_trees = int(estimator.n_estimators)

    def submit(shard: int, worker: str) -> Future:
        forest = blank._copy()
        forest.n_estimators, forest.random_state = len(range(shard, n_trees, count)), seeds[shard]
        executor = partial(workers.grow_on_worker, topic, shard)
        arguments = forest, layout, classes, pieces[shard], constants, executor
        return workers.submit_to(client, worker, _fit_shard, *arguments)

    workers.start_progress(client, topic, n_trees)
    outcomes = workers.run_each(client, range(count), submit)
    forests: list[BaseForest] = workers.repeat_warnings(outcomes[shard] for shard in range(count))
    return merge(forests)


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
    forest: BaseForest,
    count: int | None,
    memories: list[WorkerMemory],
    n_workers: int,
    size: TableSize,
) -> int:
    """Return ``count`` if the workers have room for its shards, or choose a count if it is None."""
    n_trees = int(forest.n_estimators)

    def load(count: int) -> tuple[TableSize, float]:
        shard = TableSize(size.rows // count, size.nbytes // count)
        return shard, math.ceil(n_trees / count) * guess_saved_tree(forest, shard.rows)

    def suits(count: int) -> bool:
        return all(m.needed(*load(count)) <= min(m.free, _MEMORY_SHARE * m.limit) for m in memories)

    if count is None:
        # Even the smallest shard fails if a worker is full already.
        check_room(memories, "A shard", "Give the workers more memory.", *load(max(1, size.rows)))
        fewest = bisect_left(range(size.rows), True, lo=2, key=suits)
        count = max(fewest, min(math.ceil(fewest / n_workers) * n_workers, n_trees))
    else:
        cure = "Pass shard=True to have enough shards."
        check_room(memories, f"One of {count} shards", cure, *load(count))
    if n_trees < count:
        raise ValueError(f"Each of {count} shards needs a tree, but n_estimators={n_trees}.")
    return count


@workers.keeping_warnings
def _survey(forest: BaseForest, block: FitArguments) -> tuple[ColumnSurvey, list[Array]]:
    """Return what one block shows of the columns and the classes."""
    columns, n_rows = survey_columns(forest, block["X"]), block["X"].shape[0]
    classes = forest._read_targets(block.get("y"), n_rows).classes if forest._has_classes else None
    return columns, classes or []


def _deal(
    block: FitArguments, count: int, classifies: bool, seed: tuple[int, int]
) -> list[FitArguments]:
    """Deal a block's rows to ``count`` shards, at random but evenly within each class."""
    random = np.random.default_rng(seed)
    order = random.permutation(block["X"].shape[0])
    if classifies:
        _, codes = factorize(unwrap(block["y"]).reshape(len(order), -1)[:, 0])
        order = order[codes[order].argsort(kind="stable")]
    hands = (np.sort(order[first::count]) for first in random.permutation(count))
    return [{name: take(part, rows) for name, part in block.items()} for rows in hands]


@workers.keeping_warnings
def _fit_shard(
    forest: BaseForest,
    layout: TableLayout,
    classes: list[Array],
    pieces: list[FitArguments],
    constants: FitArguments,
    executor: Executor,
) -> BaseForest:
    forest = forest._copy()
    forest.n_jobs = workers.own_threads()
    data = constants | {name: stack([piece[name] for piece in pieces]) for name in pieces[0]}
    data["X"] = read_table(forest, data["X"], layout)
    if classes:
        targets = forest._read_targets(data["y"], data["X"].values.shape[0])
        data["y"] = with_classes(targets, classes)
    fit_forest(forest, **data, executor=executor)
    forest._bags = None  # A merged forest has none, so they need not travel.
    return forest
