"""A deployed policy with a fallback."""

import math

import numpy as np
import onnx
import pytest

import daggerfleet as df
from harness.envs import Dock, brake


@pytest.fixture
def side_policies(client):
    """Two policies, trained near x = -4 to output about -0.5, and near x = 4 to output 0.5."""
    policies = []
    for side in -1, 1:
        run = client.create_run(f"{side}", Dock.observation_space, Dock.action_space, labels=300)
        states = np.random.default_rng(0).uniform(-1, 1, (300, 2)) + np.array([4 * side, 0])
        run.add(states, side / 2 + np.sin(3 * states[:, 1]) / 4)
        run.wait()
        policies.append(run.policy())
    return policies


def test_hands_over_to_a_function_a_fixed_action_or_the_lowest_doubt_policy(side_policies):
    left, right = side_policies
    threshold = 5 * left.act([-4, 0])[1]
    for fallback, expected in (
        (lambda observation: [0.125], 0.125),
        ([0.0], 0),
        ([left, right], 0.5),
    ):
        guard = df.Guard(left, fallback, threshold=threshold)
        assert guard.act([-4, 0])[0] == pytest.approx([-0.5], abs=0.02) and not guard.handed_over
        assert guard.act([4, 0])[0] == pytest.approx([expected], abs=0.02) and guard.handed_over


def test_release_has_hysteresis_and_nan_causes_a_handover(side_policies):
    doubt = side_policies[0].act([0, 0])[1]
    guard = df.Guard(side_policies[0], [0.0], threshold=1.1 * doubt)
    handovers = []
    for observation in [0, 0], [np.nan, 0], [0, 0], [-4, 0], [0, 0]:
        guard.act(observation)
        handovers.append(guard.handed_over)
    assert handovers == [False, True, True, False, False] and guard.act([np.inf, 0])[1] == math.inf
    guard.reset()
    guard.act([0, 0])
    assert not guard.handed_over
    with pytest.raises(df.InvalidInput, match="expected shape"):
        guard.act([0, 0, 0])


def test_too_few_failures_give_no_threshold(tmp_path):
    df.train(Dock, brake, labels=300, calibration={"episodes": 30}).policy.save(tmp_path / "p.onnx")
    onnx.checker.check_model(tmp_path / "p.onnx")
    with pytest.raises(df.InvalidInput, match="needs 19 failing episodes, but 0 of 30 failed"):
        df.Guard(tmp_path / "p.onnx", brake)
