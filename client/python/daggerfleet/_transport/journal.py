"""An outbox's file: one SQLite database for each stream.

client/cpp/journal.cc uses the same format, so either SDK can deliver the other's files.
"""

import logging
import os
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from google.protobuf.message import DecodeError

from daggerfleet.errors import DataLoss
from daggerfleet.v1 import service_pb2 as pb

_FORMAT_VERSION = 1
# Another worker may briefly lock a new file to check whether it is orphaned.
_CREATE_LOCK_TIMEOUT_SECONDS = 10.0
# VACUUM copies the used pages through memory, so it runs only if there are few of them.
_MIN_RECLAIMED_BYTES = _MAX_COPIED_BYTES = 16 << 20
_MIN_RECLAIMED_TO_COPIED_RATIO = 8

_logger = logging.getLogger("daggerfleet")


@dataclass
class OutboxEntry:
    """A batch with its sequence number."""

    number: int
    step_count: int
    byte_count: int
    message: pb.WorkerMessage | None = None
    """None if the batch is only in the journal."""
    refusal: str | None = None
    """The server's reason, if it refused the batch."""
    expert_calls: int = 0
    """0 for a batch that was recovered from a journal."""


def get_default_outbox_directory() -> Path:
    state_home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(os.environ.get("DAGGERFLEET_OUTBOX") or Path(state_home, "daggerfleet/outbox"))


def _make_file_prefix(run_id: str) -> str:
    """Sanitizes the id, which comes from the network and must not be interpreted as a path."""
    return re.sub("[^A-Za-z0-9]", "-", run_id) + "."


