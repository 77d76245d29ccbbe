"""Workers as actors in a real local Ray cluster."""

import os
import signal
import time

import gymnasium as gym
import numpy as np
import pytest

import daggerfleet as df
from harness.envs import Dock, brake, matches_expert_return
from harness.paths import ROOT

ray = pytest.importorskip("ray")


@pytest.fixture(scope="module", autouse=True)
def cluster():
    environment = {"PYTHONPATH": f"{ROOT}/tests"}
    ray.init(
        address="local", num_cpus=2, include_dashboard=False, runtime_env={"env_vars": environment}
    )
    yield
    ray.shutdown()


def test_killed_actor_restarts_and_training_succeeds(tmp_path):
    call_count = [0]

    def expert(observation):
        (tmp_path / f"{os.getpid()}.pid").touch()
        call_count[0] += 1
        if call_count[0] == 200 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if len(list(tmp_path.glob("*.pid"))) < 3:
            time.sleep(0.02)
        return brake(observation)

    result = df.train(Dock, expert, labels=3000, workers=2, ray=True)
    pids = {int(file.stem) for file in tmp_path.glob("*.pid")}
    assert len(pids) >= 3 and os.getpid() not in pids
    assert result.labels == 3000 and matches_expert_return(result.policy)


def test_expert_exception_reaches_the_caller():
    with pytest.raises(np.linalg.LinAlgError):
        df.train(Dock, lambda observation: np.linalg.inv(np.zeros((1, 1))), ray=True)


def test_actor_makes_an_id_that_the_driver_registered(monkeypatch):
    spec = gym.envs.registration.EnvSpec("ShortDock-v0", Dock, max_episode_steps=4)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    result = df.train(spec.id, brake, labels=8, eval_episodes=2, ray=True)
    assert result.evaluation.mean_steps == 4
