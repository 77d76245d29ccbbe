"""Summary statistics of a column that arrives in chunks."""

import numpy as np

from daggerfleet.spaces import Array

_PERCENTILES = 1, 10, 50, 90, 99
_MAX_SAMPLED_VALUES = 1 << 20
_MIN_SAMPLED_ROWS = 256


class RunningStatistics:
    """Of each element. Above a million values, the quantiles are those of a sample."""

    def __init__(self) -> None:
        self._count = 0
        self._min = self._max = self._mean = self._squared_error = np.zeros(())
        self._samples: list[Array] = []
        self._sample_count = 0
        self._sampling_rate = 1.0
        self._generator = np.random.default_rng(0)

    def add_rows(self, rows: Array) -> None:
        rows = rows.astype(np.float64)
        low, high, mean = rows.min(0), rows.max(0), rows.mean(0)
        self._min = np.minimum(self._min, low) if self._count else low
        self._max = np.maximum(self._max, high) if self._count else high
        # The pairwise update of Chan, Golub and LeVeque (1979), which does not cancel.
        share, shift = len(rows) / (self._count + len(rows)), mean - self._mean
        self._squared_error = (
            self._squared_error + ((rows - mean) ** 2).sum(0) + shift**2 * self._count * share
        )
        self._mean = self._mean + shift * share
        self._count += len(rows)
        self._add_samples(rows)

    def summarize(self) -> dict[str, Array]:
        """Returns `min`, `max`, `mean`, `std`, and the quantiles `q01` to `q99`."""
        deviation = np.sqrt(self._squared_error / self._count)
        quantiles = np.percentile(np.concatenate(self._samples), _PERCENTILES, axis=0)
        return {"min": self._min, "max": self._max, "mean": self._mean, "std": deviation} | {
            f"q{percentile:02}": values
            for percentile, values in zip(_PERCENTILES, quantiles, strict=True)
        }

    def _add_samples(self, rows: Array) -> None:
        """Every row so far has had the same probability of being kept."""
        self._samples.append(rows[self._generator.random(len(rows)) < self._sampling_rate])
        self._sample_count += len(self._samples[-1])
        while self._sample_count > max(_MAX_SAMPLED_VALUES // rows[0].size, _MIN_SAMPLED_ROWS):
            samples = np.concatenate(self._samples)
            self._samples = [samples[self._generator.random(len(samples)) < 0.5]]
            self._sample_count, self._sampling_rate = len(self._samples[0]), self._sampling_rate / 2
