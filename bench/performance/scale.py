"""How each cost changes with ten times the data, and with ten times the workers.

A ratio is the cost per row, per training step or per restart at 10x, divided by that at 1x. The
camera runs have ten times the frames but the same labels, so their ratios compare whole operations.
"""

from functools import partial
from typing import Any

import daggerfleet as df
from common.camera_costs import measure_camera_costs
from common.programs import run_json_command
from common.reporting import run_benchmark
from common.timing import measure_seconds
from common.workloads import VECTOR_SPACES, make_vector_rows, start_temporary_server
from harness.waiting import wait_until

BASE_ROW_COUNT, MEMORY_BUDGET_BYTES, TRAINING_STEPS = 300_000, 100_000_000, 10_000


def measure_costs(
    row_count: int, budget_bytes: int = MEMORY_BUDGET_BYTES
) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the unit costs, which should not depend on `row_count`, and memory use in MB."""
    epochs = TRAINING_STEPS * 64 / row_count
    learner = {"samples_per_label": epochs, "max_samples_per_label": 2 * epochs}
    flags = f"--memory={budget_bytes}", "--metrics=127.0.0.1:0"
    with start_temporary_server(*flags) as (server, client):
        run = client.create_run(
            "scale", *VECTOR_SPACES, learner=learner, rounds={"labels": row_count}
        )
        run.pause()
        block_rows, costs = BASE_ROW_COUNT // 10, {}
        add_block = partial(run.add, *make_vector_rows(block_rows))
        add_seconds = sum(measure_seconds(add_block) for _ in range(row_count // block_rows))
        costs["add_ns"] = 1e9 * add_seconds / row_count
        costs["dataset_ns"] = 1e9 * measure_seconds(run.dataset) / row_count
        for extension in ("npz", "csv"):
            export = partial(run.export_data, server.data_directory.with_name(f"rows.{extension}"))
            costs[f"{extension}_ns"] = 1e9 * measure_seconds(export) / row_count
        run.resume()
        wait_until(lambda: run.status().versions >= 2)
        first, second = run.versions()[:2]
        costs["step_us"] = 1e6 * (second.seconds - first.seconds) / (second.updates - first.updates)
        metrics = server.fetch_metrics()
        memory_mb = {name: metrics[f"{name}_bytes"] / 1e6 for name in ("memory", "label_memory")}
        server.kill()
        costs["restart_s"] = measure_seconds(server.start)
        with df.connect(server.address) as new_client:
            costs["restart_s"] += measure_seconds(lambda: new_client.run("scale").policy())
    return costs, memory_mb


def measure_ingest_ns_per_row(stream_count: int) -> float:
    with start_temporary_server() as (server, client):
        client.create_run("scale", *VECTOR_SPACES, learner="external")
        rows_path = server.data_directory.with_name("rows")
        rows_path.write_bytes(make_vector_rows(64 * 256)[0].tobytes())
        arguments = server.address, "scale", rows_path, 256, 4, stream_count
        result = run_json_command("bench-native", "ingest", *arguments)
        return 1e9 / float(result["rows_per_second"])


def measure_scaling() -> dict[str, Any]:
    small, small_memory = measure_costs(BASE_ROW_COUNT)
    large, large_memory = measure_costs(10 * BASE_ROW_COUNT)
    large_in_memory, _ = measure_costs(10 * BASE_ROW_COUNT, 10 * MEMORY_BUDGET_BYTES)
    small["step_in_memory_us"] = small["step_us"]
    large["step_in_memory_us"] = large_in_memory["step_us"]
    small["stream_ns"] = measure_ingest_ns_per_row(16)
    large["stream_ns"] = measure_ingest_ns_per_row(160)
    costs = {
        name: {"1x": small[name], "10x": large[name], "ratio": large[name] / small[name]}
        for name in small
    }
    memory = {"budget": MEMORY_BUDGET_BYTES / 1e6, "1x": small_memory, "10x": large_memory}
    return costs | {"megabytes": memory, "cameras": measure_camera_costs()}


run_benchmark("scale", __doc__, measure_scaling)
