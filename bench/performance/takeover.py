"""Milliseconds from a key press in Chromium to the step that applies it, while the learner trains.

It is measured at the road task's 10 steps per second, and at 100, where less of the latency is the
wait for the next step.
"""

import subprocess
import sys
from typing import Any

import numpy as np

from common.examples import run_example
from common.reporting import run_benchmark
from common.workloads import RANDOM, start_temporary_server
from harness.browser import CHROMIUM_PATH, launch_browser
from harness.teleop import SimulatedOperator

PRESS_COUNT = 200
# `timeStamp` is when the browser received the event from the system, before any script ran.
RECORD_PRESS_TIMES = """window.pressTimes = [];
addEventListener("keydown", (event) => {
  if (event.code !== "Space") pressTimes.push(Date.now() - performance.now() + event.timeStamp);
});"""


def measure_input_latency(control_rate: int) -> dict[str, Any]:
    period_ms = 1000 / control_rate
    with (
        start_temporary_server("--dashboard=127.0.0.1:0") as (server, client),
        launch_browser() as chromium,
    ):
        server_flag = f"--server={server.address}"
        run_example(
            "runs create",
            "road-teach",
            server_flag,
            labels=10**9,
            controls__rate=control_rate,
            learner__samples_per_label=50_000,  # The learner never catches up, so it is never idle.
        )
        run, page = client.run("road-teach"), chromium.new_page()
        command = ["daggerfleet-worker", server_flag, "--run=road-teach", "--operator", "--quiet"]
        command.append(f"--outbox={server.data_directory.with_name('outbox')}")
        with subprocess.Popen(command) as worker:
            SimulatedOperator(run).wait_for_operable_workers()
            page.add_init_script(RECORD_PRESS_TIMES)
            page.goto(server.dashboard_url)
            page.get_by_text("Standing by").wait_for()
            page.keyboard.down("Space")
            for _ in range(PRESS_COUNT):
                page.wait_for_timeout(60 + RANDOM.uniform(1, 2) * period_ms)
                page.keyboard.press("ArrowLeft", delay=80 + period_ms)
            press_times = np.array(page.evaluate("pressTimes")) / 1000
            worker.terminate()
        dataset, version_count = run.dataset(), run.status().versions

    labelled = dataset["labelled"]
    is_steering = dataset["action"][labelled, 0] > 0
    onset_times = dataset["time"][labelled][1:][is_steering[1:] & ~is_steering[:-1]]
    applied_times = np.append(onset_times, np.inf)[
        np.searchsorted(onset_times, press_times - 0.002)
    ]
    latencies_ms = 1000 * (applied_times - press_times)
    p50, p99 = np.percentile(latencies_ms, [50, 99], method="higher").tolist()
    counts = {"presses": len(press_times), "applied": len(onset_times), "versions": version_count}
    return counts | {"p50": p50, "p99": p99, "p99_beyond_period": p99 - period_ms}


if not CHROMIUM_PATH:
    sys.exit("chromium is not on PATH")
run_benchmark(
    "takeover", __doc__, lambda: {rate: measure_input_latency(rate) for rate in (10, 100)}
)
