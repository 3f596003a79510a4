"""The progress bar of long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from quickwood._types import Progress


@contextmanager
def progress_bar(verbose: int, total: int, unit: str) -> Iterator[Progress | None]:
    """Yield the ``progress`` callback that the core takes, or None unless ``verbose``."""
    with progress_in_steps(verbose, unit) as step:
        yield step(total)


@contextmanager
def progress_in_steps(verbose: int, unit: str) -> Iterator[Callable[[int], Progress | None]]:
    """Yield a function that starts the bar on so many units, and returns their callback."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm.auto import tqdm  # Slow to import, and seldom wanted.

    with tqdm(total=1, unit=unit) as bar:

        def step(units: int) -> Progress:
            bar.reset(units)
            return lambda done: bar.update(done - bar.n)

        yield step
