"""A fork shares its source's stored data, and neither run's changes reach the other."""

import numpy as np
import pytest

from harness.cli import run_cli
from harness.noise_images import count_directory_bytes, create_image_run, make_noise_images
from harness.waiting import wait_until

IMAGES = make_noise_images(300)
LABELS = np.zeros((300, 1))


@pytest.fixture
def source(client):
    run = create_image_run(client, "source")
    run.add(IMAGES, LABELS, episodes=np.arange(300) // 100)
    return run


def test_fork_copies_no_data_and_outlives_its_source(source, client, server):
    original_bytes = count_directory_bytes(server.data_directory)
    fork = client.fork_run("source", "fork")
    assert count_directory_bytes(server.data_directory) - original_bytes < 100_000
    source.delete()
    server.restart()
    assert (fork.dataset()["observation"] == IMAGES).all()
    assert run_cli("check", "--server", server.address)["labels"] == 300
    fork.delete()
    wait_until(lambda: count_directory_bytes(server.data_directory) < original_bytes - 10**7)


def test_later_changes_stay_in_their_run(source, client, server):
    first, second, third = np.unique(source.dataset(["episode"])["episode"]).tolist()
    retraction = source.retract(episodes=[first])
    source.update_episode(second, task="before")
    with source.recorder() as recorder:
        recorder.step(IMAGES[0], label=[0])
        recorder.flush()
        fork = client.fork_run("source", "fork")
        recorder.step(IMAGES[1], label=[0])
        recorder.end_episode(discard=True)
    source.update_episode(second, task="after")
    fork.undo_retraction(retraction)
    fork.retract(episodes=[third])
    fork.add(IMAGES[:1], LABELS[:1])

    columns = ["row_id", "task"]
    assert source.dataset(columns)["row_id"].tolist() == list(range(100, 300))
    assert set(source.dataset(columns)["task"]) == {"after", ""}
    assert fork.dataset(columns)["row_id"].tolist() == [*range(200), 300, 301]
    assert set(fork.dataset(columns)["task"]) == {"before", ""}
    assert len(fork.list_episodes()) == 4
    assert run_cli("check", "--server", server.address)["labels"] == 402


def test_fork_recognizes_the_imports_of_its_source(client, tmp_path):
    path = tmp_path / "demonstrations.npz"
    np.savez(path, observation=np.eye(3), label=np.eye(3)[:, :2])
    client.import_data("source", path, learner="external")
    client.fork_run("source", "fork")
    assert client.import_data("fork", path).status().labels == 3
