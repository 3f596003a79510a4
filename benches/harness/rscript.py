"""Runs R's packages. They are timed inside R, so moving the data there costs them nothing."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

PRELUDE = """
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
table <- function(name, columns) {{
  x <- matrix(numbers(name), ncol = columns, byrow = TRUE)
  colnames(x) <- paste0("x", seq_len(columns))
  x
}}
best <- function(call) {{
  times <- c()
  while (length(times) == 0 || sum(times) < {budget}) {{
    start <- Sys.time()
    value <- call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }}
  list(seconds = min(times), value = value)
}}
"""


@cache
def version(package: str) -> str | None:
    """None if R or the package is not installed."""
    if not shutil.which("Rscript"):
        return None
    command = ["Rscript", "-e", f"cat(format(packageVersion('{package}')))"]
    return subprocess.run(command, capture_output=True, text=True).stdout or None


def run(script: str, arrays: Mapping[str, np.ndarray | None], budget: float) -> np.ndarray:
    """The numbers in the script's variable `result`.

    Each array is a variable of its name, and `best(call)` gives a call's `seconds` and `value`.
    """
    lines = [PRELUDE.format(budget=budget)]
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        for name, array in arrays.items():
            if array is None:
                lines.append(f"{name} <- NULL")
                continue
            array.astype(float).tofile(folder / name)
            read = f'table("{name}", {array.shape[1]})' if array.ndim > 1 else f'numbers("{name}")'
            lines.append(f"{name} <- {read}")
        lines += [script, 'writeBin(as.double(result), "result")']
        (folder / "run.R").write_text("\n".join(lines))
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return np.fromfile(folder / "result")
