"""Damage to a store's files stays in its run, and `daggerfleet repair` salvages the rest."""

import random

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box

import daggerfleet as df
from harness.cli import get_cli_error, run_cli
from harness.disk_faults import flip_bit, list_blob_files, tear_last_write
from harness.policies import make_constant_model
from harness.waiting import wait_until

IMAGE_SPACE = Box(0, 255, (48, 64, 3), np.uint8)
VECTOR_SPACE, ACTION_SPACE = Box(-10, 10, (2,)), Box(-1, 1, (1,))
IMAGES = np.random.default_rng(0).integers(0, 256, (60, *IMAGE_SPACE.shape), np.uint8)


@pytest.fixture
def camera_run(client):
    """A run with three batches of 10, 30 and 20 rows. They are in one blob file."""
    run = client.create_run("camera", IMAGE_SPACE, ACTION_SPACE, learner="external")
    for images in np.split(IMAGES, [10, 40]):
        run.add(images, np.zeros((len(images), 1)))
    return run


@pytest.fixture
def healthy_run(client):
    run = client.create_run("healthy", VECTOR_SPACE, ACTION_SPACE, method="hg", learner="external")
    run.add(np.ones((5, 2)), np.zeros((5, 1)))
    return run


def erase_middle_sectors(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(20_000))


def damage_second_batch(server, damage=flip_bit):
    (path,) = list_blob_files(server.data_directory)
    damage(path)


def assert_only_second_batch_is_missing(run):
    assert np.array_equal(run.dataset()["observation"], np.delete(IMAGES, range(10, 40), axis=0))
    wait_until(lambda: run.status().damaged_batches)
    status = run.status()
    assert (status.damaged_batches, status.steps, status.labels) == (1, 30, 30)


@pytest.mark.parametrize("damage", [flip_bit, erase_middle_sectors])
def test_damaged_batch_stops_no_read_write_backup_or_deletion(
    camera_run, healthy_run, server, tmp_path, damage
):
    damage_second_batch(server, damage)
    server.restart()
    run_cli("backup", tmp_path / "backup", "--server", server.address)
    assert_only_second_batch_is_missing(camera_run)
    assert "record_damaged" in server.log_path.read_text()
    healthy_run.add(np.zeros((1, 2)), np.zeros((1, 1)))
    camera_run.delete()
    assert run_cli("check", "--server", server.address)["labels"] == 6

    report = server.restore_backup(tmp_path / "backup", tmp_path / "restored")
    assert len(report["quarantined"]) == 1
    assert_only_second_batch_is_missing(camera_run)


def test_check_fails_once_and_quarantines_the_batch_in_every_fork(camera_run, client, server):
    fork = client.fork_run("camera", "fork")
    damage_second_batch(server)
    error = get_cli_error("check", "--server", server.address)
    assert "run 'camera': batch 1" in error
    assert "run 'fork': batch 1" in error
    server.restart()
    report = run_cli("check", "--server", server.address)
    assert (len(report["quarantined"]), report["labels"]) == (2, 60)
    for run in camera_run, fork:
        assert_only_second_batch_is_missing(run)


def test_damaged_policy_file_fails_only_its_own_readers(client, healthy_run, server):
    run = client.create_run("damaged", VECTOR_SPACE, ACTION_SPACE, learner="external")
    model = onnx.load_from_string(make_constant_model(0.5))
    model.doc_string = random.Random(0).randbytes(100_000).hex()
    run.publish(model.SerializeToString())
    flip_bit(list_blob_files(server.data_directory)[0])
    server.restart()

    with healthy_run.recorder() as recorder:
        with pytest.raises(df.DataLoss, match="version 1"):
            run.policy()
        with run.recorder():
            wait_until(lambda: "version 1" in run.status().worker_error)
        recorder.step([0, 0], label=[0])
    assert healthy_run.status().labels == 6
    assert "writes_refused" not in server.log_path.read_text()
    run.publish(make_constant_model(0.25))
    run.recorder().close()


def test_repair_says_what_was_lost_and_keeps_the_original(camera_run, healthy_run, server):
    directory = server.data_directory
    assert "another server" in get_cli_error("repair", "--data", directory)
    server.kill()
    assert run_cli("repair", "--data", directory)["original"] == ""
    assert [path.name for path in directory.iterdir()] == ["store"]

    damage_second_batch(server)
    tear_last_write(directory, random.Random(0))
    log_path = max(directory.glob("store/*.log"))
    log_bytes = log_path.read_bytes()
    report = run_cli("repair", "--data", directory)
    assert "torn last write" in report["corrected"][0]
    assert "run 'camera'" in report["lost"][0]
    assert "30 of its 60 labels" in report["lost"][0]
    assert (directory / report["original"] / "store" / log_path.name).read_bytes() == log_bytes
    server.start()
    assert_only_second_batch_is_missing(camera_run)
    assert healthy_run.status().labels == 5


def test_repair_recovers_the_commits_around_an_unreadable_one(healthy_run, server):
    with healthy_run.recorder() as recorder:
        for step in range(20):
            recorder.step([step / 7, 1], label=[0])
            recorder.flush()
    server.kill()
    log_path = max(server.data_directory.glob("store/*.log"))
    offset = log_path.read_bytes().index(np.float32([9 / 7, 1]).tobytes())
    for path in log_path, log_path.parent / "mirror" / log_path.name:
        flip_bit(path, offset)
    assert "daggerfleet repair" in get_cli_error("check", "--data", server.data_directory)

    report = run_cli("repair", "--data", server.data_directory)
    assert "24 of its 25 labels" in report["lost"][-1]
    server.start()
    stored_steps = np.rint(healthy_run.dataset()["observation"][5:, 0] * 7)
    assert stored_steps.tolist() == [step for step in range(20) if step != 9]
    healthy_run.add(np.zeros((1, 2)), np.zeros((1, 1)))
    assert run_cli("check", "--server", server.address)["labels"] == 25
