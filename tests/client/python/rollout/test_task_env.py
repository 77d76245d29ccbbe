"""One run over several tasks, each with its own environment and expert."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from daggerfleet._rollout.env_spec import EnvSpec
from daggerfleet._rollout.environments import Environments
from daggerfleet._rollout.task_experts import TaskExperts
from harness.envs import Dock
from harness.goal_task import Reach, ScriptedOutcome, measure_success_rate, move_to_goal

GOAL_BY_TASK = {"far left": -1.0, "left": -0.4, "right": 0.4, "far\x1b[2J right": 1.0}


class GoalExpert:
    """Reads the goal once, so it works only if it is constructed with its task's environment."""

    def __init__(self, env):
        self.goal = env.goal

    def act(self, observation):
        return move_to_goal(np.array([*observation[:2], self.goal]))


def test_one_run_learns_and_reports_four_tasks(capsys):
    envs = {task: partial(Reach, goal) for task, goal in GOAL_BY_TASK.items()}
    envs["left"] = partial(Reach, GOAL_BY_TASK["left"], horizon=1)  # Too short to reach the goal.
    experts = dict.fromkeys(envs, GoalExpert)
    result = df.train(envs, experts, labels=2000, envs=3, eval_episodes=40)
    scores = result.evaluation.by_task
    assert {task: score.episodes for task, score in scores.items()} == dict.fromkeys(envs, 10)
    for task, make_env in envs.items():
        true_rate = measure_success_rate(make_env(), lambda state: result.policy.act(state)[0])
        rates = true_rate, scores[task].success_rate
        assert max(rates) < 0.6 if task == "left" else min(rates) >= 0.8
    output = capsys.readouterr().err
    assert r"  far\x1b[2J right: success " in output and "\x1b" not in output


def test_batched_experts_are_selected_by_the_task_in_info(client):
    spaces = ScriptedOutcome.observation_space, ScriptedOutcome.action_space
    run = client.create_run("run", *spaces, labels=120, eval_episodes=0)
    experts = {
        f"task-{index}": df.Expert(lambda rows, label=index: [[label]] * len(rows), batched=True)
        for index in range(2)
    }
    with pytest.raises(df.InvalidInput, match=r"one of the tasks \['task-0'\], got 'task-1'"):
        run.rollout(ScriptedOutcome, {"task-0": experts["task-0"]}, envs=20)
    run.rollout(ScriptedOutcome, experts, envs=5)
    dataset = run.dataset()
    assert (dataset["label"][:, 0] == dataset["observation"][:, 2]).all()
    assert set(dataset["task"]) == set(experts)


def make_bounded_env(low, high):
    env = Reach()
    env.observation_space = Box(np.float32(low), np.float32(high))
    return env


def test_observation_bounds_cover_every_task():
    envs = {"a": make_bounded_env([-1] * 3, [1] * 3), "b": make_bounded_env([0, -2, 0], [3, 0, 1])}
    with closing(Environments(EnvSpec(envs))) as environments:
        (field,) = environments.spaces.observation
        assert (field.low.tolist(), field.high.tolist()) == ([-1, -2, -1], [3, 1, 1])
        with pytest.raises(df.InvalidInput, match=r"an expert for each task, lacks \['b'\]"):
            TaskExperts({"a": move_to_goal}, environments)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (EnvSpec({"a": Reach, "b": Dock}), r"'a' and 'b' have different spaces: .*\(3,\).*\(2,\)"),
        (EnvSpec({}), "expected task names as keys"),
        (EnvSpec({0: Reach}), "expected task names as keys"),
        (EnvSpec({"a": Reach}, task_name="b"), "task_name: expected None"),
    ],
)
def test_invalid_tasks_are_rejected(spec, message):
    with pytest.raises(df.InvalidInput, match=message):
        Environments(spec)
