"""The dashboard's episode list, retractions and replays."""

import numpy as np
import pytest
from playwright.sync_api import expect

from harness.cli import make_set_flags, run_cli
from harness.envs import Dock
from harness.waiting import wait_until

COUNT_COLORS = """canvas => new Set(new Uint32Array(
    canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer
)).size"""
READ_PIXEL = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"


@pytest.fixture
def run(server, client, page):
    """A run with 52 episodes of which 26 failed, and whose episode list is open in `page`."""
    run = client.create_run("dock", Dock.observation_space, Dock.action_space)
    run.pause()
    with run.recorder(worker="robot") as recorder:
        for index in range(52):
            recorder.step([0, 0], label=[0], failed=index % 2 == 0, terminated=True)
    page.goto(f"{server.dashboard_url}#run=dock&tab=episodes")
    return run


def test_filter_and_page_survive_back_reload_and_retraction(run, page):
    page.get_by_label("Only failed").check()
    page.get_by_role("button", name="Older episodes").click()
    last_page = page.get_by_text("26 to 26 of 26")
    expect(last_page).to_be_visible()
    page.locator("td a").click()
    expect(page.get_by_role("status")).to_contain_text("Step 0")
    page.go_back()
    expect(last_page).to_be_visible()
    page.reload()
    expect(last_page).to_be_visible()

    page.locator("td a").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Retract this episode").click()
    expect(page.get_by_text("1 to 25 of 25")).to_be_visible()
    expect(page.get_by_label("Only failed")).to_be_checked()


def test_retractions_name_what_they_select(run, page):
    names = [page.locator("td a").nth(index).inner_text() for index in (0, 1)]
    run.retract(episodes=run.dataset()["episode"][-2:])
    run.retract(worker="robot", since=1)
    expect(page.get_by_role("cell", name=f"episodes {names[1]}, {names[0]}")).to_be_visible()
    expect(page.get_by_role("cell", name="worker robot; since")).to_be_visible()


def open_first_replay(page, server, run):
    page.goto(f"{server.dashboard_url}#run={run.name}&episode={run.dataset()['episode'][0]}")
    expect(page.get_by_role("heading")).to_contain_text(f"{run.name}: episode")
    expect(page.get_by_role("status")).to_contain_text("Step 0")
    return page.locator(".worker-view canvas:visible")


def test_road_replay_draws_the_cars_where_they_were_observed(server, client, page, tmp_path):
    (tmp_path / "road.yaml").write_text("task: road")
    run_cli("runs", "create", tmp_path / "road.yaml", "--server", server.address)
    run = client.run("road")
    run.pause()
    # The car is in the right lane, and a parked car is 20 m ahead in the left lane.
    run.add(np.array([[-1.5, 0, 5, 1.5, 1.5, 20, 60]]), np.array([[0.25, 4]]))
    canvas = open_first_replay(page, server, run)

    def read_color(x, y):
        """The canvas shows x from -8 to 64 m, and y from 8 m at the top to -8 m."""
        scale = int(canvas.get_attribute("width")) / 72
        return canvas.evaluate(READ_PIXEL, [(x + 8) * scale, (8 - y) * scale])[:3]

    blue, light_gray, asphalt = [50, 150, 255], [200, 200, 200], [80, 80, 80]
    assert [read_color(0, -1.5), read_color(0, 1.5)] == [blue, asphalt]
    assert [read_color(20, 1.5), read_color(20, -1.5)] == [light_gray, asphalt]
    assert read_color(60, -1.5) == asphalt
    expect(page.locator(".worker-view")).to_contain_text("Next car, left lane20.00 m")
    expect(page.locator(".worker-view")).to_contain_text("Target steering angle0.25 rad")


def test_replay_draws_and_names_every_built_in_task(server, client, spawn, page, tmp_path):
    # Two words of one letter, in the folds 0 and 1, in the format of Taskar's letter.data.
    letters = [[fold + 1, "k", -1, fold + 1, 1, fold, *[0, 1] * 64] for fold in (0, 1)]
    letters_path = tmp_path / "letter.data"
    letters_path.write_text("".join("\t".join(map(str, row)) + "\n" for row in letters))
    expected_names = {
        "kart": "Steering",
        "ocr": "Read ask",
        "pendulum": "Angle from upright",
        "platformer": "Buttons",
        "street": "Throttle",
        "tightrope": "on the rope",
        "trail": "Throttle",
    }
    for task, expected_name in expected_names.items():
        config_path = tmp_path / f"{task}.yaml"
        config_path.write_text(f"task: {task}\nlabels: 3\nlearner: external")
        flags = make_set_flags(f"task.path={letters_path}") if task == "ocr" else []
        run_cli("runs", "create", config_path, "--server", server.address, *flags)
        run = client.run(task)
        spawn(["daggerfleet-worker", "--run", task, "--server", server.address])
        wait_until(lambda run=run: run.status().steps)
        canvas = open_first_replay(page, server, run)
        expect(page.locator(".worker-view dl")).to_contain_text(expected_name)
        assert canvas.evaluate(COUNT_COLORS) > 1, task


def test_replay_lists_the_observation_of_another_environment(run, server, page):
    expect(open_first_replay(page, server, run)).to_have_count(0)
    expect(page.get_by_text("Observation 0.00, 0.00")).to_be_visible()
