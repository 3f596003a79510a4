"""scikit-learn's forest tests, on our classes. `support/run_sklearn_suite.py` lists the excused."""

import re
import subprocess
import sys
from pathlib import Path


def test_scikit_learns_forest_tests_pass():
    script = Path(__file__).parents[1] / "support" / "run_sklearn_suite.py"
    command = [sys.executable, script, "quickwood", "-q", "--tb=short"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    assert int(re.findall(r"(\d+) passed", result.stdout)[-1]) > 250
