"""Exported graphs, run in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import quickwood
from estimators import PREDICTORS, fitted, problem, small, stays, table
from frames import FAMILIES, FORMS, GAPS
from frames import Y as TARGET
from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    merge,
    to_onnx,
)

X, Y = table(300)
NEW = table(200, seed=1)[0]


def session(model):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def as_input(column, kind):
    """A frame's column in the form that docs/serving.md gives for an input of this type."""
    if kind == "tensor(string)":
        return column.astype(object).fillna("<missing>").to_numpy()
    if kind == "tensor(double)":
        return column.to_numpy(float, na_value=np.nan)
    if column.dtype.kind in "Mm":
        times = column.dt.tz_convert(None) if column.dtype.kind == "M" else column
        return times.dt.as_unit("us").to_numpy().view(np.int64)
    return np.array([-(2**63) if pd.isna(value) else value for value in column], np.int64)


def check(model, rows, slack=1):
    runner = session(model)
    if isinstance(rows, pd.DataFrame):
        feed = {given.name: as_input(rows[given.name], given.type) for given in runner.get_inputs()}
    else:
        feed = {"X": rows}
    first, *shares = runner.run(None, feed)
    expected = model.predict(rows)
    assert first.shape == expected.shape
    if not is_classifier(model):
        return assert_allclose(first, expected, rtol=1e-13 * slack, atol=1e-15 * slack)
    assert_array_equal(first, expected)
    ours = model.predict_proba(rows)
    for found, part in zip(shares, ours if isinstance(ours, list) else [ours], strict=True):
        assert_allclose(found, part, rtol=0, atol=1e-15 * slack)


def with_gaps(rows):
    return np.where(np.random.default_rng(0).random(rows.shape) < 0.2, np.nan, rows)


@pytest.mark.parametrize("cls", PREDICTORS)
@pytest.mark.parametrize("leaf", [1, 7])
def test_missing_values_go_the_same_way(cls, leaf):
    model = small(cls, min_samples_leaf=leaf)
    rows, y = problem(model, 300)
    rows[:, 1:] = with_gaps(rows[:, 1:])
    check(model.fit(rows, y), with_gaps(NEW))


def test_values_at_and_beside_the_thresholds():
    model = DecisionTreeRegressor().fit(X[:, :1], Y)
    cuts = model.tree_.threshold.astype(np.float32)
    check(model, np.r_[cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)][:, None])


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_voting_and_outputs(voting, outputs):
    labels = np.c_[np.digitize(Y, [0, 2]), X[:, 2] > 0, np.full(300, 7)][:, :outputs].squeeze()
    check(small(RandomForestClassifier, voting=voting, max_depth=3).fit(X, labels), NEW)


def test_several_numbers_of_which_some_are_zero():
    targets = np.c_[Y.clip(0), np.zeros(300), 1e12 + X[:, 2]]
    check(small(RandomForestRegressor).fit(X, targets), NEW)


@pytest.mark.parametrize("y", [np.zeros(300), np.ones(300), Y > 0])
@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
def test_trees_of_one_leaf(cls, y):
    check(small(cls, min_samples_split=1000).fit(X, y), with_gaps(NEW))


def test_a_tree_of_depth_3000():
    x = np.arange(3000, dtype=np.float32)[:, None]
    check(DecisionTreeClassifier().fit(x, np.arange(3000) % 2), x)


def test_size_follows_the_leaves_and_not_the_classes():
    rows, y = table(1500)
    labels = y.argsort().argsort() % 400
    model = small(RandomForestClassifier, n_estimators=3).fit(rows, labels)
    assert to_onnx(model).ByteSize() < 44 * sum(tree.get_n_leaves() for tree in model) + 10_000
    check(model, NEW)
    check(model.set_params(min_samples_leaf=10).fit(rows, labels), NEW)


@pytest.mark.parametrize(
    "labels",
    [["né", "b"], np.array(["a", "b"], object), [True, False], [2.0, -1.0], np.uint8([9, 3])],
)
def test_labels(labels):
    check(small(RandomForestClassifier).fit(X, np.asarray(labels)[(Y > 0) * 1]), NEW)


