"""The worker's side of the safety stop. tests/server/teleop covers the whole protocol."""

from hypothesis import given
from hypothesis import strategies as st

from daggerfleet import ControlMode
from daggerfleet._transport.takeover_state import TakeoverState
from daggerfleet.v1.console_pb2 import OperatorCommand, View

EVENT_KINDS = "step", "drive", "hand back", "deliver", "show view", "pause", "resume"


def make_command(kind, view):
    return OperatorCommand(
        kind=kind, action=[0.5], stop_number=view.stop_number, view_expiry_time=view.expiry_time
    )


def run_step(state, now):
    """Returns the step's control mode, and the view that shows it."""
    mode, view = state.take_command(now).mode, View()
    state.stamp_view(now, view)
    return mode, view


def test_only_a_command_from_a_view_of_the_stop_ends_it():
    state = TakeoverState()
    _, early_view = run_step(state, 0)
    state.handle_command(make_command(OperatorCommand.DRIVE, early_view), 0)
    assert state.get_step_time(1) == 0.2
    # The input timed out during a slow step.
    state.handle_command(make_command(OperatorCommand.HAND_BACK, early_view), 0.3)
    mode, stop_view = run_step(state, 0.4)
    assert mode == ControlMode.SAFETY_STOP
    state.handle_command(make_command(OperatorCommand.HAND_BACK, stop_view), 0.5)
    assert run_step(state, 0.6)[0] == ControlMode.POLICY


def test_driving_from_an_expired_view_stops_the_worker():
    state = TakeoverState()
    command = make_command(OperatorCommand.DRIVE, run_step(state, 0)[1])
    for now, expected_mode in (0.99, ControlMode.EXPERT), (1.01, ControlMode.SAFETY_STOP):
        state.handle_command(command, now)
        assert run_step(state, now)[0] == expected_mode


@given(st.randoms(use_true_random=True))
def test_delayed_commands_never_end_a_later_stop(random):
    state, now, is_paused, stop_time = TakeoverState(), 0.0, False, None
    latest_view = shown_view = run_step(state, now)[1]
    latest_view_time = shown_view_time = delivered_view_time = 0.0
    in_flight = []
    for kind in random.choices(EVENT_KINDS, [8, 4, 2, 4, 4, 0.2, 2], k=200):
        now += random.choice([0.01, 0.01, 0.01, 0.3])
        if kind in ("drive", "hand back"):
            command_kind = OperatorCommand.DRIVE if kind == "drive" else OperatorCommand.HAND_BACK
            in_flight.append((make_command(command_kind, shown_view), shown_view_time))
        elif kind == "deliver" and in_flight:
            command, view_time = in_flight.pop(random.randrange(len(in_flight)))
            delivered_view_time = max(delivered_view_time, view_time)
            state.handle_command(command, now)
        elif kind == "show view":
            shown_view, shown_view_time = latest_view, latest_view_time
        elif kind in ("pause", "resume"):
            is_paused = kind == "pause"
            state.set_suspended(is_paused)
        elif kind == "step":
            (mode, latest_view), latest_view_time = run_step(state, now), now
            if mode == ControlMode.SAFETY_STOP:
                stop_time = stop_time or now
            else:
                assert not is_paused and delivered_view_time >= (stop_time or 0)
                stop_time = None
