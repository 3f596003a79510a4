"""Large tables, the stated limits, and memory that runs out."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from estimators import table
from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GridSearchOOB,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)
from quickwood.core import Bootstrap, Forest, tree_seeds


def test_a_long_table_is_ranked_and_packed_exactly():
    """Each column is a step function of the row, so one tree must find that column's step."""
    rng = np.random.default_rng(0)
    n = 600_000
    X = rng.standard_normal((n, 3), dtype=np.float32)
    X[rng.random(n) < 0.7, 1] = 0
    X[rng.random(n) < 0.1, 2] = np.nan
    for column in range(3):
        y = X[:, column] > 1.2345
        tree = DecisionTreeClassifier().fit(X, y).tree_
        low, high = np.nanmax(X[~y, column]), X[y, column].min()
        assert (tree.node_count, tree.feature[0]) == (3, column)
        assert low <= tree.threshold[0] < high
        assert tree.n_node_samples.tolist() == [n, n - y.sum(), y.sum()]


def test_threads_that_outnumber_the_trees_in_flight_grow_the_same_forest():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 1), dtype=np.float32)
    y = X.sum(axis=1) > rng.standard_normal(len(X))
    model = RandomForestClassifier(14, max_depth=2, bootstrap=False, random_state=0)
    few, many = (model.set_params(n_jobs=n).fit(X, y).predict_proba(X[:999]) for n in (2, 13))
    assert_array_equal(few, many)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((2**31, 1), "1 to 2147483647 rows"), ((1, 2**30 + 1), "1 to 1073741824 columns")],
)
def test_a_table_past_a_limit_is_refused_before_anything_is_allocated(shape, message):
    X = np.broadcast_to(np.int8(0), shape)
    y = np.broadcast_to(np.int8(0), shape[:1])
    for model in RandomForestClassifier(), DecisionTreeRegressor():
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)


def test_too_many_classes_are_refused():
    y = np.arange(2**16 + 1, dtype=np.uint32)
    with pytest.raises(ValueError, match="1 to 65536 outputs or classes, not 65537"):
        Forest.fit(y[:, None], y, criterion="gini")


@pytest.mark.parametrize("count", [10**6 + 1, 10**9, 10**30])
def test_too_many_trees_are_refused(count):
    X, y = table()
    search = GridSearchOOB(RandomForestRegressor(), {"n_estimators": [10, count]})
    for model in RandomForestRegressor(count), RandomTreesEmbedding(count), search:
        with pytest.raises(ValueError, match=r"'n_estimators' .* \[1, 1000000\]"):
            model.fit(X, y)


def test_the_core_has_the_same_limit_on_trees():
    assert len(tree_seeds(0, 10**6)) == 10**6
    with pytest.raises(ValueError, match=r"n_estimators.* 1000000 at most"):
        tree_seeds(0, 10**9)
    with pytest.raises(ValueError, match=r"n_estimators.* 1000000 at most"):
        Forest.fit(*table(), seeds=np.zeros(10**6 + 1, np.uint32))


@pytest.mark.parametrize(
    ("max_samples", "arguments"),
    [
        (1e6, {}),
        (1e300, {}),
        (10**9, {}),
        (0.5, {"sample_weight": np.full(120, 1e6)}),
        (10**6, {"groups": np.arange(120) % 2}),
    ],
)
def test_too_many_draws_are_refused(max_samples, arguments):
    X, y = table()
    stratified = RandomForestClassifier(max_samples=max_samples, sampling="stratified")
    search = GridSearchOOB(RandomForestClassifier(), {"max_samples": [max_samples]})
    for model in RandomForestRegressor(max_samples=max_samples), stratified, search:
        with pytest.raises(ValueError, match="max_samples"):
            model.fit(X, y > 0, **arguments)


@pytest.mark.parametrize(("n_rows", "most"), [(10, 10**7), (110_000, 11 * 10**6)])
def test_the_limit_on_draws_grows_with_the_table(n_rows, most):
    X, y = table(n_rows)
    Forest.fit(X, y, seeds=[0], max_depth=1, bootstrap=Bootstrap(n_rows, most))
    with pytest.raises(ValueError, match=f"the limit for {n_rows} rows is {most}"):
        Forest.fit(X, y, seeds=[0], bootstrap=Bootstrap(n_rows, most + 1))


IN_A_NESTED_GROUP = """
import numpy as np
from quickwood import DecisionTreeRegressor, proximity
X = np.zeros((4000, 1))
proximity(DecisionTreeRegressor().fit(X, X[:, 0]), X)
"""


