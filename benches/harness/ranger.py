"""R's ranger, run by `Rscript` and timed inside R, so moving the data there costs it nothing."""

import shutil
import subprocess
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from harness.libraries import Library, Result

SCRIPT = """
library(ranger)
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
table <- function(name) {{
  x <- matrix(numbers(name), ncol = {columns}, byrow = TRUE)
  colnames(x) <- paste0("x", seq_len({columns}))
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
x <- table("X_train"); new <- table("X_test"); y <- numbers("y_train")
weights <- if (file.exists("sample_weight")) numbers("sample_weight")
fit <- best(function() ranger(
  x = x, y = y, case.weights = weights, min.node.size = 1, verbose = FALSE,
  seed = 1, num.threads = {threads}, {arguments}))
use <- best(function() predict(fit$value, new, num.threads = {threads}, verbose = FALSE))
writeBin(as.double(use$value$predictions), "predicted")
leaves <- sum(sapply(fit$value$forest$child.nodeIDs, function(tree) sum(tree[[1]] == 0)))
cat(fit$seconds, use$seconds, leaves)
"""


class Ranger(Library):
    """It reads sparse input too, but far slower than scikit-learn, so that is left out."""

    offers: ClassVar = {"weights", "bootstrap", "max_depth", "random splits"}

    @classmethod
    def version(cls) -> str | None:
        if not shutil.which("Rscript"):
            return None
        command = ["Rscript", "-e", "cat(format(packageVersion('ranger')))"]
        return subprocess.run(command, capture_output=True, text=True).stdout or None

    def latencies(self, inputs: list[list[Any]], budget: float) -> list[float]:
        """Each size has its own fit, and the best time on one batch, which can only flatter it."""
        times = []
        for rows, *_ in inputs:
            self.data = replace(self.data, X_test=rows, y_test=np.zeros(len(rows)))
            with warnings.catch_warnings(action="ignore"):
                times.append(self.measure(budget).predict)
        return times

    def measure(self, budget: float, options: dict[str, str] | None = None) -> Result:
        """`options` are more arguments of the fit, in R."""
        columns = self.data.X_train.shape[1]
        arguments = {
            "num.trees": self.params["n_estimators"],
            "mtry": self.params["max_features"],
            "max.depth": self.params.get("max_depth", 0),
            "classification": str(self.workload.classification).upper(),
            "oob.error": "FALSE",
            **(options or {}),
        }
        if self.workload.random_splits:
            arguments["splitrule"] = '"extratrees"'
        if not self.params.get("bootstrap", not self.workload.random_splits):
            arguments |= {"replace": "FALSE", "sample.fraction": 1}
        script = SCRIPT.format(
            columns=columns,
            budget=budget,
            threads=self.threads,
            arguments=", ".join(f"{name} = {value}" for name, value in arguments.items()),
        )
        with tempfile.TemporaryDirectory() as directory:
            folder = Path(directory)
            for name, array in vars(self.data).items():
                if array is not None:
                    array.astype(float).tofile(folder / name)
            (folder / "run.R").write_text(script)
            output = subprocess.check_output(["Rscript", "run.R"], cwd=folder, text=True)
            predicted = np.fromfile(folder / "predicted")
        fit, predict, leaves = map(float, output.split())
        return Result(fit, predict, self.score(predicted), int(leaves))
