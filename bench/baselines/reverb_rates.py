"""Reverb's rows per second, in memory, with one client.

Usage, in a new network namespace: reverb_rates.py insert|sample
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
from typing import Any

import numpy as np

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
import reverb
import tensorflow as tf

DURATION_SECONDS = 3
TABLE = "rows"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
RANDOM = np.random.default_rng(0)
# Keeps each server's stdin open. A server exits when its stdin closes.
server_processes: list[Any] = []


def enable_loopback_interface() -> None:
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))


def run_server() -> None:
    selectors = reverb.selectors.Uniform(), reverb.selectors.Fifo()
    table = reverb.Table(TABLE, *selectors, 1_000_000, reverb.rate_limiters.MinSize(1))
    server = reverb.Server([table])
    print(server.port, flush=True)
    sys.stdin.read()
    os._exit(0)


def start_server_process() -> str:
    """Returns its address. A sampler in the server's own process would bypass the network."""
    command = [sys.executable, __file__, "serve"]
    server_processes.append(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    return f"localhost:{int(server_processes[-1].stdout.readline())}"


def measure_insert_rate(address: str, steps: Any, steps_per_item: int) -> float:
    """Returns steps per second."""
    count, start_time = 0, time.perf_counter()
    with reverb.Client(address).trajectory_writer(num_keep_alive_refs=steps_per_item) as writer:
        while time.perf_counter() - start_time < DURATION_SECONDS and count < 200 * len(steps):
            for step in steps:
                writer.append(step)
                count += 1
                if count % steps_per_item == 0:
                    writer.create_item(TABLE, 1.0, writer.history[-steps_per_item:])
        writer.flush()
    return count / (time.perf_counter() - start_time)


def measure_sample_rate(steps: Any) -> float:
    """Returns rows per second, with the faster of one and two sampler workers."""
    address = start_server_process()
    measure_insert_rate(address, steps, 1)
    rates = []
    for worker_count in (1, 2):
        dataset = reverb.TrajectoryDataset(
            address,
            TABLE,
            shapes=tf.TensorShape([1, *steps[0].shape]),
            dtypes=tf.as_dtype(steps[0].dtype),
            max_in_flight_samples_per_worker=1024,
            num_workers_per_iterator=worker_count,
        )
        batches, count = dataset.batch(256).as_numpy_iterator(), 0
        next(batches)
        start_time = time.perf_counter()
        while time.perf_counter() - start_time < DURATION_SECONDS:
            count += len(next(batches).data)
        rates.append(count / (time.perf_counter() - start_time))
        del batches
    return max(rates)


enable_loopback_interface()
blocks = RANDOM.standard_normal((64, 256, 23), np.float32)
if sys.argv[1] == "serve":
    run_server()
elif sys.argv[1] == "insert":
    step_rate = max(
        measure_insert_rate(start_server_process(), list(blocks.reshape(-1, 23)), steps_per_item)
        for steps_per_item in (1, 256)
    )
    block_rate = measure_insert_rate(start_server_process(), list(blocks), 1)
    print(json.dumps({"steps": step_rate, "blocks": 256 * block_rate}))
else:
    frames = RANDOM.integers(256, size=(64, 84, 84, 3), dtype=np.uint8)
    inputs: dict[str, Any] = {"vectors": blocks[0], "frames": frames}
    print(json.dumps({kind: measure_sample_rate(list(rows)) for kind, rows in inputs.items()}))
