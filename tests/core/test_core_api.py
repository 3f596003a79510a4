"""`quickwood.core` on its own."""

import doctest
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quickwood.core
from estimators import table
from quickwood._core import fingerprint
from quickwood.core import Bootstrap, Forest, simd_level, thread_count, tree_seeds

X, Y = table()
CODES = (Y > 1).astype(int)


def test_fits_saves_and_predicts_without_scikit_learn_or_scipy(tmp_path):
    script = """
import sys, numpy as np
from quickwood.core import Forest
X = np.arange(8.0).reshape(-1, 1)
Forest.fit(X, X[:, 0], bootstrap=False, seeds=[1]).save(sys.argv[1])
assert Forest.load(sys.argv[1]).predict(X).tolist() == list(range(8))
assert not {"sklearn", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.qw"], check=True)


def test_the_documented_example_runs():
    failed, attempted = doctest.testmod(quickwood.core)
    assert attempted and not failed


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_files_and_pickles_keep_the_model(tmp_path, voting):
    forest = Forest.fit(X, CODES, criterion="entropy", max_depth=2, voting=voting)
    forest.save(tmp_path / "model.qw")
    for copy in Forest.load(tmp_path / "model.qw"), pickle.loads(pickle.dumps(forest)):
        assert (copy.n_trees, copy.n_classes, copy.voting) == (100, [2], voting)
        assert_array_equal(copy.predict(X), forest.predict(X))


def test_file_errors_name_the_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.qw"):
        Forest.load(tmp_path / "absent.qw")
    with pytest.raises(ValueError, match="truncated"):
        Forest.from_bytes(Forest.fit(X, Y, seeds=[0]).to_bytes()[:-1])


def test_parts_of_a_forest_join_into_the_whole():
    seeds = tree_seeds(3, 5)
    whole = Forest.fit(X, Y, seeds=seeds)
    joined = Forest.concatenate([whole.select([0, 1]), Forest.fit(X, Y, seeds=seeds[2:])])
    assert joined.to_bytes() == whole.to_bytes()


def test_n_classes_leaves_room_for_absent_classes():
    shares = Forest.fit(X, CODES, criterion="gini", n_classes=[3], seeds=[0]).predict(X)
    assert shares.shape == (len(X), 3)
    assert not shares[:, 2].any()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": X.tolist()}, TypeError, "NumPy array"),
        ({"X": X[0]}, ValueError, "2 dimensions"),
        ({"X": X.astype(complex)}, TypeError, "real numbers"),
        ({"X": X[:0], "y": Y[:0]}, ValueError, "rows"),
        ({"X": X[:, :0]}, ValueError, "feature|column"),
        ({"y": Y[:-1]}, ValueError, "each of 120 rows"),
        ({"y": Y * np.nan}, ValueError, "NaN"),
        ({"criterion": "gini"}, ValueError, "whole numbers"),
        ({"y": -CODES, "criterion": "gini"}, ValueError, "whole numbers"),
        ({"y": CODES, "criterion": "gini", "n_classes": [1]}, ValueError, "class"),
        ({"criterion": "mse"}, ValueError, "criterion must be one of"),
        ({"voting": "hard"}, ValueError, "only classifiers"),
        ({"seeds": []}, ValueError, "at least one tree"),
        ({"seeds": [0.5]}, ValueError, "whole numbers that fit uint32"),
        ({"seeds": np.array([2**32])}, ValueError, "whole numbers that fit uint32"),
        ({"seeds": np.array([-1])}, ValueError, "whole numbers that fit uint32"),
        ({"y": Y + 1j}, TypeError, "real numbers"),
        ({"bootstrap": None}, TypeError, r"Bootstrap \| bool"),
        ({"max_features": 0}, ValueError, "max_features"),
        ({"monotonic_cst": [1]}, ValueError, "monotonic"),
        ({"bootstrap": Bootstrap(7)}, ValueError, "rows"),
        ({"bootstrap": Bootstrap(len(X)), "sample_weight": Y**2}, ValueError, "to the Bootstrap"),
        ({"sample_weight": [1.0]}, ValueError, "weights"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_bad_arguments_raise(arguments, error, message):
    with pytest.raises(error, match=message):
        Forest.fit(**{"X": X, "y": Y, **arguments})


def test_the_simd_level_can_be_forced(monkeypatch):
    expected = Forest.fit(X, Y).to_bytes()
    monkeypatch.setenv("QUICKWOOD_SIMD", "portable")
    assert simd_level() == "portable"
    assert Forest.fit(X, Y).to_bytes() == expected
    monkeypatch.setenv("QUICKWOOD_SIMD", "mmx")
    with pytest.raises(ValueError, match="mmx"):
        Forest.fit(X, Y)


def test_thread_counts(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count()
    assert [thread_count(n) for n in (-1, -2, -10_000, 3)] == [cores, max(1, cores - 1), 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(n) for n in (None, -1, 3)] == [1, 1, 3]


def test_a_fingerprint_follows_the_values_alone():
    wide = np.random.default_rng(0).integers(0, 9, (300, 150))
    y = np.arange(300)
    expected = fingerprint(wide, y)
    assert fingerprint(np.asfortranarray(wide, np.float32), y.astype(np.uint32), 3) == expected
    edited = wide.copy()
    edited[299, 149] += 1
    others = [(edited, y), (wide[::-1], y), (wide[:, ::-1], y), (wide, y[::-1]), (-wide, y)]
    assert len({expected, *(fingerprint(*other) for other in others)}) == 6
