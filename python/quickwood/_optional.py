"""Imports the packages that only some features need."""

from importlib import import_module
from typing import Any, Literal


def import_extra(module: str, extra: Literal["plot", "onnx", "dask"]) -> Any:
    """Return ``module``, or raise an ``ImportError`` that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported. It comes with quickwood's "
            f'{extra!r} extra: in a clone of quickwood, run pip install ".[{extra}]"'
        ) from error


def axes(ax: Any, size: tuple[float, float] = (6.4, 4.0)) -> Any:
    """Return ``ax``, or if it is None the axes of a new figure of ``size`` inches."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def data_frame(columns: dict[str, Any], index: Any = None) -> Any:
    """Return a pandas frame of ``columns``."""
    return import_extra("pandas", "plot").DataFrame(columns, index=index)
