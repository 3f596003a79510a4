"""Wall-clock time of one call."""

import time
from collections.abc import Callable, Sequence
from itertools import cycle
from statistics import median
from typing import Any

MOST_REPEATS = 200


def best_seconds(call: Callable[[], object], budget: float) -> float:
    """The shortest run of `call`, repeated until `budget` seconds are spent."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < MOST_REPEATS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def median_seconds(call: Callable[[Any], object], inputs: Sequence[Any], budget: float) -> float:
    """The usual time of `call`, on one of `inputs` after another until `budget` is spent."""
    call(inputs[-1])
    times, deadline = [], time.perf_counter() + budget
    for item in cycle(inputs):
        start = time.perf_counter()
        call(item)
        end = time.perf_counter()
        times.append(end - start)
        if end > deadline and len(times) >= 3:
            break
    return median(times)
