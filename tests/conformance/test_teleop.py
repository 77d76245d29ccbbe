"""An operator takes control of a worker in either language."""

import sys
import time
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import daggerfleet as df
from daggerfleet.v1.console_pb2 import View
from harness.cli import make_set_flags, run_cli
from harness.counter_task import LANGUAGES
from harness.paths import EXAMPLES_DIRECTORY
from harness.proxy import Proxy
from harness.teleop import SimulatedOperator
from harness.waiting import wait_until

pytestmark = [pytest.mark.realtime, pytest.mark.parametrize("language", LANGUAGES)]

SAFE_ACTION = [0.125, 1]
DEFAULT_SETTINGS = (
    "name=road",
    "labels=1e9",
    "rounds.first_labels=10",
    "task.horizon=100",
    "controls.rate=50",
    f"controls.safe={SAFE_ACTION}",
)


@pytest.fixture
def start_robot(language, server, client, spawn):
    """Creates a road run and starts a worker. Returns the run, an operator and the process."""

    def start(*settings, worker_flag="--operator", address=server.address):
        config = EXAMPLES_DIRECTORY / "road-teach.yaml"
        flags = make_set_flags(*DEFAULT_SETTINGS, *settings)
        run_cli("runs", "create", config, "--server", server.address, *flags)
        command = {
            "c++": ["daggerfleet-worker", "--server", address, "--run=road"],
            "python": [sys.executable, Path(__file__).with_name("robot.py"), address],
        }[language]
        run = client.run("road")
        return run, SimulatedOperator(run), spawn([*command, worker_flag])

    return start


def stop_and_read_dataset(run, process):
    process.terminate()
    assert process.wait() == 0
    return run.dataset()


def wait_for_driver(operator, worker_id, driver):
    """Returns the first view of the worker in which `driver` is in control."""

    def get_matching_view():
        view = operator.watch_worker(worker_id)
        return view if view.number and view.driver == driver else None

    return wait_until(get_matching_view)


def test_only_operator_controlled_steps_are_labelled(start_robot, language):
    run, operator, process = start_robot()
    (worker_id,) = operator.wait_for_operable_workers()
    wait_for_driver(operator, worker_id, View.WAITING)
    operator.hold_control(worker_id, 0.4, "ArrowLeft")
    operator.send_inputs(worker_id)
    wait_for_driver(operator, worker_id, View.NOVICE)
    dataset = stop_and_read_dataset(run, process)

    labelled = dataset["labelled"]
    assert 10 <= labelled.sum() <= 30
    assert (labelled == dataset["expert_in_control"]).all()
    modes = dataset["control_mode"]
    assert (labelled == (modes == df.ControlMode.EXPERT)).all()
    assert modes[0] == df.ControlMode.STANDBY and df.ControlMode.POLICY in modes
    assert (dataset["version"][modes == df.ControlMode.POLICY] > 0).all()
    assert (dataset["label"][labelled] == [0.25, 5]).all()
    assert (dataset["action"][labelled] == [0.25, 5]).all()
    assert (dataset["action"][~labelled & (dataset["version"] == 0)] == SAFE_ACTION).all()
    # Each row holds the state before its action, and the next row shows the action's effect.
    first_label = labelled.argmax()
    before, after = dataset["observation"][first_label : first_label + 2]
    if language == "python":
        assert before[0] != 0.25 and after[0] == 0.25
        assert (dataset["observation"][:, 2] == dataset["step"]).all()
    else:
        assert after[2] == pytest.approx(before[2] + 0.3)
    for episode in np.unique(dataset["episode"]):
        assert len(set(dataset["version"][dataset["episode"] == episode])) == 1


def test_episode_that_ends_in_a_safety_stop_is_not_reset_until_hand_back(start_robot):
    run, operator, process = start_robot("max_episode_steps=50")
    (worker_id,) = operator.wait_for_operable_workers()
    wait_for_driver(operator, worker_id, View.WAITING)
    run.pause()
    wait_for_driver(operator, worker_id, View.STOPPED)
    run.resume()

    def get_ended_dataset():
        dataset = run.dataset()
        is_stopped = dataset["control_mode"][-1:] == df.ControlMode.SAFETY_STOP
        return dataset if (is_stopped & dataset["truncated"][-1:]).any() else None

    step_count = len(wait_until(get_ended_dataset)["step"])
    view = operator.watch_worker(worker_id)
    for _ in range(30):  # More than the worker's flush interval.
        view = operator.watch_worker(worker_id, view.number)
    assert run.status().steps == step_count
    wait_for_driver(operator, worker_id, View.STOPPED)
    operator.send_inputs(worker_id, hand_back=True)
    wait_until(lambda: run.status().steps > step_count)
    assert stop_and_read_dataset(run, process)["step"][step_count] == 0


def test_key_press_between_steps_is_labelled_even_if_action_is_zero(start_robot):
    run, operator, process = start_robot("controls.rate=2", "controls.rest=[0, 0]")
    (worker_id,) = operator.wait_for_operable_workers()
    operator.watch_worker(worker_id, wait_for_driver(operator, worker_id, View.WAITING).number)
    operator.send_inputs(worker_id, {"Space": 1})
    operator.send_inputs(worker_id)
    wait_until(lambda: run.status().labels)
    dataset = stop_and_read_dataset(run, process)
    assert dataset["label"][dataset["labelled"]].tolist() == [[0, 0]]