def frame(seed, towns="abcdefgh"):
    rng = np.random.default_rng(seed)
    steps = rng.integers(40, size=(9, 90))
    rows = pd.DataFrame(
        {
            "label": rng.choice([*towns, "", "é"], 90),
            "size": pd.Categorical(rng.choice(list("SML"), 90), list("SML"), ordered=True),
            "code": pd.Categorical(steps[0] % 7 / 2),
            "key": pd.Categorical(steps[1] % 5 + 2**60),
            "when": pd.to_datetime("2020-01-01", utc=True) + pd.to_timedelta(steps[2], "s"),
            "span": pd.to_timedelta(steps[3], "D"),
            "id": pd.array(2**63 - 1 - steps[4], "Int64"),
            "ids": pd.array(steps[5] + steps[5] % 3 * 2**61, "Int64"),
            "offset": 1e9 + steps[6] / 7,
            "clumps": steps[7] % 3 * 1e12 + steps[7] / 100,
            "Cast_11": rng.normal(size=90),
        }
    )
    for name in rows:
        rows.loc[rng.random(90) < 0.1, name] = None
    return rows, steps.sum(axis=0) + rng.normal(size=90)


@pytest.mark.parametrize("cls", [RandomForestRegressor, quickwood.ExtraTreesClassifier])
def test_encoded_columns(cls):
    rows, y = frame(0)
    model = small(cls).fit(rows, y > 160)
    assert {step["kind"] for step in model._forest.encoding} == {
        "cast",
        "shift",
        "stairs",
        "levels",
    }
    new = frame(1, "abxy")[0]
    new["size"] = new["size"].cat.rename_categories({"M": "XL"})
    new["code"] = new["code"].cat.rename_categories({0.0: -0.0, 1.0: 99.0})
    check(model, rows)
    check(model, new)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ["array", "frame", "constant"])
def test_the_automatic_forest(kind, classes):
    if kind == "frame":
        (rows, y), new = frame(0), frame(1, "abxy")[0]
        new["offset"] += 3
    else:
        rows, y, new = with_gaps(X) * (kind == "array"), Y, with_gaps(3 * NEW)
    cls = quickwood.AutoForestClassifier if classes else quickwood.AutoForestRegressor
    y = y.argsort().argsort() * classes // len(y) if classes else y
    check(cls(10, random_state=0, handle_unknown="ignore").fit(rows, y), new, slack=100)


def test_the_limits_of_the_automatic_forest():
    rows, y = stays()
    model = quickwood.AutoForestRegressor(10, random_state=0).fit(rows, y)
    check(model, np.c_[rows[:, 0], rows[::-1, 1]].astype(np.float32), slack=100)


def as_documented(family, kind):
    """A family's column as docs/serving.md has it, made without quickwood."""
    column = FAMILIES[family][0]["x"]
    if kind == "tensor(string)":
        return np.where(GAPS, "<missing>", [str(value) for value in column]).astype(object)
    if family in ("dates", "months"):
        column = pd.to_datetime(column)
    if column.dtype.kind in "Mm":
        unit = "ns" if family == "nanoseconds" else "us"
        return column.to_numpy(f"{column.dtype.kind}8[{unit}]").view(np.int64)
    return as_input(column, kind)


@pytest.mark.parametrize(("family", "form"), [f for f in FORMS if f[0] != "unsigned ids"])
def test_a_model_of_any_form_of_a_column(family, form):
    rows = FAMILIES[family][form]
    model = small(RandomForestRegressor, n_estimators=2).fit(rows, TARGET)
    runner = session(model)
    [given] = runner.get_inputs()
    if given.name == "X":
        feed = FAMILIES[family][0].to_numpy(np.float32)
    else:
        feed = as_documented(family, given.type)
    assert_allclose(runner.run(None, {given.name: feed})[0], model.predict(rows), rtol=1e-13)


def run_on(model, values):
    """The predictions for one column, given to the runtime as it is."""
    runner = session(model)
    [given] = runner.get_inputs()
    feed = np.array(values, object if given.type == "tensor(string)" else float)
    return runner.run(None, {given.name: feed})[0]


DAYS = list(pd.to_datetime(["2024-01-01 00:00", "2024-01-02 10:30", "2024-01-03 00:00"]))
NUMERALS = [str(n / 4) for n in range(60)]


