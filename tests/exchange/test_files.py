"""Whole estimators in model files."""

import copy
import datetime as dt
import enum
import json
import pickle
import struct
import uuid
import zlib
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_squared_error, r2_score

from estimators import ALL, fitted, output, small, table
from quickwood import (
    DecisionTreeClassifier,
    GridSearchOOB,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    from_sklearn,
    load,
    merge,
    save,
)
from quickwood.core import Forest

X, Y = table()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.qw"


def reloaded(model, path):
    save(model, path)
    same = load(path)
    assert type(same) is type(model)
    return same


def sections_of(data):
    """The container, read as docs/file-format.md describes it."""
    fields, at = [], 20
    while at < len(data) - 4:
        (size,) = struct.unpack_from("<Q", data, at)
        fields.append(data[at + 8 : at + 8 + size])
        at += 8 + size
    return {name.decode(): body for name, body in zip(fields[::2], fields[1::2], strict=True)}


def sealed(sections):
    fields = [field for name, body in sections.items() for field in (name.encode(), body)]
    body = b"".join(struct.pack("<Q", len(field)) + field for field in fields)
    data = b"\x89QWOOD\r\n" + struct.pack("<IQ", 2, len(body) + 24) + body
    return data + struct.pack("<I", zlib.crc32(data))


