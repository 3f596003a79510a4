"""Warnings that point at the caller's line."""

import sys
import warnings
from types import FrameType


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest line outside this package, however deep the call has gone in it."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while (
        frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "quickwood"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
