"""Being a good guest in a Python process: threads, signals, forks and pickles."""

import copy
import multiprocessing
import pickle
import pickletools
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import quickwood
from estimators import ALL, FORESTS, fitted, output, small, table
from quickwood import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from quickwood.core import Bootstrap, Forest, tree_seeds

X, Y = table(4000)


@pytest.mark.parametrize("cls", FORESTS)
def test_results_do_not_depend_on_the_thread_count(cls):
    models = [small(cls, n_jobs=n_jobs).fit(X, Y.round()) for n_jobs in (1, 2, 5)]
    assert len({output(model, X).tobytes() for model in models}) == 1
    assert len({model.feature_importances_.tobytes() for model in models}) == 1


def test_many_threads_can_predict_with_one_model():
    model = small(RandomForestRegressor).fit(X, Y)
    batches = [X[:size] for size in (1, 10, 4000)] * 8
    with ThreadPoolExecutor(6) as pool:
        for batch, result in zip(batches, pool.map(model.predict, batches), strict=True):
            assert_array_equal(result, model.predict(X)[: len(batch)])


@pytest.mark.parametrize("method", ["fit", "predict"])
def test_long_calls_release_the_gil(method):
    seeds = tree_seeds(0, 20)
    forest = Forest.fit(X, Y, seeds=seeds)
    calls = {"fit": lambda: Forest.fit(X, Y, seeds=seeds), "predict": lambda: forest.predict(X)}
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


@pytest.fixture
def ctrl_c():
    """Presses Ctrl-C shortly after the test starts its long call."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_growth(ctrl_c, n_jobs):
    done = [0]
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        Forest.fit(X, Y, seeds=tree_seeds(0, 10_000), n_jobs=n_jobs, progress=done.append)
    assert max(done) < 9_000


@pytest.mark.parametrize("call", ["shap_values", "oob_importances", "proximity"])
def test_ctrl_c_stops_explanations(ctrl_c, call):
    copies, done = 10_000, [0]
    forest = Forest.concatenate([Forest.fit(X, Y, seeds=[0])] * copies)
    arguments, units = {
        "shap_values": ((forest, X), copies * len(X)),
        "oob_importances": ((forest, X, Y, Bootstrap(len(X)), [0] * copies, range(4)), copies),
        "proximity": ((forest.select([0] * 50), np.zeros((50_000, 4)), None, 1), 50_000),
    }[call]
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        getattr(quickwood._core, call)(*arguments, n_jobs=2, progress=done.append)
    assert max(done) < 0.9 * units


def test_an_interrupted_fit_leaves_the_model_as_it_was(ctrl_c):
    model, rows, _ = fitted(RandomForestRegressor)
    before = model.predict(rows)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        model.set_params(n_estimators=10_000).fit(X[:, :3], Y)
    assert_array_equal(model.predict(rows), before)


def test_an_error_in_the_progress_callback_stops_the_fit():
    with pytest.raises(ZeroDivisionError):
        Forest.fit(X, Y, seeds=tree_seeds(0, 10_000), progress=lambda done: done / 0)


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_bar(capsys, verbose):
    fitted(RandomForestRegressor, verbose=verbose)
    shown = capsys.readouterr().err
    assert "8/8" in shown if verbose else shown == ""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_fit_and_predict():
    model = small(RandomForestRegressor, n_jobs=2).fit(X, Y)
    expected = model.predict(X)

    def check():
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(clone(model).fit(X, Y).predict(X), expected)

    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


FITS = """
import resource, numpy as np
from quickwood import RandomForestClassifier
X = np.random.default_rng(0).random((300, 8))
def peak_after(fits):
    for _ in range(fits):
        RandomForestClassifier(8, n_jobs=2).fit(X, X[:, 0] * 5 // 1).predict(X)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak_after(100), peak_after(1000))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no resource module")
def test_a_thousand_fits_do_not_grow_the_process():
    # In a process of its own, whose peak no earlier test has raised.
    output = subprocess.run([sys.executable, "-c", FITS], capture_output=True, check=True).stdout
    before, after = map(int, output.split())
    assert after < 1.01 * before


def test_a_tree_of_depth_3000():
    x, y = np.arange(3000)[:, None], np.arange(3000) % 2
    tree = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(x, y)))
    assert tree.get_depth() == tree.tree_.max_depth == 2999
    assert tree.decision_path(x).sum(axis=1).max() == 3000
    assert_array_equal(tree.predict(x), y)
    assert_array_equal(tree.to_sklearn().predict(x), y)


@pytest.mark.parametrize("cls", ALL)
def test_pickles_and_copies_are_the_same_model(cls):
    model, rows, _ = fitted(cls)
    for same in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model):
        assert_array_equal(output(same, rows), output(model, rows))
    assert vars(pickle.loads(pickle.dumps(cls()))) == vars(cls())


def test_a_pickle_names_only_the_public_class_and_holds_no_members():
    model = fitted(RandomForestClassifier)[0]
    data = pickle.dumps(model)
    assert model[0].tree_.node_count > 1
    assert pickle.dumps(model) == data
    names = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert {name for name in names if name.startswith(("quickwood", "sklearn"))} == {"quickwood"}


def test_pickles_of_other_releases():
    model, rows, _ = fitted(RandomForestClassifier)
    state, blank = model.__getstate__(), object.__new__(RandomForestClassifier)
    with pytest.raises(ValueError, match="newer quickwood"):
        blank.__setstate__(state | {"_format": state["_format"] + 1})
    del state["voting"]
    blank.__setstate__(state)
    assert blank.voting == "soft"
    assert_array_equal(blank.predict(rows), model.predict(rows))
