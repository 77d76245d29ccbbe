"""Wall-clock timers."""

import statistics
import time
from collections.abc import Callable


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_median_microseconds(function: Callable[[], object]) -> float:
    """After one warm-up call, times at least 20 calls that take at least 0.4 s in total."""
    function()
    durations: list[float] = []
    total_seconds = 0.0
    while len(durations) < 20 or total_seconds < 0.4:
        durations.append(measure_seconds(function))
        total_seconds += durations[-1]
    return 1e6 * statistics.median(durations)
