"""Keeps each row of X beside its own target, weight and group.

Dask does not promise an order of rows after a shuffle, a sort or a merge: the order changes from
one run to the next. It also plans each collection alone, so ``table.drop(columns="y")`` and
``table["y"]`` would each get a shuffle of their own. Here they are planned as one graph, and
whatever may still be out of step is refused.
"""

from collections.abc import Iterator

from dask import is_dask_collection
from dask.base import collections_to_expr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import Task

from quickwood.dask._parts import FitArguments, is_dask_array, whole_rows

# An array that was made from a frame keeps only its tasks, so a step is known by its function.
_REORDERING = {
    "distributed.shuffle._shuffle.shuffle_unpack",
    "distributed.shuffle._merge.merge_unpack",
    "dask.dataframe.dask_expr._shuffle._shuffle_group",
    "dask.dataframe.dask_expr._expr.pd_split",
    "dask.dataframe.methods.sample",
    "dask.dataframe.multi.merge_chunk",
    "dask.dataframe.multi._merge_chunk_wrapper",
}
_CURE = (
    "Take them all from one Dask frame, and pass them as they are, not as arrays and not computed. "
    "Or call persist() on that frame first, and take them from the result."
)


def plan_together(data: FitArguments) -> tuple[dict[str, list[Delayed]], set[str]]:
    """Return the blocks of each Dask collection in ``data``, and the names of doubtful arguments.

    An argument is doubtful unless its rows go through the very tasks that reorder those of X.
    """
    lazy = {name: table for name, table in data.items() if is_dask_collection(table)}
    frames = {name: table for name, table in lazy.items() if not is_dask_array(table)}
    # Optimising an array would give it a private copy of the tasks that it shares.
    arrays = {
        name: list(whole_rows(table).to_delayed(optimize_graph=False).ravel())
        for name, table in lazy.items()
        if is_dask_array(table)
    }
    # Dask's optimiser spares unused columns, but it may split a shuffle that the frames share.
    for optimize in True, False:
        parts = arrays | _frame_blocks(frames, optimize)
        steps = {name: _reorderings(parts.get(name, [])) for name in data}
        doubtful = {name for name in data if steps[name] != steps["X"]}
        if not doubtful & frames.keys():
            break
    return parts, doubtful


def _frame_blocks(frames: FitArguments, optimize: bool) -> dict[str, list[Delayed]]:
    if not frames:
        return {}
    plan = collections_to_expr(list(frames.values()))
    plan = plan.optimize() if optimize else plan.lower_completely()
    graph = HighLevelGraph.from_collections(plan._name, plan.__dask_graph__())
    return {
        name: [Delayed(key, graph, layer=plan._name) for key in keys]
        for name, keys in zip(frames, plan.__dask_keys__(), strict=True)
    }


def _reorderings(blocks: list[Delayed]) -> set[object]:
    """Return the keys of the tasks that reorder or sample rows on the way to ``blocks``."""
    if not blocks:
        return set()
    tasks, _ = cull(dict(blocks[0].dask), [block.key for block in blocks])
    return {key for key, task in tasks.items() if not _REORDERING.isdisjoint(_functions(task))}


def _functions(task: object) -> Iterator[str]:
    """Yield the name of each function in a task, which may be several tasks fused."""
    if isinstance(task, Task):
        task = task.func, *task.args
    elif isinstance(task, dict):
        task = tuple(task.values())
    if isinstance(task, tuple):
        for part in task:
            yield from _functions(part)
    elif callable(task):
        yield f"{getattr(task, '__module__', '')}.{getattr(task, '__name__', '')}"


def check_in_step(block: FitArguments, lazy: set[str], doubtful: set[str]) -> None:
    """Raise unless the arguments in ``block`` hold the same rows. ``lazy`` ones came from Dask."""
    indices = {name: rows.index for name, rows in block.items() if hasattr(rows, "iloc")}
    for name in sorted(block.keys() - {"X"}):
        indexed = {"X", name} <= indices.keys() and bool({"X", name} & lazy)
        if indexed and not indices["X"].equals(indices[name]):
            raise ValueError(
                f"X and {name} have different indices, so their rows may not belong together. "
                f"{_CURE} If they are in the same order all the same, pass {name} as an array."
            )
        # A merge numbers its rows afresh, so only an index that is a key proves anything.
        has_names = indexed and None not in indices[name].names
        if name in doubtful and not (has_names and indices[name].is_unique):
            raise ValueError(
                f"The rows of X and {name} may not be in the same order: Dask shuffles, sorts, "
                f"merges or samples one without the other, and its order can vary. {_CURE}"
            )