@pytest.mark.skipif(not shutil.which("unshare"), reason="the mock files need a mount namespace")
@pytest.mark.parametrize(
    ("membership", "mount", "limit", "usage", "unlimited"),
    [
        ("0:", "cgroup2 cgroup2 rw", "memory.max", "memory.current", "max"),
        (
            "4:memory",
            "cgroup cgroup rw,memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            2**62,
        ),
    ],
)
def test_a_limit_on_a_parent_cgroup_is_read(membership, mount, limit, usage, unlimited, tmp_path):
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    (tmp_path / "cgroup").write_text(f"{membership}:/job/step\n")
    (tmp_path / "mountinfo").write_text(f"30 20 0:26 / {tmp_path} rw - {mount}\n")
    for group, most in (".", unlimited), ("job", 150_000_000), ("job/step", unlimited):
        (tmp_path / group).mkdir(exist_ok=True)
        stat = "anon 50000000\ntotal_rss 50000000"
        for name, text in (limit, most), (usage, 140_000_000), ("memory.stat", stat):
            (tmp_path / group / name).write_text(f"{text}\n")
    mock = " && ".join(f"mount --bind {tmp_path}/{n} /proc/$$/{n}" for n in ("cgroup", "mountinfo"))
    if subprocess.run([*isolated, mock], capture_output=True, check=False).returncode:
        pytest.skip("this system allows no mount namespace")
    command = [*isolated, f'{mock} && exec "$@"', "sh", sys.executable, "-c", IN_A_NESTED_GROUP]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert "0.19 GB of memory, and 0.10 GB are free" in child.stderr


UNDER_A_CAP = """
import pickle, resource, sys
import numpy as np, psutil, scipy.sparse
from quickwood import RandomForestRegressor

rng = np.random.default_rng(0)
X = rng.standard_normal((150_000, 4), dtype=np.float32)
y = X.sum(axis=1)
model = RandomForestRegressor(1, max_features=1, random_state=0, **eval(sys.argv[1]))
if sys.argv[2] == "sparse":
    X = scipy.sparse.csr_array(X * (rng.random(X.shape) < 0.15))
refusals = 0
while True:
    cap = psutil.Process().memory_info().vms + (refusals << 24)
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
    try:
        pickle.loads(pickle.dumps(model.fit(X, y))).feature_importances_
        break
    except MemoryError:
        refusals += 1
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
print(refusals)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize(
    ("parameters", "layout"),
    [
        ({"n_jobs": 1, "ccp_alpha": 1e-7}, "dense"),
        ({"n_jobs": 2, "criterion": "absolute_error", "max_depth": 2}, "dense"),
        ({"n_jobs": 2, "max_depth": 8}, "sparse"),
    ],
)
def test_under_a_rising_memory_cap_a_fit_raises_until_it_succeeds(parameters, layout):
    command = [sys.executable, "-c", UNDER_A_CAP, repr(parameters), layout]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert child.returncode == 0, child.stderr
    assert int(child.stdout) > 0


AT_THE_EDGE = """
import contextlib, multiprocessing, resource, sys
import numpy as np, psutil
from quickwood.core import Forest

X = np.random.default_rng(0).standard_normal((60_000, 4), dtype=np.float32)
y = X.sum(axis=1, dtype=float)

def fit_with(rooms):
    for room in rooms:
        cap = psutil.Process().memory_info().vms + room
        resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
        with contextlib.suppress(MemoryError):
            Forest.fit(X, y, seeds=[0, 1], max_depth=1, max_features=1, n_jobs=2)
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)

# Each child starts its threads afresh, and they have no heaps of their own yet.
for megabytes in eval(sys.argv[1]):
    rooms = range(megabytes << 20, (megabytes + 6) << 20, 12 << 10)
    child = multiprocessing.get_context("fork").Process(target=fit_with, args=[rooms])
    child.start()
    child.join()
    assert child.exitcode == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize(
    "megabytes",
    [[0, 0, 1, 2, 3, 4], [63, 64, 65, 66, 67, 68]],
    ids=["as threads start", "at the end of the headroom"],
)
def test_threads_at_the_edge_of_a_memory_cap_do_not_abort(megabytes):
    command = [sys.executable, "-c", AT_THE_EDGE, repr(megabytes)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert child.returncode == 0, child.stderr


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
