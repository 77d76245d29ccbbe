"""Decides who controls each step of a worker. client/cpp/takeover_state.h is the C++ equivalent."""

from collections.abc import Sequence
from typing import NamedTuple

from daggerfleet._transport.batches import ControlMode
from daggerfleet.v1.console_pb2 import OperatorCommand, View

# An operator's action is valid for this long. Without newer input, the worker stops.
_INPUT_TIMEOUT_SECONDS = 0.2
# A view expires this long after the step that replaces it is due.
_VIEW_TIMEOUT_SECONDS = 1.0


class TeleopCommand(NamedTuple):
    """Who controls one step."""

    mode: ControlMode
    action: Sequence[float] = ()
    """For EXPERT: the operator's action. If it is empty, repeat the last executed action."""


class TakeoverState:
    """Numbers the safety stops, and obeys a command only if it names the latest one.

    Operators learn that number from a view that shows the stop, so no command that was issued
    earlier can end it, however long the network has delayed that command. Not thread-safe. Times
    are in seconds on the monotonic clock.
    """

    def __init__(self) -> None:
        self._mode = ControlMode.POLICY
        self._is_suspended = False
        self._has_new_takeover = False  # Since the last call to `take_command`.
        self._stop_number = 0
        self._executed_stop_number = 0  # `_stop_number` as of the last call to `take_command`.
        self._input_deadline = 0.0
        self._action: Sequence[float] = ()

    def handle_command(self, command: OperatorCommand, now: float) -> None:
        """DRIVE takes or keeps control, and any other kind releases it.

        If the command's view has expired, DRIVE stops the worker, and other kinds are ignored.
        """
        self._stop_if_timed_out(now)
        has_unexecuted_stop = self._stop_number != self._executed_stop_number
        if self._is_suspended or has_unexecuted_stop or command.stop_number != self._stop_number:
            return
        is_stale = command.HasField("view_expiry_time") and now > command.view_expiry_time
        if command.kind != OperatorCommand.DRIVE:
            if not is_stale:
                self._mode = ControlMode.POLICY
        elif is_stale:
            self._stop()
        else:
            self._has_new_takeover |= self._mode != ControlMode.EXPERT
            self._mode, self._action = ControlMode.EXPERT, tuple(command.action)
            self._input_deadline = now + _INPUT_TIMEOUT_SECONDS

    def set_suspended(self, is_suspended: bool) -> None:
        """A suspended worker is stopped and ignores commands. Resuming it is a new stop."""
        if is_suspended != self._is_suspended:
            self._is_suspended = is_suspended
            self._stop()

    def is_stopped(self, now: float) -> bool:
        """Returns whether the worker is in a safety stop, which only an operator can end."""
        self._stop_if_timed_out(now)
        return self._mode == ControlMode.SAFETY_STOP

    def get_step_time(self, scheduled_time: float) -> float:
        """Returns when the next step must run, which is early if the worker stops first."""
        if self._stop_number != self._executed_stop_number:
            return 0.0
        if self._mode != ControlMode.EXPERT:
            return scheduled_time
        return min(scheduled_time, self._input_deadline)

    def take_command(self, now: float) -> TeleopCommand:
        """Returns the command for a step that runs at `now`. Its mode is never STANDBY.

        A takeover that both began and ended since the previous call still controls this one step.
        """
        self._stop_if_timed_out(now)
        self._executed_stop_number = self._stop_number
        had_new_takeover, self._has_new_takeover = self._has_new_takeover, False
        if had_new_takeover or self._mode == ControlMode.EXPERT:
            return TeleopCommand(ControlMode.EXPERT, self._action)
        return TeleopCommand(self._mode)

    def stamp_view(self, next_step_time: float, view: View) -> None:
        """Sets `stop_number` and `expiry_time` in the view that shows the last command's result."""
        view.stop_number = self._executed_stop_number
        view.expiry_time = next_step_time + _VIEW_TIMEOUT_SECONDS

    def _stop(self) -> None:
        self._mode, self._has_new_takeover = ControlMode.SAFETY_STOP, False
        self._stop_number += 1

    def _stop_if_timed_out(self, now: float) -> None:
        if self._mode == ControlMode.EXPERT and now >= self._input_deadline:
            self._stop()
