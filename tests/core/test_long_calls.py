"""Every long call under Ctrl-C, beside others on the same model, and in a forked child."""

import copy
import gc
import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_equal

import quickwood
from estimators import fitted, table
from quickwood import GridSearchOOB, RandomForestQuantileRegressor, RandomForestRegressor
from quickwood.core import Forest, tree_seeds

X, Y = table(4000)
PLAIN, QUANTILE = RandomForestRegressor, RandomForestQuantileRegressor


def search(model):
    return GridSearchOOB(model, {"max_depth": [8, None]}).fit(X, Y).best_score_


def saved(model, folder):
    quickwood.save(model, path := folder / f"{threading.get_ident()}.qw")
    return quickwood.load(path).predict(X)


#: The class, the trees that keep the call busy for many polls, and the call.
CALLS = {
    "fit": (QUANTILE, 5000, lambda m, _: m.fit(X, Y).predict(X)),
    "search": (PLAIN, 5000, lambda m, _: search(m)),
    "predict": (PLAIN, 10_000, lambda m, _: m.predict(np.tile(X, (10, 1)))),
    "apply": (PLAIN, 12_000, lambda m, _: m.apply(X)),
    "decision_path": (PLAIN, 3000, lambda m, _: m.decision_path(X)[0].indices),
    "feature_importances_": (PLAIN, 20_000, lambda m, _: m.feature_importances_),
    "quantiles": (QUANTILE, 20_000, lambda m, _: m.predict(X, [0.1, 0.9])),
    "intervals": (QUANTILE, 20_000, lambda m, _: m.predict_interval(X)),
    "oob_curve": (PLAIN, 10_000, lambda m, _: quickwood.oob_curve(m, X, Y).score),
    "oob_importance": (PLAIN, 5000, lambda m, _: vars(quickwood.oob_importance(m, X, Y))),
    "shap_values": (PLAIN, 5000, lambda m, _: quickwood.shap_values(m, X[:300]).values),
    "shap_values of a row": (PLAIN, 20_000, lambda m, _: quickwood.shap_values(m, X[:1]).values),
    "proximity": (PLAIN, 10_000, lambda m, _: quickwood.proximity(m, X, top_k=3).indices),
    "save": (PLAIN, 8000, saved),
    "to_sklearn": (PLAIN, 5000, lambda m, _: m.to_sklearn().apply(X)),
    "to_onnx": (PLAIN, 5000, lambda m, _: quickwood.to_onnx(m).SerializeToString()),
}
every_call = pytest.mark.parametrize(("cls", "many", "call"), CALLS.values(), ids=list(CALLS))


def grown(cls):
    return cls(12, random_state=0, n_jobs=2).fit(X, Y)


@contextmanager
def ctrl_c():
    """Expects Ctrl-C to stop the block, which must notice it twice at the same instruction.

    The key is held down. Presses merge while nothing looks for them, so a call that is deaf
    notices one, at its end, and is not stopped.
    """
    places, released = [], threading.Event()

    def notice(_, frame):
        place = frame.f_code, frame.f_lasti
        places.append(place)
        if places.count(place) == 2 and not released.is_set():
            released.set()
            raise KeyboardInterrupt

    def hold():
        while not released.wait(0.01):
            signal.raise_signal(signal.SIGINT)

    previous, finger = signal.signal(signal.SIGINT, notice), threading.Thread(target=hold)
    # Python drops an exception raised in a callback of the collector, and hypothesis adds one.
    gc.disable()
    try:
        with pytest.raises(KeyboardInterrupt):
            finger.start()
            yield
    finally:
        released.set()
        finger.join()
        signal.signal(signal.SIGINT, previous)
        gc.enable()


