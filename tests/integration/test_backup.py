"""`daggerfleet backup`, `restore` and `check`."""

import shutil

import numpy as np
import pytest

import daggerfleet as df
from harness.cli import get_cli_error, run_cli
from harness.waiting import wait_until


def test_online_backup_restores_a_prefix_and_run_resumes(
    create_counter_run, start_worker, server, tmp_path
):
    run = create_counter_run(labels=3000)
    worker = start_worker("c++", delay=0.001)
    wait_until(lambda: run.status().versions > 1)
    run_cli("backup", tmp_path / "backup", "--server", server.address)
    worker.wait()
    full_dataset = run.dataset()
    restored_count = server.restore_backup(tmp_path / "backup", tmp_path / "restored")["labels"]
    assert 0 < restored_count < 3000
    for name, column in run.dataset().items():
        assert (column == full_dataset[name][:restored_count]).all(), name
    start_worker("c++").wait()
    assert run.wait().labels == 3000


def test_failed_backup_or_restore_changes_no_file(create_counter_run, server, tmp_path):
    run = create_counter_run(labels=3000)
    run.add(np.random.default_rng(0).random((500, 3)), np.zeros((500, 2)))
    backup_path = tmp_path / "backup"
    run_cli("backup", backup_path, "--server", server.address)
    valid_bytes = backup_path.read_bytes()
    error = get_cli_error("restore", backup_path, "--data", server.data_directory)
    assert "already contains a store" in error

    server.kill()
    run_cli("backup", backup_path, "--server", server.address, expect_failure=True)
    assert backup_path.read_bytes() == valid_bytes
    assert not list(tmp_path.glob("*.partial"))

    one_bit_flipped = valid_bytes[:9000] + bytes([valid_bytes[9000] ^ 1]) + valid_bytes[9001:]
    for invalid_bytes, expected_error in (
        (valid_bytes[:-6], "truncated"),
        (one_bit_flipped, "corrupt"),
        (b"labels: 1", "is not a file from"),
    ):
        backup_path.write_bytes(invalid_bytes)
        assert expected_error in get_cli_error("restore", backup_path, "--data", tmp_path / "new")
        assert not list(tmp_path.glob("new/*"))


def test_recorder_reports_data_loss_after_stale_restore(server, create_counter_run, tmp_path):
    run = create_counter_run()
    run.pause()
    stale_directory = shutil.copytree(server.data_directory, tmp_path / "stale")
    recorder = run.recorder()
    recorder.step([1, 2, 3], label=[0, 0])
    recorder.flush()
    server.data_directory = stale_directory
    server.restart()
    recorder.step([1, 2, 3], label=[0, 0])
    with pytest.raises(df.DataLoss, match="was it restored from a backup"):
        recorder.close()
    assert (run.status().lost_batches, run.status().labels) == (1, 1)
