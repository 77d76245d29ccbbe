"""A server that requires TLS and tokens."""

import pytest

import daggerfleet as df
from harness.cli import run_cli
from harness.counter_task import COUNTER_SPACES


@pytest.fixture
def secrets(tmp_path):
    """The paths of the secrets directory ("secrets") and of each role's credentials file."""
    return run_cli("cluster", "init", tmp_path / "secrets")


@pytest.fixture
def server_flags(secrets):
    return ["--secrets", secrets["secrets"], "--metrics=127.0.0.1:0", "--log=json"]


@pytest.fixture
def run(server, secrets, monkeypatch):
    """Creates a run, and points the environment at the server with admin credentials."""
    monkeypatch.setenv("DAGGERFLEET_SERVER", server.address)
    monkeypatch.setenv("DAGGERFLEET_CREDENTIALS", secrets["admin"])
    with df.connect() as client:
        yield client.create_run("counter", *COUNTER_SPACES, labels=100_000)


@pytest.fixture
def create_token(run, tmp_path):
    """Creates a token, and returns the path of its credentials file."""

    def create(name, role, *flags):
        result = run_cli("tokens", "create", name, "--role", role, *flags, "--out", tmp_path / name)
        return result["credentials"]

    return create
