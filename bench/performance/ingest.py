"""Acked rows per second. An acked row has been synced to disk.

One Python client is compared with in-memory Reverb, and 16 C++ streams with synced RocksDB writes
of the same size. Nothing trains during the measurement.
"""

import sys
import time
from typing import Any

import numpy as np
from PIL import Image

from common.programs import run_json_command, run_reverb_baseline
from common.reporting import run_benchmark
from common.workloads import FRAME_SPACES, VECTOR_SPACES, make_vector_rows, start_temporary_server
from harness.datasets import DRIVING_DIRECTORY, load_steering_frames

DURATION_SECONDS = 3


def measure_python_rate(kind: str) -> float:
    """`kind` is "steps" to record one row per call, or "blocks" to record 256."""
    observations, labels = make_vector_rows(64 * 256)
    steps = list(zip(observations, labels, strict=True))
    blocks = list(zip(np.split(observations, 64), np.split(labels, 64), strict=True))
    with start_temporary_server() as (server, client):
        run = client.create_run("ingest", *VECTOR_SPACES, learner="external")
        with run.recorder(outbox=server.data_directory.with_name("outbox")) as recorder:
            start_time = time.perf_counter()
            while time.perf_counter() - start_time < DURATION_SECONDS:
                if kind == "steps":
                    for observation, label in steps:
                        recorder.step(observation, label=label)
                else:
                    for block in blocks:
                        recorder.add(*block)
            recorder.flush()
            return run.status().labels / (time.perf_counter() - start_time)


def measure_cpp_rate(spaces: Any, observations: Any, batch_rows: int) -> dict[str, float]:
    with start_temporary_server() as (server, client):
        client.create_run("ingest", *spaces, learner="external")
        rows_path = server.data_directory.with_name("rows")
        rows_path.write_bytes(observations.tobytes())
        arguments: tuple[object, ...]
        arguments = server.address, "ingest", rows_path, batch_rows, DURATION_SECONDS
        result = run_json_command("bench-native", "ingest", *arguments)
        server.kill()
        arguments = rows_path.with_name("db"), rows_path, result["batch_bytes"], DURATION_SECONDS
        baseline = run_json_command("bench-native", "rocks", *arguments)
    rate, baseline_rate = result["rows_per_second"], batch_rows * baseline["batches_per_second"]
    return {"rows_per_second": rate, "rocksdb": baseline_rate, "ratio": rate / baseline_rate}


def measure_ingest_rates() -> dict[str, dict[str, float]]:
    results = {}
    for kind, reverb_rate in run_reverb_baseline("insert").items():
        rate = measure_python_rate(kind)
        results[f"python_{kind}"] = {
            "rows_per_second": rate,
            "reverb": reverb_rate,
            "ratio": rate / reverb_rate,
        }
    results["cpp_blocks"] = measure_cpp_rate(VECTOR_SPACES, make_vector_rows(64 * 256)[0], 256)
    if DRIVING_DIRECTORY.is_dir():
        images = (Image.fromarray(frame) for frame in load_steering_frames(512)[0])
        frames = np.stack([np.asarray(image.resize((84, 84))) for image in images])
        results["cpp_frames"] = measure_cpp_rate(FRAME_SPACES, frames, 32)
    else:
        print(f"Skipping cpp_frames: {DRIVING_DIRECTORY} does not exist", file=sys.stderr)
    return results


run_benchmark("ingest", __doc__, measure_ingest_rates)
