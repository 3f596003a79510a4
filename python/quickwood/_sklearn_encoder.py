"""A model's encoding as scikit-learn's own transformers, which work without quickwood.

A pickle refers to functions by name, so each one used here belongs to NumPy, scikit-learn or the
standard library.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, count, groupby, pairwise, repeat
from operator import itemgetter, methodcaller, mul
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, TargetEncoder
from sklearn.utils import check_array

from quickwood._estimators.encoded import are_floats, encoding_steps, source_names, whole_cuts
from quickwood._input.fields import NUMBERS, Field
from quickwood._sklearn_private import mark_without_infrequent
from quickwood._types import Array

_Step = dict[str, Any]
_Stages = dict[str, Any]

_NULL = re.compile(
    r"\A(None|nan|<NA>|NaT|[\w.]+\((nan|'NaN'|'NaT'.*)\)|<pyarrow\.\w+: (None|nan)>)\Z"
)
"""The ``repr`` of any library's missing value."""
_WHOLE_BIN = re.compile(r"([(\[]-?\d+), (-?\d+)([)\]])")
_TIME_LEVEL = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z?|-?\d+ microseconds")
_AS_COLUMN = methodcaller("reshape", -1, 1)


class _Hazard(NamedTuple):
    """A type of column whose values would change on the way to NumPy, with no sign of it."""

    pattern: str
    """Finds it in the ``repr`` of a table or a column without rows."""
    advice: str


# PyArrow puts a level in place of each null.
_DICTIONARIES = _Hazard(
    r"(?s)\A<?pyarrow\..*dictionary[<:]",
    "PyArrow dictionaries, except as categories of text. Cast them to the type of their values.",
)
# NumPy takes a period's last day for it, and drops the nanoseconds of an object.
_PERIODS = _Hazard(r"dtype: period\[", "periods. Convert them with .dt.to_timestamp().")
_OBJECTS = _Hazard(r"dtype[:=] ?object", "nanoseconds from objects. Give them a time type.")


class _Part(NamedTuple):
    """One transformer of the encoder."""

    stages: _Stages
    columns: int | list[int]
    width: int

    def pipeline(self) -> Pipeline:
        """Return the stages as one fitted transformer."""
        width = np.size(self.columns)
        for stage in self.stages.values():
            stage.n_features_in_ = width
            width = len(stage.get_feature_names_out())
        return Pipeline(list(self.stages.items())).set_output(transform="default")


def with_encoder(model: Any, exported: Any) -> Pipeline:
    """Put the encoding of ``model`` in front of ``exported``, which takes encoded columns."""
    parts = {f"part{index}": part for index, part in enumerate(_parts(model))}
    # A fit on a row of zeros sets up all but the parts themselves.
    encoder = ColumnTransformer(
        [(name, "passthrough", np.ravel(part.columns)) for name, part in parts.items()],
        sparse_threshold=0,
    )
    encoder.set_output(transform="default").fit(np.zeros((1, model.n_features_in_)))
    encoder.transformers = encoder.transformers_ = [
        (name, part.pipeline(), part.columns) for name, part in parts.items()
    ]
    spans = pairwise(accumulate((part.width for part in parts.values()), initial=0))
    encoder.output_indices_ |= {name: slice(*span) for name, span in zip(parts, spans, strict=True)}
    if hasattr(model, "feature_names_in_"):
        encoder.feature_names_in_ = model.feature_names_in_.copy()
    # Merged forests can view a column in the same way twice, and then need the prefixes.
    names = [name.split("__", 1)[1] for name in encoder.get_feature_names_out()]
    encoder.verbose_feature_names_out = len(set(names)) < len(names)
    return Pipeline([("encode", encoder), ("model", exported)])


