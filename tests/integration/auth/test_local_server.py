"""The private server that `daggerfleet train` and `df.train` start."""

import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.cli import get_cli_error
from harness.paths import EXAMPLES_DIRECTORY
from harness.processes import list_child_pids
from harness.waiting import wait_until

TCP_STATE_LISTEN = "0A"
TRAIN_COMMANDS = {
    "cli": ["daggerfleet", "train", EXAMPLES_DIRECTORY / "road.yaml", "--set=labels=10000000"],
    "python": [
        sys.executable,
        "-c",
        "import daggerfleet as df; df.train('Pendulum-v1', lambda _: [0], seconds=60)",
    ],
}


def list_listening_ports(pids):
    """Returns the TCP ports on which the processes in `pids` listen."""
    open_files = {fd.resolve().name for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()}
    ports = set()
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for row in map(str.split, table.read_text().splitlines()):
            local_address, state, inode = row[1], row[3], row[9]
            if state == TCP_STATE_LISTEN and f"socket:[{inode}]" in open_files:
                ports.add(int(local_address[-4:], 16))
    return ports


@pytest.mark.parametrize("entry_point", TRAIN_COMMANDS)
def test_local_server_requires_its_own_tokens(entry_point, spawn, tmp_path, secrets, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DAGGERFLEET_CREDENTIALS", secrets["admin"])  # For an unrelated server.
        parent = spawn(TRAIN_COMMANDS[entry_point], cwd=tmp_path, stderr=subprocess.PIPE)

    link, _, dashboard_token = parent.stderr.readline().decode().split()[1].partition("#token=")
    dashboard = urlsplit(link)
    for method, token, status in ("ListRuns", "", 401), ("DeleteRun", dashboard_token, 403):
        connection = HTTPConnection(dashboard.netloc)
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        connection.request("POST", f"/api/{method}", "{}", headers)
        assert connection.getresponse().status == status
    assert b"labels" in parent.stderr.readline()  # The command's own workers are authorized.

    rpc_ports = wait_until(
        lambda: list_listening_ports(list_child_pids(parent.pid)) - {dashboard.port}
    )
    assert "needs a token" in get_cli_error("runs", "list", f"--server=127.0.0.1:{rpc_ports.pop()}")
    for pid in list_child_pids(parent.pid):
        assert b"dft_" not in Path(f"/proc/{pid}/cmdline").read_bytes()
