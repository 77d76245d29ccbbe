"""The teleop rollout's safe action and resets, and its behavior with a full outbox."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import daggerfleet as df
from daggerfleet.v1.console_pb2 import View
from harness.envs import Dock
from harness.teleop import SimulatedOperator
from harness.waiting import wait_until

SAFE_ACTION = 0.25


class EndlessDock(Dock):
    """Logs its actions, and passes the step count to `on_step`, which may raise."""

    def __init__(self, on_step):
        self.actions, self.on_step = [], on_step

    def step(self, action):
        self.actions.append(float(action[0]))
        self.on_step(len(self.actions))
        return *super().step(action)[:3], False, {}


@pytest.fixture
def run(client):
    controls = {"rate": 200, "safe": [SAFE_ACTION]}
    return client.create_run(
        "robot", Dock.observation_space, Dock.action_space, method="hg", controls=controls
    )


def test_box_action_requires_an_explicit_safe_action(client):
    run = client.create_run("arm", Dock.observation_space, Dock.action_space, method="hg")
    env = EndlessDock(on_step=pytest.fail)
    env.reset = pytest.fail
    with pytest.raises(df.InvalidInput, match=r"controls\.safe: run 'arm' has a Box action"):
        run.rollout(env, df.Operator())


def test_last_safe_step_is_executed_and_recorded(run):
    stop = threading.Event()
    env = EndlessDock(lambda step_count: step_count == 5 and stop.set())
    run.rollout(env, df.Operator(), stop=stop)
    dataset = run.dataset()
    assert env.actions == dataset["action"][:, 0].tolist() == [SAFE_ACTION] * 6
    assert dataset["step"].tolist() == list(range(6)) and not dataset["labelled"].any()
    expected_modes = [df.ControlMode.STANDBY] * 5 + [df.ControlMode.SAFETY_STOP]
    assert dataset["control_mode"].tolist() == expected_modes


def test_safe_step_after_an_error_is_not_recorded_and_keeps_the_first_error(run):
    def fail_from_third_step(step_count):
        if step_count >= 3:
            raise RuntimeError(f"step {step_count}")

    env = EndlessDock(fail_from_third_step)
    with pytest.raises(RuntimeError, match="step 3"):
        run.rollout(env, df.Operator())
    assert len(env.actions) == 4
    assert run.dataset()["truncated"].tolist() == [False, False, True]


def test_full_outbox_keeps_stepping_without_recording(run, server, caplog):
    stop, outbox_bytes = threading.Event(), 1000  # Fewer than 20 rows.

    def interrupt_server(step_count):
        if step_count == 1:
            server.kill()
        elif step_count == 100:
            server.start()
            stop.set()

    env = EndlessDock(interrupt_server)
    run.rollout(env, df.Operator(), stop=stop, outbox_bytes=outbox_bytes)
    assert env.actions == [SAFE_ACTION] * 101 and "the outbox is full" in caplog.text
    assert 0 < run.status().steps < 20


class ResetCountingDock(Dock):
    def __init__(self, horizon):
        self.horizon, self.reset_count = horizon, 0

    def reset(self, **arguments):
        self.reset_count += 1
        return super().reset(**arguments)[0], {"task": "dock"}

    def step(self, action):
        return *super().step(action)[:3], self.steps == self.horizon, {"success": False}


def wait_for_views(operator, worker_id, view_count):
    """Waits for `view_count` new views, so for at least as many iterations of the control loop."""
    view = operator.watch_worker(worker_id)
    last_number = view.number + view_count
    while view.number < last_number:
        view = operator.watch_worker(worker_id, view.number)
    return view


@pytest.mark.parametrize("cause", ["pause", "lost operator", "paused at the start"])
@pytest.mark.parametrize(("horizon", "max_episode_steps"), [(4, None), (None, 4)])
def test_reset_waits_until_an_operator_ends_the_stop(run, cause, horizon, max_episode_steps):
    run.update(max_episode_steps=max_episode_steps)
    env, stop, operator = ResetCountingDock(horizon), threading.Event(), SimulatedOperator(run)
    if cause == "paused at the start":
        run.pause()
    with ThreadPoolExecutor() as executor:
        rollout = executor.submit(run.rollout, env, df.Operator(), stop=stop)
        try:
            (worker_id,) = operator.wait_for_operable_workers()
            if cause == "lost operator":
                wait_until(lambda: operator.hold_control(worker_id, 0.1) or run.status().labels)
            else:
                run.pause()
            wait_until(lambda: operator.watch_worker(worker_id).driver == View.STOPPED)
            reset_count = 0 if cause == "paused at the start" else env.reset_count
            wait_for_views(operator, worker_id, 10)
            run.resume()
            assert wait_for_views(operator, worker_id, 10).driver == View.STOPPED
            assert env.reset_count == reset_count

            def take_control():
                operator.hold_control(worker_id, 0.1)
                return env.reset_count > reset_count + 1

            wait_until(take_control)
        finally:
            stop.set()
        rollout.result()
    ended = [episode for episode in run.list_episodes() if episode.ended]
    assert {(each.steps, each.success, each.task) for each in ended} == {(4, False, "dock")}
