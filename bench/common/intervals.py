"""Formatting estimates with their 95% confidence intervals."""

import math
import statistics
from collections.abc import Sequence

from scipy import stats

_Z_SCORE = 1.96


def format_mean(values: Sequence[float]) -> str:
    """Uses Student's t interval."""
    count = len(values)
    if count == 1:
        return f"{values[0]:.4g}"
    margin = stats.t.ppf(0.975, count - 1) * statistics.stdev(values) / math.sqrt(count)
    return f"{statistics.mean(values):.4g} ± {margin:.2g}"


def format_proportion(count: int, total: int) -> str:
    """Uses Wilson's interval."""
    z, fraction = _Z_SCORE, count / total
    denominator = 1 + z * z / total
    center = (fraction + z * z / (2 * total)) / denominator
    margin = z * math.sqrt(fraction * (1 - fraction) / total + (z / (2 * total)) ** 2) / denominator
    interval = f"95% interval {center - margin:.1%} to {center + margin:.1%}"
    return f"{count}/{total} = {fraction:.1%} ({interval})"


def format_rate_per_km(event_count: float, meters: float) -> str:
    """Treats `event_count` as a Poisson count, and uses the square-root approximation."""
    min_count = max(math.sqrt(event_count) - _Z_SCORE / 2, 0) ** 2
    max_count = (math.sqrt(event_count + 1) + _Z_SCORE / 2) ** 2
    rate, low, high = (1000 * count / meters for count in (event_count, min_count, max_count))
    sample = f"{event_count:.0f} events in {meters / 1000:.0f} km"
    return f"{rate:.3g} (95% interval {low:.3g} to {high:.3g}; {sample})"