class Journal:
    """Holds an exclusive lock on its file until closed. Thread-safe. I/O errors raise DataLoss.

    Use `create` or `open_orphaned` to get an instance.
    """

    def __init__(self, path: Path, database: sqlite3.Connection, hello: pb.Hello) -> None:
        self.path = path.absolute()
        self.hello = hello
        """The stream's first message. In an orphan, `acked` is the last ack that was saved."""
        self._database = database
        self._lock = threading.Lock()

    @classmethod
    def create(cls, directory: Path, hello: pb.Hello) -> Self:
        """Creates the file for a new stream, and `directory` if necessary."""
        path = directory / f"{_make_file_prefix(hello.run.id)}{hello.stream_id}.sqlite"
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            database = _lock_database(path, create=True)
        except (OSError, sqlite3.Error) as error:
            raise DataLoss(
                f"outbox: cannot write in {directory} ({error}); set `outbox` or "
                "DAGGERFLEET_OUTBOX to another directory"
            ) from error
        with _translate_errors(path):
            database.execute(f"PRAGMA user_version = {_FORMAT_VERSION}")
            database.execute("CREATE TABLE stream (hello, acked)")
            database.execute(
                "CREATE TABLE batches "
                "(number INTEGER PRIMARY KEY, steps, refusal, message NOT NULL)"
            )
            database.execute("INSERT INTO stream VALUES (?, 0)", [hello.SerializeToString()])
            database.commit()
        return cls(path, database, hello)

    @classmethod
    def open_orphaned(cls, directory: Path, run_id: str) -> Iterator[Self]:
        """Opens the run's files that no worker has locked. Logs and skips unreadable files."""
        for path in sorted(directory.glob(f"{_make_file_prefix(run_id)}*.sqlite")):
            database = None
            try:
                database = _lock_database(path, create=False)
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version == _FORMAT_VERSION:
                    data, acked = database.execute("SELECT hello, acked FROM stream").fetchone()
                    hello = pb.Hello.FromString(data)
                    hello.acked = acked
                    database.commit()
                    yield cls(path, database, hello)
                    continue
                if version:  # Version 0 is a new file that its worker is about to lock.
                    _logger.error("the outbox %s has format %d: upgrade daggerfleet", path, version)
            except (sqlite3.Error, DecodeError) as error:
                if getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_BUSY and path.exists():
                    _logger.error("the outbox %s cannot be read: %s", path, error)
            if database:
                database.close()

    def list_entries(self) -> list[OutboxEntry]:
        """Returns the entries after `hello.acked`, in order and without their messages."""
        query = "SELECT number, steps, length(message) FROM batches WHERE number > ? ORDER BY 1"
        with self._lock, _translate_errors(self.path):
            return [OutboxEntry(*row) for row in self._database.execute(query, [self.hello.acked])]

    def read_message(self, number: int) -> pb.WorkerMessage:
        query = "SELECT message FROM batches WHERE number = ?"
        with self._lock, _translate_errors(self.path):
            row = self._database.execute(query, [number]).fetchone()
            message: pb.WorkerMessage = pb.WorkerMessage.FromString(row[0] if row else b"")
        if message.delivery.number != number:
            raise DataLoss(f"the outbox {self.path}: batch {number} is missing or corrupt")
        return message

    def update(self, entries: Sequence[OutboxEntry], acked: int) -> None:
        """In one synced transaction, saves `entries` and deletes accepted batches up to `acked`.

        Refused batches are kept, with the reason.
        """
        with self._lock, _translate_errors(self.path), self._database as database:
            database.execute("BEGIN")
            for entry in entries:
                if entry.message is not None:
                    row = entry.number, entry.step_count, entry.message.SerializeToString()
                    database.execute("INSERT OR IGNORE INTO batches VALUES (?, ?, NULL, ?)", row)
                if entry.refusal:
                    parameters = entry.refusal, entry.number
                    database.execute("UPDATE batches SET refusal = ? WHERE number = ?", parameters)
            # Deleting last avoids reusing pages in the transaction that frees them, which would
            # copy their old contents to the rollback journal.
            database.execute("DELETE FROM batches WHERE number <= ? AND refusal IS NULL", [acked])
            database.execute("UPDATE stream SET acked = ?", [acked])

    def reclaim_space(self) -> None:
        """Shrinks the file if it is large and almost empty, as it is after a backlog is acked."""
        with self._lock, _translate_errors(self.path):
            page_size, page_count, free_page_count = (
                self._database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_size", "page_count", "freelist_count")
            )
            used_bytes = (page_count - free_page_count) * page_size
            min_free_bytes = max(_MIN_RECLAIMED_BYTES, _MIN_RECLAIMED_TO_COPIED_RATIO * used_bytes)
            if used_bytes <= _MAX_COPIED_BYTES and free_page_count * page_size >= min_free_bytes:
                self._database.execute("VACUUM")

    def close(self) -> None:
        """Releases the lock, and deletes the file if it holds no batch."""
        with self._lock, _translate_errors(self.path):
            try:
                if not self._database.execute("SELECT 1 FROM batches LIMIT 1").fetchone():
                    Path(f"{self.path}-journal").unlink(missing_ok=True)
                    self.path.unlink(missing_ok=True)
            finally:
                self._database.close()


def _lock_database(path: Path, *, create: bool) -> sqlite3.Connection:
    """Returns a connection that holds the exclusive lock and has an open transaction."""
    database = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}",
        uri=True,
        timeout=_CREATE_LOCK_TIMEOUT_SECONDS if create else 0,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        database.execute("PRAGMA synchronous = FULL")
        # Some builds of SQLite enable this, which writes every deleted page twice more.
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("PRAGMA temp_store = MEMORY")
        database.execute("PRAGMA journal_size_limit = 1048576")
        # Lock first. In exclusive locking mode, a connection would keep its shared lock while it
        # waited for the exclusive one, and two such connections would block each other.
        database.execute("BEGIN EXCLUSIVE")
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
    except sqlite3.Error:
        database.close()
        raise
    return database


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, DecodeError) as error:
        raise DataLoss(f"the outbox {path.absolute()}: {error}") from error
