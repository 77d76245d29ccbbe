"""`daggerfleet runs` and `daggerfleet policies`, against a running server."""

import json

import daggerfleet as df
from harness.cli import get_cli_error, run_cli
from harness.paths import EXAMPLES_DIRECTORY
from harness.processes import run_command


def test_run_lifecycle_from_creation_to_deletion(server, monkeypatch):
    monkeypatch.setenv("DAGGERFLEET_SERVER", server.address)
    assert run_cli("runs", "list") == {"runs": []}
    create_command = "runs", "create", EXAMPLES_DIRECTORY / "pendulum.yaml", "--name", "swing"
    assert run_cli(*create_command)["config"]["model"]["members"] == 5
    assert run_cli(*create_command, expect_failure=True)["code"] == "already_exists"
    assert run_cli("runs", "pause", "swing")["paused"]
    assert not run_cli("runs", "resume", "swing")["paused"]
    summary = json.loads(run_command("daggerfleet-worker", "--run", "swing", "--envs", 3, "--json"))
    assert summary["labels"] == run_cli("runs", "list")["runs"][0]["labels"] == 4000

    latest_version = run_cli("policies", "list", "swing")["versions"][-1]["number"]
    error = get_cli_error("policies", "export", "swing", "stable", "-o", "stable.onnx")
    assert "no version 'stable'" in error
    for version in latest_version - 1, "latest", "previous":
        run_cli("policies", "promote", "swing", version)
    run_cli("policies", "export", "swing", "stable", "--out", "stable.onnx")
    assert df.Policy.load("stable.onnx").version == latest_version - 1

    run_cli("runs", "delete", "swing")
    assert "no run is named 'swing'" in get_cli_error("runs", "show", "swing")
    server.kill()
    assert f"server at {server.address} is unavailable" in get_cli_error("runs", "list")
