"""Teleoperation of the road task from the dashboard, with scripted keyboard and gamepad input."""

import re
import time
from contextlib import closing
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import daggerfleet as df
from harness.cli import make_set_flags, run_cli
from harness.paths import EXAMPLES_DIRECTORY
from harness.proxy import Proxy
from harness.teleop import SimulatedOperator
from harness.waiting import wait_until

pytestmark = pytest.mark.realtime

CONTROL_RATE = 25
SET_GAMEPAD = """({mapping, trigger, axes}) => {
    const buttons = Array.from({length: 8}, (_, i) => ({value: i === 7 ? trigger : 0}));
    navigator.getGamepads = () => [null, {index: 1, mapping, buttons, axes}];
}"""
# An episode that ends during a safety stop is not reset, and so stores no more steps to check.
with_long_episodes = pytest.mark.parametrize("horizon", [10_000])


@pytest.fixture
def horizon():
    return 75


@pytest.fixture
def run(server, client, horizon):
    flags = make_set_flags(
        f"controls.rate={CONTROL_RATE}", f"task.horizon={horizon}", "rounds.first_labels=5"
    )
    config = EXAMPLES_DIRECTORY / "road-teach.yaml"
    run_cli("runs", "create", config, "--server", server.address, *flags)
    return client.run("road-teach")


@pytest.fixture(autouse=True)
def worker(run, server, spawn, page):
    """Starts a worker that accepts an operator, and opens its view in `page`."""
    process = spawn(
        ["daggerfleet-worker", "--run=road-teach", "--operator", "--server", server.address]
    )
    SimulatedOperator(run).wait_for_operable_workers()
    page.goto(server.dashboard_url)
    expect(page.get_by_role("status")).to_contain_text("Standing by")
    return process


def take_control(page, *keys):
    for key in ("Space", *keys):
        page.keyboard.down(key)
    expect(page.get_by_role("status")).to_have_text("You are driving")


def set_gamepad(page, *, trigger, axes=(0, 0), mapping="standard"):
    page.evaluate(SET_GAMEPAD, {"mapping": mapping, "trigger": trigger, "axes": axes})


def move_focus_to_another_window(page):
    # Playwright otherwise makes every page believe that it has the focus.
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setFocusEmulationEnabled", {"enabled": False})
    page.context.new_page().bring_to_front()
    page.wait_for_function("() => !document.hasFocus()")
    page.bring_to_front()


def assert_stayed_stopped(run, worker, page):
    """Checks that the page shows a safety stop, and that none has ever ended."""
    expect(page.get_by_role("status")).to_contain_text("Stopped")
    page.wait_for_timeout(500)
    worker.terminate()
    assert worker.wait() == 0
    is_stopped = run.dataset()["control_mode"] == df.ControlMode.SAFETY_STOP
    assert is_stopped.sum() > 10
    assert is_stopped[is_stopped.argmax() :].all()


def measure_safe_stop_time(run, worker):
    """Checks that only zero actions follow the last label, and returns the first one's time."""
    time.sleep(1)
    worker.terminate()
    assert worker.wait() == 0
    dataset = run.dataset()
    last_label = np.flatnonzero(dataset["labelled"])[-1]
    assert len(dataset["action"]) - last_label > 10
    assert not dataset["action"][last_label + 1 :].any()
    return dataset["time"][last_label + 1]


def test_takeovers_produce_labels_tau_and_a_new_version(run, worker, page):
    status = page.get_by_role("status")
    takeovers = []
    for index in range(7):
        key, expected_steering = (("ArrowLeft", 0.25), ("ArrowRight", -0.25))[index % 2]
        start_time = time.time()
        take_control(page, key)
        page.wait_for_timeout(200)
        page.keyboard.up("Space")
        page.keyboard.up(key)
        expect(status).not_to_contain_text(re.compile("You are|A person"))
        takeovers.append((start_time, time.time(), expected_steering))
        expect(status).to_contain_text("The policy is driving")
        page.wait_for_timeout(300)
    expect(page.locator("dt:text-is('τ') + dd")).to_have_text(re.compile(r"\d"))
    latest_version = run.status().versions
    wait_until(lambda: SimulatedOperator(run).get_fleet().workers[0].version >= latest_version)
    expect(page.get_by_role("img", name="What the worker sees")).to_be_visible()

    worker.terminate()
    worker.wait()
    dataset = run.dataset()
    in_any_takeover = np.zeros_like(dataset["labelled"])
    for start_time, end_time, expected_steering in takeovers:
        in_takeover = (dataset["time"] >= start_time) & (dataset["time"] <= end_time)
        in_any_takeover |= in_takeover
        steering = dataset["label"][in_takeover & dataset["labelled"], 0]
        assert len(steering) >= 3
        assert np.median(steering) == expected_steering
    assert not dataset["labelled"][~in_any_takeover].any()


