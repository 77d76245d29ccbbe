"""Demonstrations, training and waiting, through `Run`."""

import time

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box, Discrete

import daggerfleet as df
from harness.envs import Dock, brake, matches_expert_return
from harness.waiting import wait_until

SPACES = Dock.observation_space, Dock.action_space
STATES = np.random.default_rng(0).uniform(-2, 2, (1500, 2))


def test_demonstrations_alone_train_a_policy(client, tmp_path):
    run = client.create_run("dock", *SPACES, method="bc")
    run.add(STATES, brake(STATES))
    assert (run.wait().labels, run.status().expert_calls) == (1500, 0)
    run.policy().save(tmp_path / "p.onnx")
    assert matches_expert_return(df.Policy.load(tmp_path / "p.onnx"))
    model = onnx.load(tmp_path / "p.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)


def test_labels_added_after_the_end_are_trained_on(client):
    run = client.create_run("dock", *SPACES, labels=10)
    run.add(STATES[:10], brake(STATES[:10]))
    run.wait()
    run.add(STATES, brake(STATES))
    run.wait()
    assert run.versions()[-1].labels == 1510 and matches_expert_return(run.policy())


def test_added_rows_are_numbered_within_their_episodes(client):
    run = client.create_run("dock", *SPACES)
    run.add(STATES[:5], brake(STATES[:5])[:, 0], episodes=[7, -3, 7, 7, -3])
    run.add(STATES[:1], [[0.5]])
    dataset = run.dataset()
    assert dataset["step"].tolist() == [0, 0, 1, 2, 1, 0] and len(set(dataset["episode"])) == 3
    assert dataset["observation"][:5] == pytest.approx(STATES[:5])


@pytest.mark.parametrize(
    ("observations", "labels", "message"),
    [
        (STATES, brake(STATES)[1:], "label: expected one for each of 1500 observations, got 1499"),
        (STATES[:, :1], brake(STATES), r"observation: expected shape \(1500, 2\), got \(1500, 1\)"),
        (STATES, np.r_[brake(STATES)[1:], [[np.nan]]], r"label: .* got nan at index \[1499, 0\]"),
    ],
)
def test_rejected_add_stores_nothing(client, observations, labels, message):
    run = client.create_run("dock", *SPACES)
    with pytest.raises(df.InvalidInput, match=message):
        run.add(observations, labels)
    assert run.status().steps == 0 and run.dataset()["observation"].shape == (0, 2)


def test_frames_above_the_default_grpc_message_size_round_trip(client):
    frames = np.random.default_rng(0).integers(0, 256, (400, 84, 84, 3), np.uint8)
    run = client.create_run("frames", Box(0, 255, (84, 84, 3), np.uint8), Discrete(2))
    run.pause()
    run.add(frames, np.zeros(400, int))
    assert (run.dataset()["observation"] == frames).all()


def test_learner_pauses_at_max_samples_per_label(client):
    learner = {"samples_per_label": 8, "max_samples_per_label": 16, "batch_size": 10}
    run = client.create_run("dock", *SPACES, learner=learner)
    run.add(STATES[:100], brake(STATES[:100]))
    wait_until(lambda: run.versions() and run.versions()[-1].updates >= 160)
    time.sleep(0.5)
    assert run.versions()[-1].updates == 160


@pytest.mark.parametrize("is_own_recorder", [False, True])
def test_wait_does_not_finish_a_run_while_a_worker_may_return(client, server, is_own_recorder):
    run = client.create_run("dock", *SPACES, learner="external")
    with (run if is_own_recorder else client.run("dock")).recorder() as recorder:
        recorder.step([0, 0], label=[0])
        recorder.flush()
        server.kill()
        server.start()
        with pytest.raises(TimeoutError, match="still collecting"):
            run.wait(timeout=0.5)
    if not is_own_recorder:
        with pytest.raises(TimeoutError, match="still collecting"):
            run.wait(timeout=0.5)
    assert run.status().joined_workers == 1
