"""The progress bar of long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(verbose: int, total: int, unit: str) -> Iterator[Callable[[int], object] | None]:
    """Yield the ``progress`` callback that the core takes, or None unless ``verbose``."""
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm  # Slow to import, and seldom wanted.

    with tqdm(total=total, unit=unit) as bar:
        yield lambda done: bar.update(done - bar.n)