@pytest.mark.parametrize("event", ["close", "blur"])
@with_long_episodes
def test_closing_or_unfocusing_tab_stops_car(run, worker, page, event):
    take_control(page)
    if event == "close":
        page.close()
    else:
        page.evaluate("dispatchEvent(new Event('blur'))")
    event_time = time.time()
    assert measure_safe_stop_time(run, worker) - event_time < 0.25


@with_long_episodes
def test_server_crash_stops_car_and_loses_no_label(run, worker, page, server):
    start_time = time.time()
    take_control(page)
    page.wait_for_timeout(400)
    server.kill()
    kill_time = time.time()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.keyboard.up("Space")
    page.wait_for_timeout(500)
    server.start()
    expect(page.get_by_role("status")).to_contain_text("Stopped")
    expect(page.get_by_role("alert")).to_be_hidden()
    assert measure_safe_stop_time(run, worker) - kill_time < 0.25
    dataset = run.dataset()
    assert 10 <= dataset["labelled"].sum() <= CONTROL_RATE * (kill_time - start_time + 0.3)
    assert (np.diff(dataset["step"])[dataset["step"][1:] > 0] == 1).all()


@with_long_episodes
def test_release_during_a_stalled_connection_does_not_end_the_stop(run, worker, page, server):
    with closing(Proxy(urlsplit(server.dashboard_url).netloc)) as proxy:
        page.goto(f"http://{proxy.address}/")
        expect(page.get_by_role("status")).to_contain_text("Standing by")
        take_control(page)
        with proxy.stall():
            page.wait_for_timeout(5000)
            page.keyboard.up("Space")
            page.wait_for_timeout(100)
        assert_stayed_stopped(run, worker, page)


@pytest.mark.parametrize("event", ["meta", "context menu", "focus"])
@with_long_episodes
def test_swallowed_key_release_stops_car(run, worker, page, event):
    take_control(page)
    if event == "meta":
        page.keyboard.press("Meta")
    elif event == "context menu":
        page.get_by_role("status").click(button="right")
    else:
        move_focus_to_another_window(page)
    assert_stayed_stopped(run, worker, page)


def test_frozen_live_view_stops_car_until_a_new_press(page):
    status = page.get_by_role("status")
    take_control(page)
    withheld_requests = []
    page.route("**/api/WatchWorker", lambda route: withheld_requests.append(route))
    expect(status).to_contain_text("frozen")
    page.wait_for_timeout(200)
    page.unroute("**/api/WatchWorker")
    expect(status).to_contain_text("Release and press again")
    page.keyboard.up("Space")
    expect(status).to_contain_text("Take control, or hand back")
    take_control(page)


def test_second_operator_waits_for_the_first_and_can_end_its_stop(page, browser, server):
    with browser.new_context() as context:
        other_page = context.new_page()
        other_page.goto(server.dashboard_url)
        other_status = other_page.get_by_role("status")
        expect(other_status).to_contain_text("Standing by")
        take_control(page)
        expect(other_status).to_have_text("A person is driving")
        other_page.keyboard.down("Space")
        expect(other_page.get_by_role("alert")).to_contain_text("controlled by another operator")
        page.keyboard.press("Meta")
        # The second operator's key has been held since before the stop.
        expect(other_status).to_contain_text("Release and press again")
        other_page.keyboard.up("Space")
        other_page.get_by_role("button", name="Hand back").click()
        expect(page.get_by_role("status")).not_to_contain_text("Stopped")
        take_control(other_page)
        expect(page.get_by_role("status")).to_have_text("A person is driving")


def test_gamepad_without_the_standard_mapping_commands_nothing(run, page):
    set_gamepad(page, trigger=1, axes=[-1, -1], mapping="")
    expect(page.get_by_text("without the standard mapping")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("Standing by")
    take_control(page)
    wait_until(lambda: run.status().labels > 3)
    dataset = run.dataset()
    assert (dataset["label"][dataset["labelled"]] == [0, 5]).all()


@with_long_episodes
def test_gamepad_that_reconnects_with_its_trigger_held_does_not_end_the_stop(run, worker, page):
    set_gamepad(page, trigger=1)
    expect(page.get_by_role("status")).to_have_text("You are driving")
    page.evaluate("navigator.getGamepads = () => []")
    expect(page.get_by_role("status")).to_contain_text("Stopped")
    set_gamepad(page, trigger=1)
    assert_stayed_stopped(run, worker, page)


def test_gamepad_axis_steers_proportionally(run, page):
    set_gamepad(page, trigger=1, axes=[-0.55, 0.05])
    wait_until(lambda: run.status().labels > 3)
    dataset = run.dataset()
    assert dataset["label"][dataset["labelled"]][-1] == pytest.approx([0.25, 5])


def test_fleet_supervisor_is_assigned_a_worker(run, page):
    page.get_by_role("link", name="Workers").click()
    page.get_by_role("link", name="Supervise the fleet").click()
    expect(page.get_by_role("status")).to_contain_text("Standing by")
    take_control(page)
    assert wait_until(lambda: SimulatedOperator(run).get_fleet().return_on_human_effort) > 0
