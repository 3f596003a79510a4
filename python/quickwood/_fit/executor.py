"""Where the trees of a plan grow. ``quickwood.dask`` has the executors of a cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from quickwood._core import Forest
from quickwood._fit.data import TrainingTable
from quickwood._fit.plan import FitPlan
from quickwood._progress import progress_in_steps

Grow = Callable[[range], Forest]
"""Returns what ``FitPlan.grow`` would for these positions. One fit may call it several times."""


class Executor(Protocol):
    """Grows trees, and shows its progress."""

    def start(self, plan: FitPlan, table: TrainingTable) -> AbstractContextManager[Grow]:
        """Get ready to grow the plan's trees, for as long as the context lasts."""


class LocalExecutor(NamedTuple):
    """Grows trees on the threads of this process."""

    n_jobs: int | None
    verbose: int = 0

    @contextmanager
    def start(self, plan: FitPlan, table: TrainingTable) -> Iterator[Grow]:
        X = table.dataset(self.n_jobs)
        with progress_in_steps(self.verbose, "tree") as step:
            yield lambda trees: plan.grow(X, trees, self.n_jobs, step(len(trees)))
