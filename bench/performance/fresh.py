"""Milliseconds from the start of `publish` until each of 100 C++ workers acts on the new version.

The workers share the server's cores. Each has its own connection, and loads the policy itself.
"""

import json
import subprocess
import time

import numpy as np

from common.reporting import run_benchmark
from common.workloads import VECTOR_SPACES, make_vector_rows, start_temporary_server
from harness.waiting import wait_until

WORKER_COUNT, VERSION_COUNT = 100, 21


def measure_propagation_latency() -> dict[str, float]:
    with start_temporary_server() as (server, client):
        source_run = client.create_run("source", *VECTOR_SPACES, labels=1000)
        source_run.add(*make_vector_rows(1000))
        source_run.wait()
        policy = source_run.policy()
        run = client.create_run("fresh", *VECTOR_SPACES, learner="external")
        command = ["bench-native", "follow", server.address, "fresh", WORKER_COUNT, VERSION_COUNT]
        fleet = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
        wait_until(lambda: run.status().workers == WORKER_COUNT)
        publish_times = {}
        for version in range(1, VERSION_COUNT + 1):
            publish_times[str(version)] = time.time()
            run.publish(policy)
            time.sleep(0.5)
        del publish_times["1"]  # The first version also initializes ONNX Runtime.
        action_times_by_worker = json.loads(fleet.communicate()[0])
    latencies_ms = [
        1000 * (action_times[version] - publish_time)
        for action_times in action_times_by_worker
        for version, publish_time in publish_times.items()
    ]
    return dict(zip(("p50", "p99"), np.percentile(latencies_ms, [50, 99]).tolist(), strict=True))


run_benchmark("fresh", __doc__, measure_propagation_latency)
