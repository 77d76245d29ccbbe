"""`train` from earlier labels, demonstrations and policies."""

import numpy as np
import pytest

import daggerfleet as df
from harness.envs import Dock
from harness.goal_task import Reach, measure_success_rate, move_to_goal

SPACES = Reach.observation_space, Reach.action_space


class CountingExpert:
    call_count = 0

    def act(self, observation):
        self.call_count += 1
        return move_to_goal(observation)


def get_true_success_rate(policy):
    return measure_success_rate(Reach(), lambda observation: policy.act(observation)[0])


@pytest.fixture
def demonstrations(tmp_path):
    positions = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    observations = np.c_[positions, np.zeros(600)]
    np.savez(tmp_path / "demos.npz", observations=observations, actions=move_to_goal(observations))
    return tmp_path / "demos.npz"


def test_run_continues_with_a_larger_budget_and_another_model(tmp_path):
    expert, options = CountingExpert(), {"data": tmp_path, "max_episode_steps": 15}
    df.train(Reach, expert, labels=300, **options)
    larger = df.train(Reach, expert, labels=600, data=tmp_path)
    assert expert.call_count == larger.labels == larger.expert_calls == 600
    assert larger.evaluation.mean_steps == 15

    retrained = df.train(
        Reach, expert, data=tmp_path, model={"members": 2, "layers": [{"units": 24}]}
    )
    assert expert.call_count == retrained.labels == 600 and retrained.versions > larger.versions
    assert retrained.evaluation.success_rate >= 0.9 <= get_true_success_rate(retrained.policy)

    for env, settings, message in [
        (Reach, {"method": "bc"}, "has labels with method='dagger', not 'bc'"),
        (Dock, {"labels": 900}, r"different spaces: observation is .*\(3,\) and .*\(2,\)"),
    ]:
        with pytest.raises(df.AlreadyExists, match=message):
            df.train(env, expert, data=tmp_path, **settings)
    assert df.train(Reach, data=tmp_path).policy.onnx == retrained.policy.onnx


def test_demonstrations_train_alone_and_do_not_spend_the_expert_budget(tmp_path, demonstrations):
    options = {"demonstrations": demonstrations, "data": tmp_path / "runs"}
    alone = df.train(Reach, **options)
    assert (alone.labels, alone.steps, alone.expert_calls) == (600, 600, 0)
    assert alone.evaluation.success_rate >= 0.9 <= get_true_success_rate(alone.policy)

    expert = CountingExpert()
    for _ in range(2):
        continued = df.train(Reach, expert, labels=100, **options)
        assert (continued.labels, continued.expert_calls, expert.call_count) == (700, 100, 100)
        assert continued.evaluation.success_rate >= 0.9


def test_initial_policy_with_few_labels_keeps_its_skill(client, tmp_path, demonstrations):
    initial = df.train(Reach, move_to_goal, demonstrations=demonstrations, labels=50)
    assert (initial.labels, initial.expert_calls) == (650, 50)
    initial.policy.save(tmp_path / "initial.onnx")
    result = df.train(Reach, move_to_goal, labels=16, initial_policy=tmp_path / "initial.onnx")
    assert result.labels == 16 and get_true_success_rate(result.policy) >= 0.9

    for _ in range(2):
        run = client.create_run("reach", *SPACES, initial_policy=initial.policy, exist_ok=True)
        assert run.status().versions == 1 and get_true_success_rate(run.policy()) >= 0.9
    for policy in initial.policy, tmp_path / "missing.onnx", demonstrations, 7:
        with pytest.raises(df.InvalidInput, match="initial_policy"):
            client.create_run(
                "dock", Dock.observation_space, Dock.action_space, initial_policy=policy
            )
    assert client.runs() == ["reach"]


def test_target_success_stops_collection():
    result = df.train(Reach, move_to_goal, target_success=0.9, stop_on_success=True)
    assert result.labels < 50_000 and get_true_success_rate(result.policy) >= 0.85


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "expert: expected an expert, demonstrations, or a run with labels"),
        ({"demonstrations": "demos.npz", "labels": 10}, "labels: expected None"),
        ({"demonstrations": "missing.npz"}, "missing.npz"),
    ],
)
def test_training_without_labels_is_rejected(arguments, message):
    with pytest.raises(df.InvalidInput, match=message):
        df.train(Reach, **arguments)
