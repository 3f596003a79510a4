"""SHAP values against XGBoost and shap, and permutation importance against ranger."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import quickwood
from harness import report, xgboost_twin
from harness.libraries import Quickwood
from harness.ranger import Ranger
from harness.run import Run
from harness.timing import best_seconds
from harness.workloads import STANDARD, Data, Workload

ROWS = 1024
# The peers' time per row hardly falls with more rows, and they would take minutes over ours.
PEER_ROWS = 8

Explainer = Callable[[np.ndarray], np.ndarray]


def renamed(prefix: str, name: str, **params: int) -> Workload:
    workload = STANDARD[name]
    return replace(workload, name=f"{prefix}/{name}", params=workload.params | params)


SHAP = [
    renamed("shap", "california"),
    renamed("shap", "letter", n_estimators=20),
    renamed("shap", "synth100k"),
]
IMPORTANCE = [renamed("importance", name) for name in ("california", "magic", "letter", "leukemia")]


def fit(workload: Workload, data: Data, threads: int) -> Any:
    library = Quickwood(workload, data, threads)
    library.fit()
    return library.model


def shap_explainer(forest: Any, threads: int) -> Explainer:
    """It has one thread, whatever is asked."""
    import shap

    explainer = shap.TreeExplainer(forest.to_sklearn(), feature_perturbation="tree_path_dependent")
    return partial(explainer.shap_values, check_additivity=False)


def xgboost_explainer(forest: Any, threads: int) -> Explainer:
    import xgboost

    booster = xgboost_twin.booster(forest.to_sklearn(), threads)

    def explain(X: np.ndarray) -> np.ndarray:
        values = booster.predict(xgboost.DMatrix(X), pred_contribs=True, strict_shape=True)
        return values[..., :-1].swapaxes(1, 2)

    return explain


def explain_with(forest: Any, X: np.ndarray) -> np.ndarray:
    return quickwood.shap_values(forest, X).values


def time_shap(run: Run, threads: int, ratios: report.Ratios) -> None:
    peers = {"xgboost": xgboost_explainer, "shap": shap_explainer} if run.peers else {}
    report.print_row("workload", "library", "ms a row", "one row (ms)", "differs by")
    for workload, data in run.select(SHAP):
        forest, X = fit(workload, data, threads), data.X_test
        expected = np.atleast_3d(explain_with(forest, X[:1]))
        explainers = {"quickwood": partial(explain_with, forest)}
        explainers |= {
            name: make(forest, threads) for name, make in peers.items() if find_spec(name)
        }
        batch, single = {}, {}
        for name, explain in explainers.items():
            found = np.atleast_3d(explain(X[:1]))
            gap = np.abs(found - expected[..., -found.shape[2] :]).max()
            rows = X[: ROWS if name == "quickwood" else PEER_ROWS * threads]
            batch[name] = best_seconds(partial(explain, rows), run.budget) / len(rows)
            single[name] = best_seconds(partial(explain, X[:1]), run.budget / 2)
            cells = (f"{1e3 * batch[name]:.3f}", f"{1e3 * single[name]:.1f}", f"{gap:.0e}")
            report.print_row(workload.name if name == "quickwood" else "", name, *cells)
        ratios.add(workload.name, "many rows", batch.pop("quickwood"), batch)
        ratios.add(workload.name, "one row", single.pop("quickwood"), single)


def time_importance(run: Run, threads: int, ratios: report.Ratios) -> None:
    """ranger works it out while it fits, so its time is what that adds to a fit with OOB error."""
    report.print_row("workload", "library", "seconds")
    for workload, data in run.select(IMPORTANCE):
        forest = fit(workload, data, threads)
        call = partial(quickwood.oob_importance, forest, data.X_train, data.y_train)
        ours = best_seconds(call, run.budget)
        report.print_row(workload.name, "quickwood", f"{ours:.4f}")
        if "ranger" in run.peers:
            ranger = Ranger(workload, data, threads)
            plain, measured = (
                ranger.measure(run.budget, {"oob.error": "TRUE", "importance": importance}).fit
                for importance in ('"none"', '"permutation"')
            )
            report.print_row("", "ranger", f"{measured - plain:.4f}")
            if measured > plain:
                ratios.add(workload.name, "shuffle", ours, {"ranger": measured - plain})


def main(run: Run) -> None:
    for threads in run.threads:
        for time in (time_shap, time_importance):
            print(f"\nThreads: {threads}")
            time(run, threads, ratios := report.Ratios())
            ratios.print("Times faster than the fastest peer")
