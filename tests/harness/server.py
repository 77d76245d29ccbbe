"""A real `daggerfleet-server` process."""

import json
import re
import socket
import subprocess
import urllib.request
import weakref
from pathlib import Path
from typing import Any, Self

from harness.cli import run_cli

_EPHEMERAL_PORT_FLAG = re.compile(r"(--[\w-]+=)?(127\.0\.0\.1|localhost):0")


class Server:
    """Starts a server on loopback. As a context manager, it kills the server on exit.

    The server keeps its ports across restarts: each loopback address with port 0 in `flags` is
    replaced with a reserved port. Its log is appended to `log_path`, next to the data directory.
    """

    process: subprocess.Popen[bytes]
    dashboard_url: str | None  # Set by --dashboard.
    metrics_address: str | None  # Set by --metrics.

    def __init__(self, data_directory: Path, *flags: object) -> None:
        self.data_directory = data_directory
        self.log_path = data_directory.with_suffix(".log")
        self.address = f"127.0.0.1:{self._reserve_port()}"
        self._flags = [self._pin_ephemeral_port(str(flag)) for flag in flags]
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        """Starts the process on `data_directory`, and waits until it is listening."""
        command = [
            "daggerfleet-server",
            f"--data={self.data_directory}",
            f"--listen={self.address}",
            "--json",
            *self._flags,
        ]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        assert self.process.stdout
        with self.process.stdout as output:
            startup: dict[str, Any] = json.loads(output.readline())
        assert "address" in startup, f"the server did not start: {startup}"
        self.address = startup["address"]
        self.dashboard_url = startup.get("dashboard")
        self.metrics_address = startup.get("metrics")

    def kill(self) -> None:
        """Sends SIGKILL, and waits for the process to exit."""
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        """Simulates a crash and a recovery."""
        self.kill()
        self.start()

    def restore_backup(self, backup_path: Path, data_directory: Path) -> Any:
        """Kills the server, restores a backup into the new `data_directory`, and starts on it.

        Returns the output of `daggerfleet restore`.
        """
        self.kill()
        result = run_cli("restore", backup_path, "--data", data_directory)
        self.data_directory = data_directory
        self.start()
        return result

    def fetch_metrics(self) -> dict[str, float]:
        """Returns the Prometheus metrics, without their name prefix. Requires `--metrics`."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics") as response:
            lines = response.read().decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name.removeprefix("daggerfleet_"): float(value) for name, _, value in samples}

    def read_log_events(self) -> list[dict[str, Any]]:
        """Requires `--log=json`."""
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]

    def _pin_ephemeral_port(self, flag: str) -> str:
        if not _EPHEMERAL_PORT_FLAG.fullmatch(flag):
            return flag
        return f"{flag.removesuffix(':0')}:{self._reserve_port()}"

    def _reserve_port(self) -> int:
        """Binds a free port, so that the kernel does not reassign it while the server is down."""
        reservation = socket.socket()
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        weakref.finalize(self, reservation.close)
        port: int = reservation.getsockname()[1]
        return port
