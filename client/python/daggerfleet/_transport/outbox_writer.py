"""The thread that compresses an outbox's records and saves them, whatever the network does."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from daggerfleet._transport.journal import Journal
from daggerfleet._transport.log_throttle import LogThrottle
from daggerfleet._transport.outbox import Outbox
from daggerfleet._transport.server_state import FLUSH_INTERVAL_SECONDS, ServerState
from daggerfleet.errors import DataLoss

# A backlog is written in several transactions, so that a nearly full disk saves what fits.
_TRANSACTION_BYTES = 16 << 20
_SAVE_TIMEOUT_SECONDS = 5.0

_logger = logging.getLogger("daggerfleet")


class OutboxWriter:
    """Runs until `close`, or until a recovered outbox is acked. It then closes the journal.

    While the disk fails, batches stay in memory and can still be sent. Thread-safe.
    """

    def __init__(self, outbox: Outbox, state: ServerState, on_batch: Callable[[], None]) -> None:
        """Calls `on_batch` after it builds a batch, and records unexpected errors in `state`."""
        self._outbox, self._state, self._on_batch = outbox, state, on_batch
        self._write_error: DataLoss | None = None
        self._error_throttle = LogThrottle()
        self._condition = threading.Condition()  # Guards the attributes below.
        self._requested_save = self._completed_save = 0
        self._is_closing = self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="daggerfleet-outbox", daemon=True)
        self._thread.start()

    def save(self) -> None:
        """Blocks until the records so far are in the journal or a write fails, for up to 5 s."""
        with self._condition:
            self._requested_save = request = self._requested_save + 1
            self._condition.notify_all()
            self._condition.wait_for(
                lambda: self._completed_save >= request or self._is_closed, _SAVE_TIMEOUT_SECONDS
            )

    def describe_unsaved_steps(self, step_count: int) -> str:
        cause = f": {self._write_error}" if self._write_error else ""
        return f"{step_count} steps are only in memory, and may be lost on exit{cause}"

    def close(self) -> None:
        """Blocks until the last write has succeeded or failed."""
        with self._condition:
            self._is_closing = True
            self._condition.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_closed:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._is_closing or self._requested_save > self._completed_save,
                    FLUSH_INTERVAL_SECONDS,
                )
                request, is_last = (
                    self._requested_save,
                    self._is_closing or self._outbox.is_replayed,
                )
            try:
                self._run_pass(is_last=is_last)
            except Exception as error:
                self._state.record_error(error)
            with self._condition:
                self._completed_save, self._is_closed = request, is_last
                self._condition.notify_all()

    def _run_pass(self, *, is_last: bool) -> None:
        outbox, journal = self._outbox, self._outbox.journal
        if journal is None:
            if outbox.batch_builder.has_frame_columns and not is_last:
                self._build_batches()
            return
        try:
            self._build_batches()
        finally:
            self._update_journal(journal)
            if is_last:
                self._close_journal(journal)

    def _build_batches(self) -> None:
        remaining_count = len(self._outbox.records)
        while remaining_count > 0 and (consumed_count := self._outbox.build_batch()):
            remaining_count -= consumed_count
            self._on_batch()

    def _update_journal(self, journal: Journal) -> None:
        try:
            while self._write_transaction(journal, _TRANSACTION_BYTES) >= _TRANSACTION_BYTES:
                pass
            self._write_error = None
        except DataLoss as error:
            self._write_error = error
            if self._error_throttle.try_acquire():
                _logger.error("%s; steps are kept in memory", error)
            # If the disk is full, deleting the acked batches makes room for the next attempt.
            with suppress(DataLoss):
                self._write_transaction(journal, 0)

    def _write_transaction(self, journal: Journal, max_bytes: int) -> int:
        """Returns the bytes of the batches that it wrote."""
        update = self._outbox.get_journal_update(max_bytes)
        if update is None:
            return 0
        journal.update(*update)
        self._outbox.mark_journaled(*update)
        with suppress(DataLoss):  # The file stays valid.
            journal.reclaim_space()
        return sum(entry.byte_count for entry in update[0])

    def _close_journal(self, journal: Journal) -> None:
        counts = self._outbox.count_steps()
        if step_count := counts.unsaved + counts.unsaved_refused:
            _logger.error("%d steps were neither acked nor saved in %s", step_count, journal.path)
        try:
            journal.close()
        except DataLoss as error:
            _logger.error("%s", error)
