"""Independently sampled rows per second delivered to a Python learner, against Reverb."""

import time
from typing import Any

import numpy as np

from common.programs import run_reverb_baseline
from common.reporting import run_benchmark
from common.workloads import (
    FRAME_SPACES,
    RANDOM,
    VECTOR_SPACES,
    make_vector_rows,
    start_temporary_server,
)

DURATION_SECONDS = 3


def measure_sample_rate(spaces: Any, observations: Any, labels: Any) -> float:
    with start_temporary_server() as (_, client):
        run = client.create_run("sample", *spaces, learner="external")
        run.add(observations, labels)
        batches, row_count = iter(run.samples(256)), 0
        next(batches)
        start_time = time.perf_counter()
        while time.perf_counter() - start_time < DURATION_SECONDS:
            row_count += len(next(batches)["label"])
        return row_count / (time.perf_counter() - start_time)


def compare_sample_rates() -> dict[str, dict[str, float]]:
    frames = RANDOM.integers(256, size=(10_000, 84, 84, 3), dtype=np.uint8)
    rates = {
        "vectors": measure_sample_rate(VECTOR_SPACES, *make_vector_rows(1_000_000)),
        "frames": measure_sample_rate(FRAME_SPACES, frames, np.zeros((len(frames), 2))),
    }
    return {
        kind: {"rows_per_second": rates[kind], "reverb": baseline, "ratio": rates[kind] / baseline}
        for kind, baseline in run_reverb_baseline("sample").items()
    }


run_benchmark("sample", __doc__, compare_sample_rates)
