"""Fully grown random forests on twelve tables, against the peers."""

from harness.run import Run
from harness.workloads import STANDARD


def main(run: Run) -> None:
    run.compare(list(STANDARD.values()))
