"""SHAP values, partial dependence and importances, against the libraries that have them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.inspection import partial_dependence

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
INTERACTIONS = [
    renamed("interactions", "california", n_estimators=20),
    renamed("interactions", "magic", n_estimators=20),
    renamed("interactions", "letter", n_estimators=5),
]
DEPENDENCE = [
    renamed("dependence", name, n_estimators=20) for name in ("california", "magic", "letter")
]
IMPORTANCE = [renamed("importance", name) for name in ("california", "magic", "letter", "leukemia")]


def fit(workload: Workload, data: Data, threads: int) -> Any:
    library = Quickwood(workload, data, threads)
    library.fit()
    return library.model


def shap_explainer(forest: Any, threads: int, pairs: bool) -> Explainer:
    """It has one thread, whatever is asked."""
    import shap

    explainer = shap.TreeExplainer(forest.to_sklearn(), feature_perturbation="tree_path_dependent")
    if pairs:
        return explainer.shap_interaction_values
    return partial(explainer.shap_values, check_additivity=False)


def xgboost_explainer(forest: Any, threads: int, pairs: bool) -> Explainer:
    import xgboost

    booster = xgboost_twin.booster(forest.to_sklearn(), threads)

    def explain(X: np.ndarray) -> np.ndarray:
        asked = {"pred_interactions" if pairs else "pred_contribs": True}
        values = booster.predict(xgboost.DMatrix(X), strict_shape=True, **asked)
        return np.moveaxis(values[..., :-1, :-1] if pairs else values[..., :-1], 1, -1)

    return explain


def explain_with(forest: Any, pairs: bool, X: np.ndarray) -> np.ndarray:
    result = quickwood.shap_values(forest, X, interactions=pairs)
    return result.interaction_values if pairs else result.values


def time_shap(run: Run, threads: int, ratios: report.Ratios, pairs: bool = False) -> None:
    def first_row(explain: Explainer) -> np.ndarray:
        """With a last axis of channels, even if there is one."""
        values = explain(X[:1])
        return values.reshape(*values.shape[: 2 + pairs], -1)

    peers = {"xgboost": xgboost_explainer, "shap": shap_explainer} if run.peers else {}
    report.print_row("workload", "library", "ms a row", "one row (ms)", "differs by")
    for workload, data in run.select(INTERACTIONS if pairs else SHAP):
        forest, X = fit(workload, data, threads), data.X_test
        explainers = {"quickwood": partial(explain_with, forest, pairs)}
        expected = first_row(explainers["quickwood"])
        explainers |= {
            name: make(forest, threads, pairs) for name, make in peers.items() if find_spec(name)
        }
        batch, single = {}, {}
        for name, explain in explainers.items():
            found = first_row(explain)
            gap = np.abs(found - expected[..., -found.shape[-1] :]).max()
            rows = X[: ROWS if name == "quickwood" else PEER_ROWS * threads]
            batch[name] = best_seconds(partial(explain, rows), run.budget) / len(rows)
            single[name] = best_seconds(partial(explain, X[:1]), run.budget / 2)
            cells = (f"{1e3 * batch[name]:.3f}", f"{1e3 * single[name]:.1f}", f"{gap:.0e}")
            report.print_row(workload.name if name == "quickwood" else "", name, *cells)
        ratios.add(workload.name, "many rows", batch.pop("quickwood"), batch)
        ratios.add(workload.name, "one row", single.pop("quickwood"), single)


def time_dependence(run: Run, threads: int, ratios: report.Ratios) -> None:
    """50 points, over the training rows. scikit-learn has its own copy of the trees."""
    report.print_row("workload", "features", "quickwood (s)", "sklearn (s)", "differs by")
    for workload, data in run.select(DEPENDENCE):
        forest, X = fit(workload, data, threads), data.X_train
        twin, ranked = forest.to_sklearn(), np.argsort(-forest.feature_importances_).tolist()
        cases = {
            "strongest": (ranked[:1], [50], "average"),
            "weakest": (ranked[-1:], [50], "average"),
            "pair": (ranked[:2], [10, 5], "average"),
            "each row": (ranked[:1], [50], "both"),
        }
        for name, (features, sizes, kind) in cases.items():
            grids = [
                np.linspace(*np.quantile(X[:, at], [0.05, 0.95]), size)
                for at, size in zip(features, sizes, strict=True)
            ]
            grid = grids if len(grids) > 1 else grids[0]
            ours = partial(quickwood.partial_dependence, forest, X, features, grid, kind == "both")
            seconds, cells = best_seconds(ours, run.budget), []
            if run.peers:
                values = dict(zip(features, grids, strict=True))
                theirs = partial(
                    partial_dependence,
                    twin,
                    X,
                    features,
                    custom_values=values,
                    method="brute",
                    kind=kind,
                )
                expected = theirs().average[-1]
                gap = np.abs(ours().average.reshape(*expected.shape, -1)[..., -1] - expected).max()
                peer = best_seconds(theirs, run.budget)
                cells = [f"{peer:.3f}", f"{gap:.0e}"]
                ratios.add(workload.name, name, seconds, {"sklearn": peer})
            report.print_row(workload.name, name, f"{seconds:.4f}", *cells)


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
        for time in (time_shap, partial(time_shap, pairs=True), time_dependence, time_importance):
            print(f"\nThreads: {threads}")
            time(run, threads, ratios := report.Ratios())
            ratios.print("Times faster than the fastest peer")
