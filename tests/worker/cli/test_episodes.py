"""`daggerfleet episodes`, `runs update`, `runs fork` and `data purge`."""

import pytest

from harness.cli import get_cli_error, run_cli
from harness.envs import Dock
from harness.processes import run_command


@pytest.fixture
def run(server, client, monkeypatch):
    """A run with four episodes of two labels, of which only the first succeeded."""
    monkeypatch.setenv("DAGGERFLEET_SERVER", server.address)
    run = client.create_run("dock", Dock.observation_space, Dock.action_space, labels=100)
    with run.recorder() as recorder:
        for index, task in enumerate(["lift", "lift", "push", "\x1b[2J"]):
            recorder.step([0, 0], label=[0])
            recorder.step([1, 0], label=[1])
            recorder.end_episode(success=index == 0, task=task, tags=["day"])
    return run


def list_episodes(*flags, run_name="dock"):
    return run_cli("episodes", "list", run_name, *flags)["episodes"]


def test_list_filters_episodes_and_reports_each_task(run):
    assert [episode["task"] for episode in list_episodes("--outcome=success")] == ["lift"]
    assert len(list_episodes("--task=lift", "--tag=day")) == 2
    assert list_episodes("--tag=night") == []
    text = run_command("daggerfleet", "episodes", "list", "dock")
    assert "25% (95% interval: 5% to 70%)" in text
    assert "lift: 50%" in text
    assert "\x1b" not in text


def test_update_changes_only_the_stated_attributes(run):
    (episode,) = list_episodes("--task=push")
    name = f"{episode['episode'] >> 32}.{episode['episode'] % 2**32}"
    updated = run_cli("episodes", "update", "dock", name, "--outcome=success", "--tag=a,b")
    assert (updated["success"], updated["task"], updated["tags"]) == (True, "push", ["a,b"])
    updated = run_cli("episodes", "update", "dock", name, "--outcome=none", "--clear-tags")
    assert (updated["success"], updated["tags"]) == (None, [])
    error = run_cli("episodes", "update", "dock", "99.0", "--task=x", expect_failure=True)
    assert error["code"] == "not_found"
    assert "expected --outcome" in get_cli_error("episodes", "update", "dock", name)


def test_fork_keeps_the_steps_that_its_source_purges(run):
    fork = run_cli("runs", "fork", "dock", "small", "--set=model.members=2")
    assert (fork["labels"], fork["config"]["model"]["members"]) == (8, 2)
    assert run_cli("runs", "update", "dock", "--set=labels=200")["config"]["labels"] == 200
    assert "labels: expected" in get_cli_error("runs", "update", "dock", "--set=labels=-1")
    run_cli("data", "retract", "dock", "--episode", list_episodes()[0]["episode"])
    assert run_cli("data", "purge", "dock") == {"steps": 2, "labels": 2, "sharing_runs": ["small"]}
    assert (len(list_episodes()), len(list_episodes(run_name="small"))) == (3, 4)
