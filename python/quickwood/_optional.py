"""Imports the packages that only some features need."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Literal

from quickwood._types import Axes, DataFrame


def import_extra(module: str, extra: Literal["plot", "onnx", "dask"]) -> ModuleType:
    """Return ``module``, or raise an ``ImportError`` that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported. It comes with quickwood's "
            f'{extra!r} extra: in a clone of quickwood, run pip install ".[{extra}]"'
        ) from error


def axes(ax: Axes, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return ``ax``, or if it is None the axes of a new figure of ``size`` inches."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def data_frame(columns: Mapping[str, object], index: list[str] | None = None) -> DataFrame:
    """Return a pandas frame of ``columns``."""
    return import_extra("pandas", "plot").DataFrame(columns, index=index)
