"""The dashboard's list of versions."""

import pytest
from playwright.sync_api import expect

from harness.envs import Dock, brake

SPACES = Dock.observation_space, Dock.action_space
# More than the 128 that the curves are limited to.
VERSION_COUNT = 135


@pytest.fixture
def open_versions(server, client, page):
    """Publishes versions to a new run, opens their list in `page`, and returns the run."""
    source = client.create_run("source", *SPACES, labels=60, evaluation={"episodes": 0})
    source.rollout(Dock, brake)
    policy = source.policy()

    def publish_and_open(version_count, kept_count):
        run = client.create_run("dock", *SPACES, learner="external", keep_versions=kept_count)
        for _ in range(version_count):
            run.publish(policy)
        page.goto(f"{server.dashboard_url}#run=dock&tab=versions")
        return run

    return publish_and_open


def test_lists_exactly_the_kept_versions(open_versions, page):
    run = open_versions(VERSION_COUNT, VERSION_COUNT - 3)
    kept_numbers = [str(version.number) for version in run.versions() if not version.pruned]
    assert 128 < len(kept_numbers) < VERSION_COUNT
    expect(page.locator("td:first-child")).to_have_text(kept_numbers[::-1])


def double_click_slowly(button):
    """The first click's request completes before the second click."""
    button.click()
    button.page.wait_for_timeout(300)
    button.page.mouse.down(click_count=2)
    button.page.mouse.up(click_count=2)


def hold_enter(button):
    button.focus()
    for _ in range(2):
        button.page.keyboard.down("Enter")
        button.page.wait_for_timeout(300)
    button.page.keyboard.up("Enter")


def click_twice_at_once(button):
    button.evaluate("button => { button.click(); button.click(); }")


def test_one_gesture_rolls_back_once(open_versions, page):
    run = open_versions(8, 8)
    for version in range(1, 9):
        run.promote(version)
    button = page.get_by_role("button", name="Roll stable back")
    expect(button).to_be_enabled()
    gestures = type(button).dblclick, double_click_slowly, hold_enter, click_twice_at_once
    for expected_stable, perform_gesture in zip((7, 6, 5, 4), gestures, strict=True):
        perform_gesture(button)
        page.wait_for_timeout(300)
        stable_row = page.get_by_role("row").filter(has_text="stable")
        expect(stable_row.get_by_role("cell").first).to_have_text(str(expected_stable))
        assert run.status().stable == expected_stable


def test_error_clears_on_the_next_action(open_versions, page):
    open_versions(2, 2).promote(1)
    page.route("**/api/Promote", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Roll stable back").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_role("button", name="Promote version 2").click()
    expect(page.get_by_role("alert")).to_be_hidden(timeout=4000)
