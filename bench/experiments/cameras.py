"""Simulated robots record two VGA cameras and depth into one run, which trains meanwhile.

Each robot is a process that calls `act` and `step` at a fixed rate. Its simulated operator is in
control for the first second of each ten-second episode, and steers toward a ball. The trial fails
if a step is lost, if a robot or its outbox falls behind, or if the policy does not find the ball.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import MutableSequence
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np

import daggerfleet as df
from common.workloads import start_temporary_server
from harness.cameras import PAN_SPACE, SimulatedCameras

EPISODE_SECONDS, TAKEOVER_SECONDS = 10, 1
MAX_BACKLOG_SECONDS = 3
MAX_POLICY_ERROR = 0.2  # A constant action has a mean absolute error of 0.5.


@dataclass(frozen=True)
class RobotReport:
    step_seconds: list[float]
    """The time in `act` and `step`."""
    max_delay_seconds: float
    """The latest start of a step, relative to its schedule."""
    flush_seconds: float
    cpu_seconds: float
    written_bytes: int


def read_written_bytes() -> int:
    """Returns the bytes that this process has written to storage."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counters["write_bytes"])


def read_cpu_seconds(process_id: int) -> float:
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_robot(
    index: int,
    address: str,
    outbox_directory: Path,
    flags: argparse.Namespace,
    start_barrier: Barrier,
    step_counts: MutableSequence[int],
    reports: "Queue[RobotReport]",
) -> None:
    cameras, random = SimulatedCameras(seed=index), np.random.default_rng(index)
    step_seconds, max_delay = [], 0.0
    with (
        df.connect(address) as client,
        client.run("cameras").recorder(worker=f"robot{index}", outbox=outbox_directory) as recorder,
    ):
        start_barrier.wait()
        start_time, start_cpu_seconds = time.monotonic(), time.process_time()
        for step in range(flags.seconds * flags.rate):
            delay = time.monotonic() - (start_time + step / flags.rate)
            max_delay = max(max_delay, delay)
            time.sleep(max(-delay, 0))
            pan = random.uniform(-1, 1)
            observation = cameras.capture_frames(pan)
            episode_step = step % (EPISODE_SECONDS * flags.rate)
            is_last = episode_step + 1 == EPISODE_SECONDS * flags.rate
            step_start_time = time.monotonic()
            action, _ = recorder.act(observation)
            if episode_step < TAKEOVER_SECONDS * flags.rate:
                recorder.step(observation, label=[-pan], truncated=is_last)
            else:
                recorder.step(observation, [0.0] if action is None else action, truncated=is_last)
            step_seconds.append(time.monotonic() - step_start_time)
            step_counts[index] = step + 1
        flush_start_time = time.monotonic()
        recorder.flush()
        flush_seconds = time.monotonic() - flush_start_time
    cpu_seconds = time.process_time() - start_cpu_seconds
    reports.put(
        RobotReport(step_seconds, max_delay, flush_seconds, cpu_seconds, read_written_bytes())
    )


def record(
    run: df.Run, address: str, outbox_directory: Path, flags: argparse.Namespace
) -> tuple[list[RobotReport], list[int]]:
    """Returns the robots' reports, and the number of unstored steps in each second."""
    context = multiprocessing.get_context("spawn")
    start_barrier, reports = context.Barrier(flags.robots + 1), context.Queue()
    step_counts = context.Array("q", flags.robots)
    backlogs = []
    with ExitStack() as stack:
        robots = []
        for index in range(flags.robots):
            arguments = index, address, outbox_directory, flags, start_barrier, step_counts, reports
            robots.append(context.Process(target=run_robot, args=arguments))
            robots[-1].start()
            stack.callback(robots[-1].kill)
        start_barrier.wait(timeout=120)
        while reports.qsize() < flags.robots:
            time.sleep(1)
            if any(robot.exitcode for robot in robots):
                sys.exit("a robot failed")
            backlogs.append(sum(step_counts[:]) - run.status().steps)
        return [reports.get() for _ in robots], backlogs


def measure_policy_error(policy: df.Policy) -> float:
    """Returns the mean absolute error on frames whose noise no robot has recorded."""
    cameras, pans = SimulatedCameras(seed=1000), np.linspace(-1, 1, 50)
    actions = [policy.act(cameras.capture_frames(pan))[0][0] for pan in pans]
    return float(np.abs(actions + pans).mean())


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run long cameras", description=__doc__)
    parser.add_argument("--robots", type=int, default=4)
    parser.add_argument("--rate", type=int, default=30, help="steps per second")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--jpeg-quality", type=int, default=90, help="0 for lossless storage")
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    storage = {"jpeg_quality": flags.jpeg_quality} if flags.jpeg_quality else {}
    expected_steps = flags.robots * flags.rate * flags.seconds
    with start_temporary_server() as (server, client):
        spaces = SimulatedCameras(rendering_count=1).observation_space, PAN_SPACE
        run = client.create_run("cameras", *spaces, method="hg", labels=10**6, storage=storage)
        outbox_directory = server.data_directory.with_name("outbox")
        reports, backlogs = record(run, server.address, outbox_directory, flags)
        server_cpu_seconds = read_cpu_seconds(server.process.pid)
        stored_bytes = sum(path.stat().st_size for path in server.data_directory.rglob("*"))
        status, dataset = run.status(), run.dataset(columns=["episode", "step"])
        policy_error = measure_policy_error(run.policy("latest")) if status.versions else np.inf

    distinct_steps = len(set(zip(dataset["episode"], dataset["step"], strict=True)))
    backlog_seconds = np.array(backlogs) / (flags.robots * flags.rate)
    delay_seconds = max(report.max_delay_seconds for report in reports)
    step_seconds = np.concatenate([report.step_seconds for report in reports])
    robot_cpu_seconds = sum(report.cpu_seconds for report in reports)
    hourly_gigabytes = 3600 / flags.seconds / flags.robots / 1e9
    print(f"steps: {expected_steps} recorded, {status.steps} stored, {distinct_steps} distinct")
    print(
        f"backlog: median {np.median(backlog_seconds):.2f} s, max {backlog_seconds.max():.2f} s; "
        f"last flush {max(report.flush_seconds for report in reports):.2f} s"
    )
    print(
        f"act and step: median {np.median(step_seconds) * 1e3:.1f} ms, "
        f"p99 {np.quantile(step_seconds, 0.99) * 1e3:.1f} ms; latest step {delay_seconds:.2f} s"
    )
    print(
        f"GB an hour for each robot: {stored_bytes * hourly_gigabytes:.1f} stored, "
        f"{sum(report.written_bytes for report in reports) * hourly_gigabytes:.1f} written to "
        "its outbox"
    )
    print(
        f"cores: {robot_cpu_seconds / flags.seconds:.2f} for the robots, "
        f"{server_cpu_seconds / flags.seconds:.2f} for the server"
    )
    print(f"training: {status.labels} labels, {status.versions} versions, error {policy_error:.3f}")
    checks = {
        "steps were lost or duplicated": status.steps == distinct_steps == expected_steps,
        "steps were queued": max(backlog_seconds.max(), delay_seconds) < MAX_BACKLOG_SECONDS,
        "the policy did not learn": policy_error < MAX_POLICY_ERROR,
    }
    if failures := [description for description, is_passed in checks.items() if not is_passed]:
        sys.exit("; ".join(failures))


if __name__ == "__main__":
    main()
