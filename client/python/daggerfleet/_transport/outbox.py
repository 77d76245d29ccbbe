"""Keeps a worker's steps until the server has made them durable.

client/cpp/outbox.cc is the C++ equivalent.
"""

import os
import threading
import time
from collections import deque
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from daggerfleet._transport.batches import DemonstrationBlock, count_labels, get_row_size
from daggerfleet._transport.journal import Journal, OutboxEntry, get_default_outbox_directory
from daggerfleet._transport.records import Record, RecordBatcher
from daggerfleet._transport.server_clock import ServerClock, get_steady_time
from daggerfleet.errors import DataLoss, InvalidInput
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import data_pb2, service_pb2

DEFAULT_OUTBOX_BYTES = 4 << 30
_MAX_MEMORY_BYTES = 1 << 30
_ROW_OVERHEAD_BYTES = 64  # The Python object that holds a row.
_MAX_BATCHES_IN_FLIGHT = 32
_STALL_TIMEOUT_SECONDS = 0.5

OutboxLocation = str | os.PathLike[str] | bool
"""A directory, True for the default directory, or False for memory only."""


class StepCounts(NamedTuple):
    saved: int
    """The unacked steps that are in the journal."""
    unsaved: int
    """The unacked steps that are only in memory."""
    unsaved_refused: int
    """The refused steps that have yet to be written to the journal."""


