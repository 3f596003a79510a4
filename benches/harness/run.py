"""What the command line selected, and the comparison that most suites consist of."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from harness import chart, libraries, report
from harness.commits import Pair
from harness.libraries import Library, Quickwood, Result, UnsupportedError
from harness.ranger import Ranger
from harness.workloads import Data, Workload
from real_data import MissingDataError

PEERS: dict[str, type[Library]] = {
    "sklearn": libraries.ScikitLearn,
    "sklearnex": libraries.Sklearnex,
    "snapml": libraries.SnapML,
    "snapml-binned": libraries.SnapMLBinned,
    "ydf": libraries.Ydf,
    "ydf-binned": libraries.YdfBinned,
    "pyfru": libraries.Pyfru,
    "ranger": Ranger,
    "onnxruntime": libraries.OnnxRuntime,
}


@dataclass(frozen=True)
class Run:
    patterns: list[str]
    peers: list[str]
    threads: list[int]
    tree_share: float
    budget: float
    chart: Path | None = None
    against: Pair | None = None

    def choose(self, workloads: Iterable[Workload]) -> Iterator[Workload]:
        """The chosen workloads, with the chosen share of their trees."""
        for workload in workloads:
            if not any(fnmatch(workload.name, pattern) for pattern in self.patterns):
                continue
            if not workload.single_tree:
                trees = max(1, round(workload.params["n_estimators"] * self.tree_share))
                workload = replace(workload, params={**workload.params, "n_estimators": trees})
            yield workload

    def select(self, workloads: Iterable[Workload]) -> Iterator[tuple[Workload, Data]]:
        """The chosen workloads whose data is at hand, each with that data."""
        for workload in self.choose(workloads):
            try:
                data = workload.load()
            except MissingDataError as error:
                print(f"{workload.name:24}skipped: {error}")
            else:
                yield workload, data

    def compare(
        self, workloads: list[Workload], peers: dict[str, type[Library]] | None = None
    ) -> None:
        """Times quickwood and `peers`, by default the chosen ones, at each thread count."""
        peers = {peer: PEERS[peer] for peer in self.peers} if peers is None else peers
        for threads in self.threads:
            print(f"\nThreads: {threads}")
            report.print_header()
            ratios, gains = report.Ratios(), report.Ratios()
            for workload, data in self.select(workloads):
                ours = self._measure_ours(workload, data, threads, gains)
                results = {}
                for peer, library in peers.items():
                    try:
                        results[peer] = library(workload, data, threads).measure(self.budget)
                    except UnsupportedError as reason:
                        report.print_row("", peer, f"  ({reason})")
                    except ImportError as error:
                        report.print_row("", peer, f"  (broken installation: {error})")
                    else:
                        report.print_result("", peer, results[peer])
                ratios.add_results(workload.name, ours, results)
            ratios.print("Times faster than the fastest peer")
            if self.against:
                gains.print(f"Times faster than {self.against.name}")
            if self.chart and threads == self.threads[0]:
                title = f"Times faster than the fastest other forest, on {threads} thread"
                chart.draw(ratios, title + "s" * (threads > 1), self.chart)

    def _measure_ours(
        self, workload: Workload, data: Data, threads: int, gains: report.Ratios
    ) -> Result:
        """Times and prints the checkout, and any earlier commit, whose ratios join `gains`."""
        if self.against:
            try:
                ours, earlier = self.against.measure(workload, data, threads, self.budget)
            except UnsupportedError as reason:
                # If it was the checkout that failed, it fails again below, with a traceback.
                report.print_row(workload.name, self.against.name, f"  ({reason})")
            else:
                report.print_result(workload.name, "quickwood", ours)
                report.print_result("", self.against.name, earlier)
                gains.add_results(workload.name, ours, {"": earlier})
                return ours
        ours = Quickwood(workload, data, threads).measure(self.budget)
        report.print_result(workload.name, "quickwood", ours)
        return ours
