"""The benchmark harness times the build that it names, and gives peers a frame they can read."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quickwood
from harness import commits
from harness.libraries import ScikitLearn
from harness.run import Run
from harness.workloads import Data, Workload

PACKAGE = Path(quickwood.__file__).parent


def frames():
    colour = pd.Categorical(np.resize(["red", "green", None], 90))
    X, y = pd.DataFrame({"colour": colour, "size": np.resize([1, np.nan], 90)}), colour == "red"
    return Data(X[:60], X[60:], y[:60], y[60:])


def workload(task):
    return Workload(task, frames, f"RandomForest{task}", {"n_estimators": 10})


def test_an_earlier_commit_runs_its_own_code_and_may_lack_an_estimator(tmp_path, capsys):
    shutil.copytree(PACKAGE, tmp_path / "quickwood")
    with (tmp_path / "quickwood" / "__init__.py").open("a") as file:
        file.write("\nRandomForestRegressor = None\n")
    with commits.worker(PACKAGE.parent) as checkout, commits.worker(tmp_path) as earlier:
        pair = commits.Pair("earlier", checkout, earlier)
        Run(["*"], [], [1], 1, 0, against=pair).compare(
            [workload("Regressor"), workload("Classifier")]
        )
    times, ratios = capsys.readouterr().out.split("Times faster than earlier")
    assert "TypeError" in times
    assert times.count("quickwood") == 2
    assert "Classifier" in ratios
    assert "Regressor" not in ratios


def test_scikit_learn_gets_a_frame_through_an_encoder():
    assert ScikitLearn(workload("Classifier"), frames(), 1).measure(0).score == pytest.approx(1)
