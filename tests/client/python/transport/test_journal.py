"""The disk usage of an outbox's file."""

import sqlite3
from contextlib import closing
from pathlib import Path

from daggerfleet._transport.journal import Journal, OutboxEntry
from daggerfleet.v1 import service_pb2 as pb

MIB = 1 << 20


def make_entry(number):
    batch = {"rows": 1, "columns": [{"data": bytes([number]) * MIB}]}
    return OutboxEntry(
        number, 1, MIB, pb.WorkerMessage(delivery={"number": number, "batch": batch})
    )


def read_written_bytes():
    lines = Path("/proc/thread-self/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["wchar"])


def test_batches_are_written_once_even_if_sqlite_defaults_to_secure_delete(tmp_path, monkeypatch):
    original_connect = sqlite3.connect

    def connect_like_debian(*arguments, **options):
        database = original_connect(*arguments, **options)
        database.execute("PRAGMA secure_delete = ON")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect_like_debian)
    with closing(Journal.create(tmp_path, pb.Hello())) as journal:
        start_bytes = read_written_bytes()
        for number in range(1, 11):
            journal.update([make_entry(number)], number - 1)
        assert 10 * MIB < read_written_bytes() - start_bytes < 11 * MIB


def test_file_shrinks_once_its_backlog_is_acked_and_stays_locked(tmp_path):
    with closing(Journal.create(tmp_path, pb.Hello())) as journal:
        journal.update([make_entry(number) for number in range(1, 21)], 0)
        journal.update([], 19)
        journal.reclaim_space()
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 3 * MIB
        assert journal.read_message(20) == make_entry(20).message
        assert not list(Journal.open_orphaned(tmp_path, ""))
