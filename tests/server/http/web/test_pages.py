"""The dashboard's run, version and episode pages."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box
from playwright.sync_api import expect

from harness.browser import list_overflowing_elements
from harness.cli import run_cli
from harness.envs import Dock, add_labels, brake
from harness.paths import EXAMPLES_DIRECTORY
from harness.waiting import wait_until

NAME_WITH_MARKUP = '<img src=x onerror="throw 1">&run=b#/ü'
TABLE_TABS = "workers", "versions", "episodes"


def activate_by_keyboard(page, role, name):
    """Focuses a control using only the Tab key, and presses Enter."""
    target = page.get_by_role(role, name=name, exact=True)
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            page.keyboard.press("Enter")
            return
        page.keyboard.press("Tab")
    pytest.fail(f"{role} '{name}' is not reachable with the Tab key")


def test_pages_work_by_keyboard_and_escape_run_name(server, client, page):
    page.goto(f"{server.dashboard_url}#runs")
    expect(page.get_by_text("There are no runs yet")).to_be_visible()
    run = client.create_run(NAME_WITH_MARKUP, Dock.observation_space, Dock.action_space, labels=900)
    activate_by_keyboard(page, "link", NAME_WITH_MARKUP)
    expect(page.get_by_text("No steps yet")).to_be_visible()
    run.rollout(Dock, brake)
    expect(page.get_by_role("heading")).to_have_text(NAME_WITH_MARKUP)
    expect(page.get_by_role("img", name="Labels: labels ends at 900")).to_be_visible()
    assert page.locator("img").count() == 0

    activate_by_keyboard(page, "link", "Versions")
    last_version = run.status().versions
    for version in (last_version - 1, last_version):
        activate_by_keyboard(page, "button", f"Promote version {version}")
        wait_until(lambda version=version: run.status().stable == version)
    activate_by_keyboard(page, "button", "Roll stable back")
    wait_until(lambda: run.status().stable == last_version - 1)
    with page.expect_download() as download:
        activate_by_keyboard(page, "button", f"Download version {last_version}")
    assert Path(download.value.path()).read_bytes() == run.policy(last_version).onnx

    activate_by_keyboard(page, "link", "Episodes")
    activate_by_keyboard(page, "link", page.locator("td a").first.inner_text())
    activate_by_keyboard(page, "button", "Play")
    expect(page.get_by_role("status")).to_contain_text("Step 59: the expert was not in control")
    page.once("dialog", lambda dialog: dialog.accept())
    activate_by_keyboard(page, "button", "Retract this episode")
    expect(page.get_by_text("1 to 14 of 14")).to_be_visible()
    assert run.status().labels == 840
    activate_by_keyboard(page, "button", "Undo retraction 1")
    expect(page.get_by_text("1 to 15 of 15")).to_be_visible()
    run.delete()
    expect(page.get_by_role("alert")).to_contain_text("no run is named")


def test_episode_replay_shows_stored_image(server, client, page):
    run = client.create_run("camera", Box(0, 255, (3, 16, 20), np.uint8), Box(-1, 1, (1,)))
    run.pause()
    frames = np.zeros((5, 3, 16, 20), np.uint8)
    frames[4, 1] = 200
    run.add(frames, np.zeros((5, 1)))
    page.goto(f"{server.dashboard_url}#run=camera&episode={run.dataset()['episode'][0]}")
    page.get_by_role("slider").press("End")
    expect(page.get_by_role("status")).to_contain_text("Step 4")
    read_last_pixel = "canvas => [...canvas.getContext('2d').getImageData(19, 15, 1, 1).data]"
    canvas = page.get_by_role("img", name="What the worker sees")
    assert canvas.evaluate(read_last_pixel) == [0, 200, 0, 255]


def test_dashboard_command_serves_a_finished_data_directory(tmp_path, spawn, page):
    run_cli("train", EXAMPLES_DIRECTORY / "road.yaml", "--data", tmp_path)
    process = spawn(
        ["daggerfleet", "dashboard", "--data", tmp_path, "--json"], stdout=subprocess.PIPE
    )
    page.goto(json.loads(process.stdout.readline())["dashboard"])
    expect(page.get_by_text("the budget of 2000 labels is spent")).to_be_visible()
    assert "token" not in page.url
    process.terminate()
    assert process.wait() == 0


@pytest.mark.parametrize("width", [400, 900])
def test_tables_fit_a_narrow_screen(server, client, page, width):
    name = "a-run-with-a-name-that-is-much-longer-than-any-column-of-a-table"
    run = client.create_run(name, Dock.observation_space, Dock.action_space)
    add_labels(run, "robot-17.warehouse.example:4242", row_count=200)
    run.retract(episodes=run.dataset()["episode"][:1])
    page.set_viewport_size({"width": width, "height": 800})
    with run.recorder(worker="robot-18.warehouse.example:4242"):
        for fragment in ("runs", *(f"run={name}&tab={tab}" for tab in TABLE_TABS)):
            page.goto("about:blank")
            page.goto(f"{server.dashboard_url}#{fragment}")
            first_cell = page.get_by_role("cell").first
            expect(first_cell).to_be_visible()
            assert first_cell.bounding_box()["width"] > 100, fragment
            assert list_overflowing_elements(page) == [], fragment
