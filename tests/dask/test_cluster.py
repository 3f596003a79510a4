"""Fits and predictions on a real cluster of two worker processes."""

import copy
import enum
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from itertools import chain
from threading import Thread

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import quickwood
import quickwood.dask as qd
from quickwood import (
    DecisionTreeClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    RandomTreesEmbedding,
)

N = 1200
RNG = np.random.default_rng(0)
X = RNG.standard_normal((N, 5))
VALUES = X[:, 0] + X[:, 1] ** 2 + RNG.normal(0, 0.1, N)
LABELS = np.array(["low", "mid", "top"])[np.digitize(X[:, 0] + X[:, 1], [-0.6, 0.6])]
SHOPS = RNG.integers(60, size=N)
FRAME = pd.DataFrame(
    {
        "x": X[:, 0],
        "shop": [f"shop {shop}" for shop in SHOPS],
        "size": pd.Categorical.from_codes(SHOPS % 3, ["s", "m", "l"], ordered=True),
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.permutation(N), "s"),
    }
)
SALES = pd.Series(X[:, 0] + RNG.normal(size=60)[SHOPS])


def local_cluster(**options):
    return LocalCluster(
        **options,
        protocol="tcp",
        host="127.0.0.1",
        # Even without a dashboard, the scheduler serves HTTP, by default on a fixed port.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture(scope="module")
def client():
    cluster = local_cluster(n_workers=2, threads_per_worker=2, memory_limit="2GiB")
    # By default, a worker that is restarting 15 s after any of its deaths is closed for good.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patience, cluster, Client(cluster) as client:
        yield client


def forest(cls=RandomForestClassifier, **parameters):
    return cls(**{"n_estimators": 24, "random_state": 0} | parameters)


def assert_same_model(ours, local, rows):
    assert vars(ours).keys() == vars(local).keys()
    assert ours.get_params() == local.get_params()
    assert_array_equal(ours.apply(rows), local.apply(rows))
    assert_array_equal(ours.feature_importances_, local.feature_importances_)
    for name in "oob_score_", "oob_prediction_", "oob_decision_function_":
        assert_array_equal(getattr(ours, name, 0), getattr(local, name, 0))
    for name in {"predict", "predict_proba", "predict_interval"}.intersection(dir(local)):
        assert_array_equal(getattr(ours, name)(rows), getattr(local, name)(rows))


@pytest.mark.parametrize(
    ("model", "rows", "y", "keywords"),
    [
        (forest(oob_score=True, sampling="balanced", voting="hard"), X, LABELS, {}),
        (forest(RandomForestRegressor, oob_score=True), FRAME, SALES, {"groups": SHOPS // 2}),
        (forest(RandomForestRegressor, n_estimators="auto"), X, VALUES, {}),
        (forest(RandomForestQuantileRegressor), FRAME, SALES, {}),
        (forest(ExtraTreesRegressor), FRAME, SALES, {"sample_weight": 1.5 + SHOPS % 4}),
        (forest(n_estimators=1), scipy.sparse.csr_array(X * (X > 1.2)), LABELS, {}),
        (forest(RandomTreesEmbedding), X, None, {}),
    ],
    ids=["classes", "groups", "auto", "quantiles", "weights", "sparse", "embedding"],
)
def test_a_cluster_grows_the_local_forest(client, model, rows, y, keywords):
    ours = clone(model)
    assert qd.fit(ours, rows, y, client, **keywords) is ours
    assert_same_model(ours, clone(model).fit(rows, y, **keywords), rows)


def test_an_automatic_forest_predicts_lazily_and_is_not_fitted_here(client):
    X, y = np.random.default_rng(0).normal(size=(2, 90, 3))
    model = quickwood.AutoForestRegressor(10).fit(X, y[:, 0] + X[:, 0])
    lazy = qd.predict(model, da.from_array(X, 40))
    assert_array_equal(lazy.compute(), model.predict(X))
    with pytest.raises(TypeError, match="weighted blend"):
        qd.fit(model, X, y[:, 0])


def test_dask_arrays_and_frames_give_the_local_forest(client):
    model = forest(oob_score=True)
    ours = qd.fit(clone(model), da.from_array(X, (500, 2)), da.from_array(LABELS, 700))
    assert_same_model(ours, clone(model).fit(X, LABELS), X)
    model = forest(RandomForestRegressor, oob_score=True)
    ours = qd.fit(clone(model), dd.from_pandas(FRAME, 5), dd.from_pandas(SALES, 3), groups=SHOPS)
    assert_same_model(ours, clone(model).fit(FRAME, SALES, groups=SHOPS), FRAME)
    assert quickwood.oob_curve(ours, FRAME, SALES).raw_score[-1] == pytest.approx(ours.oob_score_)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Eight files, of which Dask joins more into a partition the fewer columns it reads."""
    folder = tmp_path_factory.mktemp("table")
    table = pd.DataFrame(X, columns=list("abcde")).assign(id=np.arange(N)[::-1], k=SHOPS)
    table = table.assign(y=np.where(table.k % 2, table.a, 100), weight=table.k % 2, g=table.k)
    dd.from_pandas(table, 8).to_parquet(folder)
    return folder


LOOKUP = pd.DataFrame({"k": range(60), "z": 1.0})
REORDERINGS = {
    "sort": lambda t: t.sort_values("k"),
    "merge": lambda t: t.merge(dd.from_pandas(LOOKUP, 3), on="k", broadcast=False),
    "broadcast": lambda t: t.merge(dd.from_pandas(LOOKUP, 2), on="k", broadcast=True),
    "lookup": lambda t: t.merge(LOOKUP, on="k", how="outer"),
    "set_index": lambda t: t.set_index("k"),
    "shuffle": lambda t: t.shuffle("k"),
    "by tasks": lambda t: t.shuffle("k", shuffle_method="tasks"),
    "drop_duplicates": lambda t: t.drop_duplicates(["b"]),
    "sample": lambda t: t.sample(frac=0.9),
    "split": lambda t: t.random_split([0.9, 0.1], random_state=0, shuffle=True)[0],
}


def assert_learns_column_a(rows, y, shard, **keywords):
    """Rows of weight 0 have a target of 100, and the others that of their first column."""
    model = qd.fit(forest(RandomForestRegressor, n_estimators=4), rows, y, shard=shard, **keywords)
    new = pd.DataFrame(X[:, :2], columns=["a", "b"]) if hasattr(rows, "columns") else X[:, :2]
    assert model.score(new, X[:, 0]) > 0.98


@pytest.mark.parametrize("shard", [False, 2])
@pytest.mark.parametrize("reorder", REORDERINGS)
def test_reordered_rows_keep_their_targets_and_weights(client, stored, reorder, shard):
    t = REORDERINGS[reorder](dd.read_parquet(stored))
    assert_learns_column_a(t[["a", "b"]], t["y"], shard, sample_weight=t["weight"], groups=t["g"])


@pytest.mark.parametrize("reorder", REORDERINGS)
def test_arrays_that_are_reordered_apart_are_refused(client, stored, reorder):
    t = REORDERINGS[reorder](dd.read_parquet(stored))
    with pytest.raises(ValueError, match="X and y may not be in the same order"):
        qd.fit(forest(RandomForestRegressor), t[["a", "b"]].values, t["y"].values)


@pytest.mark.parametrize("shard", [False, 2])
def test_rows_in_memory_cannot_follow_a_shuffle(client, stored, shard):
    t = REORDERINGS["merge"](dd.read_parquet(stored))
    here = t.compute()
    for rows, y in (t[["a"]], here.y.to_numpy()), (t[["a"]], here.y), (here[["a"]], t.y):
        with pytest.raises(ValueError, match=r"X and y .* call persist"):
            qd.fit(forest(RandomForestRegressor), rows, y, shard=shard)


@pytest.mark.parametrize("shard", [False, 2])
def test_rows_whose_order_is_certain_may_come_in_any_form(client, stored, shard):
    t = dd.read_parquet(stored)
    held, keyed = t.sort_values("k").persist(), t.set_index("id")
    one = t.shuffle("k")[["a", "b", "y", "weight"]].values
    for rows, y, weights in (
        (t[["a", "b"]].values, t.y.values, t.weight),
        (held[["a", "b"]].values, held.y.compute(), held.weight.values),
        (keyed[["a", "b"]], keyed.y.compute(), dd.read_parquet(stored).set_index("id").weight),
        (one[:, :2], one[:, 2], one[:, 3]),
    ):
        assert_learns_column_a(rows, y, shard, sample_weight=weights)


@pytest.mark.parametrize("shard", [False, 2])
def test_input_that_never_repeats_itself_is_read_once(client, shard):
    def draw():
        return np.random.default_rng().standard_normal((400, 2))

    rows = da.concatenate([da.from_delayed(dask.delayed(draw)(), (400, 2), float) for _ in "123"])
    assert_learns_column_a(rows + 0, rows[:, 0], shard)


@pytest.mark.parametrize("shard", [False, 2])
def test_frames_whose_indices_disagree_are_refused(client, shard):
    rows, backwards = dd.from_pandas(FRAME, 3), SALES[::-1]
    for y in backwards, dd.from_pandas(backwards, 2, sort=False):
        with pytest.raises(ValueError, match="X and y have different indices"):
            qd.fit(forest(RandomForestRegressor), rows, y, shard=shard)


@pytest.mark.parametrize("reorder", REORDERINGS)
def test_predictions_join_the_rows_that_they_were_made_for(client, stored, reorder):
    model = forest(RandomForestRegressor).fit(pd.DataFrame({"a": X[:, 0]}), X[:, 0])
    t = REORDERINGS[reorder](dd.read_parquet(stored))
    joined = t.assign(predicted=qd.predict(model, t[["a"]]))[["a", "predicted"]].compute()
    assert_array_equal(joined.predicted, model.predict(joined[["a"]]))


def test_a_warm_start_goes_on_where_a_local_fit_stopped(client):
    model = forest(RandomForestRegressor, n_estimators=7, warm_start=True).fit(FRAME, SALES)
    local = copy.deepcopy(model.set_params(n_estimators=12)).fit(FRAME, SALES)
    assert_same_model(qd.fit(model, FRAME, SALES), local, FRAME)


def test_the_table_reaches_each_worker_once(client):
    def received(dask_worker):
        return [key for log in dask_worker.transfer_incoming_log for key in log["keys"]]

    before = client.run(received)
    qd.fit(forest(n_estimators=200), X, LABELS)
    # One worker has the table from the client, and the other fetches it.
    new = [key for w, keys in client.run(received).items() for key in keys[len(before[w]) :]]
    assert len(new) == 1


@pytest.mark.parametrize("shard", [False, True])
def test_errors_and_warnings_reach_the_caller(client, shard):
    model = forest().fit(X, LABELS)
    before, rows = model.predict_proba(X), X.copy()
    rows[7, 2] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        qd.fit(model, da.from_array(rows, 500), LABELS, shard=shard)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        qd.fit(model, da.from_array(X, 500), LABELS[1:], shard=shard)
    assert_array_equal(model.predict_proba(X), before)
    with pytest.warns(UserWarning, match="column-vector y"):
        qd.fit(model, da.from_array(X, 500), LABELS[:, None], shard=shard)


@pytest.mark.parametrize(
    ("model", "shard", "message"),
    [
        (DecisionTreeClassifier(), False, "cannot fit quickwood.*DecisionTreeClassifier"),
        (forest(), 1, "shard must be"),
        (forest(max_depth=-1), False, "max_depth"),
        (forest(oob_score=True), True, "oob_score needs out-of-bag rows"),
        (forest(n_estimators="auto"), True, '"auto" needs out-of-bag rows'),
        (forest(warm_start=True).fit(X, LABELS), True, "warm_start cannot add sharded"),
        (forest(n_estimators=3), 4, "Each of 4 shards needs a tree"),
    ],
)
def test_what_has_no_meaning_is_refused(client, model, shard, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qd.fit(model, X, LABELS, shard=shard)


def test_a_table_too_large_for_a_worker_is_refused_unread(client):
    rows, y = da.zeros((10**8, 10), chunks=10**7), da.zeros(10**8, chunks=10**7)
    with pytest.raises(MemoryError, match=r"to spare of its 2.00 GiB. Pass shard=True"):
        qd.fit(forest(), rows, y)
    with pytest.raises(ValueError, match="Each of 35 shards needs a tree"):
        qd.fit(forest(), rows, y, shard=True)


def test_a_model_too_large_for_a_worker_is_refused_after_a_few_trees(client):
    rows = np.random.default_rng(0).random((20_000, 2))
    lazy, model = da.from_array(rows, 5000), forest(RandomForestRegressor, n_estimators=20_000)
    with pytest.raises(MemoryError, match=r"holding 20000 of them, takes about 1[01]\.\d+ GiB"):
        qd.fit(model, lazy, rows[:, 0])
    with pytest.raises(MemoryError, match="One of 2 shards takes about"):
        qd.fit(model, lazy, rows[:, 0], shard=2)


def test_what_a_worker_holds_already_counts_against_it(client):
    # Twice the table and the two trees in flight make 1.77 GiB, which an empty worker could spare.
    rows = da.zeros((3_400_000, 45), chunks=10**6, dtype="f4")
    with pytest.raises(MemoryError, match=r"takes about 1\.77 GiB"):
        qd.fit(forest(), rows, rows[:, 0])


@pytest.mark.parametrize("cls", [RandomForestRegressor, RandomTreesEmbedding])
@pytest.mark.parametrize("own", [False, True])
def test_seeds_come_from_the_generator_of_the_caller(client, monkeypatch, cls, own):
    def two_fits(fit):
        generator = np.random.RandomState(0)
        monkeypatch.setattr(np.random.mtrand, "_rand", generator)
        model = cls(3, random_state=generator if own else None)
        leaves = [fit(model).apply(X) for _ in range(2)]
        assert model.random_state is (generator if own else None)
        return leaves, generator.random()

    np.testing.assert_equal(
        two_fits(lambda model: qd.fit(model, da.from_array(X, 500), VALUES)),
        two_fits(lambda model: model.fit(X, VALUES)),
    )


@pytest.mark.parametrize("shard", [False, 8])
def test_an_adaptive_cluster_grows_for_a_fit(shard):
    def grew_trees(dask_worker):
        names = (key for log in dask_worker.state.log for key in log[:1])
        return any(str(name).startswith(("grow", "_fit_shard")) for name in names)

    cluster = local_cluster(n_workers=0, threads_per_worker=1, processes=False, memory_limit=None)
    with cluster, Client(cluster, set_as_default=False) as own:
        cluster.adapt(minimum=0, maximum=2, interval="20ms", target_duration="1ms", wait_count=500)
        qd.fit(forest(n_estimators=32, max_depth=1, max_samples=10**6), X, LABELS, own, shard)
        assert list(own.run(grew_trees).values()) == [True, True]


def test_predict_starts_a_worker_of_an_adaptive_cluster():
    model = forest().fit(X, LABELS)
    cluster = local_cluster(n_workers=0, processes=False, memory_limit=None)
    with cluster, Client(cluster, set_as_default=False) as own, own.as_current():
        cluster.adapt(minimum=0, maximum=1, interval="20ms", wait_count=500)
        assert_array_equal(
            own.compute(qd.predict(model, da.from_array(X, 500))).result(), model.predict(X)
        )


def test_tasks_in_this_process_leave_its_warnings_alone(monkeypatch):
    """``catch_warnings`` is what threads can race in, so no task of ours may enter it to record."""
    recorders, enter = [], warnings.catch_warnings.__enter__
    cluster = local_cluster(n_workers=2, threads_per_worker=2, processes=False, memory_limit=None)
    lazy = dd.from_pandas(FRAME, 6)
    with cluster, Client(cluster, set_as_default=False) as own:
        with pytest.warns(UserWarning, match="column-vector y") as caught:
            monkeypatch.setattr(
                warnings.catch_warnings,
                "__enter__",
                lambda self: (recorders.append(self._record), enter(self))[1],
            )
            qd.fit(forest(), lazy, LABELS[:, None], own, shard=4)
        assert not any(recorders)
    assert [w.filename for w in caught if "column-vector" in str(w.message)] == [__file__]


def test_partitions_may_have_categories_of_their_own(client):
    frame = FRAME[["x", "shop"]].sort_values("shop").reset_index(drop=True)
    lazy = dd.from_pandas(frame.assign(y=LABELS), 4).astype({"shop": "category", "y": "category"})
    ours = qd.fit(forest(), lazy[["x", "shop"]], lazy.y)
    assert_array_equal(ours.predict_proba(frame), forest().fit(frame, LABELS).predict_proba(frame))


@pytest.mark.parametrize("shard", [False, True])
def test_verbose_counts_every_tree(client, capsys, shard):
    qd.fit(forest(verbose=1), da.from_array(X, 500), LABELS, shard=shard)
    assert "24/24" in capsys.readouterr().err


def test_shards_of_sorted_rows_make_a_good_forest(client):
    order = LABELS[:900].argsort()
    rows, y = da.from_array(X[order], 150), da.from_array(LABELS[order], 400)
    model = qd.fit(forest(n_estimators=31), rows, y, shard=3)
    assert len(model) == model.n_estimators == 31
    assert model.score(X[900:], LABELS[900:]) > 0.88
    for tree in model:
        assert tree.tree_.weighted_n_node_samples[0] == 300
        assert tree.tree_.value[0, 0].min() > 0.15
    with pytest.raises(ValueError, match="sharded"):
        quickwood.oob_curve(model, X[order], LABELS[order])
    again = qd.fit(clone(model), rows, y, shard=3)
    assert_array_equal(pickle.loads(pickle.dumps(again)).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("rare", ["a", "z"])
def test_shards_agree_on_classes_and_columns_that_some_never_see(client, rare):
    frame = pd.DataFrame({"code": (SHOPS % 4).astype(str), "x": X[:, 0]})
    y = pd.Series(np.where(SHOPS % 4 < 2, "b", "c"))
    frame.loc[N - 1, "code"], y[N - 1] = "other", rare
    model = forest(n_estimators=4, bootstrap=False, max_features=None)
    qd.fit(model, dd.from_pandas(frame, 4), dd.from_pandas(y, 4), shard=4)
    assert model.classes_.tolist() == sorted([rare, "b", "c"])
    assert model.is_categorical_.tolist() == [True, False]
    assert_array_equal(model.predict(frame)[:-1], y[:-1])
    assert_allclose(model.predict_proba(frame)[-1, model.classes_ == rare], 1 / 4)


@pytest.mark.parametrize("cls", [RandomForestRegressor, RandomForestQuantileRegressor])
def test_shards_of_a_frame_with_weights_and_groups(client, tmp_path, cls):
    frame, y = FRAME[:1000].sort_values("shop"), SALES[:1000].copy()
    spoilt = y.index % 10 == 0
    y[spoilt] = 100
    keywords = {"sample_weight": 1.0 * ~spoilt[frame.index], "groups": frame.index // 3}
    lazy = dd.from_pandas(frame, 4, sort=False)
    model = qd.fit(forest(cls), lazy, y[frame.index], shard=True, **keywords)
    assert model.feature_names_in_.tolist() == list(FRAME)
    assert model.score(FRAME[1000:], SALES[1000:]) > 0.8
    quickwood.save(model, tmp_path / "model.qw")
    assert_array_equal(quickwood.load(tmp_path / "model.qw").predict(FRAME), model.predict(FRAME))


def test_predictions_are_lazy_and_keep_their_partitions(client):
    model = forest().fit(X, LABELS)
    rows = da.from_array(X, ((700, 0, 500), 2))
    labels, shares = qd.predict(model, rows), qd.predict(model, rows, method="predict_proba")
    assert (labels.chunks, labels.dtype) == (((700, 0, 500),), LABELS.dtype)
    assert_array_equal(labels.compute(), model.predict(X))
    assert_array_equal(shares.compute(), model.predict_proba(X))
    assert shares.shape == (N, 3)
    unreadable = qd.predict(model, rows[:, :4])
    with pytest.raises(ValueError, match="X has 4 features"):
        unreadable.compute()
    with pytest.raises(NotFittedError):
        qd.predict(forest(), rows)


def test_predictions_for_a_frame_keep_its_index(client):
    frame, y = FRAME.set_axis(3 * FRAME.index), np.c_[SALES, VALUES]
    lazy = dd.from_pandas(frame, 3)
    model = forest(RandomForestRegressor).fit(frame, y)
    expected = pd.DataFrame(model.predict(frame), frame.index)
    pd.testing.assert_frame_equal(qd.predict(model, lazy).compute(), expected)
    model = forest().fit(frame, LABELS)
    some = qd.predict(model, lazy[lazy.index.to_series() > 2000]).compute()
    assert some.to_dict() == dict(zip(frame.index[667:], model.predict(frame)[667:], strict=True))
    assert list(qd.predict(model, lazy, method="predict_proba").columns) == ["low", "mid", "top"]


@pytest.mark.parametrize("shard", [False, True])
def test_ctrl_c_stops_the_workers(client, shard):
    def wait_until(busy):
        for _ in range(600):
            tasks = client.run(lambda dask_worker: list(map(str, dask_worker.active_keys)))
            if busy == any("grow" in key or "fit_shard" in key for key in chain(*tasks.values())):
                return True
            time.sleep(0.05)
        return False

    # Many minutes of work, of which each tree keeps only a stump.
    model = forest(n_estimators=50_000, max_depth=1, max_samples=10**7)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    Thread(target=lambda: (wait_until(busy=True), signal.raise_signal(signal.SIGINT))).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            qd.fit(model, X, LABELS, shard=shard)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert wait_until(busy=False)
    assert not hasattr(model, "classes_")


class EndWorker(WorkerPlugin):
    """Ends the first worker process that starts the task with this name and count."""

    name = "end-worker"

    def __init__(self, marker, task, count):
        self.marker, self.task, self.left = marker, task, count

    def transition(self, key, start, finish, **_):
        if finish == "executing" and str(key).startswith(self.task):
            self.left -= 1
            if self.left == 0:
                try:
                    self.marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)


@pytest.mark.parametrize(
    ("lazy", "shard", "task", "count"),
    [(False, False, "grow", 2), (True, False, "grow", 2), (True, 4, "_fit_shard", 2)],
)
def test_a_lost_worker_does_not_change_the_forest(client, tmp_path, lazy, shard, task, count):
    rows, model = da.from_array(X, 500) if lazy else X, forest(n_estimators=60)
    expected = qd.fit(clone(model), rows, LABELS, shard=shard)
    client.register_plugin(EndWorker(tmp_path / "ended", task, count))
    try:
        qd.fit(model, rows, LABELS, shard=shard)
    finally:
        client.unregister_worker_plugin(EndWorker.name)
        client.wait_for_workers(2, timeout=120)
    assert (tmp_path / "ended").exists()
    assert_same_model(model, expected, X)


def test_predict_needs_no_cluster():
    code = """
import dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd, quickwood
X = np.arange(20.0).reshape(10, 2)
model = quickwood.ExtraTreesRegressor(3).fit(X, X[:, 0])
for lazy in da.from_array(X, 4), dd.from_pandas(pd.DataFrame(X), 2):
    assert np.allclose(quickwood.dask.predict(model, lazy).compute(), X[:, 0])
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['distributed'] = None; import quickwood; quickwood.dask"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[dask]"' in child.stderr


def test_shards_keep_the_gaps_of_arrays_and_lists(client):
    gaps = X[:, :1] > 1
    plain = np.where(gaps, np.nan, X)
    words = np.c_[LABELS.astype(object), X]
    words[gaps[:, 0], 0] = np.nan
    for given, same in (np.ma.array(X, mask=np.isnan(plain)), plain), (words.tolist(), words):
        ours, expected = (qd.fit(forest(), rows, LABELS, shard=2) for rows in (given, same))
        assert_array_equal(ours.predict_proba(same), expected.predict_proba(same))
    with pytest.raises(ValueError, match="NaN"):
        qd.fit(forest(), X, [np.nan, *LABELS[1:]], shard=2)


def test_shards_take_labels_that_have_no_order(client):
    Grade = enum.Enum("Grade", "top mid low")
    labels = np.array([Grade[label] for label in LABELS])
    ours, by_name = (qd.fit(forest(), X, y, shard=3) for y in (labels, LABELS))
    assert [grade.name for grade in ours.predict(X)] == by_name.predict(X).tolist()


def test_a_collection_without_rows_is_named(client):
    with pytest.raises(TypeError, match="y must be a Dask array"):
        qd.fit(forest(), X, dask.delayed(LABELS))


def test_a_search_predicts_with_its_best_forest(client):
    search = quickwood.GridSearchOOB(forest(), {"max_depth": [1, 4]}).fit(X, LABELS)
    assert_array_equal(qd.predict(search, da.from_array(X, 500)).compute(), search.predict(X))


ISO_DAYS = [f"2024-{1 + n // 28:02}-{1 + n % 28:02}" for n in range(100)]


@pytest.mark.parametrize(
    "values",
    [
        ["042", "7"] * 100 + ["42", "7"] * 100,
        ["12"] * 100 + ["2020-01-01"] * 100 + ["oak", "elm"] * 100,
        [f"{n % 12} kg" for n in range(100)] + [f"word {n % 30}" for n in range(300)],
        [None] * 100 + ISO_DAYS * 3,
        [None] * 100 + [str(n % 50) for n in range(300)],
        [str(n % 50) for n in range(396)] + ["?"] * 4,
        [f"{n}@example.org" if n % 4 == 0 else None for n in range(400)],
    ],
)
def test_shards_read_text_as_a_local_fit_does(client, values):
    rows = pd.DataFrame({"v": pd.Series(values, dtype=object)})
    y = pd.Series(pd.factorize(rows["v"])[0] % 3)
    local = forest(RandomForestRegressor).fit(rows, y)
    lazy = dd.from_pandas(rows, 4), dd.from_pandas(y, 4)
    sharded = qd.fit(forest(RandomForestRegressor), *lazy, shard=4)
    assert sharded._schema[0].kind == local._schema[0].kind
    assert [set(found) for found in sharded.categories_] == list(map(set, local.categories_))


def test_shards_refuse_dates_of_which_each_partition_has_few(client):
    rows = dd.from_pandas(pd.DataFrame({"v": [f"03/{1 + n // 10:02}/26" for n in range(280)]}), 4)
    with pytest.raises(ValueError, match=r"Column 'v' of X: .*Parse them"):
        qd.fit(forest(RandomForestRegressor), rows, np.arange(280), shard=2)


def test_several_default_quantiles_are_predicted_as_columns(client):
    model = forest(RandomForestQuantileRegressor, default_quantiles=[0.1, 0.9]).fit(X, VALUES)
    assert_array_equal(qd.predict(model, da.from_array(X, (500, 5))).compute(), model.predict(X))
    assert list(qd.predict(model, dd.from_array(X)).compute()) == [0.1, 0.9]


def test_survival_forests(client):
    y = pd.DataFrame({"event": SHOPS % 3 > 0, "time": pd.to_timedelta(np.exp(-X[:, 0]), "D")})
    model, times = forest(quickwood.RandomSurvivalForest), pd.to_timedelta([1, 2], "D")
    local = clone(model).fit(FRAME, y)
    copied = qd.fit(clone(model), dd.from_pandas(FRAME, 3), dd.from_pandas(y, 3), client)
    expected = local.predict_survival_function(FRAME, times=times)
    assert_array_equal(copied.predict_survival_function(FRAME, times=times), expected)
    assert_array_equal(qd.predict(copied, dd.from_pandas(FRAME, 2)).compute(), local.predict(FRAME))
    records = np.rec.fromarrays([y.event, np.exp(-X[:, 0])])
    for target in y, records:
        sharded = qd.fit(clone(model), FRAME, target, client, shard=2)
        assert_allclose(sharded.unique_times_, local.unique_times_, atol=1e-9)
        assert sharded.score(FRAME, y) > 0.85
