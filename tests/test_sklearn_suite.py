"""scikit-learn's own forest tests, on our classes. `run_sklearn_suite.py` lists the excused."""

import re
import subprocess
import sys
from pathlib import Path


def test_scikit_learns_forest_tests_pass():
    script = Path(__file__).with_name("run_sklearn_suite.py")
    command = [sys.executable, script, "quickwood", "-q", "--tb=short"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    assert int(re.findall(r"(\d+) passed", result.stdout)[-1]) > 250
