"""Every kind of expert, with every method."""

import onnx.parser
import pytest

import daggerfleet as df
from harness.envs import Dock, brake, matches_expert_return

METHODS = ["bc", "dagger", "ensemble", "hg"]


def batched_expert(observations):
    assert observations.ndim == 2
    return brake(observations)


class StatefulExpert:
    """Asserts that it has been passed every step of the current episode, and no others."""

    def reset(self):
        self.steps = 0

    def observe(self, observation):
        self.steps += 1

    def act(self, observation, env):
        assert self.steps == env.steps
        self.steps += 1
        return brake(observation)


class PrivilegedExpert:
    def __init__(self, env):
        self.env = env

    def __call__(self, observation):
        return brake(self.env.state)


def write_onnx_expert(directory, batch_size):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        brake (double[{batch_size}, 2] x) => (double[{batch_size}, 1] y)
        <double[2, 1] w = {{-3, -3}}, double low = {{-1}}, double high = {{1}}>
        {{ raw = MatMul(x, w)  y = Clip(raw, low, high) }}""")
    onnx.save(model, directory / "expert.onnx")
    return directory / "expert.onnx"


def create_ppo_expert(_):
    import torch
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", Dock(), policy_kwargs={"net_arch": []}, device="cpu")
    with torch.no_grad():
        model.policy.action_net.weight.fill_(-3)
    return model


EXPERT_FACTORIES = {
    "function": lambda _: brake,
    "batched": lambda _: df.Expert(batched_expert, batched=True),
    "privileged": lambda _: lambda observation, env: brake(env.state),
    "privileged by position": lambda _: df.Expert(
        lambda _, simulator: brake(simulator.state), privileged=True
    ),
    "batched and privileged": lambda _: df.Expert(
        lambda _, env: [brake(instance.state) for instance in env], batched=True
    ),
    "stateful": lambda _: StatefulExpert(),
    "class": lambda _: PrivilegedExpert,
    "onnx": lambda directory: str(write_onnx_expert(directory, "N")),
    "onnx with a fixed batch": lambda directory: write_onnx_expert(directory, 1),
    "stable-baselines3": create_ppo_expert,
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("expert_kind", EXPERT_FACTORIES)
def test_every_kind_of_expert_trains_a_policy(client, tmp_path, expert_kind, method):
    run = client.create_run(
        "dock", Dock.observation_space, Dock.action_space, method=method, labels=1000
    )
    run.rollout(Dock, EXPERT_FACTORIES[expert_kind](tmp_path), envs=3)
    dataset = run.dataset()
    labelled = dataset["labelled"]
    assert dataset["label"][labelled] == pytest.approx(
        brake(dataset["observation"][labelled]), abs=1e-5
    )
    assert matches_expert_return(run.policy())


def test_policy_can_be_the_expert():
    expert_policy = df.train(Dock, brake, labels=1000).policy
    assert matches_expert_return(df.train(Dock, expert_policy, labels=1000, workers=2).policy)


@pytest.mark.parametrize(
    ("expert", "message"),
    [
        (42, "expert: expected a function"),
        ("missing.onnx", "missing.onnx"),
        (
            df.Expert(lambda observation: 0.5, batched=True),
            "label: expected 1 from the batched expert",
        ),
        (lambda observation: None, r"label: expected float32 with shape \(1,\), got NoneType"),
    ],
)
def test_invalid_expert_is_reported(expert, message):
    with pytest.raises(df.InvalidInput, match=message):
        df.train(Dock, expert, labels=10)
