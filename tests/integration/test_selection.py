"""Which version is `best`, and which version may control a robot."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest

import daggerfleet as df
from harness.envs import Dock, add_labels, brake
from harness.policies import make_constant_model
from harness.teleop import SimulatedOperator
from harness.waiting import wait_until

DOCK_SPACES = Dock.observation_space, Dock.action_space


class OneStepEnv(Dock):
    """The return depends far more on the seed than on the action, whose best value is 0."""

    def step(self, action):
        return self.state, float(self.state[0] - 0.1 * abs(action[0])), True, False, {}


@contextmanager
def start_rollout(run, env, expert):
    stop = threading.Event()
    thread = threading.Thread(target=run.rollout, args=(env, expert), kwargs={"stop": stop})
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_versions_that_are_worse_on_the_same_seeds_never_become_best(client):
    run = client.create_run("rank", *DOCK_SPACES, learner="external", rounds={"labels": 200})
    with start_rollout(run, OneStepEnv, brake):
        wait_until(lambda: run.status().labels >= 200)
        for action, expected_best in (0.2, 1), (0.3, 1), (0.4, 1), (0.1, 4):
            run.publish(make_constant_model(action))
            wait_until(lambda: run.versions()[-1].selection)
            assert run.status().best == expected_best


def test_labels_added_after_the_workers_left_reach_best(client):
    run = client.create_run("stale", *DOCK_SPACES, labels=2000)
    run.rollout(Dock, brake)
    assert run.wait().evaluation
    states = np.random.default_rng(0).uniform(6, 9, (2000, 2))
    run.add(states, np.full((2000, 1), 0.8))
    run.wait()
    assert run.policy().act_batch(states)[0].mean() == pytest.approx(0.8, abs=0.1)


def test_robot_stands_by_until_the_first_round_is_complete_and_after_its_retraction(client):
    settings = {"controls": {"rate": 200, "safe": [0]}, "rounds": {"first_labels": 300}}
    run = client.create_run("robot", *DOCK_SPACES, method="hg", labels=1000, **settings)

    def get_next_versions():
        """Returns the versions of 50 new steps, which are also 50 episodes."""
        first_step = run.status().steps
        wait_until(lambda: run.status().steps >= first_step + 50)
        return set(run.dataset()["version"][-50:])

    with start_rollout(run, OneStepEnv, df.Operator()):
        SimulatedOperator(run).wait_for_operable_workers()
        assert get_next_versions() == {0}
        add_labels(run, "teacher", row_count=1)
        wait_until(lambda: run.status().versions)
        assert get_next_versions() == {0}

        add_labels(run, "teacher", row_count=299)
        wait_until(lambda: 0 not in get_next_versions())
        run.retract(worker="teacher")
        wait_until(lambda: get_next_versions() == {0})
        assert run.status().phase == "collecting"
        with pytest.raises(df.NotFound, match="all retracted or discarded"):
            run.policy()


def test_labels_that_are_all_out_of_bounds_are_rejected(client):
    run = client.create_run("units", *DOCK_SPACES)
    states = np.random.default_rng(0).uniform(-2, 2, (50, 2))
    with pytest.raises(df.InvalidInput, match=r"bounds, -1 to 1, .* from 15 to 64"):
        run.add(states, 15 + np.arange(50.0)[:, None])
    assert run.status().steps == 0
    run.add(states, states[:, :1])
    add_labels(run, "overshooting", sign=100, row_count=1)
    assert run.status().labels == 51
