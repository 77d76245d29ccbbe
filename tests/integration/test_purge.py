"""`data purge` erases retracted and discarded rows from the disk and from later backups."""

from contextlib import suppress

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import daggerfleet as df
from harness.cli import run_cli
from harness.noise_images import IMAGE_SHAPE, make_noise_images

OBSERVATION_SPACE = Dict(image=Box(0, 255, IMAGE_SHAPE, np.uint8), state=Box(0, 1, (8,), float))
IMAGES = make_noise_images(6)
STATES = np.random.default_rng(0).random((6, 8))


@pytest.fixture
def run(client):
    """Rows 0 to 3 are one batch of two episodes, and row 4 is discarded."""
    run = client.create_run("robot", OBSERVATION_SPACE, Box(-1, 1, (1,)), learner="external")
    run.add({"image": IMAGES[:4], "state": STATES[:4]}, np.zeros((4, 1)), episodes=[0, 0, 1, 1])
    with run.recorder(outbox=False) as recorder:
        for row in 4, 5:
            recorder.step({"image": IMAGES[row], "state": STATES[row]}, label=[0])
            recorder.flush()
            recorder.end_episode(discard=row == 4)
    return run


def find_rows_in_files(*paths):
    """Returns the indices of the rows whose image or state is in one of the files."""
    contents = b""
    for path in paths:
        with suppress(FileNotFoundError, IsADirectoryError):
            contents += path.read_bytes()
    return [
        row
        for row in range(len(IMAGES))
        if IMAGES[row].tobytes()[:64] in contents or STATES[row, 2:4].tobytes() in contents
    ]


def test_purge_erases_hidden_rows_and_keeps_the_others_with_their_ids(run, server, tmp_path):
    retraction = run.retract(episodes=run.dataset()["episode"][:1])
    assert find_rows_in_files(*server.data_directory.rglob("*")) == list(range(6))
    result = run.purge()
    assert (result.steps, result.labels) == (3, 3)
    run_cli("backup", tmp_path / "backup", "--server", server.address)
    assert find_rows_in_files(tmp_path / "backup", *server.data_directory.rglob("*")) == [2, 3, 5]

    server.restore_backup(tmp_path / "backup", tmp_path / "restored")
    dataset = run.dataset()
    assert dataset["row_id"].tolist() == [2, 3, 5]
    assert (dataset["observation.image"] == IMAGES[[2, 3, 5]]).all()
    assert (dataset["observation.state"] == STATES[[2, 3, 5]]).all()
    with pytest.raises(df.Error, match="was purged, and cannot be undone"):
        run.undo_retraction(retraction)
    assert run.purge().steps == 0


def test_purge_keeps_the_rows_that_a_fork_can_still_restore(run, client, server):
    retraction = run.retract(episodes=run.dataset()["episode"][:1])
    fork = client.fork_run("robot", "fork")
    assert list(run.purge().sharing_runs) == ["fork"]
    fork.undo_retraction(retraction)
    assert (fork.dataset()["observation.image"] == IMAGES[[0, 1, 2, 3, 5]]).all()
    assert find_rows_in_files(*server.data_directory.rglob("*")) == [0, 1, 2, 3, 5]

    fork.delete()
    assert not run.purge().sharing_runs
    assert find_rows_in_files(*server.data_directory.rglob("*")) == [2, 3, 5]
