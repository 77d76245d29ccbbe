"""Outcomes, tasks and tags in the dashboard."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from playwright.sync_api import expect

from harness.envs import Dock
from harness.waiting import wait_until

MARKUP = "<img src=x onerror=fail()>"


@pytest.fixture
def run(client):
    run = client.create_run("dock", Dock.observation_space, Dock.action_space, method="hg")
    with run.recorder() as recorder:
        for success, task in (True, "lift"), (False, "lift"), (True, MARKUP):
            recorder.step([0, 0], label=[0])
            recorder.end_episode(success=success, task=task)
    return run


def test_list_reports_success_by_task_and_filters_by_it(run, server, page):
    page.goto(f"{server.dashboard_url}#run=dock&tab=episodes")
    expect(page.get_by_text("1 to 3 of 3 · success 67% (21% to 94%)")).to_be_visible()
    expect(page.get_by_role("cell", name=MARKUP)).to_have_count(2)
    page.get_by_label("Outcome").select_option("Success")
    page.get_by_label("Task").fill("lift")
    page.get_by_label("Task").press("Enter")
    expect(page.get_by_text("1 to 1 of 1")).to_be_visible()
    page.reload()
    expect(page.get_by_text("1 to 1 of 1")).to_be_visible()
    page.goto(f"{server.dashboard_url}#run=dock")
    expect(page.get_by_text("Training success")).to_be_visible()


def test_replay_edits_the_episode_and_typing_is_not_a_shortcut(run, server, page):
    (episode,) = run.list_episodes(success=False)
    page.goto(f"{server.dashboard_url}#run=dock&episode={episode.id}")
    expect(page.get_by_label("Task")).to_have_value("lift")
    page.keyboard.press("y")
    expect(page.get_by_label("Outcome")).to_have_value("true")
    page.get_by_label("Tags").press_sequentially("night, slip\n")
    (updated,) = wait_until(lambda: run.list_episodes(tags=["night", "slip"]))
    assert (updated.id, updated.success, updated.task) == (episode.id, True, "lift")


def test_one_key_marks_the_live_episode_of_a_camera_robot(client, server, page):
    camera = Box(0, 255, (480, 640, 3), np.uint8)
    run = client.create_run("arm", camera, Dock.action_space, method="hg", learner="external")
    frame = np.random.default_rng(0).integers(256, size=camera.shape, dtype=np.uint8)
    with run.recorder() as recorder:
        recorder.step(frame, label=[0])
        recorder.flush()
        page.goto(f"{server.dashboard_url}#run=arm&tab=workers")
        page.locator("td a").click()

        def step_until_frame_is_shown():
            recorder.step(frame, label=[0])
            return page.locator(".worker-view canvas").is_visible()

        wait_until(step_until_frame_is_shown)
        page.keyboard.press("n")
        expect(page.get_by_text("is marked as no success")).to_be_visible()
    assert [episode.success for episode in run.list_episodes()] == [False]