def _parts(model: Any) -> Iterator[_Part]:
    def is_plain(step: _Step) -> bool:
        return step["kind"] == "cast" and step["source"] not in model._schema

    names, scored = source_names(model), set()
    for plain, steps in groupby(encoding_steps(model), is_plain):
        if plain:
            columns = [step["source"] for step in steps]
            yield _Part(_numbers(np.float32), columns, len(columns))
            continue
        for step in steps:
            source = step["source"]
            field = model._schema.get(source, NUMBERS)
            if field.kind.endswith("categories"):
                stages = _levels(step, field, source in scored, names[source])
                scored.add(source)
            else:
                stages = _times(step, field) if field.unit else _precise_numbers(step)
            width = step["values"].shape[1] if step["kind"] == "levels" else 1
            stages["cast"] = _call(methodcaller("astype", np.float32))
            # Stages that make their own column take a series, which converts better than a frame.
            is_series = not stages.keys().isdisjoint({"column", "match"})
            yield _Part(stages, source if is_series else [source], width)


def _call(function: Any, **keywords: Any) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=keywords, feature_names_out="one-to-one")


def _function(transformer: Any) -> Any:
    """Return its ``transform``, which as a bound method would print all that is nested in it."""
    return transformer.set_output(transform="default").transform.__call__


def _chain(*functions: Callable[[Any], Any]) -> Pipeline:
    return make_pipeline(*map(FunctionTransformer, functions))


def _read(convert: Callable[..., Any], *hazards: _Hazard, **keywords: Any) -> _Stages:
    """Return a stage that hands columns to NumPy, unless they would come to harm."""
    # The greatest of one item is that item, once its key has been computed.
    checks = [
        step
        for hazard in (_DICTIONARIES, *hazards)
        for step in (partial(repeat, times=1), partial(max, key=_refusal(hazard)))
    ]
    return {"read": _call(_function(_chain(*checks, partial(convert, **keywords))))}


def _refusal(hazard: _Hazard) -> Any:
    """Return a function of columns that raises the advice, as a ``KeyError``, if it applies."""
    applies = itemgetter(slice(0)), repr, re.compile(hazard.pattern).search, bool
    advice = f"This pipeline cannot read {hazard.advice}"
    return _function(_chain(*applies, partial(mul, advice), {"": 0}.__getitem__))


def _numbers(dtype: type[Any]) -> _Stages:
    return _read(check_array, dtype=dtype, accept_sparse=True, ensure_all_finite="allow-nan")


def _precise_numbers(step: _Step) -> _Stages:
    if not step["needs_integers"]:
        # A product is the one way to the dense copy of a column that may or may not be sparse.
        stages = _numbers(np.float64) | {"densify": _call(methodcaller("dot", np.ones((1, 1))))}
        if step["kind"] == "shift":
            return stages | {"shift": _scaler(step, step["origin"])}
        return stages | _stairs(step, np.append(step["cuts"], np.inf))
    # Python's integers are exact. Floats have no bits to shift, so a rounded copy is refused.
    stages = _read(np.asarray, dtype=object)
    stages["only_integers"] = _call(methodcaller("__lshift__", 0))
    if step["kind"] == "shift":
        origin = int(step["origin"]) + step["origin_rest"]
        return stages | {
            "centre": _call(partial(np.add, -origin, dtype=object)),
            "shift": _scaler(step),
        }
    return stages | _stairs(step, np.array(whole_cuts(step), dtype=object))


def _times(step: _Step, field: Field) -> _Stages:
    dtype = np.dtype(f"{'m' if field.kind == 'durations' else 'M'}8[{field.unit}]")
    hazards = (_PERIODS, _OBJECTS) if field.unit == "ns" else (_PERIODS,)
    stages = _read(np.asarray, *hazards, dtype=dtype) | {"column": _call(_AS_COLUMN)}
    if step["kind"] == "stairs":
        return stages | _stairs(step, np.array([*whole_cuts(step), 2**63 - 1]).astype(dtype))
    origin = int(step.get("origin", 0)) + step.get("origin_rest", 0)
    stages["centre"] = _call(methodcaller("__sub__", np.array(origin).astype(dtype)))
    stages["count"] = _call(methodcaller("__truediv__", np.timedelta64(1, field.unit)))  # type: ignore[call-overload]
    return stages | ({"shift": _scaler(step)} if step["kind"] == "shift" else {})


