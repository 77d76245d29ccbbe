"""Training with a gate or a supervisor. test_vectors.py covers the decisions on each step."""

import gymnasium as gym
import pytest

import daggerfleet as df
from harness.envs import Dock, brake, compute_mean_return, matches_expert_return


def balance_pole(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


def supervise(observation, proposal):
    label = brake(observation)
    return label if proposal is None or abs(proposal - label) > 0.05 else None


@pytest.mark.parametrize("gate", [{}, {"rule": "discrepancy"}, {"rule": "both"}])
def test_every_gate_rule_learns_a_discrete_task(gate):
    policy = df.train("CartPole-v1", balance_pole, method="ensemble", gate=gate, labels=1500).policy
    assert (
        compute_mean_return(gym.make("CartPole-v1"), lambda observation: policy.act(observation)[0])
        >= 450
    )


def test_supervisor_returning_none_does_not_intervene():
    result = df.train(Dock, supervise, method="hg", labels=400, sync=True)
    assert result.steps > 2 * result.labels and matches_expert_return(result.policy)
    assert df.Guard(result.policy, brake).threshold == result.policy.thresholds.tau > 0


def test_supervisor_returning_none_without_a_version_idles_a_simulator_and_fails_a_robot(client):
    def supervise_far_from_origin(observation):
        return brake(observation) if abs(observation[0]) > 1 else None

    assert df.train(Dock, supervise_far_from_origin, method="hg", labels=200).labels == 200
    run = client.create_run("robot", Dock.observation_space, Dock.action_space, method="hg")
    with pytest.raises(df.InvalidInput, match="must drive until there is a version"):
        run.rollout(Dock, lambda observation: None, evaluates=False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gate": {"ask_rate": 0.1}}, "gate: requires `method: ensemble`"),
        ({"method": "ensemble", "gate": {"ask_rate": 0.1, "doubt": 1}}, "got both"),
        ({"method": "ensemble", "gate": {"ask_rate": 10}}, "gate.ask_rate: expected 0.0001 to 1"),
        ({"method": "ensemble", "gate": {"rule": "doubt", "discrepancy": 1}}, "has no effect with"),
        ({"method": "ensemble", "model": {"members": 1}}, "doubt needs 2 or more"),
    ],
)
def test_invalid_gate_settings_are_rejected(client, settings, message):
    with pytest.raises(df.InvalidInput, match=message):
        client.create_run("r", Dock.observation_space, Dock.action_space, **settings)