class Outbox:
    """A queue of records, followed by a queue of numbered batches that await their acks.

    The worker's thread only appends to `records`. That is atomic, so it needs no lock and
    KeyboardInterrupt cannot leave it half done. Any thread may read the attributes and properties,
    and call the methods. Only `build_batch` is slow.
    """

    def __init__(self, spaces: Spaces, *, spends_credits: bool) -> None:
        """`spends_credits` makes each label count as an expert call."""
        self.spaces, self.spends_credits = spaces, spends_credits
        self._batcher = RecordBatcher(spaces, spends_credits=spends_credits)
        self.batch_builder = self._batcher.batch_builder
        self.server_clock = ServerClock()
        self.condition = threading.Condition()
        """Held while a record becomes a batch, and while `unacked` or `last_acked` changes."""
        self.records: deque[Record] = deque()
        self.record_capacity = 0
        """The outbox is full when `records` has this length. It shrinks as `unacked` grows."""
        self.unacked: deque[OutboxEntry] = deque()
        self.last_acked = 0
        self.step_count = self.label_count = 0  # In all batches built so far.
        self.acked_expert_calls = 0
        # Rows in DemonstrationBlocks. The worker's thread writes the first counter.
        self.block_rows_added = self.block_rows_batched = 0
        self.journal: Journal | None = None
        self.is_recovered = False
        """A recovered outbox is read-only, since a copy of its file may exist elsewhere."""

        self._build_lock = threading.Lock()  # Guards `_batcher`. Acquired before `condition`.
        self._row_bytes = get_row_size(spaces)
        self._max_bytes = DEFAULT_OUTBOX_BYTES
        self._unacked_bytes = self._memory_bytes = 0
        self._last_journaled = 0  # Every batch up to this one is acked or in the journal.
        self._last_journaled_ack = 0
        self._unjournaled_refusals: list[OutboxEntry] = []
        self._last_progress_time = 0.0
        self._adjust_usage(0, 0)

    def open(self, hello: service_pb2.Hello, location: OutboxLocation, max_bytes: int) -> None:
        """Sets the size limit, and creates a journal unless `location` is False."""
        if not isinstance(max_bytes, int) or max_bytes < self._row_bytes:
            raise InvalidInput(
                f"outbox_bytes: expected an int of at least {self._row_bytes} (one row), "
                f"got {max_bytes!r}"
            )
        self._max_bytes = max_bytes
        self._adjust_usage(0, 0)
        if location:
            directory = get_default_outbox_directory() if location is True else Path(location)
            self.journal = Journal.create(directory, hello)

    def load_journal(self, journal: Journal) -> None:
        """In place of `open`, takes over the unacked batches of an orphaned journal."""
        self.journal, self.is_recovered = journal, True
        self.last_acked = self._last_journaled_ack = journal.hello.acked
        self.unacked.extend(journal.list_entries())
        self._last_journaled = self.last_acked + len(self.unacked)

    @property
    def is_full(self) -> bool:
        return len(self.records) >= self.record_capacity

    @property
    def is_replayed(self) -> bool:
        """Whether this is a recovered outbox, and all its batches are acked."""
        return self.is_recovered and not self.unacked

    @property
    def is_send_window_full(self) -> bool:
        """Whether the sender must wait for an ack before it builds another batch."""
        return len(self.unacked) >= _MAX_BATCHES_IN_FLIGHT

    @property
    def is_stalled(self) -> bool:
        """Whether a batch has been waiting for half a second, with no ack in that time."""
        waited_seconds = time.monotonic() - self._last_progress_time
        return bool(self.unacked) and waited_seconds > _STALL_TIMEOUT_SECONDS

    def build_batch(self) -> int:
        """Turns the oldest records into at most one batch. Returns how many it consumed.

        Call it without holding `condition`, since it compresses images and may run the policy.
        """
        records = self.records
        with self._build_lock:
            # An append invalidates the deque's iterators, so `chain` defers creating one to the
            # single C call that copies the records, during which no other thread runs.
            oldest = list(islice(chain(records), self._batcher.max_record_count))
            if not oldest:
                return 0
            batch, consumed_count = self._batcher.build_batch(oldest)
            entry = None if batch is None else self._make_entry(batch)
            label_count = 0 if batch is None else count_labels(batch)
            with self.condition:
                if entry is not None:
                    self._append_entry(entry)
                    self.label_count += label_count
                    if isinstance(oldest[0], DemonstrationBlock):
                        self.block_rows_batched += entry.step_count
                for _ in range(consumed_count):
                    records.popleft()
        return consumed_count

    def release(self, ack: service_pb2.ServerMessage.Ack) -> None:
        """Removes the batches up to and including `ack.number`."""
        with self.condition:
            if ack.number > (last_number := self.last_acked + len(self.unacked)):
                raise DataLoss(
                    f"protocol error: ack for batch {ack.number}, but the last batch sent is "
                    f"{last_number}"
                )
            while self.last_acked < ack.number:
                entry = self.unacked.popleft()
                memory_bytes = 0 if entry.message is None else entry.byte_count
                self._adjust_usage(-entry.byte_count, -memory_bytes)
                self.last_acked += 1
                self.acked_expert_calls += entry.expert_calls
                if self.last_acked == ack.number and ack.refusal and self.journal:
                    entry.refusal = ack.refusal
                    self._unjournaled_refusals.append(entry)
            self._last_journaled = max(self._last_journaled, self.last_acked)
            self._last_progress_time = time.monotonic()

    def get_journal_update(self, max_bytes: int) -> tuple[list[OutboxEntry], int] | None:
        """Returns the arguments for `Journal.update`, or None if it would change nothing.

        The entries are the refusals, and new batches until they exceed `max_bytes`.
        """
        with self.condition:
            entries, byte_count = self._unjournaled_refusals.copy(), 0
            for entry in islice(self.unacked, self._last_journaled - self.last_acked, None):
                if byte_count >= max_bytes:
                    break
                entries.append(entry)
                byte_count += entry.byte_count
            is_stale = entries or self.last_acked > self._last_journaled_ack
            return (entries, self.last_acked) if is_stale else None

    def mark_journaled(self, entries: list[OutboxEntry], acked: int) -> None:
        """Frees the messages' memory after `Journal.update` has succeeded with these arguments."""
        with self.condition:
            self._last_journaled_ack = acked
            self._unjournaled_refusals = [
                entry for entry in self._unjournaled_refusals if entry.number > acked
            ]
            for entry in entries:
                if entry.number > self._last_journaled:
                    self._last_journaled = entry.number
                    self._adjust_usage(0, -entry.byte_count)
                entry.message = None

    def count_steps(self) -> StepCounts:
        with self.condition:
            unsaved = self.block_rows_added - self.block_rows_batched
            unsaved += sum(isinstance(record, bytes) for record in self.records.copy())
            unsaved += sum(entry.step_count for entry in self.unacked if entry.message is not None)
            saved = sum(entry.step_count for entry in self.unacked if entry.message is None)
            refusals = self._unjournaled_refusals
            unsaved_refused = sum(
                entry.step_count for entry in refusals if entry.message is not None
            )
        return StepCounts(saved, unsaved, unsaved_refused)

    def _make_entry(self, batch: data_pb2.Batch) -> OutboxEntry:
        with self.condition:
            number = self.last_acked + len(self.unacked) + 1
        batch.clock_offset = self.server_clock.get_offset(get_steady_time(), time.time())
        message = service_pb2.WorkerMessage(delivery={"number": number, "batch": batch})
        return OutboxEntry(
            number, batch.rows, message.ByteSize(), message, expert_calls=batch.expert_calls
        )

    def _append_entry(self, entry: OutboxEntry) -> None:
        if not self.unacked:
            self._last_progress_time = time.monotonic()
        self.unacked.append(entry)
        self.step_count += entry.step_count
        self._adjust_usage(entry.byte_count, entry.byte_count)

    def _adjust_usage(self, unacked_delta: int, memory_delta: int) -> None:
        self._unacked_bytes += unacked_delta
        self._memory_bytes += memory_delta
        self.record_capacity = min(
            (self._max_bytes - self._unacked_bytes) // self._row_bytes,
            (_MAX_MEMORY_BYTES - self._memory_bytes) // (self._row_bytes + _ROW_OVERHEAD_BYTES),
        )
