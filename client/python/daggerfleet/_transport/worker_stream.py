"""A worker's stream to the server. client/cpp/worker_stream.cc is the C++ equivalent."""

import logging
import random
import threading
import time
from typing import Any

import grpc

from daggerfleet._transport.channel import Channel
from daggerfleet._transport.journal import Journal
from daggerfleet._transport.log_throttle import LogThrottle
from daggerfleet._transport.message_handler import LOST_BATCHES, MessageHandler
from daggerfleet._transport.message_sender import MessageSender
from daggerfleet._transport.outbox import Outbox
from daggerfleet._transport.outbox_writer import OutboxWriter
from daggerfleet._transport.server_state import FLUSH_INTERVAL_SECONDS, Connection, ServerState
from daggerfleet._transport.teleop_client import TeleopClient
from daggerfleet.errors import DataLoss, Error, Unavailable
from daggerfleet.policy import Policy
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import service_pb2 as pb

_CLOSE_TIMEOUT_SECONDS = 0.5
_RECONNECT_DELAY_RANGE_SECONDS = 0.02, 0.22

_logger = logging.getLogger("daggerfleet")


class WorkerStream:
    """Delivers an outbox, reconnects indefinitely, and loads policy versions in the background.

    The public methods are for the worker's thread. Three other threads run until `close`: one
    connects and runs the MessageHandler, one of gRPC's runs the MessageSender, and one is the
    OutboxWriter's.
    """

    def __init__(self, channel: Channel, hello: pb.Hello, outbox: Outbox) -> None:
        """`outbox` must be open. Other workers' orphaned outboxes beside it are delivered too."""
        self.state = ServerState(Connection(last_sent=outbox.last_acked))
        self.teleop_client: TeleopClient | None = None
        """None until somebody watches or operates this worker."""

        self._channel, self._hello, self._outbox = channel, hello, outbox
        # Also guards `_call` and `teleop_client`. Notified when `state.revision` changes.
        self._condition = outbox.condition
        self._call: Any = None
        self._reported_lost_batch_count = 0
        self._full_throttle = LogThrottle()
        self._replay_streams: list[WorkerStream] = []
        if outbox.journal and not outbox.is_recovered:
            self._replay_streams = replay_orphaned_outboxes(channel, outbox.journal, outbox.spaces)

        self._sender = MessageSender(hello, outbox, self.state)
        self._handler = MessageHandler(outbox, self.state, self._sender.request_flush)
        self._writer = OutboxWriter(outbox, self.state, self._sender.request_flush)
        if outbox.is_replayed:
            self._sender.stop()
        self._network_thread = threading.Thread(
            target=self._run_reconnect_loop, name="daggerfleet", daemon=True
        )
        self._network_thread.start()

    def wait_for_update(self, revision: int) -> None:
        """Flushes, then blocks while `state.revision` is `revision`, up to the flush interval."""
        self._sender.request_flush()
        with self._condition:
            if self.state.revision == revision:
                self._condition.wait(FLUSH_INTERVAL_SECONDS)

    def wait_until_ready(self) -> None:
        """Blocks until `state.phase` is known. Raises `state.error`, or Unavailable on timeout."""
        state, timeout, start_time = self.state, self._channel.connect_timeout, time.monotonic()
        while True:
            revision = state.revision
            if state.phase is not None:
                return
            if state.error is not None:
                raise state.error
            if timeout is not None and time.monotonic() - start_time > timeout:
                raise Unavailable(
                    f"the server at {self._channel.address} is unavailable: no response within "
                    f"{timeout} s"
                )
            self.wait_for_update(revision)

    def request_flush(self) -> None:
        """Sends the records so far without waiting for the flush interval. Does not block."""
        self._sender.request_flush()

    def send_heartbeat(self) -> None:
        """Renews the worker's lease on its credits and assignment, at the next idle flush."""
        self._sender.send_heartbeat()

    def is_disconnected(self) -> bool:
        """Returns whether the server is unreachable or has stopped acking."""
        return not self.state.connection.is_established or self._outbox.is_stalled

    def is_outbox_full(self) -> bool:
        """Also logs an error, at a limited rate, while the result is true."""
        if not self._outbox.is_full:
            return False
        if self._full_throttle.try_acquire():
            _logger.error("the outbox is full, so collection waits: %s", self.describe_backlog())
        return True

    def describe_backlog(self) -> str:
        """Says how many steps are unacked, and how many of them are on disk. Does not block."""
        (saved, unsaved, _), journal = self._outbox.count_steps(), self._outbox.journal
        description = f"{saved + unsaved} steps are not acked by {self._channel.address}"
        if journal is None:
            return description
        if not unsaved:
            return f"{description}, and wait in {journal.path}"
        unsaved_description = self._writer.describe_unsaved_steps(unsaved)
        return f"{description}; {saved} steps are saved in {journal.path}; {unsaved_description}"

    def open_teleop_client(self, *, accepts_operator: bool) -> TeleopClient:
        """Returns the open client or a new one. `accepts_operator` always makes a new one."""
        with self._condition:
            if self.teleop_client and accepts_operator:
                self.teleop_client.close()
            if self.teleop_client is None or self.teleop_client.is_closed:
                self.teleop_client = TeleopClient(
                    self._channel,
                    self._hello,
                    self._outbox.spaces,
                    accepts_operator=accepts_operator,
                )
            return self.teleop_client

    def get_telemetry_client(self) -> TeleopClient | None:
        """Returns the teleop client if somebody is watching and the next view is due."""
        client = self.teleop_client
        return client if client and not client.is_closed and client.is_telemetry_due() else None

    def get_step_allowance(self, connection: Connection, env_count: int) -> int:
        """Returns how many environments may step, and requests credits if the balance is low.

        The result is `env_count` or 0, except for the remainder at the end of the label budget.
        """
        balance = connection.credits_granted - connection.credits_spent
        if balance < connection.refill_threshold or balance < env_count:
            is_request_useful = balance <= 0 or not connection.is_final_grant
            if is_request_useful and not connection.is_request_pending:
                self._sender.request_credits(connection, env_count)
            if balance < env_count:
                return max(balance, 0) if connection.is_final_grant else 0
        return env_count

    def return_credits(self, connection: Connection) -> None:
        """Returns unspent credits to the server, and cancels a pending request."""
        self._sender.request_credits(connection, 0)

    def take_assignment(self, connection: Connection) -> tuple[pb.Assignment, Policy | None] | None:
        with self._condition:
            assignment, connection.assignment = connection.assignment, None
        return assignment

    def drain(self, timeout: float | None) -> None:
        """Blocks until every record is acked.

        Raises `state.error`; or DataLoss after `timeout` seconds or if the server lost batches.
        Before it raises, it saves the unacked steps, and the error says how many it could not save.
        """
        start_time, throttle = time.monotonic(), LogThrottle(delay_first=True)
        while True:
            with self._condition:
                revision = self.state.revision
                is_empty = not (self._outbox.records or self._outbox.unacked)
            if is_empty or not self._network_thread.is_alive():
                break
            if timeout is not None and time.monotonic() - start_time > timeout:
                self._writer.save()
                raise DataLoss(self.describe_backlog())
            if throttle.try_acquire():
                _logger.warning("%s; still trying", self.describe_backlog())
            self.wait_for_update(revision)
        for stream in self._replay_streams:
            try:
                stream.drain(None if timeout is None else start_time + timeout - time.monotonic())
            except Error as error:  # Only logged, since this worker's own steps are unaffected.
                _logger.error("an earlier worker's outbox: %s", error)
        if self.state.error is not None:
            self._note_unsaved_steps(self.state.error)
            raise self.state.error
        if self._handler.lost_batch_count > self._reported_lost_batch_count:
            self._reported_lost_batch_count = self._handler.lost_batch_count
            raise DataLoss(LOST_BATCHES % self._reported_lost_batch_count)

    def close(self) -> None:
        """Disconnects. Unacked steps stay in the journal, or are lost without one: drain first."""
        for stream in self._replay_streams:
            stream.close()
        self._sender.stop()
        with self._condition:
            if self.teleop_client:
                self.teleop_client.close()
        # Let the sender half-close the call, so that the server receives any returned credits.
        is_connected = self.state.connection.is_established
        self._network_thread.join(_CLOSE_TIMEOUT_SECONDS if is_connected else 0)
        with self._condition:
            if self._call is not None:
                self._call.cancel()
        self._writer.close()
        if self._handler.has_joined:
            self._channel.closed_stream_ids.add(self._hello.stream_id)

    def _note_unsaved_steps(self, error: BaseException) -> None:
        if self._outbox.journal:
            self._writer.save()
            counts = self._outbox.count_steps()
            if step_count := counts.unsaved + counts.unsaved_refused:
                note = self._writer.describe_unsaved_steps(step_count)
                if note not in getattr(error, "__notes__", ()):  # Each flush raises it again.
                    error.add_note(note)

    def _run_reconnect_loop(self) -> None:
        stop_requested, throttle = self._sender.stop_requested, LogThrottle()
        jitter = random.Random()  # The global generator belongs to the user.
        while not stop_requested.is_set():
            try:
                self._run_connection(self.state.connection)
            except Exception as error:
                cause: Exception = error
                if isinstance(error, grpc.RpcError):
                    cause = self._channel.translate_error(error)
                if not isinstance(cause, Unavailable):
                    self.state.record_error(cause)
                    stop_requested.set()
                elif not stop_requested.is_set() and throttle.try_acquire():
                    _logger.warning("reconnecting: %s", cause)
            self._handler.handle_disconnection()
            stop_requested.wait(jitter.uniform(*_RECONNECT_DELAY_RANGE_SECONDS))

    def _run_connection(self, connection: Connection) -> None:
        with self._condition:
            if self._sender.stop_requested.is_set():
                return
            messages = self._sender.generate_messages(connection)
            self._call = call = self._channel.get_method("Work")(messages, wait_for_ready=True)
        try:
            for message in call:
                with self._condition:
                    if message.HasField("watched") and not self._sender.stop_requested.is_set():
                        self.open_teleop_client(accepts_operator=False)
                self._handler.handle_message(connection, message)
                if self._outbox.is_replayed:
                    self._sender.stop()
        finally:
            call.cancel()


def create_replay_stream(channel: Channel, orphan: Journal, spaces: Spaces) -> WorkerStream:
    """Returns a stream that delivers an orphaned journal under its own stream id, then stops."""
    outbox = Outbox(spaces, spends_credits=True)
    outbox.load_journal(orphan)
    orphan.hello.evaluates = orphan.hello.collects_offline = False
    return WorkerStream(channel, orphan.hello, outbox)


def replay_orphaned_outboxes(
    channel: Channel, journal: Journal, spaces: Spaces
) -> list[WorkerStream]:
    """Starts a replay stream for each orphan that has the directory and the run of `journal`."""
    orphans = list(Journal.open_orphaned(journal.path.parent, journal.hello.run.id))
    return [create_replay_stream(channel, orphan, spaces) for orphan in orphans]
