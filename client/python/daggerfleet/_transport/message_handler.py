"""Applies the server's messages to a worker's state and outbox."""

import logging
from collections.abc import Callable

from daggerfleet._transport.outbox import Outbox
from daggerfleet._transport.server_clock import get_steady_time
from daggerfleet._transport.server_state import Connection, GateParameters, ServerState
from daggerfleet.errors import InvalidInput
from daggerfleet.policy import Policy
from daggerfleet.v1 import service_pb2 as pb

LOST_BATCHES = "the server has lost %d batches that it had acked: was it restored from a backup?"

_logger = logging.getLogger("daggerfleet")


class MessageHandler:
    """Used by the thread that receives. It holds the outbox's condition while it writes state.

    A version that cannot be loaded is not an error of the stream: it is logged, reported to the
    server and skipped, as is its assignment.
    """

    def __init__(self, outbox: Outbox, state: ServerState, on_reply: Callable[[], None]) -> None:
        """Calls `on_reply` after it queues a message for the server."""
        self.has_joined = False
        self.lost_batch_count = 0
        """Batches that the server acked, but no longer has."""
        self._outbox, self._state, self._on_reply = outbox, state, on_reply
        self._was_convolutional = False

    def handle_message(self, connection: Connection, message: pb.ServerMessage) -> None:
        state, kind = self._state, message.WhichOneof("kind")
        if kind == "policy":
            self._handle_policy_chunk(connection, message.policy)
            return
        with self._outbox.condition:
            if kind == "welcome":
                self._handle_welcome(connection, message.welcome)
            elif kind == "ack":
                self._handle_ack(message.ack)
            # Ignore a grant that was in flight when the request was cancelled.
            elif kind == "grant" and connection.is_request_pending:
                connection.refill_threshold = message.grant.credits // 2 + 1
                connection.is_final_grant = message.grant.last
                connection.credits_granted += message.grant.credits
                connection.is_request_pending = False
            elif kind == "assignment":
                policy = connection.assigned_policy if message.assignment.version else None
                is_runnable = policy is not None or not message.assignment.version
                connection.assignment = (message.assignment, policy) if is_runnable else None
            elif kind == "gate" and message.gate.version == getattr(state.novice[0], "version", 0):
                state.novice = state.novice[0], GateParameters(message.gate)
            elif kind == "notice":
                self._handle_notice(connection, message.notice)
            self._notify_update()

    def handle_disconnection(self) -> None:
        """Replaces the connection, which discards its credits and its assignment."""
        with self._outbox.condition:
            self._state.connection.is_closed = True
            self._state.connection = Connection(last_sent=self._outbox.last_acked)
            self._notify_update()

    def _notify_update(self) -> None:
        self._state.revision += 1
        self._outbox.condition.notify_all()

    def _handle_welcome(self, connection: Connection, welcome: pb.ServerMessage.Welcome) -> None:
        connection.is_established = self.has_joined = True
        self._state.first_seed = self._state.first_seed or welcome.first_seed
        if welcome.HasField("time"):
            clock = self._outbox.server_clock
            clock.synchronize(welcome.time, connection.hello_time, get_steady_time())
        if welcome.lost_batches > self.lost_batch_count:
            self.lost_batch_count = welcome.lost_batches
            _logger.error(LOST_BATCHES, self.lost_batch_count)

    def _handle_ack(self, ack: pb.ServerMessage.Ack) -> None:
        self._outbox.release(ack)
        if ack.refusal:
            journal = self._outbox.journal
            location = f"; it is set aside in {journal.path}" if journal else ""
            error = InvalidInput(f"the server refused a batch: {ack.refusal}{location}")
            self._state.record_error(error)

    def _handle_notice(self, connection: Connection, notice: pb.ServerMessage.Notice) -> None:
        state = self._state
        if notice.policy_withdrawn:
            if state.novice[0] is not None:
                state.novice = None, state.novice[1]
                state.withdrawal_count += 1
            self._report_load_status(connection, 0, "")
        label_limit = self._outbox.acked_expert_calls + notice.remaining_labels
        state.label_limit = label_limit if notice.HasField("remaining_labels") else None
        state.max_episode_steps = notice.max_episode_steps
        state.stop_on_success = notice.stop_on_success
        state.offline_seconds = notice.offline_seconds
        self._outbox.batch_builder.set_jpeg_quality(notice.jpeg_quality)
        # `phase` is last, because workers start as soon as it is set.
        state.paused, state.phase_reason, state.phase = notice.paused, notice.reason, notice.phase

    def _handle_policy_chunk(self, connection: Connection, chunk: pb.PolicyChunk) -> None:
        if self._outbox.is_recovered:  # A replay stream runs no policy.
            return
        connection.policy_chunks.append(chunk.data)
        if not chunk.last:
            return
        state, policy, load_error = self._state, None, ""
        try:
            policy = self._load_policy(b"".join(connection.policy_chunks))
        except Exception as error:  # Includes MemoryError.
            load_error = str(error) or repr(error)
            _logger.error("cannot load version %d: %s", chunk.version, load_error)
        connection.policy_chunks.clear()
        with self._outbox.condition:
            # Loading an older version for an assignment does not clear the error of a newer one.
            if load_error or not chunk.assigned or chunk.version >= connection.unloadable_version:
                self._report_load_status(connection, chunk.version, load_error)
            if chunk.assigned:
                connection.assigned_policy = policy
            elif policy is not None or state.novice[0] is None:
                state.novice = policy, GateParameters(chunk.gate)
            self._notify_update()

    def _load_policy(self, onnx: bytes) -> Policy:
        # A rollout replaces each version too soon for optimization to pay off. Convolutional
        # versions are always optimized, and predicting that avoids loading them twice.
        policy = Policy(onnx, optimize=self._was_convolutional or not self._outbox.spends_credits)
        self._was_convolutional = policy.is_convolutional
        return policy

    def _report_load_status(self, connection: Connection, version: int, error: str) -> None:
        """Queues a PolicyLoadError. An empty `error` only clears an earlier one."""
        if error or connection.unloadable_version:
            connection.unloadable_version = version if error else 0
            report = {"version": version, "message": error}
            connection.unsent_load_error = pb.WorkerMessage(policy_load_error=report)
            self._on_reply()
