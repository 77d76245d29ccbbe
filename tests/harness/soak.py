"""A soak trial with many streams: memory growth, fairness, a restart, and suspended workers."""

import json
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import daggerfleet as df
from harness.counter_task import COUNTER_SPACES
from harness.processes import run_command
from harness.server import Server
from harness.waiting import wait_until

_SUSPENDED_STREAM_COUNT = 64


def _measure_seconds(action: Callable[[], object]) -> float:
    start_time = time.monotonic()
    action()
    return round(time.monotonic() - start_time, 3)


def run_soak_trial(directory: Path, stream_count: int, seconds: float) -> dict[str, Any]:
    """Raises AssertionError if a step is lost, or if a stream does not reconnect."""
    with ExitStack() as stack:
        flags = "--metrics=127.0.0.1:0", "--memory=1MB"
        server = stack.enter_context(Server(directory / "data", *flags))
        client = stack.enter_context(df.connect(server.address))
        learner = {"samples_per_label": 4, "threads": 1}
        run = client.create_run(
            "soak", *COUNTER_SPACES, learner=learner, rounds={"labels": 10 * stream_count}
        )

        def start_streams(name: str, count: int) -> subprocess.Popen[bytes]:
            with (directory / name).open("w") as output:
                command = ["soak-streams", server.address, "soak", str(count)]
                process = stack.enter_context(subprocess.Popen(command, stdout=output))
            stack.callback(process.kill)
            return process

        def read_reports(name: str) -> list[dict[str, Any]]:
            return list(map(json.loads, (directory / name).read_text().split("\n")[:-1]))

        def wait_for_streams(count: int) -> None:
            wait_until(lambda: run.status().workers == count)

        def record_one_step() -> None:
            with run.recorder(outbox=False) as recorder:
                recorder.step([0, 0, 0], label=[0, 0])

        fleet = start_streams("fleet", stream_count)
        wait_for_streams(stream_count)
        first_steady_report = len(read_reports("fleet")) + 1
        memory_mb = []
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(1)
            metrics = server.fetch_metrics()
            assert metrics["streams"] == stream_count
            memory_mb.append(metrics["memory_bytes"] / 1e6)
        wait_seconds = [report["wait"] for report in read_reports("fleet")[first_steady_report:]]

        server.restart()
        reconnect_seconds = _measure_seconds(lambda: wait_for_streams(stream_count))

        suspended = start_streams("suspended", _SUSPENDED_STREAM_COUNT)
        wait_for_streams(stream_count + _SUSPENDED_STREAM_COUNT)
        suspended.send_signal(signal.SIGSTOP)
        time.sleep(2)
        new_worker_seconds = _measure_seconds(record_one_step)
        runs_list_seconds = _measure_seconds(
            lambda: run_command("daggerfleet", "runs", "list", f"--server={server.address}")
        )
        suspended.send_signal(signal.SIGCONT)

        for process in fleet, suspended:
            process.terminate()
            assert process.wait(120) == 0
        sent_steps = 1 + sum(read_reports(name)[-1]["steps"] for name in ("fleet", "suspended"))
        status = run.status()
        assert status.steps == sent_steps
        fifth = max(1, len(memory_mb) // 5)
        return {
            "steps": sent_steps,
            "versions": status.versions,
            "memory_mb_by_fifth": [round(max(memory_mb[i * fifth :][:fifth])) for i in range(5)],
            "slowest_stream_seconds_median": round(statistics.median(wait_seconds), 3),
            "slowest_stream_seconds_worst": round(max(wait_seconds), 3),
            "reconnect_all_seconds": reconnect_seconds,
            "new_worker_seconds": new_worker_seconds,
            "runs_list_seconds": runs_list_seconds,
        }
