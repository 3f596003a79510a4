"""quickwood on two threads, and on any other count chosen, against itself on one."""

from harness import report
from harness.libraries import Quickwood
from harness.run import Run
from harness.workloads import STANDARD


def main(run: Run) -> None:
    ratios = {threads: report.Ratios() for threads in sorted({2, *run.threads} - {1})}
    report.print_header()
    for workload, data in run.select(STANDARD.values()):
        alone = Quickwood(workload, data, 1).measure(run.budget)
        report.print_result(workload.name, "1 thread", alone)
        for threads, table in ratios.items():
            result = Quickwood(workload, data, threads).measure(run.budget)
            report.print_result("", f"{threads} threads", result)
            table.add_results(workload.name, result, {"": alone})
    for threads, table in ratios.items():
        table.print(f"Times faster on {threads} threads than on one")
