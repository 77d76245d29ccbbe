"""Token revocation, and the confidentiality of secrets."""

import json
import shutil
from pathlib import Path

import pytest

from harness.cli import get_cli_error, run_cli
from harness.counter_task import LANGUAGES
from harness.server import Server
from harness.waiting import wait_until


@pytest.mark.parametrize("language", LANGUAGES)
def test_revocation_closes_open_stream_and_survives_restart(
    language, run, create_token, start_worker, server, monkeypatch, secrets
):
    robot_credentials = create_token("robot", "worker", "--run=counter")
    with monkeypatch.context() as patch:
        patch.setenv("DAGGERFLEET_CREDENTIALS", robot_credentials)
        worker = start_worker(language, delay=0.005)
    wait_until(lambda: run.status().labels)
    for name in "robot", "read":
        run_cli("tokens", "revoke", name)
    assert "the token was revoked" in worker.wait(expect_failure=True)
    server.restart()
    for credentials in robot_credentials, secrets["read"]:
        assert "revoked" in get_cli_error("runs", "list", "--credentials", credentials)
    assert [token["name"] for token in run_cli("tokens", "list")["tokens"]] == ["admin", "worker"]
    assert "last admin" in get_cli_error("tokens", "revoke", "admin")


def test_revocation_survives_restore_of_older_backup(run, create_token, server, secrets, tmp_path):
    leaked_credentials = create_token("leaked", "read")
    valid_credentials = create_token("valid", "read")
    run_cli("backup", tmp_path / "backup")
    for name in "leaked", "read":
        run_cli("tokens", "revoke", name)
    server.restore_backup(tmp_path / "backup", tmp_path / "restored")
    for credentials in leaked_credentials, secrets["read"]:
        assert "revoked" in get_cli_error("runs", "list", "--credentials", credentials)
    assert len(run_cli("runs", "list", "--credentials", valid_credentials)["runs"]) == 1


def test_restore_with_a_fresh_copy_of_the_secrets_revives_no_token(
    run, create_token, secrets, tmp_path
):
    fresh_secrets = shutil.copytree(secrets["secrets"], tmp_path / "fresh-secrets")
    leaked_credentials = create_token("leaked", "admin")
    valid_credentials = create_token("valid", "read")
    run_cli("backup", tmp_path / "backup")
    for name in "leaked", "read":
        run_cli("tokens", "revoke", name)
    report = run_cli("restore", tmp_path / "backup", "--data", tmp_path / "restored")
    assert report["unverified_tokens"] == ["leaked", "valid"]

    with Server(tmp_path / "restored", "--secrets", fresh_secrets) as server:
        command = "runs", "list", "--server", server.address, "--credentials"
        assert "tokens enable" in get_cli_error(*command, valid_credentials)
        run_cli("tokens", "enable", "valid", "--server", server.address)
        assert len(run_cli(*command, valid_credentials)["runs"]) == 1
        for credentials in leaked_credentials, secrets["read"]:
            assert "disabled" in get_cli_error(*command, credentials)


def test_tokens_are_not_stored_or_logged_and_secret_files_are_private(
    run, secrets, create_token, server, tmp_path
):
    credentials_paths = [Path(secrets["admin"]), Path(create_token("robot", "worker"))]
    secrets_directory, backup_path = Path(secrets["secrets"]), tmp_path / "backup"
    run_cli("backup", backup_path)
    server_paths = [
        server.log_path,
        backup_path,
        *server.data_directory.rglob("*"),
        *secrets_directory.iterdir(),
    ]
    for credentials_path in credentials_paths:
        token = json.loads(credentials_path.read_text())["token"].encode()
        assert not any(token in path.read_bytes() for path in server_paths if path.is_file())

    private_paths = [
        *credentials_paths,
        backup_path,
        secrets_directory / "key.pem",
        server.data_directory / "store",
    ]
    assert {path.stat().st_mode & 0o077 for path in private_paths} == {0}
    events = server.read_log_events()
    assert any(event["event"] == "token_created" and event["by"] == "admin" for event in events)
    assert "already has" in get_cli_error("cluster", "init", tmp_path / "secrets")
