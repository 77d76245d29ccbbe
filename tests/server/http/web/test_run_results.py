"""What the dashboard says about a run that has finished, has failed or has a worker in error."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

import daggerfleet as df
from harness.cli import make_set_flags, run_cli
from harness.envs import Dock, add_labels, brake
from harness.paths import EXAMPLES_DIRECTORY
from harness.policies import make_constant_model

RECORD_ERRORS = """() => {
    window.shownErrors = [];
    const banner = document.querySelector('#error');
    new MutationObserver(() => banner.textContent && shownErrors.push(banner.textContent))
        .observe(banner, {childList: true});
}"""


def parse_number(pattern, text):
    return float(re.search(pattern.replace("NUMBER", r"(-?[\d.]+)"), text)[1])


def test_finished_fleet_run_shows_the_return_of_its_policy(server, client, spawn, page):
    run_cli("runs", "create", EXAMPLES_DIRECTORY / "road.yaml", "--server", server.address)
    command = ["daggerfleet-worker", "--run=road", "--server", server.address]
    for worker in [spawn(command) for _ in range(2)]:
        assert worker.wait() == 0
    status = client.run("road").status()
    expected_return = pytest.approx(status.evaluation.mean_return, rel=0.01)

    page.goto(f"{server.dashboard_url}#run=road")
    chart = page.get_by_role("img", name="final evaluation ends at")
    description = chart.get_attribute("aria-label")
    assert parse_number("final evaluation ends at NUMBER", description) == expected_return
    expect(page.get_by_role("img", name="Training reward: reward per step ends at")).to_be_visible()
    expect(page.locator("#notice")).to_contain_text(f"The best policy is version {status.best},")

    page.get_by_role("link", name="Versions", exact=True).click()
    best_row = page.get_by_role("row").filter(has_text="best")
    assert (
        parse_number(r"NUMBER over \d+ episodes \(final\)", best_row.inner_text())
        == expected_return
    )


def test_every_page_shows_why_a_run_failed(server, client, page):
    spaces = Dock.observation_space, Dock.action_space
    run = client.create_run("dock", *spaces, labels=600, learner={"learning_rate": 1e5})
    with pytest.raises(df.Error, match="diverged"):
        run.rollout(Dock, brake)
    page.goto(f"{server.dashboard_url}#runs")
    expect(page.get_by_role("cell", name=f"failed: {run.status().reason}")).to_be_visible()
    for tab in ("overview", "workers", "versions", "episodes"):
        page.goto(f"{server.dashboard_url}#run=dock&tab={tab}")
        expect(page.locator("#notice")).to_have_text(f"The run failed: {run.status().reason}")


def test_shows_the_error_of_a_worker_that_cannot_load_a_version(server, client, page, monkeypatch):
    def fail_to_load(*_, **__):
        raise RuntimeError("unsupported opset")

    run = client.create_run("dock", Dock.observation_space, Dock.action_space, learner="external")
    monkeypatch.setattr("onnxruntime.InferenceSession", fail_to_load)
    page.goto(f"{server.dashboard_url}#run=dock&tab=workers")
    with run.recorder(worker="robot"):
        run.publish(make_constant_model(0.5))
        expect(page.locator("#notice")).to_contain_text(re.compile("robot.*unsupported opset"))
        expect(page.get_by_role("cell").filter(has_text="robot")).to_contain_text(
            "unsupported opset"
        )
    expect(page.locator("#notice")).to_be_empty()


def test_error_clears_when_the_server_returns(server, client, page):
    run = client.create_run("dock", Dock.observation_space, Dock.action_space)
    run.pause()
    add_labels(run, "teacher")
    page.goto(f"{server.dashboard_url}#run=dock&tab=episodes")
    first_episode = page.locator("td a").first
    expect(first_episode).to_be_visible()
    server.kill()
    first_episode.click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    server.start()
    expect(page.get_by_role("status")).to_contain_text("Step 0")
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.realtime
def test_operator_run_ends_with_the_policy_path_and_no_error(spawn, page, tmp_path):
    policy_path = tmp_path / "a & b.onnx"
    flags = make_set_flags("labels=20", "rounds.first_labels=10", "controls.rate=20")
    command = ["daggerfleet", "train", EXAMPLES_DIRECTORY / "road-teach.yaml", "--operator", *flags]
    process = spawn(
        [*command, "--data", tmp_path / "data", "--out", policy_path],
        stderr=subprocess.PIPE,
        text=True,
    )
    page.goto(process.stderr.readline().split()[-1])
    page.evaluate(RECORD_ERRORS)
    expect(page.get_by_role("status")).to_contain_text("Standing by")
    while process.poll() is None:
        # A new press also ends a safety stop that a scheduling delay has caused.
        page.keyboard.press("Space", delay=500)
    assert process.returncode == 0 and policy_path.exists()
    notice = page.locator("#notice")
    expect(notice).to_contain_text("The server has stopped")
    expect(notice).to_contain_text(f"The policy file is {policy_path}")
    page.get_by_role("link", name="Overview").click()
    expect(notice).to_contain_text("The server has stopped")
    assert page.evaluate("shownErrors") == []
