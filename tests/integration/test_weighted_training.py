"""What the built-in learner learns under `sampling`."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import daggerfleet as df
from harness.waiting import wait_until

SPACES = Box(-1, 1, (2,)), Box(-1, 1, (1,))


def sample_states(count, low=-1, high=1, seed=0):
    return np.float32(np.random.default_rng(seed).uniform(low, high, (count, 2)))


def demonstrate(states):
    return 0.5 * np.sin(2 * states[:, :1])


def finish_training(run):
    run.finish()
    run.wait(60)
    return run.policy("best")


def train_with_corrections(client, name, correction_count, **settings):
    """Corrects 5,000 demonstrations in one corner, and returns the errors there and elsewhere."""
    run = client.create_run(name, *SPACES, method="hg", model={"members": 1}, **settings)
    states = sample_states(5000)
    run.add(states, demonstrate(states))
    wait_until(lambda: run.status().versions)
    with run.recorder() as recorder:
        recorder.step(states[0], action=recorder.act(states[0])[0], expert_in_control=False)
        for state in sample_states(correction_count, 0.6, 1):
            recorder.step(state, action=[-0.5], expert_in_control=True)
    policy = finish_training(run)

    corner, elsewhere = sample_states(200, 0.65, 0.95, seed=1), sample_states(1000, -1, 0.4, seed=1)
    corner_errors = policy.act_batch(corner)[0] + 0.5
    other_errors = policy.act_batch(elsewhere)[0] - demonstrate(elsewhere)
    return np.abs(corner_errors).mean(), np.abs(other_errors).mean()


def test_40_corrections_outweigh_the_200_demonstrations_that_they_contradict(client):
    corner_error, other_error = train_with_corrections(client, "default", 40)
    assert corner_error < 0.15
    assert other_error < 0.02
    unweighted = {"correction_share": 0}
    assert train_with_corrections(client, "unweighted", 40, sampling=unweighted)[0] > 0.8


def test_a_handful_of_corrections_does_not_harm_other_states(client):
    assert train_with_corrections(client, "default", 3)[1] < 0.02


@pytest.mark.parametrize("model", [{"loss": "squared", "layers": [16]}, "ridge"])
def test_a_squared_loss_fits_the_weighted_mean(client, model):
    sampling = {"weights": [{"episodes": {"tags": ["good"]}, "weight": 9}]}
    run = client.create_run("weighted", *SPACES, model=model, sampling=sampling)
    states = sample_states(500)
    run.add(states, np.full((500, 1), 0.5), tags=["good"])
    run.add(states, np.full((500, 1), -0.5))

    assert finish_training(run).act_batch(states)[0].mean() == pytest.approx(0.4, abs=0.03)


def test_an_svm_follows_the_weighted_majority(client):
    sampling = {"weights": [{"episodes": {"tags": ["good"]}, "weight": 20}]}
    run = client.create_run("weighted", SPACES[0], Discrete(2), model="svm", sampling=sampling)
    states = sample_states(500)
    run.add(states[:100], np.ones(100, np.int64), tags=["good"])
    run.add(states, np.zeros(500, np.int64))

    assert finish_training(run).act_batch(states)[0].mean() > 0.95


def test_training_waits_until_a_label_matches_the_filter(client):
    run = client.create_run("filtered", *SPACES, sampling={"episodes": {"success": True}})
    states = sample_states(300)
    run.add(states, -demonstrate(states), success=False)
    assert "`sampling`" in wait_until(lambda: run.status().waiting_reason)

    run.add(states, demonstrate(states), success=True)

    assert np.abs(finish_training(run).act_batch(states)[0] - demonstrate(states)).mean() < 0.02
    assert not run.status().waiting_reason


def test_a_run_that_ends_without_a_matching_label_fails_with_the_reason(client):
    run = client.create_run("filtered", *SPACES, labels=3, sampling={"episodes": {"task": "lift"}})
    run.add(sample_states(3), np.zeros((3, 1)))
    with pytest.raises(df.RunFailed, match="excluded by `sampling`"):
        run.wait()
