"""Seconds taken by commands and dashboard pages, on a run with a million steps and 200 workers."""

import statistics
import subprocess
import sys
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

import daggerfleet as df
from common.reporting import run_benchmark
from common.timing import measure_seconds
from common.workloads import RANDOM, start_temporary_server
from harness.browser import CHROMIUM_PATH, launch_browser
from harness.counter_task import COUNTER_SPACES
from harness.paths import EXAMPLES_DIRECTORY
from harness.server import Server
from harness.waiting import wait_until

STEP_COUNT, WORKER_COUNT = 1_000_000, 200


def time_command(*command: object, repetitions: int = 1) -> float:
    """Returns the median seconds."""
    execute = partial(subprocess.run, list(map(str, command)), check=True, capture_output=True)
    return statistics.median(measure_seconds(execute) for _ in range(repetitions))


def time_pages(server: Server) -> dict[str, float]:
    with launch_browser() as chromium, closing(chromium.new_page()) as page:

        def time_page(fragment: str, selector: str) -> float:
            """Returns the seconds from navigation until an element matches `selector`."""
            navigation = measure_seconds(lambda: page.goto(f"{server.dashboard_url}#{fragment}"))
            query = "selector => document.querySelector(selector)"
            return navigation + measure_seconds(lambda: page.wait_for_function(query, arg=selector))

        return {
            "first_paint": time_page("runs", "td a"),
            "curves_first_time": time_page("run=large", "canvas[aria-label*='labels ends']"),
            "workers_page": time_page("run=large&tab=workers", f"tr:nth-child({WORKER_COUNT})"),
            "episodes_page": time_page("run=large&tab=episodes", "td a[href*='episode=']"),
            "curves_again": time_page("run=large", "canvas[aria-label*='labels ends']"),
        }


def time_large_run(server: Server, client: df.Client) -> dict[str, float]:
    run = client.create_run("large", *COUNTER_SPACES, learner="external")
    observations = RANDOM.standard_normal((STEP_COUNT, 3))
    run.add(observations, np.tanh(observations[:, :2]), episodes=np.arange(STEP_COUNT) // 100)
    directory = server.data_directory.parent
    csv_path, npz_path = directory / "rows.csv", directory / "rows.npz"

    def time_cli(*arguments: object, repetitions: int = 1) -> float:
        server_flag = f"--server={server.address}"
        return time_command("daggerfleet", *arguments, server_flag, repetitions=repetitions)

    results = {
        "runs_list": time_cli("runs", "list", repetitions=9),
        "backup": time_cli("backup", directory / "backup"),
        "export_csv": time_cli("data", "export", "large", csv_path),
        "import_csv": time_cli("data", "import", "csv", csv_path, "--set=learner=external"),
        "export_npz": measure_seconds(lambda: run.export_data(npz_path)),
        "import_npz": measure_seconds(
            lambda: client.import_data("npz", npz_path, learner="external")
        ),
    }
    if not CHROMIUM_PATH:
        return results
    command = ["soak-streams", server.address, "large", str(WORKER_COUNT)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as fleet:
        try:
            wait_until(lambda: run.status().workers == WORKER_COUNT)
            return results | time_pages(server)
        finally:
            fleet.kill()


def time_all_commands() -> dict[str, Any]:
    time_python = partial(time_command, sys.executable, "-c", repetitions=9)
    results = {
        "help": time_command("daggerfleet", "--help", repetitions=9),
        "python_startup": time_python("pass"),
        "import_daggerfleet": time_python("import daggerfleet"),
    }
    with start_temporary_server("--dashboard=127.0.0.1:0") as (server, client):
        output_flag = f"--out={server.data_directory.with_name('comparison')}"
        results["compare"] = time_command(
            "daggerfleet", "compare", EXAMPLES_DIRECTORY / "road.yaml", "--seeds=2", output_flag
        )
        return results | time_large_run(server, client)


run_benchmark("commands", __doc__, time_all_commands)
