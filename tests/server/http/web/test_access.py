"""The dashboard's origin checks and authorization."""

import json
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import daggerfleet as df
from harness.cli import run_cli
from harness.envs import Dock, brake
from harness.server import Server


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 400),
    ],
)
def test_api_without_tokens_accepts_only_same_origin_loopback_requests(
    server, headers, expected_status
):
    connection = HTTPConnection(urlsplit(server.dashboard_url).netloc)
    connection.request(
        "POST", "/api/ListRuns", "{}", {"Content-Type": "application/json"} | headers
    )
    assert connection.getresponse().status == expected_status


def test_dashboard_enforces_token_roles_and_signs_out(tmp_path, page):
    secrets = run_cli("cluster", "init", tmp_path / "secrets")
    flags = "--secrets", secrets["secrets"], "--dashboard=127.0.0.1:0"
    with (
        Server(tmp_path / "data", *flags) as server,
        df.connect(server.address, credentials=secrets["admin"]) as client,
    ):
        run = client.create_run("dock", Dock.observation_space, Dock.action_space, labels=100)
        run.rollout(Dock, brake)
        page.goto(f"{server.dashboard_url}#run=dock&tab=versions")
        token = json.loads(Path(secrets["read"]).read_text())["token"]
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Download").first).to_be_visible()
        expect(page.get_by_role("button", name="Promote")).to_have_count(0)
        response = page.request.post(
            f"{server.dashboard_url}api/Promote",
            data={"run": {"run": "dock"}, "version": "best"},
            headers={"Authorization": f"Bearer {token}"},
        )
        assert "may not call Promote" in response.json()["error"]
        assert run.status().stable in (0, None)

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_text("This server requires a token")).to_be_visible()
        expect(page.get_by_role("button", name="Sign out")).to_be_hidden()
        assert page.evaluate("sessionStorage.getItem('token')") is None