def rich():
    """A classifier with most kinds of state, and its table."""
    rows = pd.DataFrame({"x": X[:, 0], "town": np.where(X[:, 1] > 0, 'é\0"', "b")})
    rows["when"] = pd.to_datetime("2020-01-01") + pd.to_timedelta(np.arange(120), "s")
    model = RandomForestClassifier(
        20, max_depth=2, oob_score=True, sampling="stratified", class_weight={"a": 2, "b": 1.5}
    )
    model.set_params(random_state=np.random.RandomState(0), voting="hard")
    labels = np.where(Y > 1, "a", "b")
    return model.fit(rows, labels, 1 + X[:, 3] ** 2, np.arange(120) // 2), rows


@pytest.mark.parametrize("cls", ALL)
def test_every_estimator_comes_back_whole(cls, path):
    model = fitted(cls)[0]
    same = reloaded(model, path)
    assert_equal(same.__getstate__(), model.__getstate__())
    assert_array_equal(output(same, X), output(model, X))
    data = path.read_bytes()
    save(same, path)
    assert path.read_bytes() == data


def test_columns_bags_and_generators_come_back(path):
    model, rows = rich()
    model.note = {"trained": dt.date(2020, 1, 1), 3: (np.nan, np.float32(0.1))}
    same = reloaded(model, path)
    assert same.random_state.normal() == model.random_state.normal()
    same.random_state = model.random_state
    assert_equal(same.__getstate__(), model.__getstate__())
    assert_equal(same.estimators_samples_, model.estimators_samples_)
    assert_array_equal(same.predict_proba(rows), model.predict_proba(rows))


def test_a_loaded_forest_goes_on_growing(path):
    model = fitted(RandomForestRegressor, warm_start=True, monotonic_cst=pd.Series([1, 0, 0, 0]))[0]
    same = reloaded(model, path).set_params(n_estimators=12).fit(X, Y)
    assert_array_equal(same.predict(X), clone(same).fit(X, Y).predict(X))


def test_imported_and_merged_forests(path):
    imported = from_sklearn(sklearn.ensemble.RandomForestRegressor(3).fit(X, Y))
    for model in imported, merge([imported, fitted(RandomForestRegressor, max_depth=2)[0]]):
        same = reloaded(model, path)
        assert [tree.get_params() for tree in same] == [tree.get_params() for tree in model]
        assert_array_equal(same.apply(X), model.apply(X))


def test_a_search_over_quantile_forests(path):
    forest = small(RandomForestQuantileRegressor, n_estimators=20)
    grid = [{"max_depth": range(2, 4)}, {"max_features": np.array([0.5]), "max_depth": [None]}]
    search = GridSearchOOB(forest, grid, scoring=mean_squared_error).fit(X, Y)
    with pytest.warns(UserWarning, match="not saved: scoring"):
        same = reloaded(search, path)
    assert same.scoring is None
    assert same.to_frame().equals(search.to_frame())
    assert_array_equal(same.predict_interval(X), search.predict_interval(X))
    assert_array_equal(
        same.predict(X, quantiles=[0.1, 0.9]), search.predict(X, quantiles=[0.1, 0.9])
    )
    assert_array_equal(Forest.load(path).predict(X), search.predict(X, quantiles="mean"))
    assert same.fit(X, Y).best_params_ == search.best_params_


def test_a_tree_of_depth_3000(path):
    x, y = np.arange(3000)[:, None], np.arange(3000) % 2
    assert_array_equal(reloaded(DecisionTreeClassifier().fit(x, y), path).predict(x), y)


def test_the_core_reads_the_trees_of_a_saved_estimator(path):
    model = fitted(RandomForestClassifier, voting="hard", max_depth=2)[0]
    save(model, str(path))
    assert_array_equal(Forest.load(path).predict(X), model.predict_proba(X))
    Forest.load(path).save(path)
    with pytest.raises(ValueError, match="trees but no estimator"):
        load(path)


def objects(*items):
    return np.fromiter(items, object)


MOMENT = dt.datetime(2020, 1, 1, 2, 3, 4, 5)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([3, 2**64 - 1], np.uint64),
        np.array([1, 2], ">i2"),
        np.array([-1, 2], np.float16),
        np.array(["", "né\n"]),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([1, 2], "m8[ns]"),
        objects("a\0", "\ud800"),
        objects(b"a", b"\xff"),
        objects((1, "a"), (Fraction(3, 2), Decimal("1.10"))),
        objects(MOMENT.date(), dt.date.max),
        objects(MOMENT.time(), dt.time.max),
        objects(MOMENT.replace(tzinfo=dt.UTC), dt.datetime.max.replace(tzinfo=dt.UTC)),
        objects(dt.timedelta(-1, 2, 3), dt.timedelta(4)),
        objects(uuid.UUID(int=1), uuid.UUID(int=2)),
        objects(pd.Timestamp(1, tz="UTC"), pd.Timestamp(2, tz="UTC")),
        objects(pd.Timedelta(1), pd.Timedelta(2)),
        objects(pd.Period("2020Q1"), pd.Period("2020Q2")),
        objects(pd.Interval(-np.inf, 0.5), pd.Interval(0.5, 2.0)),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_keep_their_type(labels, path):
    y = labels[(Y > 0) * 1]
    found = reloaded(DecisionTreeClassifier().fit(X, y), path).predict(X)
    assert_array_equal(found, y)
    assert found.dtype.newbyteorder("=") == y.dtype.newbyteorder("=")
    assert type(found[0]) is type(y[0])


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has no variable-width strings")
def test_an_array_of_variable_width_strings(path):
    names = np.array(["x", "é" * 40], np.dtype("T"))
    rows = pd.DataFrame(X[:, :2].round(), columns=names.tolist())
    model = DecisionTreeClassifier(categorical_features=names).fit(rows, Y > 0)
    assert_array_equal(reloaded(model, path).categorical_features, names, strict=True)


def test_labels_of_several_outputs(path):
    y = np.c_[np.where(Y > 0, "a", "b"), np.full(120, "c")]
    assert_array_equal(reloaded(DecisionTreeClassifier().fit(X, y), path).predict(X), y)


def test_a_callable_is_dropped_with_a_warning(path):
    model = fitted(RandomForestRegressor, n_estimators=30, oob_score=r2_score)[0]
    with pytest.warns(UserWarning, match=r"not saved: oob_score \(a builtins.function\)"):
        same = reloaded(model, path)
    assert (same.oob_score, same.oob_score_) == (False, model.oob_score_)
    assert model.oob_score is r2_score


def test_a_refused_save_leaves_the_old_file(path):
    class Subclass(RandomForestRegressor):
        pass

    path.write_bytes(b"old")
    colours = objects(*enum.StrEnum("Colour", "red green"))
    with pytest.raises(TypeError, match=r"classes_ holds a .*Colour"):
        save(DecisionTreeClassifier().fit(X, colours[(Y > 0) * 1]), path)
    for other in Subclass(2), sklearn.ensemble.RandomForestRegressor(2):
        with pytest.raises(TypeError, match="quickwood's own estimators"):
            save(other.fit(X, Y), path)
    with pytest.raises(NotFittedError):
        save(RandomForestRegressor(), path)
    with pytest.raises(ValueError, match="invalid n_jobs"):
        save(small(RandomForestRegressor).fit(X, Y).set_params(n_jobs="all"), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_damaged_files_name_the_cause(path):
    model = fitted(RandomForestRegressor)[0]
    save(model, path)
    data = path.read_bytes()
    sections = sections_of(data)
    newer = sections["estimator"].replace(b'["_format",2]', b'["_format",3]')
    for damaged, cause in [
        (b"", "empty"),
        (pickle.dumps(model), "not a quickwood model file"),
        (data[:-9], "truncated"),
        (data.replace(b"max_depth", b"max_dept_"), "corrupt"),
        (sealed(sections | {"estimator": newer}), "newer quickwood"),
        (sealed(sections | {"estimator": b"\xff{"}), "malformed"),
        (sealed(sections | {"estimator": b"[]"}), "malformed: it holds no estimator"),
        (sealed(sections | {"estimator": b"[" * 100_000}), "malformed"),
        (sealed(sections | {"arrays": b""}), "malformed"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=cause):
            load(path)
    path.write_bytes(sealed(sections | {"of a later release": b"?"}))
    assert_array_equal(load(path).predict(X), model.predict(X))
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"RandomForestRegressor"', '"merge"', "no estimator called 'merge'"),
        ('"RandomForestRegressor"', '"RandomForestClassifier"', "kind of trees"),
        ('["verbose",0]', '["predict",0]', "attribute 'predict'"),
        ('["verbose",0]', '["verbose",{"os.system":["true"]}]', "unknown form"),
        ('"<u4"', '"|O"', "an array has the type"),
        ('"<u4",[8]', f'"<u4",[{10**15},0]', "an array has the shape"),
        ('["verbose",0]', '["verbose",{"array":["<u4",[8],0]}]', "and the offset 0"),
        ('["n_features_in_",4]', '["n_features_in_",5]', "n_features_in_"),
        ("[[8,", f"[[{10**15},", "number of settings"),
    ],
)
def test_a_file_chooses_no_code_and_no_size(old, new, cause, path):
    save(fitted(RandomForestRegressor)[0], path)
    sections = sections_of(path.read_bytes())
    text = sections["estimator"].decode().replace(old, new)
    path.write_bytes(sealed(sections | {"estimator": text.encode()}))
    with pytest.raises(ValueError, match=f"malformed: .*{cause}"):
        load(path)


def places(entry, path=()):
    """The way to every value in a JSON document."""
    if isinstance(entry, dict | list):
        for key in entry if isinstance(entry, dict) else range(len(entry)):
            yield (*path, key)
            yield from places(entry[key], (*path, key))


NONSENSE = [
    None,
    -1,
    0,
    10**30,
    0.5,
    "",
    "x",
    [],
    [[]],
    {},
    {"file": []},
    {"array": ["<f8", [2], 0]},
]


@pytest.mark.filterwarnings("ignore")
def test_nonsense_under_a_valid_checksum_is_refused_or_harmless(path):
    model, rows = rich()
    save(model, path)
    sections = sections_of(path.read_bytes())
    document, rng, refused = json.loads(sections["estimator"]), np.random.default_rng(0), 0
    for *way, last in places(document):
        part = changed = copy.deepcopy(document)
        for key in way:
            part = part[key]
        part[last] = NONSENSE[rng.integers(len(NONSENSE))]
        path.write_bytes(sealed(sections | {"estimator": json.dumps(changed).encode()}))
        try:
            loaded = load(path)
            assert loaded.predict(rows[:3]).shape == (3,)
            assert len(loaded.estimators_samples_) == 20
        except ValueError as error:
            refused += "malformed" in str(error) or "newer" in str(error)
    assert refused > 200
