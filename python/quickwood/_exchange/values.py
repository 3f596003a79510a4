"""Python values as JSON beside a buffer of arrays, and back. See docs/file-format.md.

Only the types listed here are ever built, so reading runs nothing that a file chooses.
"""

import datetime as dt
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

import numpy as np

from quickwood._types import Array, State

Json: TypeAlias = Any
"""Whatever the ``json`` module reads or writes. A damaged file may hold anything in any place."""

_DTYPE = re.compile(r"\|(b1|[iu]1|S[1-9]\d*)|<([iu][248]|f[248]|U[1-9]\d*|[Mm]8(\[\w+\])?)")
"""The types whose bytes mean the same on every machine, and hold no pointers."""
_ALIGNMENT = 8
_TWISTER_WORDS = 624


class UnsavableError(TypeError):
    """Only code could rebuild this value."""

    def __init__(self, value: object) -> None:
        super().__init__(f"{type(value).__module__}.{type(value).__qualname__}")


class _SavedForm(NamedTuple):
    """A type that is saved as a list of simpler values."""

    parts: Callable[..., Iterable[object]]
    build: Callable[..., object]


def _pandas(name: str) -> Callable[..., object]:
    return lambda *parts: getattr(import_module("pandas"), name)(*parts)


def _generator_parts(generator: np.random.RandomState) -> tuple[object, ...]:
    state: State = dict(generator.get_state(legacy=False))
    if state["bit_generator"] != "MT19937":
        raise UnsavableError(generator)
    return state["state"]["key"], state["state"]["pos"], state["has_gauss"], state["gauss"]


def _generator(key: Array, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    # NumPy would read beyond the key.
    if not 0 <= position <= _TWISTER_WORDS:
        raise ValueError("a RandomState has an invalid position")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", key, position, has_gauss, gauss))
    return generator


def _size(shape: list[int]) -> int:
    # An empty array with a long axis would cost nothing to store, and much to iterate over.
    if not all(type(length) is int and length > 0 for length in shape) and shape != [0]:
        raise ValueError(f"an array has the shape {shape}")
    return math.prod(shape)


def _objects(shape: list[int], items: list[object]) -> Array:
    if _size(shape) != len(items):
        raise ValueError(f"{len(items)} objects do not have the shape {shape}")
    return np.fromiter(items, object, len(items)).reshape(shape)


def _iso(kind: type[dt.date | dt.time]) -> _SavedForm:
    return _SavedForm(lambda value: [value.isoformat()], kind.fromisoformat)


_FORMS = {
    "float": _SavedForm(lambda value: [repr(value)], float),
    "bytes": _SavedForm(lambda value: [value.hex()], bytes.fromhex),
    "tuple": _SavedForm(list, lambda *items: items),
    "dict": _SavedForm(lambda value: map(list, value.items()), lambda *pairs: dict(pairs)),
    "datetime.date": _iso(dt.date),
    "datetime.time": _iso(dt.time),
    "datetime.datetime": _iso(dt.datetime),
    "datetime.timedelta": _SavedForm(lambda v: [v.days, v.seconds, v.microseconds], dt.timedelta),
    "decimal.Decimal": _SavedForm(lambda value: [str(value)], Decimal),
    "fractions.Fraction": _SavedForm(Fraction.as_integer_ratio, lambda a, b: Fraction(a, int(b))),
    "uuid.UUID": _SavedForm(lambda value: [str(value)], UUID),
    "pandas.Timestamp": _SavedForm(lambda value: [value.isoformat()], _pandas("Timestamp")),
    "pandas.Timedelta": _SavedForm(lambda value: [value.to_numpy()], _pandas("Timedelta")),
    "pandas.Period": _SavedForm(
        lambda value: [str(value.start_time), value.freqstr], _pandas("Period")
    ),
    "pandas.Interval": _SavedForm(lambda v: [v.left, v.right, v.closed], _pandas("Interval")),
    "numpy.RandomState": _SavedForm(_generator_parts, _generator),
    "numpy.MaskedArray": _SavedForm(
        lambda value: [value.filled(np.zeros((), value.dtype)), np.ma.getmaskarray(value)],
        lambda values, mask: np.ma.MaskedArray(values, mask),
    ),
    "scalar": _SavedForm(lambda value: [np.asarray(value)], lambda array: array.reshape(())[()]),
    "objects": _SavedForm(lambda value: [list(value.shape), value.ravel().tolist()], _objects),
    "strings": _SavedForm(
        lambda value: [value.astype(object)], lambda objects: objects.astype(np.dtype("T"))
    ),
}


def _form_name(value: object) -> str:
    if isinstance(value, np.generic):
        return "scalar"
    if type(value) is np.ndarray:
        return "objects" if value.dtype.kind == "O" else "strings"
    if isinstance(value, dict):
        return "dict"
    package, name = type(value).__module__.partition(".")[0], type(value).__name__
    return name if package == "builtins" else f"{package}.{name}"


class ValueWriter:
    """Turns values into JSON's types, and gathers the bytes of their arrays."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def write(self, value: Json) -> Json:
        """Return the JSON form of ``value``, or raise ``UnsavableError``."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list or kind is range:
            return list(map(self.write, value))
        if isinstance(value, np.ndarray) and value.size == 0 and value.ndim > 1:
            raise UnsavableError(value)
        if kind is np.ndarray and value.dtype.kind not in "OT":
            return self._write_array(value)
        if (name := _form_name(value)) in _FORMS:
            return {name: list(map(self.write, _FORMS[name].parts(value)))}
        raise UnsavableError(value)

    def _write_array(self, array: Array) -> Json:
        dtype = array.dtype.newbyteorder("<")
        if not _DTYPE.fullmatch(dtype.str):
            raise UnsavableError(array.dtype)
        self.buffer += bytes(-len(self.buffer) % _ALIGNMENT)
        start = len(self.buffer)
        self.buffer += array.astype(dtype, copy=False).tobytes()
        return {"array": [dtype.str, list(array.shape), start]}


class ValueReader:
    """Undoes ``ValueWriter``. Arrays never overlap, so memory follows the size of the file."""

    def __init__(self, buffer: bytes) -> None:
        self._buffer, self._end = bytearray(buffer), 0

    def read(self, entry: Json) -> Json:
        """Return the value whose JSON form is ``entry``."""
        if type(entry) is list:
            return list(map(self.read, entry))
        if type(entry) is not dict:
            return entry
        ((name, parts),) = entry.items()
        if type(parts) is not list:
            raise ValueError(f"the parts of a {name!r} are not a list")
        return self.build(name, self.read(parts))

    def build(self, name: str, parts: list[Json]) -> object:
        """Return the value of the form ``name`` that has these parts."""
        if name == "array":
            return self._read_array(*parts)
        if name not in _FORMS:
            raise ValueError(f"it holds a value of the unknown form {name!r}")
        return _FORMS[name].build(*parts)

    def _read_array(self, dtype: str, shape: list[int], start: int) -> Array:
        if not _DTYPE.fullmatch(dtype) or start < self._end:
            raise ValueError(f"an array has the type {dtype!r} and the offset {start}")
        array = np.frombuffer(self._buffer, dtype, _size(shape), start)
        self._end = start + array.nbytes
        if array.dtype.kind == "U" and array.view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("an array's text is not Unicode")
        return array.reshape(shape)
