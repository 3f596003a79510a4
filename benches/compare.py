"""Times quickwood beside whichever other forests are installed.

Every library gets the same data, parameters and threads, and is timed from the Python call.
The score is test accuracy, or R2 for regression.
"""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
from contextlib import nullcontext
from pathlib import Path

import joblib

import suites
from harness import commits
from harness.run import PEERS, Run

SUITES = {
    module.name: importlib.import_module(f"suites.{module.name}")
    for module in pkgutil.iter_modules(suites.__path__)
}
# Snap ML's binned mode takes minutes for one fit on many classes or columns.
USUAL = [peer for peer in PEERS if peer != "snapml-binned"]


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:10}{suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, default=["standard"], help="default: standard")
    add("--workload", nargs="+", default=["*"], help="names or patterns, such as 'nan/*'")
    add("--peer", nargs="*", choices=PEERS, default=USUAL, help="default: all but snapml-binned")
    add("--against", metavar="COMMIT", help="also time this git revision, which is built once")
    add("--threads", nargs="+", type=int, help="default: one, then all")
    add("--simd", choices=["avx512", "avx2", "sse4.2", "portable"], help="force a SIMD level")
    add("--tree-share", type=float, default=1.0, help="grow this share of the trees, to screen")
    add("--budget", type=float, default=1.0, help="seconds for which a quick call is repeated")
    add("--chart", type=Path, help="draw the ratios at the first thread count into this file")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.simd:
        os.environ["QUICKWOOD_SIMD"] = arguments.simd
    import quickwood
    from quickwood import core

    if core.BUILD_PROFILE != "release":
        sys.exit("quickwood is a debug build, whose times mean nothing: run `make build`.")
    versions = {peer: PEERS[peer].version() for peer in arguments.peer}
    cores = joblib.cpu_count()
    print(f"quickwood {quickwood.__version__}, SIMD level {core.simd_level()}")
    print(f"{platform.machine()}, {cores} cores, Python {platform.python_version()}")
    print(", ".join(f"{peer} {version or 'not installed'}" for peer, version in versions.items()))
    with commits.against(arguments.against) if arguments.against else nullcontext() as pair:
        run = Run(
            patterns=arguments.workload,
            peers=[peer for peer, version in versions.items() if version],
            threads=arguments.threads or sorted({1, cores}),
            tree_share=arguments.tree_share,
            budget=arguments.budget,
            chart=arguments.chart,
            against=pair,
        )
        for name in arguments.suite:
            print(f"\n== {name}: {SUITES[name].__doc__}")
            SUITES[name].main(run)


if __name__ == "__main__":
    main()
