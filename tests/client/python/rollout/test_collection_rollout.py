"""What a supervised rollout executes. tests/conformance/test_supervisor.py covers both SDKs."""

import threading

import pytest

import daggerfleet as df
from harness.envs import Dock


class LoggingDock(Dock):
    def __init__(self):
        self.actions = []

    def step(self, action):
        self.actions.append(action.item())
        return super().step(action)


def create_run(client, **settings):
    spaces = Dock.observation_space, Dock.action_space
    return client.create_run("robot", *spaces, method="hg", learner="external", **settings)


@pytest.mark.parametrize(
    ("safe", "expected_actions", "expected_modes"),
    [([-0.5], [1, -0.5, -0.5], [1, 3, 2]), ("hold", [1, 1], [1, 3])],
)
def test_supervisor_returning_none_without_a_version_executes_the_safe_action(
    client, safe, expected_actions, expected_modes
):
    run, env, stop = create_run(client, controls={"safe": safe}), LoggingDock(), threading.Event()

    def supervise(observation):
        if not env.actions:
            return [1]
        stop.set()
        return None

    run.rollout(env, supervise, stop=stop)
    assert env.actions == expected_actions
    assert run.dataset()["control_mode"].tolist() == expected_modes


def test_zero_is_not_the_default_standby_action_of_a_box(client):
    env = LoggingDock()
    with pytest.raises(df.InvalidInput, match=r"controls\.safe"):
        create_run(client).rollout(env, lambda observation: None)
    assert env.actions == []


def test_safe_action_is_executed_after_the_supervisor_raises(client):
    run, env = create_run(client, controls={"safe": [-0.5]}), LoggingDock()
    with pytest.raises(ZeroDivisionError):
        run.rollout(env, lambda observation: [1 / (1 - len(env.actions))])
    assert env.actions == [1, -0.5]
    assert run.dataset()["control_mode"].tolist() == [1, 2]


def test_safe_action_follows_an_episode_that_the_step_limit_truncated(client):
    run = create_run(client, controls={"safe": [-0.5]}, max_episode_steps=1)
    env, stop = LoggingDock(), threading.Event()
    run.rollout(env, lambda observation: stop.set() or [1], stop=stop)
    assert env.actions == [1, -0.5]
    assert run.dataset()["truncated"].tolist() == [True]
