"""`sampling` decides what learners train on, and follows the episodes' outcomes."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from daggerfleet.v1 import service_pb2 as pb
from harness.waiting import wait_until

SPACES = Box(-1, 1, (2,)), Box(-1, 1, (1,))
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (200, 2)).astype(np.float32)


def fetch_sample(run):
    """Returns the flattened columns of 4,000 samples."""
    request = pb.SampleRequest(run=run.handle.request, rows=4000)
    batch = run.handle.channel.call("Sample", request)
    return {column.name: np.frombuffer(column.data, column.dtype) for column in batch.columns}


def get_mean_action(run):
    return run.policy("latest").act_batch(OBSERVATIONS)[0].mean()


def test_training_follows_outcomes_that_change_later(client):
    sampling = {"episodes": {"success": True}}
    run = client.create_run("outcomes", *SPACES, model="ridge", sampling=sampling)
    run.add(OBSERVATIONS, np.full((200, 1), 0.5))
    run.add(OBSERVATIONS, np.full((200, 1), -0.5))
    negative, positive = run.list_episodes()
    run.update_episode(positive, success=True)
    wait_until(lambda: run.status().versions)
    assert get_mean_action(run) == pytest.approx(0.5, abs=0.05)

    run.update_episode(negative, success=True)
    run.update_episode(positive, success=False)
    wait_until(lambda: get_mean_action(run) == pytest.approx(-0.5, abs=0.05))


@pytest.mark.parametrize(("method", "expected_share"), [("hg", 0.5), ("dagger", 10 / 410)])
def test_corrections_are_half_of_an_hg_runs_samples(client, method, expected_share):
    run = client.create_run("corrections", *SPACES, method=method, learner="external")
    run.add(OBSERVATIONS, np.zeros((200, 1)))
    with run.recorder(outbox=False) as recorder:
        for observation in OBSERVATIONS:
            recorder.step(observation, label=[0.0])
        recorder.end_episode()
        recorder.step(OBSERVATIONS[0], action=[0.0], control_mode=df.ControlMode.POLICY)
        for observation in OBSERVATIONS[:10]:
            recorder.step(observation, label=[1.0])
    sample = fetch_sample(run)
    assert sample["label"].mean() == pytest.approx(expected_share, abs=0.03)
    assert (sample["control_mode"] == df.ControlMode.EXPERT).all()
    # Dividing by the weight recovers the mean over the stored labels.
    unweighted_mean = np.average(sample["label"], weights=1 / sample["weight"])
    assert unweighted_mean == pytest.approx(10 / 410, abs=0.01)


def test_samples_follow_changed_tags_and_settings(client):
    run = client.create_run("tags", *SPACES, learner="external")
    run.add(OBSERVATIONS, np.zeros((200, 1)))
    run.add(OBSERVATIONS, np.ones((200, 1)), tags=["slip"])
    assert fetch_sample(run)["label"].mean() == pytest.approx(0.5, abs=0.03)
    run.update(sampling={"weights": [{"episodes": {"tags": ["slip"]}, "weight": 0}]})
    assert not fetch_sample(run)["label"].any()
    run.update_episode(run.list_episodes(tags=["slip"])[0], tags=[])
    assert fetch_sample(run)["label"].mean() == pytest.approx(0.5, abs=0.03)
