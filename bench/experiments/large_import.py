"""Imports incompressible frames while a robot records into another run, then forks the import.

The trial fails if the server exceeds its documented memory, if the robot's p99 ack latency reaches
100 ms, if the fork takes a second or 1 MB, or if it is incomplete once its source is deleted.
"""

import argparse
import json
import multiprocessing
import re
import sys
import time
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

import daggerfleet as df
from common.workloads import VECTOR_SPACES, make_vector_rows, start_temporary_server
from harness.noise_images import IMAGE_SHAPE, count_directory_bytes, create_image_run
from harness.server import Server

MEGABYTE = 10**6
DOCUMENTED_MEGABYTES = 1400  # docs/operations.md, for --memory 512MB.
STEPS_PER_SECOND, STEPS_PER_EPISODE = 30, 500
MAX_P99_MILLISECONDS = 100


def make_frames(byte_count: int) -> NDArray[np.uint8]:
    """Returns different frames that overlap in memory, so that they need almost none."""
    frame = np.empty(IMAGE_SHAPE, np.uint8)
    frame_count = byte_count // frame.nbytes
    noise = np.random.default_rng(0).integers(0, 256, frame.nbytes + frame_count, np.uint8)
    return as_strided(noise, (frame_count, *IMAGE_SHAPE), (1, *frame.strides), writeable=False)


def record_steps(address: str, started: Event, stop: Event, results: Queue[list[float]]) -> None:
    """Waits for the ack of each step, and puts the latencies in `results`, in milliseconds."""
    observations, labels = make_vector_rows(1)
    latencies = []
    with df.connect(address) as client, client.run("robot").recorder() as recorder:
        started.set()
        while not stop.is_set():
            start_time = time.monotonic()
            recorder.step(observations[0], action=labels[0])
            recorder.flush()
            elapsed_seconds = time.monotonic() - start_time
            latencies.append(1000 * elapsed_seconds)
            time.sleep(max(1 / STEPS_PER_SECOND - elapsed_seconds, 0))
    results.put(latencies)


def read_peak_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / MEGABYTE


def measure_import(server: Server, client: df.Client, frames: NDArray[np.uint8]) -> dict[str, Any]:
    client.create_run("robot", *VECTOR_SPACES, method="hg")
    run = create_image_run(client, "import")
    context = multiprocessing.get_context("spawn")
    started, stop, results = context.Event(), context.Event(), context.Queue()
    robot = context.Process(
        target=record_steps, args=(server.address, started, stop, results), daemon=True
    )
    robot.start()
    assert started.wait(60), "the recorder did not start"
    start_time = time.monotonic()
    episodes = np.arange(len(frames)) // STEPS_PER_EPISODE
    run.add(frames, np.zeros((len(frames), 1)), episodes=episodes)
    import_seconds = time.monotonic() - start_time
    stop.set()
    latencies = results.get(timeout=60)
    return {
        "labels": run.status().labels,
        "import_seconds": import_seconds,
        "peak_server_megabytes": read_peak_megabytes(server),
        "ack_count": len(latencies),
        "median_ack_milliseconds": np.median(latencies),
        "p99_ack_milliseconds": np.percentile(latencies, 99),
        "max_ack_milliseconds": max(latencies),
    }


def measure_fork(server: Server, client: df.Client, frames: NDArray[np.uint8]) -> dict[str, Any]:
    original_bytes = count_directory_bytes(server.data_directory)
    start_time = time.monotonic()
    fork = client.fork_run("import", "fork")
    fork_seconds = time.monotonic() - start_time
    fork_bytes = count_directory_bytes(server.data_directory) - original_bytes
    client.run("import").delete()
    server.restart()
    episodes = fork.list_episodes()[::-1]
    is_whole = sum(episode.labels for episode in episodes) == len(frames)
    for index in np.linspace(0, len(episodes) - 1, 10, dtype=int):
        stored = fork.dataset(["observation"], [episodes[index]])["observation"]
        is_whole &= np.array_equal(stored, frames[index * STEPS_PER_EPISODE :][:STEPS_PER_EPISODE])
    return {"fork_seconds": fork_seconds, "fork_bytes": fork_bytes, "fork_is_whole": is_whole}


def main() -> None:
    parser = argparse.ArgumentParser("./run long large_import", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10)
    frames = make_frames(int(parser.parse_args().gigabytes * 1000 * MEGABYTE))
    with start_temporary_server("--memory=512MB") as (server, client):
        report = measure_import(server, client, frames) | measure_fork(server, client, frames)
    print(json.dumps(report, indent=2))
    has_passed = (
        report["peak_server_megabytes"] < DOCUMENTED_MEGABYTES
        and report["p99_ack_milliseconds"] < MAX_P99_MILLISECONDS
        and report["fork_seconds"] < 1
        and report["fork_bytes"] < MEGABYTE
        and report["fork_is_whole"]
    )
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
