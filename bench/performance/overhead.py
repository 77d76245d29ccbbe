"""Microseconds that the Python SDK adds to a step, in `policy.act` and in recording."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

import daggerfleet as df
from daggerfleet._local.server import LocalServer
from daggerfleet.policy import open_session
from harness.waiting import wait_until

STEP_COUNT, ROUND_COUNT = 5000, 9


class StepCost(NamedTuple):
    """Microseconds per step."""

    wall: float  # In the caller's loop.
    cpu: float  # On all threads of the process, including the final flush.


def measure_step_cost(step: Callable[[], object], flush: Callable[[], object]) -> StepCost:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    for _ in range(STEP_COUNT):
        step()
    wall_seconds = time.perf_counter() - wall_start
    flush()
    cpu_seconds = time.process_time() - cpu_start
    return StepCost(wall_seconds / STEP_COUNT * 1e6, cpu_seconds / STEP_COUNT * 1e6)


def measure_overhead(client: df.Client, input_width: int, output_width: int) -> dict[str, float]:
    observations = np.random.default_rng(0).normal(size=(100, input_width))
    spaces = Box(-np.inf, np.inf, (input_width,), np.float64), Box(-1, 1, (output_width,))
    run = client.create_run(f"{input_width}", *spaces)
    run.add(observations, np.tanh(observations[:, :output_width]))
    wait_until(lambda: run.status().versions)
    run.pause()  # The learner would compete for the cores.
    policy, observation, label = run.policy(), observations[0], np.zeros(output_width, np.float32)
    session = open_session(policy.onnx, optimize=True)
    output_names, inputs = ["action", "doubt"], {"observation": observation[None]}
    with run.recorder() as recorder:

        def record_step() -> None:
            action, _ = recorder.act(observation)
            recorder.step(observation, action=action, label=label, reward=1.0)

        steps: list[Callable[[], object]] = [
            lambda: session.run(output_names, inputs),
            lambda: policy.act(observation),
            record_step,
        ]
        rounds = [
            [measure_step_cost(step, recorder.flush) for step in steps] for _ in range(ROUND_COUNT)
        ]
    samples = {
        "onnxruntime": [runtime.wall for runtime, _, _ in rounds],
        "act_overhead": [act.wall - runtime.wall for runtime, act, _ in rounds],
        "recording_overhead": [record.wall - act.wall for _, act, record in rounds],
        "recording_cpu_overhead": [record.cpu - act.cpu for _, act, record in rounds],
    }
    return {name: round(statistics.median(values), 2) for name, values in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser("./run bench overhead", description=__doc__)
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    with closing(LocalServer(None)) as server, server.connect() as client:
        report = {f"{n} to {m}": measure_overhead(client, n, m) for n, m in ((17, 6), (348, 17))}
    print(json.dumps(report, indent=None if flags.json else 2))


if __name__ == "__main__":
    main()