@pytest.mark.resource_bound
@pytest.mark.parametrize("control_rate", [50, 1])
def test_input_timeout_stops_worker_until_hand_back(start_robot, control_rate):
    run, operator, process = start_robot(f"controls.rate={control_rate}")
    (worker_id,) = operator.wait_for_operable_workers()
    operator.hold_control(worker_id, 1.1)
    operator.send_inputs(worker_id, {"Space": 1})
    last_input_time = time.time()
    wait_for_driver(operator, worker_id, View.STOPPED)
    time.sleep(1.2)
    other_operator = SimulatedOperator(run)
    assert other_operator.watch_worker(worker_id).driver == View.STOPPED
    hand_back_time = time.time()
    other_operator.send_inputs(worker_id, hand_back=True)
    wait_until(lambda: other_operator.watch_worker(worker_id).driver != View.STOPPED)
    dataset = stop_and_read_dataset(run, process)

    first_stopped = np.flatnonzero(dataset["labelled"])[-1] + 1
    actions, times = dataset["action"][first_stopped:], dataset["time"][first_stopped:]
    assert times[0] - last_input_time < 0.25
    assert (actions[times < hand_back_time] == SAFE_ACTION).all()


def assert_stays_stopped(operator, worker_id):
    stop_view = wait_for_driver(operator, worker_id, View.STOPPED)
    time.sleep(0.3)
    assert operator.watch_worker(worker_id, stop_view.number).driver == View.STOPPED


def test_commands_delayed_on_the_way_to_the_worker_do_not_end_its_stop(start_robot, server):
    with closing(Proxy(server.address)) as proxy:
        run, operator, process = start_robot("controls.rate=20", address=proxy.address)
        (worker_id,) = operator.wait_for_operable_workers()
        operator.hold_control(worker_id, 0.2)
        with proxy.stall():
            operator.hold_control(worker_id, 0.5)
            operator.send_inputs(worker_id)
            restore_time = time.time()
        assert_stays_stopped(operator, worker_id)
        dataset = stop_and_read_dataset(run, process)
    assert set(dataset["control_mode"][dataset["time"] > restore_time]) == {
        df.ControlMode.SAFETY_STOP
    }


def test_pause_stops_worker_until_an_operator_acts_after_the_resume(start_robot, server):
    _, operator, _ = start_robot()
    (worker_id,) = operator.wait_for_operable_workers()
    wait_for_driver(operator, worker_id, View.WAITING)
    run_cli("runs", "pause", "road", "--server", server.address)
    wait_for_driver(operator, worker_id, View.STOPPED)
    operator.send_inputs(worker_id, hand_back=True)
    assert_stays_stopped(operator, worker_id)
    run_cli("runs", "resume", "road", "--server", server.address)
    assert_stays_stopped(operator, worker_id)
    operator.send_inputs(worker_id, hand_back=True)
    wait_for_driver(operator, worker_id, View.WAITING)


def test_retracting_every_label_makes_worker_stand_by_in_mid_episode(start_robot):
    run, operator, process = start_robot("controls.rate=25")
    (worker_id,) = operator.wait_for_operable_workers()
    operator.hold_control(worker_id, 0.6, "ArrowLeft")
    operator.send_inputs(worker_id)
    wait_for_driver(operator, worker_id, View.NOVICE)
    run.retract(until=time.time())
    wait_for_driver(operator, worker_id, View.WAITING)
    dataset = stop_and_read_dataset(run, process)
    first_standby = np.flatnonzero(dataset["control_mode"] == df.ControlMode.STANDBY)[0]
    assert dataset["step"][first_standby] > 0
    assert (dataset["action"][first_standby:] == SAFE_ACTION).all()


def test_safe_hold_repeats_the_last_action_and_does_not_step_without_one(start_robot):
    settings = "controls.safe=hold", "controls.rest=null", "controls.rate=20"
    run, operator, process = start_robot(*settings, "rounds.first_labels=1000")
    (worker_id,) = operator.wait_for_operable_workers()
    wait_for_driver(operator, worker_id, View.WAITING)
    operator.hold_control(worker_id, 0.2)
    first_key_time = time.time()
    operator.hold_control(worker_id, 0.2, "ArrowLeft")
    operator.hold_control(worker_id, 0.2)
    wait_for_driver(operator, worker_id, View.STOPPED)
    dataset = stop_and_read_dataset(run, process)
    assert dataset["step"][0] == 0 and dataset["time"][0] >= first_key_time
    assert (dataset["action"] == [0.25, 5]).all()
    assert set(dataset["control_mode"]) == {df.ControlMode.EXPERT, df.ControlMode.SAFETY_STOP}


def test_control_of_a_worker_is_exclusive(start_robot):
    run, operator, _ = start_robot()
    (worker_id,) = operator.wait_for_operable_workers()
    other_operator = SimulatedOperator(run)
    assert operator.send_inputs(worker_id, {"Space": 1}).in_control
    with pytest.raises(df.Error, match="controlled by another operator"):
        other_operator.send_inputs(worker_id, {"Space": 1})
    with pytest.raises(df.Error, match="controlled by another operator"):
        other_operator.send_inputs(worker_id, hand_back=True)
    operator.send_inputs(worker_id)
    assert other_operator.send_inputs(worker_id, {"button7": 1}).in_control


def test_worker_without_operator_flag_can_be_watched_but_not_driven(start_robot):
    _, operator, _ = start_robot("method=dagger", worker_flag="--envs=2")
    (worker,) = wait_until(lambda: operator.get_fleet().workers)
    view = wait_until(lambda: (view := operator.watch_worker(worker.id)).picture and view)
    pixels = np.frombuffer(zlib.decompress(view.picture), np.uint8)
    assert pixels.reshape(view.height, view.width, 3)[60, 470].tolist() in ([80] * 3, [200] * 3)
    with pytest.raises(df.Error, match="was not started with --operator"):
        operator.send_inputs(worker.id, {"Space": 1})