@every_call
def test_ctrl_c_stops_the_call_and_changes_nothing(cls, many, call, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model = grown(cls).set_params(n_jobs=None)
    members, expected = model.estimators_, call(copy.copy(model), tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    model.set_params(n_estimators=many).estimators_ = members * (many // len(members))
    before = dict(vars(model))
    with ctrl_c():
        call(model, tmp_path)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    model.set_params(n_estimators=len(members)).estimators_ = members
    assert_equal(call(model, tmp_path), expected)


def test_ctrl_c_stops_an_automatic_forest_and_changes_nothing():
    model = quickwood.AutoForestRegressor(10, random_state=0).fit(X, Y)
    expected = model.predict(X)
    with ctrl_c():
        model.set_params(n_estimators=20_000, n_jobs=1).fit(X, -Y)
    assert_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("model", "longer"),
    [
        (quickwood.IsolationForest(), {"n_estimators": 20_000, "max_samples": 4000}),
        (quickwood.ForestImputer(2), {"n_estimators": 20_000}),
        (quickwood.ForestSelector(PLAIN(2), n_rounds=1, alpha=0.5), {"estimator": PLAIN(20_000)}),
    ],
)
def test_ctrl_c_stops_a_chore_and_changes_nothing(model, longer):
    before = dict(vars(model.fit(X[:300], Y[:300]).set_params(n_jobs=1, **longer)))
    with ctrl_c():
        model.fit(X, Y)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_ctrl_c_stops_a_stump_on_many_rows():
    rows, y = table(1_000_000)
    with ctrl_c():
        Forest.fit(rows, y, seeds=[0], criterion="absolute_error", max_depth=1, bootstrap=False)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("name", ["fit", "shap_values", "oob_importances", "proximity"])
def test_the_rest_of_the_work_is_dropped(name, n_jobs):
    many, done = 10_000, [0]
    forest = Forest.fit(X, Y, seeds=[0]).select([0] * many)
    stumps = Forest.fit(X, Y, seeds=range(400), max_depth=1, max_features=1, splitter="random")
    arguments, keywords, units = {
        "fit": ((X, Y), {"seeds": tree_seeds(0, many)}, many),
        "shap_values": ((forest, X), {}, many * len(X)),
        "oob_importances": ((forest, X, Y, range(4)), {}, many),
        "proximity": ((stumps, table(50_000)[0], None, 1), {}, 50_000),
    }[name]
    call = getattr(Forest if name == "fit" else quickwood._core, name)
    with ctrl_c():
        call(*arguments, **keywords, n_jobs=n_jobs, progress=done.append)
    assert max(done) < 0.9 * units


def test_an_error_in_the_progress_callback_stops_the_fit():
    with pytest.raises(ZeroDivisionError):
        Forest.fit(X, Y, seeds=tree_seeds(0, 10_000), progress=lambda done: done / 0)


@every_call
def test_threads_can_share_a_model(cls, many, call, tmp_path):
    model, expected = grown(cls), call(grown(cls), tmp_path)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(call, [model] * 4, [tmp_path] * 4):
            assert_equal(result, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@every_call
def test_a_child_forked_during_a_call_can_make_it_too(cls, many, call, tmp_path):
    model, expected = grown(cls), call(grown(cls), tmp_path)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_equal(call(model, tmp_path), expected)
    )
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(call, model, tmp_path)
        child.start()
        assert_equal(busy.result(), expected)
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("method", ["fit", "predict"])
def test_long_calls_release_the_gil(method):
    X, y = table(4000)
    seeds = tree_seeds(0, 20)
    forest = Forest.fit(X, y, seeds=seeds)
    calls = {"fit": lambda: Forest.fit(X, y, seeds=seeds), "predict": lambda: forest.predict(X)}
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    # The interpreter now never takes the GIL away, so `other` runs only if the call gives it up.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(calls[method]() is not None and ran.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_bar(capsys, verbose):
    fitted(RandomForestRegressor, verbose=verbose)
    shown = capsys.readouterr().err
    assert "8/8" in shown if verbose else shown == ""
