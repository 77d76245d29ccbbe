"""A worker's teleoperation stream. client/cpp/teleop_client.cc is the C++ equivalent."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import grpc

from daggerfleet._transport.channel import RETRY_INTERVAL_SECONDS, Channel
from daggerfleet._transport.takeover_state import TakeoverState, TeleopCommand
from daggerfleet._transport.view import RenderFunction, ViewBuilder, add_image_to_view
from daggerfleet.errors import Error
from daggerfleet.spaces import Array, Spaces
from daggerfleet.v1.console_pb2 import OperatorCommand, View, WorkerTelemetry
from daggerfleet.v1.service_pb2 import Hello

_POLL_INTERVAL_SECONDS = 0.05
# A WATCH command requests telemetry for this long.
_WATCH_TIMEOUT_SECONDS = 2.0
_TELEMETRY_INTERVAL_SECONDS = 0.05


class TeleopClient:
    """Sends telemetry to the dashboard and receives an operator's commands.

    A background thread reconnects until `close` is called. Unless `accepts_operator` is set, the
    client also closes when nobody is watching. `close` is thread-safe; the other methods are for
    the worker's thread.
    """

    def __init__(
        self, channel: Channel, hello: Hello, spaces: Spaces, *, accepts_operator: bool
    ) -> None:
        self.is_closed = False
        self._channel, self._accepts_operator = channel, accepts_operator
        self._view_builder = ViewBuilder(spaces)
        self._first_message = WorkerTelemetry(
            run=hello.run, worker=hello.stream_id, operated=accepts_operator
        )
        self._condition = threading.Condition()  # Guards writes to `is_closed` and all below.
        self._call: Any = None
        self._pending_view: tuple[View, Array | None] | None = None  # With its RGB image.
        self._pending_reward, self._pending_expert_steps = 0.0, 0
        self._watch_deadline = 0.0
        if not accepts_operator:
            self._watch_deadline = time.monotonic() + _WATCH_TIMEOUT_SECONDS
        self._last_telemetry_time = 0.0
        self._takeover = TakeoverState()
        threading.Thread(target=self._run, name="daggerfleet-teleop", daemon=True).start()

    def is_telemetry_due(self) -> bool:
        """Rate-limits the telemetry of a worker that is watched but not operated."""
        return time.monotonic() - self._last_telemetry_time >= _TELEMETRY_INTERVAL_SECONDS

    def send_telemetry(
        self,
        view: View,
        observation: Sequence[Array],
        action: Any,
        render: RenderFunction | None = None,
        reward: float = 0.0,
    ) -> None:
        """Adds the step to `view` and queues it, replacing any unsent view. Does not block."""
        image = None
        if time.monotonic() < self._watch_deadline:
            image = self._view_builder.capture_image(observation, render)
        self._view_builder.add_step(observation, action, view)
        with self._condition:
            self._pending_view, self._last_telemetry_time = (view, image), time.monotonic()
            self._pending_reward += reward
            self._pending_expert_steps += view.driver == View.EXPERT
            self._condition.notify_all()

    def wait_for_step(self, scheduled_time: float) -> bool:
        """Returns True once the next step is due, which is early if the worker stops.

        Returns False after 50 ms otherwise, so that the caller can poll other state.
        `scheduled_time` is on the monotonic clock.
        """
        with self._condition:
            wait_seconds = self._takeover.get_step_time(scheduled_time) - time.monotonic()
            if wait_seconds > 0:
                self._condition.wait(min(wait_seconds, _POLL_INTERVAL_SECONDS))
            return time.monotonic() >= self._takeover.get_step_time(scheduled_time)

    def set_suspended(self, is_suspended: bool) -> None:
        with self._condition:
            self._takeover.set_suspended(is_suspended)

    def is_stopped(self) -> bool:
        with self._condition:
            return self._takeover.is_stopped(time.monotonic())

    def take_command(self) -> TeleopCommand:
        with self._condition:
            return self._takeover.take_command(time.monotonic())

    def stamp_view(self, scheduled_time: float, view: View) -> None:
        with self._condition:
            self._takeover.stamp_view(max(scheduled_time, time.monotonic()), view)

    def close(self) -> None:
        with self._condition:
            self.is_closed = True
            self._condition.notify_all()
            if self._call is not None:
                self._call.cancel()

    def _run(self) -> None:
        while not self.is_closed:
            call_ended = threading.Event()
            # The worker's main stream encounters the same errors, and reports them.
            with suppress(grpc.RpcError, Error, ValueError):
                with self._condition:
                    if self.is_closed:
                        return
                    messages = self._generate_messages(call_ended)
                    call = self._channel.get_method("Attend")(messages, wait_for_ready=True)
                    self._call = call
                for command in call:
                    self._handle_command(command)
            with self._condition:
                call_ended.set()
                self._condition.notify_all()
            time.sleep(RETRY_INTERVAL_SECONDS)

    def _generate_messages(self, call_ended: threading.Event) -> Iterator[WorkerTelemetry]:
        """Runs on a gRPC thread, which keeps image compression out of the control loop."""
        yield self._first_message
        while True:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._pending_view or call_ended.is_set(), _WATCH_TIMEOUT_SECONDS
                )
                if not self._accepts_operator and time.monotonic() > self._watch_deadline:
                    self.is_closed = True
                if call_ended.is_set() or self.is_closed:
                    return
                if self._pending_view is None:
                    continue
                view, image = self._pending_view
                reward, expert_steps = self._pending_reward, self._pending_expert_steps
                self._pending_view, self._pending_reward, self._pending_expert_steps = None, 0.0, 0
            if image is not None:
                add_image_to_view(image, view)
            yield WorkerTelemetry(view=view, reward=reward, expert_steps=expert_steps)

    def _handle_command(self, command: OperatorCommand) -> None:
        with self._condition:
            if command.kind == OperatorCommand.WATCH:
                self._watch_deadline = time.monotonic() + _WATCH_TIMEOUT_SECONDS
            else:
                self._takeover.handle_command(command, time.monotonic())
