"""The on-disk outbox in both SDKs."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from harness.cli import get_cli_error, run_cli
from harness.counter_task import LANGUAGES, kill_server_and_worker
from harness.outbox import write_invalid_batch
from harness.waiting import wait_until

pytestmark = pytest.mark.parametrize("language", LANGUAGES)

ROBOT_OPTIONS = {"evaluates": False, "delay": 0.002}


@pytest.fixture
def run(create_counter_run):
    learner = {"samples_per_label": 2, "final_samples_per_label": 1}
    return create_counter_run(method="hg", learner=learner)


def get_stored_labels(worker, run):
    return worker.get_stored_keys(run.dataset(), labelled_only=True)


def assert_stored_labels_cover(durable_keys, worker, run):
    """Checks that the stored labels are a prefix of the ledger, and include `durable_keys`."""
    stored_keys = get_stored_labels(worker, run)
    assert len(stored_keys) >= len(durable_keys)
    assert stored_keys == worker.read_ledger_keys()[: len(stored_keys)]


def test_other_sdk_replays_orphaned_outbox_after_run_has_finished(
    language, run, start_worker, server, outbox_directory
):
    worker = start_worker(language, **ROBOT_OPTIONS)
    # The worker gets its first version after the first round.
    wait_until(lambda: run.status().round > 0 and run.dataset()["version"].any())
    durable_keys = kill_server_and_worker(server, worker, run)
    run.finish()
    run.wait()
    (other_language,) = set(LANGUAGES) - {language}
    start_worker(other_language, **ROBOT_OPTIONS).wait()
    assert_stored_labels_cover(durable_keys, worker, run)
    assert run.dataset()["version"][-1] > 0
    assert run.wait().labels == run.versions()[-1].labels
    assert not list(outbox_directory.iterdir())


def test_two_copies_of_an_outbox_are_stored_once(
    language, run, start_worker, server, outbox_directory, tmp_path
):
    worker = start_worker(language, **ROBOT_OPTIONS)
    durable_keys = kill_server_and_worker(server, worker, run)
    (stream,) = run_cli("outbox", "list")["streams"]
    copy_directory = shutil.copytree(outbox_directory, tmp_path / "copy")
    for directory in outbox_directory, copy_directory:
        result = run_cli("outbox", "send", directory, "--server", server.address)
        assert result == {"steps": stream["steps"]}
    assert_stored_labels_cover(durable_keys, worker, run)


def test_outbox_of_deleted_run_is_kept_and_can_be_sent_to_another_run(
    language, run, start_worker, server, create_counter_run
):
    kill_server_and_worker(server, start_worker(language, **ROBOT_OPTIONS), run)
    run.delete()
    send_command = "outbox", "send", "--server", server.address
    assert "run 'counter' was deleted" in get_cli_error(*send_command)
    (stream,) = run_cli("outbox", "list")["streams"]
    target_run = create_counter_run("target")
    sent_steps = run_cli(*send_command, "--into=target")["steps"]
    assert sent_steps == stream["steps"] == target_run.status().steps > 0
    assert target_run.status().lost_batches == 0


def test_stale_restore_is_reported_and_later_steps_are_stored(
    language, run, start_worker, server, tmp_path
):
    worker = start_worker(language, **ROBOT_OPTIONS)
    wait_until(lambda: run.status().labels)
    run_cli("backup", tmp_path / "backup", "--server", server.address)
    labels_after_backup = run.status().labels
    wait_until(lambda: run.status().labels > labels_after_backup + 500)
    server.restore_backup(tmp_path / "backup", tmp_path / "restored")
    lost_batch_count = wait_until(lambda: run.status().lost_batches)
    run.finish()
    stderr = worker.wait(expect_failure=True)
    assert f"has lost {lost_batch_count} batches that it had acked" in stderr
    stored_keys, ledger = get_stored_labels(worker, run), worker.read_ledger_keys()
    assert stored_keys[-1] == ledger[-1]
    assert len(set(stored_keys)) == len(stored_keys) < len(ledger)


def test_full_outbox_warns_and_blocks_collection_until_drained(language, run, start_worker, server):
    worker = start_worker(language, **ROBOT_OPTIONS, outbox_bytes=60_000)
    wait_until(lambda: run.status().labels)
    server.kill()
    assert any("the outbox is full" in line for line in worker.process.stderr)
    time.sleep(1)
    count_when_full = len(worker.read_ledger_keys())
    time.sleep(0.5)
    assert len(worker.read_ledger_keys()) < count_when_full + 5
    server.start()
    wait_until(lambda: len(worker.read_ledger_keys()) > count_when_full + 100)
    run.finish()
    worker.wait()
    assert get_stored_labels(worker, run) == worker.read_ledger_keys()


def test_refused_batch_is_quarantined_and_unreadable_files_are_reported(
    language, create_counter_run, start_worker, outbox_directory
):
    run = create_counter_run(labels=100)
    write_invalid_batch(run, outbox_directory)
    corrupt_path = outbox_directory / f"{run.id}.corrupt.sqlite"
    corrupt_path.write_text("not a database" * 100)
    newer_format_path = outbox_directory / f"{run.id}.newer.sqlite"
    with closing(sqlite3.connect(newer_format_path)) as database:
        database.execute("PRAGMA user_version = 9")

    stderr = start_worker(language, evaluates=False).wait()
    assert "it is set aside in" in stderr
    assert str(corrupt_path) in stderr
    assert "has format 9" in stderr
    assert (run.status().labels, run.status().refused_batches) == (100, 1)
    corrupt_path.unlink()
    newer_format_path.unlink()
    (stream,) = run_cli("outbox", "list")["streams"]
    assert (stream["steps"], stream["refusal"]) == (0, "observation: the column is missing")


def test_unwritable_outbox_stops_worker_before_first_step(
    language, run, start_worker, outbox_directory
):
    outbox_directory.touch()
    worker = start_worker(language, **ROBOT_OPTIONS)
    assert "DAGGERFLEET_OUTBOX" in worker.wait(expect_failure=True)
    assert worker.read_ledger_keys() == []
