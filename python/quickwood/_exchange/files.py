"""Saves whole estimators as model files. See docs/file-format.md."""

import json
from os import PathLike
from pathlib import Path

import numpy as np

import quickwood
from quickwood._base.stateful import Stateful
from quickwood._core import read_sections, save_with_sections
from quickwood._exchange.values import Json, UnsavableError, ValueReader, ValueWriter
from quickwood._state import NewerFormatError
from quickwood._types import SklearnObject
from quickwood._warn import type_name, warn

_SECTIONS = ("estimator", "arrays")


def save(model: Stateful, path: str | PathLike[str]) -> None:
    """Write a fitted estimator to one file, which every later release of quickwood can load.

    The file holds no code, so a parameter such as a callable is left out, with a warning, and
    takes its default on loading. If saving fails, any earlier file at ``path`` stays whole.
    Links, permissions and errors are as with ``open``.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> quickwood.save(quickwood.RandomForestClassifier().fit(X, y), "iris.qw")
    """
    holder = _ours(model)._holder_of_trees()
    writer = _EstimatorWriter(None if holder is None else _ours(holder))
    text = json.dumps(writer.write(model), allow_nan=False, separators=(",", ":"))
    if writer.dropped:
        warn(
            f"A model file holds no code, so these are not saved: {', '.join(writer.dropped)}. "
            "Predictions are not affected."
        )
    sections = zip(_SECTIONS, (text.encode(), bytes(writer.buffer)), strict=True)
    save_with_sections(path, writer.trees, list(sections))


def load(path: str | PathLike[str]) -> SklearnObject:
    """Return the estimator that ``save`` wrote. No code in the file is run.

    A file that is damaged, foreign or from a newer release raises a ``ValueError`` that says so.

    Examples
    --------
    >>> import quickwood
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> quickwood.save(quickwood.RandomForestClassifier(random_state=0).fit(X, y), "iris.qw")
    >>> quickwood.load("iris.qw").predict(X[::50]).tolist()
    [0, 1, 2]
    """
    data = Path(path).read_bytes()
    text, arrays = read_sections(data, _SECTIONS)
    if text is None:
        raise ValueError(
            "This model file holds trees but no estimator. Open it with quickwood.core.Forest.load."
        )
    try:
        model = _EstimatorReader(arrays or b"", data).read(json.loads(text))
        if not isinstance(model, Stateful):
            raise ValueError("it holds no estimator")
        model._holder_of_trees()
    except (NewerFormatError, ImportError, MemoryError):
        raise
    except Exception as error:
        # Nonsense fails wherever it is first used, with any kind of error.
        cause = str(error).removeprefix("the model file is malformed: ")
        cause = cause if type(error) is ValueError else f"{type(error).__name__}: {cause}"
        raise ValueError(f"the model file is malformed: {cause:.300}") from error
    return model


def _ours(model: Stateful) -> Stateful:
    if not _is_public(type(model)):
        raise TypeError(
            f"save takes quickwood's own estimators, not a {type_name(model)}. "
            "Convert scikit-learn's with from_sklearn, and pickle pipelines and subclasses."
        )
    return model


def _is_public(kind: object) -> bool:
    return (
        isinstance(kind, type)
        and issubclass(kind, Stateful)
        and getattr(quickwood, kind.__name__, None) is kind
    )


class _EstimatorWriter(ValueWriter):
    """Also writes estimators. The trees of ``predictor``, if any, become the file's own."""

    def __init__(self, predictor: Stateful | None) -> None:
        super().__init__()
        self._predictor = predictor
        self.trees: bytes | None = None
        self.dropped: list[str] = []

    def write(self, value: object) -> Json:
        if not isinstance(value, Stateful) or not _is_public(type(value)):
            # A parameter may be a series, or the names of a frame's columns.
            is_plain = isinstance(value, np.generic | np.ma.MaskedArray | type)
            is_array_like = hasattr(value, "__array__") and not is_plain
            return super().write(np.asarray(value) if is_array_like else value)
        state, pairs = value.__getstate__(), []
        # A file that would not load must never replace one that does.
        value._check_state()
        if value is self._predictor and not self.trees:
            self.trees = state.pop("_forest")
            pairs.append(["_forest", {"file": []}])
        for name, item in sorted(state.items()):
            try:
                pairs.append([name, self.write(item)])
            except UnsavableError as kind:
                if name in value._learned:
                    raise TypeError(
                        f"{name} holds a {kind}, which only code could rebuild, and a model file "
                        "holds none. Use pickle, or fit on text or numbers."
                    ) from None
                self.dropped.append(f"{name} (a {kind})")
        return {"estimator": [type(value).__name__, {"dict": pairs}]}


class _EstimatorReader(ValueReader):
    def __init__(self, buffer: bytes, file: bytes) -> None:
        super().__init__(buffer)
        self._unclaimed = [file]

    def build(self, name: str, parts: list[Json]) -> object:
        if name == "file":
            return self._unclaimed.pop()
        if name != "estimator":
            return super().build(name, parts)
        class_name, state = parts
        if class_name not in dir(quickwood) or not _is_public(
            kind := getattr(quickwood, class_name)
        ):
            raise ValueError(f"this release of quickwood has no estimator called {class_name!r}")
        model = object.__new__(kind)
        model.__setstate__(state)
        model._check_state()
        return model
