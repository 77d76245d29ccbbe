"""Produces the messages that a worker sends on its stream."""

import threading
import time
from collections.abc import Iterator

from daggerfleet._transport.outbox import Outbox
from daggerfleet._transport.server_clock import get_steady_time
from daggerfleet._transport.server_state import FLUSH_INTERVAL_SECONDS, Connection, ServerState
from daggerfleet.v1 import service_pb2 as pb


class MessageSender:
    """Sends the outbox's batches in order, and the queued requests after them. Thread-safe."""

    def __init__(self, hello: pb.Hello, outbox: Outbox, state: ServerState) -> None:
        self.stop_requested = threading.Event()
        """Set by `stop`, and if a batch cannot be built or read."""
        self._hello, self._outbox, self._state = hello, outbox, state
        self._flush_requested = threading.Event()
        self._is_heartbeat_pending = False

    def request_flush(self) -> None:
        self._flush_requested.set()

    def send_heartbeat(self) -> None:
        self._is_heartbeat_pending = True

    def request_credits(self, connection: Connection, unit: int) -> None:
        """Queues a request, which is sent after the rows so far. Unit 0 returns the credits."""
        with self._outbox.condition:
            is_empty = connection.credits_granted <= connection.credits_spent
            if unit == 0 and is_empty and not connection.is_request_pending:
                return
            if unit == 0:
                connection.credits_spent = connection.credits_granted
            connection.is_request_pending = unit > 0
            connection.unsent_request = pb.WorkerMessage(request={"unit": unit, "empty": is_empty})
        self._flush_requested.set()

    def stop(self) -> None:
        """Makes the current call send what is queued, and then half-close."""
        self.stop_requested.set()
        self._flush_requested.set()

    def generate_messages(self, connection: Connection) -> Iterator[pb.WorkerMessage]:
        """Yields the requests of one call. Runs on a gRPC thread."""
        connection.hello_time = get_steady_time()
        first_message = pb.WorkerMessage(hello=self._hello)
        first_message.hello.acked, first_message.hello.time = connection.last_sent, time.time()
        yield first_message
        while not connection.is_closed:
            self._flush_requested.clear()
            is_stopping = self.stop_requested.is_set()
            with self._outbox.condition:
                request, connection.unsent_request = connection.unsent_request, None
                load_error, connection.unsent_load_error = connection.unsent_load_error, None
            if load_error is not None:
                yield load_error
            try:
                yield from self._generate_deliveries(connection)
            except Exception as error:  # Reconnecting would only repeat it.
                self._state.record_error(error)
                self.stop()
                return
            if request is not None:
                yield request
            if is_stopping:
                return
            is_idle = not self._flush_requested.wait(FLUSH_INTERVAL_SECONDS)
            if is_idle and self._is_heartbeat_pending:
                self._is_heartbeat_pending = False
                yield pb.WorkerMessage()

    def _generate_deliveries(self, connection: Connection) -> Iterator[pb.WorkerMessage]:
        """Yields the unsent batches, and batches of the records that exist at the start."""
        outbox = self._outbox
        remaining_count = len(outbox.records)
        while True:
            with outbox.condition:
                if connection.is_closed:
                    return
                next_index = connection.last_sent - outbox.last_acked
                entry = outbox.unacked[next_index] if next_index < len(outbox.unacked) else None
                if entry is not None:
                    message = entry.message
                    connection.last_sent += 1
                elif remaining_count <= 0 or not outbox.records:
                    return
                elif outbox.is_send_window_full:
                    outbox.condition.wait(FLUSH_INTERVAL_SECONDS)
                    continue
            if entry is None:
                remaining_count -= outbox.build_batch()
            elif message is not None:
                yield message
            elif outbox.journal:
                yield outbox.journal.read_message(entry.number)