@pytest.mark.parametrize(
    ("levels", "dtype", "given"),
    [
        (["oak", "elm", None], object, ["elm", None, np.nan, pd.NA, "", "NA", "fir"]),
        (["oak", "none", None], object, ["none", None, "oak"]),
        (["oak", "elm", "NA"], object, ["NA", None, "null", "fir"]),
        (
            DAYS,
            "category",
            ["2024-01-01", "2024-01-02T10:30", DAYS[1], DAYS[2].date(), "2025-01-01"],
        ),
        ([5, 3, 2], pd.CategoricalDtype([5, 3, 2], ordered=True), [1, 2, 2.5, 4, 5, 6, np.nan]),
        ([2, 3, 5], pd.CategoricalDtype([2, 3, 5], ordered=True), [1, 2, 2.5, 4, 5, 6, np.nan]),
        (np.float32([0.1, 0.35]).tolist(), "category", [0.1, 0.35, np.float32(0.1), 0.2]),
        ([True, False], "category", [True, False, np.nan]),
        (
            [*NUMERALS, "?", "<1", "01", None],
            object,
            ["?", "<1", "01", "1.0", "2.50", "7.1", "-", None],
        ),
        ([*np.arange(30) / 4, "?"], object, [0.25, "?", 3.0, 3.1, "1e2", None]),
    ],
)
@pytest.mark.parametrize("cls", [DecisionTreeRegressor, RandomForestRegressor])
def test_levels_gaps_and_unseen_values_as_users_hold_them(cls, levels, dtype, given):
    rows = pd.DataFrame({"x": pd.Series(levels * 5, dtype=dtype)})
    model = small(cls, handle_unknown="ignore").fit(
        rows, np.sin(np.arange(len(levels))).tolist() * 5
    )
    expected = model.predict(pd.DataFrame({"x": pd.Series(given, dtype=object)}))
    assert_allclose(run_on(model, given), expected, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("spell", [float, "id{}".format])
def test_an_identifier_keeps_its_type_of_input(spell):
    rows = pd.DataFrame({"x": pd.Categorical([*map(spell, [0, *range(80)]), None])})
    model = DecisionTreeRegressor().fit(rows, [1, 1, *[2] * 79, 3])
    assert run_on(model, [spell(0), spell(5), spell(500), np.nan]).tolist() == [1, 2, 2, 3]


def test_a_search_exports_its_best_forest():
    check(
        quickwood.GridSearchOOB(small(RandomForestRegressor), {"max_depth": [1, 3]}).fit(X, Y), NEW
    )


def test_merged_encodings():
    shards = [frame(0, "abc"), frame(1, "cdefg")]
    model = merge([small(RandomForestRegressor).fit(*shard) for shard in shards])
    check(model, frame(2)[0])


def test_an_array_that_float32_would_damage_is_one_input():
    rows = with_gaps(np.c_[X[:, 0] / 3.0, 1e9 + X[:, 1].astype(float), X[:, 2] * np.float64(1e200)])
    check(small(RandomForestRegressor).fit(rows[:200], Y[:200]), rows)


def test_float64_is_rounded_to_float32_before_it_is_compared():
    rows = np.c_[[1.0, 1 + 2.0**-23] * 2, 1e9 + np.arange(4) / 8]
    model = DecisionTreeRegressor().fit(rows, [0, 1, 0, 1])
    check(model, rows + np.array([2.0**-30, 0]))


def test_what_onnx_cannot_express_raises():
    days = (Y > 0).astype(int).astype("M8[D]")
    with pytest.raises(ValueError, match="labels of numbers or text"):
        to_onnx(small(RandomForestClassifier).fit(X, days))
    for levels in [1, "a"], [b"a", b"b"], ["a", "<missing>"], [0.5, 2**60 + 1]:
        rows = pd.DataFrame({"c": pd.Categorical(np.array(levels, object))})
        with pytest.raises(ValueError, match="levels of column 'c'"):
            to_onnx(DecisionTreeRegressor().fit(rows, [0, 1]))
    dates = pd.DataFrame({"c": [f"2024-01-{day}" for day in range(10, 30)] + ["?"]})
    with pytest.raises(ValueError, match="cannot read column 'c'"):
        to_onnx(DecisionTreeRegressor().fit(dates, range(21)))
    with pytest.raises(ValueError, match="exceeds int64"):
        to_onnx(DecisionTreeRegressor().fit(np.uint64([[2**64 - 1], [2**64 - 2]]), [0, 1]))
    for cls in quickwood.RandomTreesEmbedding, quickwood.RandomForestQuantileRegressor:
        with pytest.raises(TypeError, match=f"cannot express a {cls.__name__}"):
            to_onnx(fitted(cls)[0])
    with pytest.raises(TypeError, match="quickwood's estimators"):
        to_onnx(sklearn.ensemble.RandomForestRegressor())
    with pytest.raises(NotFittedError):
        to_onnx(RandomForestRegressor())


@pytest.mark.parametrize(("limit", "cause"), [("_MOST_SPLITS", "2 GiB"), ("_MOST_DEPTH", "depth")])
def test_a_model_beyond_a_limit_is_refused(monkeypatch, limit, cause):
    monkeypatch.setattr(f"quickwood._exchange.onnx.{limit}", 5)
    with pytest.raises(ValueError, match=cause):
        to_onnx(fitted(RandomForestRegressor)[0])
