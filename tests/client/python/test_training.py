"""`train`, with its server and worker processes."""

import os
import re
import signal
import subprocess
import sys
import time
import traceback

import gymnasium as gym
import numpy as np
import pytest

import daggerfleet as df
from harness.cli import run_cli
from harness.envs import Dock, brake, compute_mean_return, matches_expert_return
from harness.paths import ROOT
from harness.processes import is_running, list_child_pids
from harness.waiting import wait_until

IMPORT_PATHS = [str(ROOT / "tests")]


@pytest.fixture(autouse=True)
def assert_no_process_leaks():
    initial_pids = list_child_pids(os.getpid())
    yield
    assert list_child_pids(os.getpid()) <= initial_pids


def write_script(tmp_path, text):
    preamble = f"import sys; sys.path[:0] = {IMPORT_PATHS!r}\nfrom harness.envs import *\n"
    (tmp_path / "script.py").write_text(f"{preamble}import daggerfleet as df\n{text}")
    return [sys.executable, tmp_path / "script.py"]


def balance_pole(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


def test_learns_a_discrete_task_with_default_settings(capsys):
    result = df.train("CartPole-v1", balance_pole, labels=2000)
    assert result.labels == result.expert_calls == 2000 and result.seconds > 0
    assert (
        compute_mean_return(
            gym.make("CartPole-v1"), lambda observation: result.policy.act(observation)[0]
        )
        >= 450
    )
    assert "result.policy.save" in capsys.readouterr().err


def test_script_without_main_guard_can_use_lambdas_and_torch(tmp_path):
    text = """
import os, time, torch
print("started")
gain = torch.tensor(-3.0)
def record_pid(action):
    open(f"pid-{os.getpid()}", "w").close()
    time.sleep(0.005)
    return action
expert = lambda state: record_pid((gain * torch.from_numpy(state).sum()).clamp(-1, 1))
result = df.train(lambda: Dock(), expert, labels=4000, workers=2)
assert matches_expert_return(result.policy)
"""
    assert (
        subprocess.check_output(write_script(tmp_path, text), cwd=tmp_path, text=True)
        == "started\n"
    )
    assert len(list(tmp_path.glob("pid-*"))) == 2


def test_runs_in_a_notebook():
    from jupyter_client.manager import start_new_kernel

    manager, kernel = start_new_kernel(cwd=str(ROOT / "tests"))
    cell = (
        f"import sys; sys.path[:0] = {IMPORT_PATHS!r}\n"
        "import daggerfleet as df; from harness.envs import *\n"
        "class NotebookDock(Dock): pass\n"
        "result = df.train(NotebookDock, lambda state: brake(state), labels=3000, workers=2)\n"
        "assert matches_expert_return(result.policy)"
    )
    try:
        assert kernel.execute_interactive(cell, timeout=90)["content"]["status"] == "ok"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


def test_env_instance_runs_in_the_caller_and_is_not_closed():
    env, calls = Dock(), []
    env.close = lambda: pytest.fail("it was closed")
    with pytest.warns(UserWarning, match="this process alone"):
        df.train(
            env, lambda observation: calls.append(0) or brake(observation), labels=100, workers=3
        )
    assert len(calls) == 100


@pytest.mark.parametrize("workers", [1, 3])
def test_expert_exception_is_raised_with_its_traceback(workers):
    def failing_expert(observation):
        raise KeyError("no plan")

    with pytest.raises(KeyError, match="no plan") as error_info:
        df.train(Dock, failing_expert, labels=1000, workers=workers)
    assert "in failing_expert" in "".join(traceback.format_exception(error_info.value))


def test_run_finishes_if_one_worker_survives(caplog):
    caller_pid = os.getpid()

    def fail_in_caller(observation):
        if os.getpid() == caller_pid:
            raise KeyError("not here")
        return brake(observation)

    assert matches_expert_return(df.train(Dock, fail_in_caller, labels=1000, workers=2).policy)
    assert "not here" in caplog.text


def test_repeating_a_call_with_data_resumes_the_run(tmp_path):
    calls = []

    def expert(observation):
        calls.append(0)
        if len(calls) == 401:
            raise KeyboardInterrupt
        return brake(observation)

    with pytest.raises(KeyboardInterrupt):
        df.train(Dock, expert, labels=1000, data=tmp_path)
    assert run_cli("runs", "show", "train", "--data", tmp_path)["labels"] == 400
    results = [df.train(Dock, expert, labels=1000, data=tmp_path) for _ in range(2)]
    assert len(calls) == 1001 and results[0].policy.onnx == results[1].policy.onnx
    with pytest.raises(df.AlreadyExists, match="seed"):
        df.train(Dock, expert, labels=1000, data=tmp_path, seed=1)


def test_target_return_stops_early():
    result = df.train("CartPole-v1", balance_pole, labels=200_000, target_return=475)
    assert result.labels < 50_000 and result.evaluation.mean_return >= 400


def test_evaluation_steps_do_not_exceed_training_steps_and_can_be_disabled():
    class CountingDock(Dock):
        total = 0

        def step(self, action):
            CountingDock.total += 1
            return super().step(action)

    result = df.train(CountingDock, brake, labels=3000)
    assert 3000 < CountingDock.total <= 6000
    seeds = np.arange(result.evaluation.episodes) + result.evaluation.first_seed
    recomputed_return = compute_mean_return(
        Dock(), lambda observation: result.policy.act(observation)[0], seeds.tolist()
    )
    assert result.evaluation.mean_return == pytest.approx(recomputed_return)
    CountingDock.total = 0
    assert df.train(CountingDock, brake, labels=3000, eval_episodes=0).evaluation is None
    assert CountingDock.total == 3000


def test_endless_environment_is_evaluated_with_a_step_limit():
    class EndlessDock(Dock):
        def step(self, action):
            return *super().step(action)[:3], False, {}

    assert df.train(EndlessDock, brake, labels=200).evaluation.mean_steps == 5000


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_or_temporary_directory_outlives_a_signal(spawn, tmp_path, signal_number):
    (tmp_path / "tmp").mkdir()
    command = write_script(tmp_path, "df.train(Dock, brake, labels=10_000_000, workers=3)")
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    process = spawn(command, stderr=subprocess.PIPE, text=True, env=environment)
    assert process.stderr.readline().startswith("Dashboard: http://127.0.0.1:")
    assert re.match(r"labels \d+/10000000  version \d+  loss", process.stderr.readline())
    child_pids = list_child_pids(process.pid)
    process.send_signal(signal_number)
    assert len(child_pids) == 3 and process.wait(60) != 0
    wait_until(lambda: not any(map(is_running, child_pids)))
    assert list((tmp_path / "tmp").iterdir()) == []


def test_killed_server_is_reported():
    initial_pids = list_child_pids(os.getpid())

    def kill_server_and_brake(observation):
        for server in list_child_pids(os.getpid()) - initial_pids:
            os.kill(server, signal.SIGKILL)
        time.sleep(0.01)
        return brake(observation)

    with pytest.raises(df.Error, match="the server was killed by signal 9"):
        df.train(Dock, kill_server_and_brake, labels=1000)


def test_startup_errors_are_reported(monkeypatch):
    with pytest.raises(df.InvalidInput, match="method: expected one of dagger, bc"):
        df.train(Dock, brake, method="dager")
    with pytest.raises(df.InvalidInput, match="cannot be sent to another process"):
        df.train(
            Dock,
            lambda observation, unpicklable=(item for item in ()): brake(observation),
            workers=2,
        )
    with pytest.raises(gym.error.NameNotFound):
        df.train("Hoper-v5", brake, workers=2)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(df.Error, match="daggerfleet-server is not on PATH"):
        df.train(Dock, brake)


@pytest.mark.parametrize("learner", ["external", "External", {"Engine": "EXTERNAL"}])
def test_external_learner_is_rejected(learner):
    with pytest.raises(df.InvalidInput, match="does not support an external learner"):
        df.train(Dock, brake, learner=learner)


def test_unknown_learner_key_is_not_mistaken_for_an_external_learner():
    with pytest.raises(df.InvalidInput, match=r"unknown .*key 'learner\.external'"):
        df.train(Dock, brake, learner={"external": True})
