"""Runs and uploads that exceed the server's memory for training, alone or together."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from daggerfleet._transport.upload import upload_requests
from daggerfleet.v1 import service_pb2 as pb
from harness.envs import Dock, add_labels
from harness.server import Server
from harness.waiting import wait_until

DOCK_SPACES = Dock.observation_space, Dock.action_space
CAMERA_SPACES = Box(0, 255, (96, 128, 3), np.uint8), Box(-1, 1, (1,))
LARGE_BATCHES = {"batch_size": 8192}
REFUSAL = r"run '{}' needs about \d{{4}} MiB to train, .* limit for training is 512 MiB"


@pytest.fixture
def server_flags():
    return ["--memory=64MB"]


def test_a_run_that_can_never_fit_is_refused_at_create_update_and_fork(client):
    with pytest.raises(df.InvalidInput, match=REFUSAL.format("large")):
        client.create_run("large", *CAMERA_SPACES, learner=LARGE_BATCHES)
    run = client.create_run("small", *CAMERA_SPACES)
    with pytest.raises(df.InvalidInput, match=REFUSAL.format("small")):
        run.update(learner=LARGE_BATCHES)
    with pytest.raises(df.InvalidInput, match=REFUSAL.format("fork")):
        client.fork_run(run, "fork", learner=LARGE_BATCHES)

    assert list(client.runs()) == ["small"]
    assert client.run("small").handle.config.learner.batch_size == 32


def test_a_stored_run_that_no_longer_fits_fails_alone_until_it_is_updated(tmp_path):
    with Server(tmp_path / "data", "--memory=1GB") as server, df.connect(server.address) as client:
        client.create_run("large", *CAMERA_SPACES, labels=8, learner={"batch_size": 1024})
    with Server(tmp_path / "data", "--memory=1MB") as server, df.connect(server.address) as client:
        large, other = client.run("large"), client.create_run("other", *DOCK_SPACES, labels=600)
        large.add(np.zeros((8, 96, 128, 3), np.uint8), np.zeros((8, 1)))
        add_labels(other, "worker")

        with pytest.raises(df.RunFailed, match=r"run 'large' needs about \d+ MiB"):
            large.wait()
        assert other.wait().versions > 0
        large.update(learner={"batch_size": 2}, model={"members": 1})
        assert large.wait().versions > 0


def test_runs_that_do_not_fit_together_take_turns(client):
    # Each reserves about 350 MiB, and takes one step.
    settings = {
        "model": {"members": 1, "layers": [1800, 1800]},
        "learner": {"batch_size": 2, "samples_per_label": 1, "max_samples_per_label": 1},
    }
    first, second = (client.create_run(name, *DOCK_SPACES, **settings) for name in ("a", "b"))
    first.add([[0, 0], [1, 1]], [[0], [1]])
    second.add([[0, 0], [1, 1]], [[0], [1]])

    assert "run 'b' is waiting for" in wait_until(lambda: second.status().waiting_reason)
    wait_until(lambda: second.status().versions)
    assert first.status().versions == 1
    assert not second.status().waiting_reason


@pytest.mark.parametrize(
    ("total_bytes", "message"),
    [(2**30 + 1, "at most 1024 MiB"), (200 << 20, "run 'mine' needs about 800 MiB"), (9, "9 were")],
)
def test_an_upload_is_refused_by_its_stated_size(client, total_bytes, message):
    run = client.create_run("mine", *DOCK_SPACES, learner="external")
    request = pb.PublishRequest(run=run.handle.request, total_bytes=total_bytes, last=True)
    with pytest.raises(df.InvalidInput, match=message):
        upload_requests(client.channel, "PublishPolicy", iter([request]))
