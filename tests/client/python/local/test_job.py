"""What a worker in another process receives."""

import subprocess
import sys

import pytest

from harness.envs import Dock
from harness.paths import ROOT

SCRIPT = """
import sys

import gymnasium as gym

import daggerfleet as df
from daggerfleet._local.job import Job, RunLocation
from daggerfleet._local.workers import SpawnedWorker
from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.outcome import OutcomeReader
from harness.envs import Dock, brake


class LocalDock(Dock):
    pass


gym.register("Class-v0", LocalDock, max_episode_steps=4)
gym.register("String-v0", "__main__:LocalDock", max_episode_steps=4)
with df.connect(sys.argv[1]) as client:
    worker = SpawnedWorker()
    worker.send_job(Job(EnvSpec(ENV), brake, OutcomeReader()).serialize())
    worker.send_run_location(RunLocation.from_handle(client.run("dock").handle))
    worker.join()
    if error := worker.get_error():
        raise error
"""


@pytest.mark.parametrize("env", ["'Class-v0'", "lambda: gym.make('String-v0')"])
def test_worker_makes_ids_that_the_parent_registered(client, server, tmp_path, monkeypatch, env):
    spaces = Dock.observation_space, Dock.action_space
    run = client.create_run("dock", *spaces, method="bc", labels=8, eval_episodes=0)
    (tmp_path / "parent.py").write_text(SCRIPT.replace("ENV", env))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    subprocess.run([sys.executable, tmp_path / "parent.py", server.address], check=True, timeout=60)
    assert run.dataset()["step"].tolist() == [0, 1, 2, 3] * 2
