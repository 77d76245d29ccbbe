"""Runs whose built-in learner starts from the weights of a policy file."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from harness.envs import Dock, brake, matches_expert_return
from harness.policies import make_constant_model
from harness.released_policies import RELEASED_MODELS, load_released_policy, sample_values
from harness.server import Server
from harness.waiting import wait_until

SPACES = Dock.observation_space, Dock.action_space
MODEL = {"members": 3, "layers": [48, 32]}


def sample_states(count, low=-1, high=1, seed=0):
    return np.float32(np.random.default_rng(seed).uniform(low, high, (count, 2)))


def compute_labels(states):
    return 0.8 * np.sin(3 * states[:, :1]) * np.cos(states[:, 1:])


def compute_rmse(policy, states, compute_expected=compute_labels):
    return np.sqrt(np.mean((policy.act_batch(states)[0] - compute_expected(states)) ** 2))


def finish_training(run, states, labels):
    """Returns the newest version, which no comparison with the initial policy protects."""
    run.add(states, labels)
    run.finish()
    run.wait()
    policy = run.policy("latest")
    assert run.versions()[-1].updates > 0
    return policy


@pytest.fixture(scope="module")
def initial_policy(tmp_path_factory):
    """A policy that is accurate on [-1, 1]^2."""
    with (
        Server(tmp_path_factory.mktemp("source") / "data") as server,
        df.connect(server.address) as client,
    ):
        states = sample_states(2000)
        run = client.create_run("source", *SPACES, model=MODEL)
        return finish_training(run, states, compute_labels(states))


def test_64_labels_in_a_corner_keep_the_policy_accurate_elsewhere(client, initial_policy):
    run = client.create_run("tuned", *SPACES, initial_policy=initial_policy)
    assert [layer.units for layer in run.handle.config.model.layers] == MODEL["layers"]
    corner, everywhere = sample_states(64, 0.8, 1), sample_states(1000, seed=1)

    policy = finish_training(run, corner, compute_labels(corner))

    assert compute_rmse(policy, everywhere) <= 1.1 * compute_rmse(initial_policy, everywhere)
    assert compute_rmse(policy, corner) < compute_rmse(initial_policy, corner)


def test_new_states_are_learned_without_forgetting_the_old_ones(client, initial_policy):
    run = client.create_run("tuned", *SPACES, initial_policy=initial_policy)
    new_states = sample_states(300, 1.2, 1.7)
    assert compute_rmse(initial_policy, new_states) > 0.1

    policy = finish_training(run, new_states, compute_labels(new_states))

    assert compute_rmse(policy, new_states) < 0.03
    assert compute_rmse(policy, sample_states(1000, seed=1)) < 0.03


def test_enough_labels_override_the_initial_policy(client, initial_policy):
    run = client.create_run("tuned", *SPACES, initial_policy=initial_policy)
    states = sample_states(1000)

    finish_training(run, states, -compute_labels(states))

    test_states = sample_states(1000, seed=1)
    assert compute_rmse(run.policy("best"), test_states, lambda x: -compute_labels(x)) < 0.03


def test_the_weights_survive_a_restart_a_retraction_and_a_fork(server, client, initial_policy):
    settings = {"keep_versions": 1, "rounds": {"labels": 50}}
    run = client.create_run("tuned", *SPACES, initial_policy=initial_policy, **settings)
    server.restart()
    corner, everywhere = sample_states(64, 0.8, 1), sample_states(1000, seed=1)
    with run.recorder(worker="wrong") as recorder:
        recorder.add(everywhere, -compute_labels(everywhere))
    wait_until(lambda: run.status().versions > 1)
    run.retract(worker="wrong")
    fork = client.fork_run(run, "fork")

    for trained_run in run, fork:
        policy = finish_training(trained_run, corner, compute_labels(corner))
        assert compute_rmse(policy, everywhere) < 0.02
        trained_run.delete()


def test_creating_the_run_again_changes_nothing(client, initial_policy):
    run = client.create_run("tuned", *SPACES, initial_policy=initial_policy)
    states = sample_states(8)
    finish_training(run, states, compute_labels(states))
    version_count = run.status().versions

    run = client.create_run("tuned", *SPACES, initial_policy=initial_policy, exist_ok=True)

    assert run.status().versions == version_count


def test_an_update_to_another_model_trains_new_weights(client, initial_policy):
    run = client.create_run("tuned", *SPACES, initial_policy=initial_policy)
    states = sample_states(1000)
    finish_training(run, states, compute_labels(states))

    run.update(model={"layers": [24, 24]})

    run.wait()
    assert [layer.units for layer in run.handle.config.model.layers] == [24, 24]
    assert compute_rmse(run.policy("latest"), states) < 0.05


def test_a_sync_run_is_reproducible(client, initial_policy):
    actions = []
    for name in "first", "second":
        run = client.create_run(
            name, *SPACES, initial_policy=initial_policy, sync=True, labels=900, eval_episodes=0
        )
        run.rollout(Dock(), brake)
        run.wait()
        actions.append(run.policy("latest").act_batch(sample_states(10))[0])
    np.testing.assert_array_equal(*actions)
    assert matches_expert_return(run.policy("latest"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": {"layers": [7]}}, 'file has the model .*"units":48.*run .*"units":7'),
        ({"model": {"members": 4}}, 'file has the model .*"members":3.*run .*"members":4'),
        ({"model": "ridge"}, "file has the model .*run .*ridge"),
        ({"learner": "external"}, "requires the built-in learner"),
    ],
)
def test_conflicting_settings_are_refused(client, initial_policy, settings, message):
    with pytest.raises(df.InvalidInput, match=f"initial_policy: .*{message}"):
        client.create_run("tuned", *SPACES, initial_policy=initial_policy, **settings)


def test_other_files_are_refused(client, initial_policy):
    external = client.create_run("external", *SPACES, learner="external")
    external.publish(make_constant_model(0.5))
    for file, message in [
        (initial_policy.onnx[:1000], "not an ONNX file"),
        (make_constant_model(0.5), "not written by daggerfleet's built-in learner"),
        (external.policy(), "not written by daggerfleet's built-in learner"),
    ]:
        with pytest.raises(df.InvalidInput, match=message):
            client.create_run("tuned", *SPACES, initial_policy=file)
    with pytest.raises(df.InvalidInput, match="initial_policy: observation"):
        client.create_run("tuned", Box(-1, 1, (3,)), SPACES[1], initial_policy=initial_policy)


def test_the_weights_of_released_files_are_loaded_exactly(client):
    for name, (observation_space, action_space, _) in RELEASED_MODELS.items():
        run = client.create_run(
            name,
            observation_space,
            action_space,
            initial_policy=load_released_policy(name),
            learner={"learning_rate": 1e-12, "batch_size": 2},
        )
        released, observations = run.policy(1), sample_values(observation_space, 16)

        policy = finish_training(run, observations[:2], released.act_batch(observations[:2])[0])

        actions, expected = (source.act_batch(observations)[0] for source in (policy, released))
        # Ridge regression has no learning rate, and applies its penalty once more.
        tolerance = 0.01 if name == "ridge" else 1e-4
        np.testing.assert_allclose(actions, expected, atol=tolerance, err_msg=name)
