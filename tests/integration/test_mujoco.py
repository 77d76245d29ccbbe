"""Imitating public experts on MuJoCo tasks, with default settings."""

import os
import sys

import pytest

import daggerfleet as df
from harness.mujoco_tasks import (
    EXPERTS_DIRECTORY,
    TARGET_RETURN_FRACTION,
    TASKS,
    load_onnx_policy,
)

pytestmark = pytest.mark.skipif(
    not EXPERTS_DIRECTORY.is_dir(), reason=f"the experts' weights are not in {EXPERTS_DIRECTORY}"
)

EXPERT_MODULE = """
from harness.mujoco_tasks import TASKS
hopper = TASKS["Hopper"].load_expert()
"""


@pytest.mark.parametrize("seed", range(5))
def test_worker_module_trains_hopper_to_target_return(client, spawn, tmp_path, seed):
    task = TASKS["Hopper"]
    env = task.make_env()
    run = client.create_run(
        "hopper", env.observation_space, env.action_space, labels=4000, seed=seed
    )
    (tmp_path / "experts.py").write_text(EXPERT_MODULE)
    command = [sys.executable, "-m", "daggerfleet.worker", "--server", client.address]
    command += ["--run", "hopper", "--env", task.env_id, "--expert", "experts:hopper"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert spawn(command, cwd=tmp_path, env=environment).wait(120) == 0

    status, act = run.wait(), load_onnx_policy(run.policy().onnx)
    assert status.labels == status.expert_calls == 4000
    assert task.compute_mean_return(act) >= TARGET_RETURN_FRACTION * task.expert_return
    reported = status.evaluation
    reproduced_return = task.compute_mean_return(act, reported.first_seed, reported.episodes)
    assert reproduced_return == pytest.approx(reported.mean_return, rel=0.01)


@pytest.mark.parametrize("task_name", ["Walker2d", "HalfCheetah"])
def test_train_reaches_target_return(task_name):
    task = TASKS[task_name]
    result = df.train(task.make_env, task.load_expert(), labels=3000)
    mean_return = task.compute_mean_return(load_onnx_policy(result.policy.onnx))
    assert mean_return >= TARGET_RETURN_FRACTION * task.expert_return
