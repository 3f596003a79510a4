"""Being a good guest in a Python process: threads, memory and pickles."""

import copy
import pickle
import pickletools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

from estimators import ALL, FORESTS, fitted, output, small, table
from quickwood import RandomForestClassifier, RandomForestRegressor
from quickwood.core import Forest, tree_seeds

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


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_bar(capsys, verbose):
    fitted(RandomForestRegressor, verbose=verbose)
    shown = capsys.readouterr().err
    assert "8/8" in shown if verbose else shown == ""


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
