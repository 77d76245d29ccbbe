"""Statistics of chunks, against NumPy's of the whole column."""

import numpy as np
import pytest

from daggerfleet._formats.statistics import RunningStatistics


@pytest.mark.parametrize(("row_count", "quantile_error"), [(1000, 1e-9), (1_500_000, 0.01)])
def test_statistics_match_those_of_all_rows(row_count, quantile_error):
    rows = np.sort(np.random.default_rng(0).uniform(1e4, 1e4 + 2, (row_count, 2)), axis=0)
    statistics = RunningStatistics()
    for chunk in np.array_split(rows, 7):
        statistics.add_rows(chunk)
    summary = statistics.summarize()
    for name in "min", "max", "mean", "std":
        np.testing.assert_allclose(summary[name], getattr(rows, name)(0), rtol=1e-9)
    np.testing.assert_allclose(summary["q10"], np.quantile(rows, 0.1, axis=0), 0, quantile_error)
