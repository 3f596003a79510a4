"""Wall-clock time of one call."""

import time
from collections.abc import Callable

MOST_REPEATS = 200


def best_seconds(call: Callable[[], object], budget: float) -> float:
    """The shortest run of `call`, repeated until `budget` seconds are spent."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < MOST_REPEATS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
