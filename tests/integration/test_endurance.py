"""Short versions of `./run long faults`, `soak`, `memory` and `fuzz`."""

import pytest

from harness.faults import FAULTS, run_fault_trial
from harness.memory import run_memory_trial
from harness.processes import run_command
from harness.soak import run_soak_trial


def test_steps_are_stored_exactly_once_under_every_fault(tmp_path):
    report = run_fault_trial(tmp_path, len(FAULTS), seed=1)
    assert report["labels"] > 1000
    assert report["workers_killed"] >= 7
    assert report["camera_steps"] > 0


@pytest.mark.resource_bound
def test_no_stream_starves_and_all_reconnect_after_restart(tmp_path):
    report = run_soak_trial(tmp_path, stream_count=200, seconds=6)
    assert report["versions"] > 0
    # 5 s is far above the typical latency, and far below the 20 s timeout for a suspended worker.
    for latency in "slowest_stream_seconds_worst", "new_worker_seconds", "runs_list_seconds":
        assert report[latency] < 5, latency


@pytest.mark.resource_bound
def test_spilling_to_disk_respects_memory_budget_and_gives_same_model(tmp_path):
    in_memory, spilled = run_memory_trial(tmp_path, block_count=40)
    assert in_memory["label_spilled_bytes"] == 0
    assert in_memory["label_memory_bytes"] > 9.9 * spilled["budget"]
    assert 0 < spilled["label_memory_bytes"] <= spilled["budget"]
    assert spilled["memory_bytes"] < in_memory["memory_bytes"] - 4 * spilled["budget"]
    assert spilled["rmse"] == in_memory["rmse"] < 0.1  # A constant predictor has 0.55.


def test_parsers_accept_or_reject_mutated_inputs_without_crashing():
    accepted_counts = list(map(int, run_command("fuzz", 20_000).split()))
    assert len(accepted_counts) == 5
    assert all(0 < count < 20_000 for count in accepted_counts)
