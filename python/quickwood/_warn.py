"""Warnings that point at the caller's line, and words for messages."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_held: ContextVar[list[Warning] | None] = ContextVar("held warnings", default=None)


def type_name(value: object) -> str:
    """Return the name of a value's class with its module, which tells ours from scikit-learn's."""
    return f"{type(value).__module__}.{type(value).__name__}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest line outside this package, however deep the call has gone in it."""
    if (held := _held.get()) is not None:
        return held.append(category(message))
    frame: FrameType | None = sys._getframe()
    level = 1
    while (
        frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "quickwood"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def holding_warnings() -> Iterator[list[Warning]]:
    """Yield a list that takes what this thread passes to ``warn``, in place of issuing it.

    ``warnings.catch_warnings`` would change the whole process, and two threads that overlap in it
    can leave all later warnings silenced.
    """
    held: list[Warning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
