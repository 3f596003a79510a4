"""How many threads a call starts, and when they end."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

import quickwood
from quickwood.core import thread_count

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="threads are listed in /proc")

PRELUDE = """
import copy, os, pathlib, pickle, tempfile, time
import numpy as np, quickwood
from quickwood.core import Forest

X = np.random.default_rng(0).random((4000, 4), dtype=np.float32)
y = X.sum(axis=1)

def ours():
    found = set()
    for task in pathlib.Path("/proc/self/task").iterdir():
        try:
            if (task / "comm").read_text().startswith("quickwood"):
                found.add(task.name)
        except OSError:
            pass
    return found

def wait_until(condition):
    while not condition():
        time.sleep(0.01)
"""


def run(script, prelude=PRELUDE):
    """Runs a script in a process of its own, where no other test has left threads or imports."""
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert child.returncode == 0, child.stderr


def test_threadpoolctl_lists_the_engine_once():
    (entry,) = (entry for entry in threadpool_info() if entry["user_api"] == "quickwood")
    assert (entry["num_threads"], entry["version"]) == (thread_count(), quickwood.__version__)


def test_a_limit_caps_any_n_jobs_until_it_is_lifted():
    cores = thread_count()
    with threadpool_limits(3):
        with threadpool_limits(1), parallel_config(n_jobs=4):
            assert [thread_count(n) for n in (None, -1, 200)] == [1, 1, 1]
        assert [thread_count(n) for n in (None, 2, 200)] == [min(3, cores), 2, 3]
    with threadpool_limits(cores):
        assert thread_count(200) == cores
    with threadpool_limits(1, user_api="blas"):
        assert [thread_count(n) for n in (None, 200)] == [cores, 200]


def test_only_the_main_thread_limits_other_threads():
    with ThreadPoolExecutor(1) as other:
        with threadpool_limits(2):
            assert other.submit(thread_count, 9).result() == 2
            limit = other.submit(threadpool_limits, 1).result()
            assert (other.submit(thread_count, 9).result(), thread_count(9)) == (1, 2)
        other.submit(limit.restore_original_limits).result()
        assert (other.submit(thread_count, 9).result(), thread_count(9)) == (9, 9)


@pytest.mark.parametrize("hints", [{}, {"backend": "threading"}, {"prefer": "threads"}])
def test_joblib_stands_in_for_none(hints):
    cores = thread_count()
    for n_jobs in 1, 5:
        with parallel_config(n_jobs=n_jobs, **hints):
            assert [thread_count(n) for n in (None, -1, 3)] == [n_jobs, cores, 3]
            assert Parallel(n_jobs=1)(delayed(thread_count)(3) for _ in "a") == [3]
    with parallel_config(**hints):
        assert thread_count() == cores


@linux_only
def test_a_limit_from_before_the_import_holds_while_it_lasts():
    if thread_count() == 1:
        pytest.skip("a limit of one thread changes nothing here")
    script = """
        import sklearn.ensemble, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            from quickwood.core import thread_count
            assert thread_count() == 1
        assert thread_count() > 1
    """
    run(script, prelude="")


@linux_only
@pytest.mark.parametrize(
    ("n_jobs", "context"),
    [
        (1, "joblib.parallel_config(n_jobs=3)"),
        (None, "joblib.parallel_config(n_jobs=1)"),
        (3, "threadpoolctl.threadpool_limits(1)"),
    ],
)
def test_on_one_thread_no_call_leaves_any(n_jobs, context):
    run(f"""
        import joblib, threadpoolctl
        path = pathlib.Path((folder := tempfile.TemporaryDirectory()).name) / "model.qw"
        model = quickwood.RandomForestRegressor(30, oob_score=True, n_jobs={n_jobs})
        search = quickwood.GridSearchOOB(model, dict(max_depth=[9, None]))
        quantiles = quickwood.RandomForestQuantileRegressor(30, n_jobs={n_jobs})
        calls = [
            "model.fit(X, y).predict(X)",
            "pickle.loads(pickle.dumps(model))",
            "copy.deepcopy(search.fit(X, y))",
            "quickwood.save(model, path), quickwood.load(path)",
            "model[0].predict(np.tile(X, (50, 1))), model[0].tree_",
            "model.feature_importances_, model.decision_path(X)",
            "model.to_sklearn(), quickwood.to_onnx(model)",
            "quickwood.oob_importance(model, X, y), quickwood.oob_curve(model, X, y)",
            "quickwood.shap_values(model, X[:9]), quickwood.proximity(model, X, top_k=2)",
            "quantiles.fit(X, y).predict_interval(X)",
        ]
        with {context}:
            for call in calls:
                eval(call)
                time.sleep(0.05)  # The system may list a thread that has just been joined.
                assert not ours(), call
    """)


@linux_only
def test_idle_threads_serve_the_next_call_and_then_end():
    run("""
        for _ in range(2):
            for n_jobs in range(2, 9):
                Forest.fit(X, y, seeds=range(8), n_jobs=n_jobs)
            wait_until(lambda: not ours())
        forest = Forest.fit(X, y, seeds=range(30), n_jobs=3)
        seen = set()
        for _ in range(100):
            forest.predict(X, n_jobs=3)
            seen |= ours()
        assert 3 <= len(seen) < 30
    """)


@linux_only
def test_children_and_their_children_start_and_end_threads_of_their_own():
    run("""
        for generation in range(3):
            Forest.fit(X, y, seeds=range(8), n_jobs=2)
            if child := os.fork():
                os._exit(os.waitpid(child, 0)[1] != 0)
        Forest.fit(X, y, seeds=range(8), n_jobs=2)
        wait_until(lambda: not ours())
    """)
