"""`daggerfleet train`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.cli import get_cli_error, run_cli
from harness.paths import EXAMPLES_DIRECTORY
from harness.processes import is_running, list_child_pids
from harness.waiting import wait_until

ROAD_CONFIG = EXAMPLES_DIRECTORY / "road.yaml"
PENDULUM_CONFIG = EXAMPLES_DIRECTORY / "pendulum.yaml"


@pytest.mark.parametrize("config", [ROAD_CONFIG, PENDULUM_CONFIG], ids=lambda path: path.stem)
def test_policy_approaches_expert_and_eval_reproduces_reported_score(config):
    result = run_cli("train", config, "--set", "sync=true")
    assert result["labels"] == result["expert_calls"] == result["steps"]
    assert result["versions"] > 1
    assert result["seconds"] > 0
    reported = result["evaluation"]
    episode_flags = "--seed", reported["first_seed"], "--episodes", reported["episodes"]
    assert run_cli("eval", config, "--policy", result["policy"], *episode_flags) == reported
    novice_score = run_cli("eval", config, "--policy", result["policy"])
    expert_score = run_cli("eval", config, "--policy", "expert")
    assert novice_score["mean_return"] > expert_score["mean_return"] - 30


def test_sync_policy_depends_on_seed_but_not_on_worker_count():
    def train_policy(worker_count, seed):
        flags = "--workers", worker_count, "--seed", seed, "--data", f"{worker_count}-{seed}"
        result = run_cli("train", PENDULUM_CONFIG, "--set=sync=true", "--set=labels=12000", *flags)
        return Path(result["policy"]).read_bytes()

    assert train_policy(1, seed=5) == train_policy(3, seed=5) != train_policy(1, seed=6)


def test_sigint_stops_all_processes_and_same_command_resumes(spawn):
    arguments = "train", ROAD_CONFIG, "--set", "labels=40000", "--workers", 2
    process = spawn(["daggerfleet", *arguments], stderr=subprocess.PIPE, text=True)
    assert process.stderr.readline().startswith("Dashboard: http://127.0.0.1:")
    progress_line = process.stderr.readline()
    assert all(word in progress_line for word in ("labels", "version", "loss", "return", "left"))
    child_pids = list_child_pids(process.pid)
    process.send_signal(signal.SIGINT)
    assert "the same command resumes" in process.communicate()[1]
    assert process.returncode == 130
    assert len(child_pids) == 3
    assert not any(map(is_running, child_pids))

    assert 0 < run_cli("runs", "show", "road", "--data", "daggerfleet-data")["labels"] < 40000
    assert run_cli(*arguments)["expert_calls"] == 40000
    versions = run_cli("policies", "list", "road", "--data", "daggerfleet-data")["versions"]
    update_counts = [version["updates"] for version in versions]
    assert update_counts == sorted(update_counts)  # The optimizer resumed from its checkpoint.


@pytest.mark.parametrize(
    ("target", "expected_error"),
    [("cli", None), ("worker", "every worker failed"), ("server", "killed by signal 9")],
)
def test_killing_any_process_leaves_no_orphan(spawn, target, expected_error):
    command = ["daggerfleet", "train", ROAD_CONFIG, "--set", "labels=10000000"]
    process = spawn(command, stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if line.startswith("labels"))
    server_pid, worker_pid = child_pids = sorted(list_child_pids(process.pid))
    pids = {"cli": process.pid, "server": server_pid, "worker": worker_pid}
    os.kill(pids[target], signal.SIGKILL)
    stderr = process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert expected_error is None or expected_error in stderr
    wait_until(lambda: not any(map(is_running, child_pids)))


def test_larger_budget_continues_the_run():
    run_cli("train", ROAD_CONFIG, "--set", "labels=100")
    result = run_cli("train", ROAD_CONFIG, "--set", "labels=200")
    assert result["labels"] == result["expert_calls"] == 200


def test_initial_policy_keeps_its_return_with_few_labels():
    initial = run_cli("train", ROAD_CONFIG, "--set=model.members=2", "--out=initial.onnx")
    flags = "--set=labels=32", "--initial-policy=initial.onnx", "--data=next"
    result = run_cli("train", ROAD_CONFIG, *flags)
    assert result["evaluation"]["mean_return"] > 0.9 * initial["evaluation"]["mean_return"]
    assert run_cli("runs", "show", "road", "--data=next")["config"]["model"]["members"] == 2


def test_resuming_with_another_seed_fails_and_preserves_run():
    first_result = run_cli("train", ROAD_CONFIG, "--set", "labels=100")
    error = get_cli_error("train", ROAD_CONFIG, "--set", "labels=200", "--seed=1")
    assert "run 'road' exists with other settings" in error
    assert "100 -> 200" in error
    assert run_cli("train", ROAD_CONFIG, "--set", "labels=100") == first_result


def test_run_name_cannot_escape_data_directory(tmp_path):
    flags = "--set", "labels=50", "--set", "name=../escape", "--data", "data"
    result = run_cli("train", ROAD_CONFIG, *flags)
    assert Path(result["policy"]).parent == Path("data")
    assert list(tmp_path.iterdir()) == [tmp_path / "data"]


@pytest.mark.parametrize(
    ("budget", "expected_reason"), [("steps=700", "700 steps"), ("seconds=0.5", "0.5 seconds")]
)
def test_step_and_time_budgets_end_run(budget, expected_reason):
    result = run_cli("train", ROAD_CONFIG, "--set", "labels=null", "--set", budget)
    assert expected_reason in result["reason"]
    assert result["labels"] > 0