def _stairs(step: _Step, cuts: Array) -> _Stages:
    """NaN and NaT sort after all else, so only they pass a last cut that is the greatest value."""
    heights = np.append(step["heights"], np.float32("nan"))
    return {
        "search": _call(partial(np.searchsorted, cuts)),
        "look_up": _call(partial(np.take, heights)),
    }


def _scaler(step: _Step, origin: float = 0.0) -> MinMaxScaler:
    scaler = MinMaxScaler((-step["limit"], step["limit"]), clip=True)
    scaler.scale_, scaler.min_ = np.array([step["scale"]]), np.array([-origin * step["scale"]])
    return scaler


def _levels(step: _Step, field: Field, is_score: bool, name: str) -> _Stages:
    n_levels = len(field.levels)
    if step["kind"] == "levels":
        # After a merge or a warm start, a table may lack the latest levels.
        table, unseen = step["values"], step["unseen"]
        table = np.pad(table, [(0, n_levels + 1 - len(table)), (0, 0)], constant_values=unseen)
    else:
        table, unseen = np.r_[np.nan, np.arange(n_levels)][:, None], np.nan
    stages, keys, rows = _level_keys(field.levels, name)
    width = table.shape[1]
    encoder = TargetEncoder(target_type="multiclass" if is_score else "continuous")
    encoder.target_type_ = encoder.target_type
    encoder.categories_, encoder.encodings_ = [keys], list(table[rows].T)
    encoder.target_mean_ = np.full(width, unseen) if is_score else unseen
    views = [f"score{fold}" for fold in range(width)] if width > 1 else ["score"]
    encoder.classes_ = np.array(views) if is_score else None
    mark_without_infrequent(encoder)
    return stages | {"look_up": encoder}


def _level_keys(levels: list[Any], name: str) -> tuple[_Stages, Array, Array]:
    """Return the stages that make keys of a column, its known keys, and their rows in a table."""
    if levels and are_floats(levels):
        order = np.argsort(levels)
        keys = np.append(np.array(levels, dtype=np.float64)[order], np.nan)
        return _numbers(np.float64), keys, np.append(order + 1, 0)
    if any(isinstance(level, str) and _TIME_LEVEL.fullmatch(level) for level in levels):
        raise ValueError(
            f"scikit-learn's transformers cannot match the levels of column {name!r}, which are "
            "times. Fit on them as text, or as times that are not categorical."
        )
    # As in the forest, a value is missing, or equals a level, or prints as one. Each way gives a
    # key or NaN, and the least key wins. Iterating keeps the nulls that a conversion would lose.
    by_value = dict(zip(["", *levels], count()))
    by_print = {text: len(by_value) + row for text, row in _spellings(levels).items()}
    ways = FeatureUnion(
        [
            ("missing", _keys(repr, partial(_NULL.sub, ""), {"": 0}.get)),
            ("value", _keys(by_value.get)),
            ("print", _keys(str, by_print.get)),
        ]
    )
    stages = {"match": _call(_function(ways)), "key": _call(np.fmin.reduce, axis=1, keepdims=True)}
    keys = np.arange(2 * len(by_value))
    return stages, keys.astype(np.float64), keys % len(by_value)


def _keys(*functions: Callable[[Any], Any]) -> Pipeline:
    """Apply functions to each value in turn. The last gives a number, or None for NaN."""
    each = (partial(map, function) for function in functions)
    return _chain(*each, partial(np.fromiter, dtype=np.float64), _AS_COLUMN)


def _spellings(levels: list[Any]) -> dict[str, int]:
    """Return the row of each way in which a level prints, in a PyArrow scalar too."""
    row_of = {}
    for row, level in enumerate(levels, 1):
        if isinstance(level, int) and abs(level) < 1e308 and float(level) == level:
            row_of[str(float(level))] = row
        # Beside a missing value, pandas gives the whole ends of a bin as floats.
        elif isinstance(level, str) and (ends := _WHOLE_BIN.fullmatch(level)):
            row_of[ends.expand(r"\1.0, \2.0\3")] = row
    return row_of | dict(zip(map(str, ["", *levels]), count()))
