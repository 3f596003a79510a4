"""R's ranger."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from harness import rscript
from harness.libraries import Library, Result

SCRIPT = """
library(ranger)
fit <- best(function() ranger(
  x = X_train, y = y_train, case.weights = sample_weight, min.node.size = 1, verbose = FALSE,
  seed = 1, num.threads = {threads}, {arguments}))
use <- best(function() predict(fit$value, X_test, num.threads = {threads}, verbose = FALSE))
leaves <- sum(sapply(fit$value$forest$child.nodeIDs, function(tree) sum(tree[[1]] == 0)))
result <- c(fit$seconds, use$seconds, leaves, as.double(use$value$predictions))
"""


class Ranger(Library):
    """It reads sparse input too, but far slower than scikit-learn, so that is left out."""

    offers: ClassVar = {"weights", "bootstrap", "max_depth", "random splits"}

    @classmethod
    def version(cls) -> str | None:
        return rscript.version("ranger")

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
            threads=self.threads,
            arguments=", ".join(f"{name} = {value}" for name, value in arguments.items()),
        )
        fit, predict, leaves, *predicted = rscript.run(script, vars(self.data), budget)
        return Result(fit, predict, self.score(np.array(predicted)), int(leaves))
