"""Fixtures shared by all Python tests."""

import signal
import subprocess
from itertools import count

import pytest
from hypothesis import settings

import daggerfleet as df
from harness.counter_task import COUNTER_SPACES, CounterWorker
from harness.server import Server

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# A shell ignores SIGINT in its background jobs, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def outbox_directory(tmp_path, monkeypatch):
    """Isolates every test from the user's own outbox and credentials."""
    monkeypatch.delenv("DAGGERFLEET_CREDENTIALS", raising=False)
    monkeypatch.setenv("DAGGERFLEET_OUTBOX", str(tmp_path / "outbox"))
    return tmp_path / "outbox"


@pytest.fixture
def spawn():
    """A `subprocess.Popen` whose processes are killed when the test ends."""
    processes = []

    def start_process(command, **options):
        processes.append(subprocess.Popen([str(part) for part in command], **options))
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def server_flags():
    """Extra flags for the `server` fixture. Test modules override it."""
    return []


@pytest.fixture
def server(tmp_path, server_flags):
    with Server(tmp_path / "data", *server_flags) as server:
        yield server


@pytest.fixture
def client(server):
    with df.connect(server.address) as client:
        yield client


@pytest.fixture
def create_counter_run(client):
    """Creates a run with the counter task's spaces."""

    def create_run(name="counter", **settings):
        return client.create_run(name, *COUNTER_SPACES, **settings)

    return create_run


@pytest.fixture
def start_worker(spawn, server, tmp_path):
    """Starts a `CounterWorker` that is connected to `server`."""
    ledger_indices = count()

    def start(language, run="counter", **options):
        ledger_path = tmp_path / f"ledger-{next(ledger_indices)}"
        return CounterWorker(
            spawn, language, ledger_path, server=server.address, run=run, **options
        )

    return start
