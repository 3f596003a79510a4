"""Time per unit of work, on one thread: per row and drawn feature, and per step down a tree."""

import numpy as np

import quickwood
from harness import report
from harness.run import Run
from harness.timing import best_seconds
from harness.workloads import STANDARD, Data, Workload

SAMPLED_ROWS = 500


def measure(workload: Workload, data: Data, budget: float) -> tuple[float, float]:
    forest = getattr(quickwood, workload.estimator)(**workload.params, n_jobs=1, random_state=0)
    fit = best_seconds(lambda: forest.fit(data.X_train, data.y_train), budget)
    predict = best_seconds(lambda: forest.predict(data.X_test), budget)
    trees = [member.tree_ for member in forest]
    searched = sum(tree.n_node_samples[tree.children_left >= 0].sum() for tree in trees)
    paths, _ = forest.decision_path(data.X_test[:SAMPLED_ROWS])
    steps = (np.diff(paths.indptr).mean() - len(trees)) * len(data.X_test)
    return fit / (searched * workload.params["max_features"]), predict / steps


def main(run: Run) -> None:
    report.print_row("workload", "", "fit (ns)", "predict (ns)")
    for workload, data in run.select(STANDARD.values()):
        cells = (f"{1e9 * seconds:.2f}" for seconds in measure(workload, data, run.budget))
        report.print_row(workload.name, "", *cells)
