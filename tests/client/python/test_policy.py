"""Inference with a policy file."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import daggerfleet as df
from harness.envs import Dock, brake

STATES = np.random.default_rng(0).uniform(-2, 2, (2001, 2))


@pytest.fixture
def policy(client):
    run = client.create_run("dock", Dock.observation_space, Dock.action_space, labels=10)
    run.add(STATES[:10], brake(STATES[:10]))
    run.wait()
    return run.policy()


def test_only_a_batch_passed_to_act_suggests_act_batch(policy):
    with pytest.raises(df.InvalidInput, match=r"got \(500, 2\); use act_batch for a batch$"):
        policy.act(np.zeros((500, 2)))
    with pytest.raises(df.InvalidInput, match=r"expected shape \(2,\), got \(3,\)$"):
        policy.act(np.zeros(3))


def test_metadata_marks_a_policy_as_convolutional(policy):
    model = onnx.load_from_string(policy.onnx)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, metadata | {"daggerfleet.convolutional": "1"})
    marked = df.Policy(model.SerializeToString(), optimize=False)
    assert marked.is_convolutional and not policy.is_convolutional
    observations = STATES[:21]  # More than two chunks.
    for actual, expected in zip(
        marked.act_batch(observations), policy.act_batch(observations), strict=True
    ):
        assert actual == pytest.approx(expected, abs=1e-5)


def test_concurrent_calls_to_act_match_act_batch(policy):
    with ThreadPoolExecutor(4) as executor:
        actions, doubts = zip(*executor.map(policy.act, STATES), strict=True)
    expected_actions, expected_doubts = policy.act_batch(STATES)
    assert len(np.unique(expected_doubts)) > 1000
    np.testing.assert_allclose(actions, expected_actions, atol=1e-5)
    np.testing.assert_allclose(doubts, expected_doubts, atol=1e-5)
