"""What the live page offers to each role."""

import json
from pathlib import Path

from playwright.sync_api import expect

import daggerfleet as df
from harness.cli import run_cli
from harness.paths import EXAMPLES_DIRECTORY
from harness.server import Server
from harness.teleop import SimulatedOperator


def test_read_token_is_not_invited_to_drive(tmp_path, spawn, page):
    secrets = run_cli("cluster", "init", tmp_path / "secrets")
    flags = "--secrets", secrets["secrets"], "--dashboard=127.0.0.1:0"
    with (
        Server(tmp_path / "data", *flags) as server,
        df.connect(server.address, credentials=secrets["admin"]) as client,
    ):
        connection_flags = "--server", server.address, "--credentials", secrets["admin"]
        run_cli("runs", "create", EXAMPLES_DIRECTORY / "road-teach.yaml", *connection_flags)
        spawn(["daggerfleet-worker", "--run=road-teach", "--operator", *connection_flags])
        (worker_id,) = SimulatedOperator(client.run("road-teach")).wait_for_operable_workers()
        token = json.loads(Path(secrets["read"]).read_text())["token"]
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(f"{server.dashboard_url}#run=road-teach&worker={worker_id}&token={token}")
        expect(page.get_by_role("status")).to_contain_text("Standing by")
        expect(page.get_by_text("This token is read-only")).to_be_visible()
        expect(page.get_by_text("take control")).to_have_count(0)
        page.keyboard.press("Space", delay=100)
        assert not any(url.endswith("/Drive") for url in requested_urls)
