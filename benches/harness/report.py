"""Prints times as they arrive, then the ratios."""

from collections import defaultdict
from statistics import geometric_mean

from harness.libraries import Result


def print_row(label: str, library: str, *cells: str) -> None:
    print(f"{label:24}{library:15}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def print_header() -> None:
    print_row("workload", "library", "fit (s)", "predict (s)", "score", "leaves")


def print_result(label: str, library: str, result: Result) -> None:
    fit = "-" if result.fit is None else f"{result.fit:.4f}"
    leaves = "-" if result.leaves is None else f"{result.leaves:,}"
    print_row(label, library, fit, f"{result.predict:.5f}", f"{result.score:.4f}", leaves)


class Ratios:
    """How many times faster we are than the fastest rival, by workload and by call."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, tuple[float, str]]] = defaultdict(dict)

    def add(self, label: str, call: str, ours: float, rivals: dict[str, float | None]) -> None:
        timed = [(seconds / ours, name) for name, seconds in rivals.items() if seconds is not None]
        if timed:
            self.rows[label][call] = min(timed)

    def add_results(self, label: str, ours: Result, rivals: dict[str, Result]) -> None:
        for call in ("fit", "predict"):
            seconds = {name: getattr(result, call) for name, result in rivals.items()}
            self.add(label, call, getattr(ours, call), seconds)

    def print(self, title: str) -> None:
        calls = list(dict.fromkeys(call for row in self.rows.values() for call in row))
        if not calls:
            return
        print(f"\n{title}")

        def line(label: str, row: dict[str, tuple[float, str]]) -> None:
            cells = (f"{row[c][0]:8.2f}x {row[c][1]:15}" if c in row else " " * 25 for c in calls)
            print(f"{label:24}{''.join(cells)}".rstrip())

        print(f"{'':24}" + "".join(f"{call:>9}{'':16}" for call in calls).rstrip())
        for label, row in self.rows.items():
            line(label, row)
        ratios = {c: [row[c][0] for row in self.rows.values() if c in row] for c in calls}
        for label, summarise in (("geometric mean", geometric_mean), ("lowest", min)):
            line(label, {call: (summarise(ratios[call]), "") for call in calls})
